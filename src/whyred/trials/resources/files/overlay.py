"""Choose the folders that a trial's overlay covers. The probe mounts it (Linux)."""

import os
import re
import sys
import tempfile
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from whyred.trials.model.suite import Setup
from whyred.trials.saved import NOT_SOURCES
from whyred.trials.workspace import Workspace, is_within

MOST_FOLDERS = 5000  # How many are checked for their owners


def overlay_spec(workspace: Workspace, setup: Setup, size: int) -> dict[str, Any] | None:
    """Return what the probe needs in order to mount, or None if an overlay cannot work here."""
    project = workspace.project
    if sys.platform != "linux" or project == Path("/"):
        return None
    roots = _roots(project, setup)
    beneath = tuple(f"{root}/" for root in roots)
    if os.geteuid() and (
        _has_foreign_files(project, 100, beneath) or _has_foreign_files(Path.home(), 2, beneath)
    ):
        return None
    if _has_volume(_checkout_of(project), roots):
        return None
    exposed = [path for path in (*_mounts(), *_sockets()) if path.startswith(beneath)]
    return {
        "roots": roots,
        "size": size,
        "exposed": _outermost([*exposed, str(workspace.run)]),
        "mount_point": str(workspace.folder / "layers"),
    }


def _has_volume(checkout: Path, roots: list[str]) -> bool:
    """An overlay would let a child's writes through to a mount inside the checkout."""
    beneath = f"{checkout.resolve()}/"
    inside = (mount for mount in _mounts() if mount.startswith(beneath))
    return any(mount not in roots and os.access(mount, os.W_OK) for mount in inside)


def _checkout_of(project: Path) -> Path:
    return next((p for p in (project, *project.parents) if (p / ".git").exists()), project)


def _has_foreign_files(top: Path, depth: int, beneath: tuple[str, ...]) -> bool:
    """Return whether something there has another owner or group.

    In a user namespace, an overlay cannot change such a file.
    """
    top, ours = top.resolve(), (os.geteuid(), os.getegid())

    def is_foreign(path: str | Path) -> bool:
        with suppress(OSError):
            return ((status := os.lstat(path)).st_uid, status.st_gid) != ours
        return False

    temporary = Path(tempfile.gettempdir()).resolve()
    ways = (top, *top.parents, temporary, *temporary.parents)
    if any(str(folder).startswith(beneath) and is_foreign(folder) for folder in ways):
        return True
    for folder, folders, files in islice(os.walk(top), MOST_FOLDERS):
        is_deep = len(Path(folder).parts) - len(top.parts) + 1 >= depth or "pyvenv.cfg" in files
        paths = [os.path.join(folder, name) for name in folders + files]
        if any(is_foreign(path) and os.access(path, os.W_OK) for path in paths):
            return True
        folders[:] = [] if is_deep else [name for name in folders if name not in NOT_SOURCES]
    return False


def _roots(project: Path, setup: Setup) -> list[str]:
    places = [
        project,
        _checkout_of(project),
        Path.home(),
        Path(tempfile.gettempdir()),
        Path("/tmp"),
    ]
    environment = setup.python.parent.parent
    if setup.build or (environment / "pyvenv.cfg").exists():  # A build may install the project.
        places.append(environment)
    roots = _outermost([str(p.resolve()) for p in places if os.path.isdir(p) and p.parent != p])
    # A place on a mount of its own would only be exposed, not covered, by the root above it.
    mounts = _mounts()
    for place in sorted(str(p.resolve()) for p in places if os.path.isdir(p)):
        above = max((root for root in roots if is_within(place, root)), key=len, default=place)
        if any(is_within(place, mount) and len(mount) > len(above) for mount in mounts):
            roots.append(place)
    return roots


def _outermost(paths: list[str]) -> list[str]:
    kept: list[str] = []
    for path in sorted(paths, key=len):
        if not any(is_within(path, other) for other in kept):
            kept.append(path)
    return kept


def _mounts() -> list[str]:
    with suppress(OSError), open("/proc/self/mountinfo", "rb") as table:
        escaped = [line.split()[4] for line in table]
        unescape = re.compile(rb"\\([0-7]{3})").sub
        return [os.fsdecode(unescape(lambda m: bytes([int(m[1], 8)]), path)) for path in escaped]
    return []


def _sockets() -> list[str]:
    with suppress(OSError), open("/proc/net/unix", "rb") as table:
        names = {os.fsdecode(line.rstrip(b"\n").split(None, 7)[-1]) for line in table}
        return [os.path.realpath(name) for name in names if name.startswith("/")]
    return []
