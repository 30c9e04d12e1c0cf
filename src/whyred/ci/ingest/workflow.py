"""Read and store the files at the user's paths. A bad file does not stop the others."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from whyred.ci.history.model import Ingested, RefusedFile, Upload
from whyred.ci.history.runs import make_run, overridden
from whyred.ci.ingest.destinations import Destination, TooLarge, in_store, on_server
from whyred.ci.ingest.diagnosis_files import read_diagnoses
from whyred.ci.triage.commit_facts import commit_facts
from whyred.core.errors import UsageError
from whyred.core.origin.model import Origin
from whyred.core.settings import Settings
from whyred.reports.contents import CommitFacts, Contents, Run, Summary
from whyred.reports.endings import Rule
from whyred.reports.naming import Namer
from whyred.reports.signatures import storable
from whyred.reports.sources import InputFile, NoReport, read_contents, sources


def ingest(
    project: Path,
    settings: Settings,
    given: Origin,
    arguments: Sequence[str],
    server: str | None = None,
) -> Iterator[Ingested | RefusedFile]:
    with on_server(server) if server else in_store(settings.db, project) as put:
        ingester = _Ingester(put, project, given, settings)
        for argument in arguments:
            is_empty = True
            for outcome in filter(None, map(ingester.take, sources(argument))):
                is_empty = False
                yield outcome
            if is_empty:
                why = "holds no report or log" if os.path.exists(argument) else "matches no report"
                yield ingester.refuse(argument, UsageError(f"{argument} {why}", "check the path"))


class _Ingester:
    def __init__(self, put: Destination, project: Path, given: Origin, settings: Settings) -> None:
        self.put, self.project, self.given, self.trunk = put, project, given, settings.trunk
        self.namer, self.rules = Namer(project), log_rules(settings)

    @cached_property
    def facts(self) -> CommitFacts | None:
        return commit_facts(self.project, self.given, self.trunk)

    @cached_property
    def run(self) -> Run:
        return make_run(self.project, self.given)

    def take(self, source: InputFile) -> Ingested | RefusedFile | None:
        if documents := read_diagnoses(source):
            new = [self.put(Upload(self.run, diagnosis=each)) for each in documents]
            summary = Summary(storable(source.name), "diagnoses")
            return Ingested(self.run, summary, any(new), len(documents))
        try:
            contents = read_contents(source, self.namer, self.rules)
        except NoReport as error:
            return self.refuse(source.name, error) if source.is_named else None
        except UsageError as error:
            return self._store_as_unreadable(self.run, source, error)
        run = overridden(self.project, contents.run, self.given) if contents.run else self.run
        if not (contents.facts and contents.facts.commit == run.commit):
            contents = replace(contents, facts=self.facts)
        try:
            return Ingested(run, contents.summary, self.put(Upload(run, contents)))
        except TooLarge as error:
            return self._store_as_unreadable(
                run, source, UsageError(f"{source.name}: {error}", error.hint)
            )

    def _store_as_unreadable(self, run: Run, source: InputFile, error: UsageError) -> RefusedFile:
        self.put(Upload(run, replace(unreadable(source.name), facts=self.facts)))
        return self.refuse(source.name, error)

    @staticmethod
    def refuse(name: str, error: UsageError) -> RefusedFile:
        return RefusedFile(storable(name), storable(str(error)), error.hint)


def unreadable(name: str) -> Contents:
    """Return a placeholder, without which triage would take the other files for the whole job."""
    summary = Summary(storable(name), "unreadable", is_complete=False, gap="could not be read")
    return Contents(summary)


def log_rules(settings: Settings) -> list[Rule]:
    try:
        return [Rule(each.kind, re.compile(each.pattern), True) for each in settings.log_rules]
    except re.error as error:
        message = f"{error.pattern!r} in log-rules is not a regular expression: {error}"
        raise UsageError(message, "correct it in the settings") from None
