"""See every change to a file, also by C code and child processes, without the right to mount.

A seccomp filter (Linux 5.5 or later) holds each such system call until the keeper has put the
path in the journal.
"""

from __future__ import annotations

import errno
import os
import re
import struct
import sys
from contextlib import suppress
from typing import Any

from . import borrow, libc
from .journal import Journal
from .link import receive_descriptors

# By name: its number on x86-64 and on AArch64, then what it does and to which arguments.
# A path is (argument with the folder's descriptor or None, argument with the name).
Path = tuple[int | None, int]
CALLS: dict[str, tuple[int, int | None, str, tuple[Path, ...]]] = {
    "open": (2, None, "write", ((None, 0),)),
    "openat": (257, 56, "write", ((0, 1),)),
    "creat": (85, None, "write", ((None, 0),)),
    "truncate": (76, 45, "write", ((None, 0),)),
    "chmod": (90, None, "write", ((None, 0),)),
    "fchmodat": (268, 53, "write", ((0, 1),)),
    "fchmodat2": (452, 452, "write", ((0, 1),)),
    "utimensat": (280, 88, "write", ((0, 1),)),
    "mkdir": (83, None, "entry", ((None, 0),)),
    "mkdirat": (258, 34, "entry", ((0, 1),)),
    "mknod": (133, None, "entry", ((None, 0),)),
    "mknodat": (259, 33, "entry", ((0, 1),)),
    "rmdir": (84, None, "entry", ((None, 0),)),
    "unlink": (87, None, "entry", ((None, 0),)),
    "unlinkat": (263, 35, "entry", ((0, 1),)),
    "link": (86, None, "entry", ((None, 1),)),
    "linkat": (265, 37, "entry", ((2, 3),)),
    "symlink": (88, None, "entry", ((None, 1),)),
    "symlinkat": (266, 36, "entry", ((1, 2),)),
    "rename": (82, None, "move", ((None, 0), (None, 1))),
    "renameat": (264, 38, "move", ((0, 1), (2, 3))),
    "renameat2": (316, 276, "move", ((0, 1), (2, 3))),
}
FLAGS_ARGUMENT = {"open": 1, "openat": 2}  # These matter only when they open for writing.
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# By machine: its column above, its audit code, and the number of seccomp itself
MACHINES = {"x86_64": (0, 0xC000003E, 317), "aarch64": (1, 0xC00000B7, 277)}

LOAD, IF_EQUAL, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x45, 0x06
ALLOW, NOTIFY = 0x7FFF0000, 0x7FC00000
PR_SET_NO_NEW_PRIVS, SET_MODE_FILTER, NEW_LISTENER = 38, 1, 8
RECEIVE, REPLY, CONTINUE = 0xC0502100, 0xC0182101, 1
AT_FDCWD = -100


def is_supported() -> bool:
    if sys.platform != "linux" or sys.maxsize < 2**32:
        return False
    release = [int(part) for part in re.findall(r"\d+", os.uname().release)[:2]]
    return os.uname().machine in MACHINES and release >= [5, 5]


def _numbers() -> dict[Any, str]:
    column = MACHINES[os.uname().machine][0]
    return {call[column]: name for name, call in CALLS.items() if call[column] is not None}


def install(keeper: Any) -> bool:
    """Filter this process and its descendants, if the keeper at that socket can serve them."""
    _, architecture, seccomp = MACHINES[os.uname().machine]
    allow, notify = (RETURN, 0, 0, ALLOW), (RETURN, 0, 0, NOTIFY)
    program = [(LOAD, 0, 0, 4), (IF_EQUAL, 1, 0, architecture), allow, (LOAD, 0, 0, 0)]
    for number, name in _numbers().items():
        body = [notify]
        if name in FLAGS_ARGUMENT:
            flags = (LOAD, 0, 0, 16 + 8 * FLAGS_ARGUMENT[name])
            body = [flags, (IF_ANY_BIT, 0, 1, WRITING), notify, allow]
        program += [(IF_EQUAL, 0, len(body), number), *body]
    program.append(allow)
    try:
        if not keeper.recv(1):
            return False
        ctypes = libc.ctypes()
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *s) for s in program))
        header = struct.pack("HP", len(program), ctypes.addressof(code))
        libc.call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        listener = libc.call("syscall", seccomp, SET_MODE_FILTER, NEW_LISTENER, header)
        sockets = borrow("_socket")
        keeper.sendmsg(
            [b"."], [(sockets.SOL_SOCKET, sockets.SCM_RIGHTS, struct.pack("i", listener))]
        )
        os.close(listener)
        return True
    except OSError:
        return False
    finally:
        keeper.close()


class Listener:
    """The keeper's side."""

    def __init__(self, descriptor: int, journal: Journal) -> None:
        self.descriptor, self.journal = descriptor, journal
        self.names = _numbers()
        self.ioctl = borrow("fcntl").ioctl
        self.session = 0

    @classmethod
    def accept(cls, child: int, channel: Any, journal: Journal) -> Listener | None:
        try:
            os.close(os.open(f"/proc/{child}/mem", os.O_RDONLY))  # Paths are read from there.
            channel.send(b".")
            return cls(receive_descriptors(channel.fileno(), 1)[0], journal)
        except (OSError, IndexError):
            return None
        finally:
            channel.close()

    def answer(self) -> None:
        request = bytearray(80)
        with suppress(OSError):  # The caller may have been killed meanwhile.
            self.ioctl(self.descriptor, RECEIVE, request)
            ticket, pid, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", request)
            error = 0
            try:
                self._note(pid, self.names[number], arguments)
            except OSError as failure:  # With no room for a backup, the change must not happen.
                error = -failure.errno if failure.errno in (errno.ENOSPC, errno.EDQUOT) else 0
            reply = struct.pack("QqiI", ticket, 0, error, 0 if error else CONTINUE)
            self.ioctl(self.descriptor, REPLY, reply)

    def _note(self, pid: int, name: str, arguments: list[int]) -> None:
        if self.session != (session := os.getsid(pid)):  # Each trial has a session of its own.
            self.session = session
            self.journal.seen.clear()
        effect, places = CALLS[name][2:]
        paths = [_read_path(pid, arguments, *place) for place in places]
        if effect == "move":
            self.journal.note_move(*paths)
        else:
            self.journal.note(paths[0], follow=effect == "write")


def _read_path(pid: int, arguments: list[int], folder: int | None, name: int) -> str:
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        text = os.pread(memory.fileno(), 4096, arguments[name]).partition(b"\0")[0]
    if text.startswith(b"/"):
        return os.fsdecode(text)
    descriptor = AT_FDCWD if folder is None else (arguments[folder] + 2**31) % 2**32 - 2**31
    base = "cwd" if descriptor == AT_FDCWD else f"fd/{descriptor}"
    return os.path.join(os.readlink(f"/proc/{pid}/{base}"), os.fsdecode(text))
