"""The further lines of a failure's message."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "0006", "0005"


def upgrade() -> None:
    op.add_column("failures", sa.Column("more", sa.Text, nullable=False, server_default=""))
