"""Propose edits for what a culprit leaves in a database or a cache.

A patch runs on the user's real server, so it must remove no more than the culprit has added.
"""

import re
from collections.abc import Iterator

import libcst as cst
from libcst import matchers as m

from whyred.core.code.edits import Edit
from whyred.core.code.source import Source
from whyred.core.ids import file_of
from whyred.core.secrets.masking import mask, mask_named
from whyred.core.secrets.shapes import MASK
from whyred.diagnosis.fixes import fixtures
from whyred.diagnosis.fixes.calls import called_name
from whyred.diagnosis.fixes.problem import SHIELDS, Problem, Proposal, at
from whyred.diagnosis.fixes.target import PatchTarget, functions_in
from whyred.diagnosis.fixes.undoing import Undo
from whyred.trials.model.state import DATA_KINDS, Change, Leak

Leaks = tuple[Leak, ...]
CLEANS = re.compile(r"truncate|delete|flush(db|all)|clear|rollback|drop_all|restart|reset", re.I)
CONNECTION = re.compile(r"db|conn|session|cur|database", re.I)
CACHE = re.compile(r"redis|cache|client|store|^r$", re.I)
DJANGO_CACHE = "django.core.cache"
MOST_FIXTURES = 3
BY_VALUE = (
    "The patch finds the row by its values. Check that none of your own rows could have them."
)


def is_about_data(leaks: Leaks) -> bool:
    return all(each.change.kind in (*DATA_KINDS, "cached") for each in leaks)


def proposals(problem: Problem, sites: list[PatchTarget], leaks: Leaks) -> Iterator[Proposal]:
    """`sites` are the culprit's functions that may have made the changes."""
    kinds = {leak.change.kind for leak in leaks}
    if kinds == {"sequence"}:
        yield from _restarting(problem, leaks)
    yield from _with_their_fixture(problem, leaks)
    for site in sites:
        if kinds <= {"rows", "schema"}:
            yield from _without_commit(site)
        yield from _deleting_objects(site, leaks)
        for receiver in _receivers(site, CONNECTION if kinds <= {*DATA_KINDS} - {"key"} else CACHE):
            yield from _cleaning_up(site, leaks, receiver)
        if kinds == {"cached"}:  # It is only in memory.
            clear = f"{site.source.refer(DJANGO_CACHE, '.cache')}.clear"
            yield from _after_the_test(site, Undo(None, f"{clear}()", (clear,)), [])


def _restarting(problem: Problem, leaks: Leaks) -> Iterator[Proposal]:
    """No rollback takes a sequence back, so the victim has to ask for that."""
    if not (site := problem.site(problem.victim)):
        return
    source, owner = site.source, site.owner
    if owner and site.is_unittest and (bases := _django_bases(source, owner)):
        transactional = "TransactionTestCase"
        first = next(iter(functions_in(owner).values()))
        edit = Edit(
            replaced=[(b, transactional) for b in bases if source.dotted(b).endswith(".TestCase")],
            inserted=[(first, "reset_sequences = True")],
        )
        edit.imports += [f"from django.test import {transactional}"] if edit.replaced else []
        yield Proposal(source, None, edit)
    elif "django_db" in source.code(source.module) or {"db", "transactional_db"} & {
        *site.parameters
    }:
        mark = f"{source.refer('pytest')}.mark.django_db(transaction=True, reset_sequences=True)"
        own = [each for each in site.function.decorators if "django_db" in source.code(each)]
        yield at(site, Edit(replaced=[(own[0], mark)]) if own else Edit(decorators=[mark]))
    names = (re.fullmatch(r"(.+)_([^_]+)_seq", leak.change.table) for leak in leaks)
    # This goes back no further than the rows that the table has.
    statements = [
        f"SELECT setval('{each[0]}', coalesce(max({each[2]}), 0) + 1, false) FROM {each[1]}"
        for each in names
        if each
    ]
    for receiver in _receivers(site, CONNECTION) if len(statements) == len(leaks) else ():
        lines = [_executing(site, receiver, sql.replace("public.", "")) for sql in statements]
        yield at(site, Edit(prologue=lines), SHIELDS)


def _django_bases(source: Source, owner: cst.ClassDef) -> list[cst.BaseExpression]:
    bases = (each.value for each in owner.bases)
    return [base for base in bases if source.dotted(base).startswith("django.test.")]


def _with_their_fixture(problem: Problem, leaks: Leaks) -> Iterator[Proposal]:
    """The project may have a fixture that cleans up, and that its other tests use."""
    culprit = leaks[0].culprit
    if not (site := problem.site(culprit)):
        return
    paths, found = [file_of(culprit), *problem.conftests_of(culprit)], []
    for source in map(problem.read, dict.fromkeys(paths)):
        for name, function in functions_in(source.module).items():
            fixture = PatchTarget(source, function, False, problem.root)
            is_wanted = fixture.is_fixture and name not in site.parameters
            is_per_test = fixture.has_monkeypatch and "autouse" not in "".join(fixture.decorators)
            if is_wanted and is_per_test and CLEANS.search(source.code(function.body)):
                found += [name] if name in problem.requested_fixtures else []
    for name in found[:MOST_FIXTURES]:
        mark = f"{site.source.refer('pytest')}.mark.usefixtures({site.source.quoted(repr(name))})"
        yield at(site, Edit(decorators=[mark]))._replace(resets=True)


def _without_commit(site: PatchTarget) -> Iterator[Proposal]:
    """Leave the transaction open, and have it rolled back."""
    source, is_commit = site.source, m.Expr(m.Call(m.Attribute(attr=m.Name("commit")), args=[]))
    lines = source.every(cst.SimpleStatementLine, site.function)
    lines = [line for line in lines if any(m.matches(each, is_commit) for each in line.body)]
    receivers = _called_on(site, "commit")
    if len(receivers) != 1 or not lines:
        return
    # An ORM's session must still send what it holds.
    flush = [f"{receivers[0]}.flush()"] * bool(_called_on(site, "add", "add_all", "merge"))

    def without(line: cst.SimpleStatementLine) -> str:
        rest = [source.code(e).rstrip("; ") for e in line.body if not m.matches(e, is_commit)]
        return "\n".join(rest + flush)

    edit = Edit(replaced=[(line, without(line)) for line in lines])
    yield at(site, edit)
    if _outlives_the_test(site, receivers[0]) and (
        undo := site.clean_up(f"{receivers[0]}.rollback")
    ):
        yield at(site, edit + undo)


def _deleting_objects(site: PatchTarget, leaks: Leaks) -> Iterator[Proposal]:
    """Follow Django's `Model.objects.create(...)` with the deletion of what it has made."""
    source, edit = site.source, Edit()
    for statement in dict.fromkeys(map(site.statement, leaks)):
        first = statement.body[0] if statement and not statement.body[1:] else None
        creates = m.Call(m.Attribute(attr=m.Name("create") | m.Name("create_user")))
        if not (statement and isinstance(first, cst.Expr | cst.Assign)):
            return
        if not m.matches(first.value, creates):
            return
        is_named = isinstance(first, cst.Assign)
        name = source.code(first.targets[0].target) if isinstance(first, cst.Assign) else "created"
        if not (undo := site.clean_up(f"{name}.delete")):
            return
        code = source.bare(statement) if is_named else f"{name} = {source.bare(statement)}"
        edit += Edit(undo.parameters, replaced=[(statement, "\n".join([code, *undo.prologue]))])
    yield at(site, edit)


def _cleaning_up(site: PatchTarget, leaks: Leaks, receiver: str) -> Iterator[Proposal]:
    source, changes = site.source, [leak.change for leak in leaks]
    if all(change.kind in ("rows", "schema", "transaction") for change in changes):
        if not _called_on(site, "commit"):  # It may have left a transaction open.
            undo = Undo(None, f"{receiver}.rollback()", (f"{receiver}.rollback",))
            yield from _after_the_test(site, undo, [receiver] * (receiver in site.parameters))
        statements = [sql for change in changes[::-1] for sql in _deletions(change) or [""]]
        lines = [*(_executing(site, receiver, sql) for sql in statements), f"{receiver}.commit()"]
        undo = Undo(None, "\n".join(lines) if all(statements) else "")
    else:
        keys = list(dict.fromkeys(_key(site, leak, receiver) for leak in leaks))
        call = (f"{receiver}.delete", *map(source.quoted, keys))
        undo = Undo(None, f"{call[0]}({', '.join(call[1:])})" if all(keys) else "", call)
    if undo.restore and mask(undo.restore) == undo.restore:
        note = BY_VALUE if "DELETE FROM" in undo.restore else ""
        for each in _after_the_test(site, undo, [receiver] * (receiver in site.parameters)):
            yield each._replace(note=note)


def _after_the_test(site: PatchTarget, undo: Undo, needs: list[str]) -> Iterator[Proposal]:
    edit = site.clean_up(*undo.call) if undo.call and not site.is_fixture else None
    wrap = fixtures.Wrapping("clean_up", [undo], [] if site.is_fixture else needs)
    yield at(site, edit or fixtures.around(site, wrap))._replace(resets=True)


def _key(site: PatchTarget, leak: Leak, receiver: str) -> str:
    """Return the key as the test spells it, since a cache may add a prefix. It must be new."""
    statement, change = site.statement(leak), leak.change
    if not change.was_absent:
        return ""
    for call in site.source.every(cst.Call, statement) if statement else ():
        if site.source.code(call.func).startswith(f"{receiver}.") and call.args:
            key = call.args[0].value
            if isinstance(key, cst.SimpleString) and key.raw_value in change.name:
                return key.value
    return "" if MASK in change.name else change.key or ""


def _deletions(change: Change) -> list[str]:
    """Find each new row by all its plain values, as its id and its times differ from run to run."""
    if change.kind == "schema":
        return [change.setter.replace("public.", "")] if change.was_absent and change.setter else []
    table, found = change.table.removeprefix("public."), []
    for row in change.added:
        tests = [f"{name} = {value}" for name, value in row if _is_steady(name, value)]
        if not any("'" in each for each in tests):  # Numbers and switches alone fit too many rows.
            return []
        where = " AND ".join(tests)
        if "id" in dict(row):
            where = (
                f"id = (SELECT max(id) FROM {table} WHERE {where})"
                if dict(row)["id"].isdigit()
                else where
            )
        found.append(f"DELETE FROM {table} WHERE {where}")
    return found


def _is_steady(column: str, value: str) -> bool:
    is_plain = re.fullmatch(r"'(?!.*\d{4})[^']{0,60}'|-?[\d.]{1,8}|true|false", value)
    is_id = column == "id" or column.endswith("_id")
    return (
        bool(is_plain and column.isidentifier())
        and not is_id
        and mask_named(column, value) == value
    )


def _executing(site: PatchTarget, receiver: str, sql: str) -> str:
    source, text = site.source, site.source.quoted(repr(sql))
    if (
        any(name.startswith("sqlalchemy") for name in source.imports.values())
        or "session" in receiver
    ):
        return f"{receiver}.execute({source.refer('sqlalchemy', '.text')}({text}))"
    uses_cursor = receiver in _called_on(site, "cursor")
    return f"{receiver}{'.cursor()' * uses_cursor}.execute({text})"


def _receivers(site: PatchTarget, names: re.Pattern[str]) -> list[str]:
    """List the connections or clients that the function uses, and that a clean-up can reach."""
    used = _called_on(site, "commit", "cursor", "execute") if names is CONNECTION else []
    others = (*_called_on(site), *site.parameters)
    likely = dict.fromkeys([*used, *(each for each in others if names.search(each))])
    return [each for each in likely if _outlives_the_test(site, each)][:2]


def _called_on(site: PatchTarget, *methods: str) -> list[str]:
    calls = (
        c
        for c in site.source.every(cst.Call, site.function)
        if called_name(c) in methods or not methods
    )
    owners = (site.source.code(c.func.value) for c in calls if isinstance(c.func, cst.Attribute))
    return list(dict.fromkeys(each for each in owners if re.fullmatch(r"[\w.]+", each)))


def _outlives_the_test(site: PatchTarget, receiver: str) -> bool:
    name = receiver.partition(".")[0]
    assigned = m.AssignTarget(m.Name(name)) | m.AsName(m.Name(name))
    return receiver not in ("self", "cls") and not m.findall(site.function, assigned)
