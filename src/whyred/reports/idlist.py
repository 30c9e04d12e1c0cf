"""Read a list of ids, one to a line, such as `pytest --collect-only -q` prints."""

import re
from collections.abc import Iterable

from whyred.reports.ids import readings
from whyred.reports.results import Attempt, Session

# What follows the list may hold ids too: the warnings summary does.
_TRAILER = re.compile(r"=+ (?:warnings summary|ERRORS) =|[\d/]+ tests? collected")


def read_list(lines: Iterable[str]) -> list[Session]:
    attempts: list[Attempt] = []
    strays: list[str] = []
    for line in map(str.strip, lines):
        if attempts and _TRAILER.match(line):
            strays.clear()  # pytest wrote this list, so the other lines were warnings.
            break
        test = line.strip("\"',")
        if line.startswith("#") or test in ("[", "]"):
            continue
        if test in readings(test) or (readings(test) and ".py::" not in test):
            attempts.append(Attempt(test, "unknown"))
        else:
            strays.append(line)
    if not attempts or len(strays) > len(attempts) + 2:
        return []
    notes = [f"Ignored lines that are not test ids, such as {line[:80]!r}." for line in strays[:1]]
    return [Session(tuple(attempts), notes=tuple(notes))]
