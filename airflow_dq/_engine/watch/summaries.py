"""Sums up the sampled cells of one column. It is plain Python, so every engine gives the same profile."""

from __future__ import annotations

import cmath
import heapq
import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timezone
from itertools import accumulate
from typing import Optional, TypeVar

from airflow_dq._core.profile import LEVELS, ColumnProfile, value_filter
from airflow_dq._engine.bind.conversions import NUMBER

# A longer text arrives cut to this many characters, followed by its length, a space and its hash.
MAX_TEXT = 100
_MAX_CATEGORIES = 60  # up to here, all values are listed
_MAX_FREQUENT = 20  # and any other that makes up a hundredth
_MAX_FILTERED = 400
_DAY = 86_400
_FINEST, _ROUNDEST = -7, 6  # powers of ten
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
_Value = TypeVar("_Value")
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
        return _with_times(ColumnProfile({**counts, "time": sum(times.values())}, len(values)), times, now)
    if kind == "size":
        return ColumnProfile({**counts, "blank": values.get("0", 0)}, lengths=_quantiles(_regrouped(values, float)))
    if kind == "boolean":
        return ColumnProfile(counts, values=values)
    return ColumnProfile(counts)


def reader(kind: str, column: ColumnProfile, now: datetime, decimal: str) -> Callable[[str], float | None] | None:
    """What turns a cell into the number or the lag that the column's quantiles are of."""
    if column.numbers:
        return _finite if kind == "number" else lambda text: _number(text, decimal)
    if not column.lags:
        return None

    def lag(cell: str) -> float | None:
        moment = float(cell) if kind == "epoch" else _time(cell) or _time(cell, _DATE_KEY)
        return None if moment is None else now.timestamp() - moment

    return lag


def spelled(number: float) -> str:
    """Engines spell numbers differently."""
    return f"{number + 0:.15g}"


def mean_and_deviation(ordered: list[float]) -> list[float]:
    """The outer 5% at each end are pulled in, so that a few huge values move neither."""
    outer = math.ceil(len(ordered) / 20) if len(ordered) > 2 else 0
    inner = ordered[outer : len(ordered) - outer]
    scale = max(-inner[0], inner[-1]) or 1  # a sum could overflow
    values = [value / scale for value in (*inner, *[inner[0], inner[-1]] * outer)]
    mean = math.fsum(values) / len(values)
    deviation = math.dist(values, [mean] * len(values)) / math.sqrt(len(values))
    digits = 3 - math.floor(math.log10(deviation)) if deviation > 1e-12 else 15
    return [float(f"{mean * scale:.{digits}g}"), float(f"{deviation * scale:.3g}")]


def _of_numbers(values: Mapping[str, int], counts: dict[str, int], now: datetime) -> ColumnProfile:
    if dates := _date_keys(values):
        return _with_times(ColumnProfile({**counts, "time": sum(dates.values())}, len(values)), dates, now)
    numbers = _regrouped(values, _finite)
    counts = {**counts, **_signs(numbers), "nan": sum(values.values()) - sum(numbers.values())}
    return _with_numbers(_with_values(ColumnProfile(counts, len(values)), numbers, spelled), numbers)


def _of_text(values: Mapping[str, int], counts: dict[str, int], now: datetime, decimal: str) -> ColumnProfile:
    texts = _regrouped(values, lambda cell: cell[:MAX_TEXT] if cell.strip() else None)
    filled = sum(texts.values())
    times = _date_keys(texts)
    numbers = {} if times else _regrouped(texts, lambda text: _number(text, decimal))
    times = times or _regrouped(texts, _time)
    counts = {**counts, "blank": sum(values.values()) - filled, "time": sum(times.values()), **_signs(numbers)}
    counts.update({name: sum(n for text, n in texts.items() if test(text)) for name, test in _TEXT_TESTS.items()})
    holds_numbers, holds_times = (2 * counts[name] > filled for name in ("number", "time"))
    shapes, cutoff = _frequent(_regrouped(texts, _shape))
    lengths = _quantiles(_regrouped(values, _length))
    column = ColumnProfile(counts, len(values), lengths=lengths, shapes=shapes, shapes_cutoff=cutoff)
    if holds_times:
        return _with_times(column, times, now)
    return _with_numbers(_with_values(column, texts, str), numbers if holds_numbers else {})


def _with_values(column: ColumnProfile, counts: Mapping[_Key, int], spell: Callable[[_Key], str]) -> ColumnProfile:
    frequent, cutoff = _frequent(counts)
    listed = {spell(value): count for value, count in frequent.items()}
    others = value_filter(list(map(spell, counts))) if cutoff and listed and len(counts) <= _MAX_FILTERED else ""
    return replace(column, values=listed, values_cutoff=cutoff, value_filter=others)


def _with_numbers(column: ColumnProfile, numbers: Mapping[float, int]) -> ColumnProfile:
    if not numbers:
        return column
    mean = mean_and_deviation(sorted(Counter(numbers).elements()))
    most = math.ceil(sum(numbers.values()) / 50)  # that one value counts, so that a frequent one does not decide
    powers = _regrouped({number: min(count, most) for number, count in numbers.items()}, _last_digit)
    steps = {f"{10.0**power:g}": count for power, count in sorted(powers.items())}
    return replace(column, numbers=_quantiles(numbers), mean=mean, steps=steps)


def _with_times(column: ColumnProfile, times: Mapping[float, int], now: datetime) -> ColumnProfile:
    lags: list[float] = [round(now.timestamp() - moment) for moment in reversed(_quantiles(times))]
    steps = _regrouped(times, lambda moment: next((str(step) for step in (_DAY, 3600, 60) if moment % step == 0), "1"))
    return replace(column, lags=lags, steps=dict(steps), time_of_day=_time_of_day(times))


def _last_digit(number: float) -> int | None:
    """The power of ten of the last digit that is not 0."""
    if not number:
        return None
    digits, _, power = f"{abs(number):.14e}".partition("e")
    return min(max(int(power) + 2 - len(digits.rstrip("0")), _FINEST), _ROUNDEST)


def _time_of_day(times: Mapping[float, int]) -> list[float]:
    """The mean on a clock's face. Times that are spread evenly around it have none, nor have those of a few hours."""
    if len(times) < 2 or max(times) - min(times) < _DAY / 3:
        return []
    rows = sum(times.values())
    turns = sorted(times.items())  # a sum of floats depends on its order
    centre = sum(count * cmath.rect(1, math.tau * (moment % _DAY) / _DAY) for moment, count in turns) / rows
    if not 0.1 < abs(centre) < 0.999:
        return []
    chance = math.sqrt((1 - abs(centre) ** 4) / (2 * rows)) / abs(centre)
    return [round(angle * _DAY / math.tau) for angle in (cmath.phase(centre) % math.tau, chance)]


def _regrouped(values: Mapping[_Value, int], key: Callable[[_Value], _Key | None]) -> dict[_Key, int]:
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


def _frequent(counts: Mapping[_Key, int]) -> tuple[dict[_Key, int], int]:
    """The most frequent, and the count of the next. Where values are many, those that occur once are left out."""
    if len(counts) <= _MAX_CATEGORIES:
        return dict(counts), 0
    common = sum(counts.values()) / 100
    listed = max(_MAX_FREQUENT, sum(count >= max(common, 10) for count in counts.values()))
    cutoff = heapq.nlargest(listed + 1, [*counts.values(), 0])[-1]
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
