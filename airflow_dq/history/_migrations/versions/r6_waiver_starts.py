"""The date of the earliest check that a waiver covers, and the private columns that each check is known to lack."""

from datetime import timedelta
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "6"
down_revision = "5"


def _table(name: str, times: list[str], others: list[str]) -> Any:
    return sa.table(name, *(sa.column(time, sa.DateTime) for time in times), *map(sa.column, others))


def upgrade() -> None:
    op.add_column("dq_checks", sa.Column("private", sa.Text))
    op.add_column("dq_waivers", sa.Column("since", sa.DateTime))
    waivers = _table("dq_waivers", ["at", "since"], ["id", "suite", "rule", "dataset", "dag_id"])
    checks = _table("dq_checks", ["at", "ran_at"], ["id", "suite", "dataset", "dag_id"])
    results = _table("dq_rule_results", [], ["check_id", "suite", "rule", "outcome"])
    connection = op.get_bind()
    # Each starts at the halt that it followed. A rerun has replaced most of those, so the check before it stands in.
    for waiver in connection.execute(sa.select(waivers)).mappings().all():
        scope = [checks.c[name] == waiver[name] for name in ("suite", "dataset", "dag_id") if waiver[name] is not None]
        halts = sa.select(results.c.check_id).filter_by(suite=waiver["suite"], rule=waiver["rule"], outcome="halt")
        granted = waiver["at"]
        choices = [
            checks.c.id.in_(halts) & checks.c.ran_at.between(granted - timedelta(days=7), granted),
            (checks.c.ran_at <= granted) & (checks.c.at <= granted),
            checks.c.at <= granted,
        ]
        dates = (connection.scalar(sa.select(sa.func.max(checks.c.at)).where(*scope, one)) for one in choices)
        since = next(filter(None, dates), granted)
        connection.execute(sa.update(waivers).where(waivers.c.id == waiver["id"]).values(since=since))
