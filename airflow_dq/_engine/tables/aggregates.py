"""A statistic must be inside bounds, or agree with that of a reference."""

from __future__ import annotations

import math
import operator
from collections.abc import Collection
from datetime import date
from fractions import Fraction
from typing import Any

from pyspark.sql import DataFrame

from airflow_dq._core.errors import InvalidRule
from airflow_dq._core.shapes import Statistic, Tolerance
from airflow_dq._engine.bind import ranges
from airflow_dq._engine.scan.counting import Measure
from airflow_dq._engine.tables.base import CheckContext, Figures, Finding, TableCheck, measured
from airflow_dq._engine.tables.statistics import NOUNS, Calculation, readings_of

_RELATIONS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}


class AggregateCheck(TableCheck, name="aggregate"):
    observes_values = True

    def __init__(self, context: CheckContext, statistic: Statistic, limits: dict[str, Any]) -> None:
        self._counts_rows = statistic.column is None
        self._noun = NOUNS.get(statistic.function, statistic.function)
        self._shown = context.shown
        reading = "time" if any(isinstance(limit, date) for limit in limits.values()) else "number"
        if reading not in (possible := readings_of(statistic, context.data)):
            raise InvalidRule(f"the {self._noun} is a {possible[0]}, and the bound is not")
        self._calculation = Calculation(statistic, context.data, reading, "ours")
        self._limits = {
            relation: Fraction(ranges.microseconds_at(limit) if isinstance(limit, date) else limit)
            for relation, limit in limits.items()
        }

    def measures(self, scope: str) -> dict[str, Measure]:
        return {} if self._counts_rows else self._calculation.measures(scope)

    def queries(self, rows: DataFrame) -> list[DataFrame]:
        return self._calculation.queries(rows)

    def later_queries(self, rows: DataFrame, found: Collection[Figures]) -> list[DataFrame]:
        return self._calculation.later_queries(rows, found)

    def finding(self, evaluated: int, figures: Figures) -> Finding:
        result = self._calculation.result({"ours_number_values": evaluated} if self._counts_rows else figures)
        number = result.number
        if number is None:
            return Finding(True, None, result.obstacle)
        missed = [_distance(number, limit) for op, limit in self._limits.items() if not _RELATIONS[op](number, limit)]
        text = f"the {self._noun} is {self._shown(result)}"
        return Finding(bool(missed), result.observed, text, _rank(max(missed, default=0)))


class ReconcilesCheck(TableCheck, name="reconciles"):
    observes_values = True

    def __init__(
        self,
        context: CheckContext,
        ours: Statistic,
        theirs: Statistic,
        tolerance: Tolerance,
        reference: str,
        reference_filter: str | None,
    ) -> None:
        self._tolerance, self._reference_name = tolerance, reference
        self._noun = NOUNS.get(ours.function, ours.function)
        self._shown = context.shown
        data, other = context.data, context.references[reference]
        readings = [reading for reading in readings_of(ours, data) if reading in readings_of(theirs, other)]
        if not readings:
            raise InvalidRule(f"the {self._noun} is a {readings_of(ours, data)[0]}, and the reference's is not")
        if tolerance.amount:
            readings = [reading for reading in readings if (reading == "time") == (tolerance.unit == "seconds")]
        if not readings:
            raise InvalidRule(
                "the tolerance does not fit. Give a number or a percentage for numbers, and a duration such as "
                "5m for times"
            )
        # Where both sides are text, they may hold numbers or times. No text is both.
        self._ours = [Calculation(ours, data, reading, "ours") for reading in readings]
        self._theirs = [Calculation(theirs, other, reading, "theirs") for reading in readings]
        self.group, self._reference = context.paired_with(reference, reference_filter)

    def measures(self, scope: str) -> dict[str, Measure]:
        return {name: measure for ours in self._ours for name, measure in ours.measures(scope).items()}

    def queries(self, rows: DataFrame) -> list[DataFrame]:
        measures = {name: measure for theirs in self._theirs for name, measure in theirs.measures("TRUE").items()}
        own_queries = [*self._ours[0].queries(rows), *self._theirs[0].queries(self._reference)]
        return [measured(self._reference, measures), *own_queries]

    def later_queries(self, rows: DataFrame, found: Collection[Figures]) -> list[DataFrame]:
        return [*self._ours[0].later_queries(rows, found), *self._theirs[0].later_queries(self._reference, found)]

    def finding(self, evaluated: int, figures: Figures) -> Finding:
        results = [(ours.result(figures), theirs.result(figures)) for ours, theirs in zip(self._ours, self._theirs)]
        ours, theirs = max(results, key=lambda both: sum(result.number is not None for result in both))
        if ours.number is None or theirs.number is None:
            return Finding(True, None, ours.obstacle or f"in the reference, {theirs.obstacle}")
        distance = _distance(ours.number, theirs.number)
        differs = distance > 0
        if isinstance(theirs.number, Fraction):  # no tolerance bridges an infinity
            units = {"number": Fraction(1), "share": abs(theirs.number), "seconds": Fraction(10**6)}
            differs = distance > Fraction(self._tolerance.amount) * units[self._tolerance.unit]
        text = f"the {self._noun} is {self._shown(ours)}, and {self._shown(theirs)} in {self._reference_name}"
        return Finding(differs, ours.observed, text, _rank(distance))


def _distance(first: Fraction | float, second: Fraction | float) -> Fraction | float:
    if isinstance(first, float) or isinstance(second, float):
        return Fraction(0) if first == second else math.inf
    return abs(first - second)


def _rank(distance: Fraction | float) -> float:
    return float(distance) if distance < 10**308 else math.inf
