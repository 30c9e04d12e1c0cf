"""Find collected tests by id, and run them in any sequence."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from copy import copy
from typing import Any

import pytest

from . import reruns, session_fixtures
from .orders import Address


class CollectedItems:
    """See `Items` for what its public methods do."""

    def __init__(self, session: pytest.Session, *, has_errors: bool) -> None:
        self.session, self.has_errors = session, has_errors
        self.by_id = {item.nodeid: item for item in session.items}
        self.pristine: dict[int, Any] = {}

    def find(self, addresses: list[Address]) -> list[pytest.Item | None]:
        cases = defaultdict(list)
        if any(test not in self.by_id for test, _, _ in addresses):
            for item in in_source_order(self.session):
                cases[item.nodeid.partition("[")[0]].append(item)
        found = []
        for test, place, among in addresses:
            siblings = cases.get(test.partition("[")[0], ())
            moved = test not in self.by_id and len(siblings) == among > 0
            found.append(siblings[place] if moved else self.by_id.get(test))
        return found

    def as_chosen(self, order: list[pytest.Item]) -> list[pytest.Item] | str:
        chosen = self.session.items
        if self.has_errors or [i.nodeid for i in chosen] != [i.nodeid for i in order]:
            return "pytest chose another order"
        return (
            "a plugin would retry a failure" if reruns.would_retry(self.session) else list(chosen)
        )

    def register(self, plugin: object) -> None:
        self.session.config.pluginmanager.register(plugin)

    def prepare(self, item: Any) -> list[str]:
        if not session_fixtures.are_worth_preparing(item):
            return []
        names = session_fixtures.of(item)
        try:
            self.session._setupstate.setup(self.session)  # type: ignore[arg-type]
            for name in names:
                item._request.getfixturevalue(name)
        except (Exception, pytest.fail.Exception, pytest.skip.Exception):
            return []  # Each trial will meet that error itself.
        item._initrequest()
        return [i.nodeid for i in self.session.items if {*names} <= {*session_fixtures.of(i)}]

    def keep_prepared(self) -> None:
        self.session._setupstate.stack[self.session][0].clear()

    def tear_down_for(self, item: pytest.Item | None) -> None:
        with suppress(Exception, pytest.fail.Exception):  # That error belongs to an earlier test.
            self.session._setupstate.teardown_exact(item)

    def has_live_fixtures(self) -> bool:
        stack = self.session._setupstate.stack.values()
        return any(len(finalizers) > 1 for finalizers, _ in stack)  # One is the node's own.

    def run(self, item: pytest.Item, following: pytest.Item | None) -> None:
        self._reset(item)
        # pytest keeps all that the next test shares with this one, so a repeat needs a stand-in.
        following = copy(item) if following is item else following
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        if reporter := item.config.pluginmanager.get_plugin("terminalreporter"):
            reporter.stats.clear()  # Nobody reads the summary, so free its reports.

    def should_stop(self) -> bool:
        return bool(self.session.shouldstop)

    def _reset(self, item: Any) -> None:
        """Reset an item that has already run, since pytest expects each to run only once."""
        doctest = getattr(item, "dtest", None)
        if id(item) not in self.pristine:
            self.pristine[id(item)] = (
                dict(doctest.globs) if doctest else getattr(item, "_obj", None)
            )
        elif doctest:
            doctest.globs = dict(self.pristine[id(item)])
        elif getattr(item, "cls", None):
            vars(item).pop("_instance", None)
            item._obj = None
        elif self.pristine[id(item)]:
            item._obj = self.pristine[id(item)]


SOURCE_ORDER = pytest.StashKey[list[pytest.Item]]()


def in_source_order(session: pytest.Session) -> list[pytest.Item]:
    """Return the selected items in collection order, before any plugin moved them."""
    selected = set(map(id, session.items))
    return [item for item in session.stash.get(SOURCE_ORDER, []) if id(item) in selected]
