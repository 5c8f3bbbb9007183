"""Writes a value of any type as text, from which any engine reads the same value back.

A nested value becomes JSON whose every leaf is text, because to_json() rounds decimals and times.
"""

from __future__ import annotations

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._engine.backends.file_io import replace_columns
from airflow_dq._engine.bind.columns import NESTED, TEXT
from airflow_dq._storage.columns import capacities, casts

_STRING = types.StringType()


def encode(value: str, kind: types.DataType) -> str:
    leaves = _to_leaves(value, kind, 0)
    if not isinstance(kind, NESTED):
        return leaves
    return f"IF({value} IS NULL, NULL, to_json(named_struct('value', {leaves})))"


def decode(text: str, kind: types.DataType) -> str:
    if isinstance(kind, NESTED):
        schema = types.StructType([types.StructField("value", _with_text_leaves(kind))])
        text = f"from_json({text}, {sql.text(schema.json())}).value"
    return _from_leaves(text, kind, 0)


def packed(rows: DataFrame) -> DataFrame:
    """The rows with text in each column that Parquet would not give back as it is."""
    return replace_columns(rows, {c.name: encode(sql.name(c.name), c.dataType) for c in _beyond_parquet(rows.schema)})


def packed_schema(schema: types.StructType) -> types.StructType:
    beyond = _beyond_parquet(schema)
    return types.StructType([types.StructField(c.name, _STRING) if c in beyond else c for c in schema])


def unpacked(rows: DataFrame, schema: types.StructType) -> DataFrame:
    """Packed rows as they were, given their `schema` of that time."""
    return replace_columns(rows, {c.name: decode(sql.name(c.name), c.dataType) for c in _beyond_parquet(schema)})


def _beyond_parquet(schema: types.StructType) -> list[types.StructField]:
    return [column for column in schema if not capacities.holds_type("parquet", column.dataType)]


def _with_text_leaves(kind: types.DataType) -> types.DataType:
    if isinstance(kind, types.StructType) and kind.fields:
        return types.StructType([types.StructField(field.name, _with_text_leaves(field.dataType)) for field in kind])
    if isinstance(kind, types.ArrayType):
        return types.ArrayType(_with_text_leaves(kind.elementType))
    if isinstance(kind, types.MapType):
        halves = {"keys": kind.keyType, "values": kind.valueType}
        return types.StructType(
            [types.StructField(name, types.ArrayType(_with_text_leaves(half))) for name, half in halves.items()]
        )
    return _STRING


def _to_leaves(value: str, kind: types.DataType, depth: int) -> str:
    if isinstance(kind, types.StructType):
        fields = {field.name: _to_leaves(f"{value}.{sql.name(field.name)}", field.dataType, depth) for field in kind}
        return casts.struct_sql(value, fields) if fields else f"IF({value} IS NULL, NULL, '')"
    if isinstance(kind, types.ArrayType):
        element = f"__dq_{depth}"
        return f"transform({value}, {element} -> {_to_leaves(element, kind.elementType, depth + 1)})"
    if isinstance(kind, types.MapType):
        keys = _to_leaves(f"map_keys({value})", types.ArrayType(kind.keyType), depth)
        values = _to_leaves(f"map_values({value})", types.ArrayType(kind.valueType), depth)
        return casts.struct_sql(value, {"keys": keys, "values": values})
    if isinstance(kind, TEXT):
        return value
    if isinstance(kind, types.NullType):
        return casts.null(_STRING)
    if isinstance(kind, types.BinaryType):
        return f"hex({value})"
    if isinstance(kind, types.TimestampType):
        return f"CAST(unix_micros({value}) AS STRING)"  # a printed offset loses the seconds of old zones
    if kind.typeName() == "variant":
        return f"to_json({value})"
    return f"concat(CAST({value} AS STRING), '')"  # a bare cast keeps the marks of the old type on Sail


def _from_leaves(value: str, kind: types.DataType, depth: int) -> str:
    if isinstance(kind, types.StructType):
        fields = {field.name: _from_leaves(f"{value}.{sql.name(field.name)}", field.dataType, depth) for field in kind}
        return casts.struct_sql(value, fields)
    if isinstance(kind, types.ArrayType):
        element = f"__dq_{depth}"
        return f"transform({value}, {element} -> {_from_leaves(element, kind.elementType, depth + 1)})"
    if isinstance(kind, types.MapType):
        keys = _from_leaves(f"{value}.`keys`", types.ArrayType(kind.keyType), depth)
        values = _from_leaves(f"{value}.`values`", types.ArrayType(kind.valueType), depth)
        return f"IF({value} IS NULL, NULL, map_from_arrays({keys}, {values}))"
    if isinstance(kind, types.NullType):
        return "NULL"
    if isinstance(kind, types.BinaryType):
        return f"unhex({value})"
    if isinstance(kind, types.TimestampType):
        return f"timestamp_micros(CAST({value} AS BIGINT))"
    if kind.typeName() == "variant":
        return f"parse_json({value})"
    return f"CAST({value} AS {casts.type_sql(kind)})"
