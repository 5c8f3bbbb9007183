"""Closes the halts, errors and unfinished publishes whose rows a later check of the same task has dealt with.

Without that, a halted batch stays open when the next one passes: its rows are still missing.
"""

from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from airflow_dq._core.report import ERROR
from airflow_dq.history import _events
from airflow_dq.history._entries import BACKFILLED, SCHEDULED_RUNS, Entry
from airflow_dq.history._schema import CHECKS, EVENTS
from airflow_dq.history._store import HistoryStore

IS_UNDONE = sa.or_(CHECKS.c.verdict.in_(["halt", ERROR]), CHECKS.c.awaits_publish)
_DAY = timedelta(days=1)


def by(store: HistoryStore, entry: Entry, takes_all: bool) -> None:
    """`entry` has passed, and published if it has a target. `takes_all` if it leaves nothing to earlier batches."""
    if not (entry.rows or takes_all):  # an empty batch stands for no other
        return
    own = [CHECKS.c[name] == getattr(entry, name) for name in ("suite", "dataset", "dag_id", "task_id", "map_index")]
    own += [CHECKS.c.id != entry.id, CHECKS.c.ran_at <= entry.ran_at, CHECKS.c.verdict != BACKFILLED]
    with store.transaction() as connection:
        undone = sa.select(CHECKS.c.id).where(*own, IS_UNDONE, CHECKS.c.superseded_by.is_(None))
        if connection.execute(undone.limit(1)).first():
            is_covered = CHECKS.c.at <= entry.at if takes_all else _has_same_rows(connection, entry, own)
            covered = connection.execute(undone.where(is_covered)).scalars().all()
            mark = sa.update(CHECKS).where(CHECKS.c.id == sa.bindparam("check")).values(superseded_by=entry.id)
            if covered:
                connection.execute(mark, [{"check": number} for number in covered])


def is_left_behind(store: HistoryStore, check: int) -> bool:
    """Whether an earlier try halted, none has published, and a later date of its DAG has been loaded."""
    if not (entry := store.entry(check, reports=False)):
        return False
    events = _events.of(store, entry)
    if not any(one.verdict == "halt" for one in events) or any(one.target_written for one in events):
        return False
    same = [EVENTS.c[name] == getattr(entry, name) for name in ("suite", "dataset", "dag_id")]
    later = sa.select(EVENTS.c.id).where(*same, EVENTS.c.checked_for > entry.at, _events.is_load())
    with store.transaction() as connection:
        return connection.execute(later.limit(1)).first() is not None


def _has_same_rows(connection: sa.engine.Connection, entry: Entry, own: list[Any]) -> Any:
    """A stated batch says so. Otherwise the source does, unless every batch comes from the same place."""
    is_unnamed, ways = CHECKS.c.batch.is_(None), [CHECKS.c.batch == entry.batch if entry.batch else sa.false()]
    last_good = sa.select(CHECKS.c.source).where(*own, ~IS_UNDONE).order_by(CHECKS.c.ran_at.desc()).limit(1)
    if entry.source and connection.scalar(last_good) not in (None, entry.source):
        ways.append(is_unnamed & (CHECKS.c.source == entry.source))
    if entry.run_id and entry.is_by_hand:
        is_same_source = (CHECKS.c.source == entry.source) | CHECKS.c.source.is_(None)  # an error names none
        ways.append(is_unnamed & is_same_source & _is_of_its_period(connection, entry, own))
    return sa.or_(*ways)


def _is_of_its_period(connection: sa.engine.Connection, entry: Entry, own: list[Any]) -> Any:
    """A run that is triggered by hand stands for the last scheduled one, and for the tries by hand since."""
    is_scheduled = sa.or_(*(CHECKS.c.run_id.startswith(prefix, autoescape=True) for prefix in SCHEDULED_RUNS))
    newest = sa.select(CHECKS.c.at).where(*own, is_scheduled, CHECKS.c.at <= entry.at).order_by(CHECKS.c.at.desc())
    start = connection.scalar(newest.limit(1))
    is_near = CHECKS.c.at > entry.at - _DAY
    if start:  # a weekly run may be repaired days later
        is_near = (CHECKS.c.at >= start) & (is_near | (CHECKS.c.ran_at <= entry.at))
    return is_near & (CHECKS.c.at <= entry.at)
