"""Sums up the sampled cells of one column. It is plain Python, so every engine gives the same profile."""

from __future__ import annotations

import heapq
import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime, timezone
from itertools import accumulate
from typing import Optional, TypeVar

from airflow_dq._core.profile import LEVELS, ColumnProfile
from airflow_dq._engine.bind.conversions import NUMBER

# A longer text arrives cut to this many characters, followed by its length, a space and its hash.
MAX_TEXT = 100
_MAX_CATEGORIES = 60  # up to here, all values are listed
_MAX_FREQUENT = 20
_MAX_SHAPE = 24
_NUMBER = re.compile(NUMBER)
_TIME = re.compile(
    r"(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[T ](\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)?(?: ?(?:Z|UTC|([+-])(\d\d):?(\d\d)?))?)?"
)
_DATE_KEY = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)")
_RUN = re.compile(r"(.)\1+", re.DOTALL)
_TEXT_TESTS: dict[str, Callable[[str], bool]] = {
    "padded": lambda text: text != text.strip(),
    "lower_case": str.islower,
    "upper_case": str.isupper,
    "non_ascii": lambda text: not text.isascii(),
}
_Key = TypeVar("_Key")
Cells = Mapping[Optional[str], int]  # how often each occurs; None is NULL


def summary(kind: str, cells: Cells, now: datetime, decimal: str = ".") -> ColumnProfile:
    """`kind` says what the cells hold, as `columns.Watched` lists it."""
    values = {cell: count for cell, count in cells.items() if cell is not None}
    counts = {"null": cells.get(None, 0)}
    if kind == "text":
        return _of_text(values, counts, now, decimal)
    if kind == "number":
        return _of_numbers(values, counts, now)
    if kind in ("time", "epoch"):
        times = _regrouped(values, float if kind == "epoch" else _time)
        return ColumnProfile({**counts, "time": sum(times.values())}, len(values), lags=_lags(times, now))
    if kind == "size":
        return ColumnProfile({**counts, "blank": values.get("0", 0)}, lengths=_quantiles(_regrouped(values, float)))
    if kind == "boolean":
        return ColumnProfile(counts, values=values)
    return ColumnProfile(counts)


def _of_numbers(values: Mapping[str, int], counts: dict[str, int], now: datetime) -> ColumnProfile:
    if dates := _date_keys(values):
        return ColumnProfile({**counts, "time": sum(dates.values())}, len(values), lags=_lags(dates, now))
    numbers = _regrouped(values, _finite)
    counts = {**counts, **_signs(numbers), "nan": sum(values.values()) - sum(numbers.values())}
    # Engines spell numbers differently.
    frequent, cutoff = _frequent(numbers)
    spelled = {f"{number + 0:.15g}": count for number, count in frequent.items()}
    return ColumnProfile(counts, len(values), _quantiles(numbers), values=spelled, values_cutoff=cutoff)


def _of_text(values: Mapping[str, int], counts: dict[str, int], now: datetime, decimal: str) -> ColumnProfile:
    texts = _regrouped(values, lambda cell: cell[:MAX_TEXT] if cell.strip() else None)
    filled = sum(texts.values())
    times = _date_keys(texts)
    numbers = {} if times else _regrouped(texts, lambda text: _number(text, decimal))
    times = times or _regrouped(texts, _time)
    counts = {**counts, "blank": sum(values.values()) - filled, "time": sum(times.values()), **_signs(numbers)}
    counts.update({name: sum(n for text, n in texts.items() if test(text)) for name, test in _TEXT_TESTS.items()})
    holds_numbers, holds_times = (2 * counts[name] > filled for name in ("number", "time"))
    frequent, cutoff = ({}, 0) if holds_times else _frequent(texts)
    shapes, shapes_cutoff = _frequent(_regrouped(texts, _shape))
    return ColumnProfile(
        counts,
        distinct=len(values),
        numbers=_quantiles(numbers) if holds_numbers else [],
        lags=_lags(times, now) if holds_times else [],
        lengths=_quantiles(_regrouped(values, _length)),
        values=frequent,
        values_cutoff=cutoff,
        shapes=shapes,
        shapes_cutoff=shapes_cutoff,
    )


def _regrouped(values: Mapping[str, int], key: Callable[[str], _Key | None]) -> dict[_Key, int]:
    """The counts by another key. Values without one are left out."""
    counts: Counter[_Key] = Counter()
    for value, count in values.items():
        if (found := key(value)) is not None:
            counts[found] += count
    return counts


def _signs(numbers: Mapping[float, int]) -> dict[str, int]:
    negative = sum(count for number, count in numbers.items() if number < 0)
    return {"number": sum(numbers.values()), "zero": numbers.get(0, 0), "negative": negative}


def _quantiles(counts: Mapping[float, int]) -> list[float]:
    if not counts:
        return []
    ordered = sorted(counts)
    ranks = list(accumulate(counts[value] for value in ordered))
    return [ordered[bisect_right(ranks, round(level * (ranks[-1] - 1)))] + 0 for level in LEVELS]


def _lags(times: Mapping[float, int], now: datetime) -> list[float]:
    return [round(now.timestamp() - moment) for moment in reversed(_quantiles(times))]


def _frequent(counts: Mapping[_Key, int]) -> tuple[dict[_Key, int], int]:
    """The most frequent, and the count of the next. Where values are many, those that occur once are left out."""
    if len(counts) <= _MAX_CATEGORIES:
        return dict(counts), 0
    cutoff = heapq.nlargest(_MAX_FREQUENT + 1, counts.values())[-1]
    return {value: count for value, count in counts.items() if count > cutoff}, cutoff


def _length(cell: str) -> float:
    return len(cell) if len(cell) <= MAX_TEXT else int(cell[MAX_TEXT:].split()[0])


class _Classes(dict):  # type: ignore[type-arg]
    """A table for `str.translate` that fills itself."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        if character.isalpha():
            self[code] = "A" if character.isupper() else "a"
        else:
            self[code] = "9" if character.isnumeric() else character if character.isascii() else "?"
        return str(self[code])


_CLASSES = _Classes()


def _shape(text: str) -> str:
    """Each run of capitals, small letters or digits becomes one A, a or 9."""
    return _RUN.sub(lambda run: run[1], text[: 2 * _MAX_SHAPE].translate(_CLASSES))[:_MAX_SHAPE]


def _finite(text: str) -> float | None:
    number = float(text)
    return number if math.isfinite(number) else None


def _number(text: str, decimal: str) -> float | None:
    clean = text.strip() if decimal == "." else text.strip().translate(str.maketrans(",.", ".,"))
    return _finite(clean) if _NUMBER.fullmatch(clean) else None


def _time(text: str, pattern: re.Pattern[str] = _TIME) -> float | None:
    """Seconds since 1970. A time without a zone is taken as UTC."""
    if found := pattern.fullmatch(text.strip()):
        year, month, day, hour, minute, second, sign, hours, minutes = (*found.groups("0"), *"000000")[:9]
        with suppress(ValueError):
            moment = datetime(int(year), int(month), int(day), int(hour), int(minute), int(second), 0, timezone.utc)
            return moment.timestamp() - int(f"{sign}1") * (3600 * int(hours) + 60 * int(minutes))
    return None


def _date_keys(values: Mapping[str, int]) -> dict[float, int]:
    """The values as times, if they are all dates such as 20260301."""
    if all(_time(value, _DATE_KEY) is not None for value in values):
        return _regrouped(values, lambda value: _time(value, _DATE_KEY))
    return {}
