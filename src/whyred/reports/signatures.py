"""Reduce a printed failure, in any language, to the signature that the history keeps."""

import re
import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from whyred.core.secrets.masking import mask
from whyred.reports.contents import Signature
from whyred.reports.model import LoggedFailure
from whyred.reports.similarity import is_uninformative, normalized, without_numbers

LONGEST, MOST_LINES = 400, 8
# Java, JavaScript and .NET; Ruby; PHP
_FRAME = re.compile(r"\s*(?:at |❯ )(\S.*)|(\S+\.rb:\d+):in (.*)|(\S+\.php:\d+)$")  # noqa: RUF001
_FRAMEWORK = re.compile(
    r"(?:[\w.]+/+)?(?:org\.(?:junit|testng|assertj|hamcrest|opentest4j|mockito)|junit|java|jdk|sun"
    r"|Xunit|NUnit|System)\.|.*(?:node_modules|node:|/gems/|/vendor/)"
)
_FOLDER, _LINE = re.compile(r"[^\s(]*[/\\]"), re.compile(r":(?:line )?\d+")
_USER = re.compile(r"(?<=://)[^/\s@:]{0,200}:(?=\*\*\*@)")
_TYPE = re.compile(r"[\w$.:\\]+")
_HEADLINE = re.compile(r"((?:[\w$]+\.)*\w*(?:Error|Exception|Failure))(?::\s*|$)")


def of_python(failure: LoggedFailure) -> Signature:
    exception = failure.exception or ("" if failure.symptom == "failure" else failure.symptom)
    # Where a hang or a crash strikes within a statement is chance.
    is_deeper = failure.symptom == "failure" and failure.raised_by not in ("", failure.statement)
    site = f"{failure.statement} > {failure.raised_by}" if is_deeper else failure.statement
    phase = failure.phase or ""
    if failure.is_abridged:
        return _signature(exception, f"{failure.message} {failure.detail}", site, phase)
    found = _signature(exception, failure.message, site, phase)
    return replace(found, more=_continued(failure)) if failure.detail else found


def _continued(failure: LoggedFailure) -> str:
    """Mask the further lines with the first one, in which a secret such as a key may begin."""
    first = failure.message[-2 * LONGEST :]
    start, whole = _masked(first), _masked(f"{first} {failure.detail[: 2 * LONGEST]}")
    return storable_line(whole[len(start) :]) if whole.startswith(start) else ""


def of_any_language(kind: str, message: Sequence[str], body: Sequence[str]) -> Signature:
    """Make a signature from the message or, if that is uninformative, from the body."""
    text = _before_frames(message)
    if is_uninformative(text):
        text = _before_frames(body) or text
    exception = kind if _TYPE.fullmatch(kind) else ""
    if headline := _HEADLINE.match(text[:LONGEST]):
        exception, text = exception or headline[1], text[headline.end() :]
    frames = (" ".join(filter(None, f.groups())) for f in map(_FRAME.match, body[:200]) if f)
    site = next((frame for frame in frames if not _FRAMEWORK.match(frame)), "")
    exception = re.split(r"[.:\\]", exception)[-1]
    site = _FOLDER.sub("", site[:LONGEST])
    # Edits move lines. But without a message, only its line tells one assertion from the next.
    site = site if is_uninformative(text) else _LINE.sub("", site)
    return _signature(exception, text, site)


def _signature(exception: str, message: str, site: str, phase: str = "") -> Signature:
    """Make a signature with a 10-bit hash of what is masked or cut, too short to leak a secret."""
    message = " ".join(message[: 20 * LONGEST].split())
    shown, start, rest = storable_line(message), message[:LONGEST], message[LONGEST:]
    hidden = (normalized(start) if shown != start else "") + without_numbers(rest)
    digest = f"{zlib.crc32(storable(hidden).encode()) % 1024:x}" if hidden else ""
    return Signature(storable_line(exception), shown, storable_line(site), phase, digest)


def storable_line(text: str) -> str:
    """Return the text as one short line, without secrets, that any database accepts."""
    return _masked(text[: 2 * LONGEST])[:LONGEST]


def storable_json(value: Any) -> Any:
    """Make each string in a JSON document storable: escapes can spell what SQL cannot hold."""
    if isinstance(value, dict):
        return {storable_json(key): storable_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [storable_json(each) for each in value]
    return storable(value) if isinstance(value, str) else value


def storable(text: str) -> str:
    return text.replace("\0", "").encode(errors="backslashreplace").decode()


@lru_cache(maxsize=1024)
def _masked(text: str) -> str:
    """Mask the secrets. A URL loses its user too, since each job may have its own."""
    return storable(_USER.sub("", mask(" ".join(text.split())))) if text else ""


def _before_frames(lines: Sequence[str]) -> str:
    prose = (line for line in lines if not _FRAME.match(line) and not line.startswith("=== "))
    return " ".join(line.strip() for line, _ in zip(prose, range(MOST_LINES), strict=False))
