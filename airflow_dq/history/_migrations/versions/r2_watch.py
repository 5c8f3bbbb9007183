"""Each check's profile, groups and changes, and who accepted them."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.add_column("dq_checks", sa.Column("acceptance", sa.Integer))
    for name in ("changes", "group_rows", "profile"):
        op.add_column("dq_checks", sa.Column(name, sa.JSON))
    op.create_table(
        "dq_acceptances",
        sa.Column("id", sa.Integer, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("suite", "dataset", "accepted_by")),
        *(sa.Column(name, sa.DateTime, nullable=False) for name in ("since", "at")),
        sa.Column("reason", sa.Text),
        sa.Column("rules", sa.JSON, nullable=False),
        sa.Column("row_count", sa.Boolean, nullable=False),
        sqlite_autoincrement=True,
    )
