"""One number for many rows, exactly, with the count of the values that could not enter it."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass
from decimal import Context, Decimal, Inexact
from fractions import Fraction
from typing import Any

from pyspark.sql import DataFrame, types

from airflow_dq._core import messages, sql
from airflow_dq._core.shapes import Statistic
from airflow_dq._engine import backends
from airflow_dq._engine.bind import conversions, equality, hints, numbers, ranges
from airflow_dq._engine.bind.columns import FLOATS, TEXT, TIMES, Value
from airflow_dq._engine.bind.dataset import Dataset
from airflow_dq._engine.scan.counting import Measure
from airflow_dq._engine.tables.base import GROUP, Figures
from airflow_dq._engine.tables.sums import Sum

NOUNS = {"distinct_count": "distinct count", "min": "minimum", "max": "maximum"}


@dataclass(frozen=True)
class Result:
    number: Fraction | float | None  # a float only if it is infinite
    obstacle: str = ""  # why there is none
    is_time: bool = False

    @property
    def observed(self) -> int | float | str:
        number = self.number
        assert number is not None
        if isinstance(number, float):
            return "Infinity" if number > 0 else "-Infinity"
        if self.is_time:
            return ranges.moment_at(int(number)).isoformat()
        if abs(number) >= 10**308:
            return f"{Context(prec=17).divide(number.numerator, number.denominator).normalize():e}"
        return int(number) if number.denominator == 1 and abs(number) < 10**50 else float(number)

    def __str__(self) -> str:
        """With all its digits if they are few, so that two sums that differ do not look alike."""
        observed, digits = self.observed, Context(prec=50)
        if isinstance(observed, float) and isinstance(self.number, Fraction):
            exact = digits.divide(self.number.numerator, self.number.denominator)
            if not digits.flags[Inexact] and exact != Decimal(repr(observed)):
                return f"{exact:,}"
        return observed if isinstance(observed, str) else f"{observed:,}"


def readings_of(statistic: Statistic, data: Dataset) -> list[str]:
    """What the statistic can be: a "number", a "time", or for the extremes of text either."""
    if statistic.function not in ("min", "max") or statistic.column is None:
        return ["number"]
    kind = data.value(statistic.column).type
    if isinstance(kind, (*TEXT, types.NullType)):
        return ["number", "time"]
    return ["time" if isinstance(kind, TIMES) else "number"]


class Calculation:
    """`reading` is one of `readings_of`. `side` keeps its figures apart from those of another."""

    def __init__(self, statistic: Statistic, data: Dataset, reading: str, side: str) -> None:
        self._statistic, self._reading, self._side = statistic, reading, f"{side}_{reading}"
        self._sum: Sum | None = None
        self._value = value = None if statistic.column is None else data.value(statistic.column)
        # SQL that is NULL where a value cannot enter, and otherwise sorts and groups as the values do.
        self._ordered = "1"
        if value and statistic.function == "count":
            self._ordered = value.sql
        elif value and statistic.function == "distinct_count":
            self._ordered = equality.comparable(value)
        elif value and reading == "time":
            self._ordered = ranges.microseconds(value)
        elif value:
            self._read_numbers(value)

    def _read_numbers(self, value: Value) -> None:
        function = self._statistic.function
        if isinstance(value.type, types.NullType):
            value = Value(value.name, f"CAST({value.sql} AS INT)", types.IntegerType(), value.text_format)
        if isinstance(value.type, TEXT):
            is_added = function in ("sum", "mean")
            self._ordered = (conversions.digits if is_added else numbers.key_of_text)(value.sql, value.text_format)
        elif isinstance(value.type, FLOATS):
            takes_infinity = function in ("min", "max")
            is_number = f"NOT isnan({value.sql})" if takes_infinity else f"abs({value.sql}) < {numbers.INFINITY}"
            self._ordered = f"IF({is_number}, {numbers.as_double(value)}, NULL)"
        elif isinstance(value.type, types.NumericType):
            self._ordered = value.sql
        else:
            raise value.wrong_type("a number")
        if function in ("sum", "mean"):
            self._sum = Sum(value, f"{self._ordered} IS NOT NULL", self._side)

    def measures(self, scope: str) -> dict[str, Measure]:
        function = self._statistic.function
        found = {"values": Measure(f"count_if({scope} AND {self._ordered} IS NOT NULL)")}
        if self._value:
            is_lost = f"{scope} AND {self._value.lost_in(self._ordered)}"
            found["unconvertible"] = Measure(f"count_if({is_lost})")
            found["hint"] = Measure(hints.aggregate(self._value, self._reading, is_lost), "min")
        if self._sum:
            found.update(self._sum.measures(scope))
        elif function in ("min", "max"):
            found["number"] = Measure(f"{function}(IF({scope}, {self._ordered}, NULL))", function)
        return {f"{self._side}_{name}": measure for name, measure in found.items()}

    def queries(self, rows: DataFrame) -> list[DataFrame]:
        if self._statistic.function not in ("distinct_count", "quantile"):
            return []
        values = rows.selectExpr(GROUP, f"{self._ordered} AS value").where("value IS NOT NULL")
        distinct = backends.aggregate(values, [GROUP, "value"], ["count(*) AS n"])
        if self._statistic.function == "distinct_count":
            return [backends.aggregate(distinct, [GROUP], [f"count(*) AS {self._side}_number"])]
        # A sort can spill to disk, where percentile() holds every distinct value in memory.
        ranked = distinct.selectExpr(
            "*",
            f"sum(n) OVER (PARTITION BY {GROUP} ORDER BY value) AS reached",
            f"sum(n) OVER (PARTITION BY {GROUP}) AS total",
        )
        position = f"(total - 1) * {sql.literal(self._statistic.quantile)}"
        around = [
            f"min(IF(reached > {position}, value, NULL)) AS {self._side}_number",
            f"min(IF(reached - 1 >= {position}, value, NULL)) AS {self._side}_next",
        ]
        return [backends.aggregate(ranked, [GROUP], around)]

    def later_queries(self, rows: DataFrame, found: Collection[Figures]) -> list[DataFrame]:
        return self._sum.later_queries(rows, found) if self._sum else []

    def result(self, figures: Figures) -> Result:
        function, quantile = self._statistic.function, self._statistic.quantile
        values, unconvertible, hint, number, following = (
            figures.get(f"{self._side}_{name}") for name in ("values", "unconvertible", "hint", "number", "next")
        )
        if unconvertible:
            unread = messages.amount(unconvertible, "value")
            return Result(None, f"{unread} cannot be read as a {self._reading}{hints.sentence(hint)}")
        if function == "count" or (not values and function in ("sum", "distinct_count")):
            return Result(Fraction(values or 0))
        if not values:
            return Result(None, "there is no value")
        if self._sum:
            return Result(self._sum.total(figures) / (values if function == "mean" else 1))
        exact = _exactly(number)
        if quantile is not None:
            exact += (_exactly(following) - exact) * ((values - 1) * Fraction(quantile) % 1)
        return Result(exact, is_time=self._reading == "time")


def _exactly(figure: Any) -> Fraction | float:
    if isinstance(figure, float):
        return numbers.from_float(figure) if math.isfinite(figure) else figure
    return numbers.from_key(figure) if isinstance(figure, str) else Fraction(figure)
