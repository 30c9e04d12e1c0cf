"""Tell a kill for lack of memory from other SIGKILLs, by the kernel's counters (Linux)."""

from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

ROOT = Path("/")
KILLED = -9


class MemoryKills:
    """Counts the out-of-memory killer's victims from now on."""

    def __init__(self) -> None:
        self.counter = _counter(ROOT)
        self.before = _read(self.counter)

    @property
    def happened(self) -> bool:
        now = _read(self.counter)
        return now is not None and self.before is not None and now > self.before

    def explain(self) -> str:
        """Explain a SIGKILL from an unseen sender. The counter does not name its victim."""
        if self.before is None:
            return "killed by SIGKILL; this system does not say whether for lack of memory"
        if not self.happened:
            return "killed by SIGKILL, and not by the kernel's out-of-memory killer"
        where = "on this machine" if self.counter.name == "vmstat" else "in its control group"
        return f"killed by SIGKILL while the kernel killed a process {where} for lack of memory"


@cache
def _counter(root: Path) -> Path:
    """Return the narrowest counter that covers this process."""
    candidates = []
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            group = PurePosixPath(name.lstrip("/"))
            if not controllers:  # Version 2, where a group also counts for those below it
                top = root / "sys/fs/cgroup"
                candidates += [top / each / "memory.events" for each in (group, *group.parents)]
            elif "memory" in controllers.split(","):
                top = root / "sys/fs/cgroup/memory"
                # A container sees its own group at the top.
                candidates += [top / each / "memory.oom_control" for each in (group, "")]
    return next((path for path in candidates if _read(path) is not None), root / "proc/vmstat")


def _read(counter: Path) -> int | None:
    with suppress(OSError, ValueError):
        for line in counter.read_text().splitlines():
            if line.startswith("oom_kill "):
                return int(line.split()[1])
    return None
