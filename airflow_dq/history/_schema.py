"""The tables as they are today, and the way there from any earlier release."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa

REVISION = "9"
VERSION_TABLE = "dq_alembic_version"
_MIGRATION_LOCK = 0x6471  # "dq"
_WRITTEN_LATER = "a later release of airflow-provider-dq has written to it. Upgrade this one"


class UtcTime(sa.TypeDecorator[datetime]):
    """Stored without a zone, which SQLite would drop."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Any) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Any) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


CHECKS = sa.Table(
    "dq_checks",
    sa.MetaData(),
    sa.Column("id", sa.Integer, primary_key=True),
    *(sa.Column(name, sa.Text) for name in ("suite", "dataset", "key", "dag_id", "run_id", "task_id")),
    *(sa.Column(name, sa.Text) for name in ("verdict", "target", "quarantine")),
    *(sa.Column(name, sa.BigInteger) for name in ("rows", "rows_dropped")),
    *(sa.Column(name, sa.Integer) for name in ("map_index", "incidents")),
    *(sa.Column(name, sa.Boolean) for name in ("rows_incident", "awaits_publish")),
    *(sa.Column(name, sa.JSON) for name in ("counts", "document")),
    sa.Column("backfilled", sa.JSON(none_as_null=True)),  # as `counts`, but only for baselines
    sa.Column("at", UtcTime),
    sa.Column("rows_baseline", sa.Float),
    sa.Column("acceptance", sa.Integer),
    # Unlike `document`, these hold row values.
    *(sa.Column(name, sa.JSON(none_as_null=True)) for name in ("changes", "group_rows", "profile")),
    *(sa.Column(name, sa.Text) for name in ("source", "batch", "report_path", "error")),
    sa.Column("ran_at", UtcTime),
    sa.Column("approval", sa.Integer),
    sa.Column("superseded_by", sa.Integer),
    sa.Column("arguments", sa.Text),
    sa.Column("owners", sa.JSON(none_as_null=True)),
    sa.Column("private", sa.Text),  # a JSON list of the columns whose values the entry is known to lack
)
EVENTS = sa.Table(
    "dq_events",
    CHECKS.metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    *(sa.Column(name, sa.Text) for name in ("suite", "dataset", "key", "kind", "verdict", "cause")),
    *(sa.Column(name, sa.Text) for name in ("dag_id", "run_id", "task_id")),
    *(sa.Column(name, sa.Text) for name in ("target", "quarantine", "batch", "mode", "quarantined_as")),
    *(sa.Column(name, UtcTime) for name in ("checked_for", "at")),
    *(sa.Column(name, sa.BigInteger) for name in ("rows_kept", "rows_dropped")),
    sa.Column("map_index", sa.Integer),
    sa.Column("target_written", sa.Boolean),
)
ACCEPTANCES = sa.Table(
    "dq_acceptances",
    CHECKS.metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    *(sa.Column(name, sa.Text) for name in ("suite", "dataset", "accepted_by", "reason", "undone_by")),
    *(sa.Column(name, UtcTime) for name in ("since", "at", "undone_at")),
    sa.Column("rules", sa.JSON),
    sa.Column("row_count", sa.Boolean),
)
WAIVERS = sa.Table(
    "dq_waivers",
    CHECKS.metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    *(sa.Column(name, sa.Text) for name in ("suite", "rule", "dataset", "dag_id", "waived_by", "reason", "ended_by")),
    *(sa.Column(name, UtcTime) for name in ("at", "since", "until", "ended_at")),
)
APPROVALS = sa.Table(
    "dq_approvals",
    CHECKS.metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    *(sa.Column(name, sa.Text) for name in ("suite", "dataset", "dag_id", "run_id", "task_id")),
    *(sa.Column(name, sa.Text) for name in ("answer", "answered_by", "reason")),
    *(sa.Column(name, sa.Integer) for name in ("check_id", "map_index")),
    *(sa.Column(name, UtcTime) for name in ("checked_for", "until", "at")),
    sa.Column("rows_dropped", sa.BigInteger),
)
QUARANTINED = sa.Table(
    "dq_quarantined",
    CHECKS.metadata,
    *(sa.Column(name, sa.Text) for name in ("suite", "quarantine", "batch", "dataset", "dag_id")),
    sa.Column("rows", sa.BigInteger),
    sa.Column("rules", sa.JSON),
    sa.Column("removed", sa.BigInteger),  # rows that were purged or have expired, and so were not replayed
)
SLICES = sa.Table(
    "dq_slices",
    CHECKS.metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    *(sa.Column(name, sa.Text) for name in ("suite", "dataset", "place", "key", "batch", "column", "state", "kind")),
    *(sa.Column(name, sa.Text) for name in ("after", "up_to")),  # these are row values
    sa.Column("details", sa.JSON),  # the other fields of `Slice`
    sa.Column("publishes", sa.Boolean),  # only release 0.1 kept the slices of gates here
    sa.Column("at", UtcTime),
    sa.Column("check_id", sa.Integer),
)
# The view behind dq_results, which users are promised. This one has a few more columns.
RULE_RESULTS = sa.table(
    "dq_rule_results",
    *(sa.column(name, sa.Text) for name in ("dag_id", "suite", "dataset", "rule", "kind", "dimension", "owner")),
    *(sa.column(name, sa.BigInteger) for name in ("check_id", "evaluated", "violations")),
    *(sa.column(name, sa.Boolean) for name in ("incident", "passed", "whole_table")),
    sa.column("outcome", sa.Text),
    sa.column("checked_for", UtcTime),
)


def migrate(engine: sa.engine.Engine) -> None:
    """Bring the database to today's schema. Raise `ValueError` for one that is not ours to change."""
    with engine.begin() as connection:
        if _revision(connection) == REVISION:
            return
    from alembic import command, config, util

    settings = config.Config()
    settings.set_main_option("script_location", str(Path(__file__).with_name("_migrations")).replace("%", "%%"))
    with engine.begin() as connection:
        # Many tasks may be the first at once.
        is_sqlite = engine.dialect.name == "sqlite"
        connection.exec_driver_sql(
            "BEGIN IMMEDIATE" if is_sqlite else f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"
        )
        require_ours(connection)
        settings.attributes["connection"] = connection
        try:
            command.upgrade(settings, REVISION)
        except util.CommandError:
            raise ValueError(_WRITTEN_LATER) from None


def require_ours(connection: sa.engine.Connection) -> str | None:
    """Return the database's revision, if it has one. Raise `ValueError` if it is not ours to change."""
    if {"dag_run", "task_instance"} <= set(sa.inspect(connection).get_table_names()):
        raise ValueError("it is Airflow's own database. Give the history a database of its own")
    revision = _revision(connection)
    if revision and revision.isdigit() and int(revision) > int(REVISION):
        raise ValueError(_WRITTEN_LATER)
    return revision


def _revision(connection: sa.engine.Connection) -> str | None:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()
