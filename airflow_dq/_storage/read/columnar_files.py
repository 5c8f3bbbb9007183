"""Reads Parquet, ORC and Avro, so that every column of every file arrives unchanged."""

from __future__ import annotations

from collections.abc import Mapping

from pyspark.sql import DataFrame, types

from airflow_dq._core import messages, sql
from airflow_dq._core.errors import JobError
from airflow_dq._engine.backends import Feature, failures
from airflow_dq._engine.backends.file_io import replace_columns
from airflow_dq._engine.bind.columns import Names, types_in
from airflow_dq._engine.bind.conversions import TextFormat
from airflow_dq._storage import files
from airflow_dq._storage.columns import casts, widening
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs.layout import Listing
from airflow_dq._storage.read import avro_files, nesting, parquet_footers, partition_types
from airflow_dq._storage.read.parquet_footers import Layout


def read(
    env: SparkEnvironment, listing: Listing, format: str, options: Mapping[str, str], declared: types.StructType
) -> DataFrame:
    found = _read_together(env, listing, format, options, declared)
    rows, in_files = found or _read_by_layout(env, listing, options, declared)
    rows = env.backend.file_io.mend_partitions(rows, listing.partition_values)
    return with_types(_with_partition_types(rows, listing, in_files, declared), declared, listing.root)


def _read_together(
    env: SparkEnvironment, listing: Listing, format: str, options: Mapping[str, str], declared: types.StructType
) -> tuple[DataFrame, types.StructType] | None:
    """The rows, and the columns inside the files. None for Parquet that the engine cannot read by itself."""
    if format == "avro" and (found := avro_files.schema_for(env, listing, declared)):
        return _load(env, listing, format, options, found), found
    if format == "parquet" and parquet_footers.is_misread(env, listing.paths[0]):
        return None
    partitions, merging = listing.partition_values, {**files.merging_options(env, listing), **options}
    try:
        first = files.schema_inside(env, listing.paths[:1], format, options) if partitions else types.StructType()
        if any(map(Names(first).get, partitions)):
            rows, found = None, files.schema_inside(env, listing.paths, format, merging)
        else:
            rows = files.load(env, listing, format, merging, None)
            found = types.StructType([column for column in rows.schema if column.name not in partitions])
    except failures.SPARK_ERRORS:
        if format != "parquet":
            raise
        return None
    if format == "parquet" and len(listing.files) > 1 and _has_names_in_two_cases(found):
        return None
    nesting.require_within_limit(env, found, listing.root)
    for name, values in partitions.items():
        faithful = [types.StringType(), *([] if Names(declared).get(name) else [partition_types.of(values)])]
        if rows is not None and rows.schema[name].dataType not in faithful:
            rows = None
    return (_load(env, listing, format, options, found) if rows is None else rows), found


def _read_by_layout(
    env: SparkEnvironment, listing: Listing, options: Mapping[str, str], declared: types.StructType
) -> tuple[DataFrame, types.StructType]:
    layouts = parquet_footers.layouts(env, listing)
    shared = _widened(layouts, declared)
    nesting.require_within_limit(env, shared, listing.root)
    return files.union([_read_layout(env, layout, options, shared, declared) for layout in layouts]), shared


def _has_names_in_two_cases(schema: types.StructType) -> bool:
    structs = (kind for kind in types_in(schema) if isinstance(kind, types.StructType))
    return any(len({name.lower() for name in struct.names}) < len(struct) for struct in structs)


def _load(
    env: SparkEnvironment, listing: Listing, format: str, options: Mapping[str, str], in_files: types.StructType
) -> DataFrame:
    """Partition columns are read as text, and from the folders' names also where the files have them."""
    partitions = [types.StructField(name, types.StringType()) for name in listing.partitions]
    others = _without(in_files, listing.partitions)
    return files.load(env, listing, format, options, types.StructType([*others, *partitions]))


def _without(schema: types.StructType, names: list[str]) -> list[types.StructField]:
    unwanted = {name.lower() for name in names}
    return [column for column in schema if column.name.lower() not in unwanted]


def _widened(layouts: list[Layout], declared: types.StructType) -> types.StructType:
    columns: dict[str, tuple[types.StructField, str]] = {}
    for layout in layouts:
        path = layout.listing.paths[0]
        for column in layout.meant:
            first, first_path = columns.get(column.name.lower(), (column, path))
            kind = widening.wider(first.dataType, column.dataType)
            if kind is None and (stated := Names(declared).get(column.name)):
                kind = stated.dataType
            if kind is None:
                raise JobError(
                    f"{first.name} is {first.dataType.simpleString()} in {first_path}, but "
                    f"{column.dataType.simpleString()} in {path}. State its type in schema, or check those files "
                    "separately."
                )
            columns[column.name.lower()] = types.StructField(first.name, kind), first_path
    return types.StructType([column for column, _ in columns.values()])


def _read_layout(
    env: SparkEnvironment,
    layout: Layout,
    options: Mapping[str, str],
    shared: types.StructType,
    declared: types.StructType,
) -> DataFrame:
    listing, path = layout.listing, layout.listing.paths[0]
    if _has_names_in_two_cases(layout.stored):
        raise JobError(f"{path} has columns whose names differ only in case. Rename all but one.")
    _refuse_cutting_times(env, layout, [name for name in layout.in_nanoseconds if not Names(declared).get(name)])
    partitions = types.StructType([types.StructField(name, types.StringType()) for name in listing.partitions])
    own = _without(layout.meant, partitions.names)
    if layout.has_arrow_types:
        if listing.partitions and not listing.is_whole_folder:
            env.backend.require(Feature.ARROW_TYPES_BY_SCHEMA)
        rows = files.load(env, listing, "parquet", options, None)
        values = {c.name: f"CAST({sql.name(c.name)} AS {casts.type_sql(c.dataType)})" for c in own}
    else:
        rows = _load(env, listing, "parquet", options, layout.stored)
        values = {
            c.name: parquet_footers.as_meant(sql.name(c.name), layout.stored[c.name].dataType, c.dataType).value
            for c in own
        }
    rows = rows.selectExpr(
        *(f"{value} AS {sql.name(name)}" for name, value in values.items()), *map(sql.name, partitions.names)
    )
    wanted = _without(shared, partitions.names)
    return _converted(rows, types.StructType([*own, *partitions]), [*wanted, *partitions], path)


def _refuse_cutting_times(env: SparkEnvironment, layout: Layout, columns: list[str]) -> None:
    for name, count in (parquet_footers.finer_than_microseconds(env, layout, columns) if columns else {}).items():
        if count:
            stated = f"{name} {casts.type_sql(layout.meant[name].dataType)}"
            raise JobError(
                f"{layout.listing.paths[0]}: {name} has {messages.amount(count, 'time')} finer than a microsecond, "
                f'which Spark cannot hold. To cut them to microseconds, state its type: schema: "{stated}".'
            )


def _with_partition_types(
    rows: DataFrame, listing: Listing, in_files: types.StructType, declared: types.StructType
) -> DataFrame:
    """One that is in the files too keeps the type that it has there."""
    typed = {}
    for name, values in listing.partition_values.items():
        stated = Names(declared).get(name) or Names(in_files).get(name)
        kind = stated.dataType if stated else partition_types.of(values)
        converted = casts.cast(sql.name(name), types.StringType(), kind, TextFormat())
        if not stated:
            typed[name] = f"CAST({sql.name(name)} AS {casts.type_sql(kind)})"
        elif not casts.count_losses(rows, {name: converted})[name]:
            typed[name] = converted.value
    return replace_columns(rows, typed)


def with_types(rows: DataFrame, declared: types.StructType, source: str) -> DataFrame:
    """The rows with the declared columns first, in their types, and then all others."""
    if not declared:
        return rows
    wanted = widening.as_declared(declared, rows.schema)
    assert isinstance(wanted, types.StructType)
    return _converted(rows, rows.schema, wanted.fields, source)


def _converted(rows: DataFrame, found: types.StructType, wanted: list[types.StructField], source: str) -> DataFrame:
    """The rows with just the wanted columns. One that they lack is NULL."""
    names, converted = Names(found), {}
    for column in wanted:
        own = names.get(column.name) or types.StructField(column.name, types.NullType())
        converted[column.name] = casts.cast(sql.name(own.name), own.dataType, column.dataType, None)
        if isinstance(own.dataType, types.NullType):
            converted[column.name] = casts.Cast(casts.null(column.dataType), casts.NEVER)
    for column, count in zip(wanted, casts.count_losses(rows, converted).values()):
        if count:
            raise JobError(
                f"{source}: {messages.amount(count, 'value')} of {column.name} would change as "
                f"{column.dataType.simpleString()}. State a type in schema that holds them all."
            )
    return rows.selectExpr(*(f"{cast.value} AS {sql.name(name)}" for name, cast in converted.items()))
