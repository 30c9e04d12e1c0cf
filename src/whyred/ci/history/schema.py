"""The current tables. Each change to them needs a migration and a new REVISION."""

from hashlib import blake2b
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

from whyred.core.ids import identity

REVISION = "0006"
metadata = MetaData()
KEY = BigInteger().with_variant(Integer, "sqlite")  # SQLite uses only an INTEGER as its row id.


def _required(name: str, kind: Any, *extras: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, *extras, nullable=False, **options)


runs = Table(
    "runs",
    metadata,
    Column("id", Integer, primary_key=True),
    _required("commit", Text),
    _required("job", Text),
    _required("attempt", Integer),
    _required("build", Text),
    _required("branch", Text),
    Column("pull_request", Integer, index=True),
    _required("at", Double, index=True),
    UniqueConstraint("commit", "job", "build", "attempt", name="one_run"),
    Index("runs_by_branch", "branch", "at"),
)
files = Table(
    "files",
    metadata,
    Column("id", Integer, primary_key=True),
    _required("run_id", Integer, ForeignKey("runs.id")),
    _required("digest", Text),
    _required("summary", Text),  # JSON
    UniqueConstraint("run_id", "digest", name="one_file"),
)
tests = Table(
    "tests",
    metadata,
    Column("id", KEY, primary_key=True, autoincrement=False),
    _required("name", Text),
    _required("is_exact", Boolean),
)
# Ordered by file: an ingest only appends, and a test's result in a given file is one seek.
# Foreign keys would cost a lookup for each of a million rows.
results = Table(
    "results",
    metadata,
    Column("file_id", Integer, primary_key=True, autoincrement=False),
    Column("test_id", BigInteger, primary_key=True, autoincrement=False),
    _required("status", Integer),
    _required("tries", Integer),
    _required("seconds", Double),
    _required("memory", BigInteger),
    sqlite_with_rowid=False,
)
failures = Table(
    "failures",
    metadata,
    Column("id", KEY, primary_key=True),
    _required("file_id", Integer, ForeignKey("files.id"), index=True),
    _required("test_id", BigInteger, index=True),
    _required("exception", Text),
    _required("message", Text),
    _required("site", Text),
    _required("phase", Text),
    _required("digest", Text),
    _required("more", Text, server_default=""),
)
diagnoses = Table(
    "diagnoses",
    metadata,
    Column("digest", Text, primary_key=True),
    _required("test_id", BigInteger, index=True),
    _required("commit", Text),
    _required("at", Double),
    _required("document", Text),  # JSON
    _required("replay", Text),  # JSON
)
explained = Table(  # The tests in a diagnosis's `also`
    "explained",
    metadata,
    Column("test_id", BigInteger, primary_key=True),
    Column("digest", Text, primary_key=True),
)
marks = Table("marks", metadata, Column("key", Text, primary_key=True), _required("at", Double))
ledger = Table(
    "ledger",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    _required("subject", Text),
    _required("is_open", Boolean),
    _required("at", Double),
    _required("document", Text),  # JSON
    *(Index(f"ledger_by_{column}", "kind", column) for column in ("subject", "is_open", "at")),
)


def test_id(test: str) -> int:
    """Hash a test's name, so that writers need no lookup and all stores agree on the id."""
    return int.from_bytes(blake2b(identity(test).encode(), digest_size=8).digest(), signed=True)
