"""Keeps each question to a person about a halt, and its answer. A rerun of the check does not erase them."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from airflow_dq._core.plan import series_of_repair
from airflow_dq._core.report import Report
from airflow_dq.history import _slices
from airflow_dq.history._database import HistoryError
from airflow_dq.history._entries import Entry, Point
from airflow_dq.history._schema import APPROVALS, CHECKS
from airflow_dq.history._store import HistoryStore

APPROVED, REJECTED, UNANSWERED = "approved", "rejected", "unanswered"


@dataclass(frozen=True)
class Request:
    id: int
    check_id: int
    suite: str
    dataset: str
    checked_for: datetime
    dag_id: str
    run_id: str
    task_id: str  # of the task that asks
    map_index: int
    until: datetime
    rows_dropped: int  # if it is approved
    answer: str | None = None
    answered_by: str | None = None
    at: datetime | None = None
    reason: str | None = None

    @property
    def is_waiting(self) -> bool:
        return self.answer is None and self.until > datetime.now(UTC)


def ask(store: HistoryStore, check: int, halted: Report, ti: Any, until: datetime, rows_dropped: int) -> int:
    """Return the request's id. To ask again, as when the task is cleared, takes back an earlier approval."""
    entry = _entry(store, check)
    values = {name: getattr(ti, name) for name in ("dag_id", "run_id", "task_id", "map_index")}
    values |= {"check_id": check, "suite": entry.suite, "dataset": entry.dataset, "checked_for": entry.at}
    with store.transaction() as connection:
        inserted: Any = connection.execute(
            sa.insert(APPROVALS).values(**values, until=until, rows_dropped=rows_dropped)
        )
        (number,) = inserted.inserted_primary_key
        asked = {**_with_verdict(entry, halted), "approval": number, "awaits_publish": False, "error": None}
        connection.execute(sa.update(CHECKS).where(CHECKS.c.id == check).values(asked))
    return int(number)


def answer(store: HistoryStore, request: int, answer: str, user: str | None, at: datetime, reason: str) -> None:
    values = {"answer": answer, "answered_by": user, "at": at, "reason": reason or None}
    with store.transaction() as connection:
        connection.execute(sa.update(APPROVALS).where(APPROVALS.c.id == request).values(values))


def lift(store: HistoryStore, check: int, approved: Report, awaits_publish: bool) -> None:
    """Give the entry the verdict that is carried out. It stays out of the baselines, as a halt does."""
    store.update(check, **_with_verdict(_entry(store, check), approved), awaits_publish=awaits_publish)
    _slices.finish(store, check)


def _with_verdict(entry: Entry, report: Report) -> dict[str, Any]:
    outcomes = {r.name: r.outcome for r in report.rules}
    outcomes |= {series_of_repair(r.column): r.outcome for r in report.repairs}
    counts = {name: Point(*entry.counts[name])._replace(outcome=outcome).stored for name, outcome in outcomes.items()}
    values = {"verdict": report.verdict, "rows_dropped": report.rows_dropped, "counts": counts}
    return {**values, "document": report.to_dict(records=False)}


def _entry(store: HistoryStore, check: int) -> Entry:
    if entry := store.entry(check, reports=False):
        return entry
    raise HistoryError(f"The history at {store} no longer has the halted check. Clear the check task.")


def matching(store: HistoryStore, **equal: Any) -> list[Request]:
    """The oldest first."""
    query = sa.select(APPROVALS).where(*(APPROVALS.c[name] == value for name, value in equal.items()))
    with store.transaction() as connection:
        return [Request(**row) for row in connection.execute(query.order_by(APPROVALS.c.id)).mappings()]
