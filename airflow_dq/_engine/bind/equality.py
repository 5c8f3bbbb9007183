"""When two values are equal, for keys, groups and rows: SQL that gives both one type, in which `=` is exact."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from pyspark.sql import types

from airflow_dq._core import sql
from airflow_dq._core.errors import InvalidRule
from airflow_dq._engine.bind import conversions, numbers, ranges
from airflow_dq._engine.bind.columns import FLOATS, NESTED, TEXT, TIMES, Names, Value, is_orderable, types_in
from airflow_dq._engine.bind.conversions import TextFormat

CODE = "[+-]?0[0-9].*"  # digits with a leading zero, such as the postcode 01234
_TEXT = types.StringType()


class Pair(NamedTuple):
    """SQL for two values. Each is NULL where it can equal no value of the other's type."""

    ours: str
    theirs: str
    type: types.DataType


def pair(ours: Value, theirs: Value, whose: str = "the reference's ") -> Pair:
    found = _pair(ours, theirs, depth=0)
    if found is None:
        has_elements = isinstance(ours.type, types.ArrayType) and not isinstance(theirs.type, types.ArrayType)
        raise InvalidRule(
            f"{ours.name} is {ours.type.simpleString()}, but {whose}{theirs.name} is {theirs.type.simpleString()}. "
            + ("Add elements: true" if has_elements else "Cast one in computed")
        )
    return found


def comparable(value: Value) -> str:
    """SQL for the value such that an engine can group by it."""
    return pair(value, value).ours


def canonical(text: str, text_format: TextFormat) -> str:
    """For a text file's value, text in which 5.0 equals 5, while 007 is still not 7."""
    is_code = conversions.matches(f"trim({text})", CODE)
    as_number = f"IF({is_code}, NULL, concat('#', {numbers.key_of_text(text, text_format)}))"
    return f"coalesce({as_number}, concat(' ', {text}))"


def _pair(ours: Value, theirs: Value, depth: int) -> Pair | None:
    both = (ours, theirs)
    known_types = [value.type for value in both if not isinstance(value.type, TEXT)]  # text takes the other's type
    is_text_wanted = depth > 0 and isinstance(ours.type, NESTED)
    is_same_type = ours.type.simpleString() == theirs.type.simpleString()
    if not known_types or (is_same_type and _engine_compares(ours.type) and not is_text_wanted):
        return Pair(ours.normal, theirs.normal, ours.type)
    if any(isinstance(value.type, types.NullType) for value in both):
        return Pair(f"CAST({ours.sql} AS STRING)", f"CAST({theirs.sql} AS STRING)", _TEXT)
    if all(isinstance(kind, types.NumericType) for kind in known_types):
        return _numbers(ours, theirs, known_types)
    if all(isinstance(kind, TIMES) for kind in known_types):
        first, second = (ranges.instant(value) for value in both)
        return Pair(first, second, types.TimestampType())
    if known_types == [types.BooleanType()]:
        return Pair(f"lower(CAST({ours.sql} AS STRING))", f"lower(CAST({theirs.sql} AS STRING))", _TEXT)
    if ours.type.typeName() != theirs.type.typeName():
        return None
    texts = _nested(ours, theirs, depth)
    if texts is None:
        return None
    first, second = (f"IF({value.sql} IS NULL, NULL, {text})" for value, text in zip(both, texts))
    return Pair(first, second, _TEXT)


def _engine_compares(kind: types.DataType) -> bool:
    """Inside a list or struct, Sail tells -0.0 from 0.0."""
    return is_orderable(kind) and not any(isinstance(inner, FLOATS) for inner in list(types_in(kind))[1:])


def _numbers(ours: Value, theirs: Value, known_types: list[types.DataType]) -> Pair:
    if all(isinstance(value.type, types.IntegralType) for value in (ours, theirs)):
        return Pair(f"CAST({ours.sql} AS BIGINT)", f"CAST({theirs.sql} AS BIGINT)", types.LongType())
    if common := numbers.common_decimal([ours.type, theirs.type]):
        return Pair(f"CAST({ours.sql} AS {common})", f"CAST({theirs.sql} AS {common})", types.DecimalType())
    shared: types.DataType = types.DoubleType()
    if not any(isinstance(kind, FLOATS) for kind in known_types):
        shared = min(known_types, key=lambda kind: numbers.decimal_type(kind).scale)
    return Pair(numbers.converted(ours, shared), numbers.converted(theirs, shared), shared)


def _nested(ours: Value, theirs: Value, depth: int) -> list[str] | None:
    """Each as text much like JSON, with a struct's fields and a map's entries in one order."""
    both, item = (ours, theirs), f"__dq_item{depth}"

    def inner(parts: list[tuple[str, types.DataType]]) -> list[str] | None:
        """Text for a part of each side, which is never NULL."""
        first, second = (Value(v.name, part, kind, v.text_format) for v, (part, kind) in zip(both, parts))
        found = _pair(first, second, depth + 1)
        if found is None:
            return None
        is_nested = isinstance(first.type, NESTED) and isinstance(second.type, NESTED)
        texts = [side if is_nested else _exact_text(side, found.type) for side in (found.ours, found.theirs)]
        return [
            f"coalesce({text}, IF({value.sql} IS NULL, 'null', '{lost}'))"
            for value, text, lost in zip((first, second), texts, "<>")
        ]

    def joined(items: str, brackets: str) -> str:
        return f"concat('{brackets[0]}', array_join({items}, ','), '{brackets[1]}')"

    if isinstance(ours.type, types.ArrayType) and isinstance(theirs.type, types.ArrayType):
        elements = inner([(item, ours.type.elementType), (item, theirs.type.elementType)])
        return elements and [joined(f"transform({v.sql}, {item} -> {text})", "[]") for v, text in zip(both, elements)]
    if isinstance(ours.type, types.MapType) and isinstance(theirs.type, types.MapType):
        keys = inner([(f"{item}.key", ours.type.keyType), (f"{item}.key", theirs.type.keyType)])
        values = inner([(f"{item}.value", ours.type.valueType), (f"{item}.value", theirs.type.valueType)])
        if not (keys and values):
            return None
        return [
            joined(f"sort_array(transform(map_entries({v.sql}), {item} -> concat({key}, ':', {value})))", "{}")
            for v, key, value in zip(both, keys, values)
        ]
    if isinstance(ours.type, types.StructType) and isinstance(theirs.type, types.StructType):
        known, sides = Names(theirs.type), [["'{'"], ["'{'"]]
        for position, field in enumerate(ours.type):
            other = known.get(field.name)
            if other is None or len(ours.type) != len(theirs.type):
                return None
            texts = inner([(f"{v.sql}.{sql.name(f.name)}", f.dataType) for v, f in zip(both, (field, other))])
            if texts is None:
                return None
            for side, text in zip(sides, texts):
                side += [sql.text(f"{',' * bool(position)}{field.name}:"), text]
        return [f"concat({', '.join(side)}, '}}')" for side in sides]
    if ours.type.typeName() == "variant":  # which keeps its keys sorted
        return [f"to_json({value.sql})" for value in both]
    return [f"CAST({value.sql} AS STRING)" for value in both] if ours.type == theirs.type else None


def _exact_text(value: str, kind: types.DataType) -> str:
    """Text that no other value of the type has, and that does not run into its neighbours."""
    if isinstance(kind, types.BinaryType):
        return f"hex({value})"
    if isinstance(kind, types.TimestampType):  # whose text is the same for two instants where clocks go back
        return f"CAST(unix_micros({value}) AS STRING)"
    if isinstance(kind, TEXT):
        return f"""concat('"', replace({value}, '"', '""'), '"')"""
    return f"CAST({value} AS STRING)"


def group_id(values: list[Value]) -> str:
    """SQL for text that identifies a row's group, such as `["de",null]`. It starts with one text for each value."""
    if not values:
        return "''"
    texts, instants = [], []
    for value in values:
        if isinstance(value.type, types.BinaryType):
            text = f"hex({value.sql})"
        else:
            found = _pair(value, value, depth=1)  # as if inside another value, so that a nested one becomes text
            assert found, "every type pairs with itself"
            text = f"CAST({found.ours} AS STRING)"
        # A value that could not be converted is a group of its own, and not part of NULL's.
        texts.append(f"coalesce({text}, {value.text})" if value.text else text)
        if isinstance(value.type, types.TimestampType):
            instants.append(_exact_text(value.sql, value.type))
    return f"to_json(array({', '.join([*texts, *instants])}))"


def paired_group_ids(ours: list[Value], theirs: list[Value]) -> tuple[str, str]:
    """`group_id` for a table and its reference, such that equal values are one group whatever their types."""
    own, others = [], []
    for first, second in zip(ours, theirs):
        if first.type.simpleString() != second.type.simpleString():
            found = pair(first, second)
            first = replace(first, sql=found.ours, type=found.type, text=first.as_text)
            second = replace(second, sql=found.theirs, type=found.type, text=second.as_text)
        own.append(first)
        others.append(second)
    return group_id(own), group_id(others)
