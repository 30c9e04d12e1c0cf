"""Ask whyred about a connection, from any process."""

from __future__ import annotations

from marshal import dumps
from typing import Any

from . import import_hidden
from .link import MARSHAL_VERSION

_socket: Any = import_hidden("_socket")
_new_socket = _socket.socket

Contact = tuple[Any, bytes]  # Where whyred listens, and the token that it expects


def ask(contact: Contact, pid: int, kind: str, host: str = "", port: int = 0) -> str:
    """Return "allow", "refuse" or "absent". If whyred does not answer, return "refuse"."""
    address, token = contact
    try:
        channel = _new_socket(_socket.AF_UNIX if isinstance(address, str) else _socket.AF_INET)
        try:
            channel.setblocking(True)  # The project may have set a default timeout.
            channel.connect(address)
            channel.sendall(token + dumps((pid, kind, host, port), MARSHAL_VERSION))
            channel.shutdown(_socket.SHUT_WR)
            return str(channel.recv(16).decode()) or "refuse"
        finally:
            channel.close()
    except OSError:
        return "refuse"
