"""What became of each check's rows. A rerun replaces the check's entry, and only adds to this log."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from airflow_dq._core.jobs import Destination, Published
from airflow_dq.history import _quarantines
from airflow_dq.history._entries import CHECKED, Entry
from airflow_dq.history._schema import CHECKS, EVENTS
from airflow_dq.history._store import HistoryStore, of_dags

PUBLISHED, FAILED = "published", "failed"
_MOST_OF_A_CHECK = 200


@dataclass(frozen=True)
class Event:
    id: int
    suite: str
    dataset: str
    key: str  # of the check
    kind: str
    verdict: str  # that the check had then
    checked_for: datetime
    at: datetime
    dag_id: str | None
    run_id: str | None
    task_id: str | None
    map_index: int | None
    cause: str | None  # the rules that halted, why a publish failed, or why it left the target as it was
    target: str | None
    quarantine: str | None
    batch: str | None
    mode: str | None
    quarantined_as: str | None
    rows_kept: int | None
    rows_dropped: int | None
    target_written: bool | None


class Holding(NamedTuple):
    """What one target holds of a batch."""

    load: Event  # the batch's last, which another run may have made
    overwritten_by: Event | None
    replayed: int  # rows that have come from the quarantine since


def published(store: HistoryStore, entry: Entry, to: Destination, result: Published, task_id: str | None) -> None:
    places = {name: place and str(place) for name, place in (("target", to.target), ("quarantine", to.quarantine))}
    same = ("batch", "rows_kept", "rows_dropped", "target_written", "quarantined_as")
    values = {name: getattr(result, name) for name in same}
    values |= {"mode": to.effective_mode, "cause": result.remark or None}
    with store.alone() as connection:
        _add(connection, entry, PUBLISHED, task_id, **places, **values)
        _settle(connection, entry, **places, batch=result.batch)


def failed(store: HistoryStore, entry: Entry, cause: str, task_id: str | None) -> None:
    """Unless an earlier try of that task has published these very rows."""
    with store.alone() as connection:
        if not any(one.kind == PUBLISHED and one.task_id == task_id for one in _of_last_try(connection, entry)):
            _add(connection, entry, FAILED, task_id, cause=cause)
            _settle(connection, entry)


def never_published(store: HistoryStore, entries: list[int]) -> None:
    """Their runs have ended, and no publish has reported back."""
    still_waits = CHECKS.c.id.in_(entries), CHECKS.c.awaits_publish, CHECKS.c.error.is_(None)
    with store.transaction() as connection:
        connection.execute(sa.update(CHECKS).where(*still_waits).values(error="The run ended before its publish."))


def _add(connection: sa.engine.Connection, entry: Entry, kind: str, task_id: str | None, **values: Any) -> None:
    values |= {name: getattr(entry, name) for name in ("suite", "dataset", "key", "verdict", "dag_id", "run_id")}
    values |= {"kind": kind, "task_id": task_id, "map_index": entry.map_index, "checked_for": entry.at}
    connection.execute(sa.insert(EVENTS).values(**values, at=datetime.now(UTC)))


def _settle(connection: sa.engine.Connection, entry: Entry, **values: Any) -> None:
    """A check may have several publishers. One's success does not make up for another's failure."""
    failure = next(iter(open_failures(_of_last_try(connection, entry))), None)
    values |= {"awaits_publish": failure is not None, "error": failure and failure.cause}
    connection.execute(sa.update(CHECKS).where(CHECKS.c.id == entry.id).values(values))


def _of_last_try(connection: sa.engine.Connection, entry: Entry) -> list[Event]:
    return since_last_check(_of(connection, entry))


def since_last_check(events: list[Event]) -> list[Event]:
    return events[max((n + 1 for n, event in enumerate(events) if event.kind == CHECKED), default=0) :]


def open_failures(events: list[Event]) -> list[Event]:
    """Of each publishing task, the last try if that failed."""
    return [event for event in {event.task_id: event for event in events}.values() if event.kind == FAILED]


def of(store: HistoryStore, entry: Entry) -> list[Event]:
    """Of all its tries. The oldest first."""
    with store.transaction() as connection:
        return _of(connection, entry)


def _of(connection: sa.engine.Connection, entry: Entry) -> list[Event]:
    return _newest(connection, entry, _MOST_OF_A_CHECK, EVENTS.c.key == entry.check_key)[::-1]


def _newest(connection: sa.engine.Connection, series: Entry, most: int, *conditions: Any) -> list[Event]:
    query = sa.select(EVENTS).where(EVENTS.c.suite == series.suite, EVENTS.c.dataset == series.dataset, *conditions)
    return [Event(**row) for row in connection.execute(query.order_by(EVENTS.c.id.desc()).limit(most)).mappings()]


def loads(store: HistoryStore, entries: list[Entry]) -> dict[str, Event]:
    """The last load of each of these checks of one table, by the check's key."""
    if not entries:
        return {}
    chosen = EVENTS.c.checked_for.between(entries[0].at, entries[-1].at), is_load()
    with store.transaction() as connection:
        return {load.key: load for load in _newest(connection, entries[0], 10 * len(entries), *chosen)[::-1]}


def is_load(events: Any = EVENTS) -> Any:
    return sa.and_(events.c.kind == PUBLISHED, events.c.target_written, events.c.target.is_not(None))


def holdings(store: HistoryStore, entry: Entry, dags: Collection[str | None]) -> list[Holding]:
    """For each target that this check's batch has ever reached."""
    is_own = (EVENTS.c.key == entry.check_key) | (EVENTS.c.batch == entry.batch if entry.batch else sa.false())
    found = []
    with store.transaction() as connection:
        own = _newest(connection, entry, _MOST_OF_A_CHECK, is_load(), is_own, *of_dags(dags, EVENTS))
        for first in {load.target: load for load in reversed(own)}.values():
            later = [is_load(), EVENTS.c.target == first.target, EVENTS.c.id > first.id, *of_dags(dags, EVENTS)]
            again = _newest(connection, entry, 1, *later, EVENTS.c.batch == first.batch) if first.batch else []
            load = again[0] if again else first
            # Any suite may have overwritten it.
            overwrites = sa.select(EVENTS).where(*later, EVENTS.c.id > load.id, EVENTS.c.mode == "overwrite")
            overwrite = connection.execute(overwrites.order_by(EVENTS.c.id).limit(1)).mappings().first()
            found.append(Holding(load, Event(**overwrite) if overwrite else None, _replayed(connection, load)))
    return found


def _replayed(connection: sa.engine.Connection, load: Event) -> int:
    if not (load.quarantine and load.quarantined_as and load.rows_dropped):
        return 0
    others = _quarantines.not_replayed(connection, load.suite, load.quarantine, load.quarantined_as)
    return max(0, load.rows_dropped - others)
