"""Run experiments for the bot, and hand over what they show."""

import os
from collections.abc import Sequence
from typing import Unpack

import msgspec

from whyred.ci.history.model import Upload
from whyred.ci.history.runs import make_run
from whyred.ci.ingest.destinations import on_server
from whyred.ci.investigation.model import Investigation
from whyred.ci.investigation.workflow import Investigator
from whyred.core.errors import UsageError
from whyred.core.origin.model import Origin
from whyred.frontends.api import SILENT, Observer
from whyred.frontends.api.diagnosis import save_diagnoses
from whyred.frontends.api.options import TrialOptions, project_settings, setup_for_any_runner
from whyred.frontends.api.sources import find_sources
from whyred.reports.signatures import storable_json

BOT_SECRETS = ("WHYRED_TOKEN", "WHYRED_APP_KEY")


def investigate(
    files: Sequence[str] = (),
    *,
    db: str | None = None,
    observer: Observer = SILENT,
    **options: Unpack[TrialOptions],
) -> Investigation:
    """Diagnose the failures in those reports or, with none, do what the bot has requested."""
    if name := next(filter(os.environ.get, BOT_SECRETS), None):
        hint = "run this in a job of its own, without that variable"
        raise UsageError(f"{name} is set, and the project's code could read it", hint)
    if (python := options.get("python")) and os.path.exists(python):
        options["python"] = os.path.abspath(python)  # A test may be in another folder.
    with observer.progress() as progress:
        sources = find_sources(None, None, db)
        investigator = Investigator(lambda: setup_for_any_runner(options), sources, progress)
        if files:
            investigator.diagnose_failures(files)
        else:
            investigator.answer_requests()
    return investigator.found


def hand_over(
    found: Investigation, server: str | None, db: str | None, observer: Observer = SILENT
) -> None:
    """Upload the confirmed diagnoses, or else add them to the history."""
    documents = [storable_json(msgspec.to_builtins(d)) for d in found.diagnoses if d.confirmed]
    if not server:
        return save_diagnoses(db, documents, observer)
    run = make_run(project_settings()[0], Origin())
    with on_server(server) as put:
        for each in documents:
            put(Upload(run, diagnosis=each))
