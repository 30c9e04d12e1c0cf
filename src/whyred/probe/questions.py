"""Ask whyred about a connection, from any process."""

from __future__ import annotations

import os
from marshal import dumps
from typing import Any

from . import import_hidden
from .link import MARSHAL_VERSION

_socket: Any = import_hidden("_socket")
_new_socket = _socket.socket
LOOPBACK = "127.0.0.1"

Contact = tuple[Any, bytes]  # Where whyred listens, and the token that it expects


def ask(
    contact: Contact, pid: int, kind: str, host: str = "", port: int = 0, *, can_move: bool = False
) -> str:
    """Return "allow", "refuse" or "absent". If whyred does not answer, return "refuse".

    If the caller `can_move` the connection, the answer may be a port for `connect_to_proxy`.
    """
    address, token = contact
    try:
        channel = _new_socket(_socket.AF_UNIX if isinstance(address, str) else _socket.AF_INET)
        try:
            channel.setblocking(True)  # The project may have set a default timeout.
            channel.connect(address)
            channel.sendall(token + dumps((pid, kind, host, port, can_move), MARSHAL_VERSION))
            channel.shutdown(_socket.SHUT_WR)
            return str(channel.recv(16).decode()) or "refuse"
        finally:
            channel.close()
    except OSError:
        return "refuse"


def connect_to_proxy(port: int, *, is_blocking: bool) -> int:
    """Return the descriptor of a new connection, which is to take the place of a client's own."""
    channel = _new_socket(_socket.AF_INET)
    try:
        channel.setblocking(True)
        channel.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        channel.connect((LOOPBACK, port))
        channel.setblocking(is_blocking)
        return int(channel.detach())
    finally:
        channel.close()


def move_to_proxy(descriptor: int, port: int) -> None:
    """Put such a connection in the place of one of this process's sockets (POSIX)."""
    new = connect_to_proxy(port, is_blocking=os.get_blocking(descriptor))
    os.dup2(new, descriptor, os.get_inheritable(descriptor))
    os.close(new)
