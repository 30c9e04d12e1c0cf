"""pytest's console output, whole or in part, among whatever else a CI job printed."""

from collections.abc import Iterable

from whyred.reports.console.assembly import assemble
from whyred.reports.console.transcript import split_sessions
from whyred.reports.results import Session


def read_console(lines: Iterable[str]) -> list[Session]:
    return [session for session in map(assemble, split_sessions(lines)) if session]
