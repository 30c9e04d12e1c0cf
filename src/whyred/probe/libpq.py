"""Find where a libpq connection string leads, and make it lead to whyred's proxy."""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from os.path import exists, expanduser, realpath

from .questions import LOOPBACK

PARSERS = {  # By package, a module and its function
    "psycopg": ("psycopg.conninfo", "conninfo_to_dict"),
    "psycopg2": ("psycopg2.extensions", "parse_dsn"),
}
VARIABLES = {"dbname": "PGDATABASE"} | {
    name: f"PG{name.upper()}"
    for name in ("host", "hostaddr", "port", "user", "password", "passfile", "service")
}
SOCKET_FOLDERS = ("/var/run/postgresql", "/run/postgresql", "/tmp")  # Builds differ in theirs.

Settings = dict[str, str]


def settings(conninfo: str, keywords: dict[str, object], package: str) -> Settings:
    found = {key: os.environ[name] for key, name in VARIABLES.items() if name in os.environ}
    module, parser = PARSERS[package]
    found |= getattr(sys.modules[module], parser)(conninfo)
    return found | {key: str(value) for key, value in keywords.items() if value is not None}


def server(given: Settings) -> tuple[str, str, int] | None:
    """Return its kind, host and port, or None if only libpq itself can tell."""
    host, port = given.get("hostaddr") or given.get("host"), given.get("port") or "5432"
    if "service" in given or "," in (host or "") or not port.isdigit():
        return None
    if not host and os.name == "nt":
        return "tcp", "localhost", int(port)
    if host and host[0] not in "/@":
        return "tcp", host, int(port)
    paths = {f"{folder}/.s.PGSQL.{port}" for folder in ([host] if host else SOCKET_FOLDERS)}
    found = {
        path if path[0] == "@" else realpath(path)
        for path in paths
        if path[0] == "@" or exists(path)
    }
    return ("unix", found.pop(), 0) if len(found) == 1 else None


def for_proxy(given: Settings, port: int) -> Settings:
    """Return the settings to change."""
    moved = {"hostaddr": LOOPBACK, "port": str(port)}
    if not given.get("hostaddr") and (given.get("host") or "/")[0] in "/@":
        moved |= {"host": LOOPBACK, "sslmode": "disable"}  # A Unix socket is never encrypted.
    if not given.get("password") and (password := _from_password_file(given)):
        moved["password"] = password
    return moved


def _from_password_file(given: Settings) -> str:
    """libpq would look for the proxy's port there."""
    user = given.get("user") or os.environ.get("USER", "")
    host = given.get("host") or given.get("hostaddr") or "/"
    hosts = {host, "localhost"} if host[0] == "/" else {host}
    wanted = [hosts, {given.get("port") or "5432"}, {given.get("dbname") or user}, {user}]
    path = given.get("passfile") or expanduser("~/.pgpass")
    with suppress(OSError), open(path, errors="surrogateescape") as file:
        for line in file:
            parts = re.findall(r"((?:\\.|[^\\:])*):", line.rstrip("\r\n") + ":")
            fields = [re.sub(r"\\(.)", r"\1", part) for part in parts]
            pairs = zip(fields, wanted, strict=False)
            if len(fields) > 4 and all(field in {"*", *values} for field, values in pairs):
                return fields[4]
    return ""
