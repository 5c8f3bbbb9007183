"""Finds what needs a person now. It goes by when checks ran, so a halt in a backfill of last year counts."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

import sqlalchemy as sa

from airflow_dq._core.report import ERROR
from airflow_dq.history import _approvals
from airflow_dq.history._entries import BACKFILLED, Entry
from airflow_dq.history._schema import CHECKS
from airflow_dq.history._store import HistoryStore, of_dags

KINDS = ("waiting", "halt", ERROR, "unpublished", "incident", "overdue")  # the most urgent first
RECENT = timedelta(days=7)
_PUBLISHING = timedelta(hours=1)
_RUNS, _LEAST_RUNS = 30, 5
_LEAST_DELAY = timedelta(hours=1)
_MAX_TROUBLED = 1_000


class Run(NamedTuple):
    id: int
    at: datetime
    ran_at: datetime
    verdict: str


@dataclass(frozen=True)
class Standing:
    """One suite on one dataset."""

    last: Entry  # that ran, with its report
    runs: list[Run]  # in the order in which they ran

    @property
    def interval(self) -> timedelta | None:
        """The longest usual pause, such as a weekend. Dates tell it, because a backfill runs its days at once."""
        dates = sorted({run.at for run in self.runs if run.verdict != BACKFILLED})
        return sorted(b - a for a, b in pairwise(dates))[-2] if len(dates) >= _LEAST_RUNS else None

    def is_overdue(self, now: datetime) -> bool:
        interval = self.interval
        return interval is not None and now - self.last.ran_at > interval + max(interval / 2, _LEAST_DELAY)


@dataclass(frozen=True)
class Concern:
    kind: str
    entries: list[Entry]  # of one suite and dataset, the last that ran first
    standing: Standing


def standings(store: HistoryStore, dags: Collection[str | None]) -> list[Standing]:
    series = sa.select(CHECKS.c.suite, CHECKS.c.dataset).where(*of_dags(dags)).distinct()
    query = sa.select(*(CHECKS.c[name] for name in Run._fields)).where(*of_dags(dags))
    query = query.order_by(CHECKS.c.ran_at.desc(), CHECKS.c.id.desc()).limit(_RUNS)
    runs = {}
    with store.transaction() as connection:
        for suite, dataset in connection.execute(series).all():
            found = connection.execute(query.where(CHECKS.c.suite == suite, CHECKS.c.dataset == dataset)).all()
            checks = [Run(*row) for row in found if row.verdict != BACKFILLED] or [Run(*found[0])]
            runs[checks[0].id] = checks[::-1]
    return [Standing(entry, runs[entry.id]) for entry in store.where(CHECKS.c.id.in_(runs), most=len(runs))]


def concerns(store: HistoryStore, dags: Collection[str | None], known: list[Standing], now: datetime) -> list[Concern]:
    """A halted batch stays unpublished when the next one passes, so it counts for a week, or until it is rerun."""
    waiting = {request.id for request in _approvals.matching(store, answer=None) if request.is_waiting}
    is_stuck = sa.and_(
        CHECKS.c.awaits_publish, sa.or_(CHECKS.c.ran_at < now - _PUBLISHING, CHECKS.c.error.is_not(None))
    )
    is_troubled = sa.and_(CHECKS.c.ran_at > now - RECENT, sa.or_(CHECKS.c.verdict.in_(["halt", ERROR]), is_stuck))
    troubled = store.where(*of_dags(dags), is_troubled, most=_MAX_TROUBLED)
    troubled += store.where(*of_dags(dags), CHECKS.c.approval.in_(waiting), most=_MAX_TROUBLED)
    by_series = {(one.last.suite, one.last.dataset): one for one in known}
    found: dict[tuple[str, str, str], list[Entry]] = {}
    for entry in {entry.id: entry for entry in [*(one.last for one in known), *troubled]}.values():
        if (entry.suite, entry.dataset) in by_series:  # else its first check came a moment ago
            for kind in _kinds(entry, by_series[entry.suite, entry.dataset], waiting, now):
                found.setdefault((kind, entry.suite, entry.dataset), []).append(entry)
    listed = [Concern(kind, entries, by_series[suite, dataset]) for (kind, suite, dataset), entries in found.items()]
    return sorted(listed, key=lambda concern: (KINDS.index(concern.kind), now - concern.entries[0].ran_at))


def _kinds(entry: Entry, standing: Standing, waiting: set[int], now: datetime) -> Iterator[str]:
    is_last = entry.id == standing.last.id
    if entry.approval in waiting:
        yield "waiting"
    elif entry.verdict in ("halt", ERROR):
        yield entry.verdict
    elif entry.awaits_publish and (entry.error or now - entry.ran_at > _PUBLISHING):
        yield "unpublished"
    elif is_last and entry.incidents and not entry.acceptance and unwaived_incidents(entry):
        yield "incident"
    if is_last and standing.is_overdue(now):
        yield "overdue"


def unwaived_incidents(entry: Entry) -> list[str]:
    report = entry.report
    return replace(report, rules=[rule for rule in report.rules if not rule.waiver]).incidents()
