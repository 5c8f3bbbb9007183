"""Applies a location's `where` to its rows. It leaves out no row because it could not read a value."""

from __future__ import annotations

from dataclasses import replace

from pyspark.sql import DataFrame

from airflow_dq._core import chains, sql
from airflow_dq._core.errors import InvalidRule
from airflow_dq._core.messages import amount
from airflow_dq._engine.bind import hints
from airflow_dq._engine.bind.columns import TEXT
from airflow_dq._engine.bind.dataset import Dataset, Fragment
from airflow_dq._engine.bind.table import Table


class Unreadable(InvalidRule):
    def __init__(self, columns: str, rows: int, fix: str) -> None:
        super().__init__(
            f"it cannot read {columns} in {amount(rows, 'row')}, which would go unchecked{fix}. "
            "To leave such rows out, say so first, as in qty <> 'n/a' AND qty > 0."
        )
        self.columns, self.rows = columns, rows


def selected(table: Table, condition: str) -> Table:
    """A text file's columns are read as in a rule's filter. Any other condition reaches the engine as it is."""
    rows, is_chosen = chosen(table, condition)
    frame = rows.where(is_chosen).select(*map(sql.name, table.frame.columns))
    _ = frame.schema  # some engines look at the condition only now
    return replace(table, frame=frame)


def chosen(table: Table, condition: str, among: str = "") -> tuple[DataFrame, str]:
    """The rows with any columns that the condition needs, and its SQL. `among` is SQL that must hold as well."""
    data = Dataset(table)
    texts = chains.conjuncts(data.with_clear_names(condition))
    data.study(texts, "where")
    parts = [data.fragment(text, "where") for text in texts]
    if among:
        kinds = data.frame.selectExpr(*(f"{part.sql} AS c{number}" for number, part in enumerate(parts))).dtypes
        if other := next((kind for _, kind in kinds if kind != "boolean"), None):  # Sail would take 1 for TRUE
            raise InvalidRule(f"it gives a value of the type {other}, and not TRUE or FALSE. Compare it with something")
        parts.append(Fragment(among, [], None, False))
    is_chosen = sql.all_of(data.backend.only_if_true(part.sql) for part in parts)
    # A filter could also name the columns that an earlier step has left out, and a SELECT cannot.
    _ = data.frame.selectExpr(f"{is_chosen} AS __dq_chosen").schema
    _refuse_unreadable(data, parts)
    return data.frame, is_chosen


def _refuse_unreadable(data: Dataset, parts: list[Fragment]) -> None:
    """A row does no harm if another part of the condition rules it out, or if it is chosen anyway."""
    converting = [part for part in parts if part.unconvertible]
    if not converting:
        return
    rows = data.frame.where(sql.all_of(part.sql for part in parts if not part.unconvertible))
    # Where the engine would convert, it must not get as far as a value on which it throws.
    is_chosen = sql.all_of(part.sql for part in converting) if data.table.from_text else "FALSE"
    may_hold = (sql.first_that_applies({str(part.unconvertible): "TRUE"}, otherwise=part.sql) for part in converting)
    is_unreadable = sql.any_of(str(part.unconvertible) for part in converting)
    undecided = sql.all_of([is_unreadable, *may_hold, f"NOT {sql.is_true(is_chosen)}"])
    texts = [value for part in converting for value in part.values if value.text or isinstance(value.type, TEXT)]
    fixes = [f"{hints.aggregate(value, None, 'TRUE')} AS fix{n}" for n, value in enumerate(texts)]
    count, *found = rows.where(undecided).selectExpr("count(*) AS n", *fixes).collect()[0]
    if count:
        hinted = {value.name: fix for value, fix in zip(texts, found) if fix is not None}
        names = list(hinted or dict.fromkeys(value.name for value in texts)) or ["a column"]
        fix = hints.sentence(next(iter(hinted.values()), None)) or f". {hints.OPTIONS}"
        fix = fix.replace("in repairs", "in the condition")  # which comes before the repairs
        raise Unreadable(" or ".join(names), count, fix)
