"""Decide on each connection that a trial opens, and on its first write outside its overlays.

The probe asks; see `whyred.probe.questions`.
"""

import marshal
import os
import socket
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from whyred.trials.budget import Budget
from whyred.trials.model.suite import Setup
from whyred.trials.processes.probe import GRACE
from whyred.trials.resources.lock import LockBusy
from whyred.trials.resources.protocol import Access
from whyred.trials.resources.servers.copies import ServerCopies
from whyred.trials.resources.servers.reset import reset_servers

TOKEN_SIZE, LONGEST_QUESTION = 16, 1 << 14
RECENT = 16  # How many closed accesses are remembered, since their processes may still be dying

Answer = str  # "allow", "refuse", "absent", or the port of our proxy


class ServerGuard:
    """A `Resource` with only one version: the real servers, where nothing can be undone.

    It leads a connection to a copy where it can. Else an altered trial may connect only if the
    user has given a command that resets the servers.
    """

    def __init__(self, setup: Setup, budget: Budget, copies: ServerCopies) -> None:
        self.setup, self.budget, self.copies = setup, budget, copies
        self.token = os.urandom(TOKEN_SIZE)
        self.active: list[Access] = []
        self.recent = deque[Access](maxlen=RECENT)
        self.outside: set[tuple[str, int]] = set()  # Servers that the tests did not start
        self.interruptions = 0  # How many of the calls that keepers held were interrupted
        self.socket: socket.socket | None = None
        self.opening = threading.Lock()

    @property
    def needs_turns(self) -> bool:
        return bool(self.setup.reset)

    def probe_spec(self) -> dict[str, Any]:
        with self.opening:
            if not self.socket:
                self.socket = _listen()
                threading.Thread(target=self._serve, args=(self.socket,), daemon=True).start()
            address = self.socket.getsockname()
        return {
            "contact": (address.decode() if isinstance(address, bytes) else address, self.token)
        }

    @contextmanager
    def lend(self, access: Access, version: int) -> Iterator[None]:
        reset_servers(self.setup, self.budget, access.stop)
        access.gets_a_copy = partial(self._gets_a_copy, access)
        self.active.append(access)
        try:
            yield
        finally:
            with access.lock:
                access.is_closed = True
            self.recent.append(access)
            self.active.remove(access)

    def poll(self, access: Access, *, is_last: bool) -> None:
        """Do nothing, since the probe asks before each connection."""

    def snapshot(self, access: Access, since: int) -> int:
        return 0  # A process that has used a real server does not pause.

    def keeps(self, version: int, start: int) -> bool:
        return True

    def forget(self, version: int) -> None:
        """Do nothing, as there is only one version."""

    def release(self) -> None:
        with self.opening:
            listening, self.socket = self.socket, None
        if listening:
            with listening, suppress(OSError):
                listening.shutdown(socket.SHUT_RDWR)

    def _serve(self, listening: socket.socket) -> None:
        while self.socket is listening:
            with suppress(OSError), listening.accept()[0] as asking:
                asking.settimeout(GRACE)
                with asking.makefile("rb") as stream:
                    question = stream.read(LONGEST_QUESTION)
                if question.startswith(self.token):
                    with suppress(Exception):  # The probe treats silence as a refusal.
                        asking.sendall(self._answer(*marshal.loads(question[TOKEN_SIZE:])).encode())

    def _answer(self, pid: int, kind: str, host: str, port: int, can_move: bool) -> Answer:
        """`can_move` says that the probe can make the connection go to another port."""
        if kind == "interrupted":
            self.interruptions += 1
            return "allow"
        if host == "127.0.0.1" and port in self.copies.ports:
            return "allow"
        from whyred.trials.resources.servers import listeners  # psutil is slow to import.

        if kind == "file":
            access = self._access_of(listeners.lineage(pid))
            return "allow" if not access or access.claim_real_files() else "refuse"
        if (owner := self._owner(pid, kind, host, port)) in ("trial", "system"):
            return "allow"
        if not (access := self._access_of(listeners.lineage(pid))):
            # It is a daemon that collection started, between two trials.
            return "refuse" if (host, port) in self.copies.copied else "allow"
        if owner == "nobody":  # It could still be forwarded, so an altered trial may not try.
            return "allow" if self._is_allowed(access) else "absent"
        if can_move and not access.is_closed and self.copies.may_copy(access, host, port):
            return str(self.copies.redirect(access, pid, host, port))
        return self._admit(access, kind, host, port)

    def _owner(self, pid: int, kind: str, host: str, port: int) -> str:
        from whyred.trials.resources.servers import listeners

        if (host, port) in self.outside or (host, port) in self.copies.copied:
            return "other"  # Looking takes longer than many a test.
        return listeners.owner(pid, kind, host, port)

    def _gets_a_copy(self, access: Access, host: str, port: int) -> bool:
        """Tell the probe beforehand, as such a connection needs no turn."""
        assert access.process and access.process.pid
        if port in {known for _, known in list(self.copies.copied) if known}:
            return not access.lease.needs_originals
        host = "localhost" if host == "::1" else host  # A client goes on to 127.0.0.1.
        owner = self._owner(access.process.pid, "tcp" if port else "unix", host, port)
        return owner == "other" and self.copies.may_copy(access, host, port)

    def _is_allowed(self, access: Access) -> bool:
        return bool(self.setup.reset) or not access.is_altered

    def _admit(self, access: Access, kind: str, host: str, port: int) -> Answer:
        """Decide on a connection to a server that outlives the trial, and report a refusal."""
        from whyred.trials.resources.servers import candidates, listeners

        assert access.process
        server = listeners.name(host, port)
        is_local = not (port and candidates.is_public(host))
        if kind != "unseen":
            self.copies.note_uncopied(host, port)
            self.outside.add((host, port))
        with access.lock:
            if access.is_closed:
                return "refuse"
            event = "refused"
            if is_local and self.copies.is_in_use(access):
                # It may use the real database, which the test would then not see or clean up.
                self.copies.note_mixed_use(server)
                event = "not copied"
            elif self._is_allowed(access):
                event = "lock busy"
                with suppress(LockBusy):  # One trial at a time may use a server.
                    access.lease.claim("socket", None)
                    access.process.reached_outside = True
                    access.servers[server] = None
                    access.has_met_a_local_server |= is_local
                    return "allow"
            access.is_closed = True
            access.process.events.put((event, server))
            return "refuse"

    def _access_of(self, lineage: list[int]) -> Access | None:
        deadline = time.monotonic() + GRACE
        while True:
            accesses = [*self.recent, *self.active]
            known = {a.process.pid: a for a in accesses if a.process and a.process.pid}
            found = next((known[pid] for pid in lineage if pid in known), None)
            is_starting = any(not (a.process and a.process.pid) for a in list(self.active))
            # A new fork descends from a parent whose own access is closed.
            if (found and not found.is_closed) or not is_starting or time.monotonic() > deadline:
                break
            time.sleep(0.001)
        # A daemon has no trial among its ancestors. Of those that may own it, take the strictest.
        started = [a for a in list(self.active) if a.process and a.process.reached_outside]
        running = started or [a for a in list(self.active) if a.process]
        return found or min(running, key=self._is_allowed, default=None)


def _listen() -> socket.socket:
    if sys.platform != "linux":
        return socket.create_server(("127.0.0.1", 0))
    listening = socket.socket(socket.AF_UNIX)  # It takes no port that a test may want.
    listening.bind(f"\0whyred-{os.urandom(8).hex()}")
    listening.listen()
    return listening
