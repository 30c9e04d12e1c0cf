"""Run a suite under supervision, and diagnose its failures."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Unpack

from whyred.ci.run import render, workflow
from whyred.ci.run.supervision import RunListener
from whyred.ci.shards.model import SlowMode
from whyred.core.errors import UsageError
from whyred.core.origin.model import Origin
from whyred.core.settings import parse_duration
from whyred.diagnosis.model import Diagnosis
from whyred.diagnosis.render import whole_log
from whyred.diagnosis.render.report import as_document
from whyred.diagnosis.whole_log.model import LogDiagnosis
from whyred.frontends.api import SILENT, Observer, ignore
from whyred.frontends.api.options import TrialOptions, make_setup, project_settings
from whyred.trials.runners.python.commands import short_path


def run(
    origin: Origin,
    *,
    timeout: str | None = None,
    retries: int | None = None,
    fail_on_flaky: bool = False,
    slow: SlowMode = "include",
    shard: str | None = None,
    plan: Path | None = None,
    junit: Path | None = None,
    record: Path | None = None,
    diagnose: bool = False,
    db: str | None = None,
    quiet: bool = False,
    observer: Observer = SILENT,
    log: Callable[[str], None] = ignore,
    **options: Unpack[TrialOptions],
) -> tuple[workflow.FinishedRun, LogDiagnosis]:
    """Run the suite and record it.

    pytest writes to our standard output, or with `quiet` to standard error. `log` gets the text
    that belongs in the same stream: crashes, retries, the summary and each diagnosis.
    """
    settings, setup = project_settings(db)[1], make_setup(options)
    limit = timeout or settings.timeout
    request = workflow.RunRequest(
        origin,
        parse_duration(limit) if limit else None,
        settings.retries if retries is None else retries,
        fail_on_flaky or settings.fail_on_flaky,
        slow,
        _parse_shard(shard) if shard else None,
        plan,
        junit,
        record,
        is_quiet=quiet,
    )
    listener = RunListener(
        lambda dead: log(f"\n{render.event(dead.test, dead.problems[-1].headline)}"),
        lambda test, n, most: log(render.event(test, f"retry {n} of {most}")),
        lambda test, n, most: log(render.event(test, f"repeat {n} of {most}, in its own order")),
    )
    done = workflow.run(setup, settings, request, listener)
    path = "" if diagnose else short_path(done.record.absolute())
    if text := render.as_text(done.recording, done.notes, blocks=done.blocks, record=path):
        log(text)
    if not diagnose or done.was_interrupted:
        return done, LogDiagnosis()
    from whyred.ci.run.diagnosing import diagnose_failures
    from whyred.frontends.api.diagnosis import save_diagnoses
    from whyred.frontends.api.sources import find_sources

    def announce(found: Diagnosis) -> None:
        printed.add(found.test)
        log(whole_log.answer(found))

    sources, printed = find_sources(str(done.record), None, db), set[str]()
    with observer.progress() as progress:
        diagnosed = diagnose_failures(setup, done.recording, sources, progress, announce)
    if diagnosed.failures:
        log(whole_log.as_text(diagnosed, printed))
    documents = list(map(as_document, diagnosed.diagnoses))
    workflow.add_diagnoses(setup.project, done, documents)
    save_diagnoses(db, documents, observer)
    return done, diagnosed


def _parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,5})/(\d{1,5})", text.strip())
    if not (found and 1 <= int(found[1]) <= int(found[2])):
        raise UsageError(f"{text!r} is not a shard", "write it as 2/8; the first is 1/8")
    return int(found[1]), int(found[2])
