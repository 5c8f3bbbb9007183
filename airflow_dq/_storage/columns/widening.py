"""The type that holds a column's values from two files."""

from __future__ import annotations

from collections.abc import Callable
from typing import Optional

from pyspark.sql import types

from airflow_dq._engine.bind import conversions, numbers
from airflow_dq._engine.bind.columns import FLOATS, TIMES, Names
from airflow_dq._storage.columns import casts

_Choice = Callable[[types.DataType, types.DataType], Optional[types.DataType]]


def wider(first: types.DataType, second: types.DataType) -> types.DataType | None:
    """None if they are of different kinds. A field keeps the first one's spelling."""
    return _combined(first, second, _wider_single)


def as_declared(declared: types.DataType, found: types.DataType) -> types.DataType:
    """The declared type, with the fields that it does not name."""
    return _combined(declared, found, lambda stated, _: stated) or declared


def only_adds_fields(old: types.DataType, new: types.DataType) -> bool:
    """Whether files of both types can be read together."""
    return casts.same(as_declared(old, new), new)


def _combined(first: types.DataType, second: types.DataType, choose: _Choice) -> types.DataType | None:
    if isinstance(first, types.StructType) and isinstance(second, types.StructType):
        known, kinds = Names(first), {field.name: field.dataType for field in first}
        for field in second:
            same = known.get(field.name)
            kind = _combined(same.dataType, field.dataType, choose) if same else field.dataType
            if kind is None:
                return None
            kinds[(same or field).name] = kind
        return types.StructType([types.StructField(name, kind) for name, kind in kinds.items()])
    if isinstance(first, types.ArrayType) and isinstance(second, types.ArrayType):
        element = _combined(first.elementType, second.elementType, choose)
        return None if element is None else types.ArrayType(element)
    if isinstance(first, types.MapType) and isinstance(second, types.MapType):
        key, value = (
            _combined(first.keyType, second.keyType, choose),
            _combined(first.valueType, second.valueType, choose),
        )
        return None if key is None or value is None else types.MapType(key, value)
    return choose(first, second)


def _wider_single(first: types.DataType, second: types.DataType) -> types.DataType | None:
    both = [first, second]
    if casts.same(first, second) or isinstance(second, types.NullType):
        return first
    if isinstance(first, types.NullType):
        return second
    if all(isinstance(kind, types.IntegralType) for kind in both):
        return max(both, key=lambda kind: numbers.decimal_type(kind).precision)
    if all(isinstance(kind, types.NumericType) for kind in both):
        if any(isinstance(kind, FLOATS) for kind in both):
            return types.DoubleType()
        common = numbers.common_decimal(both)
        finest = max(numbers.decimal_type(kind).scale for kind in both)
        return conversions.type_named(common.lower().replace(" ", "")) if common else types.DecimalType(38, finest)
    if all(isinstance(kind, TIMES) for kind in both) and types.DateType() in both:
        return second if first == types.DateType() else first
    return None
