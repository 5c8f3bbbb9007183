"""A log of checks and publishes that no rerun erases, the checks that later ones stand for, and undone acceptances."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "7"
down_revision = "6"

_COPIED = ("suite", "dataset", "key", "dag_id", "run_id", "verdict", "target", "quarantine", "batch")


def upgrade() -> None:
    op.add_column("dq_checks", sa.Column("superseded_by", sa.Integer))
    op.add_column("dq_checks", sa.Column("arguments", sa.Text))
    op.add_column("dq_checks", sa.Column("owners", sa.JSON))
    _fill_owners()
    op.create_index("dq_checks_by_publish", "dq_checks", ["awaits_publish", "ran_at"])
    op.add_column("dq_acceptances", sa.Column("undone_by", sa.Text))
    op.add_column("dq_acceptances", sa.Column("undone_at", sa.DateTime))
    events = op.create_table(
        "dq_events",
        sa.Column("id", sa.Integer, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("suite", "dataset", "key", "kind", "verdict")),
        *(sa.Column(name, sa.DateTime, nullable=False) for name in ("checked_for", "at")),
        *(sa.Column(name, sa.Text) for name in ("dag_id", "run_id", "task_id", "cause")),
        sa.Column("map_index", sa.Integer),
        *(sa.Column(name, sa.Text) for name in ("target", "quarantine", "batch", "mode", "quarantined_as")),
        *(sa.Column(name, sa.BigInteger) for name in ("rows_kept", "rows_dropped")),
        sa.Column("target_written", sa.Boolean),
        sqlite_autoincrement=True,  # ids give the order
    )
    op.create_index("dq_events_by_check", "dq_events", ["suite", "dataset", "key"])
    op.create_index("dq_events_by_kind", "dq_events", ["suite", "dataset", "kind", "id"])
    op.create_index("dq_events_by_target", "dq_events", ["target", "mode", "id"])
    _copy_publishes(events)
    dialect = op.get_bind().dialect
    if dialect.name != "sqlite" or (dialect.server_version_info or ()) >= (3, 35):  # an older one cannot
        op.drop_column("dq_checks", "published")


def _fill_owners() -> None:
    """Only those of each table's newest checks are shown."""
    names = ("id", "suite", "dataset", "at")
    checks = sa.table("dq_checks", *map(sa.column, names), *(sa.column(n, sa.JSON) for n in ("document", "owners")))
    series, connection = [checks.c.suite, checks.c.dataset], op.get_bind()
    newest = sa.select(*series, sa.func.max(checks.c.at)).group_by(*series)
    query = sa.select(checks.c.id, checks.c.document).where(sa.tuple_(*series, checks.c.at).in_(newest))
    for number, document in connection.execute(query).all():
        owners = sorted({rule["owner"] for rule in document["rules"] if rule.get("owner")})
        connection.execute(sa.update(checks).where(checks.c.id == number).values(owners=owners))


def _copy_publishes(events: Any) -> None:
    """The first release kept no counts of a publish, so those of its check stand in."""
    names = (*_COPIED, "at", "ran_at", "rows", "rows_dropped")
    checks = sa.table("dq_checks", *map(sa.column, names), sa.column("published", sa.JSON)).c

    def count(name: str, otherwise: Any) -> Any:
        return sa.func.coalesce(sa.cast(checks.published[name].as_string(), sa.BigInteger), otherwise)

    values = {name: checks[name] for name in _COPIED} | {
        "kind": sa.literal("published"),
        "checked_for": checks.at,
        "at": checks.ran_at,
        "rows_kept": count("rows_kept", checks.rows - checks.rows_dropped),
        "rows_dropped": count("rows_dropped", checks.rows_dropped),
        "target_written": sa.func.coalesce(checks.published["target_written"].as_boolean(), sa.true()),
    }
    published = sa.select(*values.values()).where(checks.target.is_not(None) | checks.quarantine.is_not(None))
    op.get_bind().execute(sa.insert(events).from_select(list(values), published.order_by(checks.ran_at)))
