"""Finds a rule's columns in a schema, and describes each as a `Value`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from pyspark.sql import types

from airflow_dq._core import headings, sql
from airflow_dq._core.errors import InvalidRule, suggestion
from airflow_dq._engine.bind.conversions import TextFormat
from airflow_dq._engine.bind.spellings import Spelling

TEXT = (types.StringType, types.CharType, types.VarcharType)
FLOATS = (types.FloatType, types.DoubleType)
TIMES = (types.DateType, types.TimestampType, types.TimestampNTZType)
PLAIN = (*TEXT, *TIMES, types.NumericType, types.BooleanType, types.BinaryType)
NESTED = (types.StructType, types.ArrayType, types.MapType)
_PATH_PART = re.compile(r"`((?:[^`]|``)+)`|([^.`]+)")


@dataclass(frozen=True)
class Value:
    """A column as a rule sees it."""

    name: str
    sql: str
    type: types.DataType
    text_format: TextFormat
    text: str | None = None  # SQL for the original text, if the value was converted from text
    unconvertible: str | None = None  # SQL that is TRUE where that conversion fails
    from_text: bool = False  # whether it comes from a file without types, where text may really be a number
    is_private: bool = False
    spelling: Spelling | None = None  # of text in which every value has it

    @property
    def as_text(self) -> str:
        if self.text:
            return self.text
        return self.sql if isinstance(self.type, TEXT) else f"CAST({self.sql} AS STRING)"

    @property
    def normal(self) -> str:
        """SQL for the value with -0.0 turned into 0.0, so that equal values are written and hashed alike."""
        return f"({self.sql} + 0)" if isinstance(self.type, FLOATS) else self.sql

    def unless(self, condition: str) -> str:
        """TRUE where there is a value and the condition is FALSE or NULL, as it is for unconvertible text."""
        return f"{self.sql} IS NOT NULL AND NOT {sql.is_true(condition)}"

    def lost_in(self, converted: str) -> str:
        """TRUE where there is a value, but this conversion of it gives NULL."""
        return f"{self.text or self.sql} IS NOT NULL AND {converted} IS NULL"

    def require_plain(self) -> None:
        if isinstance(self.type, types.ArrayType):
            raise InvalidRule(f"{self.name} is an array. Add elements: true to a row rule, to test each element")
        if not isinstance(self.type, PLAIN):
            raise self.wrong_type("text, a number or a date")

    def wrong_type(self, wanted: str) -> InvalidRule:
        found = self.type.simpleString()
        found = re.sub("struct<.*>", "struct<...>", found) if self.from_text else found  # JSON's keys can be data
        return InvalidRule(
            f"the rule expects {wanted}, but {self.name} is {found}. Change the rule, or cast the column in computed"
        )


class Names:
    """The fields of a struct by name, ignoring case as Spark does."""

    def __init__(self, struct: types.StructType) -> None:
        self.exact = {field.name: field for field in struct.fields}
        self._by_lower_case = {field.name.lower(): field for field in struct.fields}

    def get(self, name: str) -> types.StructField | None:
        return self.exact.get(name) or self._by_lower_case.get(name.lower())

    def resolve(self, name: str, owner: str, lists_names: bool = False) -> tuple[list[str], types.DataType]:
        """Return the path to a column or nested field, and its type. `lists_names` says that they are no values."""
        found = self._path_to(name)
        if found is None:
            # A struct's keys can be data, so they are never listed.
            is_plain = lists_names and not headings.misspelt(name, self._known_names())
            hint = (
                suggestion(name, self.exact, "columns") if is_plain else headings.suggestion(name, self._known_names())
            )
            raise InvalidRule(f"{owner} has no column '{name}'. {hint}")
        return found

    def has(self, name: str) -> bool:
        return self._path_to(name) is not None

    def _path_to(self, name: str) -> tuple[list[str], types.DataType] | None:
        found = self._find(name.split("."))
        if found is None and "`" in name:
            return self._find([quoted.replace("``", "`") or bare for quoted, bare in _PATH_PART.findall(name)])
        return found

    def _known_names(self) -> list[str]:
        names = list(self.exact)
        for field in self.exact.values():
            if isinstance(field.dataType, types.StructType):
                names += [f"{field.name}.{inner}" for inner in field.dataType.names]
        return names

    def _find(self, parts: list[str]) -> tuple[list[str], types.DataType] | None:
        # The longest name first: a column called `geo.lat` wins over the field lat of geo.
        for length in range(len(parts), 0, -1):
            field = self.get(".".join(parts[:length]))
            if field is None:
                continue
            if length == len(parts):
                return [field.name], field.dataType
            nested = _find_inside(field.dataType, parts[length:])
            if nested:
                path, data_type = nested
                return [field.name, *path], data_type
        return None


def _find_inside(container: types.DataType, parts: list[str]) -> tuple[list[str], types.DataType] | None:
    if isinstance(container, types.StructType):
        return Names(container)._find(parts)
    if isinstance(container, types.ArrayType) and isinstance(container.elementType, types.StructType):
        # A field of an array of structs is an array of that field's values.
        found = Names(container.elementType)._find(parts)
        if found:
            path, data_type = found
            return path, types.ArrayType(data_type)
    return None


def path_sql(path: list[str]) -> str:
    return ".".join(map(sql.name, path))


def types_in(kind: types.DataType) -> Iterator[types.DataType]:
    """The type, and every type inside it."""
    yield kind
    if isinstance(kind, types.StructType):
        for field in kind:
            yield from types_in(field.dataType)
    elif isinstance(kind, types.ArrayType):
        yield from types_in(kind.elementType)
    elif isinstance(kind, types.MapType):
        yield from types_in(kind.keyType)
        yield from types_in(kind.valueType)


def declared_type(column: types.StructField) -> str:
    """The type as its table declares it. Readers show VARCHAR(n) and CHAR(n) as a string."""
    return (column.metadata or {}).get("__CHAR_VARCHAR_TYPE_STRING") or column.dataType.simpleString()


def length_of(type_name: str) -> int | None:
    """The n of varchar(n) or char(n)."""
    found = re.fullmatch(r"(?:var)?char\((\d+)\)", type_name)
    return int(found[1]) if found else None


def is_orderable(data_type: types.DataType) -> bool:
    if isinstance(data_type, types.ArrayType):
        return is_orderable(data_type.elementType)
    if isinstance(data_type, types.StructType):
        return all(is_orderable(field.dataType) for field in data_type.fields)
    return isinstance(data_type, (*PLAIN, types.NullType, types.DayTimeIntervalType))
