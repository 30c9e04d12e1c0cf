"""Find the tests that are missing from a job's reports although the change did not remove them."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import PurePosixPath

from whyred.ci.triage.model import FileDiff, MissingTests
from whyred.ci.triage.rules.expected import CI_FILES
from whyred.core.ids import identity

_DEFINITION = re.compile(r"\b(?:def|class|func|fn|fun|function|void|Task|mod|sub)\s+(\w+)")
_TITLE = re.compile(r"""(["'`])((?:\\.|(?!\1)[^\\\n]){1,300})\1""")
_HOLE = re.compile(r"%[a-z#]|\$\{[^}]*}|\$\w+|#\{[^}]*}")  # In the title of generated tests
_SELECTION = re.compile(
    r"testpaths|norecursedirs|collect_ignore|python_(files|classes|functions)|--(ignore|deselect)"
    r"|addopts|test(Match|Regex|PathIgnorePatterns)"
)
_RUNNER = re.compile(r"\b(pytest|jest|vitest|whyred run|(npm|yarn|go|cargo|make) test)\b")
_DECLARATION = re.compile(
    r"\b(it|test|describe|context|suite|specify|scenario|Run|DisplayName|TEST\w*)\b|^\s*[\"'`\[]|[])]\("
)
# A new marker may deselect the test in this job.
_MARK = re.compile(r"pytest\.mark\.(?!parametrize)")
_NUMBERS = re.compile(r"\w*\d[\w.:-]*")
_WORD = re.compile(r"\w+")


def without_successors(gone: Iterable[str], present: Collection[str]) -> list[str]:
    """Drop the tests that are still present with other parameters, times or random ids."""
    shapes = set(map(_shape, present))
    return sorted(test for test in gone if _shape(test) not in shapes)


def unexplained(lost: MissingTests) -> list[str]:
    """Return the tests that the edits do not remove. An edit to test selection explains all."""
    edits = lost.edits or ()
    if any(_selects_tests(edit) for edit in edits):
        return []
    names = {name for edit in edits for name in _removed_names(edit)}
    longest = max(map(len, names), default=0)
    return [test for test in lost.tests if names.isdisjoint(_phrases(test, longest))]


def _shape(test: str) -> str:
    name = identity(test).partition("[")[0]
    return name if ".py::" in test else _NUMBERS.sub("0", name)


def _selects_tests(edit: FileDiff) -> bool:
    if CI_FILES.match(edit.path):
        return bool(_RUNNER.search(edit.removed))
    return bool(_SELECTION.search(edit.added) or _SELECTION.search(edit.removed))


def _removed_names(edit: FileDiff) -> Iterator[tuple[str, ...]]:
    """Yield the words of each name that the edit removes and does not add back."""
    yield from _names_in(edit.removed) - _names_in(edit.added)
    is_marked = len(_MARK.findall(edit.added)) > len(_MARK.findall(edit.removed))
    if edit.is_deleted or is_marked:
        yield _words(PurePosixPath(edit.path).stem)


def _names_in(lines: str) -> Counter[tuple[str, ...]]:
    declaring = "\n".join(filter(_DECLARATION.search, lines.split("\n")))
    titles = (max(_HOLE.split(found[2]), key=len) for found in _TITLE.finditer(declaring))
    return Counter(filter(None, map(_words, (*_DEFINITION.findall(lines), *titles))))


def _phrases(test: str, longest: int) -> Iterator[tuple[str, ...]]:
    words = _words(test)
    for start in range(len(words)):
        yield from (words[start : start + size] for size in range(1, longest + 1))


def _words(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(text))
