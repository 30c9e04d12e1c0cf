"""A private, throwaway view of the user's folders: overlays in a mount namespace (Linux).

Each process writes to a layer of its own, in a tmpfs that vanishes with it. A fork stacks its
layer on those of its paused ancestors.
"""

from __future__ import annotations

import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from . import libc
from .link import hide_descriptor

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_BIND, MS_REC, MS_SLAVE, MNT_DETACH = 0x1000, 0x4000, 0x80000, 2
CAPABILITIES_V3 = 0x20080522
DEEPEST = 200  # The names of all layers must fit in one page of mount options.
NO_ROOM = re.compile("No space left on device|disk is full")
NEARLY_EMPTY = 0.95  # The share of a layer that is free

fstatvfs: Any = getattr(os, "fstatvfs", None)


class Overlay:
    def __init__(self, spec: dict[str, Any]) -> None:
        """Mount overlays on the roots, or raise OSError if the system does not allow it."""
        self.roots: list[str] = spec["roots"]
        self.exposed: list[str] = spec["exposed"]  # Mounts and sockets, which an overlay would hide
        self.mount_point: str = spec["mount_point"]
        self.size: int = spec["size"]  # The most bytes that one layer may hold
        self.stacks: list[list[str]] = [[] for _ in self.roots]
        self.descriptors: list[int] = []  # Our tmpfs, then each root as it really is
        self.views: list[int] = []  # Each root as the parent saw it
        self.devices: set[int] = set()
        self.depth = 0
        self.unprivileged = False
        folder = os.getcwd()
        try:
            libc.call("unshare", CLONE_NEWNS)
        except PermissionError:
            self._enter_user_namespace()
        libc.call("mount", None, "/", None, MS_REC | MS_SLAVE, None)
        self._mount_tmpfs(self.mount_point)
        if self.unprivileged:
            os.setxattr(".", "user.whyred", b"")  # Overlays need these; tmpfs has them from 6.6.
        self._cover(folder)

    def branch(self) -> None:
        """Give a fork a new layer on top of its parent's files."""
        folder = os.getcwd()
        for index, stack in enumerate(self.stacks):
            if any(self.changes(index)):
                stack.insert(0, f"../{self.depth}/u{index}")
        for view in self.views:
            os.close(view)
        self.views = [hide_descriptor(os.open(root, os.O_PATH)) for root in self.roots]
        self._use_capabilities(True)
        libc.call("unshare", CLONE_NEWNS)
        for root in reversed(self.roots):  # One may lie within another, on a mount of its own.
            libc.call("umount2", root, MNT_DETACH)
        self.depth += 1
        self._cover(folder)

    def covers(self, device: int) -> bool:
        return device in self.devices

    def ran_out_of_room(self, failure: dict[str, Any] | None) -> bool:
        """Check if a test failed because the layer is full, or was until the test cleared up.

        A test that fills an empty layer by itself fails alone, and is then tried on the real files.
        """
        room = fstatvfs(self.descriptors[0])
        lacked_room = bool(failure and NO_ROOM.search(failure["message"]))
        is_in_use = room.f_bavail < NEARLY_EMPTY * room.f_blocks
        return not (room.f_bavail and room.f_favail) or (lacked_room and is_in_use)

    def below(self, index: int) -> str:
        """Return a path to a root as it is without this layer."""
        return f"/proc/self/fd/{self.views[index]}/." if self.views else self._paths(index)[1]

    def changes(self, index: int) -> Iterator[str]:
        """Yield each path under a root that this layer changed, except bytecode."""
        upper, real = self._paths(index)
        for folder, folders, files in os.walk(upper):
            folders[:] = [name for name in folders if name != "__pycache__"]
            place = folder[len(upper) :]
            if place and not _is_merged(folder, real + place):
                yield place[1:]
            links = [name for name in folders if os.path.islink(f"{folder}/{name}")]
            yield from (f"{place}/{name}"[1:] for name in files + links)

    def keep_bytecode(self) -> None:
        """Copy bytecode caches to the real folders, so that later trials need not compile again."""
        for index in range(len(self.roots)):
            upper, real = self._paths(index)
            for folder, folders, files in os.walk(upper):
                target = real + folder[len(upper) :]
                if "__pycache__" in folders:
                    changed = {name.partition(".")[0] for name in files}
                    with suppress(OSError):
                        _copy_bytecode(f"{folder}/__pycache__", f"{target}/__pycache__", changed)
                folders[:] = [name for name in folders if os.path.isdir(f"{target}/{name}")]

    def _paths(self, index: int) -> tuple[str, str]:
        layer, real = self.descriptors[0], self.descriptors[index + 1]
        return f"/proc/self/fd/{layer}/u{index}", f"/proc/self/fd/{real}/."

    def _enter_user_namespace(self) -> None:
        user, group = os.geteuid(), os.getegid()
        libc.call("unshare", CLONE_NEWUSER | CLONE_NEWNS)
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
        self.unprivileged = True

    def _use_capabilities(self, use: bool) -> None:
        """Raise or drop the capabilities that a user namespace grants, which tests would notice."""
        if self.unprivileged and os.geteuid():
            word = libc.ctypes().c_uint32
            header, sets = (word * 2)(CAPABILITIES_V3, 0), (word * 6)()
            libc.call("capget", header, sets)
            sets[0], sets[3] = (sets[1], sets[4]) if use else (0, 0)
            libc.call("capset", header, sets)

    def _mount_tmpfs(self, path: str) -> None:
        with suppress(FileExistsError):
            os.mkdir(path)
        libc.call("mount", "whyred", path, "tmpfs", 0, f"mode=700,size={self.size}")
        os.chdir(path)

    def _cover(self, folder: str) -> None:
        self._mount_tmpfs(f"{self.mount_point}/{self.depth}")
        for descriptor in self.descriptors:
            os.close(descriptor)
        self.descriptors = [
            hide_descriptor(os.open(path, os.O_PATH)) for path in (".", *self.roots)
        ]
        for index, root in enumerate(self.roots):
            real, status = self._paths(index)[1], os.stat(root)
            os.mkdir(f"u{index}")
            os.mkdir(f"w{index}")
            os.chmod(f"u{index}", stat.S_IMODE(status.st_mode))
            if not self.unprivileged:
                os.chown(f"u{index}", status.st_uid, status.st_gid)
            lower = ":".join([*self.stacks[index], real])
            extra = "userxattr" if self.unprivileged else "redirect_dir=on"
            options = f"lowerdir={lower},upperdir=u{index},workdir=w{index},index=off,{extra}"
            libc.call("mount", "whyred", root, "overlay", 0, options)
            for path in self.exposed:
                if path.startswith(root + "/"):
                    with suppress(FileNotFoundError, PermissionError):
                        source = real + path[len(root) :]
                        libc.call("mount", source, path, None, MS_BIND | MS_REC, None)
        self.devices = {os.stat(root).st_dev for root in self.roots}
        os.chdir(folder)
        self._use_capabilities(False)


def _is_merged(upper: str, real: str) -> bool:
    """Check if a folder is in the layer only because something inside it changed."""
    try:
        replaced = any(name.endswith((".opaque", ".redirect")) for name in os.listxattr(upper))
        return not replaced and os.stat(real).st_mode == os.stat(upper).st_mode
    except OSError:
        return False


def _copy_bytecode(source: str, target: str, changed_modules: set[str]) -> None:
    with suppress(FileExistsError):
        os.mkdir(target)
    for name in os.listdir(source):
        if name.endswith(".pyc") and name.partition(".")[0] not in changed_modules:
            draft = f"{target}/{name}.{os.getpid()}"
            shutil.copyfile(f"{source}/{name}", draft)
            os.replace(draft, f"{target}/{name}")
