"""Tell, from outside a trial's mount namespace, whether its overlays cover a path (Linux)."""

from __future__ import annotations

import os
from typing import Any

MOST_LINKS = 40  # As in the kernel


class Coverage:
    def __init__(self, spec: dict[str, Any]) -> None:
        places = dict.fromkeys(spec["exposed"], False) | dict.fromkeys(spec["roots"], True)
        # The innermost place decides, since a root may lie on a mount within another.
        self.places = [(f"{p}/", places[p]) for p in sorted(places, key=len, reverse=True)]

    def covers(self, path: str) -> bool:
        return next((covered for top, covered in self.places if f"{path}/".startswith(top)), False)


def resolved(thread: int, path: str, *, follow: bool) -> str:
    """Resolve symbolic links as that thread sees them; some exist only in its overlays.

    The last name is resolved only with `follow`.
    """
    done, names, links = "", path.split("/")[::-1], 0
    while names and links <= MOST_LINKS and done != "/proc":  # Our /proc/self is not its own.
        if (name := names.pop()) in ("", ".", ".."):
            done = done.rpartition("/")[0] if name == ".." else done
        elif (names or follow) and (target := _target(f"/proc/{thread}/root{done}/{name}")):
            names += target.split("/")[::-1]
            done, links = "" if target.startswith("/") else done, links + 1
        else:
            done += f"/{name}"
    return "/".join([done, *reversed(names)]) or "/"


def _target(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""
