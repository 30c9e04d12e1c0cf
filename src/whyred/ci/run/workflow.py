"""Carry out `whyred run`: select, supervise, write the reports, and store the run."""

import os
import shlex
import sys
import threading
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from whyred.ci.history import jobs
from whyred.ci.history.runs import make_run
from whyred.ci.quarantine.file import quarantine_of, today
from whyred.ci.quarantine.model import Quarantined
from whyred.ci.quarantine.reminders import warnings
from whyred.ci.quarantine.rules import Quarantine, in_force
from whyred.ci.run.junit import as_junit
from whyred.ci.run.launch_spec import LaunchSpec, hash_seed
from whyred.ci.run.selection import SelectedTests, Selection
from whyred.ci.run.supervision import RunListener, Supervisor
from whyred.ci.shards.model import PLAN_FILE, Plan, SlowMode
from whyred.ci.triage import settings as rules
from whyred.ci.triage.commit_facts import commit_facts
from whyred.ci.triage.lineage import find_base
from whyred.core import git
from whyred.core import origin as ci
from whyred.core.errors import UsageError
from whyred.core.files import read_document, write_file
from whyred.core.origin.model import Origin
from whyred.core.processes import uninterrupted
from whyred.core.secrets import masking
from whyred.core.settings import Settings, own_folder, repository_of
from whyred.reports.contents import Run, Slowness
from whyred.reports.recordings import LAST_RUN, contents_of, without_secrets
from whyred.reports.run_record import Precedent, Problem, RecordedTest, Recording
from whyred.reports.signatures import storable, storable_json
from whyred.trials.model.suite import Setup

UNFINISHED = Problem.of("The run was interrupted: whyred was killed before it could report")
TRUNKS_QUARANTINE = "This run used trunk's quarantine, which differs from the pull request's."
OWN_QUARANTINE = (
    "The base's quarantine cannot be read, so this run used the pull request's. "
    "Fetch the base before the run, as `fetch-depth: 0` does on GitHub."
)


@dataclass(frozen=True)
class RunRequest:
    origin: Origin
    timeout: float | None = None
    retries: int = 0
    fail_on_flaky: bool = False
    slow: SlowMode = "include"
    shard: tuple[int, int] | None = None
    plan: Path | None = None
    junit: Path | None = None
    record: Path | None = None
    is_quiet: bool = False  # Send pytest's output to standard error.


@dataclass(frozen=True)
class FinishedRun:
    recording: Recording
    blocks: bool
    was_interrupted: bool
    junit: Path
    record: Path
    notes: list[str] = field(default_factory=list)


def run(
    setup: Setup, settings: Settings, request: RunRequest, listener: RunListener
) -> FinishedRun:
    project, folder = setup.project, own_folder(setup.project)
    this, facts = _this_run(project, request), commit_facts(project, request.origin, settings.trunk)
    masking.learn_arguments(setup.arguments)
    entries, edits = _quarantine(project, settings, request, this)
    plan, notes = _plan(request, folder)
    notes += edits
    slowness = _slowness(project, settings, request, plan, this)
    quarantine = Quarantine(in_force(entries, today()), this.job, sys.platform)
    selected = SelectedTests(Selection(quarantine, request.shard, plan, slowness))
    junit, record = request.junit or folder / "junit.xml", request.record or folder / LAST_RUN
    # If we are killed outright, these files say so, and no earlier run's files remain.
    _write(Recording(run=this, trouble=UNFINISHED), request, {junit}, {record, folder / LAST_RUN})

    output = sys.stderr if request.is_quiet else None
    spec = LaunchSpec(
        setup.python, setup.arguments, hash_seed(), request.timeout, setup.memory_limit, output
    )
    warming = threading.Thread(target=_warm_up, args=(project, settings), daemon=True)

    def look_up(failures: Mapping[int, RecordedTest]) -> dict[int, Precedent]:
        warming.join()
        from whyred.ci.run.trunk_results import precedents

        return precedents(project, settings, this.job, failures)

    supervisor = Supervisor(this, spec, selected, request.retries, look_up, listener)
    warming.start()
    try:
        supervisor.supervise(folder)
    finally:
        with uninterrupted():
            within = "/".join(project.relative_to(repository_of(project)).parts)
            recording = replace(supervisor.recording(), folder=storable(within), facts=facts)
            reports = {junit}
            theirs = supervisor.options.get("xmlpath")
            has_deaths = any(launch.has_deaths for launch in supervisor.launches)
            if theirs and (supervisor.launches[1:] or has_deaths or recording.trouble):
                reports.add(Path(os.path.expanduser(os.path.expandvars(str(theirs)))))
            recording = _write(recording, request, reports, {record, folder / LAST_RUN})
    warming.join()
    if recording.workers or recording.trouble:
        notes += _store(project, settings, recording, record)
    notes += supervisor.notes + warnings(entries, project, selected.collected or ())
    shared = _shared_with_trunk(project, settings, request, recording)
    notes += [
        f"{test} does not block, since trunk has it too. {why}" for test, why in shared.items()
    ]
    blocks = _blocks(recording, request, shared)
    return FinishedRun(recording, blocks, supervisor.was_interrupted, junit, record, notes)


def add_diagnoses(project: Path, done: FinishedRun, documents: Sequence[dict[str, Any]]) -> None:
    """Add diagnoses to the record file, which is often the only artifact of the job."""
    confirmed = masking.masked([storable_json(each) for each in documents if each["confirmed"]])
    data = msgspec.json.encode(replace(done.recording, diagnosed=(*confirmed,))) + b"\n"
    for path in {done.record, own_folder(project) / LAST_RUN}:
        write_file(path, data)


def _this_run(project: Path, request: RunRequest) -> Run:
    run = make_run(project, request.origin, default_commit="none")
    if request.shard:
        run = replace(run, job=jobs.with_shard(run.job, *request.shard))
    # Each local run is its own build. On an unknown CI service, it may be another leg.
    is_local = not (run.build or request.origin.attempt or os.environ.get("CI"))
    return replace(run, build=f"local {run.at}") if is_local else run


def _quarantine(
    project: Path, settings: Settings, request: RunRequest, this: Run
) -> tuple[tuple[Quarantined, ...], tuple[str, ...]]:
    """Return the entries, and a note if a pull request adds some: those do not count yet."""
    entries = quarantine_of(project, settings)
    if not (entries and this.pull_request):
        return entries, ()
    where = ci.origin(project, request.origin)
    trunk = where.target or settings.trunk or where.trunk
    tip = git.trunk_tip(project, trunk)
    base = find_base(project, where, tip)
    if base or tip:
        found = rules.without_change(project, settings, base or tip, this.commit)
    else:
        found = rules.from_remote(project, settings, trunk or "HEAD", this.commit)
    if found.may_be_own:
        return entries, (OWN_QUARANTINE,)
    if base or found.quarantine == entries:
        return found.quarantine, found.notes
    return found.quarantine, (TRUNKS_QUARANTINE,)


def _shared_with_trunk(
    project: Path, settings: Settings, request: RunRequest, recording: Recording
) -> dict[str, str]:
    """Return the failures that depend on the order and are not the change's own, with evidence."""
    tests = [result.test for result in recording.results if result.depends_on_order]
    if not tests or request.fail_on_flaky:
        return {}
    from whyred.ci.run.trunk_results import shared_with_trunk

    return shared_with_trunk(project, settings, request.origin, recording.run, tests)


def _blocks(recording: Recording, request: RunRequest, excused: Collection[str]) -> bool:
    blocking = {"failed", "not-run", "flaky"} if request.fail_on_flaky else {"failed", "not-run"}
    labels = (each.label for each in recording.results if each.test not in excused)
    return bool(recording.trouble) or not blocking.isdisjoint(labels)


def _write(
    recording: Recording, request: RunRequest, reports: set[Path], records: set[Path]
) -> Recording:
    recording = without_secrets(recording)
    for path in reports:
        write_file(path, as_junit(recording, fail_on_flaky=request.fail_on_flaky))
    for path in records:
        write_file(path, msgspec.json.encode(recording) + b"\n")
    return recording


def _plan(request: RunRequest, folder: Path) -> tuple[Plan | None, list[str]]:
    """Read the plan. Planning here could lose tests, as shards may see different histories."""
    path = request.plan or folder / PLAN_FILE
    if not (request.plan or (request.shard and path.exists())):
        return None, []
    plan = read_document(path, Plan, "a plan", "write it with `whyred plan --output FILE`")
    if not request.shard or len(plan.shards) == request.shard[1]:
        return plan, []
    message = f"the number of shards in {path} is {len(plan.shards)}, not {request.shard[1]}"
    if request.plan:
        raise UsageError(message, "plan again, or correct --shard")
    return None, [f"{message}, so the tests were split by count, not by time."]


def _slowness(
    project: Path, settings: Settings, request: RunRequest, plan: Plan | None, this: Run
) -> Slowness | None:
    if request.slow == "include":
        return None
    if plan:
        return Slowness(request.slow, plan.slow)
    if request.shard and request.slow == "only":
        message = "shards must agree on the slow list, so --slow only needs a plan with --shard"
        raise UsageError(message, "run `whyred plan --slow only` first, and pass its --plan")
    from whyred.ci.shards.workflow import slow_tests

    return Slowness(request.slow, slow_tests(project, settings, this.job, request.slow))


def _warm_up(project: Path, settings: Settings) -> None:
    """Open the history while the tests run, since that takes half a second."""
    from whyred.ci.history.opening import opened

    with suppress(UsageError), opened(settings.db, project, create=True):
        pass


def _store(project: Path, settings: Settings, recording: Recording, path: Path) -> list[str]:
    """Add the run to the history. Return a note on failure, which must not fail the job."""
    from whyred.ci.history.opening import opened
    from whyred.ci.history.writing import add_file

    try:
        with opened(settings.db, project, create=True) as store:
            add_file(store, recording.run, contents_of(recording, os.path.relpath(path)))
    except UsageError as error:
        command = shlex.join(["whyred", "ingest", str(path)])
        return [f"The run is not in the history: {error}. Later, run: {command}"]
    return []
