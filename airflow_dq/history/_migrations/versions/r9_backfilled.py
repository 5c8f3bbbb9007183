"""What a backfill counted for the rules that no check of that day ran."""

import sqlalchemy as sa
from alembic import op

revision = "9"
down_revision = "8"


def upgrade() -> None:
    op.add_column("dq_checks", sa.Column("backfilled", sa.JSON))
