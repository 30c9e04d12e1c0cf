"""Suggest test ids in place of a mistyped or outdated one."""

import heapq
from collections.abc import Sequence

from whyred.core.ids import file_of, function_of

_SHORTLIST = 200


def nearest(wanted: str, collected: Sequence[str]) -> list[str]:
    """Return up to three collected ids that `wanted` may stand for, best first."""
    from difflib import SequenceMatcher  # Needed only on the way to an error.

    def similarity(one: str, other: str) -> float:
        return SequenceMatcher(None, one[:200].lower(), other[:200].lower()).ratio()

    is_path = "::" not in wanted and wanted.endswith(".py")
    part = _file_name if is_path else _function_name
    name = part(wanted)

    # difflib is too slow for a whole suite, so shared trigrams pick a shortlist.
    grams = _trigrams(name) | _trigrams(wanted)

    def rough_score(test: str) -> tuple[bool, int, int]:
        return part(test) == name, sum(map(test.__contains__, grams)), -len(test)

    shortlist = heapq.nlargest(_SHORTLIST, collected, key=rough_score)
    scores = {test: similarity(name, part(test)) for test in shortlist}
    close = [test for test in shortlist if scores[test] >= 0.6]
    return heapq.nlargest(3, close, key=lambda test: (scores[test], similarity(wanted, test)))


def _trigrams(text: str) -> set[str]:
    starts = range(0, max(len(text) - 2, 1), 1 + len(text) // 24)
    return {text[start : start + 3] for start in starts}


def _function_name(test: str) -> str:
    # Every name starts with "test_", which would make all short names look alike.
    return function_of(test).rpartition(":")[2].removeprefix("test_")


def _file_name(test: str) -> str:
    return file_of(test).rpartition("/")[2].removeprefix("test_").removesuffix(".py")
