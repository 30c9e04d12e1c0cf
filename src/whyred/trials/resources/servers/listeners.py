"""Tell a server that the tests started from one that outlives them."""

import os
import platform
import re
import socket
from collections.abc import Callable, Iterator
from contextlib import suppress
from ipaddress import IPv6Address, ip_address
from typing import Any, Literal

import psutil

Owner = Literal["trial", "system", "nobody", "other"]

# Services that look up names and users, take logs, or show windows hold no data of the tests.
SYSTEM_SOCKETS = re.compile(
    r"(/var)?/run/(nscd|systemd|nslcd|avahi-daemon|samba/winbindd|nvidia-persistenced)/.*"
    r"|/var/lib/sss/pipes/.*|/dev/log|@?/tmp/\.X11-unix/X\d+|/run/user/\d+/wayland-\d+"
)
DNS_PORT = 53
IS_WSL = "microsoft" in platform.release().lower()  # There, Windows may listen unseen.
EVERY_ADDRESS = ("0.0.0.0", "::")


def owner(pid: int, kind: str, host: str, port: int) -> Owner:
    """Return who listens at the address to which `pid` connects.

    `kind` is "tcp", "unix", "client" (a library that picks its own transport) or "unseen".
    """
    if kind == "unix":
        if SYSTEM_SOCKETS.fullmatch(host):
            return "system"
        is_ours = any(_path(process, each.laddr) == host for process, each in _ours(pid, "unix"))
        return "trial" if is_ours else "nobody" if _is_unbound(host) else "other"
    if port == DNS_PORT:
        return "system"
    if kind == "unseen" or not local_addresses(host):
        return "other"
    listens = _listens_at(host, port)
    if any(listens(each) for _, each in _ours(pid, "tcp")):
        return "trial"
    with suppress(psutil.AccessDenied):  # macOS shows other processes' sockets only to root.
        pids = [each.pid for each in psutil.net_connections("tcp") if listens(each)]
        if not pids and kind == "tcp" and not IS_WSL:
            return "nobody"
        if pids and all(each and os.getpid() in lineage(each) for each in pids):
            return "trial"  # It began to listen just now.
    return "other"


def program(host: str, port: int) -> str:
    """Return the name of the program that listens there, if we may see it."""
    listens = _listens_at(host, port) if port else lambda each: each.laddr == host
    with suppress(psutil.Error):
        for each in psutil.net_connections("tcp" if port else "unix"):
            if each.pid and listens(each):
                return psutil.Process(each.pid).name()
    return ""


def has_port(pid: int, port: int) -> bool:
    """Check that a connection from this local port is one of our descendants'."""
    return any(each.laddr.port == port for _, each in _ours(pid, "tcp"))


def name(host: str, port: int) -> str:
    if not port or host.startswith("/"):
        return host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def lineage(pid: int) -> list[int]:
    """Return the process and its ancestors, the nearest first."""
    with suppress(psutil.Error):
        return [pid, *(parent.pid for parent in psutil.Process(pid).parents())]
    return [pid]


def _listens_at(host: str, port: int) -> Callable[[Any], bool]:
    hosts = (*local_addresses(host), *EVERY_ADDRESS)

    def listens(each: Any) -> bool:
        is_at_port = each.status == psutil.CONN_LISTEN and each.laddr.port == port
        return is_at_port and _plain(each.laddr.ip) in hosts

    return listens


def _ours(pid: int, kind: Any) -> Iterator[tuple[psutil.Process, Any]]:
    """Yield our descendants' sockets. `pid` comes first, as most tests serve from there."""

    def processes() -> Iterator[psutil.Process]:
        with suppress(psutil.Error):
            yield psutil.Process(pid)
        yield from psutil.Process().children(recursive=True)

    for process in processes():
        with suppress(psutil.Error):
            yield from ((process, each) for each in process.net_connections(kind))


def _path(process: psutil.Process, bound: str) -> str:
    if not bound or bound.startswith("@"):
        return bound
    with suppress(psutil.Error):
        return os.path.realpath(os.path.join(process.cwd(), bound))
    return bound


def _is_unbound(path: str) -> bool:
    """This is known only of an abstract name. A file may lead to another container's server."""
    return path[0] == "@" and path not in (str(s.laddr) for s in psutil.net_connections("unix"))


def local_addresses(host: str) -> tuple[str, ...]:
    """Return the host's addresses if it is this machine, and none otherwise."""
    if host in ("", "localhost", *EVERY_ADDRESS):
        return "127.0.0.1", "::1"
    with suppress(ValueError):
        if ip_address(_plain(host)).is_loopback:
            return (_plain(host),)
    own = [each.address for addresses in psutil.net_if_addrs().values() for each in addresses]
    if host == socket.gethostname():
        return tuple(own)
    return (host,) if host in own else ()


def _plain(host: str) -> str:
    """Unwrap an IPv4 address that is written as an IPv6 one."""
    with suppress(ValueError):
        return str(IPv6Address(host).ipv4_mapped or host)
    return host
