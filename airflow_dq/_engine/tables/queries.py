"""A user's query must return no rows, or few."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame, Row

from airflow_dq._core import chains, fragments, messages, sql, tokens
from airflow_dq._core.plan import is_private
from airflow_dq._core.report import Record
from airflow_dq._engine.backends import failures
from airflow_dq._engine.bind import conversions, mentions, text_typing
from airflow_dq._engine.bind.columns import TEXT, Value
from airflow_dq._engine.bind.conversions import TextFormat
from airflow_dq._engine.bind.dataset import Dataset
from airflow_dq._engine.scan import sampling
from airflow_dq._engine.scan.counting import Measure
from airflow_dq._engine.tables.base import GROUP, CheckContext, Figures, Finding, TableCheck, as_invalid_rule


def _as_seen(data: Dataset, query: str) -> list[Value]:
    """The columns as the query sees them.

    One of a text file that the query compares or calculates with has the type of its numbers or times. One that it
    only passes on has a type if that changes none of its values.
    """
    untyped = {v.name.lower(): v.name for v in data.values if v.from_text and isinstance(v.type, TEXT)}
    usages: dict[str, set[str]] = defaultdict(set)
    for mention in mentions.find(tokens.read(query), lambda token: untyped.get(token.identifier.lower()), "", True):
        is_equality = mention.usage == "open" and mention.partner and not mention.is_ordered
        usages[mention.column].add("item" if is_equality or mention.usage in ("sort", "group") else mention.usage)
    profiles = data.profiles(name for name, found in usages.items() if found - {"text", "null"})
    seen = []
    for value in data.values:
        found, kind = usages.get(value.name, set()), None
        compared = next((usage for usage in ("number", "time", "open") if usage in found), None)
        if compared and not ("text" in found and not profiles[value.name].lossless_type):
            kind = text_typing.column_type(value.name, compared, profiles[value.name])
        elif found - {"text", "null"} and "text" not in found:
            kind = profiles[value.name].lossless_type
        if kind:
            typed = conversions.typed(value.sql, kind, value.text_format, any_number=True)
            value = replace(value, sql=typed, type=kind, unconvertible=value.lost_in(typed))
        seen.append(value)
    return seen


def _selected(values: list[Value]) -> list[str]:
    return [f"{value.sql} AS {sql.name(value.name)}" for value in values]


class QueryCheck(TableCheck, name="query"):
    def __init__(self, context: CheckContext, query: str, references: list[str], max_rows: int) -> None:
        for data in (context.data, *(context.references[name] for name in references)):
            query = data.with_clear_names(query)
        self._rule, self._reference_names, self._max_rows = context.rule, references, max_rows
        top = tokens.read(query)
        context.data.dialect.adapt_query(top)
        chains.balance(top)
        for siblings, position, _ in tokens.walk(top):
            token = siblings[position]
            token.text = "{rows} " if token.kind == "self" else token.text.replace("{", "{{").replace("}", "}}")
        self._statement, named = tokens.write(top), fragments.names(query)
        self._data, self._named = context.data, named
        values = _as_seen(context.data, query)
        # The query would see these as NULL.
        self._unconvertible = [v.unconvertible for v in values if v.unconvertible and v.name.lower() in named]
        self._columns = _selected(values)
        self._references = {}
        for number, name in enumerate(references):
            other = context.references[name]
            self._references[f"r{number}"] = other.frame.selectExpr(*_selected(_as_seen(other, query)))
        with as_invalid_rule("sql"):
            self._schema = self._violations(context.data.frame).schema

    def _violations(self, rows: DataFrame, without: Collection[str] = ()) -> DataFrame:
        named = [f"{sql.name(name)} AS (SELECT * FROM {{r{n}}})" for n, name in enumerate(self._reference_names)]
        opening = f"WITH {', '.join(named)} " if named else ""
        frames: dict[str, Any] = {"rows": rows.selectExpr(*self._columns), **self._references}
        if without:
            frames = {name: _emptied(frame, without) for name, frame in frames.items()}
        return rows.sparkSession.sql(f"{opening}SELECT * FROM ({self._statement}) __dq_violations", **frames)

    def measures(self, scope: str) -> dict[str, Measure]:
        if not self._unconvertible:
            return {}
        return {"unconvertible": Measure(f"count_if({scope} AND {sql.any_of(self._unconvertible)})")}

    def queries(self, rows: DataFrame) -> list[DataFrame]:
        return [self._violations(rows).selectExpr("count(*) AS n").selectExpr("n", f"'' AS {GROUP}")]

    def finding(self, evaluated: int, figures: Figures) -> Finding:
        if figures.get("unconvertible"):
            rows = messages.amount(figures["unconvertible"], "row")
            return Finding(True, None, f"a value is not of its type in {rows}")
        found = figures["n"]
        return Finding(found > self._max_rows, found, f"the query returns {messages.amount(found, 'row')}")

    def records(self, rows: DataFrame, most: int) -> list[Record]:
        values = [
            Value(self._name(n, field.name), f"c{n}", field.dataType, TextFormat(), is_private=self._hides(field.name))
            for n, field in enumerate(self._schema)
        ]
        found = self._first(self._violations(rows), values, most)
        # Through * or a list of aliases, a query can give a private value any name. So a value is shown only if the
        # query gives it without the private columns too.
        is_checked = self._data.private and not all(value.is_private for value in values)
        harmless = self._without_private_columns(rows, values, most) if is_checked else found
        known = {cell for row in harmless for cell in enumerate(row)}
        records = []
        for row in found:
            shown = {
                value.name: sampling.plain(value if cell in known else replace(value, is_private=True), cell[1])
                for value, cell in zip(values, enumerate(row))
            }
            records.append(messages.for_record(self._rule, {}, shown))
        return records

    def _first(self, violations: DataFrame, values: list[Value], most: int) -> list[Row]:
        texts = [f"{sampling.as_text(value)} AS {value.sql}" for value in values]
        shown = violations.toDF(*(value.sql for value in values)).selectExpr(*texts)
        return shown.orderBy(*(value.sql for value in sorted(values, key=lambda one: one.is_private))).head(most)

    def _without_private_columns(self, rows: DataFrame, values: list[Value], most: int) -> list[Row]:
        try:
            return self._first(self._violations(rows, without=self._data.private), values, most)
        except failures.SPARK_ERRORS:  # it needs them, so nothing that it returns is shown
            return []

    def _hides(self, column: str) -> bool:
        private = self._data.private
        names_one = any(name.lower().replace("`", "").split(".")[0] in self._named for name in private)
        return bool(private) and (names_one or is_private(column, private) or not self._is_passed_on(column))

    def _is_passed_on(self, column: str) -> bool:
        return column.lower() in {value.name.lower() for value in self._data.source}

    def _name(self, position: int, column: str) -> str:
        """PIVOT makes names of values, and `struct.*` of keys."""
        is_known = not self._data.private or column.lower() in self._named or self._is_passed_on(column)
        return column if is_known else f"column {position + 1}"


def _emptied(rows: DataFrame, columns: Collection[str]) -> DataFrame:
    """With NULL in these columns."""
    quoted = {name: sql.name(name) for name in rows.columns}
    return rows.selectExpr(
        *(f"IF(FALSE, {text}, NULL) AS {text}" if is_private(name, columns) else text for name, text in quoted.items())
    )
