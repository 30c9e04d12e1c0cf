"""Learn from pytest's own lines which prefixes a log has, and which parts of them vary."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from whyred.reports.console.landmarks import Landmark

_NUMBER = r"\d++(?:[.,:]\d++){0,4}"
_HASH = r"(?<!\w)[\da-f]{7,}+(?:-[\da-f]{4,}+)*+(?![\w.])"
_WORDS = (
    r"Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|[AP]M"
    r"|DEBUG|INFO|WARN(?:ING)?|ERROR|stdout|stderr"
)
_FIELD = rf"(?:{_HASH}|{_NUMBER}|(?<![A-Za-z])(?:{_WORDS})(?![A-Za-z]))"
_PADDED_FIELD = re.compile(rf" ?({_FIELD}) ?")
_LABEL = re.compile(rf"\d+(?:\.\d\d?)*|{_HASH}")  # It can be a version, but not a time.
_START_OF_PATH = re.compile(r"\s*[A-Za-z._/][\w ./\\-]*")
_ZEROS = str.maketrans("123456789", "0" * 9)
_BOUNDS = {"start", "totals"}
_RELIABLE = {*_BOUNDS, "header", "part", "progress"}  # Other tools print the other kinds too.

Form = tuple[str, ...]  # The fixed text before, between and after the fields of a prefix


@dataclass(eq=False)
class Prefix:
    """All the prefixes of one form, such as `[py311] 09:59 ` and `[py312] 10:00 `."""

    form: Form
    example: str
    kinds: Counter[str] = field(default_factory=Counter)  # The landmarks that follow it
    widths: set[int] = field(default_factory=set)
    gaps: set[int] = field(default_factory=set)  # The lengths of the space at its end

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """Match the prefix up to the space at its end, with a group for each field."""
        first, *others = ([re.escape(word) for word in text.split()] for text in self.form)
        pieces = [*first, *(piece for words in others for piece in (f"({_FIELD})", *words))]
        end = r"(?!\S)" if pieces and 0 not in self.gaps else ""
        return re.compile("".join(rf"\s*+{piece}" for piece in pieces) + end)

    @property
    def has_bounds(self) -> bool:
        return not _BOUNDS.isdisjoint(self.kinds)

    def remove(self, found: re.Match[str]) -> str:
        """Return the rest of the line, with its own indentation."""
        rest = found.string[found.end() :]
        is_column = len(self.widths) == 1 and len(self.gaps) > 1
        gap = max(min(self.widths) - found.end(), 0) if is_column else min(self.gaps)
        return rest[:gap].lstrip() + rest[gap:]

    def find_labels(self, lines: Sequence[tuple[Sequence[str], str]]) -> list[int]:
        """Return the fields that tell parallel jobs apart, given each line's fields and landmark.

        A job's label comes back after the lines of other jobs. So can a counter that each job keeps
        for itself, but that takes values which no session starts or ends with.
        """
        labels = []
        for at, (before, after) in enumerate(zip(self.form, self.form[1:], strict=False)):
            values = {fields[at] for fields, kind in lines if kind in _RELIABLE}
            if re.match(r"m?s\b", after) or not all(map(_LABEL.fullmatch, values)):
                continue
            is_in_name = re.search(r"[A-Za-z][-_]?$", before)
            is_constant = values <= {fields[at] for fields, kind in lines if kind in _BOUNDS}
            column = ((fields[at], kind in _RELIABLE) for fields, kind in lines)
            if (is_in_name or is_constant) and _comes_back(column):
                labels.append(at)
        return labels


def learn_prefixes(landmarks: Iterable[Landmark], lines: int) -> list[Prefix]:
    """Return the log's prefixes, the longest first. A log without one has the empty prefix."""
    prefixes: dict[Form, Prefix] = {}
    zeroed = Counter((kind, text.translate(_ZEROS)) for kind, text in landmarks)
    for (kind, text), count in zeroed.items():
        bare = text.rstrip()
        form = tuple(_PADDED_FIELD.split(" ".join(bare.split()))[::2])
        prefix = prefixes.setdefault(form, Prefix(form, bare))
        prefix.kinds[kind] += count
        prefix.widths.add(len(text))
        prefix.gaps.add(len(text) - len(bare))
    by_strength = defaultdict(list)
    for prefix in prefixes.values():
        if strength := _strength(prefix, lines):
            by_strength[strength].append(prefix)
    best = by_strength[max(by_strength, default=0)]
    return sorted(best, key=lambda each: -len("0".join(each.form)))


def _strength(prefix: Prefix, lines: int) -> int:
    """Rate from 0 to 3 how surely pytest printed a session, or ids, behind this prefix."""
    kinds = prefix.kinds.keys() - {"id"}
    starts_with_paths = kinds <= {"progress", "verdict"}
    if starts_with_paths and _START_OF_PATH.fullmatch(prefix.example):
        return 0  # A path can hold spaces.
    if len(kinds) > 1 or "progress" in kinds:
        return 3
    if kinds & {"summary", "verdict", "header"}:  # Other tools quote such lines too.
        return 2
    return int(2 * prefix.kinds["id"] >= lines and prefix.example != "#")


def _comes_back(column: Iterable[tuple[str, bool]]) -> bool:
    """Return whether another value stands between two landmarks that have the same one."""
    changes, last = 0, ""
    changes_before: dict[str, int] = {}
    for value, is_landmark in column:
        changes, last = changes + (value != last), value
        if is_landmark and changes_before.setdefault(value, changes) != changes:
            return True
    return False
