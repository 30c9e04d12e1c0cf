"""Copy a database with pg_dump, where it cannot serve as a template."""

import asyncio
import os
import shutil
import subprocess
from contextlib import suppress

from whyred.trials.resources.servers.proxy.model import CannotCopy
from whyred.trials.resources.servers.proxy.postgres.wire import (
    Connection,
    Login,
    identifier,
    literal,
)

LOCK_WAIT = "5s"


async def copy(connection: Connection, login: Login, name: str, target: str, obstacle: str) -> None:
    """`obstacle` says why the database cannot be a template."""
    if not (shutil.which("pg_dump") and shutil.which("pg_restore")):
        raise CannotCopy(f"{obstacle}, and pg_dump is not on PATH")
    ((encoding, collation, letters, superuser, owner, application),) = await connection.query(
        "SELECT pg_encoding_to_char(encoding), datcollate, datctype, "
        "current_setting('is_superuser'), pg_get_userbyid(datdba), "
        f"current_setting('application_name') FROM pg_database WHERE datname = {literal(name)}"
    )
    keeps_owners = superuser == "on"
    await connection.query(
        f"CREATE DATABASE {identifier(target)} TEMPLATE template0 "
        f"ENCODING {literal(str(encoding))} "
        f"LC_COLLATE {literal(str(collation))} LC_CTYPE {literal(str(letters))}"
        + (f" OWNER {identifier(str(owner))}" if keeps_owners else "")
    )
    variables = _variables(login) | {"PGAPPNAME": str(application)}
    dump = ["pg_dump", "-w", "-Fc", "-Z0", "--no-subscriptions", f"--lock-wait-timeout={LOCK_WAIT}"]
    restore = ["pg_restore", "-w", "--exit-on-error", "--dbname", _conninfo(target)]
    restore += [] if keeps_owners else ["--no-owner", "--no-privileges", "--no-comments"]
    if error := await _pipe([*dump, "--dbname", _conninfo(name)], restore, variables):
        raise CannotCopy(f"{obstacle}, and a dump failed ({error})")


def _conninfo(name: str) -> str:
    return "dbname='" + name.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _variables(login: Login) -> dict[str, str]:
    """Leave out the user's own, which could lead to another server."""
    host, port = login.address
    if not port:
        host, _, ending = host.rpartition("/.s.PGSQL.")
        port = int(ending) if ending.isdigit() else 0
    found = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    found |= {"PGHOST": host, "PGPORT": str(port), "PGUSER": login.user}
    return found | ({"PGPASSWORD": login.password} if login.password else {})


async def _pipe(first: list[str], second: list[str], variables: dict[str, str]) -> str:
    """Return the first line of an error, if either fails."""
    reading, writing = os.pipe()
    ends = (subprocess.DEVNULL, writing), (reading, subprocess.DEVNULL)
    processes = []
    try:
        with open(reading, "rb"), open(writing, "wb"):
            for command, (source, sink) in zip((first, second), ends, strict=True):
                processes.append(
                    await asyncio.create_subprocess_exec(
                        *command, stdin=source, stdout=sink, stderr=subprocess.PIPE, env=variables
                    )
                )
        printed = await asyncio.gather(*(each.communicate() for each in processes))
    finally:
        for each in processes:
            with suppress(ProcessLookupError):
                each.kill()
            await each.wait()
    if not any(each.returncode for each in processes):
        return ""
    errors = b"".join(error for _, error in printed).decode(errors="replace")
    return errors.strip().partition("\n")[0] or "it was killed"
