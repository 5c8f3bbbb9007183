"""One row for each check."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "dq_checks",
        sa.Column("id", sa.Integer, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("suite", "dataset", "key", "verdict")),
        sa.Column("at", sa.DateTime, nullable=False),
        *(sa.Column(name, sa.Text) for name in ("dag_id", "run_id", "task_id", "target", "quarantine")),
        sa.Column("map_index", sa.Integer),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("rows", "rows_dropped")),
        sa.Column("rows_baseline", sa.Float),
        sa.Column("incidents", sa.Integer, nullable=False),
        *(sa.Column(name, sa.Boolean, nullable=False) for name in ("rows_incident", "awaits_publish")),
        *(sa.Column(name, sa.JSON, nullable=False) for name in ("counts", "document")),
        sa.UniqueConstraint("suite", "dataset", "key", name="dq_checks_once"),
        sqlite_autoincrement=True,  # links hold ids, so none is used twice
    )
    op.create_index("dq_checks_by_time", "dq_checks", ["suite", "dataset", "at", "dag_id"])
    op.create_index("dq_checks_by_run", "dq_checks", ["dag_id", "run_id"])
