"""What the bot has seen and done."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "0003", "0002"


def upgrade() -> None:
    op.create_table(
        "ledger",
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("is_open", sa.Boolean, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("document", sa.Text, nullable=False),
    )
    for column in ("subject", "is_open", "at"):
        op.create_index(f"ledger_by_{column}", "ledger", ["kind", column])
    op.create_index("ix_runs_pull_request", "runs", ["pull_request"])
    op.create_index("runs_by_branch", "runs", ["branch", "at"])
