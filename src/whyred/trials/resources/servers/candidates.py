"""Guess from its address and its program whether a server may be copied. Nothing is sent to it."""

import re
import socket
from collections.abc import Collection
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple

from whyred.trials.resources.servers import listeners

OTHER_KIND = "it is neither PostgreSQL nor Redis"
USUAL_PORTS = (5432, 6379)
PORTS_OF_OTHERS = (25, 80, 443, 1025, 1433, 3306, 5672, 8000, 8080, 9092, 9200, 11211, 27017)
DATABASE = re.compile(r"postgres|postmaster|redis|valkey|keydb|\.s\.PGSQL\.", re.I)
# These pass a port on to a container on this machine.
CONTAINERS = re.compile(
    r"docker|vpnkit|rootless|slirp|pasta|podman|conmon|gvproxy|orbstack|lima|wslrelay", re.I
)
TUNNELS = re.compile(r"ssh|kubectl|proxy|socat|tunnel|bouncer|pool|session-manager|tsh", re.I)


class Guess(NamedTuple):
    obstacle: str = ""  # A clause that says why it may not be copied
    is_certain: bool = False  # Else only the client's first bytes tell its kind.


def guess(host: str, port: int, consent: Collection[str]) -> Guess:
    """`consent` has the hosts, with or without a port, that may be copied wherever they are."""
    server = listeners.name(host, port)
    is_usual = port in USUAL_PORTS if port else bool(DATABASE.search(host))
    if any(_is_named(each, host, port) for each in consent):
        return Guess(OTHER_KIND) if port in PORTS_OF_OTHERS else Guess(is_certain=is_usual)
    allow = f"and was not named with --copy-server {server}"
    if port and not listeners.local_addresses(host):
        return Guess(
            OTHER_KIND if port in PORTS_OF_OTHERS else f"it is on another machine, {allow}"
        )
    program = listeners.program(host, port)
    if DATABASE.search(program):
        return Guess(is_certain=True)
    if not program or CONTAINERS.search(program):  # Another user's program does not show.
        is_possible = is_usual or (port and port not in PORTS_OF_OTHERS)
        return Guess(is_certain=is_usual) if is_possible else Guess(OTHER_KIND)
    if is_usual or TUNNELS.search(program):
        return Guess(f"{program} may lead from there to another machine, {allow}")
    return Guess(OTHER_KIND)


def is_public(host: str) -> bool:
    """A server on the internet cannot reach a database on this machine."""
    return bool(found := _addresses(host)) and all(ip_address(each).is_global for each in found)


def _is_named(given: str, host: str, port: int) -> bool:
    with_port = re.fullmatch(r"([^:]*|\[.*]):(\d+)", given)
    if not port or (with_port and int(with_port[2]) != port):
        return given == host
    name = (with_port[1] if with_port else given).strip("[]")
    return name == host or not _addresses(name).isdisjoint(_addresses(host))


def _addresses(host: str) -> set[str]:
    with suppress(OSError, UnicodeError):
        return {str(each[4][0]) for each in socket.getaddrinfo(host, None)}
    return set()
