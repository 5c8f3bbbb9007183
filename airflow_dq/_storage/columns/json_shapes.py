"""The types in which new JSON records can be read together with a folder's earlier ones."""

from __future__ import annotations

from pyspark.sql import types

from airflow_dq._engine.bind.columns import NESTED, Names
from airflow_dq._storage.columns import capacities


def beside(ours: types.DataType, theirs: types.DataType, keeps_kinds: bool) -> types.DataType:
    """Our type, with the folder's spelling of each field, and with the folder's type where the shapes differ.

    `theirs` is what a reader infers, which is text for a field that has only had NULL. Fractions may join whole
    numbers, and any single value may join text, unless `keeps_kinds`.
    """
    if isinstance(theirs, types.NullType):
        return ours if not keeps_kinds or capacities.holds_type("json", ours) else types.StringType()
    if isinstance(ours, types.StructType) and isinstance(theirs, types.StructType):
        known, fields = Names(theirs), []
        for field in ours:
            found = known.get(field.name) or types.StructField(field.name, types.NullType())
            fields.append(types.StructField(found.name, beside(field.dataType, found.dataType, keeps_kinds)))
        return types.StructType(fields)
    if isinstance(ours, types.ArrayType) and isinstance(theirs, types.ArrayType):
        return types.ArrayType(beside(ours.elementType, theirs.elementType, keeps_kinds))
    if keeps_kinds:
        return ours if capacities.holds_type("json", ours) and _kind(ours) == _kind(theirs) else theirs
    if isinstance(ours, types.MapType) and isinstance(theirs, types.StructType):
        return ours
    if isinstance(ours, NESTED):
        return theirs
    are_numbers = isinstance(ours, types.NumericType) and isinstance(theirs, types.NumericType)
    return ours if are_numbers or isinstance(theirs, types.StringType) else theirs


def merged(first: types.DataType, second: types.DataType) -> types.DataType | None:
    """The type that reads the values of both, as Apache Spark infers it. None for different shapes."""
    if isinstance(first, types.NullType) or isinstance(second, types.NullType):
        return second if isinstance(first, types.NullType) else first
    if isinstance(first, types.StructType) and isinstance(second, types.StructType):
        kinds = {field.name: field.dataType for field in first}
        for field in second:
            kind = merged(kinds.get(field.name, types.NullType()), field.dataType)
            if kind is None:
                return None
            kinds[field.name] = kind
        return types.StructType([types.StructField(name, kind) for name, kind in kinds.items()])
    if isinstance(first, types.ArrayType) and isinstance(second, types.ArrayType):
        element = merged(first.elementType, second.elementType)
        return None if element is None else types.ArrayType(element)
    if isinstance(first, NESTED) or isinstance(second, NESTED):
        return None
    if first == second:
        return first
    are_numbers = isinstance(first, types.NumericType) and isinstance(second, types.NumericType)
    return types.DoubleType() if are_numbers else types.StringType()


def _kind(kind: types.DataType) -> str:
    if isinstance(kind, types.NumericType):
        is_whole = isinstance(kind, types.IntegralType) or getattr(kind, "scale", None) == 0
        return "whole" if is_whole else "fraction"
    return kind.typeName() if isinstance(kind, (types.BooleanType, *NESTED)) else "text"
