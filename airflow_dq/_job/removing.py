"""Removes rows from a quarantine in one commit. A purge and a gate's retention differ only in which rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from pyspark.sql import DataFrame

from airflow_dq._core import sql
from airflow_dq._core.jobs import Quarantined, Removed
from airflow_dq._engine import backends
from airflow_dq._job import corrections
from airflow_dq._storage.ledger import removals
from airflow_dq._storage.ledger.loads import Loads
from airflow_dq._storage.ledger.removals import Purge
from airflow_dq._storage.read import quarantines
from airflow_dq._storage.write import removal
from airflow_dq._storage.write.base import Target
from airflow_dq._storage.write.batches import BATCH_COLUMNS, Write, short_hash
from airflow_dq._storage.write.removal import GOES, Loss, Removal
from airflow_dq._storage.write.writer import Writer

Mark = Callable[[DataFrame], DataFrame]  # as in `Removal`


def rows_in(target: Target, write: Write, loads: Loads) -> DataFrame | None:
    table = target.read_without([], loads)
    return quarantines.confirmed(table, write.location).frame if table else None


def losses_of(marked: DataFrame) -> list[Loss]:
    counted = backends.aggregate(marked, BATCH_COLUMNS, [f"count_if({GOES}) AS going", "count(*) AS n"])
    return [Loss(*found) for found in counted.collect() if found["going"]]


def by_suite(losses: list[Loss]) -> dict[str, int]:
    rows: Counter[str] = Counter()
    for loss in losses:
        rows[loss.suite or ""] += loss.rows
    return dict(sorted(rows.items()))


def remove(
    writer: Writer, rows: DataFrame | None, mark: Mark, losses: list[Loss], purge: Purge | None = None
) -> Removed:
    """The writer has the lock, and `rows` were read under it. `losses` counts those that `mark` chooses."""
    lock, loads = writer.lock(), writer.lock().loads
    marked = mark(rows) if losses and rows is not None else None
    lost = {(loss.suite, loss.batch): loss.rows for loss in losses if loss.suite and loss.batch}
    account = removals.account_of(lost, purge and replace(purge, rows=by_suite(losses)))
    changed = list(dict.fromkeys([*lost, *((suite, batch) for suite, batch in lock.state.untold)]))
    left = _sizes(rows if marked is None else marked.where(f"NOT {GOES}"), changed)
    if losses:
        assert rows is not None and marked is not None, "some rows were marked"
        _note_what_stays(loads, marked, losses)
        writer.remove(Removal(rows, mark, losses, account))
    else:
        removals.note(loads, account)
    lock.state.untold = []
    lock.save()
    sizes: dict[str, dict[str, Quarantined]] = {}
    for (suite, batch), removed in zip(changed, removals.counts(loads, changed)):
        sizes.setdefault(suite, {})[batch] = replace(left.get((suite, batch), Quarantined(0, {})), removed=removed)
    return Removed(by_suite(losses), sizes)


def _sizes(rows: DataFrame | None, batches: list[tuple[str, str]]) -> dict[tuple[str, str], Quarantined]:
    if rows is None or not batches:
        return {}
    chosen = rows.where(sql.is_true(removal.rows_of([Loss(*name, 0, 0) for name in batches])))
    return {(one.suite, one.batch): Quarantined(one.rows, one.rules) for one in quarantines.summarize(chosen)}


def _note_what_stays(loads: Loads, marked: DataFrame, losses: list[Loss]) -> None:
    """So that no rerun takes the removal for a correction."""
    for loss in losses:
        if loss.is_whole or not (loss.suite and loss.batch):
            continue
        batch_hash = short_hash(loss.suite, loss.batch)
        rows = quarantines.restored(marked.where(sql.is_true(removal.rows_of([loss]))))
        staying, (dropped,) = rows.where(f"NOT {GOES}"), loads.dropped([batch_hash])
        if dropped and (record := corrections.before_removal(dropped, rows, staying)):
            loads.note_dropped(batch_hash, record)
