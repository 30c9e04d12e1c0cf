"""Parse a printed traceback, in any of pytest's styles, into a failure."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

from msgspec.structs import replace

from whyred.core.secrets.masking import mask_echoes
from whyred.reports.model import LoggedFailure, Symptom

_CHAIN_LINKS = (
    "The above exception was the direct cause of the following exception:",
    "During handling of the above exception, another exception occurred:",
)
_LOCATION = re.compile(r"((?!E |[>#])[^=\"]+?):(\d{1,9}):(?: in \S+| \w+)?")
_NATIVE_FRAME = re.compile(r'\s*File "([^"]+)", line (\d{1,9}),? in (\S+)')
_GROUP_MARGIN = re.compile(r"^\s*[|+] ")
_EXPLANATION = re.compile(r"(\s*E +)([^=\s].*)")
_EXCEPTION = re.compile(r"((?:[\w<>]++\.)*+)([^\W\d]\w*+)(?::(?: (.*))?)?")
_TIMEOUT = re.compile(r"Timeout \(?>[\d.,]+s")
_WORKER_CRASH = re.compile(r"worker '\w+' crashed while")
_MARGIN = re.compile(r"^\s*+(?:E(?: ++|$))?")
_NOISE = re.compile(r"$|\? |Use -v|Omitting \d|Full diff|\.\.\.Full output")
MOST_DETAILS = 12

Frame = tuple[str, int]


def parse_failure(
    traceback: Sequence[str] = (), summary: str = "", phase: str | None = None
) -> LoggedFailure:
    """Parse a traceback. The short message `summary` is used if it states no exception."""
    if _WORKER_CRASH.match(summary) or (traceback and _WORKER_CRASH.match(traceback[0])):
        return LoggedFailure(symptom="crash")  # The phase that xdist states is made up.
    links = [n for n, line in enumerate(traceback) if line.strip() in _CHAIN_LINKS]
    last = traceback[links[-1] + 1 :] if links else traceback
    if last and last[0].endswith("Traceback (most recent call last):"):
        headline, frames = _read_native(last)
    else:
        headline, frames = _read_pytest_style(last)
    failure = _from_headline(headline or summary.partition("\n")[0].strip())
    statements = list(_statements(last)) or [""]
    whole = "\n".join(traceback)
    if failure.is_abridged:
        detail = _detail(last, headline)
    else:
        detail = _further_lines(last if headline else summary.split("\n"), headline)
    return replace(
        failure,
        message=mask_echoes(failure.message, whole),
        phase=phase,
        frames=tuple(frames),
        statement=statements[0],
        raised_by=statements[-1],
        detail=mask_echoes(detail, f"{whole}\n{summary}"),
    )


def native_frame(line: str) -> tuple[str, int, str] | None:
    """Return the path, line and function in a line of Python's own traceback or stack dump."""
    found = _NATIVE_FRAME.match(line)
    return (found[1], int(found[2]), found[3]) if found else None


def _read_native(lines: Sequence[str]) -> tuple[str, list[Frame]]:
    if "Exception Group" in lines[0]:
        lines = [_GROUP_MARGIN.sub("", line) for line in lines]
    margin = _indent(lines[0])
    frames = []
    for line in lines[1:]:
        if frame := native_frame(line):
            frames.append(frame[:2])
        elif _indent(line) <= margin:
            return line.strip(), frames
    return "", frames


def _read_pytest_style(lines: Sequence[str]) -> tuple[str, list[Frame]]:
    locations = filter(None, (_LOCATION.fullmatch(line.strip()) for line in lines))
    frames = [(at[1], int(at[2])) for at in locations if "." in at[1] or at[1].endswith(">")]
    # The exception is the least indented: a SyntaxError quotes the source above it.
    explanation = filter(None, map(_EXPLANATION.match, lines))
    first = min(explanation, key=lambda line: (_indent(line[1]), len(line[1])), default=None)
    return first[2] if first else "", frames


def _statements(lines: Sequence[str]) -> Iterator[str]:
    """Yield each frame's statement, which is marked with `>` or printed below its location."""
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        if line.lstrip().startswith(">   "):
            yield line.lstrip()[1:].strip()
        elif native_frame(line) or (" in " in line and _LOCATION.fullmatch(line.strip())):
            yield following.strip() if _indent(following) > _indent(line) else ""


def _detail(lines: Sequence[str], headline: str) -> str:
    """Join the lines below the headline, sorted because pytest lists some in a set's order."""
    bare = [_MARGIN.sub("", line) for line in lines]
    below = bare[bare.index(headline) + 1 :] if headline in bare else []
    details = (line for line in below if not (_NOISE.match(line) or _LOCATION.fullmatch(line)))
    return " ".join(sorted(islice(details, MOST_DETAILS)))


def _further_lines(lines: Sequence[str], headline: str) -> str:
    """Join the rest of the message, without the local variables that pytest may print below it."""
    start = next((n for n, line in enumerate(lines) if _MARGIN.sub("", line) == headline), 0)
    below = lines[start + 1 : start + 1 + MOST_DETAILS]
    if below and _EXPLANATION.match(lines[start]):
        below = list(takewhile(lambda line: line.lstrip().startswith("E"), below))
    bare = (_MARGIN.sub("", line) for line in below)
    return " ".join(line for line in bare if not _NOISE.match(line))


def _from_headline(headline: str) -> LoggedFailure:
    if headline.startswith("assert "):
        return LoggedFailure(exception="AssertionError", message=headline)
    found = _EXCEPTION.fullmatch(headline)
    if found and (found[1] or not found[2].islower()):
        exception, message = found[2], (found[3] or "").strip()
        return LoggedFailure(_symptom(exception, message), exception=exception, message=message)
    if headline.endswith("...") and " " not in headline:
        return LoggedFailure()  # Cut inside the class name.
    if headline.endswith("[single exception in ExceptionGroup]"):
        return LoggedFailure()  # This quotes a member, not the exception that was raised.
    return LoggedFailure(message=headline)


def _symptom(exception: str, message: str) -> Symptom:
    if exception in ("MemoryError", "_ArrayMemoryError"):  # NumPy raises the second.
        return "out-of-memory"
    return "hang" if exception == "Failed" and _TIMEOUT.match(message) else "failure"


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
