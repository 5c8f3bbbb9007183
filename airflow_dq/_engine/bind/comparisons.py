"""SQL that compares two values of a row."""

from __future__ import annotations

from pyspark.sql import types

from airflow_dq._core import sql
from airflow_dq._core.errors import InvalidRule
from airflow_dq._core.shapes import Compared
from airflow_dq._engine.backends.dialects import Dialect
from airflow_dq._engine.bind import equality, numbers, ranges, tolerances
from airflow_dq._engine.bind.columns import PLAIN, TEXT, TIMES, Value
from airflow_dq._engine.bind.numbers import Number


def fails(test: Compared, left: Value, right: Value, dialect: Dialect) -> str:
    """TRUE where both have a value, and the relation does not hold or they cannot be compared."""
    comparisons = _comparisons(test, left, right, dialect)
    if not comparisons:
        left.require_plain()
        right.require_plain()
        raise InvalidRule(
            f"{left.name} is {left.type.simpleString()} and {right.name} is {right.type.simpleString()}. Compare "
            "two numbers (with a tolerance such as 0.01 or 1%) or two times (with a tolerance such as 5m)"
        )
    holds = sql.is_true(f"coalesce({', '.join(comparisons)})")
    return f"{left.sql} IS NOT NULL AND {right.sql} IS NOT NULL AND NOT {holds}"


def _comparisons(test: Compared, left: Value, right: Value, dialect: Dialect) -> list[str]:
    """SQL for each way to compare the two. Text may hold numbers or times, so there can be several."""
    relation, tolerance = test.relation, test.tolerance
    known_types = [value.type for value in (left, right) if not isinstance(value.type, TEXT)]

    def could_be(wanted: type | tuple[type, ...]) -> bool:
        return all(isinstance(data_type, wanted) for data_type in known_types)

    if relation in ("=", "!=") and not tolerance.amount:
        negation = "NOT " * (relation == "!=")
        if not known_types:
            return [negation + _are_same_text(left, right)]
        if could_be(types.BooleanType):
            return [f"try_cast({left.sql} AS BOOLEAN) {relation} try_cast({right.sql} AS BOOLEAN)"]
        if (
            not any(isinstance(value.type, PLAIN) for value in (left, right))
            or left.type == right.type == types.BinaryType()
        ):
            pair = equality.pair(left, right, whose="")
            return [f"{pair.ours} {relation} {pair.theirs}"]
    comparisons = []
    if could_be(types.NumericType) and tolerance.unit != "seconds":
        comparisons.append(_compare_numbers(test, left, right, dialect))
    if could_be(TIMES) and (tolerance.unit == "seconds" or not tolerance.amount):
        difference = f"({ranges.microseconds(left)} - {ranges.microseconds(right)})"
        comparisons.append(tolerances.holds_within(relation, difference, str(int(tolerance.amount * 10**6))))
    return comparisons


def _are_same_text(left: Value, right: Value) -> str:
    as_written = f"{left.sql} = {right.sql}"
    if not (left.from_text and right.from_text):
        return f"({as_written})"
    first, second = (equality.canonical(value.sql, value.text_format) for value in (left, right))
    return sql.first_that_applies({as_written: "TRUE"}, otherwise=f"{first} = {second}")


def _compare_numbers(test: Compared, left: Value, right: Value, dialect: Dialect) -> str:
    """NULL where a side is not a number."""
    relation = test.relation
    if test.tolerance.amount:
        return tolerances.holds(left, relation, right, test.tolerance, dialect)
    are_integers = all(isinstance(value.type, types.IntegralType) for value in (left, right))
    if are_integers or (left.type == right.type and numbers.is_exact(left.type)):
        return f"{left.sql} {relation} {right.sql}"
    if kind := numbers.common_decimal([left.type, right.type]):
        return f"CAST({left.sql} AS {kind}) {relation} CAST({right.sql} AS {kind})"
    return numbers.holds(Number.of(left), relation, Number.of(right))
