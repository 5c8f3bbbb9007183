"""Keeps the waivers: who lifted which rule's halt, for which checks, until when, and why."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from airflow_dq._core import policy, report
from airflow_dq._core.errors import SuiteError, suggestion
from airflow_dq._core.plan import Plan, RulePlan
from airflow_dq._suite.compiler import instant
from airflow_dq.history._entries import Entry
from airflow_dq.history._facts import RECENT
from airflow_dq.history._schema import CHECKS, WAIVERS
from airflow_dq.history._store import HistoryStore
from airflow_dq.rules._fields import duration_of

MAX_REASON = 1_000
_LAST_YEAR = 9000
_RECENT_CHECKS = 200
_SAME_TIME = timedelta(seconds=10)  # within which a duration was sent twice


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
    since: datetime  # the date of the earliest check that it covers
    until: datetime  # by the clock, whatever a check's date is
    ended_by: str | None = None
    ended_at: datetime | None = None

    @property
    def is_in_force(self) -> bool:
        return self.ended_at is None and self.until > datetime.now(UTC)

    def covers(self, dataset: str, dag_id: str | None, date: datetime) -> bool:
        is_in_scope = self.dataset in (None, dataset) and self.dag_id in (None, dag_id)
        return self.is_in_force and is_in_scope and date >= self.since


def end_time(given: str, argument: str) -> datetime:
    """A time, or a duration from now."""
    until = _time(given, argument, direction=1)
    if until.year > _LAST_YEAR:
        raise SuiteError(f"{argument}: {given} is after the year {_LAST_YEAR}. Give an earlier time.")
    if until <= datetime.now(UTC):
        raise SuiteError(f"{argument}: {given} is past. Give a later time, or a duration such as 3d.")
    return until


def start_time(given: str | None, argument: str, until: datetime) -> datetime | None:
    """A time, or a duration before now."""
    if not given:
        return None
    since = _time(given, argument, direction=-1)
    if since >= until:
        raise SuiteError(f"{argument}: {given} is not before the waiver's end. Give an earlier time.")
    return since


def _time(given: str, argument: str, direction: int) -> datetime:
    with suppress(ValueError, OverflowError):
        return (datetime.now(UTC) + direction * duration_of(given)).replace(microsecond=0)
    try:
        return instant(given, argument)
    except SuiteError:
        raise SuiteError(f"{argument}: {given!r} is no time. Write it as 3d or 2026-03-01T12:00:00Z.") from None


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
    since: datetime | None = None,
    halt: Entry | None = None,
) -> Waiver:
    """It ends an earlier waiver of the same scope, so the newest `until` holds even if it is sooner.

    Without `since`, it starts at `halt` or where the waiver that it replaces did, whichever is earlier.
    """
    scope = {"suite": suite, "rule": rule, "dataset": dataset, "dag_id": dag_id}
    values: dict[str, Any] = {**scope, "waived_by": user, "reason": require_reason(reason), "until": until}
    values["at"] = datetime.now(UTC)
    starts = [earlier.since for earlier in matching(store, **scope) if earlier.is_in_force]
    starts += [halt.at] if halt else []
    values["since"] = since or (min(starts) if starts else _start(store, suite, rule, dataset, dag_id))
    same_scope = [WAIVERS.c[name] == value for name, value in scope.items()]
    same = [WAIVERS.c[name] == values[name] for name in ("waived_by", "reason", "since")]
    same += [WAIVERS.c.ended_at.is_(None), WAIVERS.c.until.between(until - _SAME_TIME, until)]
    with store.alone() as connection:
        if repeated := connection.execute(sa.select(WAIVERS).where(*same_scope, *same)).mappings().first():
            return Waiver(**repeated)
        connection.execute(_ending(user).where(*same_scope))
        inserted: Any = connection.execute(sa.insert(WAIVERS).values(**values))
    return Waiver(inserted.inserted_primary_key[0], **values)


def _start(store: HistoryStore, suite: str, rule: str, dataset: str | None, dag_id: str | None) -> datetime:
    """The date of the rule's newest halt, or else of the last check: the next run may well be dated before now."""
    if halts := open_halts(store, suite, rule, dataset, dag_id):
        return halts[-1].at
    now = datetime.now(UTC)
    last = store.entries(last=1, before=now, suite=suite, dataset=dataset, dag_id=dag_id)
    return last[0].at if last else now


def open_halts(store: HistoryStore, suite: str, rule: str, dataset: str | None, dag_id: str | None) -> list[Entry]:
    """The rule's halts that ran lately, or that no check has followed. The oldest date first."""
    given = {"suite": suite, "dataset": dataset, "dag_id": dag_id}
    scope = [CHECKS.c[name] == value for name, value in given.items() if value is not None]
    is_last = CHECKS.c.id.in_([entry.id for entry in store.latest(None, **given)])
    is_open = is_last | (CHECKS.c.ran_at > datetime.now(UTC) - RECENT)
    halted = store.where(*scope, CHECKS.c.verdict == "halt", is_open, most=_RECENT_CHECKS)
    return sorted((entry for entry in halted if has_halted(entry, rule)), key=lambda entry: entry.at)


def has_halted(entry: Entry, rule: str) -> bool:
    point = entry.point(rule)
    return point is not None and point.outcome == "halt"


def end(store: HistoryStore, waivers: Collection[Waiver], user: str) -> None:
    with store.transaction() as connection:
        connection.execute(_ending(user).where(WAIVERS.c.id.in_([waiver.id for waiver in waivers])))


def _ending(user: str) -> Any:
    now = datetime.now(UTC)
    is_in_force = WAIVERS.c.ended_at.is_(None) & (WAIVERS.c.until > now)
    return sa.update(WAIVERS).where(is_in_force).values(ended_by=user, ended_at=now)


def matching(store: HistoryStore, **equal: Any) -> list[Waiver]:
    """Also those that are over. The oldest first."""
    query = sa.select(WAIVERS).where(*(WAIVERS.c[name] == value for name, value in equal.items()))
    with store.transaction() as connection:
        return [Waiver(**row) for row in connection.execute(query.order_by(WAIVERS.c.id)).mappings()]


def in_force(store: HistoryStore) -> list[Waiver]:
    """The next to end comes first."""
    query = sa.select(WAIVERS).where(WAIVERS.c.ended_at.is_(None), WAIVERS.c.until > datetime.now(UTC))
    with store.transaction() as connection:
        return [Waiver(**row) for row in connection.execute(query.order_by(WAIVERS.c.until)).mappings()]


def covering(store: HistoryStore, plan: Plan, dag_id: str | None, date: datetime) -> dict[str, report.Waiver]:
    """By rule, for a check with this date in the history. Of several, the one that lasts longest."""
    waivers = sorted(matching(store, suite=plan.suite, ended_at=None), key=lambda waiver: waiver.until)
    return {
        one.rule: report.Waiver(one.waived_by, one.at.isoformat("T", "seconds"), one.until.isoformat(), one.reason)
        for one in waivers
        if one.covers(plan.dataset, dag_id, date)
    }


def require_still_lifted(store: HistoryStore | None, entry: int | None, plan: Plan, checked: report.Report) -> None:
    """A publish may run long after its check, as when it is cleared. An approval stands in for every waiver."""
    lifted = [result for rule, result in zip(plan.rules, checked.rules, strict=True) if _was_lifted(rule, result)]
    if not lifted or checked.approval:
        return
    if store and entry and (found := store.entries(last=1, id=entry)):
        waived = set(covering(store, plan, found[0].dag_id, found[0].at))
    else:
        waived = {one.name for one in lifted if one.waiver and instant(one.waiver.until) > datetime.now(UTC)}
    if ended := [result.name for result in lifted if result.name not in waived]:
        raise SuiteError(
            f"Nothing was written: rule '{ended[0]}' halts these rows, and its waiver has ended since the check. "
            "Repair the source or waive the rule anew, and run the check again."
        )


def _was_lifted(rule: RulePlan, result: report.RuleResult) -> bool:
    if not result.waiver:
        return False
    if result.incident and rule.on_incident == "halt":
        return True
    if rule.per:  # the report lacks the groups' counts, so any failed group may have halted
        return not result.passed and (rule.action == "halt" or rule.halt_above is not None)
    return policy.outcome_of_counts(rule, result.evaluated, result.violations) == "halt"
