"""Finds out whether someone has corrected a batch's quarantined rows, which a rerun would then discard."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import DataFrame

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError
from airflow_dq._core.messages import amount
from airflow_dq._core.plan import RepairPlan
from airflow_dq._engine.bind.columns import Names
from airflow_dq._engine.bind.table import Table
from airflow_dq._engine.scan import fingerprint
from airflow_dq._job import repairing
from airflow_dq._job.holdings import Holder
from airflow_dq._storage import matching
from airflow_dq._storage.ledger.loads import Dropped


def fingerprint_of(rows: DataFrame, dropped: Dropped) -> str:
    """Of quarantined rows, as the publish that dropped them computed it."""
    stored, columns = Names(rows.schema), []
    for name, kind in dropped.columns.items():
        if found := stored.get(name):
            is_as_it_was = found.dataType.simpleString() == kind or "<" in kind + found.dataType.simpleString()
            value = sql.name(found.name) if is_as_it_was else f"try_cast({sql.name(found.name)} AS {kind})"
            columns.append(f"{value} AS {sql.name(name)}")
    return "{}:{}".format(*fingerprint.of(rows.selectExpr(*columns))) if columns else ""


def refuse_to_discard(
    quarantine: Holder, batch: str, target: Holder | None, source: Table, repairs: Sequence[RepairPlan]
) -> None:
    """A correction is safe once the source has it too."""
    dropped = quarantine.dropped(batch)
    if dropped is None:
        return
    held = quarantine.rows_of(batch)
    count = 0
    if held is not None and fingerprint_of(held, dropped) not in dropped.fingerprints:
        count += matching.without(replace(source, frame=held), [source.frame]).count()
    for replay in dropped.corrected_replays:
        if target and (moved := target.rows_of(dropped.batch, replay)) is not None:
            versions = repairing.versions(target, repairs, source)
            as_published = [repairing.applied(version, source).frame for version in versions]
            count += matching.without(replace(source, frame=moved), as_published).count()
    if count:
        raise JobError(
            f"Nothing was written: someone changed {amount(count, 'row')} of batch '{batch}' in "
            f"{quarantine.write.location}, and a rerun would discard that. Make the same correction in the source "
            "first. A replay publishes corrected rows without a rerun."
        )
