"""Refuses a day's own batch that would wipe out the late rows which another day's batch has put in its partition."""

from __future__ import annotations

from dataclasses import replace

from airflow_dq._core.errors import JobError
from airflow_dq._core.messages import amount
from airflow_dq._engine.bind.dataset import Table
from airflow_dq._job.holdings import Holder
from airflow_dq._storage import matching
from airflow_dq._storage.write import regions
from airflow_dq._storage.write.batches import Mode
from airflow_dq._storage.write.regions import Region

_OVERWRITES_SEARCHED = 400


def refuse_to_remove(holder: Holder, source: Table, key: list[str]) -> None:
    """For a write that is prepared. Such rows are few, their batch lies mostly elsewhere, and the source lacks them."""
    target, write, loads = holder.target, holder.write, holder.loads
    own = target.region
    if write.mode is not Mode.OVERWRITE_PARTITIONS or write.partitions or not (own and target.replaced.rows):
        return
    recent = map(Region.from_stored, loads.overwrites(max(loads.state.overwrites - _OVERWRITES_SEARCHED, 0)))
    writers = {key: region for region in recent if region.has_kind_of(own) for key in region.rows if key in own.rows}
    strays = {key: 1 for key, region in writers.items() if region.batch != own.batch and region.rows.keys() - own.rows}
    others = target.read_without([write], loads) if strays else None
    if others is None:
        return
    region = replace(own, rows=strays)
    old, new = (rows.frame.where(regions.of_source_rows(region, rows, others) or "FALSE") for rows in (others, source))
    if (count := old.count()) * 2 < new.count():
        lost = matching.without(replace(source, frame=old), [new], key).count()
        if lost * 2 > count:
            raise JobError(
                f"Nothing was written: another batch has put {amount(lost, 'row')} into a partition of "
                f"{write.location} that this batch would replace, as when rows come late. Add them to this source, "
                "or state partitions (--partition) to remove them."
            )
