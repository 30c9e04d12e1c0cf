"""Lend each trial its copies of the PostgreSQL and Redis servers that it connects to."""

import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from whyred.core.errors import RESET_HINT
from whyred.trials.model.data import Removal, Stored
from whyred.trials.model.suite import Setup
from whyred.trials.resources.protocol import Access

if TYPE_CHECKING:  # Most projects use no server, and these are slow to import.
    from whyred.trials.resources.servers.candidates import Guess
    from whyred.trials.resources.servers.proxy.model import Address, View
    from whyred.trials.resources.servers.proxy.proxy import Proxy, Route


class ServerCopies:
    """A `Resource`. A version is the frozen view of a process that has paused."""

    needs_turns = False

    def __init__(self, setup: Setup, folder: Path) -> None:
        """`folder` is for the ledger."""
        self.setup, self.folder = setup, folder
        self.removals: tuple[Removal, ...] = ()  # For all trials
        self.obstacles: dict[str, str] = {}  # By server, why no trial gets a copy
        self.escapes: dict[str, str] = {}  # By server, why some trials do not
        self.problems: list[str] = []
        self.copied: set[tuple[str, int]] = set()  # The addresses of which trials have had copies
        self.ports: dict[int, View] = {}  # On which the proxy listens
        self.views: dict[Access, View] = {}
        self.versions: dict[int, View] = {}
        self.numbers, self.lock = count(1), threading.RLock()
        self.guess = cache(self._guess)
        self._proxy: Proxy | None = None
        self._has_recovered = False

    @property
    def notes(self) -> Iterator[str]:
        then = f"Only those that pytest could have run may use the real one. For all, {RESET_HINT}."
        for server, why in self.obstacles.items():
            yield f"Trials have no copy of {server}: {why}. {then}"
        for server, why in self.escapes.items():
            if server not in self.obstacles:
                yield f"Some trials have no copy of {server}: {why}. {then}"
        yield from self.problems

    def probe_spec(self) -> dict[str, Any]:
        return {}

    @contextmanager
    def lend(self, access: Access, version: int) -> Iterator[None]:
        with self.lock:
            if not self._has_recovered and any(self.folder.glob("*")):
                self.proxy.call(self.proxy.remove_left())
            self._has_recovered = True
            if version:
                self._view(access, self.versions[version])
        access.ask_copies = partial(self._answer, access)
        try:
            yield
        finally:
            with self.lock:
                access.is_closed = True
                is_paused = access.process and not access.has_ended
                view = self.views.get(access) if is_paused else self.views.pop(access, None)
            if view and not is_paused:
                self._let_go(view)

    def poll(self, access: Access, *, is_last: bool) -> None:
        if view := self.views.get(access):
            access.is_copying, access.copying_seconds = view.copying > 0, view.waited

    def snapshot(self, access: Access, since: int) -> int:
        if not (view := self.views.pop(access, None)):
            return 0
        self._close_ports(view)
        self.proxy.call(self.proxy.freeze(view))
        self.versions[version := next(self.numbers)] = view
        return version

    def keeps(self, version: int, start: int) -> bool:
        return True

    def forget(self, version: int) -> None:
        if view := self.versions.pop(version, None):
            self._let_go(view)

    def release(self) -> None:
        with self.lock:
            proxy, self._proxy = self._proxy, None
            self.views, self.versions, self.ports = {}, {}, {}
        if proxy:
            proxy.close()
            self.problems += proxy.problems

    @property
    def proxy(self) -> "Proxy":
        from whyred.trials.resources.servers.proxy.proxy import Proxy

        with self.lock:
            self._proxy = self._proxy or Proxy(self.folder, self.setup.copy_limit)
            return self._proxy

    def may_copy(self, access: Access, host: str, port: int) -> bool:
        from whyred.trials.resources.servers.listeners import name

        if self.setup.reset or access.lease.needs_originals or access.has_met_a_local_server:
            return False
        return not (self.guess(host, port).obstacle or name(host, port) in self.obstacles)

    def is_in_use(self, access: Access) -> bool:
        view = self.views.get(access)
        return bool(view and (view.listeners or view.parts or view.parent))

    def redirect(self, access: Access, pid: int, host: str, port: int) -> int:
        """Return the port to which the process must connect in that server's place."""
        from whyred.trials.resources.servers.proxy.model import Address

        self.copied.add((host, port))
        return self._listen(self._route(access, pid, Address(host, port)))

    def note_uncopied(self, host: str, port: int) -> None:
        """Tell the user at the end why a trial had no copy of that server."""
        from whyred.trials.resources.servers.candidates import OTHER_KIND, is_public
        from whyred.trials.resources.servers.listeners import name

        why = "" if self.setup.reset else self.guess(host, port).obstacle
        if why and not (why == OTHER_KIND and port and is_public(host)):
            self.obstacles.setdefault(name(host, port), why)

    def note_mixed_use(self, other: str) -> None:
        from whyred.trials.resources.servers.listeners import name

        for each in list(self.copied):
            why = f"they also reach {other}, which may use it unseen by us"
            self.escapes.setdefault(name(*each), why)

    def originals_used(self, access: Access) -> tuple[str, ...]:
        """Return the user's own databases of which it has used copies."""
        if not (view := self.views.get(access)):
            return ()
        parts = [part for each in (view, *view.ancestors()) for part in list(each.parts.values())]
        return tuple({name: None for part in parts for name in list(part.originals_used)})

    def stored(self, access: Access) -> tuple[Stored, ...]:
        view = self.views.get(access)
        return tuple(self.proxy.call(self.proxy.stored(view))) if view else ()

    def _guess(self, host: str, port: int) -> "Guess":
        from whyred.trials.resources.servers.candidates import guess

        return guess(host, port, self.setup.copy_servers)

    def _view(self, access: Access, parent: "View | None" = None) -> "View":
        from whyred.trials.resources.servers.proxy.model import View

        with self.lock:
            if access.is_closed:
                raise CancelledError
            if access not in self.views:
                view = self.views[access] = View(
                    parent, self.removals + access.removals, access.is_proof
                )
                self._follow(access, view)
                if parent:
                    parent.users += 1
            return self.views[access]

    def _route(self, access: Access, pid: int, address: "Address") -> "Route":
        from whyred.trials.resources.servers.proxy.proxy import Route

        is_certain = self.guess(*address).is_certain
        return Route(self._view(access), address, pid, is_certain, partial(self._give_up, access))

    def _listen(self, route: "Route", saved: int = 0) -> int:
        self.ports[port := self.proxy.call(self.proxy.listen(route, saved))] = route.view
        return port

    def _answer(self, access: Access, kind: str, *arguments: Any) -> Any:
        """Answer the probe. See `probe/sessions.py` and `probe/state/databases/`."""
        assert access.process and access.process.pid
        if kind == "follow":
            access.counter = arguments[0]
        if not (view := self.views.get(access)):
            return []
        if kind == "follow":
            return self._follow(access, view)
        if kind == "save":
            return self.proxy.call(self.proxy.save(view, arguments[0]))
        if kind == "take over":
            assert view.parent
            address, _ = view.parent.saved[arguments[0]]
            return self._listen(self._route(access, access.process.pid, address), arguments[0])
        return self.proxy.call(self.proxy.answer(view, kind, *arguments))

    def _follow(self, access: Access, view: "View") -> None:
        view.log = [] if access.counter or access.logs_statements else None
        if access.counter:
            view.counter = open(access.counter, "ab", buffering=0)  # noqa: SIM115

    def _give_up(self, access: Access, address: "Address", error: Exception) -> None:
        """Stop the trial. It runs again, on the real servers unless it only lacked room."""
        from traceback import format_exception

        from whyred.trials.resources.servers.listeners import name
        from whyred.trials.resources.servers.proxy.model import CannotCopy, EscapesCopy, NoRoomYet

        assert access.process
        server, access.is_closed = name(*address), True
        if isinstance(error, CannotCopy):
            reasons = self.escapes if isinstance(error, EscapesCopy) else self.obstacles
            reasons.setdefault(server, str(error))
            access.process.events.put(("not copied", server))
        elif isinstance(error, NoRoomYet):
            access.process.events.put(("lock busy", server))
        else:
            access.process.events.put(("bug", "".join(format_exception(error))))

    def _let_go(self, view: "View | None") -> None:
        """A frozen view lasts as long as any view that starts from it."""
        while view:
            with self.lock:
                view.users -= 1
                if view.users or not self._proxy:
                    return
                proxy = self._proxy
            self._close_ports(view)
            proxy.call(proxy.discard(view))
            view = view.parent

    def _close_ports(self, view: "View") -> None:
        for port, owner in list(self.ports.items()):
            if owner is view:
                self.ports.pop(port, None)
