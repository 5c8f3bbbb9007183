"""Sums that are exact, so that they neither overflow nor depend on the order of the rows.

Ordinary values are added as decimals, in the scan that all rules share. If there are others, such as 1e300, one more
query adds up their digits for each power of ten.
"""

from __future__ import annotations

from collections.abc import Collection
from fractions import Fraction
from typing import NamedTuple

from pyspark.sql import DataFrame

from airflow_dq._core import sql
from airflow_dq._engine import backends
from airflow_dq._engine.bind import conversions, numbers
from airflow_dq._engine.bind.columns import FLOATS, TEXT, Value
from airflow_dq._engine.scan.counting import Measure
from airflow_dq._engine.tables.base import GROUP, Figures

_DIGITS = 26  # a trillion numbers of this length add up within 38 digits


class _Tier(NamedTuple):
    takes: str  # TRUE for the values that it adds
    summand: str
    unit: Fraction = Fraction(1)


class Sum:
    """`is_number` is TRUE for the values to add. `side` keeps its figures apart from those of another."""

    def __init__(self, value: Value, is_number: str, side: str) -> None:
        self._side, self._number = side, numbers.Number.of(value)
        self._tiers = _tiers(value, self._number)
        self._is_unusual = f"{is_number} AND NOT {sql.is_true(sql.any_of(tier.takes for tier in self._tiers))}"

    def measures(self, scope: str) -> dict[str, Measure]:
        found = {"unusual": Measure(f"count_if({scope} AND {self._is_unusual})")}
        for n, tier in enumerate(self._tiers):
            is_first = sql.all_of(f"NOT {sql.is_true(earlier.takes)}" for earlier in self._tiers[:n])
            found[f"sum{n}"] = Measure(f"sum(IF({scope} AND {is_first} AND {tier.takes}, {tier.summand}, NULL))")
        return found

    def later_queries(self, rows: DataFrame, found: Collection[Figures]) -> list[DataFrame]:
        if not any(figures.get(f"{self._side}_unusual") for figures in found):
            return []
        texts = rows.where(self._is_unusual).selectExpr(GROUP, f"{self._number.text} AS text")
        parts = texts.selectExpr(
            GROUP, f"{conversions.sign('text')} AS sign", f"{conversions.exponent('text')} AS top", "text"
        )
        runs = f"regexp_extract_all({conversions.significand('text')}, '[0-9]{{1,{_DIGITS}}}', 0)"
        parts = parts.selectExpr(GROUP, "sign", "top", f"posexplode({runs}) AS (position, run)")
        parts = parts.selectExpr(
            GROUP, f"top - position * {_DIGITS} - length(run) AS power", "concat(sign, run) AS run"
        )
        powers = backends.aggregate(parts, [GROUP, "power"], ["sum(CAST(run AS DECIMAL(38, 0))) AS total"])
        terms = "concat_ws(',', collect_list(concat(try_cast(total AS STRING), 'e', CAST(power AS STRING))))"
        return [backends.aggregate(powers, [GROUP], [f"{terms} AS {self._side}_terms"])]

    def total(self, figures: Figures) -> Fraction:
        terms = (figures.get(f"{self._side}_terms") or "0").split(",")
        usual = (Fraction(figures.get(f"{self._side}_sum{n}") or 0) * tier.unit for n, tier in enumerate(self._tiers))
        return sum(map(Fraction, terms), sum(usual, Fraction(0)))


def _tiers(value: Value, number: numbers.Number) -> list[_Tier]:
    """The ways to add a value as a decimal, cheapest first."""
    if isinstance(value.type, TEXT):
        is_plain = conversions.matches(number.text, r"[+-]?[0-9]{1,16}(\.[0-9]{0,10})?")
        return [_Tier(is_plain, f"try_cast({number.text} AS DECIMAL(38, 10))")]
    if isinstance(value.type, FLOATS):
        double = numbers.as_double(value)
        millionths = f"try_cast({double} * 1e6D + IF({value.sql} < 0, -0.5D, 0.5D) AS BIGINT)"
        is_price = f"(abs({value.sql}) < 1e9D AND {millionths} / 1e6D = {double})"
        # Every engine prints these without an exponent.
        is_moderate = f"(abs({value.sql}) >= 0.002D AND abs({value.sql}) < 1e7D)"
        return [
            _Tier(is_price, f"CAST({millionths} AS DECIMAL(38, 0))", Fraction(1, 10**6)),
            _Tier(is_moderate, f"try_cast(CAST({value.sql} AS STRING) AS DECIMAL(38, 20))"),
        ]
    kind = numbers.decimal_type(value.type)
    if kind.scale > _DIGITS:
        return []
    fits = (
        "TRUE"
        if kind.precision <= _DIGITS
        else f"try_cast({value.sql} AS DECIMAL({_DIGITS}, {kind.scale})) IS NOT NULL"
    )
    return [_Tier(fits, f"CAST({value.sql} AS DECIMAL(38, {kind.scale}))")]
