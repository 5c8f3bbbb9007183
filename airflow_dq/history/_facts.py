"""Fetches what decides the state of each table. The queries' cost grows with the tables, and not with their checks."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from airflow_dq._core.report import ERROR
from airflow_dq.history import _events
from airflow_dq.history._approvals import Request
from airflow_dq.history._entries import BACKFILLED, Entry
from airflow_dq.history._events import Event
from airflow_dq.history._schema import APPROVALS, CHECKS, EVENTS
from airflow_dq.history._store import ENTRY_COLUMNS, HistoryStore, of_dags

RECENT = timedelta(days=7)  # for how long a halt stays open, once later data has come
_DATES = 30
_AT_ONCE = 5_000  # ids in one query
Name = tuple[str, str]  # a suite and a dataset
# A state needs a check's counts only if it has an incident, and they are most of an entry.
_COLUMNS = {column.name: column for column in ENTRY_COLUMNS} | {
    "counts": sa.case((CHECKS.c.incidents > 0, CHECKS.c.counts))
}


@dataclass
class Facts:
    """Of one suite on one dataset."""

    recent: dict[int, datetime] = field(default_factory=dict)  # the dates of the last checks, by their ids
    dag_ids: set[str | None] = field(default_factory=set)  # of those
    newest: list[Entry] = field(default_factory=list)  # the checks of the newest date
    first_ran: dict[int, datetime] = field(default_factory=dict)  # when each of those had its first try
    undone: list[Entry] = field(default_factory=list)  # recent halts, errors and unfinished publishes
    held_by: dict[int, list[Entry]] = field(default_factory=dict)  # the halted tables that a check loads with
    requests: dict[int, Request] = field(default_factory=dict)  # by the check
    last_load: Event | None = None


def gather(
    store: HistoryStore, dags: Collection[str | None] | None, now: datetime, only: Name | None = None
) -> dict[Name, Facts]:
    found: dict[Name, Facts] = defaultdict(Facts)
    with store.transaction() as connection:
        tables, superseded = _tables(only), set()
        for suite, dataset, number, at, dag_id, superseded_by in connection.execute(_recent(tables, dags)):
            facts = found[suite, dataset]
            facts.recent[number] = at
            facts.dag_ids.add(dag_id)
            if superseded_by:
                superseded.add(number)
        for chosen in _in_parts([number for facts in found.values() for number in _latest(facts, superseded, now)]):
            _add_newest(connection, found, chosen)
        for facts in found.values():
            facts.newest = _of_newest_date(facts.newest, now)
        _add_undone(connection, found, dags, now, only)
        for row in connection.execute(_last_loads(tables, dags)):
            found[row.suite, row.dataset].last_load = Event(**row._mapping)
    return {name: facts for name, facts in found.items() if facts.newest}  # else its first check came a moment ago


def brief_entries(store: HistoryStore, ids: list[int]) -> dict[int, Entry]:
    """With enough to tell each one's state."""
    with store.transaction() as connection:
        return {entry.id: entry for some in _in_parts(ids) for entry in _entries(connection, CHECKS.c.id.in_(some))}


def _tables(only: Name | None) -> Any:
    """DISTINCT would read every check. This hops through the index from one table to the next."""
    if only:
        return sa.select(sa.literal(only[0]).label("suite"), sa.literal(only[1]).label("dataset")).subquery()
    later = CHECKS.alias()
    first = sa.select(later.c.id).order_by(later.c.suite, later.c.dataset).limit(1)
    names = sa.select(CHECKS.c.suite, CHECKS.c.dataset)
    tables = names.where(CHECKS.c.id == first.scalar_subquery()).cte("tables", recursive=True)
    following = first.where(sa.tuple_(later.c.suite, later.c.dataset) > sa.tuple_(tables.c.suite, tables.c.dataset))
    is_next = CHECKS.c.id == following.correlate(tables).scalar_subquery()
    return tables.union_all(names.select_from(tables).join(CHECKS, is_next))


def _of_table(rows: Any, tables: Any, dags: Collection[str | None] | None) -> list[Any]:
    return [rows.c.suite == tables.c.suite, rows.c.dataset == tables.c.dataset, *of_dags(dags, rows)]


def _recent(tables: Any, dags: Collection[str | None] | None) -> Any:
    """Backfilled days count only for a table that has nothing else."""
    inner = CHECKS.alias()
    last = sa.select(inner.c.at).where(*_of_table(inner, tables, dags)).order_by(inner.c.at.desc()).limit(1)
    last, judged = (one.correlate(tables) for one in (last, last.where(inner.c.verdict != BACKFILLED)))
    bounds = sa.select(
        *tables.c,
        judged.scalar_subquery().label("judged"),
        sa.func.coalesce(
            judged.offset(_DATES - 1).scalar_subquery(),
            judged.order_by(None).order_by(inner.c.at).scalar_subquery(),
            last.scalar_subquery(),
        ).label("at"),
    )
    starts = bounds.offset(0).subquery()  # the offset makes PostgreSQL work out each start once
    counts = (CHECKS.c.verdict != BACKFILLED) | starts.c.judged.is_(None)
    is_recent = sa.and_(*_of_table(CHECKS, starts, dags), CHECKS.c.at >= starts.c.at, counts)
    columns = (CHECKS.c[name] for name in ("suite", "dataset", "id", "at", "dag_id", "superseded_by"))
    return sa.select(*columns).select_from(starts).join(CHECKS, is_recent)


def _latest(facts: Facts, superseded: set[int], now: datetime) -> list[int]:
    """The checks of the last date that is past, and any that are dated later."""
    standing = {number: at for number, at in facts.recent.items() if number not in superseded} or facts.recent
    start = max((at for at in standing.values() if at <= now), default=max(standing.values()))
    return [number for number, at in standing.items() if at >= start]


def _of_newest_date(latest: list[Entry], now: datetime) -> list[Entry]:
    """A check that is dated in the future by mistake speaks for its table only until another one runs."""
    past = [entry for entry in latest if entry.at <= now]
    current = past + [entry for entry in latest if all(entry.ran_at > other.ran_at for other in past)]
    newest = max((entry.at for entry in current), default=None)
    return [entry for entry in current if entry.at == newest]


def _add_newest(connection: sa.engine.Connection, found: dict[Name, Facts], checks: list[int]) -> None:
    of_check = [EVENTS.c[name] == CHECKS.c[name] for name in ("suite", "dataset", "key")]
    first_ran = sa.select(sa.func.min(EVENTS.c.at)).where(*of_check).scalar_subquery()
    for first, *columns in connection.execute(sa.select(first_ran, *_COLUMNS.values()).where(CHECKS.c.id.in_(checks))):
        entry = _entry(columns)
        found[entry.suite, entry.dataset].newest.append(entry)
        found[entry.suite, entry.dataset].first_ran[entry.id] = min(first or entry.ran_at, entry.ran_at)


def _add_undone(
    connection: sa.engine.Connection,
    found: dict[Name, Facts],
    dags: Collection[str | None] | None,
    now: datetime,
    only: Name | None,
) -> None:
    """It goes by when checks ran, so a halt in a backfill of last year counts."""
    scope = [*of_dags(dags), *([CHECKS.c.suite == only[0], CHECKS.c.dataset == only[1]] if only else [])]
    is_open = (CHECKS.c.ran_at > now - RECENT) & CHECKS.c.superseded_by.is_(None)
    asked = sa.select(APPROVALS.c.check_id).where(APPROVALS.c.answer.is_(None), APPROVALS.c.until > now)
    ways = [  # each has an index
        is_open & CHECKS.c.verdict.in_(["halt", ERROR]),
        is_open & (CHECKS.c.awaits_publish == sa.true()),
        CHECKS.c.id.in_(asked) & (CHECKS.c.verdict == "halt"),
    ]
    entries = {entry.id: entry for way in ways for entry in _entries(connection, way, *scope)}
    entries |= {entry.id: entry for facts in found.values() for entry in facts.newest if entry.is_undone}
    for entry in sorted(entries.values(), key=lambda entry: (entry.at, entry.id), reverse=True):
        found[entry.suite, entry.dataset].undone.append(entry)
    for chosen in _in_parts([entry.approval for entry in entries.values() if entry.approval]):
        for row in connection.execute(sa.select(APPROVALS).where(APPROVALS.c.id.in_(chosen))).mappings():
            found[row["suite"], row["dataset"]].requests[row["check_id"]] = Request(**row)
    for chosen in _in_parts([entry.id for entry in entries.values() if entry.awaits_publish and entry.task_id]):
        for number, halted in halted_beside(connection, chosen):
            found[entries[number].suite, entries[number].dataset].held_by.setdefault(number, []).append(halted)


def halted_beside(connection: sa.engine.Connection, checks: list[int]) -> list[tuple[int, Entry]]:
    """The tables of one task load as one, so one's halt holds back the others."""
    held = CHECKS.alias()
    same_task = sa.and_(*(held.c[name] == CHECKS.c[name] for name in ("dag_id", "run_id", "task_id", "map_index")))
    query = sa.select(held.c.id.label("held"), *_COLUMNS.values()).select_from(held).join(CHECKS, same_task)
    query = query.where(held.c.id.in_(checks), CHECKS.c.verdict == "halt").order_by(CHECKS.c.id)
    return [(number, _entry(columns)) for number, *columns in connection.execute(query)]


def _last_loads(tables: Any, dags: Collection[str | None] | None) -> Any:
    inner = EVENTS.alias()
    last = sa.select(inner.c.id).where(*_of_table(inner, tables, dags), _events.is_load(inner))
    last = last.order_by(inner.c.id.desc()).limit(1).correlate(tables)
    return sa.select(EVENTS).select_from(tables).join(EVENTS, EVENTS.c.id == last.scalar_subquery())


def _entries(connection: sa.engine.Connection, *conditions: Any) -> list[Entry]:
    return list(map(_entry, connection.execute(sa.select(*_COLUMNS.values()).where(*conditions))))


def _entry(values: Sequence[Any]) -> Entry:
    named = dict(zip(_COLUMNS, values, strict=True))
    return Entry(**{**named, "counts": named["counts"] or {}})


def _in_parts(ids: list[int]) -> Iterator[list[int]]:
    return (ids[start : start + _AT_ONCE] for start in range(0, len(ids), _AT_ONCE))
