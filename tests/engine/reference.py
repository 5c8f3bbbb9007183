"""The meaning of the rules, row by row in plain Python."""

import math
import re
from decimal import Decimal
from fractions import Fraction

FILTERS = {
    None: lambda row: True,
    "a > 1": lambda row: row["a"] is not None and row["a"] > 1,
    "x > 2": lambda row: row["x"] is not None and not row["x"] <= 2,
    "s <> 'x'": lambda row: row["s"] not in (None, "x"),
}
EXPRESSIONS = {
    "a <= b": lambda row: None if None in (row["a"], row["b"]) else row["a"] <= row["b"],
    "x < 2": lambda row: None if row["x"] is None else row["x"] < 2,
    "length(s) < 2": lambda row: None if row["s"] is None else len(row["s"]) < 2,
}
KNOWN = [0, 1, 1, None]
COLUMNS = ("id", "a", "b", "x", "s", "tags")


def _number(value):
    if isinstance(value, Decimal):
        return Fraction(value)
    if isinstance(value, str):
        return Fraction(value) if re.fullmatch(r"-?\d+(\.\d+)?", value) else math.nan
    return value


def _value_passes(rule, value):
    if value is None:
        return rule["kind"] not in ("not_null", "any_not_null") and rule.get("nulls") != "fail"
    if isinstance(value, list) and rule.get("elements"):
        return all(_value_passes(rule, element) for element in value)
    if rule["kind"] == "range":
        number = _number(value)
        return rule.get("min", -math.inf) <= number <= rule.get("max", math.inf) and not (
            number <= rule.get("greater_than", math.nan) or number >= rule.get("less_than", math.nan)
        )
    if rule["kind"] == "in_set":
        return value in rule["values"]
    if rule["kind"] == "matches":
        return bool((re.search if rule.get("partial") else re.fullmatch)(rule["pattern"], value))
    return value in KNOWN if rule["kind"] == "exists_in" else True


def _passes(rule, row):
    if rule["kind"] == "expression":
        holds = EXPRESSIONS[rule["sql"]](row)
        return rule.get("nulls") == "pass" if holds is None else holds
    combine = any if rule["kind"] == "any_not_null" else all
    return combine(_value_passes(rule, row[column]) for column in rule["columns"])


def _surplus(rule, rows, dropped):
    copies = {}
    for row in rows:
        key = tuple(row[column] for column in rule["columns"])
        if None not in key:
            copies.setdefault(key, []).append(row)

    def order(row):
        newest_first = (row["b"] is None, -(row["b"] or 0)) if "order_by" in rule else ()
        return (*newest_first, row["id"] in dropped, row["id"])

    survivors = 0 if rule.get("keep") == "none" else 1
    return {row["id"] for group in copies.values() if len(group) > 1 for row in sorted(group, key=order)[survivors:]}


def _outcome(rule, evaluated, violations):
    if "halt_above" in rule and violations > Fraction(str(rule["halt_above"])) * evaluated:
        return "halt"
    return "pass" if evaluated - violations >= Fraction(str(rule.get("coverage", 1))) * evaluated else rule["action"]


def judge(rows, rules):
    """Return (evaluated, violations, outcome) by rule, and the names of the dropping rules by row id."""
    results, dropped = {}, {}
    chooses = lambda rule: rule["kind"] == "unique" and rule.get("keep") != "none"  # noqa: E731
    for rule in sorted(rules, key=lambda rule: chooses(rule) * (2 - ("order_by" in rule))):
        scope = list(filter(FILTERS[rule.get("filter")], rows))
        bad = {row["id"] for row in scope if not _passes(rule, row)}
        bad |= _surplus(rule, scope, dropped) if rule["kind"] == "unique" else set()
        results[rule["name"]] = (len(scope), len(bad), _outcome(rule, len(scope), len(bad)))
        for row_id in bad if results[rule["name"]][2] == "drop" else ():
            dropped.setdefault(row_id, set()).add(rule["name"])
    return results, dropped
