"""SQL for the tests of single values: the one place that handles NULL and arrays for every kind.

A condition here marks a violation only where it is TRUE. NULL counts as FALSE, which keeps tests of
typed columns to bare comparisons that Parquet statistics can answer.
"""

from __future__ import annotations

from collections.abc import Callable
from datetime import date

from pyspark.sql import types

from airflow_dq._core import sql, tokens
from airflow_dq._core.errors import InvalidRule
from airflow_dq._core.shapes import VALUE, Compared, Holds, InRange, Length, Not, OneOf, Pattern, Present, Test, Values
from airflow_dq._engine.backends.dialects import Dialect
from airflow_dq._engine.bind import comparisons, conversions, ranges
from airflow_dq._engine.bind.columns import TEXT, Value


def violation(shape: Values, values: list[Value], dialect: Dialect) -> str:
    """TRUE for a row that violates the rule. `values` are the shape's columns."""
    test = shape.test
    if isinstance(test, Compared):
        return _comparison_violation(shape, test, values[0], values[1], dialect)
    by_column = [_column_violation(shape, column, lambda value: _fails(test, value, dialect)) for column in values]
    return sql.all_of(by_column) if shape.one_suffices else sql.any_of(by_column)


def _comparison_violation(shape: Values, test: Compared, left: Value, right: Value, dialect: Dialect) -> str:
    """With `elements`, each element on the left is compared with each on the right."""

    def fails_against_right(left_value: Value) -> str:
        return _column_violation(
            shape, right, lambda value: comparisons.fails(test, left_value, value, dialect), suffix="b"
        )

    # The right side can be NULL or unconvertible where the left is an empty array, and nothing is compared.
    right_alone = _column_violation(shape, right, lambda value: "FALSE")
    return sql.any_of([_column_violation(shape, left, fails_against_right), right_alone])


def _column_violation(shape: Values, value: Value, fails: Callable[[Value], str], suffix: str = "") -> str:
    """Apply `fails` to the value or to its elements. `suffix` keeps the variables of nested lambdas apart."""
    causes = []
    if shape.nulls_fail:
        causes.append(f"{value.sql} IS NULL")
    if value.unconvertible:
        causes.append(value.unconvertible)
    if shape.elements and isinstance(value.type, types.ArrayType):
        element = Value(value.name, f"__dq_element{suffix}", value.type.elementType, value.text_format)
        element_fails = sql.is_true(_column_violation(shape, element, fails, f"{suffix}0"))
        causes.append(f"exists({value.sql}, {element.sql} -> {element_fails})")
    elif not isinstance(shape.test, Present) and not isinstance(value.type, types.NullType):
        causes.append(fails(value))
    return sql.any_of(causes)


def _fails(test: Test, value: Value, dialect: Dialect) -> str:
    if isinstance(test, Length):
        return _wrong_length(test, value)
    if isinstance(test, Holds):
        return _does_not_hold(test, value, dialect)
    if isinstance(test, Not):
        return value.unless(_fails(test.test, value, dialect))
    value.require_plain()
    if isinstance(test, Pattern):
        return _does_not_match(test, value.as_text, dialect)
    if isinstance(test, OneOf):
        return ranges.not_listed(test.values, value, dialect)
    assert isinstance(test, InRange)
    if any(isinstance(bound, date) for bound in test.limits.values()):
        return ranges.outside_times(test, value)
    return ranges.outside_numbers(test.limits, value, dialect)


def _does_not_match(test: Pattern, text: str, dialect: Dialect) -> str:
    regex = _regex(test, dialect) if test.partial else rf"\A(?:{_regex(test, dialect)})\z"
    mismatch = f"NOT ({text} RLIKE {sql.text(regex)})"
    if not test.forbidden:
        return mismatch
    forbidden = sql.text(dialect.regex(test.forbidden, whole=False))
    return f"({mismatch} OR (octet_length({text}) > length({text}) AND {text} RLIKE {forbidden}))"


def _regex(test: Pattern, dialect: Dialect) -> str:
    return dialect.regex(test.regex, whole=not test.partial)


def pattern_probe(test: Test, dialect: Dialect) -> str | None:
    """SQL on a column `text` that compiles the pattern without our brackets, in which `a)(b` would be valid."""
    test = test.test if isinstance(test, Not) else test
    return f"text RLIKE {sql.text(_regex(test, dialect))}" if isinstance(test, Pattern) else None


def _wrong_length(test: Length, value: Value) -> str:
    if isinstance(value.type, (types.ArrayType, types.MapType)):
        length = f"size({value.sql})"
    else:
        value.require_plain()
        length = f"octet_length({value.sql})" if value.type == types.BinaryType() else f"length({value.as_text})"
    return value.unless(sql.all_of(f"{length} {relation} {limit}" for relation, limit in test.limits.items()))


def _does_not_hold(test: Holds, value: Value, dialect: Dialect) -> str:
    converted = value.sql
    if test.type:
        value.require_plain()
        data_type = conversions.type_named(test.type)
        if data_type is None:
            raise InvalidRule(f"values cannot be converted to {test.type}. Write a type such as string, int or date")
        if isinstance(data_type, TEXT):
            converted = value.as_text
        elif data_type != value.type:
            converted = conversions.typed(value.as_text, data_type, value.text_format, any_number=True)
    top = tokens.read(test.sql)
    dialect.adapt_expression(top)
    for token in tokens.flatten(top):
        if token.key == VALUE:
            token.text = f"({converted})"
    return value.unless(f"{converted} IS NOT NULL AND ({tokens.write(top)})")
