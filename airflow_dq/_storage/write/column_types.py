"""Gives rows the columns and types of their target, and never changes a value."""

from __future__ import annotations

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError
from airflow_dq._engine.backends.file_io import replace_columns
from airflow_dq._engine.bind.columns import Names, declared_type, length_of
from airflow_dq._storage.columns import capacities, casts, json_shapes
from airflow_dq._storage.fs import layout
from airflow_dq._storage.write import quarantine_columns
from airflow_dq._storage.write.batches import BATCH_COLUMNS, Write


def changes(
    rows: DataFrame, write: Write, existing: types.StructType | None, format: str | None = None
) -> dict[str, types.DataType]:
    """The new type of each column that needs one: the target's own, or else the declared one."""
    wanted = _wanted(rows, write, existing, _format(write, format))
    # These wait as text while they are staged.
    packed = {c.name: c.dataType for c in rows.schema if not capacities.holds_type("parquet", c.dataType)}
    return {**packed, **{name: column.dataType for name, column in wanted.items()}}


def convert(rows: DataFrame, write: Write, existing: types.StructType | None, format: str | None = None) -> DataFrame:
    """A target refuses values that do not fit. A quarantine keeps them in side columns."""
    format = _format(write, format)
    if write.is_quarantine:
        return quarantine_columns.convert(rows, existing, format)
    wanted = _wanted(rows, write, existing, format)
    schema, known = rows.schema, Names(existing or types.StructType())
    for column in schema:
        is_new = not known.get(column.name) or format == "csv"
        if is_new and capacities.refuses(format, wanted.get(column.name, column).dataType):
            raise JobError(
                f"Nothing was written: {column.name} is {column.dataType.simpleString()}, which {write.location} "
                "cannot hold. Convert it with a query, or leave it out."
            )
    own = Names(schema).exact
    converted = {
        name: casts.to_column(sql.name(name), own[name].dataType, column, write.text_format)
        for name, column in wanted.items()
    }
    for name, count in casts.count_losses(rows, converted).items():
        if count:
            raise JobError(_misfit(rows.schema[name], wanted[name], count, write))
    return replace_columns(rows, {name: cast.value for name, cast in converted.items()})


def align(rows: DataFrame, existing: types.StructType | None) -> DataFrame:
    """The existing columns in their order and spelling, with NULL where the rows lack one, and then the new ones."""
    if not existing or rows.columns == existing.names:
        return rows
    ours, theirs = Names(rows.schema), Names(existing)
    selected = []
    for column in existing:
        found = ours.get(column.name)
        selected.append(f"{sql.name(found.name) if found else casts.null(column.dataType)} AS {sql.name(column.name)}")
    return rows.selectExpr(*selected, *(sql.name(name) for name in rows.columns if not theirs.get(name)))


def refuse_new_columns(
    rows: DataFrame, write: Write, existing: types.StructType | None, fix: str = "Add it to that table."
) -> None:
    if not existing:
        return
    existing_columns = Names(existing)
    new = [name for name in rows.columns if not existing_columns.get(name) and name not in BATCH_COLUMNS]
    if len(new) > max(1, len(rows.columns) / 2):  # a row may have been taken for the header
        raise JobError(
            f"Nothing was written: {write.location} lacks {len(new)} of the batch's columns. "
            f"See whether the source's first line is its header. {fix}"
        )
    if new:
        raise JobError(f"Nothing was written: {write.location} has no column {', '.join(new)}. {fix}")


def refuse_rejected_rows(rows: DataFrame, write: Write, demands: dict[str, str]) -> None:
    """`demands` has a condition that each row must meet, for the description of each constraint."""
    if not demands:
        return
    counts = [f"count_if(NOT {sql.is_true(test)}) AS n{number}" for number, test in enumerate(demands.values())]
    for demand, count in zip(demands, rows.selectExpr(*counts).collect()[0]):
        if count:
            fix = "Remove it" if write.is_quarantine else "Drop such rows with a rule, or remove it"
            raise JobError(
                f"Nothing was written: {write.location} has the constraint {demand}, "
                f"which would reject {count:,} of the rows. {fix}."
            )


def _format(write: Write, format: str | None) -> str:
    location = write.location
    if location.kind == "jdbc":
        return "jdbc"
    return format or layout.format_named(location.format) or layout.format_of(location.address) or "parquet"


def _wanted(
    rows: DataFrame, write: Write, existing: types.StructType | None, format: str
) -> dict[str, types.StructField]:
    """For each column that may not fit as it is, the column that it must become."""
    existing_columns = Names(existing or types.StructType())
    wanted = {}
    for column in rows.schema:
        new_type = write.declared.get(column.name, casts.without_void(column.dataType))
        field = existing_columns.get(column.name) or types.StructField(column.name, new_type)
        if format == "csv":  # whose columns have no types
            field = types.StructField(column.name, new_type)
        elif format == "json":
            field = types.StructField(column.name, json_shapes.beside(new_type, field.dataType, keeps_kinds=False))
        if not casts.same(field.dataType, column.dataType) or length_of(declared_type(field)) is not None:
            wanted[column.name] = field
    return wanted


def _misfit(column: types.StructField, wanted: types.StructField, count: int, write: Write) -> str:
    limit = length_of(declared_type(wanted))
    kind = wanted.dataType.simpleString() if limit is None else f"text of at most {limit:,} characters"
    found = f" The source has {column.dataType.simpleString()}." if limit is None else ""
    fix = "Drop such rows with a rule, or change the type."
    if write.has_json_types and column.name not in write.declared:
        fix += " JSON states no types, so a new target takes those of its first batch, unless schema states them."
    return (
        f"Nothing was written: {column.name} must be {kind} for {write.location}, and "
        f"{count:,} of its values do not fit.{found} {fix}"
    )
