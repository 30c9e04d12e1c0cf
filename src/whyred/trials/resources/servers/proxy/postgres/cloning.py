"""The statements that copy a database, and that drop our copies."""

import re
from contextlib import suppress

from whyred.trials.resources.servers.proxy.postgres.wire import (
    Connection,
    PostgresError,
    identifier,
    literal,
)

OURS = r"^whyred_[0-9a-f]{12}_"  # Starts the names of one run's databases, and names its sessions
EMPTY = "template0"


async def create(connection: Connection, source: str, target: str) -> None:
    owners = await connection.query(
        f"SELECT pg_get_userbyid(datdba) FROM pg_database WHERE datname = {literal(source)} "
        f"AND pg_has_role(datdba, 'USAGE') AND datname <> '{EMPTY}'"
    )
    owner = f" OWNER {identifier(str(owners[0][0]))}" if owners else ""
    # From version 15 on, it would otherwise write all of each copy to the server's log too.
    strategy = " STRATEGY FILE_COPY" if connection.version >= 15 else ""
    await connection.query(
        f"CREATE DATABASE {identifier(target)} TEMPLATE {identifier(source)}{owner}{strategy}"
    )


async def copy_settings(connection: Connection, source: str, target: str) -> None:
    """A copy lacks the grants on its source, and what ALTER DATABASE has set for that."""
    name = identifier(target)
    if grants := await connection.query(
        "SELECT privilege_type, coalesce(quote_ident(rolname), 'PUBLIC'), is_grantable "
        "FROM pg_database, aclexplode(datacl) LEFT JOIN pg_roles r ON r.oid = grantee "
        f"WHERE datname = {literal(source)} AND datname <> '{EMPTY}'"
    ):
        statements = [
            f"GRANT {right} ON DATABASE {name} TO {role}" + " WITH GRANT OPTION" * (may_pass == "t")
            for right, role, may_pass in grants
        ]
        await connection.query(
            "; ".join([f"REVOKE ALL ON DATABASE {name} FROM PUBLIC", *statements])
        )
    for role, setting in await connection.query(
        "SELECT (SELECT rolname FROM pg_roles WHERE oid = setrole), unnest(setconfig) "
        "FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase "
        f"WHERE datname = {literal(source)}"
    ):
        key, _, value = str(setting).partition("=")
        subject = f"ROLE {identifier(role)} IN DATABASE" if role else "DATABASE"
        await connection.query(
            f"SELECT set_config({literal(key)}, {literal(value)}, true); "
            f"ALTER {subject} {name} SET {identifier(key)} FROM CURRENT"
        )


async def drop(connection: Connection, prefix: str) -> None:
    assert re.match(OURS, prefix)
    is_ours = f"left(datname, {len(prefix)}) = {literal(prefix)}"
    for name, is_template in await connection.query(
        f"SELECT datname, datistemplate FROM pg_database WHERE {is_ours}"
    ):
        assert name
        with suppress(PostgresError):  # A dead trial's last statement may still be running.
            await connection.query(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                f"WHERE datname = {literal(name)} AND usesysid IS NOT NULL"
            )
        if is_template == "t":
            await connection.query(f"ALTER DATABASE {identifier(name)} IS_TEMPLATE false")
        await connection.query(f"DROP DATABASE IF EXISTS {identifier(name)}")
