"""The keeper's side of the seccomp filter: look at each held call, then let it go on or fail."""

from __future__ import annotations

import errno
import os
import struct
import sys
from contextlib import suppress
from typing import Any

from . import import_hidden
from .coverage import Coverage, resolved
from .journal import Journal
from .link import receive_descriptors
from .questions import ask, connect_to_proxy
from .syscalls import CALLS, FLAGS_ARGUMENT, numbers, release

RECEIVE, REPLY, CONTINUE = 0xC0502100, 0xC0182101, 1
ADD_DESCRIPTOR, SET_DESCRIPTOR = 0x40182103, 1  # Linux 5.9
AT_FDCWD, LONGEST_ADDRESS = -100, 128
CONNECTIONLESS = (b"UDP", b"PING", b"RAW")

_socket: Any = import_hidden("_socket")


class NoTurn(Exception):
    """A trial may not change a real file now, since another is using the real files."""


class SeccompListener:
    def __init__(self, descriptor: int, journal: Journal | None, spec: dict[str, Any]) -> None:
        self.descriptor, self.journal, self.contact = descriptor, journal, spec["contact"]
        self.coverage = Coverage(spec["overlay"]) if spec["overlay"] else None
        self.names = numbers()
        self.ioctl, self.select = import_hidden("fcntl").ioctl, import_hidden("select")
        self.session, self.can_move = 0, release() >= [5, 9]

    @classmethod
    def accept(
        cls, child: int, channel: Any, journal: Journal | None, spec: dict[str, Any]
    ) -> SeccompListener | None:
        try:
            os.close(os.open(f"/proc/{child}/mem", os.O_RDONLY))  # Paths are read from there.
            channel.send(b".")
            return cls(receive_descriptors(channel.fileno(), 1)[0], journal, spec)
        except (OSError, IndexError):
            return None
        finally:
            channel.close()

    def serve(self) -> None:
        """Answer held calls. Blocking in the ioctl, not in a poll, reveals interrupted calls."""
        poller = self.select.poll()
        poller.register(self.descriptor, self.select.POLLIN)
        while True:
            try:
                self._answer()
            except InterruptedError:
                continue
            except OSError:  # A signal took the call back, or its process has died.
                if any(events & self.select.POLLHUP for _, events in poller.poll(0)):
                    return
                ask(self.contact, os.getpid(), "interrupted")

    def _answer(self) -> None:
        request = bytearray(80)
        self.ioctl(self.descriptor, RECEIVE, request)
        ticket, thread, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", request)
        name, error = self.names[number], 0
        if name == "connect":
            answer = self._ask(thread, *arguments[:3])
            if answer.isdigit() and self._move(ticket, thread, _signed(arguments[0]), int(answer)):
                self.ioctl(self.descriptor, REPLY, struct.pack("QqiI", ticket, 0, 0, 0))
                return
            error = 0 if answer == "allow" else errno.ECONNREFUSED
        else:
            try:
                self._note(thread, name, arguments)
            except NoTurn:  # The trial is ended, and runs again in its turn.
                error = errno.EACCES
            except (OSError, OverflowError) as failure:  # The call itself reports bad arguments.
                code = getattr(failure, "errno", 0)
                error = code if code in (errno.ENOSPC, errno.EDQUOT) else 0  # The backup failed.
        reply = struct.pack("QqiI", ticket, 0, -error, 0 if error else CONTINUE)
        self.ioctl(self.descriptor, REPLY, reply)

    def _ask(self, thread: int, descriptor: int, pointer: int, size: int) -> str:
        try:
            server = _server(thread, _signed(descriptor), _read_address(thread, pointer, size))
        except PermissionError:  # The program may have changed its user.
            server = "unseen", "a server whose address we cannot read", 0
        except (OSError, OverflowError, ValueError):  # The call itself will fail.
            server = None
        if not server:
            return "allow"
        can_move = self.can_move and server[0] != "unseen"
        return ask(self.contact, _process_of(thread), *server, can_move=can_move)

    def _move(self, ticket: int, thread: int, descriptor: int, port: int) -> bool:
        """Replace the caller's socket with one that is connected to whyred's proxy."""
        try:
            with open(f"/proc/{thread}/fdinfo/{descriptor}", "rb") as info:
                flags = next(int(line.split()[1], 8) for line in info if line.startswith(b"flags"))
            new = connect_to_proxy(port, is_blocking=not flags & os.O_NONBLOCK)
        except OSError:
            return False
        try:
            request = struct.pack(
                "QIIII", ticket, SET_DESCRIPTOR, new, descriptor, flags & os.O_CLOEXEC
            )
            self.ioctl(self.descriptor, ADD_DESCRIPTOR, request)
        except OSError:
            return False
        finally:
            os.close(new)
        return True

    def _note(self, thread: int, name: str, arguments: list[int]) -> None:
        assert self.journal
        effect, places = CALLS[name][2:]
        paths = [_read_path(thread, arguments, *place) for place in places]
        if effect == "bind":
            if not (path := _socket_file(thread, _read_address(thread, *arguments[1:3]))):
                return
            paths = [path]
        if self.coverage:
            paths = [resolved(thread, path, follow=effect == "write") for path in paths]
            if not all(self._changes_a_real_file(path, effect) for path in paths):
                return  # A move into or out of an overlay fails.
        if self.session != (session := os.getsid(thread)):  # Each trial has a session of its own.
            if self.coverage and ask(self.contact, _process_of(thread), "file") != "allow":
                raise NoTurn
            self.session = session
            self.journal.seen.clear()
        if name in FLAGS_ARGUMENT:
            self.journal.note_open(paths[0], arguments[FLAGS_ARGUMENT[name]])
        elif effect == "move":
            self.journal.note_move(*paths)
        elif effect == "remove":
            self.journal.note_removal(paths[0])
        else:
            self.journal.note(paths[0], follow=effect == "write")

    def _changes_a_real_file(self, path: str, effect: str) -> bool:
        assert self.coverage and self.journal
        if self.coverage.covers(path) or not self.journal.is_users(path):
            return False
        # Programs often try a change that is bound to fail, and that need not slow all trials.
        if os.path.lexists(path):
            return effect not in ("entry", "bind")
        return effect != "remove" and os.access(os.path.dirname(path), os.W_OK)


def _server(thread: int, descriptor: int, address: bytes) -> tuple[str, str, int] | None:
    """Return the kind, host and port of the server that this call could reach, if any."""
    protocol = os.getxattr(f"/proc/{thread}/fd/{descriptor}", "system.sockprotoname")
    if path := _socket_file(thread, address):
        is_there = os.path.lexists(f"/proc/{thread}/root{path}") or os.path.exists(path)
        return ("unix", os.path.realpath(path), 0) if is_there else None
    if (family := int.from_bytes(address[:2], sys.byteorder)) == _socket.AF_UNIX:
        return "unix", "@" + os.fsdecode(address[3:]), 0
    if family not in (_socket.AF_INET, _socket.AF_INET6) or protocol.startswith(CONNECTIONLESS):
        return None
    host = _socket.inet_ntop(family, address[4:8] if family == _socket.AF_INET else address[8:24])
    return "tcp", host, int.from_bytes(address[2:4], "big")


def _socket_file(thread: int, address: bytes) -> str | None:
    is_unix = int.from_bytes(address[:2], sys.byteorder) == _socket.AF_UNIX
    path = address[2:].partition(b"\0")[0]
    return _absolute(thread, path, "cwd") if is_unix and path else None


def _read_address(thread: int, pointer: int, size: int) -> bytes:
    return _read(thread, pointer, min(size & 0xFFFFFFFF, LONGEST_ADDRESS))


def _process_of(thread: int) -> int:
    with suppress(OSError, StopIteration), open(f"/proc/{thread}/status", "rb") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(b"Tgid:"))
    return thread


def _read_path(thread: int, arguments: list[int], folder: int | None, name: int) -> str:
    descriptor = AT_FDCWD if folder is None else _signed(arguments[folder])
    text = _read(thread, arguments[name], 4096).partition(b"\0")[0]
    return _absolute(thread, text, "cwd" if descriptor == AT_FDCWD else f"fd/{descriptor}")


def _absolute(thread: int, path: bytes, base: str) -> str:
    if path.startswith(b"/"):
        return os.fsdecode(path)
    return os.path.join(os.readlink(f"/proc/{thread}/{base}"), os.fsdecode(path))


def _read(thread: int, pointer: int, size: int) -> bytes:
    with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, pointer)


def _signed(argument: int) -> int:
    return (argument + 2**31) % 2**32 - 2**31
