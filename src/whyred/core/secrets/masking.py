"""Mask the secrets in what we print, store or publish.

`mask` takes a text and `masked` a whole value. Besides what has the shape of a secret, they hide
the values that this process knows to be secret, wherever those appear.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import astuple, replace

from whyred.core.secrets import names as secret_names
from whyred.core.secrets import shapes
from whyred.core.secrets.names import NameKind, is_secret, is_wordlike, kind_of
from whyred.core.secrets.shapes import (
    MASK,
    MAY_BE_NAMED,
    Span,
    option_value,
    quoted_values,
    unquoted,
)

T = TypeVar("T")
SHORTEST = 6  # A shorter value would be found in ordinary text.
LONG = 40  # We may know only the start of a value this long.
FRAGMENT = 5  # The shortest piece of a secret that is recognised beside pytest's "..."
MOST_ECHOED = 50  # Each costs a search of the text.
VERBATIM = "diff"  # The field of a patch, which must match the user's source to apply

_REST = re.compile(r"[\w+/=.-]*")
_TEST_NAME = re.compile(r"(?<![\w./-])[\w./-]{1,300}+(?<=\.py)(?:::\w+)*")
_learned: set[str] = set()
_aliases: dict[str, str] = {}


def mask(text: str) -> str:
    if not (found := spans(text)):
        return text
    if text in _aliases:
        return _aliases[text]
    for test in [test for test in _aliases if test in text]:
        text, found = text.replace(test, _aliases[test]), []
    return _hidden(text, found or spans(text))


def masked(value: T) -> T:
    """Return a copy of the value with each string in it masked."""
    return _masked(value)  # type: ignore[no-any-return]


def mask_named(name: str, value: str) -> str:
    """Mask the value of a variable or a property, whose name may be all that shows a secret."""
    return MASK if is_secret(kind_of(name), value) else mask(value)


def mask_echoes(text: str, source: str) -> str:
    """Mask the values that `source` shows to be secret, where `text` repeats them without a name.

    A traceback may name a value among its locals, and hold it in its message too.
    """
    found = _values_in(source) if text else ()
    values = list(dict.fromkeys(filter(_is_distinctive, found)))[-MOST_ECHOED:]
    if not (places := _places(text, values)):
        return text
    named = {at for span in shapes.spans(text) for at in range(*span)}
    return _hidden(text, [span for span in places if span[0] not in named])


def is_secret_name(name: str) -> bool:
    return kind_of(name) > NameKind.VAGUE


def secrets_of(name: str, shown: str) -> list[str]:
    """Return the secrets, with their quotes, in the repr of a piece of state."""
    kind = kind_of(name)
    return [found[0] for found in quoted_values(shown) if is_secret(kind, found[2])]


def learn_state(name: str, *shown: str) -> None:
    """From now on, mask the secrets in those values of a piece of state wherever they appear."""
    for text in shown:
        _learned.update(filter(_is_distinctive, _values_in(text)))
        for quoted in secrets_of(name, text):
            if _is_distinctive(value := unquoted(quoted)):
                _learned.add(value)
            elif len(value) > 2:  # With its quotes, a word is not taken for ordinary text.
                _learned.add(quoted)


def may_show_a_secret(text: str) -> bool:
    """Check if `learn_state` could yet lead to masking a part of the text."""
    return "'" in text or '"' in text or any(map(_is_distinctive, text.split()))


def learn_arguments(arguments: Sequence[str]) -> None:
    """From now on, mask the secrets among pytest's arguments wherever they appear."""
    for previous, word in pairwise(("", *arguments)):
        span = option_value(previous, word)
        _learned.update(filter(_is_distinctive, [word[span[0] :]] if span else _values_in(word)))


def learn_aliases(aliases: Mapping[str, str]) -> None:
    """From now on, write each of these tests' ids as its alias."""
    _aliases.update(aliases)


def spans(text: str) -> list[Span]:
    """Return the positions of the secrets, in order and without overlaps."""
    found = [span for span in shapes.spans(text) if not text.startswith(MASK, span[0])]
    return _merged([*found, *_places(text, _known())])


def holding_secrets(texts: Sequence[str]) -> list[str]:
    """Return the texts that hold a secret. This is far quicker than masking each one."""
    whole = "\n".join(texts).lower()

    def holding(hints: Iterable[str]) -> list[str]:
        present = "|".join(re.escape(hint) for hint in hints if hint in whole)
        has_hint = re.compile(present).search
        return [text for text in texts if has_hint(text.lower())] if present else []

    named = filter(lambda text: MAY_BE_NAMED.search(text.lower()), holding(secret_names.HINTS))
    shaped = holding((*shapes.HINTS, *map(str.lower, _known())))
    return list(filter(spans, dict.fromkeys((*named, *shaped))))


@cache
def inherited() -> dict[str, str]:
    """Map each secret in the environment to the name of a variable that holds it."""
    found: dict[str, str] = {}
    for name, value in sorted(os.environ.items()):
        inside = list(_values_in(value))
        is_whole = not inside and is_secret(kind_of(name), value) and not os.path.exists(value)
        if " " in value:  # It may be prose, such as a commit's message.
            inside = [each for each in inside if re.search(r"\d", each)]
        # Reports quote a text line by line, each with a margin.
        whole = [
            value,
            *filter(lambda line: "-----" not in line, map(str.strip, value.splitlines())),
        ]
        found |= dict.fromkeys(filter(_is_distinctive, whole if is_whole else inside), name)
    return found


def _known() -> list[str]:
    return [*inherited(), *_learned]


def _values_in(text: str) -> Iterator[str]:
    return (unquoted(text[start:end]) for start, end in _merged(shapes.spans(text)))


def _is_distinctive(value: str) -> bool:
    """Return whether the value is too unusual to appear in a text by chance."""
    return len(value) >= SHORTEST and not is_wordlike(value) and MASK not in value


def _masked(value: Any) -> Any:
    if isinstance(value, str):
        return mask(value) if value else value
    if isinstance(value, Struct):
        changes = {
            name: new
            for name, old in zip(value.__struct_fields__, astuple(value), strict=True)
            if old and name != VERBATIM and (new := _masked(old)) != old
        }
        return replace(value, **changes) if changes else value
    if isinstance(value, dict):
        return {_masked(k): v if k == VERBATIM else _masked(v) for k, v in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_masked_item, ("", *value), value))
    return value


def _masked_item(previous: Any, item: Any) -> Any:
    """Mask an item of a list, which may be the value of the option before it."""
    are_words = isinstance(previous, str) and isinstance(item, str)
    if are_words and "--" in (previous[:2], item[:2]) and (span := option_value(previous, item)):
        return _hidden(item, [span])
    return _masked(item)


def _places(text: str, values: Iterable[str]) -> list[Span]:
    """Return the positions of the values, except those within a test's path or name."""
    found: list[Span] = []
    for value in values:
        at = text.find(value)
        while at >= 0:
            end = at + len(value)
            rest = _REST.match(text, end) if len(value) >= LONG else None
            found.append((at, end := rest.end() if rest else end))
            at = text.find(value, end)
        if "..." in text:
            found += _fragments(text, value)
    if not found:
        return []
    names = _TEST_NAME.finditer(text)
    inside = {at for name in names for at in range(*name.span())}
    return _merged(span for span in found if span[0] not in inside or span[1] - 1 not in inside)


def _fragments(text: str, value: str) -> Iterator[Span]:
    """Find the start or the end of a long value whose middle pytest has cut out."""
    for cut in re.finditer(r"['\"]?\.\.\.+", text):
        before, after = cut.span()
        start = text.rfind(value[:FRAGMENT], max(before - len(value), 0), before)
        if start >= 0 and value.startswith(text[start:before]):
            yield start, before
        end = text.find(value[-FRAGMENT:], after, after + len(value))
        if end >= 0 and value.endswith(text[after : end + FRAGMENT]):
            yield after, end + FRAGMENT


def _merged(found: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(found):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        elif start < end:
            merged.append((start, end))
    return merged


def _hidden(text: str, found: Sequence[Span]) -> str:
    starts, ends = (0, *(end for _, end in found)), (*(start for start, _ in found), len(text))
    return MASK.join(text[start:end] for start, end in zip(starts, ends, strict=True))
