"""Finds the column values in which a rule's violations gather. docs/halts.md describes the method.

One query samples the violations and the rows. If that shows any candidates, a second counts those exactly.
Neither shuffles rows, and what reaches the driver does not grow with the data.
"""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from pyspark.sql import DataFrame

from airflow_dq._core import fragments, headings, messages, sql
from airflow_dq._core.measurements import RuleMeasurement
from airflow_dq._core.plan import RulePlan, is_private
from airflow_dq._core.report import Segment
from airflow_dq._core.shapes import Present, Values
from airflow_dq._engine.bind.bound import BoundKeyRule, BoundRowRule, BoundSuite, Counts
from airflow_dq._engine.bind.columns import PLAIN, Value
from airflow_dq._engine.keys import flagging
from airflow_dq._engine.scan.sampling import as_text, plain
from airflow_dq._engine.watch import columns as watched

_MAX_RULES = 5
_MAX_COLUMNS = 500
_MAX_SEGMENTS = 5
_MAX_CANDIDATES = 30
_VALUES_PER_COLUMN = 3
_SAMPLED_ROWS, _SAMPLED_CELLS = 2_000, 200_000
_LEAST_VIOLATIONS = 3
_LEAST_SHARE, _LEAST_SHARE_OF_COLUMN = 0.1, 0.5  # of the violations
_LEAST_RISK = 3  # the violation rate inside a segment, over that outside it
_FALSE_FINDS = 0.01
_SLACK = 0.7  # what a sample must show, of the thresholds that the exact counts must meet


class _Cell(NamedTuple):
    column: int
    text: str | None


def of_rules(bound: BoundSuite, measured: Mapping[str, RuleMeasurement]) -> dict[str, list[Segment]]:
    """For the first few of these rules that judge rows."""
    rules = {rule.name: rule for rule in [*bound.row_rules, *bound.key_rules]}
    totals = {name: Counts(found.evaluated, found.violations) for name, found in measured.items() if name in rules}
    wanted = [name for name, total in totals.items() if _LEAST_VIOLATIONS <= total.violations < total.evaluated]
    return {name: _segments(bound, rules[name], totals[name]) for name in wanted[:_MAX_RULES]}


def _segments(bound: BoundSuite, rule: BoundRowRule, total: Counts) -> list[Segment]:
    columns = _columns(bound, rule.plan)
    if not columns:
        return []
    seen, violating = bound.data.frame.where(sql.is_true(rule.scope or "TRUE")), _violating(bound, rule)
    size = min(_SAMPLED_ROWS, _SAMPLED_CELLS // len(columns))
    counts = _estimated(seen, violating, columns, total, size)
    if total.evaluated > size and (candidates := _gathering(counts, total, _SLACK)[:_MAX_CANDIDATES]):
        counts = _counted(seen, violating, columns, candidates)
    cells = [cell for cell in _gathering(counts, total) if _is_beyond_chance(counts[cell], total, len(columns))]
    if isinstance(rule.plan.shape, Values) and isinstance(rule.plan.shape.test, Present):
        # Another column that is NULL in the same rows is the same fault, and does not say where it is.
        cells = [cell for cell in cells if cell.text is not None]
    return [_segment(columns[cell.column], cell.text, counts[cell], total) for cell in cells[:_MAX_SEGMENTS]]


def _columns(bound: BoundSuite, rule: RulePlan) -> list[Value]:
    """Without those that the rule tests, whose bad values would say nothing. A part of a key can say much."""
    plan, is_part_of_key = bound.plan, rule.shape.judges == "key" and len(rule.shape.column_names()) > 1
    own = set() if is_part_of_key else {name.lower() for name in rule.shape.column_names()}
    own.update(*map(fragments.names, rule.shape.expressions()))
    for name, fragment in reversed(list(plan.computed.items())):
        if name.lower() in own:
            own |= fragments.names(fragment)
    fields = watched.fields(bound.data, plan)
    doubtful = headings.doubtful(bound.data.table.written_order, bound.data.frame.columns, plan)
    usable = [value for value in fields if isinstance(value.type, PLAIN) and value.name not in doubtful]
    return [value for value in usable if not is_private(value.name, [*own, *plan.private])][:_MAX_COLUMNS]


def _violating(bound: BoundSuite, rule: BoundRowRule) -> DataFrame:
    if isinstance(rule, BoundKeyRule):
        flagged, breaks = flagging.flag(bound, [rule], [], "FALSE")
        return flagged.where(breaks[rule.name])
    return bound.data.frame.where(sql.is_true(bound.data.backend.compilable(rule.violation)))


def _estimated(
    seen: DataFrame, violating: DataFrame, columns: list[Value], total: Counts, size: int
) -> dict[_Cell, Counts]:
    """The counts are exact if there are no more than `size` rows."""

    def sample(frame: DataFrame, rows: int, is_violation: bool) -> DataFrame:
        drawn = frame.selectExpr("*", "rand(1) AS __dq_luck").where(f"__dq_luck < {sql.literal(size / rows)}")
        return drawn.selectExpr(f"{is_violation} AS bad", f"to_json(array({', '.join(map(as_text, columns))})) AS row")

    drawn: Counter[bool] = Counter()
    cells: dict[bool, Counter[_Cell]] = {False: Counter(), True: Counter()}
    for bad, row in sample(seen, total.evaluated, False).union(sample(violating, total.violations, True)).collect():
        drawn[bad] += 1
        cells[bad].update(_Cell(*cell) for cell in enumerate(json.loads(row)))
    counts = {}
    for cell, found in cells[True].items():
        violations = round(found * total.violations / drawn[True])
        rows = round(cells[False][cell] * total.evaluated / max(drawn[False], 1))
        counts[cell] = Counts(max(rows, violations), violations)
    return counts


def _counted(seen: DataFrame, violating: DataFrame, columns: list[Value], cells: list[_Cell]) -> dict[_Cell, Counts]:
    totals = []
    for number, (column, text) in enumerate(cells):
        test = "IS NULL" if text is None else f"= {sql.text(text)}"
        totals.append(f"count_if({as_text(columns[column])} {test}) AS n{number}")
    both = seen.selectExpr("0 AS part", *totals).union(violating.selectExpr("1 AS part", *totals))
    rows, violations = (counts for _, *counts in sorted(both.collect()))
    return {cell: Counts(*pair) for cell, *pair in zip(cells, rows, violations)}


def _gathering(counts: Mapping[_Cell, Counts], total: Counts, slack: float = 1) -> list[_Cell]:
    """The cells of each column in which a few values hold most of the violations, the best first."""
    by_column: dict[int, list[_Cell]] = {}
    for cell in sorted(counts, key=lambda cell: (-_score(counts[cell], total), cell.column, cell.text or "")):
        rows, violations = counts[cell]
        rate_outside = (total.violations - violations) / max(total.evaluated - rows, 1)
        is_large = violations >= max(_LEAST_VIOLATIONS, slack * _LEAST_SHARE * total.violations)
        if is_large and rows < total.evaluated and violations / rows >= slack * _LEAST_RISK * rate_outside:
            by_column.setdefault(cell.column, []).append(cell)
    found = []
    for cells in by_column.values():
        best = cells[:_VALUES_PER_COLUMN]
        if sum(counts[cell].violations for cell in best) >= slack * _LEAST_SHARE_OF_COLUMN * total.violations:
            found += best
    return sorted(found, key=lambda cell: -_score(counts[cell], total))


def _score(inside: Counts, total: Counts) -> float:
    """The share of the violations that a segment holds, less its share of the good rows."""
    good_inside, good = inside.evaluated - inside.violations, total.evaluated - total.violations
    return inside.violations / total.violations - good_inside / good


def _is_beyond_chance(inside: Counts, total: Counts, columns: int) -> bool:
    """A likelihood-ratio test, which allows for all the other segments of this size that could have stood out."""
    outside = Counts(total.evaluated - inside.evaluated, total.violations - inside.violations)
    evidence = _log_likelihood(inside) + _log_likelihood(outside) - _log_likelihood(total)
    return evidence > math.log(columns * total.evaluated / inside.evaluated / _FALSE_FINDS)


def _log_likelihood(counts: Counts) -> float:
    parts = (counts.violations, counts.evaluated - counts.violations)
    return sum(part * math.log(part / counts.evaluated) for part in parts if part > 0)


def _segment(column: Value, text: str | None, inside: Counts, total: Counts) -> Segment:
    value = plain(column, text)
    shares = inside.violations / total.violations, inside.evaluated / total.evaluated
    return Segment(column.name, value, *inside, messages.for_segment(column.name, value, *shares))
