"""A table must have certain columns, or a column certain values."""

from __future__ import annotations

import re

from pyspark.sql import DataFrame, types

from airflow_dq._core import headings, messages, privacy
from airflow_dq._core.errors import InvalidRule
from airflow_dq._core.plan import is_private
from airflow_dq._core.shapes import Scalar
from airflow_dq._engine import backends
from airflow_dq._engine.bind import conversions, hints, numbers, ranges
from airflow_dq._engine.bind.columns import FLOATS, PLAIN, TEXT, TIMES, Names, Value, declared_type, length_of, path_sql
from airflow_dq._engine.scan import flags
from airflow_dq._engine.scan.counting import Measure
from airflow_dq._engine.tables.base import GROUP, CheckContext, Figures, Finding, TableCheck, as_invalid_rule

# Names for several types each, and the type as which a text file's values must then be readable.
_FAMILIES: dict[str, tuple[tuple[type, ...], str | None]] = {
    "any": ((types.DataType,), None),
    "string": (TEXT, "string"),
    "integer": ((types.IntegralType,), "bigint"),
    "number": ((types.NumericType,), "double"),
    "decimal": ((types.DecimalType,), "double"),
    "timestamp": ((types.TimestampType, types.TimestampNTZType), "timestamp"),
    "array": ((types.ArrayType,), None),
    "map": ((types.MapType,), None),
    "struct": ((types.StructType,), None),
}


class SchemaCheck(TableCheck, name="schema"):
    def __init__(self, context: CheckContext, columns: dict[str, str], allows_extras: bool, ordered: bool) -> None:
        self._data = context.data
        self._faults: list[str] = []
        self._unreadable: dict[str, str] = {}  # SQL for a text file's values that are not of their type
        self._hints: dict[str, tuple[Value, str]] = {}  # for those faults, the column and what it should hold
        schema, found = context.data.table.frame.schema, []
        self._names = Names(schema)
        self._source = {value.name: value.sql for value in context.data.source}
        for name, wanted in columns.items():
            exact = None if wanted in _FAMILIES else self._parsed(name, wanted)
            try:
                path, kind = self._names.resolve(name, "")
            except InvalidRule:
                self._faults.append(f"{name} is missing")
            else:
                found.append(path[0])
                self._compare(name, path, kind, wanted, exact)
        if not allows_extras:
            given = context.data.table.written_order
            doubtful = [] if headings.are_confirmed(given, columns) else given
            self._faults += [
                f"{headings.by_position(name, doubtful)} is extra" for name in schema.names if name not in found
            ]
        orders = (
            [name for name in order if name in found] for order in (schema.names, context.data.table.written_order)
        )
        if ordered and list(dict.fromkeys(found)) not in orders:
            self._faults.append("the columns are in another order")

    def _parsed(self, name: str, wanted: str) -> types.DataType:
        with as_invalid_rule(f"the type of {name}"):
            bare = re.sub(r"\b(var)?char\(\d+\)", "string", wanted)
            return self._data.frame.sparkSession.sql(f"SELECT CAST(NULL AS {bare})").schema[0].dataType

    def _compare(
        self, name: str, path: list[str], kind: types.DataType, wanted: str, exact: types.DataType | None
    ) -> None:
        table = self._data.table
        column = self._source[path[0]]
        value = Value(name, ".".join(filter(None, [column, path_sql(path[1:])])), kind, table.text_format)
        is_untyped = table.from_text and path[0] not in table.declared and isinstance(kind, (*PLAIN, types.NullType))
        kind = table.declared.get(path[0], kind)
        stated = declared_type(self._names.exact[path[0]]) if len(path) == 1 else ""
        if "char(" in wanted and "char(" in stated:
            if stated.lower() != wanted:
                self._faults.append(f"{name} is {stated}, not {wanted}")
            return
        fits = (
            kind.simpleString().lower() == exact.simpleString().lower()
            if exact
            else isinstance(kind, _FAMILIES[wanted][0])
        )
        readable = conversions.type_named(exact.simpleString() if exact else _FAMILIES[wanted][1] or "")
        if (limit := length_of(wanted)) is not None and (fits or is_untyped):
            self._unreadable[f"{name} is longer than {wanted} allows"] = f"length({value.as_text}) > {limit}"
        elif not fits and is_untyped and readable:
            self._unreadable[f"{name} cannot be read as {wanted}"] = value.lost_in(_read_as(value, readable, not exact))
            self._hints[f"{name} cannot be read as {wanted}"] = (
                value,
                "time" if isinstance(readable, TIMES) else "number",
            )
        elif not fits:
            actual = (
                privacy.type_name(kind.simpleString()) if is_private(name, self._data.private) else kind.simpleString()
            )
            self._faults.append(f"{name} is {actual}, not {wanted}")

    def measures(self, scope: str) -> dict[str, Measure]:
        found = {}
        for n, (fault, is_bad) in enumerate(self._unreadable.items()):
            found[f"m{n}"] = Measure(f"count_if({scope} AND {is_bad})")
            if fault in self._hints:
                found[f"hint{n}"] = Measure(hints.aggregate(*self._hints[fault], f"{scope} AND {is_bad}"), "min")
        return found

    def finding(self, evaluated: int, figures: Figures) -> Finding:
        counts = {fault: figures.get(f"m{n}") for n, fault in enumerate(self._unreadable)}
        faults = [
            *self._faults,
            *(f"{fault} in {messages.amount(count, 'row')}" for fault, count in counts.items() if count),
        ]
        fixes = dict.fromkeys(hints.sentence(figures.get(f"hint{n}")) for n in range(len(counts)))
        text = messages.some(faults, 20, "; ") + "".join(fixes)
        return Finding(bool(faults), len(faults), text or "the columns are as stated")


def _read_as(value: Value, kind: types.DataType, any_number: bool) -> str:
    """A JSON number is judged by its value, and not by how an engine prints it."""
    if isinstance(value.type, FLOATS) and numbers.is_exact(kind):
        return numbers.converted(value, kind)
    return conversions.typed(value.as_text, kind, value.text_format, any_number)


class HasValuesCheck(TableCheck, name="has_values"):
    def __init__(self, context: CheckContext, column: str, values: list[Scalar]) -> None:
        self._wanted = values
        self._value = value = context.data.value(column)
        if isinstance(value.type, types.NullType):
            self._value = value = Value(value.name, value.as_text, types.StringType(), value.text_format)
        value.require_plain()
        dialect, distinct = context.data.dialect, Value(value.name, "value", value.type, value.text_format)
        self._is_listed = value.unless(ranges.not_listed(values, value, dialect))
        self._flags = [flags.Flag(distinct.unless(ranges.not_listed([v], distinct, dialect))) for v in values]

    def queries(self, rows: DataFrame) -> list[DataFrame]:
        values = rows.where(self._is_listed).selectExpr(GROUP, f"{self._value.sql} AS value").distinct()
        raised = values.selectExpr(GROUP, f"{flags.pattern(self._flags)} AS raised")
        return [backends.aggregate(raised, [GROUP], ["concat_ws(',', collect_set(raised)) AS found"])]

    def finding(self, evaluated: int, figures: Figures) -> Finding:
        found = set((figures.get("found") or "").split(","))
        missing = [str(value) for n, value in enumerate(self._wanted) if str(n) not in found]
        text = f"no row has {messages.some(missing, 20)}" if missing else f"all {len(self._flags):,} values are there"
        return Finding(bool(missing), len(missing), text, len(missing))
