"""Restore pytest's arguments from a record or a replay, in which their secrets are masked."""

import shlex
from collections.abc import Sequence
from itertools import pairwise

from whyred.core.errors import UsageError
from whyred.core.ids import function_of
from whyred.core.secrets.shapes import MASK

Arguments = tuple[str, ...]


def restored(stored: Sequence[str], given: Sequence[str], source: str) -> Arguments:
    """Return the arguments to run with. Raise UsageError if a masked one is not given.

    The given arguments replace the stored ones, unless they only supply what was masked there.
    """
    saved, supplied = _grouped([*map(_without_case, stored)]), _grouped(given)
    spare = [each for each in supplied if not _is_masked(each)]
    filled, missing = list[Arguments](), list[str]()
    for argument in saved:
        if not _is_masked(argument):
            filled.append(argument)
        elif found := next((each for each in spare if _supplies(each, argument)), None):
            filled.append(found)
            spare.remove(found)
        else:
            missing += argument
    if missing:
        raise UsageError(
            f"{source} does not hold the secret in pytest's argument {' '.join(missing)}",
            f"supply it: end the command with -- {shlex.join(missing)}, with its value",
        )
    return tuple(given) if spare else tuple(word for argument in filled for word in argument)


def _without_case(word: str) -> str:
    """Drop the parameters from a masked test id, so that its whole function is collected."""
    return function_of(word) if "::" in function_of(word) and MASK in word else word


def _grouped(words: Sequence[str]) -> list[Arguments]:
    """Pair each option with the word after it, unless it has its value already."""
    groups: list[Arguments] = []
    for previous, word in pairwise(("", *words)):
        if previous.startswith("-") and "=" not in previous and not word.startswith("-"):
            groups[-1] += (word,)
        else:
            groups.append((word,))
    return groups


def _is_masked(argument: Arguments) -> bool:
    return MASK in argument[-1]


def _supplies(given: Arguments, saved: Arguments) -> bool:
    """Return whether the given argument is the same option as the masked one, in any spelling."""
    ours, theirs = "=".join(given), "=".join(saved)
    if theirs.startswith("--") and not theirs.startswith("--override-ini"):
        return ours.partition("=")[0] == theirs.partition("=")[0]
    return ours.startswith(theirs.partition(MASK)[0])
