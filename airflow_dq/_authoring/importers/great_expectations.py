"""Reads an expectation suite of Great Expectations 1.x, as its Spark engine evaluates it."""

import re
from collections.abc import Callable
from typing import Any

from airflow_dq._authoring.draft import Draft, Keys
from airflow_dq._authoring.importers import dialects, rules
from airflow_dq._authoring.importers.common import (
    Request,
    all_of,
    mappings_under,
    skip_if_unsupported,
)
from airflow_dq._authoring.importers.dialects import literal
from airflow_dq._authoring.importers.thresholds import Allowed
from airflow_dq._authoring.importers.warehouse import Warehouse
from airflow_dq._core import sql
from airflow_dq._core.errors import InvalidRule
from airflow_dq._suite.problems import keys_of

_NO_PART_OF_THE_MEANING = ("result_format", "catch_exceptions", "batch_id", "include_config", "meta", "id", "notes")
_OLD_CONDITION = re.compile(
    r"""col\("([^"]+)"\)\s*(?:(\.notnull\(\))|([<>]=?|[=!]=)\s*(-?[\d.]+|"[^"]*"|'[^']*'))""", re.I
)
_BATCH = "__dq_batch"  # stands for the table under test, while a query is read


def read(suite: Keys, request: Request) -> Draft:
    warehouse = Warehouse(request.adapter, [_BATCH])
    draft = request.draft(str(suite.get("name") or suite.get("expectation_suite_name") or "suite"), warehouse)
    for expectation in mappings_under(suite, "expectations"):
        kind, stated = str(expectation.get("type") or expectation.get("expectation_type")), expectation.get("kwargs")
        given = {key: value for key, value in keys_of(stated).items() if value is not None}
        with skip_if_unsupported(draft, f"{given.get('column', 'table')} {kind}"):
            draft.add_all(_rules(kind, given, expectation, warehouse))
    return draft


def _rules(kind: str, given: Keys, expectation: Keys, warehouse: Warehouse) -> list[Keys]:
    """Each step takes the keys of `given` that it understands. An expectation with any left over is not imported."""
    if kind not in _EXPECTATIONS:
        raise InvalidRule("no kind matches this expectation")
    if "$PARAMETER" in repr(given) or given.pop("windows", None):
        raise InvalidRule("it has a parameter that is given when it runs")
    for key in _NO_PART_OF_THE_MEANING:
        given.pop(key, None)
    condition = _row_condition(given.pop("row_condition", None), given.pop("condition_parser", None))
    is_critical = str(given.pop("severity", expectation.get("severity", "critical"))).lower() == "critical"
    shared = {
        "description": given.pop("description", expectation.get("description")),
        "action": None if is_critical else "warn",
    }
    for key in given.keys() & {"column", "column_A", "column_B", "column_list"}:
        given[key] = list(map(_column, given[key])) if key == "column_list" else _column(given[key])
    if "unexpected_rows_query" in given:
        given["unexpected_rows_query"] = _query(given["unexpected_rows_query"], warehouse)
    found = _EXPECTATIONS[kind](given)
    if given:
        raise InvalidRule(f"no rule key matches {', '.join(given)}")
    several = found if isinstance(found, list) else [found]
    return [rule | shared | {"filter": all_of([condition, rule.get("filter")])} for rule in several]


def _column(name: str) -> str:
    """For Spark, a name with a point is written in backticks."""
    return dialects.column_name(name) if name.startswith("`") else name


def _query(text: str, warehouse: Warehouse) -> str:
    """It is Spark's, unless --adapter or its quoted names show that it ran in a warehouse."""
    text = text.format(batch=_BATCH)
    return warehouse.query(text, None if dialects.has_names_in_double_quotes(text) else "spark")


def _row_condition(condition: Any, parser: str | None) -> str | None:
    if isinstance(condition, dict):
        return _condition(condition)
    if not condition or parser == "spark":
        return dialects.to_spark(condition, "spark") if condition else None
    found = _OLD_CONDITION.fullmatch(condition.strip())
    if not found or parser == "pandas":
        raise InvalidRule("its row_condition is written for pandas, or in a form that is not known")
    column, asks_for_a_value, relation, value = found.groups()
    if asks_for_a_value:
        return rules.any_present([column])
    return f"{sql.name(column)} {relation} {value if value[-1].isdigit() else literal(value[1:-1])}"


def _condition(node: Keys) -> str:
    if node["type"] in ("and", "or"):
        return f" {node['type'].upper()} ".join(f"({_condition(inner)})" for inner in node["conditions"])
    if node["type"] not in ("nullity", "comparison", "column_comparison"):
        raise InvalidRule("its row_condition is text for one of its engines")
    column = sql.name(_column(node["column"]["name"]))
    if node["type"] == "nullity":
        return f"{column} IS {'NULL' if node['is_null'] else 'NOT NULL'}"
    relation = {"==": "=", "NOT_IN": "NOT IN", **{sign: sign for sign in ("!=", "<", "<=", ">", ">=", "IN")}}[
        node["operator"]
    ]
    if node["type"] == "column_comparison":
        return f"{column} {relation} {sql.name(_column(node['other_column']['name']))}"
    value = node["parameter"]
    return f"{column} {relation} " + (f"({', '.join(map(literal, value))})" if "IN" in relation else literal(value))


def _mostly(given: Keys, rule: Keys, judged: str | None) -> Keys:
    """`mostly` is a share of the rows that meet `judged`."""
    share = given.pop("mostly", 1)
    return rule if share == 1 else rule | {"coverage": share, "filter": all_of([rule.get("filter"), judged])}


def _values(kind: str, keys: Callable[[Keys], Keys] = lambda given: {}) -> Callable[[Keys], Keys]:
    def rule(given: Keys) -> Keys:
        column = given.pop("column")
        return _mostly(given, {"kind": kind, "column": column, **keys(given)}, rules.any_present([column]))

    return rule


def _condition_on(name: str, condition: Callable[[Keys, str], str]) -> Callable[[Keys], Keys]:
    def rule(given: Keys) -> Keys:
        column = given.pop("column")
        keys = {"name": f"{name}_{column}", "sql": condition(given, sql.name(column)), "nulls": "pass"}
        return _mostly(given, {"kind": "expression", **keys}, rules.any_present([column]))

    return rule


def _bounds(given: Keys) -> Allowed:
    low, high = given.pop("min_value", None), given.pop("max_value", None)
    return Allowed.between(low, high, given.pop("strict_min", False), given.pop("strict_max", False))


def _listed(given: Keys) -> Keys:
    values = given.pop("value_set")
    if None in values:
        raise InvalidRule("its set has null, with which its engines disagree")
    return {"values": values}


def _patterns(given: Keys, column: str, negation: str, joint: str) -> str:
    return f" {joint} ".join(f"{negation}{column} RLIKE {literal(regex)}" for regex in given.pop("regex_list"))


def _judged(given: Keys, columns: list[str], default: str) -> str | None:
    ignored = given.pop("ignore_row_if", default)
    if ignored in ("either_value_is_missing", "any_value_is_missing"):
        return rules.all_present(columns)
    return None if ignored in ("neither", "never") else rules.any_present(columns)


def _pair(relation: Callable[[Keys], str]) -> Callable[[Keys], Keys]:
    def rule(given: Keys) -> Keys:
        columns = [given.pop("column_A"), given.pop("column_B")]
        condition = relation(given).format(*map(sql.name, columns))
        keys = {"name": "_".join(["compare", *columns]), "sql": condition, "nulls": "pass"}
        return _mostly(given, {"kind": "expression", **keys, "filter": _judged(given, columns, "both")}, None)

    return rule


def _compound_unique(given: Keys) -> Keys:
    columns = given.pop("column_list")
    rule = rules.unique_with_nulls(columns) | {"keep": "none", "filter": _judged(given, columns, "all")}
    return _mostly(given, rule, None)


def _be_null(given: Keys) -> Keys:
    column = given.pop("column")
    return _mostly(given, {"kind": "expression", "name": f"null_{column}", "sql": f"{sql.name(column)} IS NULL"}, None)


def _distinct_values(*kinds: str) -> Callable[[Keys], list[Keys]]:
    def found(given: Keys) -> list[Keys]:
        keys = {"column": given.pop("column"), **_listed(given)}
        return [{"kind": kind, **keys} for kind in kinds]

    return found


def _statistic(function: str) -> Callable[[Keys], Keys]:
    return lambda given: rules.statistic(function, given.pop("column"), _bounds(given))


def _unexpected_rows(given: Keys) -> Keys:
    return {"kind": "query", "name": "unexpected_rows", "sql": given.pop("unexpected_rows_query")}


_EXPECTATIONS: dict[str, Callable[[Keys], Keys | list[Keys]]] = {
    "expect_column_values_to_not_be_null": lambda given: _mostly(
        given, {"kind": "not_null", "column": given.pop("column")}, None
    ),
    "expect_column_values_to_be_null": _be_null,
    "expect_column_values_to_be_unique": _values("unique", lambda given: {"keep": "none"}),
    "expect_column_values_to_be_in_set": _values("in_set", _listed),
    "expect_column_values_to_not_be_in_set": _values("not_in_set", _listed),
    "expect_column_values_to_be_between": _values("range", lambda given: _bounds(given).as_bounds()),
    "expect_column_value_lengths_to_be_between": _values("length", lambda given: _bounds(given).as_count_bounds()),
    "expect_column_value_lengths_to_equal": _values(
        "length", lambda given: Allowed.of("=", given.pop("value")).as_count_bounds()
    ),
    "expect_column_values_to_match_regex": _values(
        "matches", lambda given: {"pattern": given.pop("regex"), "partial": True}
    ),
    "expect_column_values_to_not_match_regex": _values("not_contains", lambda given: {"pattern": given.pop("regex")}),
    "expect_column_values_to_match_regex_list": _condition_on(
        "matches",
        lambda given, column: _patterns(given, column, "", "AND" if given.pop("match_on", "") == "all" else "OR"),
    ),
    "expect_column_values_to_not_match_regex_list": _condition_on(
        "not_contains", lambda given, column: _patterns(given, column, "NOT ", "AND")
    ),
    "expect_column_pair_values_to_be_equal": _pair(lambda given: "{} <=> {}"),
    "expect_column_pair_values_a_to_be_greater_than_b": _pair(
        lambda given: "{} >= {}" if given.pop("or_equal", False) else "{} > {}"
    ),
    "expect_compound_columns_to_be_unique": _compound_unique,
    "expect_column_distinct_values_to_be_in_set": _distinct_values("in_set"),
    "expect_column_distinct_values_to_contain_set": _distinct_values("has_values"),
    "expect_column_distinct_values_to_equal_set": _distinct_values("in_set", "has_values"),
    **{f"expect_column_{name}_to_be_between": _statistic(name) for name in ("sum", "mean", "min", "max")},
    "expect_column_stdev_to_be_between": _statistic("stddev"),
    "expect_column_unique_value_count_to_be_between": _statistic("distinct_count"),
    "expect_table_row_count_to_be_between": lambda given: rules.row_count(_bounds(given)),
    "expect_table_row_count_to_equal": lambda given: rules.row_count(Allowed.of("=", given.pop("value"))),
    "expect_column_to_exist": lambda given: {"kind": "schema", "columns": [given.pop("column")]},
    "expect_table_columns_to_match_set": lambda given: {
        "kind": "schema",
        "columns": given.pop("column_set"),
        "extras": "fail" if given.pop("exact_match", True) else None,
    },
    "expect_table_columns_to_match_ordered_list": lambda given: {
        "kind": "schema",
        "columns": given.pop("column_list"),
        "extras": "fail",
        "ordered": True,
    },
    "unexpected_rows_expectation": _unexpected_rows,
}
