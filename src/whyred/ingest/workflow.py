"""From the user's paths to stored files. One that is bad does not keep the others out."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from whyred import ci
from whyred.history.database import Store
from whyred.history.opening import opened
from whyred.history.writing import add_file
from whyred.model.errors import UsageError
from whyred.model.history import Contents, Ingested, Refusal, Run, Summary
from whyred.reports.endings import Rule
from whyred.reports.naming import Namer
from whyred.reports.signatures import storable
from whyred.reports.sources import NoReport, Source, read_contents, sources
from whyred.settings import Settings


def ingest(
    project: Path, settings: Settings, given: ci.Origin, arguments: Sequence[str]
) -> Iterator[Ingested | Refusal]:
    with opened(settings.db, project, create=True) as store:
        intake = _Intake(store, project, given, log_rules(settings))
        for argument in arguments:
            is_empty = True
            for outcome in filter(None, map(intake.take, sources(argument))):
                is_empty = False
                yield outcome
            if is_empty:
                why = "holds no report or log" if os.path.exists(argument) else "matches no report"
                yield intake.refuse(argument, UsageError(f"{argument} {why}", "check the path"))


class _Intake:
    def __init__(
        self, store: Store, project: Path, given: ci.Origin, rules: Sequence[Rule]
    ) -> None:
        self.store, self.project, self.given, self.rules = store, project, given, rules
        self.namer = Namer(project)

    @cached_property
    def run(self) -> Run:
        return ci.make_run(self.project, self.given)

    def take(self, source: Source) -> Ingested | Refusal | None:
        try:
            contents = read_contents(source, self.namer, self.rules)
        except NoReport as error:
            return self.refuse(source.name, error) if source.is_named else None
        except UsageError as error:
            add_file(self.store, self.run, unreadable(source.name))
            return self.refuse(source.name, error)
        run = ci.overridden(self.project, contents.run, self.given) if contents.run else self.run
        return Ingested(run, contents.summary, add_file(self.store, run, contents))

    @staticmethod
    def refuse(name: str, error: UsageError) -> Refusal:
        return Refusal(storable(name), storable(str(error)), error.hint)


def unreadable(name: str) -> Contents:
    """Without this mark, triage would take the files beside it for the whole job."""
    summary = Summary(storable(name), "unreadable", is_complete=False, gap="could not be read")
    return Contents(summary)


def log_rules(settings: Settings) -> list[Rule]:
    try:
        return [Rule(each.kind, re.compile(each.pattern), True) for each in settings.log_rules]
    except re.error as error:
        message = f"{error.pattern!r} in log-rules is not a regular expression: {error}"
        raise UsageError(message, "correct it in the settings") from None
