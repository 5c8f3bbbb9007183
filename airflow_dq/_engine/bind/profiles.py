"""Which kinds of values a text file's columns hold."""

from __future__ import annotations

from dataclasses import dataclass

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._engine.bind import conversions, hints, spellings
from airflow_dq._engine.bind.conversions import TextFormat
from airflow_dq._engine.bind.equality import CODE

_OTHER, _NUMBER, _DATE = range(3)  # how a value is spelled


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
    plain_numbers: int = 0  # among `numbers`
    plain_dates: int = 0  # among `dates`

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
    sorted_out, converted, aggregates = [], [], []
    for position, given in enumerate(texts):
        whole, spelling = f"whole{position}", f"spelling{position}"
        sorted_out += [f"{given} AS {whole}", f"{_spelling(given, text_format)} AS {spelling}"]
        # Plain values are measured cheaply. Only the others go through the patterns.
        text = f"IF({spelling} = {_OTHER}, {whole}, NULL)"
        forms = {
            f"text{position}": text,
            f"number{position}": conversions.digits(text, text_format),
            f"zoneless{position}": conversions.zoneless(text, text_format),
            f"zoned{position}": conversions.zoned(text, text_format),
        }
        converted += [whole, spelling, *(f"{form} AS {alias}" for alias, form in forms.items())]
        aggregates.append({**_aggregates(*forms), **_of_plain_values(whole, spelling)})
    flat = [aggregate for own in aggregates for aggregate in own.values()]
    selected = [f"{aggregate} AS m{position}" for position, aggregate in enumerate(flat)]
    figures = iter(frame.selectExpr(*sorted_out).selectExpr(*converted).selectExpr(*selected).collect()[0])
    return [_profile({name: next(figures) for name in own}) for own in aggregates]


def of_spelling(spelling: spellings.Spelling) -> Profile:
    """As if the column held one value, the longest that is spelled so."""
    number, time = int(spelling.family == "number"), int(spelling.family == "time")
    return Profile(
        values=1,
        numbers=number,
        plain_numbers=number,
        whole_digits=spelling.whole_digits,
        scale=spelling.scale,
        times=time,
        dates=time,
        plain_dates=time,
        codes=0,
        exponents=0,
        booleans=0,
        hinted={"number": 0, "time": 0},
        fixes={},
    )


def lossless_types(frame: DataFrame, columns: list[str], text_format: TextFormat) -> dict[str, types.DataType]:
    """The type of each of these text columns that can be converted without losing or changing a value."""
    found = zip(columns, of(frame, list(map(sql.name, columns)), text_format))
    return {name: profile.lossless_type for name, profile in found if profile.lossless_type}


def _spelling(text: str, text_format: TextFormat) -> str:
    if text_format != TextFormat():
        return str(_OTHER)
    is_date = conversions.matches(text, spellings.DATE.pattern)
    return (
        f"IF(substring({text}, 5, 1) = '-', IF({is_date}, {_DATE}, {_OTHER}), "
        f"IF({conversions.matches(text, spellings.NUMBER.pattern)}, {_NUMBER}, {_OTHER}))"
    )


def _of_plain_values(text: str, spelling: str) -> dict[str, str]:
    number = f"IF({spelling} = {_NUMBER}, {text}, NULL)"
    whole = f"substring_index({number}, '.', 1)"
    digits = f"octet_length({whole}) - IF({text} LIKE '-%', 1, 0) - IF({whole} IN ('0', '-0'), 1, 0)"
    is_serial = f"octet_length({whole}) = 5 AND {text} >= '1' AND {text} < '8'"
    return {
        "plain_numbers": f"count({number})",
        "plain_dates": f"count_if({spelling} = {_DATE})",
        "plain whole_digits": f"max({digits})",
        "plain scale": f"max(octet_length({number}) - octet_length({whole}) - 1)",
        "plain serials": f"count_if({is_serial})",
    }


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
    positions = {wanted: figures.pop(f"fix {wanted}") for wanted in ("number", "time")}
    counts = {name: figure or 0 for name, figure in figures.items()}
    hinted = {wanted: counts.pop(f"hinted {wanted}") for wanted in positions}
    if serials := counts.pop("plain serials"):
        hinted["time"] += serials
        positions["time"] = hints.SERIAL if positions["time"] is None else min(positions["time"], hints.SERIAL)
    for name in ("whole_digits", "scale"):
        counts[name] = max(counts[name], counts.pop(f"plain {name}"))
    for name in ("values", "numbers"):
        counts[name] += counts["plain_numbers"]
    for name in ("values", "times", "dates"):
        counts[name] += counts["plain_dates"]
    return Profile(**counts, hinted=hinted, fixes={wanted: hints.sentence(at) for wanted, at in positions.items()})
