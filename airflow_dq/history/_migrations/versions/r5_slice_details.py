"""What a slice needs beside its two marks: its source, its files, and the counts by which late rows are found."""

import sqlalchemy as sa
from alembic import op

revision = "5"
down_revision = "4"


def upgrade() -> None:
    op.add_column("dq_slices", sa.Column("details", sa.JSON))
    op.add_column("dq_slices", sa.Column("place", sa.Text))
