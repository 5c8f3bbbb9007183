"""Keeps which rows of an incremental source each check without a target has judged. A gate's marks are in its target.

Slices follow each other without gaps. Only the last can be halted.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import CheckJob
from airflow_dq._core.plan import Plan
from airflow_dq._core.slices import FILES, Claim, Slice
from airflow_dq.history._entries import Origin
from airflow_dq.history._schema import SLICES
from airflow_dq.history._store import HistoryStore

_HALTED, _DONE = "halted", "done"


def claim(store: HistoryStore, job: CheckJob, origin: Origin) -> Claim:
    with store.transaction() as connection:
        return _claim(connection, job, origin)


def _series(job: CheckJob) -> dict[str, Any]:
    return {"suite": job.plan.suite, "dataset": job.plan.dataset, "publishes": False}


def _claim(connection: sa.engine.Connection, job: CheckJob, origin: Origin) -> Claim:
    series = sa.select(SLICES).where(*(SLICES.c[name] == value for name, value in _series(job).items()))
    place = _place(job)
    # Release 0.1 noted no place.
    series = series.where(sa.or_(SLICES.c.place == place, SLICES.c.place.is_(None)))
    stored = series.order_by(SLICES.c.id.desc()).limit(1)
    own = connection.execute(stored.where(SLICES.c.batch == origin.batch)).first() if origin.batch else None
    own = own or connection.execute(stored.where(SLICES.c.key == origin.key)).first()
    last = own or connection.execute(stored.where(SLICES.c.state != _HALTED)).first()
    if last is None or last.column != str(job.source.incremental).lower():
        return Claim(Slice(is_open=True))
    if own:
        again = _slice_of(own)
        return Claim(replace(again, is_open=True, is_rerun=True) if again.is_hidden else again, own.id)
    if origin.at < last.at <= datetime.now(UTC):  # later checks have judged whatever rows this one could have had
        return Claim(Slice())
    judged = connection.execute(series.where(SLICES.c.state != _HALTED, SLICES.c.kind == FILES).order_by(SLICES.c.id))
    files = {path: stamp for one in judged for path, stamp in one.details["files"].items()}
    before = _slice_of(last)
    return Claim(
        Slice(last.kind, last.up_to, is_open=True, files=files, notes=before.notes, is_hidden=before.is_hidden)
    )


def _slice_of(stored: Any) -> Slice:
    return Slice(stored.kind, stored.after, stored.up_to, **(stored.details or {}))


def _columns_of(found: Slice) -> dict[str, Any]:
    details = {name: getattr(found, name) for name in ("includes_after", "files", "notes", "is_hidden")}
    return {"kind": found.kind, "after": found.after, "up_to": found.up_to, "details": details}


def forget_marks(store: HistoryStore, plan: Plan) -> bool:
    """Hide the marks and paths that have become private. Return whether there were any."""
    query = sa.select(SLICES).where(SLICES.c.suite == plan.suite, sa.not_(SLICES.c.publishes))
    with store.transaction() as connection:
        found = [(one.id, _slice_of(one), one.column) for one in connection.execute(query)]
    changed = {number: hidden for number, one, column in found if (hidden := one.hidden(column, plan.private)) != one}
    if changed:
        with store.transaction() as connection:
            for number, hidden in changed.items():
                connection.execute(sa.update(SLICES).where(SLICES.c.id == number).values(_columns_of(hidden)))
    return bool(changed)


def _place(job: CheckJob) -> str:
    """One environment's check must not move the mark of another's."""
    source = job.source
    return hashlib.sha256(
        json.dumps([source.address, *map(source.options.get, ("dbtable", "query")), source.where]).encode()
    ).hexdigest()


@contextmanager
def _alone(store: HistoryStore) -> Iterator[sa.engine.Connection]:
    with store.transaction() as connection:
        connection.exec_driver_sql("BEGIN IMMEDIATE" if store.file else "LOCK TABLE dq_slices IN EXCLUSIVE MODE")
        yield connection


def keep(store: HistoryStore, job: CheckJob, origin: Origin, claimed: Claim, entry: int, has_halted: bool) -> None:
    """`job` has the slice that was judged. A new one takes over the rows of one that halted."""
    state = _HALTED if has_halted else _DONE
    judged, series = job.source.slice, {**_series(job), "place": _place(job)}
    assert judged is not None
    with _alone(store) as connection:
        if _claim(connection, job, origin) != claimed:
            raise JobError("incremental: another check took some of these rows meanwhile. Run this one again.")
        if claimed.own:
            moved_on = sa.case((SLICES.c.state == _HALTED, state), else_=SLICES.c.state)
            connection.execute(
                sa.update(SLICES).where(SLICES.c.id == claimed.own).values(check_id=entry, state=moved_on)
            )
        elif claimed.slice.is_open:
            halted = [SLICES.c[name] == value for name, value in {**series, "state": _HALTED}.items()]
            connection.execute(sa.delete(SLICES).where(*halted))
            values = {**series, "key": origin.key, "at": origin.at, "batch": origin.batch, "check_id": entry}
            values |= {"column": str(job.source.incremental).lower(), "state": state}
            values |= _columns_of(judged.hidden(values["column"], job.plan.private))
            connection.execute(sa.insert(SLICES).values(values))


def finish(store: HistoryStore, entry: int) -> None:
    """After the approval of a halt."""
    with store.transaction() as connection:
        own = [SLICES.c.check_id == entry, sa.not_(SLICES.c.publishes)]
        connection.execute(sa.update(SLICES).where(*own).values(state=_DONE))
