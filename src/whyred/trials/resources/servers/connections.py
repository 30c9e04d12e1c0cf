"""Decide on each connection that a trial opens. The probe asks; see `whyred.probe.questions`."""

import marshal
import os
import socket
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal

from whyred.trials.processes.probe import GRACE, Process

TOKEN_SIZE, LONGEST_QUESTION = 16, 1 << 14
RECENT = 16  # Visits whose processes may still be dying

Answer = Literal["allow", "refuse", "absent"]


class Visit:
    """One process's use of the servers that outlive it, with that of its descendants."""

    def __init__(self, *, is_allowed: bool, claim: Callable[[], bool] = lambda: True) -> None:
        """`claim` asks for the turn, since one trial at a time may use a server."""
        self.is_allowed, self.claim = is_allowed, claim
        self.process: Process | None = None
        self.servers: dict[str, None] = {}  # That it has reached
        self.is_over = False
        self.lock = threading.Lock()

    def admit(self, server: str) -> Answer:
        """The process gets an event for a connection that it may not have."""
        assert self.process
        with self.lock:
            if self.is_over:
                return "refuse"
            if self.is_allowed and self.claim():
                self.servers[server] = None
                return "allow"
            self.is_over = True
            self.process.events.put(("crowded" if self.is_allowed else "refused", server))
            return "refuse"

    def may_be_killed(self) -> bool:
        """True if it has reached no server. It then never will."""
        with self.lock:
            self.is_over = not self.servers
            return self.is_over


class Connections:
    """Answers on a thread of its own, until it is closed."""

    def __init__(self) -> None:
        self.token = os.urandom(TOKEN_SIZE)
        self.active: list[Visit] = []
        self.recent = deque[Visit](maxlen=RECENT)
        self.interruptions = 0  # Of calls that a keeper was holding
        self.socket: socket.socket | None = None
        self.opening = threading.Lock()

    @property
    def contact(self) -> tuple[object, bytes]:
        with self.opening:
            if not self.socket:
                self.socket = _listen()
                threading.Thread(target=self._serve, args=(self.socket,), daemon=True).start()
            address = self.socket.getsockname()
        return address.decode() if isinstance(address, bytes) else address, self.token

    def close(self) -> None:
        with self.opening:
            listening, self.socket = self.socket, None
        if listening:
            with listening, suppress(OSError):
                listening.shutdown(socket.SHUT_RDWR)

    @contextmanager
    def following(self, visit: Visit) -> Iterator[None]:
        """Enter this before the process starts, and leave it once that has been ended."""
        self.active.append(visit)
        try:
            yield
        finally:
            visit.is_over = True
            self.recent.append(visit)
            self.active.remove(visit)

    def _serve(self, listening: socket.socket) -> None:
        while self.socket is listening:
            with suppress(OSError), listening.accept()[0] as asking:
                asking.settimeout(GRACE)
                with asking.makefile("rb") as stream:
                    question = stream.read(LONGEST_QUESTION)
                if question.startswith(self.token):
                    with suppress(Exception):  # The probe takes no answer for a refusal.
                        asking.sendall(self._answer(*marshal.loads(question[TOKEN_SIZE:])).encode())

    def _answer(self, pid: int, kind: str, host: str, port: int) -> Answer:
        if kind == "interrupted":
            self.interruptions += 1
            return "allow"
        from whyred.trials.resources.servers import listeners  # psutil is slow to import.

        owner = listeners.owner(pid, kind, host, port)
        if owner in ("trial", "system"):
            return "allow"
        if not (visit := self._visit_of(listeners.lineage(pid))):
            return "allow"  # A daemon that collection started, between two trials
        if owner == "nobody":  # It could still be forwarded, so an altered trial may not try.
            return "allow" if visit.is_allowed else "absent"
        return visit.admit(listeners.name(host, port))

    def _visit_of(self, lineage: list[int]) -> Visit | None:
        deadline = time.monotonic() + GRACE
        while True:
            visits = [*self.recent, *self.active]
            known = {v.process.pid: v for v in visits if v.process and v.process.pid}
            found = next((known[pid] for pid in lineage if pid in known), None)
            is_starting = any(not (v.process and v.process.pid) for v in list(self.active))
            # A new fork descends from a parent whose own visit is over.
            if (found and not found.is_over) or not is_starting or time.monotonic() > deadline:
                break
            time.sleep(0.001)
        # A daemon has left its family. Of the trials that may have started it, take the strictest.
        started = [v for v in list(self.active) if v.process and v.process.reached_outside]
        running = started or [v for v in list(self.active) if v.process]
        return found or min(running, key=lambda visit: visit.is_allowed, default=None)


def _listen() -> socket.socket:
    if sys.platform != "linux":
        return socket.create_server(("127.0.0.1", 0))
    listening = socket.socket(socket.AF_UNIX)  # It takes no port that a test may want.
    listening.bind(f"\0whyred-{os.urandom(8).hex()}")
    listening.listen()
    return listening
