"""Finds the cheapest way to tell whether a row breaks any of many rules. Each way is exact."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pyspark.sql import types

from airflow_dq._core import sql
from airflow_dq._core.shapes import InRange, Present, Values
from airflow_dq._engine.bind import value_tests
from airflow_dq._engine.bind.bound import BoundRowRule
from airflow_dq._engine.bind.columns import PLAIN, TIMES
from airflow_dq._engine.bind.dataset import ASIDE, Dataset

LARGE_BYTES = 32 * 2**20  # below this, one more query costs more than it can save
_MAX_PUSHED_TESTS = 40


def any_violation(rules: list[BoundRowRule]) -> str:
    """TRUE for exactly the rows that break one of the rules."""
    return sql.any_of(rule.violation for rule in merged(rules))


def guard(data: Dataset, rules: list[BoundRowRule]) -> str:
    """As `any_violation`, without testing again the rules by which staged rows were sorted."""
    if data.table.sorted is None:
        return any_violation(rules)
    return sql.any_of([ASIDE, any_violation([rule for rule in rules if rule.name not in data.table.sorted.rules])])


def among_staged(data: Dataset, rules: list[BoundRowRule]) -> str | None:
    """A filter for the violations, if all of them lie in files of their own."""
    by_rules = data.table.sorted
    return ASIDE if by_rules and rules and all(rule.name in by_rules.rules for rule in rules) else None


def merged(rules: list[BoundRowRule]) -> list[BoundRowRule]:
    """Ranges that differ only in their bounds become one, with the tightest."""
    groups: dict[object, list[BoundRowRule]] = {}
    for rule in rules:
        shape = rule.plan.shape
        if isinstance(shape, Values) and isinstance(shape.test, InRange):
            # Only bounds of one type compare, and a time with a zone is another type than one without.
            kinds = tuple((op, type(b), getattr(b, "tzinfo", None)) for op, b in shape.test.limits.items())
            alike = (rule.scope, rule.values[0].sql, shape.nulls_fail, shape.elements, shape.test.timezone, kinds)
            groups.setdefault(alike, []).append(rule)
        else:
            groups[rule.plan.name] = [rule]
    return [_tightest(group) if len(group) > 1 else group[0] for group in groups.values()]


def _tightest(ranges: list[BoundRowRule]) -> BoundRowRule:
    shapes: list[Any] = [rule.plan.shape for rule in ranges]
    limits = {}
    for relation in shapes[0].test.limits:
        choose = max if relation.startswith(">") else min
        limits[relation] = choose(shape.test.limits[relation] for shape in shapes)
    tightest = replace(shapes[0], test=replace(shapes[0].test, limits=limits))
    return replace(ranges[0], test=value_tests.violation(tightest, ranges[0].values, ranges[0].dialect))


def prefilter(data: Dataset, rules: list[BoundRowRule]) -> str | None:
    """A filter for the violations, where it is cheaper to count those apart from all rows. It reads no row."""
    if not rules or not _reads_typed_files(data):
        return None
    if data.backend.is_vectorized:
        # It filters whole batches at once, and takes the number of rows from the files' footers.
        return sql.is_true(any_violation(rules))
    return any_violation(rules) if _is_large(data) and _statistics_can_answer(rules) else None


def _reads_typed_files(data: Dataset) -> bool:
    return not data.table.from_text and bool(data.frame.inputFiles())


def _is_large(data: Dataset) -> bool:
    return data.backend.columnar_bytes(data.frame) >= LARGE_BYTES


def _statistics_can_answer(rules: list[BoundRowRule]) -> bool:
    """Whether Spark can hand every test to the file reader, which then skips the blocks that pass them all."""

    def is_bare(rule: BoundRowRule) -> bool:
        shape = rule.plan.shape
        if rule.scope or not isinstance(shape, Values) or not isinstance(shape.test, (Present, InRange)):
            return False
        kinds = PLAIN if isinstance(shape.test, Present) else (types.IntegralType, types.DecimalType, *TIMES)
        return all(isinstance(value.type, kinds) for value in rule.values)

    tests = merged(rules)
    return sum(len(rule.values) for rule in tests) <= _MAX_PUSHED_TESTS and all(map(is_bare, tests))
