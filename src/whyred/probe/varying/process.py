"""Change the facts of the process: its CPUs, user, command line, terminal and umask."""

from __future__ import annotations

import os
import sys
from _thread import start_new_thread
from contextlib import suppress
from functools import partial
from typing import Any

from .. import children, import_hidden, libc
from ..link import hide_descriptor
from .rebinding import rebind

CLONE_NEWUSER, CAPABILITIES_V3, PR_CAPBSET_DROP = 0x10000000, 0x20080522, 24
NOBODY = 65534
ROWS, COLUMNS = 50, 200
ENDS_OF_INPUT = b"\x04" * 100  # Nobody types, so a test that reads must not wait.


def set_facts(facts: dict[str, Any]) -> None:
    """Call it before pytest starts, in a process with one thread."""
    if "umask" in facts:
        os.umask(facts["umask"])
    if "argv" in facts:
        sys.argv[1:] = facts["argv"]
    if facts.get("as_script") and not getattr(sys.flags, "safe_path", False):
        sys.path[0] = os.path.dirname(sys.executable)
    if "is_root" in facts:
        facts = facts | {"reports_user": not _become(0 if facts["is_root"] else NOBODY)}
    if facts.get("terminal"):
        _attach_terminal()
    if "cpus" in facts or facts.get("reports_user"):
        in_child(facts)


def in_child(facts: dict[str, Any]) -> None:
    """Change what Python reports. Children inherit the other facts."""
    if "cpus" in facts:
        _report_cpus(facts["cpus"])
    if facts.get("reports_user"):
        _report_user(0 if facts["is_root"] else NOBODY)
    children.inject_hidden(__name__, facts)


def _report_cpus(count: int) -> None:
    """Only the count changes. Really using fewer cores is the business of the search for races."""
    replacements: dict[Any, Any] = {os.cpu_count: partial(int, count)}
    if affinity := getattr(os, "sched_getaffinity", None):
        replacements[affinity] = partial(lambda _: set(range(count)))
    if sysconf := getattr(os, "sysconf", None):
        replacements[sysconf] = partial(lambda n: count if "NPROC" in str(n) else sysconf(n))
    rebind(replacements)


def _become(user: int) -> bool:
    """Take that id in a user namespace, which gives no new rights outside it.

    Return False if there are no namespaces. Root then still loses its rights.
    """
    if (os.geteuid() == 0) == (user == 0):
        return True
    maps = {"setgroups": "deny", "uid_map": f"{user} {os.geteuid()} 1"}
    maps["gid_map"] = f"{user} {os.getegid()} 1"
    has_become = False
    with suppress(OSError, AttributeError):
        libc.call("unshare", CLONE_NEWUSER)
        for name, text in maps.items():
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
        has_become = True
    if user and sys.platform == "linux":
        _drop_capabilities()
    return has_become


def _drop_capabilities() -> None:
    with suppress(OSError):  # It ends after the last capability.
        for capability in range(64):  # Or root's children would get them back.
            libc.call("prctl", PR_CAPBSET_DROP, capability, 0, 0, 0)
    with suppress(OSError):
        word = libc.ctypes().c_uint32
        libc.call("capset", (word * 2)(CAPABILITIES_V3, 0), (word * 6)())


def _report_user(user: int) -> None:
    def ask(real: Any) -> int:
        """pytest compares the id with the owner of its temporary folder."""
        is_pytest = str(sys._getframe(1).f_globals.get("__name__")).startswith("_pytest")
        return int(real()) if is_pytest else user

    rebind({real: partial(ask, real) for real in (os.getuid, os.geteuid)})


def _attach_terminal() -> None:
    fcntl, termios, struct = map(import_hidden, ("fcntl", "termios", "struct"))
    master, terminal = os.openpty()
    master, output = hide_descriptor(master), hide_descriptor(os.dup(2))
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
    with suppress(OSError):
        fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
    os.write(master, ENDS_OF_INPUT)
    for descriptor in (0, 1, 2):
        os.dup2(terminal, descriptor)
    os.close(terminal)

    def drain(read: Any = os.read, write: Any = os.write) -> None:
        with suppress(OSError):
            while data := read(master, 1 << 16):
                write(output, data)

    start_new_thread(drain, ())
