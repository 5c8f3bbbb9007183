"""Which rows of an incremental source each check judged."""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"


def upgrade() -> None:
    op.create_table(
        "dq_slices",
        sa.Column("id", sa.Integer, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("suite", "dataset", "key", "column", "state")),
        *(sa.Column(name, sa.Text) for name in ("batch", "kind", "after", "up_to")),
        sa.Column("publishes", sa.Boolean, nullable=False),
        sa.Column("at", sa.DateTime, nullable=False),
        sa.Column("check_id", sa.Integer, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("dq_slices_by_series", "dq_slices", ["suite", "dataset", "publishes", "id"])
    op.create_index("dq_slices_by_check", "dq_slices", ["check_id"])
