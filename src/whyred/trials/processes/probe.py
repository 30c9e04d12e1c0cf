"""Start, talk to and end probe processes: new interpreters under a keeper, and their forks."""

import marshal
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any, NamedTuple

from whyred.core.processes import POSIX, Session, end_marked, end_processes, new_mark

PROBE = Path(__file__).parents[2] / "probe" / "__main__.py"
MARSHAL_VERSION = 4
OUTPUT_TAIL = 1 << 16
TRACKS_ORPHANS = sys.platform in ("linux", "win32")
GRACE = 5.0  # Seconds for fixtures to tear down what they set up outside the process
FIXTURE_GRACE = 120.0  # The same, where they have used a server
IDLE_RATIO, SHORTEST_IDLE = 3, 0.1  # To its time on a core, and in seconds

Event = tuple[str, Any]


class GracePeriods(NamedTuple):
    """Seconds for which a trial that has used a server may go on before it is interrupted."""

    set_up: float = FIXTURE_GRACE
    test: float = 30.0


def default_spec() -> dict[str, Any]:
    """Return the settings of a probe that leaves files alone. Resources add theirs to these."""
    trace = not os.environ.get("WHYRED_NO_SECCOMP")
    unused = {"overlay": None, "journal": "", "lock": None, "forks": False, "preload": ()}
    return {"trace": trace, "runs_a_command": False, "runner": "pytest", **unused}


class Process:
    """Sends commands to one probe and queues its events. "exit" is always the last one."""

    def __init__(self, folder: Path) -> None:
        self.events: SimpleQueue[Event] = SimpleQueue()
        self.output = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self.pid: int | None = None
        self.started = threading.Event()
        self.reached_outside = False
        self.phase = ""  # Of the current test: "setup", "call" or "teardown"
        self.folder = folder
        self.sending = threading.Lock()
        self.channel: socket.socket | None = None
        self.writer: IO[bytes]
        self.reader: threading.Thread

    def send(self, kind: str, value: Any = None, descriptors: tuple[int, ...] = ()) -> None:
        body = marshal.dumps((kind, value), MARSHAL_VERSION)
        with self.sending, suppress(OSError, ValueError):  # A dead probe gives an "exit" event.
            self.writer.write(len(body).to_bytes(4, "big") + body)
            self.writer.flush()
            if descriptors and self.channel:
                socket.send_fds(self.channel, [b"."], descriptors)

    def next_event(self, timeout: float) -> Event | None:
        try:
            return self.events.get(timeout=max(timeout, 0))
        except Empty:
            return None

    def printed(self, most: int = OUTPUT_TAIL) -> str:
        self.output.seek(max(0, os.fstat(self.output.fileno()).st_size - most))
        return self.output.read(most).decode(errors="replace")

    def wind_down(self, *, interrupt: bool) -> None:
        """Give the process a few seconds to end by itself."""
        if interrupt:
            self._interrupt()
        self._await_exit(GRACE, used_a_server=False)

    def finish(self, grace: GracePeriods) -> None:
        """End it as pytest would: after its current test, and with all of its teardown."""
        stop_file = self.folder / f"stop-{self.pid}"
        stop_file.touch()
        try:
            # A fixture that is interrupted before its `yield` is never torn down.
            if self._await_exit(grace.set_up, only_in="setup") or self._await_exit(grace.test):
                return
            if self.phase != "teardown":
                self._interrupt()
                if self._await_exit(GRACE):
                    return
            if self.phase not in ("setup", "call"):  # Else C code ignores the interrupt.
                self._await_exit(FIXTURE_GRACE)
        finally:
            stop_file.unlink()

    def _interrupt(self) -> None:
        if POSIX and self.pid:
            with suppress(OSError):
                os.kill(self.pid, signal.SIGINT)

    def _await_exit(self, seconds: float, *, only_in: str = "", used_a_server: bool = True) -> bool:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0 and only_in in ("", self.phase):
            kind, _ = self.next_event(min(left, 0.05)) or ("", None)
            if kind == "exit":
                return True
            if kind in ("shared", "family", "used a server", "gets a copy", "copies"):
                self.send("go", used_a_server if kind == "used a server" else None)
        return False

    def end(self) -> None:
        """Kill it and all that it started, and wait for that."""
        raise NotImplementedError

    def _connect(self) -> socket.socket:
        """Open the connection, and return the probe's end of it."""
        self.channel, theirs = socket.socketpair()
        self._listen(self.channel.makefile("rb"), self.channel.makefile("wb"))
        return theirs

    def _listen(self, reader: IO[bytes], writer: IO[bytes]) -> None:
        self.writer = writer
        self.reader = threading.Thread(target=self._read, args=(reader,), daemon=True)
        self.reader.start()

    def _read(self, reader: IO[bytes]) -> None:
        with reader, suppress(OSError, EOFError, ValueError):
            while size := int.from_bytes(reader.read(4), "big"):
                if size >= 1 << 29:  # Text, read as a length: this is not our probe speaking.
                    break
                kind, value = marshal.loads(reader.read(size))
                if kind == "started":
                    self._on_start(value)
                elif kind == "phase":
                    self.phase = value
                else:
                    self.phase = "setup" if kind == "test" and value is not None else self.phase
                    self.events.put((kind, value))
        self.started.set()
        self.events.put(("exit", self._last_status()))

    def _on_start(self, pid: int) -> None:
        self.pid = pid
        self.started.set()

    def _last_status(self) -> int | None:
        raise NotImplementedError

    def _disconnect(self) -> None:
        if self.channel:
            with suppress(OSError):
                self.channel.shutdown(socket.SHUT_RDWR)
            self.channel.close()
        with self.sending, suppress(OSError):
            self.writer.close()
        self.output.close()


class Launched(Process):
    """A new interpreter."""

    def __init__(
        self, python: Path, environment: dict[str, str], spec: dict[str, Any], folder: Path
    ) -> None:
        super().__init__(folder)
        self.expected: set[int] = set()  # Processes below the keeper that are meant to be there
        self.lifeline: int | None = None
        # Linux hands orphans to the keeper, and Windows keeps them in the job. Others need a mark.
        self.mark = None if TRACKS_ORPHANS else new_mark()
        environment = environment | {self.mark: "1"} if self.mark else environment
        start = partial(Session, [python, PROBE], env=environment, stderr=self.output)
        if sys.platform == "win32":
            pipe, without_ctrl_c = subprocess.PIPE, subprocess.CREATE_NEW_PROCESS_GROUP
            self.keeper = start(stdin=pipe, stdout=pipe, creationflags=without_ctrl_c)
            assert self.keeper.stdout and self.keeper.stdin
            self._listen(self.keeper.stdout, self.keeper.stdin)
        else:
            lifeline, self.lifeline = os.pipe()
            with self._connect() as theirs, open(lifeline, "rb"):
                self.keeper = start(
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    pass_fds=(lifeline,) if spec["lock"] is None else (lifeline, spec["lock"]),
                )
            spec = spec | {"lifeline": lifeline}
        self.send("spec", spec)

    def cut_lifeline(self) -> None:
        """Tell the keeper to end the process, without waiting."""
        with self.sending:
            lifeline, self.lifeline = self.lifeline, None
        if lifeline is not None:
            os.close(lifeline)

    def end(self) -> None:
        self.cut_lifeline()
        if not POSIX:
            self.keeper.end()
        elif self.keeper.poll() is None:
            self.started.wait(1)
            if self.pid in (None, self.keeper.pid):  # It has no keeper to do this.
                end_processes([self.keeper.pid], wait=GRACE)
        self.keeper.wait()
        if self.mark and self.reached_outside:
            end_marked(self.mark)
        self._disconnect()

    def adopted(self) -> set[int]:
        """Return the keeper's living children, which include any orphaned daemons."""
        import psutil

        with suppress(psutil.Error):
            children = psutil.Process(self.keeper.pid).children()
            return {child.pid for child in children if child.status() != psutil.STATUS_ZOMBIE}
        return set()

    def end_strays(self) -> None:
        """Kill what a fork detached from itself, such as a daemon."""
        end_processes(self.adopted() - self.expected - {self.pid}, wait=GRACE)

    def _last_status(self) -> int | None:
        return None if POSIX else self.keeper.wait()


class Forked(Process):
    """A fork of a paused probe (Linux)."""

    def __init__(self, parent: Process, job: dict[str, Any], folder: Path) -> None:
        super().__init__(folder)
        ancestor = parent.ancestor if isinstance(parent, Forked) else parent
        assert isinstance(ancestor, Launched)
        self.ancestor: Launched = ancestor
        self.ended, self.began = False, time.monotonic()
        with self._connect() as theirs:
            parent.send("fork", job, (theirs.fileno(), self.output.fileno()))

    def next_event(self, timeout: float) -> Event | None:
        # Its own forks can keep the connection open after it has died.
        if (event := super().next_event(timeout)) or self._exit_code() is None:
            return event
        return super().next_event(0.05) or ("exit", self._exit_code())

    def end(self) -> None:
        if self.ended:
            return
        self.ended = True
        self.started.wait(GRACE)
        if self.pid:
            with suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)
            self.ancestor.expected.discard(self.pid)
        self._disconnect()

    @property
    def is_dead(self) -> bool:
        return not self.reader.is_alive()

    def was_mostly_idle(self) -> bool:
        """Check if it has neither used a core nor waited for one, for most of its time."""
        with suppress(OSError, IndexError):
            ticks = self._stat()[11:15]
            queued = int(Path(f"/proc/{self.pid}/schedstat").read_bytes().split()[1]) / 1e9
            busy = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
            return time.monotonic() - self.began - queued > max(IDLE_RATIO * busy, SHORTEST_IDLE)
        return False

    def await_death(self) -> None:
        self.reader.join(GRACE)

    def _on_start(self, pid: int) -> None:
        self.ancestor.expected.add(pid)
        super()._on_start(pid)

    def _last_status(self) -> int | None:
        deadline = time.monotonic() + GRACE
        while self.pid and os.path.exists(f"/proc/{self.pid}") and time.monotonic() < deadline:
            if (code := self._exit_code()) is not None:
                return code
            time.sleep(0.001)
        return None

    def _exit_code(self) -> int | None:
        """Read the code from the zombie, which its parent reaps only when told to."""
        with suppress(OSError, IndexError):
            if (fields := self._stat())[0] == b"Z":
                return os.waitstatus_to_exitcode(int(fields[49]))
        return None

    def _stat(self) -> list[bytes]:
        """Return the fields that follow the program's name, which may hold spaces."""
        return Path(f"/proc/{self.pid}/stat").read_bytes().rpartition(b")")[2].split()
