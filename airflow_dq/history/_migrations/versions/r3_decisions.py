"""When and on what each check ran, errors, waivers, approvals, the quarantines' sizes, and the views for BI tools."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"

_FIELDS = {
    **dict.fromkeys(("name", "kind", "dimension", "owner", "outcome"), "text"),
    **dict.fromkeys(("evaluated", "violations"), "bigint"),
    **dict.fromkeys(("passed", "incident", "whole_table"), "boolean"),
}
# Earlier reports have no dimension, so they get their kind's.
_RULE_RESULTS = """
CREATE VIEW dq_rule_results AS
SELECT c.id AS check_id, c.dag_id, c.suite, c.dataset, c.at AS checked_for, {name} AS rule, {kind} AS kind,
    coalesce({dimension}, CASE
        WHEN {kind} IN ('not_null', 'any_not_null', 'not_blank', 'row_count', 'has_values', 'no_gaps')
            THEN 'completeness'
        WHEN {kind} = 'unique' THEN 'uniqueness'
        WHEN {kind} IN ('exists_in', 'not_exists_in', 'reconciles', 'same_rows') THEN 'integrity'
        WHEN {kind} = 'freshness' THEN 'freshness'
        ELSE 'validity' END) AS dimension,
    {owner} AS owner,
    CASE WHEN c.verdict <> 'error' THEN {evaluated} END AS evaluated,
    CASE WHEN c.verdict <> 'error' THEN {violations} END AS violations,
    {outcome} AS outcome, {incident} AS incident, {passed} AS passed, {whole_table} AS whole_table
FROM dq_checks AS c, {rules}
"""
_RESULTS = """
CREATE VIEW dq_results AS
SELECT suite, dataset, checked_for, rule, kind, dimension, owner, evaluated, violations, outcome, incident
FROM dq_rule_results
"""


def upgrade() -> None:
    for name in ("source", "batch", "report_path", "error"):
        op.add_column("dq_checks", sa.Column(name, sa.Text))
    op.add_column("dq_checks", sa.Column("ran_at", sa.DateTime))
    op.add_column("dq_checks", sa.Column("approval", sa.Integer))
    op.add_column("dq_checks", sa.Column("published", sa.JSON))
    op.execute("UPDATE dq_checks SET ran_at = at")
    op.create_index("dq_checks_by_running", "dq_checks", ["suite", "dataset", "ran_at", "dag_id"])
    op.create_index("dq_checks_by_verdict", "dq_checks", ["verdict", "ran_at"])
    op.create_index("dq_checks_by_date", "dq_checks", ["at"])
    op.create_table(
        "dq_waivers",
        sa.Column("id", sa.Integer, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("suite", "rule", "waived_by", "reason")),
        *(sa.Column(name, sa.Text) for name in ("dataset", "dag_id", "ended_by")),
        *(sa.Column(name, sa.DateTime, nullable=False) for name in ("at", "until")),
        sa.Column("ended_at", sa.DateTime),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "dq_approvals",
        sa.Column("id", sa.Integer, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("suite", "dataset", "dag_id", "run_id", "task_id")),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("check_id", "map_index")),
        *(sa.Column(name, sa.DateTime, nullable=False) for name in ("checked_for", "until")),
        sa.Column("rows_dropped", sa.BigInteger, nullable=False),
        *(sa.Column(name, sa.Text) for name in ("answer", "answered_by", "reason")),
        sa.Column("at", sa.DateTime),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "dq_quarantined",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("suite", "quarantine", "batch")),
        sa.Column("dataset", sa.Text, nullable=False),
        sa.Column("dag_id", sa.Text),
        sa.Column("rows", sa.BigInteger, nullable=False),
        sa.Column("rules", sa.JSON, nullable=False),
    )
    if op.get_bind().dialect.name == "sqlite":
        fields = {name: f"json_extract(r.value, '$.{name}')" for name in _FIELDS}
        rules = "json_each(c.document, '$.rules') AS r"
    else:
        fields = {name: f'r."{name}"' for name in _FIELDS}
        columns = ", ".join(f'"{name}" {kind}' for name, kind in _FIELDS.items())
        rules = f"json_to_recordset(c.document -> 'rules') AS r({columns})"
    op.execute(_RULE_RESULTS.format(**fields, rules=rules))
    op.execute(_RESULTS)
