"""Read what pytest prints while tests run: a line for each with -v, and otherwise a mark."""

import re
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from whyred.reports.ids import readings
from whyred.reports.model import LoggedFailure

_PLAIN = "PASSED|FAILED|SKIPPED|XFAIL|XPASS|RERUN|RETRY"
WORD = rf"{_PLAIN}|ERROR|SUB(?:PASS|FAIL|SKIP|XFAIL)(?:ED|PED)?"

# Some versions of pytest print a plugin's word as the tuple ('RERUN', {'yellow': True}).
_VERDICT = re.compile(rf"(?:\(')?({WORD})(?:$|', |\s+[\[(\d]|(?<=ED)[\[(])")
_GLUED = re.compile(rf"^({_PLAIN})|({_PLAIN})(?:\s+\[[ \d%/]+\])?$")
_ORIGIN = re.compile(r"^ (?:<- \S+ ?)?")
_WORKER_VERDICT = re.compile(rf"\[(gw\d+)\] (?:\[[ \d%/]+\] |[\d.,]++\w*+ )?(?=(?:\(')?(?:{WORD}))")
_LEADING_WORD = re.compile(rf"(?:\(')?({WORD})(?:', \{{[^}}]*\}}\))?")
_DURATION = re.compile(r" \[[\d.,]+s\]")
_PARALLEL = re.compile(r"created: \d+/\d+ worker|\d+ workers? \[|gw0 [I\[]|bringing up nodes")
_REPLACED = re.compile(r"replacing crashed worker (gw\d+)")
_PERCENT = re.compile(r"\[ *(\d{1,3})%\]$")
_MARKS = re.compile(
    r"(?:([^:\[]+?\.\w++) )?([.FEsxXRuy,-]++)"
    r"(?:(\s++\[[ \d%/]+\]$)|$|\s+[\d.,]+\w?s$|(?=Fatal Python|Windows fatal|\+\+\+))"
)
_FILE = re.compile(r"([^\s:]+\.py)(?: |$)")


class LogRow(Struct):
    """A verdict on a test. A test can get several, or none."""

    test: str
    word: str = ""
    worker: str | None = None
    failure: LoggedFailure | None = None


class Progress:
    def __init__(self, lines: Iterable[str], has_start: bool) -> None:
        self.serial: list[LogRow] = []  # Under xdist, these only say that a test has started.
        self.by_workers: list[LogRow] = []
        self.marks: list[tuple[str, list[str]]] = [("", [])]  # With -q, there is no file.
        self.others: list[str] = []
        self.tail: list[str] = []  # The lines since the last sign of progress.
        self.parallel = False
        self.has_marks = False
        self._has_start = has_start
        self._percents: list[int] = []
        self._crashes: Counter[str] = Counter()
        self._verdict_may_follow = False
        for line in lines:
            bare = line.lstrip()
            if self._read_worker(bare) or self._read_test(bare) or self._read_marks(bare):
                self.tail = []
            else:
                self._read_other(bare)
            self.tail.append(line)

    @property
    def rows(self) -> list[LogRow]:
        if not self.parallel:
            return self.serial
        return self.by_workers or [row for row in self.serial if row.word]  # From pytest-sugar

    @property
    def starts_late(self) -> bool:
        """Return whether the first tests are cut off. Without a header, the percentages decide."""
        if self._has_start or any(line.startswith("collect") for line in self.others):
            return False
        count = len(self._percents)
        return count < 2 or (self._percents[0] - 1) * count > self._percents[-1]

    def _read_worker(self, line: str) -> bool:
        start = _WORKER_VERDICT.match(line)
        if not start or not (verdict := split_verdict(line[start.end() :])):
            return False
        # A crashed worker's replacement is another process, even if it takes the same name.
        worker = start[1] + "'" * self._crashes[start[1]]
        word, _, rest = verdict
        test = rest if rest in (found := readings(rest)) and rest.endswith("]") else found[0]
        self.by_workers.append(LogRow(test, word, worker))
        self.parallel = True
        self._note_percent(start[0].rstrip())
        return True

    def _read_test(self, line: str) -> bool:
        found = readings(line)
        if not found:
            return False
        if ".py::" not in found[0]:  # Only other kinds of test can have spaces in their names.
            found += [line[: word.start()] for word in [re.search(f" (?:{WORD})", line)] if word]
        for test in sorted(found, key=len, reverse=True):
            if verdict := _VERDICT.match(_ORIGIN.sub("", line[len(test) :])):
                self.serial.append(LogRow(test, _plain(verdict[1])))
                self._verdict_may_follow = False
                self._note_percent(line)
                return True
        if " " in found[0].partition("::")[0] and not self._has_start:
            return False  # Prose that mentions a test.
        test = line if line in found else found[0]
        self.serial.append(LogRow(test))
        self._verdict_may_follow = True
        self._read_late_verdict(_ORIGIN.sub("", line[len(test) :]))
        return True

    def _read_late_verdict(self, text: str) -> None:
        """Read a verdict that the test's own output separates from its id, as with -s."""
        row = self.serial[-1]
        if verdict := _VERDICT.match(text):
            row.word = _plain(verdict[1])  # The last one wins: the test may print the others.
        elif not row.word and (glued := _GLUED.search(text)):
            row.word = _plain(glued[1] or glued[2])

    def _read_marks(self, line: str) -> bool:
        if self.serial:
            return False
        if (found := _MARKS.match(line)) and found[2].strip("-,"):
            if found[1]:
                self.marks.append((found[1], []))
            self.marks[-1][1].append(found[2])
            self.has_marks |= bool(found[3])
            return True
        if self._has_start and (file := _FILE.match(line)):
            self.marks.append((file[1], []))
            return True
        return False

    def _read_other(self, line: str) -> None:
        self.others.append(line)
        if _PARALLEL.match(line):
            self.parallel = True
        elif replaced := _REPLACED.match(line):
            self._crashes[replaced[1]] += 1
        elif self._verdict_may_follow:
            self._read_late_verdict(line)

    def _note_percent(self, line: str) -> None:
        if found := _PERCENT.search(line[-8:]):
            self._percents.append(int(found[1]))


def split_verdict(line: str) -> tuple[str, str, str] | None:
    """Split `WORD id...` into the word, a subtest's description, and the rest from the id on."""
    found = _LEADING_WORD.match(line)
    if not found:
        return None
    start = found.end()
    if duration := _DURATION.match(line, start):
        start = duration.end()
    elif found[1].startswith("SUB"):
        start = max(line.rfind(" ", start, line.find(".py::")), start)
    if not line.startswith(" ", start) or not readings(rest := line[start:].lstrip()):
        return None
    return _plain(found[1]), "" if duration else line[found.end() : start].strip(), rest


def _plain(word: str) -> str:
    """Translate pytest-retry's word for a retried failure."""
    return "RERUN" if word == "RETRY" else word
