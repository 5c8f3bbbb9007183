"""Which kinds of values a text file's columns hold."""

from __future__ import annotations

from dataclasses import dataclass

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._engine.bind import conversions, hints
from airflow_dq._engine.bind.conversions import TextFormat
from airflow_dq._engine.bind.equality import CODE


@dataclass(frozen=True)
class Profile:
    """Counts of a column's values, and the lengths of its longest numbers."""

    values: int
    numbers: int
    codes: int  # numbers such as 01234
    exponents: int
    whole_digits: int
    scale: int
    times: int
    dates: int  # times at midnight, without a zone
    booleans: int
    hinted: dict[str, int]  # by what is wanted, the values that look like it and cannot be read
    fixes: dict[str, str]

    def count(self, family: str) -> int:
        return {"number": self.numbers, "time": self.times}.get(family, self.values - self.numbers - self.times)

    def fits(self, whole_digits: int, scale: int) -> bool:
        return not self.exponents and self.whole_digits <= whole_digits and self.scale <= scale

    def type_of(self, family: str) -> types.DataType:
        """A type that holds all the column's numbers, or all its times."""
        if family == "time":
            return types.DateType() if self.dates == self.times else types.TimestampType()
        if not self.fits(38 - self.scale, 38):
            return types.DoubleType()
        return types.LongType() if self.fits(18, 0) else types.DecimalType(self.whole_digits + self.scale, self.scale)

    @property
    def lossless_type(self) -> types.DataType | None:
        """The type of all its values, if converting to it changes none."""
        if not self.values or self.codes or self.whole_digits + self.scale > 38:
            return None
        if self.booleans == self.values:
            return types.BooleanType()
        return next((self.type_of(family) for family in ("number", "time") if self.count(family) == self.values), None)


def of(frame: DataFrame, texts: list[str], text_format: TextFormat) -> list[Profile]:
    """Profile the text that each of these expressions gives, in one scan."""
    if not texts:
        return []
    converted, aggregates = [], []
    for position, text in enumerate(texts):
        forms = {
            f"text{position}": text,
            f"number{position}": conversions.digits(text, text_format),
            f"zoneless{position}": conversions.zoneless(text, text_format),
            f"zoned{position}": conversions.zoned(text, text_format),
        }
        converted += [f"{form} AS {alias}" for alias, form in forms.items()]
        aggregates.append(_aggregates(*forms))
    flat = [aggregate for own in aggregates for aggregate in own.values()]
    selected = [f"{aggregate} AS m{position}" for position, aggregate in enumerate(flat)]
    figures = iter(frame.selectExpr(*converted).selectExpr(*selected).collect()[0])
    return [_profile({name: next(figures) for name in own}) for own in aggregates]


def lossless_types(frame: DataFrame, columns: list[str], text_format: TextFormat) -> dict[str, types.DataType]:
    """The type of each of these text columns that can be converted without losing or changing a value."""
    found = zip(columns, of(frame, list(map(sql.name, columns)), text_format))
    return {name: profile.lossless_type for name, profile in found if profile.lossless_type}


def _aggregates(text: str, number: str, zoneless: str, zoned: str) -> dict[str, str]:
    is_time = f"({zoneless} IS NOT NULL OR {zoned} IS NOT NULL)"
    hinted = {
        "number": f"IF({number} IS NULL, {hints.position(text, 'number')}, NULL)",
        "time": f"IF({is_time}, NULL, {hints.position(text, 'time')})",
    }
    return {
        "values": f"count({text})",
        "numbers": f"count({number})",
        "codes": f"count_if({conversions.matches(number, CODE)})",
        "exponents": f"count_if({number} RLIKE '[eE]')",
        "whole_digits": f"max(length(regexp_extract({number}, '^[+-]?0*([0-9]*)', 1)))",
        "scale": f"max(length(regexp_extract({number}, '[.]([0-9]*)', 1)))",
        "times": f"count_if({is_time})",
        "dates": f"count_if({zoneless} = CAST(CAST({zoneless} AS DATE) AS TIMESTAMP_NTZ))",
        # Not lower(), whose first call loads Unicode tables for three seconds.
        "booleans": f"count_if({conversions.matches(text, ' *(?i:true|false) *')})",
        **{f"hinted {wanted}": f"count({position})" for wanted, position in hinted.items()},
        **{f"fix {wanted}": f"min({position})" for wanted, position in hinted.items()},
    }


def _profile(figures: dict[str, int | None]) -> Profile:
    hinted = {wanted: figures.pop(f"hinted {wanted}") or 0 for wanted in ("number", "time")}
    fixes = {wanted: hints.sentence(figures.pop(f"fix {wanted}")) for wanted in hinted}
    return Profile(**{name: figure or 0 for name, figure in figures.items()}, hinted=hinted, fixes=fixes)
