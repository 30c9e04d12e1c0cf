"""The names under which tests are stored when their ids hold a secret.

A test's *alias* is its id with the secret masked, so it stays the same when the secret changes.
Where that would give several tests one alias, each gets a *tag*: `test_login[password=***~3fa2]`.
"""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property

from whyred.core.ids import function_of, identity
from whyred.core.secrets import masking
from whyred.core.secrets.names import is_wordlike
from whyred.core.secrets.shapes import MASK

TAG_DIGITS, LONG_TAG_DIGITS = 4, 12
_TAG = re.compile(r"(?<=\*\*\*)~(?:[\da-f]{12}|[\da-f]{4})")


def aliases_of(tests: Iterable[str]) -> dict[str, str]:
    """Return the alias of each of these tests whose id holds a secret."""
    groups = defaultdict(list)
    for test in masking.holding_secrets(list(tests)):
        groups[untagged(test)].append(test)
    found: dict[str, str] = {}
    for bare, group in groups.items():
        short = {test: tagged(test) if group[1:] else bare for test in group}
        uses = Counter(short.values())
        found |= {t: tagged(t, LONG_TAG_DIGITS) if uses[a] > 1 else a for t, a in short.items()}
    return found


def untagged(test: str) -> str:
    return _masked_with(_TAG.sub("", test), MASK)


def tagged(test: str, digits: int = TAG_DIGITS) -> str:
    """Return the alias to use when the other tests are unknown. An alias is returned as it is."""
    if not (found := masking.spans(test)):
        return test
    stable = "\0".join(_stable(test[start:end]) for start, end in found)
    digest = hashlib.sha256(ascii(stable).encode()).hexdigest()[:digits]
    return _masked_with(test, f"{MASK}~{digest}")


def spellings(test: str) -> list[str]:
    """Return the names that a store may have for this test, the most exact first."""
    return list(dict.fromkeys((tagged(test), untagged(test))))


def is_same_test(one: str, other: str) -> bool:
    """Return whether two stored names can mean one test. An untagged alias fits any tag."""
    ours, theirs = identity(one), identity(other)
    return ours == theirs or _TAG.sub("", ours) == theirs or _TAG.sub("", theirs) == ours


class AliasResolver:
    """Finds the collected tests that a stored name stands for."""

    def __init__(self, tests: Sequence[str]) -> None:
        self.tests = tests

    def ids(self, names: Iterable[str]) -> list[str]:
        """Replace each masked name with its tests' ids. Keep any other name as it is."""
        return [test for name in names for test in self.find(name) or [name]]

    def find(self, name: str) -> list[str]:
        """Return the tests that a name stands for, or none if it has no mask and no secret."""
        if MASK not in (alias := tagged(name)):
            return []
        if identity(name) in self._exact:
            return [self._exact[identity(name)]]
        alike = self._cases.get(identity(untagged(name)), [])
        if _TAG.search(alias):
            exact = [t for t in alike if identity(alias) in map(identity, self._tags_of(t))]
            if exact or alike[1:]:
                return exact
        if alike:
            return alike
        # Locally the value may be a placeholder, or nothing may show that it is a secret.
        fitting = self.fitting(name)
        unusual = [test for test in fitting if not is_wordlike(_parameters(test)[1:-1])]
        return next((some for some in (fitting, unusual) if len(some) == 1), [])

    def fitting(self, name: str) -> list[str]:
        """Return the cases of the name's function that match it outside its masks."""
        if MASK not in (alias := untagged(name)):
            return []
        cases = self._functions.get(identity(function_of(name)), [])
        return [test for test in cases if _fits(_parameters(test), _parameters(alias).split(MASK))]

    @staticmethod
    @cache
    def _tags_of(test: str) -> tuple[str, str]:
        return tagged(test), tagged(test, LONG_TAG_DIGITS)

    @cached_property
    def _exact(self) -> dict[str, str]:
        return {identity(test): test for test in self.tests}

    @cached_property
    def _cases(self) -> dict[str, list[str]]:
        cases = defaultdict(list)
        for test in masking.holding_secrets(self.tests):
            cases[identity(untagged(test))].append(test)
        return cases

    @cached_property
    def _functions(self) -> dict[str, list[str]]:
        functions = defaultdict(list)
        for test in self.tests:
            functions[identity(function_of(test))].append(test)
        return functions


def _parameters(test: str) -> str:
    return test.removeprefix(function_of(test))


def _fits(text: str, pieces: Sequence[str]) -> bool:
    """Return whether the text consists of the pieces, with anything between them."""
    at = len(pieces[0])
    for piece in pieces[1:-1]:
        if (at := text.find(piece, at)) < 0:
            return False
        at += len(piece)
    return bool(pieces[1:]) and text.startswith(pieces[0]) and text[at:].endswith(pieces[-1])


def _masked_with(test: str, first_mask: str) -> str:
    for number, (start, end) in reversed(list(enumerate(masking.spans(test)))):
        test = test[:start] + (MASK if number else first_mask) + test[end:]
    return test


def _stable(secret: str) -> str:
    """Replace values from the environment with their variables' names, which do not change."""
    for value, name in _variables():
        secret = secret.replace(value, f"${name}")
    return secret


@cache
def _variables() -> list[tuple[str, str]]:
    """Return the environment's values with their names, the longest value first."""
    found = {value: name for name, value in sorted(os.environ.items()) if not is_wordlike(value)}
    values = (found | masking.inherited()).items()
    return sorted((v for v in values if len(v[0]) >= masking.SHORTEST), key=lambda v: -len(v[0]))
