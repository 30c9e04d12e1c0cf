"""Runs, their files, results and failures; tests and their diagnoses."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "0001", None


def upgrade() -> None:
    key = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "runs",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("commit", sa.Text, nullable=False),
        sa.Column("job", sa.Text, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("build", sa.Text, nullable=False),
        sa.Column("branch", sa.Text, nullable=False),
        sa.Column("pull_request", sa.Integer),
        sa.Column("at", sa.Double, nullable=False, index=True),
        sa.UniqueConstraint("commit", "job", "build", "attempt", name="one_run"),
    )
    op.create_table(
        "files",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("run_id", sa.Integer, sa.ForeignKey("runs.id"), nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("summary", sa.Text, nullable=False),
        sa.UniqueConstraint("run_id", "digest", name="one_file"),
    )
    op.create_table(
        "tests",
        sa.Column("id", key, primary_key=True, autoincrement=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("is_exact", sa.Boolean, nullable=False),
    )
    op.create_table(
        "results",
        sa.Column("file_id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("test_id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("status", sa.Integer, nullable=False),
        sa.Column("tries", sa.Integer, nullable=False),
        sa.Column("seconds", sa.Double, nullable=False),
        sa.Column("memory", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "failures",
        sa.Column("id", key, primary_key=True),
        sa.Column("file_id", sa.Integer, sa.ForeignKey("files.id"), nullable=False, index=True),
        sa.Column("test_id", sa.BigInteger, nullable=False, index=True),
        sa.Column("exception", sa.Text, nullable=False),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("site", sa.Text, nullable=False),
        sa.Column("phase", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
    )
    op.create_table(
        "diagnoses",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("test_id", sa.BigInteger, nullable=False, index=True),
        sa.Column("commit", sa.Text, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("document", sa.Text, nullable=False),
        sa.Column("replay", sa.Text, nullable=False),
    )
