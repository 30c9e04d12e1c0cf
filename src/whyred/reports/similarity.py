"""Decide whether two failures in the history are the same."""

import re
from collections.abc import Iterable
from functools import lru_cache

from whyred.reports.contents import Signature

_VOLATILE = re.compile(
    r"""
      \b0x[\da-f]{5,}\b | @[\da-f]{6,}\b                               # Addresses
    | \b[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}\b | \b(?=[a-f]*\d)[\da-f]{12,}\b
    | \d{4}-\d\d-\d\d[T\ ]\d\d:[\d:.,]+ | \b\d\d?:\d\d:\d\d(?:[.,]\d+)?
    | \b\d+(?:[.,]\d+)?\ ?(?:[nuµm]?s|secs?|(?:milli)?seconds?|min(?:ute)?s?)\b
    | (?:/tmp|/var/folders|[\\/]te?mp)[\\/][^\s'"]*[\\/] | \btmp\w{8}\b
    | (?<=\bport[\ =])\d+ | (?<=\bpid[\ =:])\d+ | (?<=\bline\ )\d+ | (?<=\bgw)\d+
    | (?<=[a-z\d\]]:)\d{4,5}\b | (?<=',\ )\d{4,5}(?=\))                # Ports
    | (?P<file>\.[a-z]{1,5})(?::\d+)+                                  # Lines move with any edit.
    """,
    re.I | re.X,
)
_HAS_DIGIT = re.compile(r"-?\b[^\W\d]*+\d[\w.]*")
_UNINFORMATIVE = re.compile(
    r"(?:(?:the )?(?:test|assertion|assert|process|command|step|job|script|unknown) ?)?"
    r"(?:fail(?:ed|ure)?|error|false|0|none|null|"
    r"(?:\w+ with (?:an? )?)?(?:(?:exit|error|non-zero) )*(?:code|status)?:? ?-?\d+)?[.!]?",
    re.I,
)
_ANY_EXCEPTION = re.compile(r"(?:Assertion(?:Failed)?)?(?:Error|Exception|Fail(?:ed|ure))?", re.I)


def is_uninformative(message: str) -> bool:
    return len(message) < 80 and bool(_UNINFORMATIVE.fullmatch(message))


def is_generic(signature: Signature) -> bool:
    """Return whether quite unrelated failures would have this signature too."""
    is_any = _ANY_EXCEPTION.fullmatch(signature.exception)
    return bool(is_any) and is_uninformative(signature.message) and not signature.site


@lru_cache(maxsize=4096)
def normalized(message: str) -> str:
    """Replace addresses, times, ports, temporary folders and the like with `#`."""
    return _VOLATILE.sub(lambda found: f"{found['file'] or ''}#", message)


@lru_cache(maxsize=4096)
def without_numbers(message: str) -> str:
    return _HAS_DIGIT.sub("#", normalized(message))


def is_alike(one: Signature, other: Signature) -> bool:
    """Compare signatures, ignoring numbers, and a site or a phase that either one lacks."""
    optional = (one.site, other.site), (one.phase, other.phase)
    return (
        (one.exception, one.digest) == (other.exception, other.digest)
        and without_numbers(one.message) == without_numbers(other.message)
        and all(ours == theirs or not (ours and theirs) for ours, theirs in optional)
    )


def same_as(failure: Signature, known: Iterable[Signature]) -> set[Signature]:
    """Return those of `known` that are this failure. A number may differ if it varies there."""
    alike = {each for each in known if is_alike(failure, each) and not is_generic(each)}
    if is_generic(failure) or not alike:
        return set()
    columns = zip(*(_numbers(each) for each in alike), strict=False)
    varies = [len({*column}) > 1 for column in columns]

    def fits(other: Signature) -> bool:
        pairs = zip(_numbers(failure), _numbers(other), varies, strict=False)
        return all(ours == theirs or may_differ for ours, theirs, may_differ in pairs)

    return set(filter(fits, alike))


def may_be_same(one: Signature, other: Signature) -> bool:
    """Return whether they differ only in what may be an id, or in how pytest abridged them."""
    if is_alike(one, other):
        pairs = zip(_numbers(one), _numbers(other), strict=False)
        return all(ours == theirs or min(len(ours), len(theirs)) > 4 for ours, theirs in pairs)
    is_abridged = ("..." in one.message) != ("..." in other.message)
    return is_abridged and (one.exception, one.site) == (other.exception, other.site)


def _numbers(signature: Signature) -> list[str]:
    return _HAS_DIGIT.findall(normalized(signature.message))
