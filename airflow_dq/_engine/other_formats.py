"""Refuses to drop the rows of a column that is, as a whole, in another format than a rule reads."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

from airflow_dq._core import sql
from airflow_dq._core.errors import SuiteError
from airflow_dq._core.measurements import RuleMeasurement
from airflow_dq._core.shapes import Holds, Lookup, Pattern, Values
from airflow_dq._engine.bind import conversions, hints
from airflow_dq._engine.bind.bound import BoundCondition, BoundKeyRule, BoundRowRule, BoundSuite
from airflow_dq._engine.bind.columns import TEXT, TIMES, Value
from airflow_dq._engine.scan import records

# Fewer values than these are bad rows, and not a format.
_MIN_VALUES, _MIN_VALUES_OF_KNOWN_FORMAT = 3, 2


class _Column(NamedTuple):
    """Counts of one column's values among the rows of one rule."""

    values: int
    unreadable: int
    with_point: int  # among the readable ones
    hinted: int  # among the unreadable ones
    fix: int | None

    @property
    def is_in_other_format(self) -> bool:
        if 2 * self.hinted <= self.values:
            return self.unreadable == self.values >= _MIN_VALUES
        # A column with decimal commas has whole numbers too.
        is_whole = self.unreadable == self.values or (self.fix == hints.DECIMAL_COMMA and not self.with_point)
        return is_whole and self.hinted >= _MIN_VALUES_OF_KNOWN_FORMAT


def refuse(bound: BoundSuite, measured: Mapping[str, RuleMeasurement], dropping: Collection[str]) -> None:
    """It scans again only for a rule whose violations look like that."""
    suspects = [
        (rule, value, unreadable)
        for rule in [*bound.row_rules, *bound.key_rules]
        if rule.name in dropping and _is_suspect(measured[rule.name])
        for value in rule.values
        if (unreadable := _unreadable(rule, value))
    ]
    problems = {}
    for rule, value, unreadable in suspects:
        column = _counted(bound, rule, value, unreadable)
        # Only a text file has options, by which values of an unknown look might be read.
        is_format = column.is_in_other_format and (column.hinted or bound.data.table.from_text)
        if is_format and measured[rule.name].violations >= column.unreadable:
            fix = hints.sentence(column.fix) or f". {hints.OPTIONS}"
            problem = f"{rule.plan.label}: the whole column {value.name} is in another format, so no row is dropped"
            if column.hinted or rule.name not in problems:
                problems[rule.name] = f"{problem} for that{fix}."
    if problems:
        raise SuiteError(*problems.values())


def doubts(rule: BoundRowRule) -> list[str]:
    """Aggregates, of which one is TRUE at least for a batch that `refuse` would refuse for this rule."""
    found = []
    for value in rule.values:
        if unreadable := _unreadable(rule, value):
            present = _is_judged(rule, value)
            bad = f"count_if({sql.first_that_applies({present: sql.is_true(unreadable)}, otherwise='FALSE')})"
            found.append(f"({bad} >= {_MIN_VALUES_OF_KNOWN_FORMAT} AND 2 * {bad} > count_if({present}))")
    return found


def _is_judged(rule: BoundRowRule, value: Value) -> str:
    present = sql.any_of([f"{value.text or value.sql} IS NOT NULL", value.unconvertible or "FALSE"])
    return sql.all_of([sql.is_true(rule.scope or "TRUE"), present])


def _is_suspect(found: RuleMeasurement) -> bool:
    looks_so = found.hint or not found.records or 2 * found.violations > found.evaluated
    return bool(looks_so) and found.violations >= _MIN_VALUES_OF_KNOWN_FORMAT


def _counted(bound: BoundSuite, rule: BoundRowRule, value: Value, unreadable: str) -> _Column:
    rows = bound.data.frame.where(_is_judged(rule, value))
    rows = rows.selectExpr(f"{value.as_text} AS text", f"{sql.is_true(unreadable)} AS unreadable")
    wanted = "time" if any(isinstance(kind, TIMES) for kind in records.types_read(rule, value)) else None
    either = f"coalesce({hints.position('text', None)}, {hints.position('text', wanted)})"
    figures = rows.selectExpr("*", f"IF(unreadable, {either}, NULL) AS fix").selectExpr(
        "count(*) AS n",
        "count_if(unreadable) AS bad",
        "count_if(NOT unreadable AND contains(text, '.')) AS with_point",
        "count(fix) AS hinted",
        "min(fix) AS first_fix",
    )
    *counts, fix = figures.collect()[0]
    return _Column._make([*(count or 0 for count in counts), fix])


def _unreadable(rule: BoundRowRule, value: Value) -> str | None:
    """TRUE where the rule cannot read this column's text. None if it converts nothing."""
    shape, text = rule.plan.shape, value.sql
    if value.unconvertible or not isinstance(value.type, TEXT):
        return value.unconvertible
    if isinstance(rule, BoundCondition):
        return rule.unconvertible
    if kinds := records.types_read(rule, value):
        readings = (conversions.typed(text, kind, value.text_format, any_number=True) for kind in kinds)
        return sql.all_of([rule.test, *(f"{reading} IS NULL" for reading in readings)])
    is_local = conversions.matches(text, f"{conversions.LOCAL_DATE}|{hints.HINTS[hints.DECIMAL_COMMA].pattern}")
    if isinstance(rule, BoundKeyRule) and isinstance(shape, Lookup) and shape.wanted:
        part = rule.key.parts[rule.values.index(value)]
        return is_local if part == text else f"{part} IS NULL"
    test = shape.test if isinstance(shape, Values) else None
    if isinstance(test, Holds):  # such as parses_as with a format, in which 2026-03-01 may be the other one
        return sql.all_of([rule.test, sql.any_of([is_local, conversions.matches(text, f"{conversions.DAY}.*")])])
    return sql.all_of([rule.test, is_local]) if isinstance(test, Pattern) else None
