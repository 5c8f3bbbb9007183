"""A table's types cannot change, so it gets no column for a field of JSON until a value shows the field's type."""

from __future__ import annotations

from pyspark.sql import DataFrame, types

from airflow_dq._core import fragments, sql
from airflow_dq._core.plan import is_among
from airflow_dq._engine.bind.columns import TEXT, Names
from airflow_dq._storage.ledger.state import State
from airflow_dq._storage.write.batches import Write

_ANY = "*"  # the table was made without any row, perhaps from a schema that names only some fields


def left_out(rows: DataFrame, count: int, write: Write, table: types.StructType, state: State) -> list[str]:
    """The fields that the table lacks and that are only NULL. The state notes those that it may get later."""
    known = Names(table)
    new = [column for column in rows.schema if not known.get(column.name)]
    untyped = _only_null(rows, [c.name for c in new if isinstance(c.dataType, TEXT)], write) if count else []
    if not table.fields:
        state.awaited = untyped if count else [_ANY]
    elif count and _ANY in state.awaited:
        state.awaited = [column.name for column in new]
    state.awaited = [name for name in state.awaited if not known.get(name)]
    return untyped if len(untyped) < len(rows.columns) else []


def _only_null(rows: DataFrame, names: list[str], write: Write) -> list[str]:
    stated = [*write.declared, *write.declared_text, *write.partition_by, *write.partitions]
    if merge := write.merge:
        stated += [*merge.key, *filter(None, [merge.order]), *fragments.names(merge.delete_when or "FALSE")]
    names = [name for name in names if not is_among(name, stated)]
    counts = [f"count({sql.name(name)}) AS n{number}" for number, name in enumerate(names)]
    return [name for name, values in zip(names, rows.selectExpr(*counts).collect()[0]) if not values] if names else []
