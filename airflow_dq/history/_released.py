"""What release 0.1 kept of a gate's loads only in the history. A target takes it over with its next load."""

from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from airflow_dq._core.jobs import CheckJob, Destination
from airflow_dq._core.plan import is_private
from airflow_dq._core.slices import ReleasedSlice, Slice
from airflow_dq.history._schema import CHECKS, SLICES
from airflow_dq.history._store import HistoryStore

_MOST_SLICES = 1000  # as many batches as a ledger of that release remembers


def slices(store: HistoryStore, job: CheckJob) -> list[ReleasedSlice]:
    """The newest first."""
    series = [SLICES.c.suite == job.plan.suite, SLICES.c.dataset == job.plan.dataset, SLICES.c.publishes]
    query = sa.select(SLICES, CHECKS.c.rows).outerjoin(CHECKS, CHECKS.c.id == SLICES.c.check_id)
    query = query.where(*series, SLICES.c.state == "done").order_by(SLICES.c.id.desc()).limit(_MOST_SLICES)
    with store.transaction() as connection:
        found = connection.execute(query).all()
    is_whole = len(found) < _MOST_SLICES
    return [
        ReleasedSlice(one.batch, one.column, Slice(one.kind, one.after, one.up_to), one.rows if is_whole else None)
        for one in found
    ]


def forget_private_marks(store: HistoryStore, job: CheckJob) -> None:
    """After a publish, with which the target has taken them over."""
    column = job.source.incremental
    if isinstance(column, str) and is_private(column, job.plan.private):
        series = [SLICES.c.suite == job.plan.suite, SLICES.c.dataset == job.plan.dataset, SLICES.c.publishes]
        with store.transaction() as connection:
            removed = connection.execute(sa.delete(SLICES).where(*series, SLICES.c.column == column.lower())).rowcount
        if removed:
            store.compact()


def with_batches(store: HistoryStore, job: CheckJob, to: Destination) -> Destination:
    """With the batches that were last read from the same source, up to this run's date and after it."""
    if to.batch or not to.run or job.source.incremental:
        return to
    same: dict[str, Any] = {
        "suite": job.plan.suite,
        "dataset": job.plan.dataset,
        "source": str(job.source),
        "target": str(to.target),
    }
    entries = [*store.entries(last=1, **same), *store.entries(last=2, before=to.run.at, **same)]
    return replace(to, run=replace(to.run, earlier_batches=[entry.batch for entry in entries if entry.batch]))
