"""The meaning of each generic test of dbt, dbt_utils and dbt_expectations, as their macros give it."""

import re
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from airflow_dq._authoring.draft import Keys
from airflow_dq._authoring.importers import dialects, rules
from airflow_dq._authoring.importers.dialects import NoValue, column_name, literal
from airflow_dq._authoring.importers.thresholds import Allowed
from airflow_dq._authoring.importers.warehouse import SELF, Warehouse
from airflow_dq._core import sql
from airflow_dq._core.errors import InvalidRule
from airflow_dq.rules._fields import duration_of

_KEEP_BACKSLASHES = ("duckdb", "postgres", "trino")
_UNITS = {"second": "s", "minute": "m", "hour": "h", "day": "d", "week": "w"}
# Under this key, a rule has what dbt's thresholds count: a query, or ROWS for the rule's own violations.
FAILURES, ROWS = "failures", "rows"


class Arguments:
    """A test takes the arguments that it understands. One with any left over is not imported."""

    def __init__(self, given: Keys, column: str | None, warehouse: Warehouse) -> None:
        self.left, self._column, self.warehouse = dict(given), column, warehouse

    def take(self, name: str, *default: Any) -> Any:
        return self.left.pop(name, *default)

    def flag(self, name: str, default: bool) -> bool:
        return is_true(self.take(name, default))

    @property
    def has_column(self) -> bool:
        return bool(self._column)

    @property
    def column(self) -> str:
        if not self._column:
            raise InvalidRule("it names no column")
        return column_name(self._column)

    @property
    def pasted(self) -> str:
        """The column, in the warehouse's SQL."""
        return dialects.quoted(self.column, self.warehouse.adapter)

    def columns(self, name: str) -> list[str]:
        is_quoted = self.flag("quote_columns", False)
        return [column if is_quoted else column_name(column) for column in self.take(name)]

    def reference(self, name: str) -> str:
        return reference(self.take(name), self.warehouse)

    def value(self, written: Any) -> Any:
        """What SQL reads where the macro writes this without quotes."""
        if isinstance(written, bool | int | Decimal):
            return written
        if isinstance(written, date):
            raise InvalidRule(f"without quotes, SQL takes {written} for a subtraction")
        return dialects.value_of(str(written).strip(), self.warehouse.adapter)

    def quoted_value(self, value: Any) -> Any:
        """The macros write it as Python prints it, between quotes."""
        return self.value(f"'{float(value) if isinstance(value, Decimal) else value}'")

    def groups(self) -> list[str]:
        return [column_name(one) for one in self.take("group_by_columns", None) or self.take("group_by", None) or []]

    def bounds(self, strictly: bool) -> Allowed:
        stated = (self.take(name, None) for name in ("min_value", "max_value"))
        low, high = (bound if bound is None else self.value(bound) for bound in stated)
        return Allowed.between(low, high, strictly, strictly)


def is_true(value: object) -> bool:
    """dbt reads YAML 1.1, in which no and off are false too."""
    return bool(value) and str(value).lower() not in ("false", "no", "off")


def reference(call: str, warehouse: Warehouse) -> str:
    """The table's name in ref('orders'), ref('orders', v=2) or source('shop', 'orders')."""
    names = re.findall(r"""[(,]\s*['"]([^'"]+)['"]""", call)
    version = re.search(r"""\b(?:v|version)\s*=\s*['"]?(\w+)""", call)
    *owners, name = names or dialects.parts_of(call)
    name += f"_v{version[1]}" if version else ""
    return warehouse.reference([*owners, name], short=name)


def age(count: Any, period: str) -> str:
    if period.lower() not in _UNITS:
        raise InvalidRule(f"the period {period} has no fixed length")
    return f"{count}{_UNITS[period.lower()]}"


def _listed(given: Arguments, values: str, quotes: str) -> list[Any]:
    return list(map(given.quoted_value if given.flag(quotes, True) else given.value, given.take(values)))


def _by_row(given: Arguments, kind: str, **keys: Any) -> Keys:
    return {"kind": kind, "column": given.column, **keys, FAILURES: ROWS}


def _unique(given: Arguments) -> Keys:
    failures = rules.repeated_keys([given.column], rules.any_present([given.column]))
    return {"kind": "unique", "column": given.column, FAILURES: failures}


def _unique_combination(given: Arguments) -> Keys:
    columns = given.columns("combination_of_columns")
    return rules.unique_with_nulls(columns) | {FAILURES: rules.repeated_keys(columns)}


def _compound_unique(given: Arguments) -> Keys:
    columns = given.columns("column_list")
    if given.take("ignore_row_if", "all_values_are_missing") == "any_value_is_missing":
        complete = rules.all_present(columns)
        return {"kind": "unique", "columns": columns, FAILURES: rules.repeated_keys(columns, complete)}
    rule = rules.unique_with_nulls(columns)
    return rule | {"filter": rules.any_present(columns), FAILURES: rules.repeated_keys(columns)}


def _accepted_values(kind: str) -> Callable[[Arguments], Keys]:
    def rule(given: Arguments) -> Keys:
        values, column = _listed(given, "values", "quote"), sql.name(given.column)
        listed = f"{column} {'NOT IN' if kind == 'in_set' else 'IN'} ({', '.join(map(literal, values))})"
        failures = f"SELECT DISTINCT {column} FROM {SELF} WHERE {listed}"
        return {"kind": kind, "column": given.column, "values": values, FAILURES: failures}

    return rule


def _relationships(given: Arguments) -> Keys:
    theirs = [column_name(given.take("field"))]
    return _by_row(given, "exists_in", reference=given.reference("to"), reference_columns=theirs)


def _range(given: Arguments, strictly: bool) -> Keys:
    stated = {">": given.left.get("min_value"), "<": given.left.get("max_value")}
    try:
        bounds = given.bounds(strictly).as_bounds()
        for bound in bounds.values():
            if isinstance(bound, str):
                _require_time(bound)
        return _by_row(given, "range", **bounds)
    except NoValue:
        relations = (f"{r}{'' if strictly else '='} {bound}" for r, bound in stated.items() if bound is not None)
        return _expression(given, f"range_{given.column}", " AND ".join(f"{given.pasted} {one}" for one in relations))


def _require_time(text: str) -> None:
    try:
        datetime.fromisoformat(text)
    except ValueError:
        raise NoValue from None


def _expression(given: Arguments, name: str, condition: str) -> Keys:
    condition = given.warehouse.condition(condition)
    return {"kind": "expression", "name": name, "sql": condition, "nulls": "pass", FAILURES: ROWS}


def _expression_is_true(given: Arguments) -> Keys:
    """Under a column, dbt puts the column before an expression such as ">= 5"."""
    if given.has_column:
        return _expression(given, f"expression_{given.column}", f"{given.pasted} {given.take('expression')}")
    return _expression(given, "expression_row", given.take("expression"))


def _not_empty(given: Arguments) -> Keys:
    if given.flag("trim_whitespace", True):  # SQL's trim removes only spaces
        return _by_row(given, "matches", name=f"not_blank_{given.column}", pattern="[^ ]", partial=True)
    return _by_row(given, "length", min=1)


def _pattern(given: Arguments) -> str:
    """The macro pastes it into a SQL string, in which some warehouses take a backslash for an escape."""
    pattern, adapter = str(given.take("regex")).replace("''", "'"), given.warehouse.adapter
    is_raw = given.flag("is_raw", False) and adapter in (None, "bigquery", "snowflake")
    if is_raw or adapter in _KEEP_BACKSLASHES or (adapter is None and "\\\\" not in pattern):
        return pattern
    if adapter is None:
        raise InvalidRule("what \\\\ in its pattern means depends on the warehouse. Name that with --adapter")
    if "\\" in pattern.replace("\\\\", ""):
        raise InvalidRule(f"{adapter} takes the single \\ in its pattern for an escape of SQL")
    return pattern.replace("\\\\", "\\")


def _recency(given: Arguments) -> Keys:
    max_age = age(given.take("interval"), given.take("datepart"))
    column, groups = column_name(given.take("field")), given.groups()
    if not groups:
        return rules.freshness(column, max_age)
    # A freshness rule with `per` would fail on a table without rows.
    earliest = f"current_timestamp - INTERVAL {duration_of(max_age).total_seconds():.0f} SECONDS"
    query = rules.aggregated(f"max({sql.name(column)})", groups)
    stale = f"SELECT * FROM ({query}) WHERE result IS NULL OR result < {earliest}"
    return {"kind": "query", "name": f"freshness_{column}", "sql": stale}


def _equal_rowcount(given: Arguments) -> Keys:
    """The macro joins the two counts, so it passes where either table, or either group, has no rows."""
    groups, other = given.groups(), sql.name(given.reference("compare_model"))
    ours, theirs = (rules.aggregated("count(*)", groups, table) for table in (SELF, other))
    same_group = [f"a.{group} = b.{group}" for group in rules.group_names(groups)]
    differ = " AND ".join([*same_group, "a.result <> b.result AND a.result > 0 AND b.result > 0"])
    query = f"SELECT a.result AS here, b.result AS there FROM ({ours}) a JOIN ({theirs}) b ON {differ}"
    return {"kind": "query", "name": "reconciles", "sql": query}


def _equality(given: Arguments) -> Keys:
    columns = given.columns("compare_columns") if given.left.get("compare_columns") else None
    return {
        "kind": "same_rows",
        "columns": columns,
        "reference": given.reference("compare_model"),
        "distinct": True,
    }


def _statistic(function: str, allowed: Allowed | None = None) -> Callable[[Arguments], Keys]:
    def rule(given: Arguments) -> Keys:
        bounds = allowed or given.bounds(given.flag("strictly", False))
        return rules.statistic(function, given.column, bounds, null_passes=True, per=given.groups())

    return rule


TESTS: dict[str, Callable[[Arguments], Keys]] = {
    "not_null": lambda given: _by_row(given, "not_null"),
    "unique": _unique,
    "accepted_values": _accepted_values("in_set"),
    "relationships": _relationships,
    "not_accepted_values": _accepted_values("not_in_set"),
    "accepted_range": lambda given: _range(given, not given.flag("inclusive", True)),
    "not_empty_string": _not_empty,
    "not_null_proportion": lambda given: {
        "kind": "not_null",
        "column": given.column,
        "coverage": given.take("at_least"),
        "per": given.groups() or None,
    },
    "at_least_one": _statistic("count", Allowed.of(">=", 1)),
    "not_constant": _statistic("distinct_count", Allowed.of("!=", 1)),
    "unique_combination_of_columns": _unique_combination,
    "expression_is_true": _expression_is_true,
    "recency": _recency,
    "equal_rowcount": _equal_rowcount,
    "equality": _equality,
    "expect_column_to_exist": lambda given: {"kind": "schema", "columns": [given.column]},
    "expect_column_values_to_not_be_null": lambda given: _by_row(given, "not_null"),
    "expect_column_values_to_be_unique": _unique,
    "expect_compound_columns_to_be_unique": _compound_unique,
    "expect_column_values_to_be_in_set": lambda given: _by_row(
        given, "in_set", values=_listed(given, "value_set", "quote_values"), nulls="fail"
    ),
    "expect_column_values_to_not_be_in_set": lambda given: _by_row(
        given, "not_in_set", values=_listed(given, "value_set", "quote_values")
    ),
    "expect_column_values_to_be_between": lambda given: _range(given, given.flag("strictly", False)),
    "expect_column_value_lengths_to_be_between": lambda given: _by_row(
        given, "length", **given.bounds(given.flag("strictly", False)).as_count_bounds()
    ),
    "expect_column_values_to_match_regex": lambda given: _by_row(
        given, "matches", pattern=_pattern(given), partial=True
    ),
    "expect_column_values_to_not_match_regex": lambda given: _by_row(given, "not_contains", pattern=_pattern(given)),
    "expect_table_row_count_to_be_between": lambda given: rules.row_count(
        given.bounds(given.flag("strictly", False)), given.groups()
    ),
    **{f"expect_column_{name}_to_be_between": _statistic(name) for name in ("sum", "mean", "min", "max")},
}
