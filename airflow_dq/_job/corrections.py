"""Finds out whether someone has corrected a batch's quarantined rows, which a rerun would then discard."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError
from airflow_dq._core.messages import amount
from airflow_dq._core.plan import RepairPlan
from airflow_dq._engine.backends.file_io import replace_columns
from airflow_dq._engine.bind.columns import Names
from airflow_dq._engine.bind.table import Table
from airflow_dq._engine.scan import fingerprint
from airflow_dq._job import repairing
from airflow_dq._job.holdings import Holder
from airflow_dq._storage import matching
from airflow_dq._storage.columns import as_text, casts
from airflow_dq._storage.ledger.loads import Dropped


def before_removal(dropped: Dropped, rows: DataFrame, staying: DataFrame) -> Dropped | None:
    """The record under which a batch may have all its rows or those that stay. None if someone has changed them."""
    now = _known_fingerprint(rows, dropped)
    return None if now is None else replace(dropped, fingerprints=[now, *_fingerprints(staying, dropped)])


def _known_fingerprint(rows: DataFrame, dropped: Dropped) -> str | None:
    return next((found for found in _fingerprints(rows, dropped) if found in dropped.fingerprints), None)


def _fingerprints(rows: DataFrame, dropped: Dropped) -> Iterator[str]:
    """Of quarantined rows. The first is what the publish that dropped them computed.

    A JSON folder loses a nested field with the last row that has it. Where the record has no shape to restore, a
    second fingerprint leaves out the fields without a value.
    """
    stored = Names(rows.schema)
    found = {name: column for name in dropped.columns if (column := stored.get(name))}
    if not found:
        yield ""
        return
    rows = rows.selectExpr(*(f"{_as_dropped(one, name, dropped)} AS {sql.name(name)}" for name, one in found.items()))
    yield "{}:{}".format(*fingerprint.of(rows))
    if private := [name for name, shape in dropped.shapes.items() if shape is None and name in found]:
        as_json = replace_columns(
            rows, {name: as_text.encode(sql.name(name), found[name].dataType) for name in private}
        )
        yield "{}:{}".format(*fingerprint.of(as_json))


def _as_dropped(column: types.StructField, name: str, dropped: Dropped) -> str:
    value, kind, stored_kind = sql.name(column.name), dropped.columns[name], column.dataType.simpleString()
    if shape := dropped.shapes.get(name):
        return casts.cast(value, column.dataType, types.StructField.fromJson(shape).dataType, None).value
    return value if stored_kind == kind or "<" in kind + stored_kind else f"try_cast({value} AS {kind})"


def refuse_to_discard(
    quarantine: Holder, batch: str, target: Holder | None, source: Table, repairs: Sequence[RepairPlan]
) -> None:
    """A correction is safe once the source has it too."""
    dropped = quarantine.dropped(batch)
    if dropped is None:
        return
    held = quarantine.rows_of(batch)
    count = 0
    if held is not None and _known_fingerprint(held, dropped) is None:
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
