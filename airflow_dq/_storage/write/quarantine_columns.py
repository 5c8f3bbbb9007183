"""Fits dropped rows into a quarantine's columns. What does not fit goes to side columns, so no row is refused."""

from __future__ import annotations

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._engine.bind.columns import TEXT, Names, types_in
from airflow_dq._engine.bind.conversions import TextFormat
from airflow_dq._storage.columns import capacities, casts, json_shapes, side_columns
from airflow_dq._storage.columns.casts import Cast
from airflow_dq._storage.columns.side_columns import Original
from airflow_dq._storage.fs import layout

_OWN_COLUMNS = ("_dq_rules", "_dq_suite", "_dq_batch", "_dq_at", "_dq_read_as")
# A store may give these back as another type, or need a table feature for them.
_SAFER_AS_TEXT = (types.ByteType, types.ShortType, types.TimestampNTZType)


def convert(rows: DataFrame, existing: types.StructType | None, format: str) -> DataFrame:
    theirs = Names(existing or types.StructType())
    mains = {
        column.name: main
        for column in rows.schema
        if (main := _main_column(column, theirs.get(column.name), format, is_new_store=not existing))
    }
    losses = casts.count_losses(rows, mains)
    selected, originals = [], []
    for column in rows.schema:
        main = mains.get(column.name)
        if main:
            value = f"IF({main.loses}, NULL, {main.value})" if losses[column.name] else main.value
            selected.append(f"{value} AS {sql.name(column.name)}")
        if not main or losses[column.name]:
            originals.append(_original(column, theirs, format))
            selected.append(f"{originals[-1].saved()} AS {originals[-1].side}")
        elif main.loses != casts.NEVER and _crosses_text(column, theirs.get(column.name), main):
            originals.append(Original(column.name, column.dataType, "converted"))
    if originals:
        selected.append(f"{sql.text(side_columns.mark(originals))} AS {side_columns.COLUMN}")
    return rows.selectExpr(*selected)


def _main_column(
    column: types.StructField, existing: types.StructField | None, format: str, is_new_store: bool
) -> Cast | None:
    """What goes into the column of the same name. None if the quarantine cannot have one."""
    value, kind = sql.name(column.name), column.dataType
    if column.name in _OWN_COLUMNS or side_columns.is_side_column(column.name):
        is_typed = existing and format != "json"
        return Cast(
            casts.cast(value, kind, existing.dataType, TextFormat()).value if is_typed and existing else value,
            casts.NEVER,
        )
    if existing is None:
        if not _can_add(column, format, is_new_store):
            return None
        return Cast(value, capacities.spoils(format, value, kind))
    if format == "json":
        existing = types.StructField(existing.name, json_shapes.beside(kind, existing.dataType, keeps_kinds=True))
    main = casts.to_column(value, kind, existing, None)
    losses = [main.loses, capacities.spoils(format, main.value, existing.dataType)]
    if format in layout.TABLE_FORMATS:
        losses.append(capacities.has_forbidden_null(main.value, existing.dataType))
    return Cast(main.value, casts.any_loss(losses))


def _crosses_text(column: types.StructField, existing: types.StructField | None, main: Cast) -> bool:
    """Whether text became another type, or the reverse. A replay's rules would not treat the two alike."""
    if existing is None or main.value == sql.name(column.name):
        return False
    return isinstance(column.dataType, TEXT) != isinstance(existing.dataType, TEXT)


def _can_add(column: types.StructField, format: str, is_new_store: bool) -> bool:
    if format == "delta":
        if is_new_store:  # which gets column mapping and the table features that it needs
            format = "parquet"
        elif any(isinstance(part, types.TimestampNTZType) for part in types_in(column.dataType)):
            return False
    return capacities.holds_name(format, column.name) and capacities.holds_type(format, column.dataType)


def _original(column: types.StructField, theirs: Names, format: str) -> Original:
    kind = column.dataType
    if capacities.spoils(format, "value", kind) != casts.NEVER and format == "jdbc":
        return Original(column.name, kind, "json")  # which escapes what PostgreSQL's text cannot hold
    as_value = Original(column.name, kind, "value")
    side = theirs.get(as_value.side)
    is_held = (
        format != "json"
        and capacities.holds_type(format, kind)
        and (format == "parquet" or not any(isinstance(part, _SAFER_AS_TEXT) for part in types_in(kind)))
        and (side is None or casts.same(side.dataType, kind))
    )
    return as_value if is_held else Original(column.name, kind, "text")
