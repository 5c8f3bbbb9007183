"""Which columns and values each kind of store gives back as they were written."""

from __future__ import annotations

import re

from pyspark.sql import types

from airflow_dq._core import sql
from airflow_dq._engine.bind.columns import FLOATS, NESTED, PLAIN, TEXT, types_in
from airflow_dq._storage.columns import casts

_NAMES = {"avro": r"[A-Za-z_][A-Za-z0-9_]*", "delta": r"[^ ,;{}()\n\t=]+"}
_LONGEST_NAME_IN_POSTGRESQL = 63


def holds_name(format: str, name: str) -> bool:
    if format == "jdbc":
        return len(name.encode()) <= _LONGEST_NAME_IN_POSTGRESQL and '"' not in name
    return bool(re.fullmatch(_NAMES.get(format, "(?s).*"), name))


def holds_type(format: str, kind: types.DataType) -> bool:
    if format == "jdbc":
        return isinstance(kind.elementType if isinstance(kind, types.ArrayType) else kind, PLAIN)
    return all(_holds_part(format, part) for part in types_in(kind))


def _holds_part(format: str, kind: types.DataType) -> bool:
    if isinstance(kind, types.StructType):
        return bool(kind.names) and all(holds_name(format, name) for name in kind.names)
    if format == "json" and isinstance(kind, (types.MapType, types.BinaryType)):
        return False  # they would be read as a struct and as text
    if isinstance(kind, types.MapType):
        return format != "avro" or isinstance(kind.keyType, TEXT)
    return isinstance(kind, (*PLAIN, types.ArrayType, types.UserDefinedType))


def spoils(format: str, value: str, kind: types.DataType, depth: int = 0) -> str:
    """SQL that is TRUE for a value which the store cannot hold, although it has the type."""
    if format == "json" and isinstance(kind, FLOATS):
        return sql.is_true(f"isnan({value}) OR abs({value}) = {sql.literal(float('inf'))}")
    if format == "jdbc" and isinstance(kind, TEXT):
        return sql.is_true(f"contains({value}, chr(0))")
    inner = []
    if isinstance(kind, types.StructType):
        inner = [spoils(format, f"{value}.{sql.name(field.name)}", field.dataType, depth) for field in kind]
    elif isinstance(kind, types.ArrayType):
        test = spoils(format, f"__dq_in{depth}", kind.elementType, depth + 1)
        inner = [] if test == casts.NEVER else [sql.is_true(f"exists({value}, __dq_in{depth} -> {test})")]
    return casts.any_loss(inner)


def refuses(format: str, kind: types.DataType) -> bool:
    """Whether the store's writer would fail on a column of this type."""
    if format == "csv":
        return isinstance(kind, NESTED)
    if format == "jdbc":
        return not holds_type(format, kind)
    names = [part.simpleString() for part in types_in(kind)]
    if format in ("delta", "iceberg"):
        return any(name.startswith("interval") for name in names)
    return format != "json" and "interval" in names


def has_forbidden_null(value: str, kind: types.DataType, depth: int = 0) -> str:
    """SQL that is TRUE where a field, an element or a map's value is NULL, although its type forbids that."""
    if isinstance(kind, types.StructType):
        tests = []
        for field in kind:
            inner = f"{value}.{sql.name(field.name)}"
            tests.append(casts.NEVER if field.nullable else f"{value} IS NOT NULL AND {inner} IS NULL")
            tests.append(has_forbidden_null(inner, field.dataType, depth))
        return casts.any_loss(tests)
    if isinstance(kind, types.MapType):
        values = types.ArrayType(kind.valueType, kind.valueContainsNull)
        return has_forbidden_null(f"map_values({value})", values, depth)
    if not isinstance(kind, types.ArrayType):
        return casts.NEVER
    element = f"__dq_in{depth}"
    is_null = casts.NEVER if kind.containsNull else f"{element} IS NULL"
    test = casts.any_loss([is_null, has_forbidden_null(element, kind.elementType, depth + 1)])
    return test if test == casts.NEVER else sql.is_true(f"exists({value}, {element} -> {test})")
