"""Keeps the waivers: who lifted which rule's halt, when, until when, and why."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from airflow_dq._core import report
from airflow_dq._core.errors import SuiteError, suggestion
from airflow_dq._core.plan import Plan
from airflow_dq._suite.compiler import instant
from airflow_dq.history._schema import WAIVERS
from airflow_dq.history._store import HistoryStore
from airflow_dq.rules._fields import duration_of

MAX_REASON = 1_000
_RECENT_CHECKS = 200


@dataclass(frozen=True)
class Waiver:
    id: int
    suite: str
    rule: str
    dataset: str | None  # None for all
    dag_id: str | None  # None for every DAG, and for the checks outside Airflow
    waived_by: str
    reason: str
    at: datetime
    until: datetime
    ended_by: str | None = None
    ended_at: datetime | None = None

    @property
    def is_in_force(self) -> bool:
        return self.ended_at is None and self.until > datetime.now(UTC)

    def covers(self, dataset: str, dag_id: str | None) -> bool:
        return self.dataset in (None, dataset) and self.dag_id in (None, dag_id)


def end_time(given: str, argument: str) -> datetime:
    """A time, or a duration from now."""
    with suppress(ValueError):
        return (datetime.now(UTC) + duration_of(given)).replace(microsecond=0)
    return instant(given, argument)


def require_reason(reason: str) -> str:
    if not reason.strip():
        raise SuiteError("The reason is empty. Say why, for whoever reads it later.")
    if len(reason) > MAX_REASON:
        raise SuiteError(f"The reason has {len(reason):,} characters, and the limit is {MAX_REASON:,}.")
    return reason.strip()


def require_known_rule(store: HistoryStore, suite: str, rule: str, dataset: str | None) -> None:
    """A waiver with a misspelt name would lift nothing, and nobody would know until the next halt."""
    entries = store.entries(last=_RECENT_CHECKS, reports=True, suite=suite, dataset=dataset)
    if not entries:
        hint = suggestion(suite, [entry.suite for entry in store.latest()], "suites")
        where = f" on {dataset}" if dataset else ""
        raise SuiteError(f"The history has no check of suite '{suite}'{where}. {hint}")
    require_among(suite, rule, {result.name: None for entry in entries for result in entry.report.rules})


def require_among(suite: str, rule: str, rules: Collection[str]) -> None:
    if rule not in rules:
        raise SuiteError(f"Suite '{suite}' has no rule '{rule}'. {suggestion(rule, rules, 'rules')}")


def waive(
    store: HistoryStore,
    suite: str,
    rule: str,
    *,
    until: datetime,
    reason: str,
    user: str,
    dataset: str | None = None,
    dag_id: str | None = None,
) -> Waiver:
    """It ends an earlier waiver of the same scope, so the newest `until` holds even if it is sooner."""
    scope = {"suite": suite, "rule": rule, "dataset": dataset, "dag_id": dag_id}
    values: dict[str, Any] = {**scope, "waived_by": user, "reason": require_reason(reason), "until": until}
    values["at"] = datetime.now(UTC)
    with store.transaction() as connection:
        connection.execute(_ending(user).where(*(WAIVERS.c[name] == value for name, value in scope.items())))
        inserted: Any = connection.execute(sa.insert(WAIVERS).values(**values))
    return Waiver(inserted.inserted_primary_key[0], **values)


def end(store: HistoryStore, waivers: Collection[Waiver], user: str) -> None:
    """From now on they lift nothing, whatever a check's time is."""
    with store.transaction() as connection:
        connection.execute(_ending(user).where(WAIVERS.c.id.in_([waiver.id for waiver in waivers])))


def _ending(user: str) -> Any:
    return sa.update(WAIVERS).where(WAIVERS.c.ended_at.is_(None)).values(ended_by=user, ended_at=datetime.now(UTC))


def matching(store: HistoryStore, **equal: Any) -> list[Waiver]:
    """Also those that are over. The oldest first."""
    query = sa.select(WAIVERS).where(*(WAIVERS.c[name] == value for name, value in equal.items()))
    with store.transaction() as connection:
        return [Waiver(**row) for row in connection.execute(query.order_by(WAIVERS.c.id)).mappings()]


def for_check(store: HistoryStore, plan: Plan, dag_id: str | None) -> dict[str, report.Waiver]:
    """By rule. Of several, the one that lasts longest."""
    waivers = sorted(matching(store, suite=plan.suite, ended_at=None), key=lambda waiver: waiver.until)
    return {
        one.rule: report.Waiver(one.waived_by, one.at.isoformat("T", "seconds"), one.until.isoformat(), one.reason)
        for one in waivers
        if plan.now < one.until and one.covers(plan.dataset, dag_id)
    }
