"""Splits the rows into kept and dropped."""

from __future__ import annotations

from fractions import Fraction
from functools import reduce
from typing import NamedTuple

from pyspark.sql import DataFrame

from airflow_dq._core import sql
from airflow_dq._core.errors import SuiteError
from airflow_dq._core.measurements import Drops
from airflow_dq._engine.bind.bound import BoundSuite
from airflow_dq._engine.keys import flagging, suspects
from airflow_dq._engine.scan import groups, planner

RULES = "_dq_rules"


class _Part(NamedTuple):
    """Some of the source's rows."""

    rows: DataFrame
    is_dropped: str
    breaks: dict[str, str]  # for each rule, SQL that says whether a row breaks it


def kept_and_dropped(bound: BoundSuite, drops: Drops, among: str = "") -> tuple[DataFrame, DataFrame]:
    """Kept rows are repaired. Dropped ones are not, and get one more column, which lists the rules that they broke.

    `among` selects the rows to split.
    """
    if any(value.name.lower() == RULES for value in bound.data.source):
        raise SuiteError(f"The source has a column {RULES}, which dropped rows get too. Drop or rename it.")
    bound = suspects.narrowed(bound, drops)
    bound = groups.counted(bound, [name for name, tolerated in drops.items() if tolerated])
    columns = [f"{value.sql} AS {sql.name(value.name)}" for value in bound.data.source]
    originals = [f"{value.sql} AS {sql.name(value.name)}" for value in bound.data.originals]
    kept, dropped = [], []
    for part in _parts(bound, drops):
        is_dropped = sql.is_true(bound.data.backend.compilable(part.is_dropped))
        broken = _broken_rules({rule.name: part.breaks[rule.name] for rule in bound.plan.rules if rule.name in drops})
        rows = part.rows.where(among) if among else part.rows
        kept.append(rows.where(f"NOT {is_dropped}").selectExpr(*columns))
        dropped.append(rows.where(is_dropped).selectExpr(*originals, broken))
    return (_union(kept) if drops or among else bound.data.table.frame), _union(dropped)


def violating(bound: BoundSuite, rule: str) -> DataFrame:
    """All rows that break the rule, also those that its coverage tolerates."""
    return kept_and_dropped(bound, {rule: Fraction(0)})[1].drop(RULES)


def _parts(bound: BoundSuite, drops: Drops) -> list[_Part]:
    """Only the suspects of key rules need a shuffle, so the other rows are a part of their own."""
    row_rules = groups.as_dropping(bound, bound.row_rules, drops)
    key_rules = groups.as_dropping(bound, bound.key_rules, drops)
    dropped_by_rows = planner.any_violation(row_rules)
    breaks = {rule.name: rule.violation for rule in [*row_rules, *key_rules]}
    if not key_rules:
        return [_Part(bound.data.frame, dropped_by_rows, breaks)]
    flagged, columns = flagging.flag(bound, key_rules, drops, dropped_by_rows)
    suspect_part = _Part(flagged, sql.any_of([dropped_by_rows, *columns.values()]), {**breaks, **columns})
    is_suspect = suspects.condition(key_rules)
    if is_suspect == "TRUE":
        return [suspect_part]
    return [_Part(bound.data.frame.where(f"NOT {sql.is_true(is_suspect)}"), dropped_by_rows, breaks), suspect_part]


def _broken_rules(breaks: dict[str, str]) -> str:
    names = [f"IF({condition}, {sql.text(name)}, NULL)" for name, condition in breaks.items()]
    return f"array_compact(array({', '.join(['CAST(NULL AS STRING)', *names])})) AS {RULES}"


def _union(frames: list[DataFrame]) -> DataFrame:
    return reduce(lambda first, second: first.union(second), frames)
