"""Which of a quarantine's rows belong in the target of a replay: those of its own batches that still count."""

from __future__ import annotations

from dataclasses import dataclass, replace

from pyspark.sql import DataFrame

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import ReplayJob
from airflow_dq._engine.bind.table import Table
from airflow_dq._job.holdings import Holder
from airflow_dq._storage import matching
from airflow_dq._storage.ledger.loads import Dropped, Load, Loads
from airflow_dq._storage.read import quarantines
from airflow_dq._storage.write import regions, writer
from airflow_dq._storage.write.regions import Region


@dataclass(frozen=True)
class Batch:
    id: str  # in the quarantine
    id_in_target: str
    hash: str  # in the target
    dropped: Dropped | None
    load: Load | None

    def own(self, columns: list[str]) -> list[str]:
        """A quarantine has the columns of all its batches. A merge must leave alone those that this one lacked."""
        if self.dropped is None or not self.dropped.merge:
            return columns
        return [name for name in columns if name.lower() in map(str.lower, self.dropped.columns)]


def batches(job: ReplayJob, ids: list[str], target: Holder, quarantine: Holder) -> list[Batch]:
    """Those of these that are the target's, and that the job asks for."""
    records = quarantine.loads.dropped(map(quarantine.hash, ids))
    in_target = [dropped.batch if dropped else batch for batch, dropped in zip(ids, records)]
    hashes = list(map(target.hash, in_target))
    found = map(Batch, ids, in_target, hashes, records, target.loads.loads(hashes))
    own = [batch for batch in found if _is_own(batch, target, quarantine, batch.id in job.batches)]
    for wanted in job.batches:
        if not any(wanted in (batch.id, batch.id_in_target) for batch in own):
            raise JobError(
                f"{job.quarantine} has no rows of suite '{job.plan.suite}' in batch '{wanted}'"
                f"{f' for {job.target}' * (wanted in ids)}. The command airflow-dq quarantine lists its batches."
            )
    return [batch for batch in own if not job.batches or {batch.id, batch.id_in_target} & set(job.batches)]


def _is_own(batch: Batch, target: Holder, quarantine: Holder, is_named: bool) -> bool:
    dropped, state = batch.dropped, target.loads.state
    if dropped is None:  # release 0.1 noted the batch in both ledgers. Its first version had none
        is_anothers = state.inherited_loads and batch.load is None and quarantine.load(batch.id)
        return is_named or not is_anothers or target.holds(batch.id)
    if not dropped.target or state.id in dropped.target or target.loads.entries.address in dropped.target:
        return True
    if batch.load or (not (state.table and state.table in dropped.target) and not target.holds(batch.id_in_target)):
        return False
    if dropped.merge:  # its deletes are in that ledger
        raise writer.left_behind(target.write, dropped.ledger, str(target.loads.entries))
    return True


def stale_and_current(
    batches: list[Batch], target: Table | None, loads: Loads, are_named: bool, key: list[str], rows: Table
) -> tuple[DataFrame, DataFrame]:
    """A row is stale if it was overwritten since, or its key was loaded anew after the table was dropped."""
    is_stale = _is_overwritten(batches, rows, target, loads, are_named)
    stale, current = rows.frame.where(is_stale), rows.frame.where(f"NOT {is_stale}")
    of_dropped_table = [
        batch.id
        for batch in batches
        if batch.dropped and batch.dropped.target and not batch.load and not batch.dropped.merge
    ]
    if not (of_dropped_table and target and key):
        return stale, current
    is_old = quarantines.of_batches(of_dropped_table)
    again, missing = matching.split(replace(rows, frame=current.where(is_old)), target.frame, key)
    return stale.union(again), current.where(f"NOT {is_old}").union(missing)


def _is_overwritten(batches: list[Batch], rows: Table, target: Table | None, loads: Loads, are_named: bool) -> str:
    """SQL for the quarantined rows that a later overwrite would have removed from the target."""
    first = {batch.id: batch.load.overwrites if batch.load else 0 for batch in batches}
    start = min(first.values())
    overwrites = list(enumerate(map(Region.from_stored, loads.overwrites(start)), start))
    whole = [batch.id for batch in batches if batch.load and batch.load.may_be_overwritten and not are_named]
    conditions = []
    for number, region in overwrites:
        earlier = [b.id for b in batches if first[b.id] <= number and b.hash != region.batch and b.id not in whole]
        if earlier and region.rows and region.is_whole_table:
            whole += earlier
        elif earlier and (condition := regions.of_source_rows(region, rows, target)):
            conditions.append(f"{quarantines.of_batches(earlier)} AND {condition}")
    conditions += [quarantines.of_batches(whole)] if whole else []
    return sql.is_true(sql.any_of(conditions))
