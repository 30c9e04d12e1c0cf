"""A seccomp filter (Linux 5.5 or later) that holds system calls until the keeper has seen them.

It holds each connection and each change to a file, including those of C code and of child
processes. `listener.py` is the keeper's side.
"""

from __future__ import annotations

import errno
import os
import re
import struct
import sys
from typing import Any

from . import import_hidden, libc

# By name: its number on x86-64 and on AArch64, then what it does and to which arguments.
# A path is (argument with the folder's descriptor or None, argument with the name).
Path = tuple[int | None, int]
CALLS: dict[str, tuple[int, int | None, str, tuple[Path, ...]]] = {
    "connect": (42, 203, "connect", ()),
    "bind": (49, 200, "bind", ()),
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
    "rmdir": (84, None, "remove", ((None, 0),)),
    "unlink": (87, None, "remove", ((None, 0),)),
    "unlinkat": (263, 35, "remove", ((0, 1),)),
    "link": (86, None, "entry", ((None, 1),)),
    "linkat": (265, 37, "entry", ((2, 3),)),
    "symlink": (88, None, "entry", ((None, 1),)),
    "symlinkat": (266, 36, "entry", ((1, 2),)),
    "rename": (82, None, "move", ((None, 0), (None, 1))),
    "renameat": (264, 38, "move", ((0, 1), (2, 3))),
    "renameat2": (316, 276, "move", ((0, 1), (2, 3))),
}
FLAGS_ARGUMENT = {"open": 1, "openat": 2}  # These calls matter only when they open for writing.
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# By machine: its column above, its audit code, and the number of seccomp itself
MACHINES = {"x86_64": (0, 0xC000003E, 317), "aarch64": (1, 0xC00000B7, 277)}

LOAD, IF_EQUAL, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x45, 0x06
ALLOW, NOTIFY = 0x7FFF0000, 0x7FC00000
PR_SET_NO_NEW_PRIVS, SET_MODE_FILTER = 38, 1
NEW_LISTENER, SPEC_ALLOW, WAIT_KILLABLE = 8, 4, 32


def is_supported() -> bool:
    if sys.platform != "linux" or sys.maxsize < 2**32:
        return False
    return os.uname().machine in MACHINES and release() >= [5, 5]


def release() -> list[int]:
    return [int(part) for part in re.findall(r"\d+", os.uname().release)[:2]]


def numbers() -> dict[Any, str]:
    column = MACHINES[os.uname().machine][0]
    return {call[column]: name for name, call in CALLS.items() if call[column] is not None}


def install(keeper: Any, *, files: bool) -> bool:
    """Filter this process and its descendants, if the keeper at that socket can serve them."""
    architecture = MACHINES[os.uname().machine][1]
    allow, notify = (RETURN, 0, 0, ALLOW), (RETURN, 0, 0, NOTIFY)
    program = [(LOAD, 0, 0, 4), (IF_EQUAL, 1, 0, architecture), allow, (LOAD, 0, 0, 0)]
    for number, name in numbers().items():
        body = [notify]
        if name in FLAGS_ARGUMENT:
            flags = (LOAD, 0, 0, 16 + 8 * FLAGS_ARGUMENT[name])
            body = [flags, (IF_ANY_BIT, 0, 1, WRITING), notify, allow]
        if files or name == "connect":
            program += [(IF_EQUAL, 0, len(body), number), *body]
    program.append(allow)
    try:
        if not keeper.recv(1):
            return False
        ctypes = libc.ctypes()
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *s) for s in program))
        listener = _load(struct.pack("HP", len(program), ctypes.addressof(code)))
        sockets = import_hidden("_socket")
        keeper.sendmsg(
            [b"."], [(sockets.SOL_SOCKET, sockets.SCM_RIGHTS, struct.pack("i", listener))]
        )
        os.close(listener)
        return True
    except OSError:
        return False
    finally:
        keeper.close()


def _load(header: bytes) -> int:
    seccomp = MACHINES[os.uname().machine][2]
    flags = NEW_LISTENER | SPEC_ALLOW | WAIT_KILLABLE
    may_gain_privileges = True
    while True:
        try:
            return libc.call("syscall", seccomp, SET_MODE_FILTER, flags, header)
        except OSError as error:
            if error.errno == errno.EACCES and may_gain_privileges:  # Only root may keep them.
                may_gain_privileges = False
                libc.call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
            # This flag needs Linux 5.19.
            elif error.errno == errno.EINVAL and flags & WAIT_KILLABLE:
                flags &= ~WAIT_KILLABLE
            else:
                raise
