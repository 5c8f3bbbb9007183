"""Tells which columns move with time, so that what holds for them now will not hold next month."""

import calendar
import re
from contextlib import suppress
from statistics import correlation, fmean

from airflow_dq._authoring.profiling import Column, NumberStatistics

# Columns that are named so get new values as time goes by.
_PASSING_WORDS = {"period", "month", "quarter", "season", "week", "year", "version", "release", "build", "sprint"}
_PASSING_WORDS |= {"batch", "lot", "run", "file", "filename", "campaign", "promo", "promotion", "coupon", "cohort"}
_MONTH = re.compile(rf"(?i)(?<![a-z])({'|'.join([*calendar.month_name[1:], *calendar.month_abbr[1:]])})(?![a-z])")
_STRONG = 0.4  # a correlation


def trend(column: Column, numbers: NumberStatistics) -> int:
    """1 if its numbers rise along the rows or with a time, -1 if they fall, and else 0."""
    for timeline in column.timelines:
        values = _numbers(column, timeline)
        with suppress(ValueError, OverflowError):  # too few values, or all the same
            if abs(found := correlation(range(len(values)), values)) > _STRONG:
                return 1 if found > 0 else -1
    # The first rows of a large table may all be of its first day.
    first = _numbers(column, column.sample)
    if first and abs(change := numbers.mean - fmean(first)) > numbers.deviation > 0:
        return 1 if change > 0 else -1
    return 0


def _numbers(column: Column, texts: list[str]) -> list[float]:
    found = []
    for text in texts:
        with suppress(ValueError):
            found.append(float(text.replace(column.value.text_format.decimal, ".")))
    return [number for number in found if abs(number) < 1e150]


def has_passing_values(column: Column) -> bool:
    """Whether its few texts come and go, as months and campaigns do."""
    counts = column.value_counts
    if not counts:
        return False
    if _PASSING_WORDS & set(column.words[-2:]) and column.words[-1] in {*_PASSING_WORDS, "name", "code", "label"}:
        return True
    if sum(bool(_MONTH.search(text)) for text in counts) > len(counts) / 2:
        return True
    # The stored order counts only without a time, because a file may be sorted by region.
    return any(map(_are_replaced, column.timelines[1:] or column.timelines))


def _are_replaced(timeline: list[str]) -> bool:
    """Whether a common value of its first third is gone in the last, where another has come."""
    third = len(timeline) // 3
    first, last = timeline[:third], timeline[len(timeline) - third :]
    return all(
        any(ours.count(text) >= 12 for text in set(ours) - set(theirs))
        for ours, theirs in ((first, last), (last, first))
    )
