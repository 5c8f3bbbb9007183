"""Keeps which rows of an incremental source each check judged, so that every row belongs to exactly one.

Slices follow each other without gaps. Only the last can be halted or await its publish. Checks that publish have
slices apart from those that do not, so that trying a suite out takes no rows from its gate.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from airflow_dq._core.errors import JobError, SuiteError
from airflow_dq._core.jobs import CheckJob
from airflow_dq._core.measurements import Slice
from airflow_dq.history._entries import Origin
from airflow_dq.history._schema import SLICES
from airflow_dq.history._store import HistoryStore

_HALTED, _AWAITS_PUBLISH, _DONE = "halted", "awaits_publish", "done"


@dataclass(frozen=True)
class Claim:
    """The slice that a check is about to judge."""

    slice: Slice
    own: int | None = None  # the stored slice, if the check has run before


def claim(store: HistoryStore, job: CheckJob, origin: Origin) -> Claim:
    with store.transaction() as connection:
        return _claim(connection, job, origin)


def _series(job: CheckJob) -> dict[str, Any]:
    return {"suite": job.plan.suite, "dataset": job.plan.dataset, "publishes": job.with_fingerprints}


def _claim(connection: sa.engine.Connection, job: CheckJob, origin: Origin) -> Claim:
    stored = sa.select(SLICES).where(*(SLICES.c[name] == value for name, value in _series(job).items()))
    stored = stored.order_by(SLICES.c.id.desc()).limit(1)
    own = connection.execute(stored.where(SLICES.c.batch == origin.batch)).first() if origin.batch else None
    own = own or connection.execute(stored.where(SLICES.c.key == origin.key)).first()
    last = own or connection.execute(stored.where(SLICES.c.state != _HALTED)).first()
    if last is None:
        return Claim(Slice(is_open=True))
    if last.column != str(job.source.incremental).lower():
        raise SuiteError(
            f"incremental: the history's marks of dataset '{last.dataset}' are values of {last.column}. To start "
            "again from the first row by another column, give the suite another dataset."
        )
    if own:
        return Claim(Slice(own.kind, own.after, own.up_to), own.id)
    if last.at > origin.at:  # later checks have judged whatever rows this one could have had
        return Claim(Slice())
    if last.state == _AWAITS_PUBLISH:
        batch = f" as batch '{last.batch}'" if last.batch else ""
        raise JobError(
            f"incremental: the rows of the check for {last.at:%Y-%m-%d %H:%M:%S} UTC have not been published, and the "
            f"next slice follows them. Let that run finish, or run it again{batch}."
        )
    return Claim(Slice(last.kind, last.up_to, is_open=True))


@contextmanager
def _alone(store: HistoryStore) -> Iterator[sa.engine.Connection]:
    with store.transaction() as connection:
        connection.exec_driver_sql("BEGIN IMMEDIATE" if store.file else "LOCK TABLE dq_slices IN EXCLUSIVE MODE")
        yield connection


def keep(store: HistoryStore, job: CheckJob, origin: Origin, claimed: Claim, entry: int, has_halted: bool) -> None:
    """`job` has the slice that was judged. A new one takes over the rows of one that halted."""
    state = _HALTED if has_halted else _AWAITS_PUBLISH if job.with_fingerprints else _DONE
    judged, series = job.source.slice, _series(job)
    assert judged is not None
    with _alone(store) as connection:
        if _claim(connection, job, origin) != claimed:
            raise JobError("incremental: another check took some of these rows meanwhile. Run this one again.")
        if claimed.own:
            # Rows that were published once must not be taken over, whatever a rerun finds.
            moved_on = sa.case((SLICES.c.state == _HALTED, state), else_=SLICES.c.state)
            connection.execute(
                sa.update(SLICES).where(SLICES.c.id == claimed.own).values(check_id=entry, state=moved_on)
            )
        elif claimed.slice.is_open:
            halted = [SLICES.c[name] == value for name, value in {**series, "state": _HALTED}.items()]
            connection.execute(sa.delete(SLICES).where(*halted))
            values = {**series, "key": origin.key, "at": origin.at, "batch": origin.batch, "check_id": entry}
            values |= {"column": str(job.source.incremental).lower(), "state": state}
            connection.execute(
                sa.insert(SLICES).values(**values, kind=judged.kind, after=judged.after, up_to=judged.up_to)
            )


def before_publish(store: HistoryStore, entry: int, judged: Slice, batch: str) -> None:
    """A batch replaces its own rows, so a slice has one batch, and a batch has one slice."""
    with _alone(store) as connection:
        own = connection.execute(sa.select(SLICES).where(SLICES.c.check_id == entry, SLICES.c.publishes)).first()
        if own is None and judged == Slice():
            return
        if own is None or Slice(own.kind, own.after, own.up_to) != judged:
            raise JobError("Nothing was written: a later check has taken over this one's rows.")
        if own.batch not in (None, batch) and own.state != _HALTED:
            raise SuiteError(f"Nothing was written: these rows are batch '{own.batch}'. Publish them under that id.")
        same = [SLICES.c.suite == own.suite, SLICES.c.dataset == own.dataset, SLICES.c.publishes, SLICES.c.id != own.id]
        if connection.execute(sa.select(SLICES.c.id).where(*same, SLICES.c.batch == batch).limit(1)).first():
            raise SuiteError(f"Nothing was written: batch '{batch}' holds earlier rows, which these would replace.")
        state = _DONE if own.state == _DONE else _AWAITS_PUBLISH
        connection.execute(sa.update(SLICES).where(SLICES.c.id == own.id).values(batch=batch, state=state))


def finish(store: HistoryStore, entry: int, publishes: bool) -> None:
    """After a publish, or after the approval of a check that has none."""
    with store.transaction() as connection:
        own = [SLICES.c.check_id == entry, SLICES.c.publishes == publishes]
        connection.execute(sa.update(SLICES).where(*own).values(state=_DONE))
