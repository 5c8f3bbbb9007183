"""Makes a change the new normal of its suite, keeps who did that, and takes it back."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import takewhile
from typing import Any, NamedTuple

import sqlalchemy as sa

from airflow_dq._core.messages import some
from airflow_dq._core.plan import series_of_repair
from airflow_dq._core.report import ERROR, RuleResult
from airflow_dq.history._entries import BACKFILLED, Entry
from airflow_dq.history._schema import ACCEPTANCES, CHECKS
from airflow_dq.history._store import HistoryStore

_MOST_CHECKS = 2_000  # on either side of the chosen one
_FIRST_CHECKS = 16  # most runs are shorter, and reports are large
_MOST_NAMED = 10
_REPAIR = "repair of"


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
    rules: list[str]  # and repairs, by the names of their series
    row_count: bool
    undone_by: str | None = None
    undone_at: datetime | None = None


class Moved(NamedTuple):
    """A series that had an incident."""

    kind: str  # rule, repair of, rows or column
    name: str = ""

    def __str__(self) -> str:
        return "the row count" if self.kind == "rows" else "repeated rows" if self.name == "*" else " ".join(self)


class Offer(NamedTuple):
    """What an acceptance would cover."""

    checks: list[Entry]  # the oldest first, with their reports
    moved: list[Moved]

    @property
    def summary(self) -> str:
        return some(list(map(str, self.moved)), _MOST_NAMED)


def moved_in(entry: Entry) -> list[Moved]:
    """What could be accepted. Nothing is in an empty batch, or in a check that would halt all the same."""
    if entry.acceptance or not (entry.incidents and entry.rows) or other_halts(entry):
        return []
    report = entry.report
    found = [Moved("rule", rule.name) for rule in report.rules if rule.incident and not _halts_by_itself(entry, rule)]
    found += [Moved(_REPAIR, repair.column) for repair in report.repairs if repair.incident]
    found += [Moved("rows")] * entry.rows_incident
    return list(dict.fromkeys([*found, *(Moved("column", change.column) for change in report.changes)]))


def other_halts(entry: Entry) -> list[str]:
    """The causes of a halt that no baseline would lift, also if it was approved."""
    report = entry.report
    if entry.verdict != "halt" and not report.approval:
        return []
    found = [f"rule {rule.name}" for rule in report.rules if not rule.waiver and _halts_by_itself(entry, rule)]
    of_incidents = tuple(part.message for part in (report.volume, report.watch) if part)
    return found + [cause for cause in [report.escalation] if cause and not cause.startswith(of_incidents)]


def _halts_by_itself(entry: Entry, rule: RuleResult) -> bool:
    point = entry.point(rule.name)
    if rule.passed or point is None:
        return False
    if rule.action == "halt" or (rule.outcome == "halt" and not rule.incident):
        return True
    # The report lacks the groups' counts, so any failed group may be above the limit.
    return point.halt_above is not None and (bool(rule.groups_failed) or (point.rate or 0) > point.halt_above)


def offer(store: HistoryStore, entry: Entry) -> Offer | None:
    """The whole run of this check's change: back to where it began, and on while nothing else changes too."""
    moved = moved_in(entry)
    if not moved:
        return None
    earlier = _run(store, entry, False, lambda found: not set(found).isdisjoint(moved))
    later = _run(store, entry, True, lambda found: bool(found) and set(found) <= set(moved))
    return Offer([*earlier[::-1], entry, *later], moved)


def _run(store: HistoryStore, entry: Entry, is_later: bool, belongs: Callable[[list[Moved]], bool]) -> list[Entry]:
    """The nearest first. A check that halted for another cause neither belongs to a run nor ends it."""
    place, own = sa.tuple_(CHECKS.c.at, CHECKS.c.id), sa.tuple_(sa.literal(entry.at, CHECKS.c.at.type), entry.id)
    for most in (_FIRST_CHECKS, _MOST_CHECKS):
        side = _judged(store, entry, place > own if is_later else place < own, most=most, oldest_first=is_later)
        judged = [one for one in side if not other_halts(one)]
        run = list(takewhile(lambda one: belongs(moved_in(one)), judged))
        if len(run) < len(judged) or len(side) < most:
            break
    return run


def offer_since(store: HistoryStore, entry: Entry, since: datetime) -> Offer | None:
    """Every open change of this check's table from then on."""
    found = _judged(store, entry, CHECKS.c.at >= since, CHECKS.c.incidents > 0, most=_MOST_CHECKS, oldest_first=True)
    checks = list(filter(moved_in, found))
    return Offer(checks, list(dict.fromkeys(one for check in checks for one in moved_in(check)))) if checks else None


def newest_judged(store: HistoryStore, entry: Entry) -> Entry | None:
    return next(iter(_judged(store, entry, most=1, oldest_first=False)), None)


def _judged(store: HistoryStore, entry: Entry, *conditions: Any, most: int, oldest_first: bool) -> list[Entry]:
    series = CHECKS.c.suite == entry.suite, CHECKS.c.dataset == entry.dataset
    order = [column if oldest_first else column.desc() for column in (CHECKS.c.at, CHECKS.c.id)]
    return store.where(*series, CHECKS.c.verdict.not_in([ERROR, BACKFILLED]), *conditions, most=most, order=order)


def accept(store: HistoryStore, offered: Offer, user: str, reason: str | None) -> Acceptance | None:
    """None if someone was quicker, as the first click of a double click is."""
    first, ids = offered.checks[0], [entry.id for entry in offered.checks]
    values: dict[str, Any] = {
        "suite": first.suite,
        "dataset": first.dataset,
        "accepted_by": user,
        "since": first.at,
        "at": datetime.now(UTC),
        "reason": reason,
        "rules": sorted(one.name for one in offered.moved if one.kind == "rule")
        + sorted(series_of_repair(one.name) for one in offered.moved if one.kind == _REPAIR),
        "row_count": Moved("rows") in offered.moved,
    }
    is_open = CHECKS.c.id.in_(ids) & CHECKS.c.acceptance.is_(None)
    with store.alone() as connection:
        if not connection.execute(sa.select(CHECKS.c.id).where(is_open).limit(1)).first():
            return None
        inserted: Any = connection.execute(sa.insert(ACCEPTANCES).values(**values))
        (number,) = inserted.inserted_primary_key
        connection.execute(sa.update(CHECKS).where(is_open).values(acceptance=number))
    return Acceptance(number, **values)


def undo(store: HistoryStore, acceptance: Acceptance, user: str) -> bool:
    """Return whether it still stood."""
    stands = (ACCEPTANCES.c.id == acceptance.id) & ACCEPTANCES.c.undone_at.is_(None)
    marked = [CHECKS.c.suite == acceptance.suite, CHECKS.c.dataset == acceptance.dataset]
    with store.transaction() as connection:
        undoing = sa.update(ACCEPTANCES).where(stands).values(undone_by=user, undone_at=datetime.now(UTC))
        stood = bool(connection.execute(undoing).rowcount)
        connection.execute(
            sa.update(CHECKS).where(*marked, CHECKS.c.acceptance == acceptance.id).values(acceptance=None)
        )
    return stood


def of(store: HistoryStore, suite: str, dataset: str) -> list[Acceptance]:
    """Also those that were undone. The oldest first."""
    return matching(store, suite=suite, dataset=dataset)


def matching(store: HistoryStore, **equal: Any) -> list[Acceptance]:
    query = sa.select(ACCEPTANCES).where(*(ACCEPTANCES.c[name] == value for name, value in equal.items()))
    with store.transaction() as connection:
        return [Acceptance(**row) for row in connection.execute(query.order_by(ACCEPTANCES.c.id)).mappings()]
