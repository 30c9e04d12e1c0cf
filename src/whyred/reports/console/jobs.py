"""Take the prefixes off a log's lines, and separate the jobs that printed them."""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from whyred.core.errors import UsageError
from whyred.reports.console.crashes import crash_text
from whyred.reports.console.landmarks import Landmark, find_landmark, landmark_kind
from whyred.reports.console.prefixes import Prefix, learn_prefixes
from whyred.reports.text import Line, numbered_lines

MOST_PREFIXES = 500  # Each line is compared with all of them.
MOST_CRASH_LINES = 200

_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
# A job that never ran pytest has no line to learn its prefix from, so these are assumed.
_STAMP = re.compile(
    rf"""
    (?: (?:[^\t]*+\t[^\t]*+\t)? \[? (?:\d{{4}}-\d\d-\d\d[T ]|\w{{3}},\ \d\d\ \w{{3}}\ \d{{4}}\ )?
        {_TIME} (?:Z|\ GMT|[+-]\d\d:?\d\d)? (?:\]|\ \d\d[OE]\+?)? (?:\ |$)  # a time
      | [\w.-]{{2,}}+ \ ++\| (?:\ |$)                                      # docker compose
      | \#\d+\ \d+[.,]\d+ (?:\ |$)                                         # docker build
    ){{1,3}}
    """,
    re.VERBOSE,
)
_STAGES = {  # By the kind of landmark that begins each
    **dict.fromkeys(["start", "header", "progress", "verdict"], "running"),
    **dict.fromkeys(["part", "title"], "reporting"),
    "totals": "",
}


@dataclass(eq=False)
class _Job:
    prefix: Prefix
    lines: list[str] = field(default_factory=list)
    stage: str = ""  # It is empty outside a session.
    last_landmark: int = 0  # The number of that line


class _Line(NamedTuple):
    number: int
    text: str
    is_continued: bool  # It follows a carriage return, so it may lack the prefix that its line has.
    landmark: Landmark | None

    def kind(self, rest: str) -> str:
        """Return the kind of landmark that `rest`, the line without its prefix, is."""
        if not self.landmark:
            return ""
        is_same = len(self.landmark.prefix) + len(rest := rest.lstrip()) == len(self.text)
        return self.landmark.kind if is_same else landmark_kind(rest)


class Log:
    def __init__(self, text: str, name: str = "the log") -> None:
        lines = list(_lines(text))
        landmarks = (
            line.landmark
            for line in lines
            if line.landmark and (not line.is_continued or line.landmark.prefix.strip())
        )
        self._prefixes = prefixes = learn_prefixes(landmarks, len(lines))
        if len(prefixes) > MOST_PREFIXES:
            raise UsageError(
                f"{name} has pytest's lines behind more than {MOST_PREFIXES} different prefixes",
                "pass the log of one job",
            )
        self._any = re.compile("|".join(f"({each.pattern.pattern})" for each in prefixes) or "(?!)")
        groups = accumulate((1 + each.pattern.groups for each in prefixes), initial=1)
        self._by_group: dict[int | None, Prefix] = dict(zip(groups, prefixes, strict=False))
        self._outer = {
            prefix: [each for each in prefixes[n + 1 :] if each.pattern.match(prefix.example)]
            for n, prefix in enumerate(prefixes)
        }
        self._labels = self._find_labels(lines)
        self._jobs: dict[tuple[object, ...], _Job] = {}
        self._lines = list(self._separate(lines))

    def numbered_lines(self) -> Iterator[Line]:
        """Yield the lines of all jobs in the file's order, without their prefixes."""
        for number, text, _ in self._lines:
            if text := text[stamp.end() :] if (stamp := _STAMP.match(text)) else text:
                yield number, text

    def jobs(self) -> list[list[str]]:
        """Return the lines of each job that ran pytest, or all lines if none seems to have."""
        if not self._prefixes:
            return [[text for _, text in self.numbered_lines()]]
        # A crash goes to standard error and the service reports a timeout, with other prefixes.
        others = ((n, text) for n, text, job in self._lines if not (job and job.last_landmark))
        crashes = [(number, words) for number, text in others if (words := crash_text(text))]
        found: list[list[str]] = []
        by_last_line: dict[str, list[str]] = {}
        for job in (job for job in self._jobs.values() if job.last_landmark):
            # `docker build` repeats the end of a step that failed, with another prefix.
            earlier = by_last_line.setdefault(job.lines[-1], job.lines)
            if len(earlier) > len(job.lines) and earlier[-len(job.lines) :] == job.lines:
                continue
            at = bisect(crashes, job.last_landmark, key=lambda crash: crash[0])
            ending = crashes[at : at + MOST_CRASH_LINES] if job.stage == "running" else []
            found.append(job.lines + [words for _, words in ending])
        return found

    def _match(self, text: str) -> tuple[Prefix, re.Match[str]] | None:
        """Match the longest prefix that the line has."""
        prefix = self._by_group[found.lastindex] if (found := self._any.match(text)) else None
        found = prefix.pattern.match(text) if prefix else None
        return (prefix, found) if prefix and found else None

    def _find_labels(self, lines: list[_Line]) -> dict[Prefix, list[int]]:
        seen = defaultdict(list)
        for line in lines if any(each.pattern.groups for each in self._prefixes) else ():
            if matched := self._match(line.text):
                prefix, found = matched
                seen[prefix].append((found.groups(), line.kind(line.text[found.end() :])))
        return {prefix: prefix.find_labels(seen[prefix]) for prefix in self._prefixes}

    def _separate(self, lines: list[_Line]) -> Iterator[tuple[int, str, _Job | None]]:
        job = latest = None
        for line in lines:
            text, matched = line.text, self._match(line.text)
            if not line.is_continued or (matched and matched[1].end()):
                job, text = self._owner(*matched, latest) if matched else (None, text)
            if text and job:
                job.lines.append(text)
                latest = job
                if kind := line.kind(text):
                    job.stage, job.last_landmark = _STAGES.get(kind, job.stage), line.number
            if text:
                yield line.number, text, job

    def _owner(self, prefix: Prefix, found: re.Match[str], latest: _Job | None) -> tuple[_Job, str]:
        """Return the line's job and text. What looks like a prefix may be a test's own output."""
        is_inside = latest and latest.stage and prefix in self._outer[latest.prefix]
        if latest and is_inside and not prefix.has_bounds:
            # Where a message has several lines, some loggers put the prefix on the first only.
            return latest, prefix.remove(found)
        job = self._job(prefix, found)
        for outer in self._outer[prefix]:
            if around := outer.pattern.match(found.string):
                host = self._job(outer, around)
                is_quoted = host.stage == "reporting" and not job.stage
                if is_quoted or (host.stage and not prefix.has_bounds):
                    return host, outer.remove(around)
        return job, prefix.remove(found)

    def _job(self, prefix: Prefix, found: re.Match[str]) -> _Job:
        key = (prefix, *(found[at + 1] for at in self._labels[prefix]))
        return self._jobs.get(key) or self._jobs.setdefault(key, _Job(prefix))


def _lines(text: str) -> Iterator[_Line]:
    previous = 0
    for number, line in numbered_lines(text):
        yield _Line(number, line, number == previous, find_landmark(line))
        previous = number
