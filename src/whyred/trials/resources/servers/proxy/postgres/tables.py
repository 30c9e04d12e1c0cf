"""List the tables and sequences of a copy that a trial has used, and take data out of them."""

from typing import NamedTuple

from whyred.trials.model.data import Removal, Stored
from whyred.trials.resources.servers.proxy.model import MOST_ROWS
from whyred.trials.resources.servers.proxy.postgres.statements import words_of
from whyred.trials.resources.servers.proxy.postgres.wire import Query, Row, literal

SHORT_WAIT = "SET LOCAL lock_timeout = '1s'"  # The trial waits for us, and may hold the lock.
NEWEST_FIRST = "ORDER BY age(xmin), ctid DESC"
RELATIONS = """
SELECT relkind, nspname, relname, format('%I.%I', nspname, relname), coalesce(
    (SELECT refobjid::regclass::text FROM pg_depend WHERE objid = c.oid AND deptype IN ('a', 'i')
        AND classid = 'pg_class'::regclass AND refclassid = classid LIMIT 1), '')
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'S') AND c.oid >= 16384 AND relpersistence <> 't'
ORDER BY relkind DESC, c.oid"""
DEFINITIONS = """
SELECT relname, pg_get_viewdef(oid) FROM pg_class WHERE relkind = 'v' AND oid >= 16384
UNION ALL SELECT proname, prosrc FROM pg_proc WHERE oid >= 16384"""


class Relation(NamedTuple):
    label: str
    name: str
    quoted: str
    is_sequence: bool
    parent: str  # The table that owns a sequence, or of which this is a partition


async def used_by(query: Query, database: str, statements: list[str]) -> list[Stored]:
    """Return those that hold data and that the statements name, also through a view or function."""
    words = set[str]().union(*map(words_of, statements))
    definitions = await query(DEFINITIONS)
    while used := [each for each in definitions if each[0] in words]:
        definitions = [each for each in definitions if each[0] not in words]
        words.update(*(words_of(text or "") for _, text in used))
    found = []
    for each in await _relations(query, database):
        if each.name not in words and words.isdisjoint(words_of(each.parent.rpartition(".")[2])):
            continue
        if each.is_sequence:
            values = await query(f"SELECT last_value FROM {each.quoted} WHERE is_called")
            found += [Stored(each.label, "sequence", values=(str(value),)) for (value,) in values]
        elif rows := await query(
            f"SELECT count(*) OVER (), row_to_json(t.*) FROM ONLY {each.quoted} t {NEWEST_FIRST} "
            f"LIMIT {MOST_ROWS}"
        ):
            newest = tuple(str(row) for _, row in rows)
            found.append(Stored(each.label, "rows", int(str(rows[0][0])), newest))
    return found


async def remove(
    query: Query, database: str, removals: tuple[Removal, ...], is_superuser: bool
) -> None:
    relations = {each.label: each for each in await _relations(query, database)}
    for removal in removals:
        if not (each := relations.get(removal.name)):
            continue
        if each.is_sequence:
            await query(f"ALTER SEQUENCE {each.quoted} RESTART")
            continue
        sql = f"DELETE FROM ONLY {each.quoted}"
        if (rows := removal.rows) is not None:
            places = f"SELECT ctid, row_number() OVER ({NEWEST_FIRST}) - 1 FROM ONLY {each.quoted}"
            sql += f" WHERE ctid IN (SELECT id FROM ({places}) t (id, place)"
            sql += f" WHERE place = ANY (ARRAY{list(rows)}))"
        await write(query, each.quoted, sql, is_superuser)


async def write(query: Query, table: str, sql: str, is_superuser: bool) -> list[Row]:
    """Change that table alone: no trigger runs, and no foreign key objects or cascades."""
    before, after = [SHORT_WAIT], ["SET LOCAL lock_timeout = DEFAULT"]
    if is_superuser:
        before.append("SET LOCAL session_replication_role = replica")
        after.append("SET LOCAL session_replication_role = DEFAULT")
    else:
        before += ["SET CONSTRAINTS ALL IMMEDIATE", f"ALTER TABLE {table} DISABLE TRIGGER USER"]
        after.append(f"ALTER TABLE {table} ENABLE TRIGGER USER")
        for owner, name, definition in await query(
            "SELECT conrelid::regclass, quote_ident(conname), pg_get_constraintdef(oid) "
            f"FROM pg_constraint WHERE contype = 'f' "
            f"AND {literal(table)}::regclass IN (conrelid, confrelid)"
        ):
            before.append(f"ALTER TABLE {owner} DROP CONSTRAINT {name}")
            definition = str(definition).removesuffix(" NOT VALID")
            after.append(f"ALTER TABLE {owner} ADD CONSTRAINT {name} {definition} NOT VALID")
    return await query("; ".join([*before, sql, *after]))


async def _relations(query: Query, database: str) -> list[Relation]:
    found = []
    for kind, schema, name, quoted, parent in await query(RELATIONS):
        label = f"postgres {database}.{name if schema == 'public' else f'{schema}.{name}'}"
        found.append(Relation(label, str(name), str(quoted), kind == "S", str(parent)))
    return found
