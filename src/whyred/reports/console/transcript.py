"""Cut a log into sessions, and each session into the parts that pytest prints."""

import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

_BANNER = re.compile(r"=++ (.+) =+")
_TOTALS = re.compile(r"(?:\d+ [a-z][a-z ]*|no tests ran)(?:, \d+ [a-z ]+)* in \d+[.,]\d+ ?s")
_TITLE = re.compile(r"_++ (?!_ )(.+) _+")
_RULE = re.compile(r"-++ (.+) -+")
_START = re.compile(r"= test session starts =+$")
_STOPPED = re.compile(r"!!+ .*(?:stopping after|Interrupt|Exit|timeout).* !!+$|INTERNALERROR> ")
_PARTS = {
    *("ERRORS", "FAILURES", "RERUNS", "XFAILURES", "PASSES", "XPASSES"),
    *("warnings summary", "short test summary info", "rerun test summary info"),
}
_RETRIES = re.compile(r"===Flaky Test Report===|=++ the following tests were retried =+")
_END_OF_RETRIES = re.compile(r"===End Flaky Test Report===|=++ end of test retry report =+")
_WORDS = {"ERRORS": "ERROR", "FAILURES": "FAILED", "RERUNS": "RERUN"}


class Section(Struct):
    """What is printed under one test's title, without its captured output."""

    word: str  # FAILED, ERROR or RERUN
    title: str
    lines: list[str] = []


class Transcript(Struct):
    has_start: bool = False
    totals: str = ""
    stopped_early: bool = False
    progress: list[str] = []  # From the header to the first banner.
    sections: list[Section] = []
    untitled: list[str] = []  # All that --tb=line prints under FAILURES.
    summary: list[str] = []
    retries: list[str] = []  # The report of flaky or pytest-retry
    part: str = "progress"  # The part that is being read


def split_sessions(lines: Iterable[str]) -> Iterator[Transcript]:
    session = Transcript()
    body: list[str] | None = None
    captured = False
    nested = 0  # Sessions inside a test's captured output, where that test runs pytest.
    for line in lines:
        bare = line.lstrip()
        banner = _inside(_BANNER, bare)
        session.stopped_early |= not nested and bool(_STOPPED.match(bare))
        # A start can follow an unfinished line, but a traceback only quotes one.
        if is_start(bare) and (banner or session.part == "progress"):
            if captured:
                nested += 1
            else:
                yield session
                session, body = Transcript(has_start=True), None
        elif nested:
            nested -= bool(_TOTALS.match(banner))
        elif _TOTALS.match(banner if session.has_start else banner or bare):
            session.totals = banner or bare
            yield session
            session, body, captured = Transcript(), None, False
        elif banner in _PARTS:
            session.part, body, captured = banner, None, False
        elif _RETRIES.fullmatch(bare):
            session.part, body, captured = "retries", None, False
        elif _END_OF_RETRIES.fullmatch(bare):
            session.part = "after retries"
        elif session.part == "retries":
            session.retries.append(line)
        elif (title := _inside(_TITLE, bare)) and _expects_titles(session):
            section = Section(_word(session, title), title)
            session.sections.append(section)
            session.part = session.part if session.part in _WORDS else "FAILURES"
            body, captured = section.lines, False
        elif session.part == "progress":
            session.progress.append(line)
        elif session.part == "short test summary info" or (
            session.part == "rerun test summary info" and bare.startswith("RERUN ")
        ):
            session.summary.append(bare)
        elif rule := banner or _inside(_RULE, bare):
            body, captured = None, captured or rule.startswith("Captured ")
        elif body is not None:
            body.append(line)
        elif session.part == "FAILURES" and not session.sections:
            session.untitled.append(bare)
    yield session


def is_start(line: str) -> bool:
    return line.endswith("=") and bool(_START.search(line))


def is_totals(line: str) -> bool:
    return bool(_TOTALS.match(line.lstrip("= ")))


def _inside(pattern: re.Pattern[str], line: str) -> str:
    found = pattern.fullmatch(line)
    return found[1] if found else ""


def _expects_titles(session: Transcript) -> bool:
    # A pasted fragment may begin at a title, below its banner.
    return session.part in _WORDS or (session.part == "progress" and not session.has_start)


def _word(session: Transcript, title: str) -> str:
    return "ERROR" if title.startswith("ERROR ") else _WORDS.get(session.part, "FAILED")
