"""Which sources are costly to read again, and which of their columns a check needs, so that it caches no others."""

from __future__ import annotations

import re
from collections.abc import Collection

from pyspark.sql import DataFrame

from airflow_dq._core import fragments, sql
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._core.plan import Plan, RulePlan
from airflow_dq._core.shapes import Lookup, Uniqueness
from airflow_dq._engine import backends
from airflow_dq._engine.bind.table import Table

_EVERY_COLUMN = re.compile(r"(?<!count)[(,.]\s*\*|(select|distinct)\s*\*", re.I)


def is_costly(location: ResolvedLocation, table: Table) -> bool:
    """To read again."""
    return table.from_text or location.kind in ("jdbc", "query")


def of_source(plan: Plan) -> set[str] | None:
    """In lower case. None stands for all."""
    texts = [*plan.column_sql, *(text for rule in plan.rules for text in rule.fragments)]
    dropping_keys = [rule for rule in plan.rules if rule.shape.judges == "key" and rule.action == "drop"]
    # Which copy of a key is kept follows from all its values, and decides what another key rule still finds.
    compares_rows = len(dropping_keys) > 1 and any(isinstance(rule.shape, Uniqueness) for rule in dropping_keys)
    if plan.watch or compares_rows or any(map(names_every_column, texts)) or any(map(_sees_all, plan.rules)):
        return None
    named = set().union(*(rule.mentioned_names for rule in plan.rules), *map(fragments.names, plan.column_sql))
    return named | {name.lower().replace("`", "") for name in [*plan.key, *(one.column for one in plan.repairs)]}


def names_every_column(text: str) -> bool:
    return bool(_EVERY_COLUMN.search(text))


def _sees_all(rule: RulePlan) -> bool:
    """A query, a comparison of whole tables, or a rule on the schema."""
    return rule.judges_table and bool(rule.shape.other_sql() or rule.references or rule.kind == "schema")


def of_reference(plan: Plan, name: str) -> set[str] | None:
    shapes = [rule.shape for rule in plan.rules if name in rule.references]
    if not all(isinstance(shape, Lookup) for shape in shapes):
        return None
    columns = (column for shape in shapes if isinstance(shape, Lookup) for column in shape.reference_columns)
    return {column.lower().replace("`", "") for column in columns}


def narrowed(frame: DataFrame, needed: Collection[str] | None) -> DataFrame:
    """The other columns are NULL. They stay, so that names resolve and errors read as they do without this."""
    if needed is None or len({name.lower() for name in frame.columns}) < len(frame.columns):  # binding names twins
        return frame

    def is_needed(column: str) -> bool:
        return column in needed or any(name.startswith(f"{column}.") for name in needed)

    return frame.select(
        *(
            backends.expr(frame, sql.name(column.name))
            if is_needed(column.name.lower().replace("`", ""))
            else backends.expr(frame, "NULL").cast(column.dataType).alias(column.name)
            for column in frame.schema
        )
    )
