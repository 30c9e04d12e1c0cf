"""Make a fork behave like its parent, without sharing the parent's files or seeds (Linux)."""

from __future__ import annotations

import os
import random
import stat
import sys
import warnings
from contextlib import suppress
from typing import Any

from . import import_hidden, libc

_fcntl: Any = import_hidden("fcntl") if os.name == "posix" else None


def identity(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_dev, status.st_ino


def _descriptors() -> dict[int, str]:
    found = {}
    for name in os.listdir("/proc/self/fd"):
        with suppress(OSError):  # The listing's own descriptor is gone by now.
            found[int(name)] = os.readlink(f"/proc/self/fd/{name}")
    return found


def sockets() -> set[int]:
    return {each for each, target in _descriptors().items() if target.startswith("socket:")}


def obstacle(ours: set[int]) -> str | None:
    """Return why a fork would not behave like this process, or None if it would."""
    if len(os.listdir("/proc/self/task")) > 1:
        with warnings.catch_warnings():  # Some pools, such as OpenBLAS's, stop on a fork.
            warnings.simplefilter("ignore")
            os.waitpid(os.fork() or os._exit(0), 0)
        if len(os.listdir("/proc/self/task")) > 1:
            return "threads are running"
    with suppress(ChildProcessError):
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return "a child process is running"
    for descriptor, target in _descriptors().items():
        if descriptor not in ours and target.startswith(("socket:", "pipe:", "anon_inode:")):
            return "a socket, a pipe or an event loop is open"
        if target.startswith("/dev/nvidia"):
            return "CUDA is in use"
    with open("/proc/self/maps", "rb") as maps:
        if b" rw-s " in maps.read():
            return "memory is shared"
    os.getcwd()  # Raises if a test has removed it.
    return None


class OpenFile:
    """Descriptors that share one position in one file."""

    def __init__(self, descriptor: int, path: str) -> None:
        status = os.fstat(descriptor)
        self.descriptors, self.path = [descriptor], path
        self.identity = status.st_dev, status.st_ino
        self.flags: int = _fcntl.fcntl(descriptor, _fcntl.F_GETFL)
        self.position = os.lseek(descriptor, 0, os.SEEK_CUR) if stat.S_ISREG(status.st_mode) else 0
        self.is_deleted = path.endswith(" (deleted)")
        self.is_writable = self.flags & os.O_ACCMODE != os.O_RDONLY

    def reopen(self, substitute: int | None) -> None:
        """Stop sharing the position, and the contents where they are private."""
        if substitute is not None:
            fresh = os.dup(substitute)
        elif self.is_deleted:
            fresh = libc.anonymous_file()
            source = os.open(f"/proc/self/fd/{self.descriptors[0]}", os.O_RDONLY)
            while os.sendfile(fresh, source, None, 1 << 30):
                pass
            os.close(source)
        else:
            fresh = os.open(self.path, self.flags)
        if substitute is None and self.position:
            os.lseek(fresh, self.position, os.SEEK_SET)
        for descriptor in self.descriptors:
            os.dup2(fresh, descriptor, os.get_inheritable(descriptor))
        os.close(fresh)


def open_files(skip: set[int]) -> list[OpenFile]:
    files: dict[object, OpenFile] = {}
    for descriptor, path in _descriptors().items():
        mode = os.fstat(descriptor).st_mode
        if descriptor not in skip and (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            file = OpenFile(descriptor, path)
            twin = files.setdefault((file.identity, file.flags, file.position), file)
            if twin is not file:
                twin.descriptors.append(descriptor)
    return list(files.values())


class Generators:
    """Forks keep a seed that the user set, and otherwise draw anew, as fresh processes would."""

    def __init__(self) -> None:
        self.unseeded = self._words()

    def seeded_state(self) -> Any:
        return None if self._words() == self.unseeded else _get_state()

    def resume(self, seeded: Any) -> None:
        if seeded:
            _set_state(seeded)  # Python reseeds `random` in every fork.
        else:
            self.unseeded = self._words()
        with suppress(KeyError, AttributeError):  # NumPy does not reseed itself in a fork.
            numpy = sys.modules["numpy.random.mtrand"]._rand._bit_generator
            if numpy._seed_seq is not None:  # `numpy.random.seed` clears it.
                numpy.state = type(numpy)().state

    @staticmethod
    def _words() -> tuple[int, ...]:
        """Return the generator's next block of state, which stays the same for 624 draws."""
        twin = random.Random(0)
        twin.setstate(_get_state())
        if twin.getstate()[1][-1] == 624:
            twin.getrandbits(1)
        return tuple(twin.getstate()[1][:-1])


_get_state, _set_state = random.getstate, random.setstate
