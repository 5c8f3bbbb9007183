"""A key's columns, and a reference's, in types in which they compare exactly."""

from __future__ import annotations

from dataclasses import dataclass

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._core.errors import InvalidRule
from airflow_dq._core.shapes import Lookup, Present, Uniqueness, Values
from airflow_dq._engine.backends.dialects import Dialect
from airflow_dq._engine.bind import equality, value_tests
from airflow_dq._engine.bind.columns import FLOATS, PLAIN, Value

ELEMENT = "__dq_element"


@dataclass(frozen=True)
class Key:
    parts: list[str]  # SQL for each of the key's columns
    complete: str  # TRUE where no part is NULL
    hashable: bool  # whether equal keys are sure to have equal hashes
    reference: DataFrame | None = None  # its columns pair with `parts`
    array: str | None = None  # the column whose elements, called ELEMENT, are looked up
    integer: int | None = None  # the position of the last part that is a whole number


def incomplete(values: list[Value], shape: Uniqueness | Lookup) -> str:
    """TRUE for a key that is a violation by itself, because a part is unconvertible, or is NULL and NULLs fail."""
    present = Values([], Present(), shape.nulls_fail, shape.elements)
    return value_tests.violation(present, values, Dialect())


def own_key(values: list[Value], shape: Uniqueness, per: list[Value]) -> Key:
    """The key of a unique rule. With `per`, the row's group is its last part."""
    for value in values:
        if shape.elements and isinstance(value.type, types.ArrayType):
            raise InvalidRule(
                "unique compares whole values. Remove elements, or test array_distinct() in an expression"
            )
    parts = [equality.comparable(value) for value in values]
    if per:
        parts.append(equality.group_id(per))
    return Key(parts, _complete(values), _hashable(values), integer=_last_integer_part(values))


def shared_key(ours: list[Value], theirs: list[Value], reference: DataFrame, shape: Lookup) -> Key:
    """The key of a lookup, with each part in a type that it shares with the reference's column."""
    array = None
    if shape.elements and len(ours) > 1 and any(isinstance(value.type, types.ArrayType) for value in ours):
        raise InvalidRule("elements works only on a key of one array column. Remove it, or the other columns")
    first = ours[0]
    if shape.elements and isinstance(first.type, types.ArrayType):
        array = first.sql
        ours = [Value(first.name, ELEMENT, first.type.elementType, first.text_format)]
    parts, reference_columns = [], []
    for position, (our_value, their_value) in enumerate(zip(ours, theirs)):
        our_part, their_part, _ = equality.pair(our_value, their_value)
        parts.append(our_part)
        reference_columns.append(f"{their_part} AS __dq_theirs{position}")
    return Key(
        parts=parts,
        complete=_complete(ours),
        hashable=array is None and _hashable([*ours, *theirs]),
        reference=reference.selectExpr(*reference_columns),
        array=array,
        integer=_last_integer_part(ours, theirs),
    )


def _complete(values: list[Value]) -> str:
    return sql.all_of(f"{value.sql} IS NOT NULL" for value in values)


def _last_integer_part(*keys: list[Value]) -> int | None:
    """The last position at which each of the keys has an integer."""
    last = None
    for position, values in enumerate(zip(*keys)):
        if all(isinstance(value.type, types.IntegralType) for value in values):
            last = position
    return last


def _hashable(values: list[Value]) -> bool:
    """Equal floats, and equal texts under a collation, can differ in their bytes."""
    if any("collate" in value.type.simpleString() for value in values):
        return False
    return all(isinstance(value.type, PLAIN) and not isinstance(value.type, FLOATS) for value in values)
