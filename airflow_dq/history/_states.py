"""Derives the one state of each table, which every page and the command show."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from airflow_dq import _display
from airflow_dq._core.messages import span
from airflow_dq._core.report import ERROR
from airflow_dq.history import _approvals, _facts, _waivers
from airflow_dq.history._approvals import Request
from airflow_dq.history._entries import BACKFILLED, Entry, Point
from airflow_dq.history._events import Event
from airflow_dq.history._facts import Facts
from airflow_dq.history._store import HistoryStore
from airflow_dq.history._waivers import Waiver

CONCERNS = ("halt", ERROR, "unpublished", "incident", "overdue")  # the states that need a person
STATES = (*CONCERNS, "waived", "publishing", "drop", "warn", "pass", BACKFILLED)  # of several, the first counts
WORDS = {state: state for state in STATES} | {"halt": "halted", "unpublished": "not published"}
_PUBLISHING = timedelta(hours=1)
_LEAST_DATES = 5
_LEAST_DELAY = timedelta(hours=1)


class Concern(NamedTuple):
    kind: str
    entry: Entry
    request: Request | None = None  # for an approval
    held_by: Sequence[Entry] = ()  # the halted tables that this one loads with
    overwritten_by: Event | None = None  # a load of older data


@dataclass(frozen=True)
class Table:
    """One suite on one dataset."""

    suite: str
    dataset: str
    state: str
    concerns: list[Concern]  # the most urgent kind first, and within it the newest date
    newest: Entry  # the worst check of the newest date
    publishing: list[Entry]  # the checks whose publish may still come
    recent: list[int]  # the ids of the last checks, the oldest date first
    last_load: Event | None
    waivers: list[Waiver]  # in force
    owners: list[str]
    dag_ids: list[str]
    interval: timedelta | None
    first_ran: datetime  # when the newest date was first checked

    @property
    def shown(self) -> Entry:
        """The check that explains the state."""
        return self.concerns[0].entry if self.concerns else self.newest


def tables(
    store: HistoryStore,
    dags: Collection[str | None] | None = None,
    only: _facts.Name | None = None,
    now: datetime | None = None,
) -> list[Table]:
    """By name. With `dags`, as the checks of those DAGs tell it."""
    now = now or datetime.now(UTC)
    waivers: dict[str, list[Waiver]] = {}
    for waiver in _waivers.in_force(store):
        if dags is None or waiver.dag_id in (None, *dags):
            waivers.setdefault(waiver.suite, []).append(waiver)
    found = _facts.gather(store, dags, now, only)
    return [
        _table(found[suite, dataset], [one for one in waivers.get(suite, []) if one.dataset in (None, dataset)], now)
        for suite, dataset in sorted(found)
    ]


def _table(facts: Facts, waivers: list[Waiver], now: datetime) -> Table:
    first_ran = min(facts.first_ran[entry.id] for entry in facts.newest)
    newest = min(facts.newest, key=lambda entry: (STATES.index(of_check(entry, waivers, now)), -entry.id))
    dag_ids = facts.dag_ids | {entry.dag_id for entry in facts.undone}
    waivers = [waiver for waiver in waivers if waiver.dag_id in (None, *dag_ids)]
    concerns, interval = list(_concerns(facts, waivers, now)), _interval(facts)
    # A rerun brings no new data, so it does not make a table punctual.
    if interval and now - first_ran > interval + max(interval / 2, _LEAST_DELAY):
        concerns.append(Concern("overdue", newest))
    concerns.sort(key=lambda concern: CONCERNS.index(concern.kind))
    calm = "publishing" if newest.awaits_publish else newest.verdict
    state = concerns[0].kind if concerns else "waived" if waivers else calm
    return Table(
        suite=newest.suite,
        dataset=newest.dataset,
        state=state,
        concerns=concerns,
        newest=newest,
        publishing=[one for one in facts.undone if one.awaits_publish and not (one.error or one.id in facts.held_by)],
        recent=sorted(sorted(facts.recent), key=facts.recent.__getitem__),
        last_load=facts.last_load,
        waivers=waivers,
        owners=sorted({owner for entry in facts.newest for owner in entry.owners or []}),
        dag_ids=sorted(filter(None, dag_ids)),
        interval=interval,
        first_ran=first_ran,
    )


def _concerns(facts: Facts, waivers: list[Waiver], now: datetime) -> Iterator[Concern]:
    newest = {entry.id for entry in facts.newest}
    for entry in facts.undone:
        request, held_by = facts.requests.get(entry.id), facts.held_by.get(entry.id, [])
        kind = "unpublished" if held_by else of_check(entry, waivers, now, request)
        is_rejected = request is not None and request.answer == _approvals.REJECTED
        is_settled = is_rejected or is_overtaken(entry, facts.last_load)
        if kind in ("halt", ERROR, "unpublished") and (entry.id in newest or not is_settled):
            yield Concern(kind, entry, request, held_by)
    load = facts.last_load
    for entry in facts.newest:
        is_older = load and load.checked_for < entry.at and load.at > entry.ran_at and load.target == entry.target
        # A task never replaces a later run's rows with older ones.
        if is_older and not (entry.is_undone or entry.dag_id) and _overwrote_for(entry, load):
            yield Concern("unpublished", entry, overwritten_by=load)
        if entry.verdict != "halt" and has_open_incident(entry, waivers):
            yield Concern("incident", entry)


def of_check(entry: Entry, waivers: Sequence[Waiver], now: datetime, request: Request | None = None) -> str:
    """The state that this check alone would give its table."""
    if entry.verdict in ("halt", ERROR):
        return entry.verdict
    began = (request and request.at) or entry.ran_at
    if entry.awaits_publish and (entry.error or now - began > _PUBLISHING):
        return "unpublished"
    if has_open_incident(entry, waivers):
        return "incident"
    return "publishing" if entry.awaits_publish else entry.verdict


def of_check_in(table: Table, entry: Entry, now: datetime) -> str:
    """As `of_check`, with what the table knows of approvals and of the tables that load with it."""
    known = (concern.kind for concern in table.concerns if concern.entry.id == entry.id and concern.kind != "overdue")
    is_publishing = any(one.id == entry.id for one in table.publishing)
    return next(known, "publishing" if is_publishing else of_check(entry, table.waivers, now))


def worst_of_last_date(entries: Sequence[Entry]) -> Entry:
    """`entries` has the oldest first. Several gates may check one suite for one date."""
    last = [entry for entry in reversed(entries) if entry.at == entries[-1].at]
    return min(last, key=lambda entry: STATES.index(entry.verdict))


def is_overtaken(entry: Entry, last_load: Event | None) -> bool:
    """Whether its gate has overwritten the target with later data, so that its own rows are no longer wanted."""
    return _overwrote_for(entry, last_load) and last_load is not None and last_load.checked_for > entry.at


def _overwrote_for(entry: Entry, load: Event | None) -> bool:
    if load is None or load.mode != "overwrite":
        return False
    return load.key.rpartition("/")[0] == entry.check_key.rpartition("/")[0]  # a key ends in its date


def has_open_incident(entry: Entry, waivers: Sequence[Waiver]) -> bool:
    if not entry.incidents or entry.acceptance:
        return False
    return entry.incidents > sum(Point(*entry.counts[rule]).incident for rule in _waived(entry, waivers))


def _waived(entry: Entry, waivers: Sequence[Waiver]) -> set[str]:
    covering = (waiver for waiver in waivers if waiver.covers(entry.dataset, entry.dag_id, entry.at))
    return {waiver.rule for waiver in covering if waiver.rule in entry.counts}


def _interval(facts: Facts) -> timedelta | None:
    """The longest usual pause, such as a weekend. Dates tell it, because a backfill runs its days at once."""
    dates = sorted(set(facts.recent.values()))
    return sorted(b - a for a, b in pairwise(dates))[-2] if len(dates) >= _LEAST_DATES else None


def causes(table: Table, concern: Concern, entry: Entry) -> list[str]:
    """`entry` is the concern's, with its report. They hold no row values."""
    if concern.kind == "overdue" and table.interval:
        usual, last = span(table.interval), _display.time(table.first_ran)
        return [f"Its checks are usually at most {usual} apart. The last new data was checked on {last}"]
    if load := concern.overwritten_by:
        return [f"The older data of {_display.date(load.checked_for)} has overwritten it. Run this check again"]
    if concern.held_by:
        return [f"It loads with {', '.join(other.name for other in concern.held_by)}, which halted"]
    if concern.kind in ("unpublished", ERROR):
        return [entry.error or "The check did not halt, but its publish has not finished"]
    report = entry.report
    if concern.kind == "incident":
        waived = _waived(entry, table.waivers)
        return replace(report, rules=[rule for rule in report.rules if rule.name not in waived]).incidents()
    return report.causes("halt")
