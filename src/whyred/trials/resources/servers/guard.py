"""Decide on each connection that a trial opens. The probe asks; see `whyred.probe.questions`."""

import marshal
import os
import socket
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal

from whyred.trials.budget import Budget
from whyred.trials.model.suite import Setup
from whyred.trials.processes.probe import GRACE
from whyred.trials.resources.lock import LockBusy
from whyred.trials.resources.protocol import Access
from whyred.trials.resources.servers.reset import reset_servers

TOKEN_SIZE, LONGEST_QUESTION = 16, 1 << 14
RECENT = 16  # How many closed accesses are remembered, since their processes may still be dying

Answer = Literal["allow", "refuse", "absent"]


class ServerGuard:
    """A `Resource` with only one version, as it cannot copy a server or undo what trials do there.

    An altered trial may connect only if the user has given a command that resets the servers.
    """

    def __init__(self, setup: Setup, budget: Budget) -> None:
        self.setup, self.budget = setup, budget
        self.token = os.urandom(TOKEN_SIZE)
        self.active: list[Access] = []
        self.recent = deque[Access](maxlen=RECENT)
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
        self.active.append(access)
        try:
            yield
        finally:
            access.is_closed = True
            self.recent.append(access)
            self.active.remove(access)

    def poll(self, access: Access, *, is_last: bool) -> None:
        """Do nothing, since the probe asks before each connection."""

    def snapshot(self, since: int) -> int:
        return 0  # A process that has used a server does not pause.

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

    def _answer(self, pid: int, kind: str, host: str, port: int) -> Answer:
        if kind == "interrupted":
            self.interruptions += 1
            return "allow"
        from whyred.trials.resources.servers import listeners  # psutil is slow to import.

        owner = listeners.owner(pid, kind, host, port)
        if owner in ("trial", "system"):
            return "allow"
        if not (access := self._access_of(listeners.lineage(pid))):
            return "allow"  # A daemon that collection started, between two trials
        if owner == "nobody":  # It could still be forwarded, so an altered trial may not try.
            return "allow" if self._is_allowed(access) else "absent"
        return self._admit(access, listeners.name(host, port))

    def _is_allowed(self, access: Access) -> bool:
        return bool(self.setup.reset) or not access.is_altered

    def _admit(self, access: Access, server: str) -> Answer:
        """Decide on a connection to a server that outlives the trial, and report a refusal."""
        assert access.process
        with access.lock:
            if access.is_closed:
                return "refuse"
            if is_allowed := self._is_allowed(access):
                with suppress(LockBusy):  # One trial at a time may use a server.
                    access.lease.claim("socket", None)
                    access.process.reached_outside = True
                    access.servers[server] = None
                    return "allow"
            access.is_closed = True
            access.process.events.put(("lock busy" if is_allowed else "refused", server))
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
