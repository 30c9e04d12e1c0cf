"""Find where a test id ends in a line of text."""

import re
from itertools import islice

_HEAD = re.compile(r"(?:[A-Za-z]:)?[^:\"'=|<>]++(?<=\w)::[^\s\[]++")
_EXTENSION = re.compile(r"\.\w+::")
_CLOSE = re.compile(r"\](?:@[^\s\]]++)?(?= |$)")
_MAX_READINGS = 16  # Keeps a line that is full of brackets linear.


def readings(line: str) -> list[str]:
    """Return the ids that the line could start with, likeliest first.

    There can be several, because parameters may hold spaces and unbalanced brackets.
    """
    head = _HEAD.match(line)
    if not head or not _EXTENSION.search(head[0]):
        return []
    if not line.startswith("[", head.end()):
        return [head[0]]
    found = [line[: end.end()] for end in islice(_CLOSE.finditer(line, head.end()), _MAX_READINGS)]
    return sorted(found, key=lambda test: test.count("[") != test.count("]"))


def without_group(test: str) -> str:
    """Drop the `@group` that xdist's loadgroup appends."""
    at = test.find("@", max(test.rfind("]"), test.rfind("::"), 0))
    return test if at < 0 else test[:at]
