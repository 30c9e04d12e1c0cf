"""Mask the secrets that earlier versions stored, and give their tests the same aliases as now."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import msgspec
import sqlalchemy as sa
from alembic import op

from whyred.ci.history.masking import masked_signature
from whyred.ci.history.schema import test_id
from whyred.core.secrets.aliases import aliases_of, tagged, untagged
from whyred.core.secrets.masking import masked
from whyred.core.secrets.replays import masked_replay
from whyred.reports.contents import Signature

revision, down_revision = "0004", "0003"
MOST_VALUES = 5000  # In one query's list

tests = sa.table("tests", sa.column("id"), sa.column("name"), sa.column("is_exact"))
results = sa.table("results", sa.column("file_id"), sa.column("test_id"))
SIGNATURE = "exception", "message", "site", "phase", "digest"
failures = sa.table("failures", *map(sa.column, ("id", "file_id", "test_id", *SIGNATURE)))
diagnoses = sa.table("diagnoses", sa.column("test_id"))


def upgrade() -> None:
    connection = op.get_bind()
    _rename_tests(connection)
    columns = [failures.c[name] for name in SIGNATURE]
    for key, *parts in connection.execute(sa.select(failures.c.id, *columns)).all():
        if (new := masked_signature(Signature(*parts))) != Signature(*parts):
            row = failures.update().where(failures.c.id == key)
            connection.execute(row.values({name: getattr(new, name) for name in SIGNATURE}))
    _mask_json(connection, "files", ["id"], "summary", masked)
    _mask_json(connection, "diagnoses", ["digest"], "document", masked)
    _mask_json(connection, "diagnoses", ["digest"], "replay", masked_replay)
    _mask_json(connection, "ledger", ["kind", "key"], "document", masked, kind="ticket")


def _rename_tests(connection: sa.Connection) -> None:
    """Each file gives its own aliases: ids that never met are one test whose secret changed."""
    rows = connection.execute(sa.select(tests)).all()
    secret = aliases_of(row.name for row in rows)
    old = {row.id: row for row in rows if row.name in secret}
    present, keys, by_file = {row.id for row in rows}, list(old), defaultdict(list)
    for start in range(0, len(keys), MOST_VALUES):
        among = results.c.test_id.in_(keys[start : start + MOST_VALUES])
        for file_id, key in connection.execute(sa.select(results).where(among)):
            by_file[file_id].append(key)

    def move(table: sa.TableClause, key: int, alias: str, **where: int) -> None:
        if (new := test_id(alias)) not in present:
            present.add(new)
            connection.execute(
                tests.insert().values(id=new, name=alias, is_exact=old[key].is_exact)
            )
        connection.execute(table.update().filter_by(test_id=key, **where).values(test_id=new))

    for file_id, some in by_file.items():
        aliases = aliases_of(old[key].name for key in some)
        for key in some:
            for table in (results, failures):
                move(table, key, aliases[old[key].name], file_id=file_id)
    for key in old.keys() & set(connection.scalars(sa.select(diagnoses.c.test_id))):
        alias = tagged(old[key].name)
        move(diagnoses, key, alias if test_id(alias) in present else untagged(alias))
    for key in old:
        connection.execute(tests.delete().where(tests.c.id == key))


def _mask_json(
    connection: sa.Connection,
    name: str,
    keys: list[str],
    column: str,
    change: Callable[[Any], Any],
    **where: str,
) -> None:
    table = sa.table(name, *map(sa.column, (*keys, column)))
    for *key, text in connection.execute(sa.select(table).filter_by(**where)).all():
        if (old := msgspec.json.decode(text)) and (new := change(old)) != old:
            row = table.update().filter_by(**dict(zip(keys, key, strict=True)))
            connection.execute(row.values({column: msgspec.json.encode(new).decode()}))
