"""Makes the changes of a suite's recent checks its new normal, and keeps who did that."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from airflow_dq._core.report import ERROR
from airflow_dq.history._entries import Point
from airflow_dq.history._schema import ACCEPTANCES, CHECKS
from airflow_dq.history._store import HistoryStore

_HALTED = sa.or_(CHECKS.c.verdict == "halt", CHECKS.c.approval.is_not(None))
_IS_OPEN = sa.and_(sa.or_(CHECKS.c.incidents > 0, _HALTED), CHECKS.c.acceptance.is_(None))


@dataclass(frozen=True)
class Acceptance:
    id: int
    suite: str
    dataset: str
    accepted_by: str
    since: datetime  # the time of the first check that it covers
    at: datetime
    reason: str | None
    # Only the series that had an incident get a new baseline. A rerun of the checks no longer shows which.
    rules: list[str]
    row_count: bool


def open_checks(store: HistoryStore, suite: str, dataset: str, since: datetime | None) -> list[int]:
    """The ids of the checks that halted or had an incident. Without `since`, those after the last quiet check."""
    series = [CHECKS.c.suite == suite, CHECKS.c.dataset == dataset, CHECKS.c.verdict != ERROR]
    query = sa.select(CHECKS.c.id).where(*series, _IS_OPEN).order_by(CHECKS.c.at)
    with store.transaction() as connection:
        if since:
            query = query.where(CHECKS.c.at >= since)
        elif quiet := connection.scalar(sa.select(sa.func.max(CHECKS.c.at)).where(*series, ~_IS_OPEN)):
            query = query.where(CHECKS.c.at > quiet)
        return list(connection.execute(query).scalars())


def accept(store: HistoryStore, checks: list[int], user: str, reason: str | None) -> Acceptance:
    """The checks are those of one suite and dataset, the oldest first."""
    columns = [CHECKS.c[name] for name in ("suite", "dataset", "at", "counts", "rows_incident")]
    with store.transaction() as connection:
        found = [connection.execute(sa.select(*columns).where(CHECKS.c.id == check)).one() for check in checks]
        values: dict[str, Any] = {
            "suite": found[0].suite,
            "dataset": found[0].dataset,
            "accepted_by": user,
            "since": found[0].at,
            "at": datetime.now(UTC),
            "reason": reason,
            "rules": sorted({rule for one in found for rule, point in one.counts.items() if Point(*point).incident}),
            "row_count": any(one.rows_incident for one in found),
        }
        inserted: Any = connection.execute(sa.insert(ACCEPTANCES).values(**values))
        (number,) = inserted.inserted_primary_key
        mark = sa.update(CHECKS).where(CHECKS.c.id == sa.bindparam("check")).values(acceptance=number)
        connection.execute(mark, [{"check": check} for check in checks])
    return Acceptance(number, **values)


def of(store: HistoryStore, suite: str, dataset: str) -> list[Acceptance]:
    """The oldest first."""
    query = sa.select(ACCEPTANCES).where(ACCEPTANCES.c.suite == suite, ACCEPTANCES.c.dataset == dataset)
    with store.transaction() as connection:
        return [Acceptance(**row) for row in connection.execute(query.order_by(ACCEPTANCES.c.id)).mappings()]
