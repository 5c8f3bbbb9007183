"""Keeps mode overwrite_partitions from removing the late rows that one batch has put in another's partition."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from airflow_dq._core.errors import JobError
from airflow_dq._core.messages import amount
from airflow_dq._engine.bind.table import Table
from airflow_dq._job.holdings import Holder
from airflow_dq._storage import matching
from airflow_dq._storage.write import regions
from airflow_dq._storage.write.batches import Mode, Write
from airflow_dq._storage.write.partitions import Key
from airflow_dq._storage.write.regions import Region

_OVERWRITES_SEARCHED = 400


def refuse_to_remove(holder: Holder, source: Table, key: list[str]) -> None:
    """For a write that is prepared. A batch may restate the very partitions of another."""
    target, write = holder.target, holder.write
    own = target.region
    if write.mode is not Mode.OVERWRITE_PARTITIONS or write.partitions or not (own and target.replaced.rows):
        return
    shared = {
        part: 1
        for part, region in last_writers(holder, own).items()
        if region.batch != own.batch and region.rows.keys() != own.rows.keys()
    }
    old, lost = compared(holder, replace(own, rows=shared), source, key) if shared else (0, 0)
    if lost * 2 > old:
        raise JobError(
            f"Nothing was written: this batch would replace {amount(lost, 'row')} of another batch in "
            f"{write.location}, as when rows come late. State what it replaces with partitions (--partition), and "
            "drop late rows with a rule. To keep them, use mode append or merge. If the batch restates those rows, "
            "give the suite a key by which to know them."
        )


def write_for_rerun(holder: Holder, source: Table, key: list[str], is_unchanged: bool) -> Write:
    """A replay may have moved another batch's rows into this one's partitions. They stay, or the rerun is refused."""
    write, loads, load = holder.write, holder.loads, holder.load(holder.write.batch)
    if write.mode is not Mode.OVERWRITE_PARTITIONS or not load or load.overwrite is None:
        return write
    if load.replays == loads.state.replays:
        return write
    own, *later = map(Region.from_stored, loads.overwrites(load.overwrite))
    left = reduce(Region.without, later, own)
    lost = compared(holder, left, source, key)[1] if own.fields and left.rows else 0
    if not lost:
        return write
    if is_unchanged and left == own:
        return replace(
            write, mode=Mode.APPEND, partition_by=write.partition_by or list(write.partitions), partitions={}
        )
    raise JobError(
        f"Nothing was written: a replay has moved {amount(lost, 'row')} of other batches into the partitions of "
        f"batch '{write.batch}', and this rerun would remove them. Add them to its source, or publish it under a new "
        "batch_id (--batch) with stated partitions to remove them."
    )


def last_writers(holder: Holder, own: Region) -> dict[Key, Region]:
    """For each of its partitions that was overwritten lately, what the last such write replaced."""
    loads = holder.loads
    recent = map(Region.from_stored, loads.overwrites(max(loads.state.overwrites - _OVERWRITES_SEARCHED, 0)))
    return {part: region for region in recent if region.has_kind_of(own) for part in region.rows if part in own.rows}


def compared(holder: Holder, region: Region, source: Table, key: list[str]) -> tuple[int, int]:
    """In the region: the number of other batches' rows, and of those that the source lacks."""
    others = holder.target.read_without([holder.write], holder.loads)
    if others is None:
        return 0, 0
    old, new = (rows.frame.where(regions.of_source_rows(region, rows, others) or "FALSE") for rows in (others, source))
    return old.count(), matching.without(replace(source, frame=old), [new], key).count()
