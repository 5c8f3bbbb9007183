"""Rules for the meanings that several tools share, and that no one kind has."""

import re
from collections.abc import Sequence
from typing import Any

from airflow_dq._authoring.draft import Keys
from airflow_dq._authoring.importers.common import all_of
from airflow_dq._authoring.importers.thresholds import Allowed
from airflow_dq._authoring.importers.warehouse import SELF
from airflow_dq._core import sql

_FUNCTIONS = {"sum": "sum({})", "mean": "avg({})", "min": "min({})", "max": "max({})", "count": "count({})"}
_FUNCTIONS |= {"distinct_count": "count(DISTINCT {})", "stddev": "stddev_samp({})"}
_FUNCTIONS |= {f"{name}_length": name + "(length({}))" for name in ("min", "max", "avg")}


def any_present(columns: Sequence[str]) -> str:
    return " OR ".join(f"{sql.name(column)} IS NOT NULL" for column in columns)


def all_present(columns: Sequence[str]) -> str | None:
    return all_of(any_present([column]) for column in columns)


def unique_with_nulls(columns: Sequence[str]) -> Keys:
    """As in GROUP BY, a NULL equals a NULL. `unique` would leave such a key out, so it gets the key as one text."""
    name = re.sub(r"\W", "_", "_".join(columns))
    parts = ", ".join(f"CAST({sql.name(column)} AS STRING)" for column in columns)
    rule = {"kind": "unique", "name": f"unique_{name}", "column": f"{name}_as_one"}
    return rule | {"computed": f"to_json(array({parts}))"}


def repeated_keys(columns: Sequence[str], where: str | None = None) -> str:
    """A query with one row for each key that has copies. Some tools count those, and not the copies."""
    key = ", ".join(map(sql.name, columns))
    return f"SELECT {key} FROM {SELF}{f' WHERE {where}' if where else ''} GROUP BY {key} HAVING count(*) > 1"


def row_count(allowed: Allowed, per: Sequence[str] = ()) -> Keys:
    if allowed.is_outside or (per and not allowed.includes_zero()):  # without rows there is no group to fail
        return measure("row_count", "count(*)", allowed, per=per)
    return {"kind": "row_count", **allowed.as_count_bounds(), "per": list(per) or None}


def statistic(function: str, column: str, allowed: Allowed, null_passes: bool = False, per: Sequence[str] = ()) -> Keys:
    """Without values, SQL gives NULL, where an `aggregate` rule fails or has a sum of 0. So some need a query."""
    aggregate: dict[str, Any] = {"kind": "aggregate", "column": column, "function": function, "per": list(per) or None}
    if function == "sum":
        fits = allowed.includes_zero() == null_passes
    elif function.endswith("count"):
        fits = not per or allowed.includes_zero()  # without rows there is no group to fail
    else:
        fits = function in ("mean", "min", "max") and not null_passes
    if fits and not allowed.is_outside:
        return aggregate | allowed.as_bounds()
    return measure(f"aggregate_{column}", _FUNCTIONS[function].format(sql.name(column)), allowed, null_passes, per)


def measure(name: str, aggregate: str, allowed: Allowed, null_passes: bool = False, per: Sequence[str] = ()) -> Keys:
    return result_of(name, aggregated(aggregate, per), allowed, null_passes)


def aggregated(aggregate: str, per: Sequence[str], table: str = SELF) -> str:
    """A query with the columns `group_names(per)` and `result`."""
    groups = [sql.name(column) for column in per]
    named = [one if one == name else f"{one} AS {name}" for one, name in zip(groups, group_names(per), strict=True)]
    query = f"SELECT {', '.join([*named, f'{aggregate} AS result'])} FROM {table}"
    return f"{query} GROUP BY {', '.join(groups)}" if groups else query


def group_names(per: Sequence[str]) -> list[str]:
    """The columns' own, but for a nested one and one that is called result."""
    return [sql.name(f"{one.replace('.', '_')}_group" if "." in one or one.lower() == "result" else one) for one in per]


def result_of(name: str, query: str, allowed: Allowed, null_passes: bool = False) -> Keys:
    """The query has a column `result`. The rule returns the rows in which that is not allowed."""
    holds = allowed.condition("result")
    wrong = f"NOT ({holds})" if null_passes else f"result IS NULL OR NOT ({holds})"
    return {"kind": "query", "name": name, "sql": f"SELECT * FROM ({query}) WHERE {wrong}"}


def freshness(column: str, max_age: str) -> Keys:
    """The other tools take the greatest value as it is, even if it lies in the future."""
    return {"kind": "freshness", "column": column, "max_age": max_age, "future": "pass"}
