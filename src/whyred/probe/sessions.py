"""Carry a process's connections to copies of servers over into its forks (Linux)."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from . import import_hidden
from .link import Link
from .questions import LOOPBACK, move_to_proxy

_socket: Any = import_hidden("_socket")
_new_socket = _socket.socket

Sessions = dict[int, int]  # By descriptor, the local port by which whyred knows the connection


def save(link: Link, sockets: Iterable[int]) -> Sessions | None:
    """Return the sockets that forks can take over, or None if a session is busy."""
    ports = {descriptor: port for descriptor in sockets if (port := _local_port(descriptor))}
    if (saved := link.ask("copies", ("save", list(ports.values())))) is None:
        return None
    return {descriptor: port for descriptor, port in ports.items() if port in saved}


def take_over(link: Link, sessions: Sessions) -> None:
    """In a fork, lead each of them to an equal session on the fork's own copy."""
    for descriptor, port in sessions.items():
        move_to_proxy(descriptor, link.ask("copies", ("take over", port)))


def _local_port(descriptor: int) -> int:
    is_blocking = os.get_blocking(descriptor)  # A default timeout would change it.
    channel = _new_socket(-1, -1, -1, descriptor)
    try:
        with suppress(OSError):
            if channel.family == _socket.AF_INET and channel.getpeername()[0] == LOOPBACK:
                return int(channel.getsockname()[1])
        return 0
    finally:
        os.set_blocking(channel.detach(), is_blocking)
