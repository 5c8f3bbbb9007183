"""Reads what Parquet files say about their columns, for those that an engine does not read by itself."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

from pyspark.sql import types

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError
from airflow_dq._engine.backends import Feature, failures
from airflow_dq._engine.backends.file_io import with_leaves
from airflow_dq._engine.backends.spark import applied
from airflow_dq._storage import files
from airflow_dq._storage.columns import casts
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs.layout import Listing

NANOS_AS_LONG = "spark.sql.legacy.parquet.nanosAsLong"
_ARROW_TYPES = r"\b(dictionary<|duration\[|date64\[)"
_READ_AS_BIGINT = re.compile(r"(?i)\tint64\t(none|null|.*nanos|int.*true)|\tint32\tint.*32.*false")
_NANOSECONDS = re.compile(r"(?i)\tint64\t.*nanos")
_DAY = 86_400 * 10**6


@dataclass(frozen=True)
class Layout:
    """Files with the same columns."""

    listing: Listing
    stored: types.StructType  # as they are read, which on Apache Spark is BIGINT for nanoseconds
    meant: types.StructType
    in_nanoseconds: list[str]  # the columns that hold such times
    has_arrow_types: bool = False  # which Sail reads only if it is told no schema


def layouts(env: SparkEnvironment, listing: Listing) -> list[Layout]:
    groups = defaultdict(list)
    for name, leaves in zip(listing.files, _leaves(env, listing)):
        groups[leaves].append(name)
    found = []
    for leaves, names in groups.items():
        alike = Listing(listing.root, names, listing.is_whole_folder and len(groups) == 1)
        found.append(_by_spark(env, alike, leaves) if _hides_arrow_types(env) else _by_arrow(env, alike))
    return found


def is_misread(env: SparkEnvironment, path: str) -> bool:
    """Whether the engine would take this file's columns for other types than they are, and not say so."""
    if _hides_arrow_types(env):
        return env.setting(NANOS_AS_LONG) == "true"
    return bool(re.search(rf"\buint\d|{_ARROW_TYPES}", " ".join(map(str, _opened(env, path).schema_arrow.types))))


def _hides_arrow_types(env: SparkEnvironment) -> bool:
    return env.backend.supports(Feature.ARROW_TYPES_BY_SCHEMA)


def _by_spark(env: SparkEnvironment, listing: Listing, leaves: tuple[str, ...]) -> Layout:
    if not any(_NANOSECONDS.search(leaf) for leaf in leaves):
        stored = files.schema_inside(env, listing.paths[:1], "parquet", {})
    elif env.backend.supports(Feature.SETTINGS):
        with applied(env.spark, {NANOS_AS_LONG: "true"}):
            stored = files.schema_inside(env, listing.paths[:1], "parquet", {})
    else:
        arrow = _opened(env, listing.paths[0]).schema.to_arrow_schema()
        is_long = iter(bool(_NANOSECONDS.search(leaf)) for leaf in leaves)
        stored = types.StructType([types.StructField(column.name, _from_arrow(column.type)) for column in arrow])
        stored = cast(types.StructType, with_leaves(stored, lambda kind: types.LongType() if next(is_long) else kind))
    longs = iter(leaf.lower().split("\t")[-1] for leaf in leaves if _READ_AS_BIGINT.search(leaf))

    def meant(kind: types.DataType) -> types.DataType:
        annotation = next(longs, "") if isinstance(kind, types.LongType) else ""
        if not annotation.startswith("timestamp"):
            return kind
        return types.TimestampType() if re.search("utc=true|,true", annotation) else types.TimestampNTZType()

    columns = [types.StructField(column.name, with_leaves(column.dataType, meant)) for column in stored]
    times = [new.name for old, new in zip(stored, columns) if not casts.same(old.dataType, new.dataType)]
    return Layout(listing, stored, types.StructType(columns), times)


def _by_arrow(env: SparkEnvironment, listing: Listing) -> Layout:
    columns = _opened(env, listing.paths[0]).schema_arrow
    meant = types.StructType([types.StructField(column.name, _from_arrow(column.type)) for column in columns])
    times = [column.name for column in columns if "timestamp[ns" in str(column.type)]
    return Layout(listing, meant, meant, times, any(re.search(_ARROW_TYPES, str(kind)) for kind in columns.types))


def _leaves(env: SparkEnvironment, listing: Listing) -> Iterator[tuple[str, ...]]:
    """For each file, a line for each single column: its path, depth, physical type and annotation, between tabs."""
    if env.backend.has_driver:
        yield from _leaves_by_java(env, listing)
        return
    for path in listing.paths:
        file = _opened(env, path)
        leaves = [f"{c.path}\t{c.max_definition_level}\t{c.physical_type}\t{c.logical_type}" for c in file.schema]
        yield (*leaves, *map(str, file.schema_arrow.types))


def _leaves_by_java(env: SparkEnvironment, listing: Listing) -> Iterator[tuple[str, ...]]:
    java: Any = env.spark._jvm
    hadoop_conf = env.spark._jsparkSession.sessionState().newHadoopConf()
    read_footer, hadoop_path = (
        java.org.apache.parquet.hadoop.ParquetFileReader.readFooter,
        java.org.apache.hadoop.fs.Path,
    )
    known: dict[str, tuple[str, ...]] = {}
    for path in listing.paths:
        try:
            schema = read_footer(hadoop_conf, hadoop_path(env.uri(path))).getFileMetaData().getSchema()
        except failures.SPARK_ERRORS:
            raise _not_parquet(path) from None
        text = schema.toString()
        if text not in known:
            leaves = [(column.toString(), column.getPrimitiveType()) for column in schema.getColumns()]
            known[text] = tuple(
                f"{place}\t{kind.getPrimitiveTypeName().name()}\t{java.java.util.Objects.toString(kind.getLogicalTypeAnnotation())}"
                for place, kind in leaves
            )
        yield known[text]


def _opened(env: SparkEnvironment, path: str) -> Any:
    from pyarrow import ArrowInvalid, parquet

    try:
        with env.store(path).open(path) as file:
            return parquet.ParquetFile(file)
    except ArrowInvalid:
        raise _not_parquet(path) from None


def _not_parquet(path: str) -> JobError:
    return JobError(f"{path} is not a Parquet file, or is cut off. Copy or export it again.")


def _from_arrow(kind: Any) -> types.DataType:
    """The type that Apache Spark reads."""
    from pyarrow import types as arrow
    from pyspark.sql.pandas.types import from_arrow_type

    if arrow.is_struct(kind):
        return types.StructType([types.StructField(field.name, _from_arrow(field.type)) for field in kind])
    if arrow.is_map(kind):
        return types.MapType(_from_arrow(kind.key_type), _from_arrow(kind.item_type))
    if arrow.is_dictionary(kind):
        return _from_arrow(kind.value_type)
    if arrow.is_nested(kind):
        return types.ArrayType(_from_arrow(kind.value_type))
    if arrow.is_unsigned_integer(kind):
        wider = {8: types.ShortType(), 16: types.IntegerType(), 32: types.LongType(), 64: types.DecimalType(20)}
        return wider[kind.bit_width]
    return types.DateType() if arrow.is_date(kind) else from_arrow_type(kind, prefer_timestamp_ntz=True)


def finer_than_microseconds(env: SparkEnvironment, layout: Layout, columns: list[str]) -> dict[str, int]:
    """For each of these columns of nanoseconds, in how many rows Spark would cut a time."""
    reader = env.spark.read.format("parquet")
    if _hides_arrow_types(env):
        reader = reader.schema(layout.stored)
        times = {
            name: as_meant(sql.name(name), layout.stored[name].dataType, layout.meant[name].dataType)
            for name in columns
        }
    else:  # Sail keeps the nanoseconds until it is asked for a type
        texts = {name: f"CAST({sql.name(name)} AS STRING)" for name in columns}
        times = {
            name: casts.Cast(text, sql.is_true(f"{text} RLIKE ':[0-9]{{2}}[.][0-9]{{6}}0*[1-9]'"))
            for name, text in texts.items()
        }
    rows = reader.load([env.backend.file_io.literal_uri(path) for path in layout.listing.paths])
    return casts.count_losses(rows, times)


def as_meant(value: str, stored: types.DataType, meant: types.DataType, depth: int = 0) -> casts.Cast:
    """Nanoseconds as timestamps. A time that is finer than a microsecond counts as lost."""
    if casts.same(stored, meant):
        return casts.Cast(value, casts.NEVER)
    if isinstance(stored, types.StructType) and isinstance(meant, types.StructType):
        fields = {
            f.name: as_meant(f"{value}.{sql.name(f.name)}", f.dataType, meant[f.name].dataType, depth) for f in stored
        }
        struct = casts.struct_sql(value, {name: field.value for name, field in fields.items()})
        return casts.Cast(struct, casts.any_loss([field.loses for field in fields.values()]))
    if isinstance(stored, types.ArrayType) and isinstance(meant, types.ArrayType):
        element = f"__dq_{depth}"
        inner = as_meant(element, stored.elementType, meant.elementType, depth + 1)
        loses = sql.is_true(f"exists({value}, {element} -> {inner.loses})")
        return casts.Cast(f"transform({value}, {element} -> {inner.value})", loses)
    if isinstance(stored, types.MapType) and isinstance(meant, types.MapType):
        keys = as_meant(f"map_keys({value})", types.ArrayType(stored.keyType), types.ArrayType(meant.keyType), depth)
        items = as_meant(
            f"map_values({value})", types.ArrayType(stored.valueType), types.ArrayType(meant.valueType), depth
        )
        return casts.Cast(f"map_from_arrays({keys.value}, {items.value})", casts.any_loss([keys.loses, items.loses]))
    micros = f"({value} DIV 1000 - IF({value} % 1000 < 0, 1, 0))"
    moment = f"timestamp_micros({micros})"
    if isinstance(meant, types.TimestampNTZType):  # a cast would use the session's zone
        days, seconds = f"int({micros} DIV {_DAY})", f"CAST({micros} % {_DAY} AS DECIMAL(11, 0)) * 0.000001"
        moment = f"(TIMESTAMP_NTZ '1970-01-01 00:00:00' + make_dt_interval({days}, 0, 0, {seconds}))"
    return casts.Cast(moment, sql.is_true(f"{value} % 1000 <> 0"))
