"""Add to the history, and prune it."""

import hashlib
import time
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import msgspec
from msgspec.structs import asdict, replace
from sqlalchemy import Connection, delete, insert, select, union

from whyred.ci.history.bot_log import AUDIT, COMMITS
from whyred.ci.history.database import KnownTests, Store
from whyred.ci.history.marks import REWRITTEN
from whyred.ci.history.marks import put as put_mark
from whyred.ci.history.masking import masked_contents, masked_diagnosis
from whyred.ci.history.model import StoredDiagnosis
from whyred.ci.history.schema import (
    diagnoses,
    explained,
    failures,
    files,
    ledger,
    marks,
    results,
    runs,
    test_id,
    tests,
)
from whyred.core.secrets.aliases import tagged
from whyred.diagnosis.document import decode_diagnosis
from whyred.reports.contents import CommitFacts, Contents, Entry, Run, Summary

MOST_KNOWN = 100_000
# Plain SQL for both databases, since SQLAlchemy's work per row would double an ingest's time.
ADD_TESTS = """INSERT INTO tests (id, name, is_exact) VALUES (?, ?, ?) ON CONFLICT (id)
DO UPDATE SET name = excluded.name, is_exact = excluded.is_exact
WHERE excluded.is_exact AND NOT tests.is_exact"""
ADD_RESULTS = """INSERT INTO results (file_id, test_id, status, tries, seconds, memory)
VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (file_id, test_id) DO UPDATE SET
status = CASE WHEN excluded.status > results.status THEN excluded.status ELSE results.status END,
tries = results.tries + excluded.tries, seconds = results.seconds + excluded.seconds"""


def add_file(store: Store, run: Run, contents: Contents, digest: str = "") -> bool:
    """Store a file. Return False if the run already has it, under any name or encoding."""
    digest, contents = digest or _digest(contents), masked_contents(contents)
    summary = contents.summary
    added: KnownTests = {}
    if contents.facts and contents.facts.commit == run.commit:
        _add_facts(store, contents.facts, run.at)
    with store.writing() as connection:
        run_id = _run_id(connection, run)
        if summary.format != "unreadable":  # Drop the placeholder of an earlier failed read.
            connection.execute(delete(files).filter_by(run_id=run_id, digest=_mark(summary)))
        if connection.scalar(select(files.c.id).filter_by(run_id=run_id, digest=digest)):
            return False
        row = {"run_id": run_id, "digest": digest, "summary": _json(summary)}
        file_id = connection.execute(insert(files).returning(files.c.id), row).scalar_one()
        for entries in contents.unpacked():
            new = _add_entries(connection, file_id, entries, store.known_tests)
            if len(added) + len(store.known_tests) < MOST_KNOWN:
                added |= new
    store.known_tests |= added
    for document in contents.diagnoses:
        if (found := decode_diagnosis(document)) and found.confirmed and "\0" not in found.test:
            add_diagnosis(store, StoredDiagnosis.of(run, document))
    return True


def _add_facts(store: Store, facts: CommitFacts, at: float) -> None:
    """The first job that knows the base decides, since a late retry sees another trunk."""
    with store.reading() as connection:
        known = COMMITS.get(connection, facts.commit)
    if not known or (facts.base and not known.base):
        COMMITS.put(store, facts.commit, facts, at)


def rename_job(store: Store, run: Run, old: str) -> None:
    """Give the run that is stored under the job name `old` the name that `run` has."""
    same = {"commit": run.commit, "build": run.build, "attempt": run.attempt}
    with store.writing() as connection:
        if connection.scalar(select(runs.c.id).filter_by(job=run.job, **same)):
            return
        renaming = runs.update().filter_by(job=old, **same).values(job=run.job)
        renamed = connection.execute(renaming).rowcount
    if renamed:
        put_mark(store, REWRITTEN, time.time())


def add_diagnosis(store: Store, kept: StoredDiagnosis) -> bool:
    with store.writing() as connection:
        # A diagnosis does not list its test's other cases, so the store says if it needs a tag.
        known = connection.scalar(select(tests.c.id).filter_by(id=test_id(tagged(kept.test))))
        kept = masked_diagnosis(replace(kept, test=tagged(kept.test)) if known else kept)
        digest = hashlib.sha256(msgspec.json.encode(replace(kept, at=0))).hexdigest()
        if connection.execute(select(diagnoses.c.at).filter_by(digest=digest)).first():
            return False
        _execute_many(connection, ADD_TESTS, [(test_id(kept.test), kept.test, True)])
        row = {"test_id": test_id(kept.test), "commit": kept.commit, "at": kept.at}
        row |= {"digest": digest, "document": _json(kept.document), "replay": _json(kept.replay)}
        connection.execute(insert(diagnoses), row)
        found = decode_diagnosis(kept.document)
        if others := set(map(test_id, found.also if found else ())) - {row["test_id"]}:
            connection.execute(
                insert(explained), [{"test_id": n, "digest": digest} for n in others]
            )
    return True


def prune(store: Store, before: float) -> int:
    """Delete old runs and return their number. Diagnoses and the bot's audit record stay."""
    old_runs = select(runs.c.id).where(runs.c.at < before)
    old_files = select(files.c.id).where(files.c.run_id.in_(old_runs))
    with store.writing() as connection:
        for table in (results, failures):
            connection.execute(delete(table).where(table.c.file_id.in_(old_files)))
        connection.execute(delete(files).where(files.c.run_id.in_(old_runs)))
        removed = connection.execute(delete(runs).where(runs.c.at < before)).rowcount
        connection.execute(delete(marks).where(marks.c.at < before))
        stale = ledger.c.at < before, ledger.c.kind.not_in(AUDIT), ~ledger.c.is_open
        connection.execute(delete(ledger).where(*stale))
        if removed:
            used = union(select(results.c.test_id), select(diagnoses.c.test_id)).subquery()
            unused = select(tests.c.id).except_(select(used))
            connection.execute(delete(tests).where(tests.c.id.in_(unused)))
    if removed:
        put_mark(store, REWRITTEN, time.time())
        store.known_tests.clear()
        store.compact()
    return removed


def _digest(contents: Contents) -> str:
    summary = contents.summary
    if summary.format == "unreadable":
        return _mark(summary)
    ending = summary.ending and replace(summary.ending, number=0)
    bare = replace(summary, path="", link="", excerpt="", ending=ending)
    digest = hashlib.sha256(msgspec.json.encode(bare))
    for batch in contents.batches:
        digest.update(batch)
    return digest.hexdigest()


def _mark(summary: Summary) -> str:
    """Return the placeholder digest for an unreadable file at this path."""
    return "unreadable " + hashlib.sha256(summary.path.encode()).hexdigest()


def _run_id(connection: Connection, run: Run) -> int:
    key = {"commit": run.commit, "job": run.job, "build": run.build, "attempt": run.attempt}
    found: int | None = connection.scalar(select(runs.c.id).filter_by(**key))
    return found or connection.execute(insert(runs).returning(runs.c.id), asdict(run)).scalar_one()


def _add_entries(
    connection: Connection, file_id: int, entries: list[Entry], known: KnownTests
) -> KnownTests:
    """Store the entries, and return the tests that were not in `known`."""
    names = [(entry.test, entry.is_exact) for entry in entries]
    new = {name: test_id(name[0]) for name in names if name not in known}
    _execute_many(connection, ADD_TESTS, sorted((key, *name) for name, key in new.items()))
    keyed = [
        (known.get(name) or new[name], entry) for name, entry in zip(names, entries, strict=True)
    ]
    rows = [(file_id, key, int(e.status), e.tries, e.seconds, e.memory) for key, e in keyed]
    rows.sort(key=itemgetter(1))
    _execute_many(connection, ADD_RESULTS, rows)
    failed = [
        {"file_id": file_id, "test_id": key, **asdict(signature)}
        for key, entry in keyed
        for signature in entry.signatures
    ]
    if failed:
        connection.execute(insert(failures), failed)
    return new


def _execute_many(connection: Connection, statement: str, rows: Sequence[tuple[Any, ...]]) -> None:
    if rows:
        mark = "?" if connection.dialect.name == "sqlite" else "%s"
        connection.exec_driver_sql(statement.replace("?", mark), rows)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
