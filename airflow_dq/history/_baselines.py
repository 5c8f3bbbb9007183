"""Fetches the earlier checks that a check is compared with."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple, Protocol

import sqlalchemy as sa

from airflow_dq._core.plan import Plan
from airflow_dq._core.profile import BatchProfile
from airflow_dq._core.report import ERROR
from airflow_dq.history import _acceptances
from airflow_dq.history._acceptances import Acceptance
from airflow_dq.history._entries import Origin, Point
from airflow_dq.history._forecasts import Reading
from airflow_dq.history._schema import CHECKS
from airflow_dq.history._store import HistoryStore
from airflow_dq.history._watch.changes import Profiled

RECENT = 100  # daily checks have then met the turn of a month three times
_SPAN = timedelta(days=RECENT)
_WEEKS = timedelta(weeks=6)
_MAX_IN_SPAN, _MAX_IN_WEEKS = 30_000, 5_000


class Earlier(NamedTuple):
    at: datetime
    rows: int
    acceptance: Acceptance | None
    counts: dict[str, list[Any]]
    group_rows: dict[str, Any] | None

    def point(self, rule: str) -> Point | None:
        return Point(*self.counts[rule]) if rule in self.counts else None

    def acceptance_of(self, rule: str) -> int | None:
        return self.acceptance.id if self.acceptance and rule in self.acceptance.rules else None


class Past(Protocol):
    """Each list has the oldest first."""

    def volumes(self) -> list[Reading]: ...

    def checks(self) -> list[Earlier]: ...

    def profiles(self) -> list[Profiled]: ...


class Baselines:
    """The `Past` in a history. A check that halted, approved or not, is in none unless it was accepted."""

    def __init__(self, store: HistoryStore, plan: Plan, origin: Origin) -> None:
        self._store, self._at = store, origin.at
        self._definitions = {rule.definition for rule in plan.rules} | {one.definition for one in plan.repairs}
        self._accepted = {one.id: one for one in _acceptances.of(store, plan.suite, plan.dataset)}
        is_accepted = CHECKS.c.acceptance.is_not(None)
        is_earlier = sa.and_(CHECKS.c.at < origin.at, CHECKS.c.key != origin.key)
        self._chosen = [
            CHECKS.c.suite == plan.suite,
            CHECKS.c.dataset == plan.dataset,
            # The rerun of an accepted batch must find it normal.
            sa.or_(is_earlier, sa.and_(is_accepted, sa.or_(CHECKS.c.key == origin.key, CHECKS.c.at <= origin.at))),
            sa.or_(sa.and_(CHECKS.c.verdict.not_in(["halt", ERROR]), CHECKS.c.approval.is_(None)), is_accepted),
        ]

    def volumes(self) -> list[Reading]:
        accepted = {one.id for one in self._accepted.values() if one.row_count}
        # They are small, so there is room for every hour of the week.
        found = self._sampled(["at", "rows", "acceptance"], at_least=_WEEKS)
        return [Reading(at, rows, 1, number if number in accepted else None) for at, rows, number in found]

    def checks(self) -> list[Earlier]:
        found = self._sampled([*Earlier._fields, "backfilled"])
        return [
            Earlier(at, rows, self._accepted.get(number), self._with_backfilled(counts, backfilled or {}), group_rows)
            for at, rows, number, counts, group_rows, backfilled in found
        ]

    def _with_backfilled(self, counts: dict[str, Any], backfilled: dict[str, Any]) -> dict[str, Any]:
        """A backfill stands in where the check itself did not count a rule as it is defined today."""
        points = [*backfilled.items(), *counts.items()]
        return counts | {name: point for name, point in points if Point(*point).definition in self._definitions}

    def profiles(self) -> list[Profiled]:
        found = self._sampled(["at", "profile", "acceptance"], CHECKS.c.profile.is_not(None))
        return [Profiled(at, BatchProfile.from_dict(profile), acceptance) for at, profile, acceptance in found]

    def _sampled(self, names: Sequence[str], *conditions: Any, at_least: timedelta | None = None) -> Sequence[Any]:
        """The last checks and, of a suite that runs many times a day, one at this hour on each earlier day."""
        recent = self._newest(names, RECENT, *conditions)
        if len(recent) < RECENT:
            return recent
        if at_least and recent[0].at > self._at - at_least:
            recent = self._newest(names, _MAX_IN_WEEKS, CHECKS.c.at >= self._at - at_least, *conditions)
        before = CHECKS.c.at < recent[0].at, CHECKS.c.at >= self._at - _SPAN
        older = self._newest(["id", "at"], _MAX_IN_SPAN, *before, *conditions)
        daily = {at.date(): number for number, at in older if at.hour == self._at.hour}
        return [*self._newest(names, len(daily), CHECKS.c.id.in_(daily.values())), *recent] if daily else recent

    def _newest(self, names: Sequence[str], most: int, *conditions: Any) -> Sequence[Any]:
        query = sa.select(*(CHECKS.c[name] for name in names)).where(*self._chosen, *conditions)
        with self._store.transaction() as connection:
            return connection.execute(query.order_by(CHECKS.c.at.desc(), CHECKS.c.id.desc()).limit(most)).all()[::-1]
