"""Read pytest's console output, whole or in part, among whatever else a CI job printed."""

from whyred.reports.console.assembly import assemble
from whyred.reports.console.jobs import Log
from whyred.reports.console.sugar import without_sugar
from whyred.reports.console.transcript import split_sessions
from whyred.reports.results import Session

__all__ = ["Log", "read_console"]


def read_console(log: Log) -> list[Session]:
    transcripts = (each for lines in log.jobs() for each in split_sessions(without_sugar(lines)))
    return [session for session in map(assemble, transcripts) if session]
