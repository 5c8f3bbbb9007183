"""The ways in which one value of a text file can be read inside a user's SQL."""

from __future__ import annotations

from typing import NamedTuple

from pyspark.sql import types

from airflow_dq._core import sql
from airflow_dq._engine.bind import conversions, hints, numbers
from airflow_dq._engine.bind.conversions import TextFormat
from airflow_dq._engine.bind.profiles import Profile

# The whole digits and the scale of each exact type that a row's numbers may take. A product needs room to grow.
_FOR_SUMS = [(18, 0), (20, 12), (20, 18), (38, 0)]
_FOR_PRODUCTS = [(18, 0), (8, 4), (12, 6), (38, 0)]


class Reading(NamedTuple):
    applies: str  # TRUE for the text that can be read so
    value: str


def number_types(profiles: list[Profile], multiplies: bool) -> list[types.DataType]:
    """A row's numbers take the first of these that holds them all. Those that no row needs are left out."""
    found: list[types.DataType] = []
    for whole_digits, scale in _FOR_PRODUCTS if multiplies else _FOR_SUMS:
        found.append(types.DecimalType(whole_digits + scale, scale) if found else types.LongType())
        if all(profile.fits(whole_digits, scale) for profile in profiles):
            return found
    return [*found, types.DoubleType()]


def time_types(profiles: list[Profile]) -> list[types.DataType]:
    are_dates = all(profile.dates == profile.times for profile in profiles)
    return [types.DateType()] if are_dates else [types.DateType(), types.TimestampType()]


def plain_reading(text: str, kind: types.DataType, profile: Profile) -> Reading | None:
    """The same as `reading` without its patterns, for a column whose every value is spelled plainly."""
    cast = f"try_cast({text} AS {kind.simpleString()})"
    if not profile.values:
        return None
    if isinstance(kind, types.DateType) and profile.plain_dates == profile.values:
        return Reading("TRUE", cast)
    if profile.plain_numbers < profile.values:
        return None
    if isinstance(kind, types.LongType):
        is_whole = f"NOT contains({text}, '.') OR btrim(substring_index({text}, '.', -1), '0') = ''"
        return Reading(
            f"({is_whole})" if profile.scale else "TRUE", f"try_cast(substring_index({text}, '.', 1) AS BIGINT)"
        )
    if isinstance(kind, types.DecimalType) and profile.fits(kind.precision - kind.scale, kind.scale):
        return Reading("TRUE", cast)
    return None


def reading(text: str, kind: types.DataType, text_format: TextFormat) -> Reading:
    clean = conversions.cleaned(text, text_format)
    if isinstance(kind, types.StringType):
        return Reading(f"NOT {_could_be_typed(text, text_format)}", text)
    if isinstance(kind, types.DoubleType):
        return Reading(conversions.is_number(clean), f"try_cast({clean} AS DOUBLE)")
    if isinstance(kind, types.LongType):
        whole = f"try_cast(substring_index({clean}, '.', 1) AS BIGINT)"
        return Reading(conversions.matches(clean, "[+-]?0*[0-9]{1,18}([.]0*)?"), whole)
    if isinstance(kind, types.DecimalType):
        digits = f"(0*[0-9]{{1,{kind.precision - kind.scale}}}[.]?|0*[0-9]{{0,{kind.precision - kind.scale}}}[.]"
        pattern = f"[+-]?{digits}[0-9]{{{min(kind.scale, 1)},{kind.scale}}}0*)"
        return Reading(conversions.matches(clean, pattern), f"try_cast({clean} AS {kind.simpleString()})")
    value = conversions.typed(text, kind, text_format)
    return Reading(f"{value} IS NOT NULL", value)


def _could_be_typed(text: str, text_format: TextFormat) -> str:
    """In the order of text, 01.03.2026 would come before 28.02.2026. So what looks like a date is not text either."""
    time = conversions.typed(text, types.TimestampType(), text_format)
    others = [f"{time} IS NOT NULL", f"{hints.position(text, None)} IS NOT NULL"]
    return sql.any_of([conversions.is_number(conversions.cleaned(text, text_format)), *others])


def with_hyphens(text: str) -> str:
    """2026/03/01 as 2026-03-01, and any other text as it is."""
    return f"regexp_replace({text}, '^([0-9]{{4}})/([0-9]{{1,2}})/([0-9]{{1,2}})', '$1-$2-$3')"


def sort_key(text: str, text_format: TextFormat) -> str:
    """Text that sorts numbers and times by their values, and above all other text."""
    instant = f"CAST(unix_micros({conversions.typed(text, types.TimestampType(), text_format)}) AS STRING)"
    keys = [numbers.key_of_text(text, text_format), numbers.key_of_text(instant, TextFormat())]
    return f"coalesce(concat('1', {keys[0]}), concat('2', {keys[1]}), concat('0', {text}))"
