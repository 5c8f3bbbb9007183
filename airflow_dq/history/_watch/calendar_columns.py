"""Recognises a column that names its batch's day, week, month, quarter or year, and so must change at times."""

import re
from calendar import monthrange
from collections.abc import Hashable, Iterator, Sequence
from datetime import datetime, timedelta

from airflow_dq.history._watch.series import Seen

_TOKEN = re.compile(r"\d{1,9}|[^\W\d_]+")
_WEEK = 7


def _month_before(day: datetime) -> datetime:
    return day.replace(day=1) - timedelta(1)


def _months(day: datetime) -> int:
    return 12 * day.year + day.month - 1


def _of_periods(number: int, day: datetime) -> Iterator[tuple[Hashable, int]]:
    """The number's distance from each way to count periods. It stays the same if the number counts that way."""
    yield "month", (number - day.month) % 12
    yield "year and month", number - 100 * day.year - day.month
    yield "last year and month", number - int(f"{_month_before(day):%Y%m}")
    yield "days in the month", number - monthrange(day.year, day.month)[1]
    yield "days in the last month", number - _month_before(day).day
    yield "year and quarter", number - 10 * day.year - (day.month - 1) // 3
    yield "quarter's month", (number - _months(day) // 3 * 3) % 12
    yield "days in the quarter's last month", number - monthrange(day.year, (day.month + 2) // 3 * 3)[1]
    yield "quarter", (number - _months(day) // 3) % 4
    yield "last month's quarter", (number - (_months(day) - 1) // 3) % 4
    yield "half", (number - _months(day) // 6) % 2
    for start in (0, 1, 3, 6, 9):  # a fiscal year begins with any quarter
        yield ("year", start), number - (_months(day) - start) // 12


def _of_days(number: int, day: datetime) -> Iterator[tuple[Hashable, int]]:
    for pattern in ("%d", "%j", "%V", "%U", "%W", "%G", "%G%V"):
        yield pattern, number - int(day.strftime(pattern))
    for start in (0, 1):
        yield ("week", start), number - (day.toordinal() - start) // 7


def _meanings(token: str, days: list[datetime], has_days: bool) -> set[Hashable]:
    """The token itself is among them, for a part that never changes."""
    found: set[Hashable] = {token}
    for day in days:
        if token.isdecimal():
            found.update(_of_periods(int(token), day), _of_days(int(token), day) if has_days else ())
        else:
            names: dict[Hashable, str] = {0: f"{day:%b}", 1: f"{_month_before(day):%b}", 2: f"{day:%a}"}
            found.update(kind for kind, name in names.items() if token[:3].lower() == name.lower())
    return found


def _values(seen: Seen) -> list[str]:
    if seen.column.values:
        return [] if seen.column.values_cutoff else list(seen.column.values)
    lags = {lag for lag in seen.column.lags if abs(lag) < 1e9}
    return [f"{seen.at - timedelta(seconds=round(lag, -1)):%Y-%m-%d %H}" for lag in lags]


def follows_calendar(series: Sequence[Seen]) -> bool:
    """Whether each part of its values has meant the same in every check, as the 2026 and the 1 of 2026-Q1 do."""
    span = min(max(round((series[-1].at - series[0].at) / timedelta(len(series) - 1)), 1), 31)  # a batch's days
    most = span + 1 if span <= _WEEK else 2
    if any(seen.column.distinct > most or not _values(seen) for seen in series):
        return False
    if len({frozenset(_values(seen)) for seen in series}) == 1:
        return False
    shared: list[set[Hashable]] = []
    for seen in reversed(series):
        days = [seen.at + timedelta(offset) for offset in range(-span - 1, span + 1)]
        # A date that names the day is judged by its lag, which shows when it is late.
        has_days = span <= _WEEK and not seen.column.lags
        for value in _values(seen):
            parts = [_meanings(token, days, has_days) for token in _TOKEN.findall(value)]
            if not parts or len(parts) != len(shared or parts):
                return False
            shared = [own & other for own, other in zip(parts, shared or parts, strict=True)]
            if not all(shared):
                return False
    return True
