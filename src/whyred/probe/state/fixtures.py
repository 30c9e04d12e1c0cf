"""Wider fixtures that the culprit sets up, and that still live when the victim runs.

What such a fixture has set up is never put back while it lives. Its teardown would act on other
state than it made: on the development database, say, in place of the test database.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from .holders import Change, Holder


class LiveFixtures:
    """The live fixtures that the victim does not request, which can be ended before it runs."""

    def __init__(self) -> None:
        self.requests: dict[str, tuple[Any, Any]] = {}  # By name, with the definition
        self.authors: dict[str, str] = {}  # By a change's name, or by the name of its holder

    def note(self, definition: Any, request: Any, holder: Holder, before: Any) -> None:
        """Record what a fixture changed. `before` is the holder's reading before the set-up."""
        self.requests[definition.argname] = definition, request
        with compared_to(holder, before), suppress(Exception):
            for described in map(Change.describe, _changes(holder)):
                self.authors[described["name"]] = definition.argname
                self.authors.setdefault(f"all of {described['owner']}", definition.argname)

    def author_of(self, described: dict[str, Any]) -> str:
        whole = described["kind"] == "dict" and self.authors.get(f"all of {described['owner']}")
        return whole or self.authors.get(described["name"], "")

    def end(self, names: Iterable[str], holders: Iterable[Holder]) -> None:
        """Tear the fixtures down, then undo what that did to the given holders."""
        ending = [self.requests[name] for name in names if name in self.requests]
        readings = [(holder, holder.read()) for holder in (holders if ending else ())]
        for definition, request in ending:
            with suppress(Exception, sys.modules["pytest"].fail.Exception):
                definition.finish(request)
        for holder, reading in readings:
            with compared_to(holder, reading), suppress(Exception):
                for change in _changes(holder):
                    change.put_back()


def _changes(holder: Holder) -> list[Change]:
    # Garbage always reports a change, so it says nothing about a fixture.
    return [change for change in holder.changes() if change.kind != "garbage"]


@contextmanager
def compared_to(holder: Holder, reading: Any) -> Iterator[None]:
    saved, holder.saved = holder.saved, reading
    try:
        yield
    finally:
        holder.saved = saved
