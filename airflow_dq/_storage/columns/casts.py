"""SQL that gives a value another type, and SQL that tells whether that changes it."""

from __future__ import annotations

from typing import NamedTuple

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._engine.backends.file_io import with_leaves
from airflow_dq._engine.bind import conversions
from airflow_dq._engine.bind.columns import PLAIN, TEXT, TIMES, Names, declared_type, length_of
from airflow_dq._engine.bind.conversions import TextFormat

NEVER = "FALSE"
# Within each of these, every engine casts both ways.
_FAMILIES = (
    (types.NumericType,),
    (types.IntegralType, types.BooleanType),
    TIMES,
    (types.DayTimeIntervalType,),
    (types.YearMonthIntervalType,),
)


class Cast(NamedTuple):
    value: str
    loses: str  # TRUE where the value is lost or changed, and never NULL


def type_sql(kind: types.DataType) -> str:
    """Like simpleString(), but with quoted field names, and with string for text of any length."""
    if isinstance(kind, types.StructType):
        return f"struct<{', '.join(f'{sql.name(field.name)}: {type_sql(field.dataType)}' for field in kind)}>"
    if isinstance(kind, types.ArrayType):
        return f"array<{type_sql(kind.elementType)}>"
    if isinstance(kind, types.MapType):
        return f"map<{type_sql(kind.keyType)}, {type_sql(kind.valueType)}>"
    return "string" if isinstance(kind, TEXT) else kind.simpleString()


def same(first: types.DataType, second: types.DataType) -> bool:
    return type_sql(first) == type_sql(second)


def null(kind: types.DataType) -> str:
    return "NULL" if isinstance(kind, types.NullType) else f"CAST(NULL AS {type_sql(kind)})"


def without_void(kind: types.DataType) -> types.DataType:
    """The type with text in place of void, the type of a bare NULL, which few stores have."""
    return with_leaves(kind, lambda leaf: types.StringType() if isinstance(leaf, types.NullType) else leaf)


def count_losses(rows: DataFrame, converted: dict[str, Cast]) -> dict[str, int]:
    """For each name, in how many rows its cast changes the value."""
    risky = [name for name, found in converted.items() if found.loses != NEVER]
    counts = [f"count_if({converted[name].loses}) AS n{number}" for number, name in enumerate(risky)]
    found = dict(zip(risky, rows.selectExpr(*counts).collect()[0])) if risky else {}
    return {name: found.get(name) or 0 for name in converted}


def struct_sql(value: str, fields: dict[str, str]) -> str:
    """A struct of these fields, which is NULL where `value` is."""
    arguments = ", ".join(f"{sql.text(name)}, {field}" for name, field in fields.items())
    return f"IF({value} IS NULL, NULL, named_struct({arguments}))"


def to_column(value: str, old: types.DataType, column: types.StructField, text_format: TextFormat | None) -> Cast:
    """Like `cast`, but text that is too long for the column is lost too."""
    converted, limit = cast(value, old, column.dataType, text_format), length_of(declared_type(column))
    if limit is None:
        return converted
    return Cast(converted.value, any_loss([converted.loses, sql.is_true(f"length({converted.value}) > {limit}")]))


def cast(value: str, old: types.DataType, new: types.DataType, text_format: TextFormat | None, depth: int = 0) -> Cast:
    """Fields of structs are matched by name. Between types that have no cast, only NULL converts.

    With a `text_format`, text converts if it means the value, as 007 means 7. Without one, it must come back as it was.
    """
    if same(old, new):
        return Cast(value, NEVER)
    if isinstance(old, types.NullType):
        return Cast(null(new), NEVER)
    if isinstance(old, types.StructType) and isinstance(new, types.StructType):
        return _struct(value, old, new, text_format, depth)
    if isinstance(old, types.ArrayType) and isinstance(new, types.ArrayType):
        return _elements(value, old.elementType, new.elementType, text_format, depth)
    if isinstance(old, types.MapType) and isinstance(new, types.MapType):
        # Keys must come back as they were, or two of them could become one.
        keys = _elements(f"map_keys({value})", old.keyType, new.keyType, None, depth)
        values = _elements(f"map_values({value})", old.valueType, new.valueType, text_format, depth)
        entries = f"map_from_arrays({keys.value}, {values.value})"
        if keys.loses != NEVER:
            entries = f"IF({keys.loses}, NULL, {entries})"
        return Cast(entries, any_loss([keys.loses, values.loses]))
    if isinstance(old, types.MapType) and isinstance(new, types.StructType):  # JSON's {} is read as an empty map
        no_fields = struct_sql(value, {field.name: null(field.dataType) for field in new})
        return Cast(no_fields, f"({value} IS NOT NULL AND size({value}) > 0)")
    if isinstance(old, types.StructType) and isinstance(new, types.MapType) and isinstance(new.keyType, TEXT):
        return _entries(value, old, new, text_format, depth)
    if text_format and isinstance(old, TEXT) and isinstance(new, PLAIN):
        parsed = conversions.typed(value, new, text_format)
        return Cast(parsed, f"({value} IS NOT NULL AND {parsed} IS NULL)")
    if not _has_cast(old, new):
        return Cast(null(new), f"({value} IS NOT NULL)")
    converted = f"try_cast({value} AS {type_sql(new)})"
    return Cast(converted, f"(NOT (try_cast({converted} AS {type_sql(old)}) <=> {value}))")


def _has_cast(old: types.DataType, new: types.DataType) -> bool:
    if isinstance(old, TEXT) or isinstance(new, TEXT):
        return isinstance(old, PLAIN) and isinstance(new, PLAIN)
    return any(isinstance(old, family) and isinstance(new, family) for family in _FAMILIES)


def _struct(
    value: str, old: types.StructType, new: types.StructType, text_format: TextFormat | None, depth: int
) -> Cast:
    ours, unmatched = Names(old), set(old.names)
    fields, losses = {}, []
    for field in new:
        fields[field.name] = null(field.dataType)
        if found := ours.get(field.name):
            unmatched.discard(found.name)
            inner = cast(f"{value}.{sql.name(found.name)}", found.dataType, field.dataType, text_format, depth)
            fields[field.name] = inner.value
            losses.append(inner.loses)
    losses += [f"{value}.{sql.name(name)} IS NOT NULL" for name in sorted(unmatched)]
    loses = any_loss(losses)
    return Cast(struct_sql(value, fields), loses if loses == NEVER else f"({value} IS NOT NULL AND {loses})")


def _entries(value: str, old: types.StructType, new: types.MapType, text_format: TextFormat | None, depth: int) -> Cast:
    """A map of the struct's fields that have a value."""
    maps, losses = [], []
    for field in old:
        inner = cast(f"{value}.{sql.name(field.name)}", field.dataType, new.valueType, text_format, depth)
        maps.append(f"named_struct('key', {sql.text(field.name)}, 'value', {inner.value})")
        losses.append(inner.loses)
    filled = f"filter(array({', '.join(maps)}), __dq_{depth} -> __dq_{depth}.value IS NOT NULL)"
    return Cast(f"IF({value} IS NULL, NULL, map_from_entries({filled}))", any_loss(losses))


def _elements(array: str, old: types.DataType, new: types.DataType, text_format: TextFormat | None, depth: int) -> Cast:
    element = f"__dq_{depth}"
    inner = cast(element, old, new, text_format, depth + 1)
    if inner.value == element:
        return Cast(array, NEVER)
    loses = NEVER if inner.loses == NEVER else sql.is_true(f"exists({array}, {element} -> {inner.loses})")
    return Cast(f"transform({array}, {element} -> {inner.value})", loses)


def any_loss(conditions: list[str]) -> str:
    return sql.any_of(condition for condition in conditions if condition != NEVER)
