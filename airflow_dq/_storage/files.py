"""Hands listed files to Spark's readers, and folders to its writers."""

from __future__ import annotations

import io
from collections.abc import Mapping
from functools import reduce
from urllib.parse import unquote

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._engine.backends import Feature, failures
from airflow_dq._engine.backends.file_io import all_nullable
from airflow_dq._storage.columns import casts, json_shapes
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs.layout import Listing
from airflow_dq._storage.fs.stores import Store


def load(
    env: SparkEnvironment, listing: Listing, format: str, options: Mapping[str, str], schema: types.StructType | None
) -> DataFrame:
    file_io, partitions = env.backend.file_io, listing.partitions
    reader = env.spark.read.format(format).options(**options)
    if schema:
        schema = types.StructType([types.StructField(c.name, all_nullable(c.dataType)) for c in schema])
        reader = reader.schema(schema)
    if partitions and not listing.is_whole_folder:
        if not env.backend.supports(Feature.PARTITIONS_OF_SELECTED_FILES):
            return file_io.decode_partitions(_load_by_partition(env, listing, format, options, schema), partitions)
        reader = reader.option("basePath", env.uri(listing.root))
    paths = [listing.root] if listing.is_whole_folder else listing.paths
    rows = reader.load([file_io.literal_uri(path) for path in paths])
    return file_io.decode_partitions(rows, partitions)


def merging_options(env: SparkEnvironment, listing: Listing) -> dict[str, str]:
    return env.backend.file_io.schema_merging_options() if len(listing.files) > 1 else {}


def merged_schema(env: SparkEnvironment, listing: Listing, format: str) -> types.StructType:
    """The columns inside these files, without those in their folders' names."""
    merging = merging_options(env, listing)
    try:
        return schema_inside(env, listing.paths, format, merging)
    except failures.SPARK_ERRORS as error:
        if merged := _merged_here(env, listing, error):
            return merged
        raise


def schema_inside(env: SparkEnvironment, paths: list[str], format: str, options: Mapping[str, str]) -> types.StructType:
    reader = env.spark.read.format(format).options(**options)
    return reader.load([env.backend.file_io.literal_uri(path) for path in paths]).schema


def _merged_here(env: SparkEnvironment, listing: Listing, error: Exception) -> types.StructType | None:
    """Sail cannot merge maps that two engines wrote, or of which only one may hold NULL."""
    if "Fail to merge" not in str(error) or "Map(" not in str(error):
        return None
    columns: dict[str, types.DataType] = {}
    for path in listing.paths:
        for column in schema_inside(env, [path], "parquet", {}):
            if not casts.same(columns.setdefault(column.name, column.dataType), column.dataType):
                return None
    return types.StructType([types.StructField(name, all_nullable(kind)) for name, kind in columns.items()])


def json_schema(env: SparkEnvironment, listing: Listing, options: Mapping[str, str]) -> types.StructType:
    """The fields of all records, also where files disagree on a field's type."""
    try:
        if listing.is_whole_folder:
            return load(env, listing, "json", options, None).schema
        return schema_inside(env, listing.paths, "json", options)
    except failures.SPARK_ERRORS as error:
        if "Json error" in str(error):
            env.backend.require(Feature.IRREGULAR_JSON)
        if "Fail to merge" not in str(error) or len(listing.files) < 2:
            raise
    schema = types.StructType()
    for path in listing.paths:
        folder, _, name = path.rpartition("/")
        both = json_shapes.merged(schema, json_schema(env, Listing(folder, [name], is_whole_folder=False), options))
        if both is None:
            env.backend.require(Feature.IRREGULAR_JSON)
        assert isinstance(both, types.StructType)
        schema = both
    return schema


def _load_by_partition(
    env: SparkEnvironment, listing: Listing, format: str, options: Mapping[str, str], schema: types.StructType | None
) -> DataFrame:
    """Read the files of each partition apart, and give them its values as text."""
    reader, partitions = env.spark.read.format(format).options(**options), listing.partitions
    uris: dict[tuple[str, ...], list[str]] = {}
    for file in listing.files:
        values = tuple(unquote(folder.partition("=")[2]) for folder in file.split("/")[:-1] if "=" in folder)
        uris.setdefault(values, []).append(env.backend.file_io.literal_uri(f"{listing.root}/{file}"))
    found = schema or reader.load([uri for some in uris.values() for uri in some]).schema
    in_files = types.StructType([column for column in found if column.name not in partitions])
    parts = []
    for values, some in uris.items():
        texts = [f"{sql.text(value)} AS {sql.name(name)}" for name, value in zip(partitions, values)]
        parts.append(
            env.spark.read.format(format).options(**options).schema(in_files).load(some).selectExpr("*", *texts)
        )
    return union(parts)


def union(parts: list[DataFrame]) -> DataFrame:
    while len(parts) > 1:  # as a shallow tree
        parts = [reduce(lambda a, b: a.union(b), parts[n : n + 2]) for n in range(0, len(parts), 2)]
    return parts[0]


def save(
    env: SparkEnvironment, rows: DataFrame, folder: str, format: str, options: Mapping[str, str], partitions: list[str]
) -> None:
    file_io = env.backend.file_io
    rows = env.backend.nullable(rows)  # or the folder is unreadable once another file lacks such a column
    writer = file_io.encode_partitions(rows, partitions).write.format(format)
    if format == "csv":
        writer = writer.option("header", "true")
    writer = writer.options(**file_io.writer_options(format, bool(partitions))).options(**options)
    writer.partitionBy(*partitions).save(env.uri(folder))
    if format == "parquet" and not partitions and not file_io.writes_file_for_no_rows:
        _ensure_a_parquet_file(env.store(folder), folder, rows)


def _ensure_a_parquet_file(store: Store, folder: str, rows: DataFrame) -> None:
    """Without any file, readers of the folder would find no schema."""
    if any(store.files(folder)):
        return
    from pyarrow import parquet

    content = io.BytesIO()
    parquet.write_table(rows.limit(0).toArrow(), content, store_schema=False)
    store.write(f"{folder}/empty.parquet", content.getvalue())


def has_int96(store: Store, parquet_file: str) -> bool:
    from pyarrow import parquet

    with store.open(parquet_file) as file:
        return any(column.physical_type == "INT96" for column in parquet.ParquetFile(file).schema)
