"""Whether a job's change means the same on a table that others have written since its staging was made."""

from __future__ import annotations

from airflow_dq._job.audits.changes import Change, net, plus, sharing
from airflow_dq._storage.stagings.base import Difference, Kind
from airflow_dq._storage.write import partitions
from airflow_dq._storage.write.partitions import PartitionField
from airflow_dq._storage.write.table_rows import has_any


def between(change: Change, theirs: Difference, fields: list[PartitionField]) -> str | None:
    """What both have written, if that is a conflict. `fields` are the table's partitions."""
    came, went = net(theirs)
    of_others, own = plus(went, came), plus(change.gone, change.new)
    if not (has_any(of_others) and has_any(own)):
        return None
    if change.key and has_any(sharing(own, of_others, change.key)):
        return "rows with the same keys"
    kind = change.difference.kind
    if (kind is Kind.APPEND and change.gone is None) or (kind is not Kind.OVERWRITE and change.key):
        return None
    if not fields:
        return "the table"
    is_shared = partitions.count(own, fields).keys() & partitions.count(of_others, fields).keys()
    return "the same partitions" if is_shared else None
