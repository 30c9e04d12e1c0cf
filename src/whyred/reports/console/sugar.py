"""Rewrite the output of pytest-sugar as pytest itself would have printed it."""

import posixpath
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator

from whyred.reports.console.progress import LogRow, split_verdict
from whyred.reports.console.summary import title_of
from whyred.reports.console.transcript import is_start
from whyred.reports.ids import readings

_PASSED, _FAILED = "\N{CHECK MARK}", "\N{VECTOR OR CROSS PRODUCT}"
_WORDS = {_PASSED: "PASSED", _FAILED: "FAILED", "s": "SKIPPED", "x": "XFAIL", "X": "XPASS"}
_WORDS |= {"R": "RERUN", "?": "RERUN"}  # The second is drawn for pytest-retry's outcome.
_PLAIN_MARKS = dict(zip(_WORDS.values(), ".FsxXRR", strict=True)) | {"ERROR": "E"}
_MARK = f"[{''.join(_WORDS)}]"
_START = re.compile(r"Test session starts \(platform: (\w+), Python ([\w.]+), pytest ([\w.+]+),")
_DRAWN = re.compile(rf"(?:^ ++|(?<=\S) (?={_MARK}))({_MARK}*+) *+\d{{1,3}}%(?: [ █-▏]*+|$)")
_TITLE = re.compile(r"―++ ((ERROR collecting )?(ERROR at \w+ of )?(.+)) ―+")
_WORKER_VERDICT = re.compile(r"\[gw\d+\] \w++ (?!-- Python)")
_RESULTS = re.compile(r"Results \((\d+[.,]\d+)s.*\):")
_COUNT = re.compile(r"\d+ [a-z]+")


def without_sugar(lines: Iterable[str]) -> Iterator[str]:
    """Rewrite each session of pytest-sugar, and leave all other lines as they are."""
    waiting = deque(lines)
    while waiting:
        if _begins_session(waiting[0]):
            yield from _Session(waiting).rewritten()
        else:
            yield waiting.popleft()


def _begins_session(line: str) -> bool:
    """Recognise a session by its header or, if it has none, by a progress line or a title."""
    if "%" in line and (drawn := _DRAWN.search(line)):
        return ".py" in line[: drawn.start()] and bool(drawn[1])
    return bool(_START.match(line.lstrip()) or _TITLE.fullmatch(line.lstrip()))


class _Session:
    """Takes one session's lines off the front of a queue."""

    def __init__(self, waiting: deque[str]) -> None:
        self._progress: list[
            str | LogRow
        ] = []  # A row's test is a file, unless the run was verbose.
        self._sections: dict[str, list[str]] = {"ERRORS": [], "FAILURES": []}
        self._summary: list[str] = []  # With all else that follows the last test
        self._totals: list[str] = []
        self._titled: list[LogRow] = []  # The failures. Only the summary can give their ids.
        self._body: list[str] | None = None
        self._is_collection_error = False
        self._name = ""  # The file or test that was drawn last
        self._marks: dict[str, str] = {}  # As last drawn, by file or test
        self._files: dict[str, set[str]] = defaultdict(set)  # Those drawn, by base name
        if start := _START.match(waiting[0].lstrip()):
            toolchain = "platform {} -- Python {}, pytest-{}".format(*start.groups())
            self._progress += ["= test session starts =", toolchain]
            waiting.popleft()
        while waiting and not self._is_next_session(waiting[0].lstrip()):
            line = waiting.popleft()
            if results := _RESULTS.fullmatch(line.lstrip()):
                self._read_totals(waiting, results[1])
                break
            self._read(line)

    def rewritten(self) -> Iterator[str]:
        summary = list(self._name_failures())
        yield from self._rewritten_progress()
        for banner, lines in self._sections.items():
            yield from [f"= {banner} =", *lines] if lines else ()
        yield from summary + self._totals

    def _is_next_session(self, line: str) -> bool:
        """Return whether a session starts here, other than in the output of a failed test."""
        return self._body is None and bool(_START.match(line) or is_start(line))

    def _read(self, line: str) -> None:
        bare = line.lstrip()
        # Progress is drawn after each traceback, except after that of a collection error.
        is_captured = self._body is not None and not self._is_collection_error
        if self._summary or (bare.startswith(("===", "!!!")) and not is_captured):
            self._body = None
            self._summary.append(line)
        elif title := _TITLE.fullmatch(bare):
            self._read_title(*title.groups())
        elif "%" in line and (drawn := _DRAWN.search(line)):
            self._body = None
            self._read_marks(line[: drawn.start()].strip(), drawn[1])
            self._progress += filter(None, [line[drawn.end() :]])
        elif not _WORKER_VERDICT.match(bare):  # That line does not name its test.
            (self._progress if self._body is None else self._body).append(line)

    def _read_title(self, title: str, collecting: str | None, at: str | None, name: str) -> None:
        self._body = self._sections["ERRORS" if collecting or at else "FAILURES"]
        self._body.append(f"___ {title} ___")
        self._is_collection_error = bool(collecting)
        self._marks.clear()
        if not collecting:
            self._titled.append(LogRow(name, "ERROR" if at else "FAILED"))
            self._progress.append(self._titled[-1])

    def _read_marks(self, name: str, marks: str) -> None:
        """Record the new marks of a line, which is redrawn after each test and may wrap."""
        if marks and (name := name or self._name):
            before, self._marks[name], self._name = self._marks.get(name, ""), marks, name
            new = marks.removeprefix(before) or marks
            self._progress += [LogRow(_id(name), _WORDS[mark]) for mark in new]
            file = _id(name).partition("::")[0]
            self._files[posixpath.basename(file)].add(file)

    def _read_totals(self, waiting: deque[str], seconds: str) -> None:
        counts: list[str] = []
        while waiting and waiting[0].startswith("   "):
            counts += filter(_COUNT.fullmatch, [waiting.popleft().strip()])
        if counts or not self._name:  # Otherwise the log was cut off above the counts.
            self._totals = [f"= {', '.join(counts) or 'no tests ran'} in {seconds}s ="]

    def _name_failures(self) -> Iterator[str]:
        """Give each titled failure its id. The summary calls errors FAILED, and is corrected."""
        nameless: dict[str, deque[LogRow]] = defaultdict(deque)
        for row in self._titled:
            nameless[row.test].append(row)
            row.test = ""
        for line in self._summary:
            word, _, rest = split_verdict(line.lstrip()) or ("", "", "")
            test = next((test for test in readings(rest) if nameless[title_of(test)]), None)
            if test and word == "FAILED":
                row = nameless[title_of(test)].popleft()
                row.test = self._as_drawn(test)
                line = f"{row.word} {row.test}{rest.removeprefix(test)}"
            yield line

    def _as_drawn(self, test: str) -> str:
        """Turn a summary's id, relative to the working folder, into one relative to rootdir."""
        path, colons, name = test.partition("::")
        ending = "/" + re.sub(r"^(?:\.\./)+", "", path)
        same_name = self._files[posixpath.basename(path)]
        found = [path] if path in same_name else [f for f in same_name if f"/{f}".endswith(ending)]
        return found[0] + colons + name if len(found) == 1 else test

    def _rewritten_progress(self) -> Iterator[str]:
        titled = {id(row) for row in self._titled}
        was_reported, file = False, ""
        for row in self._progress:
            if isinstance(row, str):
                yield row
                continue
            is_repeat = was_reported and row.word == "FAILED" and id(row) not in titled
            was_reported = bool(row.test) and row.word == "FAILED" and id(row) in titled
            if is_repeat or not row.test:
                continue
            if "::" in self._name:
                yield f"{row.test} {row.word}"
            else:
                before, file = file, row.test.partition("::")[0]
                yield (f"{file} " if file != before else "") + _PLAIN_MARKS[row.word]


def _id(name: str) -> str:
    """Undo pytest-sugar's spelling of an id: a dot after the class, and a label on doctests."""
    path, colons, test = name.partition("::")
    path = path.replace("\\", "/")
    if test.startswith("[doctest] "):
        return path + colons + test.removeprefix("[doctest] ")
    function, bracket, parameters = test.partition("[")
    return path + colons + function.replace(".", "::") + bracket + parameters
