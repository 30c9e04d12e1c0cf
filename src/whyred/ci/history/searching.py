"""Find tests by parts of their names, and failures by an error as people paste it."""

import re
import unicodedata
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Protocol, TypeVar

from sqlalchemy import ColumnElement, func, select

from whyred.ci.history.bot_log import RecordSet
from whyred.ci.history.reading import Reader
from whyred.ci.history.schema import failures, tests
from whyred.reports.contents import Entry, Run
from whyred.reports.signatures import storable_line
from whyred.reports.text import clean_lines
from whyred.reports.tracebacks import parse_failure

COMPARED = 300  # Characters, since the store cuts a message at 400
MOST_WORDS = 20
ERROR = failures.c.exception + ": " + failures.c.message + " " + failures.c.more
_TIMESTAMP = re.compile(r"^(?:[^\t]*\t){0,2}\[?\d{4}-\d\d-\d\dT[\d:.]+Z]? ")
_BEFORE_ERROR = re.compile(
    r"\s*(?:E\s+|(?:FAILED|ERROR) \S+::.*? - )?(?:(?:\w+\.)+(?=[A-Z]\w*(?::|$)))?"
)
_NEXT_LINE = re.compile(r"\sE {3}")  # A search box joins the lines that are pasted into it.


class Titled(Protocol):
    @property
    def title(self) -> str: ...


T = TypeVar("T", bound=Titled)


def tests_with_words(reader: Reader, text: str, most: int) -> list[str]:
    """Return the tests whose names hold each word of the text, in any order and case."""
    text = re.sub(r"^(?:FAILED|ERROR) (.*?)(?: - .*)?$", r"\1", text)
    # pytest escapes what is not ASCII in a parameter.
    escaped = text.encode("ascii", "backslashreplace").decode()
    found = (_with_words(reader, each, most) for each in dict.fromkeys((text, escaped)))
    return sorted({name for some in found for name in some})[:most]


def _with_words(reader: Reader, text: str, most: int) -> list[str]:
    words = _folded(text).replace("::", " ").split()[:MOST_WORDS]
    query = select(tests.c.name).where(*(_may_hold(tests.c.name, word) for word in words))
    with reader.connection.scalars(query) as names:
        fitting = (name for name in names if all(word in _folded(name) for word in words))
        return list(islice(fitting, most if words else 0))


def with_title(reader: Reader, records: RecordSet[T], text: str) -> list[T]:
    """Return the records whose titles hold each word of the text."""
    words = _folded(text).split()[:MOST_WORDS]
    plain = max(re.findall(r"\w+", _folded(text)), key=len, default="")  # JSON escapes the rest.
    found = records.holding(reader.connection, partial(_may_hold, text=plain)) if words else []
    return [each for each in found if all(word in _folded(each.title) for word in words)]


def failures_with_error(
    reader: Reader, pasted: str, *conditions: ColumnElement[bool]
) -> Iterator[tuple[Run, Entry]]:
    """Yield the failures whose message holds that error, last stored first."""
    if text := _folded(error_in(pasted)):
        for run, entry in reader.failures(_may_hold(ERROR, text), *conditions):
            [found] = entry.signatures
            if text in _folded(f"{found.exception}: {found.message} {found.more}"):
                yield run, entry


def among_last(reader: Reader, most: int) -> tuple[ColumnElement[bool], bool]:
    """Return the condition for the failures stored last, and whether it leaves any out."""
    first, last = (
        reader.connection.scalar(select(end(failures.c.id))) or 0 for end in (func.min, func.max)
    )
    return failures.c.id > last - most, first <= last - most


def error_in(pasted: str) -> str:
    """Reduce a line or a traceback to the start of its error, as the store would spell it."""
    lines = [_TIMESTAMP.sub("", line) for line in clean_lines(pasted)] or [""]
    failure = parse_failure(lines) if lines[1:] else None
    line = (failure and ": ".join(filter(None, (failure.exception, failure.message)))) or lines[0]
    error = _NEXT_LINE.split(_BEFORE_ERROR.sub("", line, count=1))[0]
    return storable_line(error).removesuffix("...")[:COMPARED]


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).lower()


def _may_hold(column: ColumnElement[str], text: str) -> ColumnElement[bool]:
    """Databases ignore case only in ASCII, so other characters match anything here."""
    escaped = re.sub(r"[%_/]", r"/\g<0>", text[:COMPARED])
    return column.ilike("%" + re.sub(r"[^\0-\x7f]", "_", escaped) + "%", escape="/")
