"""Stops a load whose repair spells a key in a new way, while the target has that key in the old one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from airflow_dq._core.errors import JobError
from airflow_dq._core.messages import amount
from airflow_dq._core.plan import RepairPlan
from airflow_dq._engine.bind.table import Table
from airflow_dq._job import repairing
from airflow_dq._job.holdings import Holder
from airflow_dq._storage import matching
from airflow_dq._storage.write.batches import Write


def refuse_second_spelling(
    target: Holder, writes: list[Write], source: Table, repairs: Sequence[RepairPlan], key: list[str]
) -> None:
    """For a merge, or rules that look for the key in the target. The rows of these `writes` are replaced."""
    current, *earlier = repairing.used_versions(target, repairs, source, key)
    if not (earlier and (stored := target.target.read_without(writes, target.loads))):
        return
    todays = repairing.applied(current, source).frame
    for version in earlier:
        before = repairing.applied(version, source)
        respelt = replace(before, frame=matching.split(before, todays, key)[1])
        if count := matching.split(respelt, stored.frame, key)[0].count():
            raise JobError(
                f"Nothing was written: the repair of the key ({', '.join(key)}) has changed, and "
                f"{target.write.location} has the key of {amount(count, 'row')} as it was before. It would get that "
                "key twice. Update its keys with the same repair first, or load it anew."
            )
