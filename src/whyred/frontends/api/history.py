"""Fill and maintain the history, and answer from it: trends, triage and shard plans."""

import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, Unpack

import msgspec

from whyred.ci.history import transfer, writing
from whyred.ci.history.model import Ingested, RefusedFile
from whyred.ci.history.opening import opened
from whyred.ci.shards import workflow as shard_planning
from whyred.ci.shards.model import PLAN_FILE, SlowMode
from whyred.ci.trends import workflow as trends
from whyred.ci.trends.model import ErrorGroup, Ranking, TestHistory
from whyred.ci.triage.model import Reruns, Triage
from whyred.core.errors import UsageError
from whyred.core.files import write_file
from whyred.core.origin.model import Origin
from whyred.core.projects import cd_prefix, ids_for
from whyred.core.settings import own_folder, parse_age, parse_duration
from whyred.frontends.api import SILENT, Observer
from whyred.frontends.api.options import TrialOptions, make_setup, project_settings


def ingest(
    files: Sequence[str], origin: Origin, *, server: str | None = None, db: str | None = None
) -> Iterator[Ingested | RefusedFile]:
    """Store or upload one job's files, each as the result is iterated."""
    from whyred.ci.ingest import workflow

    return workflow.ingest(*project_settings(db), origin, files, server)


def history(
    test: str | None = None,
    *,
    error: str | None = None,
    by: Literal["rate", "cost"] = "rate",
    since: str | None = None,
    only_jobs: tuple[str, ...] = (),
    db: str | None = None,
) -> tuple[TestHistory, str] | list[ErrorGroup] | Ranking:
    """Return a test's record, or else the failures with an error, or else the flaky tests.

    A record comes with the `cd` that a command about its test needs.
    """
    if test and error:
        raise UsageError("--error searches all tests", "leave out the test, or --error")
    age = parse_age(since) if since else None
    scope = trends.HistoryScope(*project_settings(db), age, only_jobs)
    if test:
        past = trends.history_of(scope, test, ids=ids_for(test, scope.project))
        return past, cd_prefix(past.test, scope.project, Path.cwd())
    return trends.search(scope, error) if error else trends.rank(scope, by_cost=by == "cost")


def triage(
    commit: str | None = None,
    *,
    base: str | None = None,
    only_jobs: tuple[str, ...] = (),
    rerun: bool = False,
    db: str | None = None,
    observer: Observer = SILENT,
    **options: Unpack[TrialOptions],
) -> Triage:
    """Classify a commit's failures. `rerun` settles the unknown ones by experiment."""
    from whyred.ci.triage import workflow

    def rerun_unknown(result: Triage) -> Reruns:
        from whyred.ci.triage.rerun import rerun_unknown

        with observer.progress() as progress:
            return rerun_unknown(make_setup(options), result, progress)

    rerunner = rerun_unknown if rerun else None
    return workflow.triage(*project_settings(db), Origin(commit), base, only_jobs, rerunner)


def plan(
    *,
    shards: int | None = None,
    target: str | None = None,
    job: str | None = None,
    slow: SlowMode = "include",
    runners: Sequence[str] = (),
    output: Path | None = None,
    db: str | None = None,
) -> tuple[shard_planning.Planned, str]:
    """Divide the suite among shards and write the plan. Return it with the file's path."""
    if shards and target:
        raise UsageError("--shards and --target both set the number", "leave one out")
    if bad := [each for each in runners if "=" not in each]:
        raise UsageError(f"{bad[0]!r} is not a runner", "write it as --runner nightly=7G")
    project, settings = project_settings(db)
    sizes = {name: size for name, _, size in (each.rpartition("=") for each in runners)}
    settings = msgspec.structs.replace(settings, runners=settings.runners | sizes)
    seconds = parse_duration(target) if target else None
    result = shard_planning.plan(project, settings, job, slow, count=shards, target=seconds)
    path = os.path.relpath(output or own_folder(project) / PLAN_FILE)
    write_file(Path(path), msgspec.json.format(msgspec.json.encode(result.plan)) + b"\n")
    return result, path


def prune(older_than: str, db: str | None = None) -> int:
    """Remove old runs, and return their number."""
    before, (project, settings) = time.time() - parse_age(older_than), project_settings(db)
    with opened(settings.db, project) as store:
        return writing.prune(store, before)


def export(file: Path, db: str | None = None) -> int:
    """Write the history to a file, and return the number of reports and diagnoses."""
    project, settings = project_settings(db)
    with opened(settings.db, project) as store:
        return transfer.export(store, file)


def import_(file: Path, db: str | None = None) -> tuple[int, int]:
    """Add an exported history, and return how many items were new and how many known."""
    from whyred.forge.ledger import RECORD_TYPES

    project, settings = project_settings(db)
    with opened(settings.db, project, create=True) as store:
        return transfer.import_(store, file, RECORD_TYPES)
