"""Start and watch one process of `expect_exit`. That process runs `main`."""

import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from whyred.exits import stacks, waits

MARK = "WHYRED_EXPECT_EXIT"  # In the environment of all that a rank starts
PROGRAM = (
    "import sys; sys.path[:] = sys.argv[3:]; from whyred.exits.rank import main; "
    "main(*sys.argv[1:3])"
)


class Rank:
    def __init__(self, folder: Path, main_script: str, call: bytes) -> None:
        self.folder = folder
        self.ended_at: float | None = None
        folder.mkdir()
        (folder / "call").write_bytes(call)
        with (folder / "output").open("wb") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-u", "-c", PROGRAM, folder, main_script, *map(str, sys.path)],
                env=os.environ | {MARK: f"{os.environ.get(MARK, '')}<{folder}>"},
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    @property
    def began(self) -> bool:
        """Whether it got as far as calling the function."""
        return (self.folder / "began").exists()

    def has_ended(self, now: float) -> bool:
        if self.ended_at is None and self.process.poll() is not None:
            self.ended_at = now
            with suppress(ValueError):
                self.ended_at = float(self.read("left"))
        return self.ended_at is not None

    def read(self, name: str) -> str:
        path = self.folder / name
        return path.read_text(errors="replace") if path.exists() else ""

    def look(self) -> tuple[str | None, list[stacks.Stack]]:
        """Return what it waits for and its stacks, or the stacks of its crash if it has ended."""
        if self.ended_at is not None:
            return None, stacks.parse_crash(self.read("stacks"))
        kernel, found = waits.kernel_wait(self.process.pid), []
        if stacks.DUMP_SIGNAL and (self.folder / "stacks").exists():
            self.process.send_signal(stacks.DUMP_SIGNAL)
            found = stacks.await_dump(self.process.pid, self.folder / "stacks", 0)
        return waits.waits_for(found[0].frames if found else (), kernel), found

    def end(self) -> None:
        """Kill it and all that it started."""
        if sys.platform == "win32":
            command = ["taskkill", "/F", "/T", "/PID", str(self.process.pid)]
            if self.process.poll() is None:
                subprocess.run(command, capture_output=True)
        else:
            with suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()
        deadline = time.monotonic() + stacks.DUMP_TIMEOUT
        while (strays := self._strays()) and time.monotonic() < deadline:
            for pid in strays:
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL)

    def _strays(self) -> list[int]:
        """Find its daemons, which leave the process group but keep the environment (Linux)."""
        found = []
        for environment in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if os.fsencode(f"<{self.folder}>") in (environment / "environ").read_bytes():
                    found.append(int(environment.name))
        return found


def main(name: str, main_script: str) -> None:
    folder = Path(name)
    dump = os.open(folder / "stacks", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    faulthandler.enable(dump)
    if stacks.DUMP_SIGNAL:
        import resource

        faulthandler.register(stacks.DUMP_SIGNAL, dump)
        resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    _die_with_parent()
    if main_script:
        from multiprocessing import spawn

        spawn.import_main_path(main_script)
    function, arguments = pickle.loads((folder / "call").read_bytes())
    (folder / "began").touch()
    pid = os.getpid()
    try:
        function(*arguments)
    finally:  # Shutting down closes its sockets, so a peer can fail and end before it does.
        if os.getpid() == pid:
            with suppress(OSError):
                (folder / "left").write_text(str(time.monotonic()))


def _die_with_parent() -> None:
    """Have Linux kill this process group when the pipe from the parent closes."""
    if sys.platform == "linux":
        import fcntl

        lifeline = os.dup(0)
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
