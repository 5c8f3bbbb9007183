"""Reads the view of rule results: row by row for programs, and added up for the scorecard."""

from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from airflow_dq.history._schema import CHECKS, RULE_RESULTS
from airflow_dq.history._store import HistoryStore, of_dags

_PUBLIC = (
    *("suite", "dataset", "checked_for", "rule", "kind", "dimension", "owner"),
    *("evaluated", "violations", "outcome", "incident"),
)


class Tally(NamedTuple):
    suite: str
    dataset: str
    rule: str
    owner: str | None
    dimension: str
    passed: int
    results: int
    evaluated: int  # rows, by row rules
    violations: int
    first: datetime  # the dates of its checks
    last: datetime


def rows(store: HistoryStore, suite: str, dataset: str, last: int) -> list[dict[str, Any]]:
    """The rows of dq_results for the last checks, as JSON values. The oldest first."""
    checks = sa.select(CHECKS.c.id).where(CHECKS.c.suite == suite, CHECKS.c.dataset == dataset)
    checks = checks.order_by(CHECKS.c.at.desc(), CHECKS.c.id.desc()).limit(last)
    query = sa.select(*(RULE_RESULTS.c[name] for name in _PUBLIC)).where(RULE_RESULTS.c.check_id.in_(checks))
    query = query.order_by(RULE_RESULTS.c.checked_for, RULE_RESULTS.c.check_id, RULE_RESULTS.c.rule)
    with store.transaction() as connection:
        return [{**row, "checked_for": row["checked_for"].isoformat()} for row in connection.execute(query).mappings()]


def tallies(
    store: HistoryStore, dags: Collection[str | None] | None, since: datetime, before: datetime, **equal: str | None
) -> list[Tally]:
    """A result passes as `Point.passes` says. In `equal`, an empty text stands for none."""
    view = RULE_RESULTS.c
    groups = [view.suite, view.dataset, view.rule, view.owner, view.dimension]
    passes = (view.outcome == "pass") & sa.not_(sa.func.coalesce(view.incident, sa.false()))
    of_rows = [sa.func.sum(sa.case((~view.whole_table, count))) for count in (view.evaluated, view.violations)]
    totals = [sa.func.count(sa.case((passes, 1))), sa.func.count(), *of_rows]
    counts = [sa.cast(sa.func.coalesce(total, 0), sa.BigInteger) for total in totals]
    query = sa.select(*groups, *counts, sa.func.min(view.checked_for), sa.func.max(view.checked_for))
    query = query.where(view.checked_for >= since, view.checked_for < before, *of_dags(dags, RULE_RESULTS))
    query = query.where(*(view[name] == (value or None) for name, value in equal.items() if value is not None))
    with store.transaction() as connection:
        return [Tally._make(row) for row in connection.execute(query.group_by(*groups))]
