"""How many of a batch's quarantined rows were purged or have expired, so that no page takes them for replayed."""

import sqlalchemy as sa
from alembic import op

revision = "8"
down_revision = "7"


def upgrade() -> None:
    op.add_column("dq_quarantined", sa.Column("removed", sa.BigInteger))
