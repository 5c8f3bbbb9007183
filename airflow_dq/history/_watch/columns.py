"""Runs each detector that applies to a column, and has those for its counts."""

import math
from collections.abc import Iterator, Sequence
from datetime import timedelta
from statistics import median

from airflow_dq._core.report import Change
from airflow_dq.history import _bands, _shares, _wording
from airflow_dq.history._bands import LEAST_RUNS, Reading
from airflow_dq.history._shares import Share
from airflow_dq.history._watch import frequent, quantiles
from airflow_dq.history._watch.series import LEAST_SHARE, Found, Seen

# For each count of a profile, what its values are called.
SHARES = {
    "null": "NULLs",
    "blank": "blank values",
    "zero": "zeros",
    "negative": "negative values",
    "nan": "NaN and infinite values",
    "number": "numbers",
    "time": "times",
    "padded": "values with a space at either end",
    "lower_case": "values in lower case",
    "upper_case": "values in upper case",
    "non_ascii": "values with characters outside ASCII",
    "commonest": "the commonest value",
}
_MISSING = ("null", "blank", "nan")  # a slow rise of these is a fault, and no trend to learn
_CALENDAR = ("%Y", "%m", "%d", "%j", "%V", "%U", "%W", "%Y%m", "%Y-%m", "%G-W%V", "%b", "quarter")


def changes(name: str, past: Sequence[Seen], now: Seen, sigmas: float) -> list[Found]:
    found = list(_of_counts(name, past, now, sigmas))
    past = [seen for seen in past if seen.present]
    if len(past) < LEAST_RUNS or not now.present or _follows_calendar([*past, now]):
        return found
    numbers = quantiles.of_numbers(name, past, now, sigmas)
    others = [
        numbers or quantiles.of_lengths(name, past, now, sigmas),  # other numbers have other lengths
        quantiles.of_lags(name, past, now, sigmas),
        frequent.of_values(name, past, now, sigmas),
        frequent.of_shapes(name, past, now, sigmas),
        _of_stuck(name, past, now, sigmas) or _of_distinct(name, past, now, sigmas),
    ]
    return [*found, *filter(None, others)]


def _of_counts(name: str, past: Sequence[Seen], now: Seen, sigmas: float) -> Iterator[Found]:
    for count, noun in SHARES.items():
        # In a column of numbers or times, these two only say how many values its quantiles stand for.
        if count in ("number", "time") and not now.column.shapes:
            continue
        share = share_of(now, count)
        series = [earlier for seen in past if (earlier := share_of(seen, count))] if share else []
        if not share or len(series) < LEAST_RUNS:
            continue
        usual, verb = _shares.jump(series, share, sigmas, LEAST_SHARE), None
        if usual is None and count in _MISSING:
            usual, verb = _shares.creep(series, share, sigmas, LEAST_SHARE), "crept up"
        if usual is not None:
            message = f"{name}: the share of {noun} {_wording.of_shares(usual, share.value, verb)}"
            yield Found(abs(share.value - usual), Change(name, f"{count}_share", share.value, usual, message))


def share_of(seen: Seen, count: str) -> Share | None:
    rows = seen.rows if count == "null" else seen.present
    part = seen.column.counts.get(count)
    return Share(seen.at, part, rows, seen.acceptance) if rows and part is not None else None


def _of_stuck(name: str, past: Sequence[Seen], now: Seen, sigmas: float) -> Found | None:
    """One value in every row is news even in a column whose mix varies widely."""
    usual = median(seen.column.distinct for seen in past)
    if now.column.distinct != 1 or not now.column.values or usual < 2:
        return None
    (value,) = now.column.values
    most = max(seen.column.values.get(value, seen.column.values_cutoff) / seen.present for seen in past)
    if not _shares.differs(1, now.present, most, sigmas, LEAST_SHARE):
        return None
    message = f"{name}: every value is {value!r}, and usually there are {usual:,.0f} distinct ones"
    return Found(1, Change(name, "distinct", 1, usual, message))


def _of_distinct(name: str, past: Sequence[Seen], now: Seen, sigmas: float) -> Found | None:
    """With the batch's size, the number of distinct values moves one way and their share the other. Both must move."""
    past = [seen for seen in past if seen.column.distinct]
    distinct = now.column.distinct
    if not distinct or len(past) < LEAST_RUNS:
        return None
    shares = [seen.share(seen.column.distinct) for seen in past]
    usual = _shares.jump(shares, now.share(distinct), sigmas, LEAST_SHARE)
    if usual is None:
        return None
    share, rows = distinct / now.present, median(seen.present for seen in past[-_bands.WINDOW :])
    was_unique = usual > 1 - LEAST_SHARE / 10 and share < usual
    if not was_unique:
        readings = [Reading(seen.at, math.log(seen.column.distinct), seen.present, seen.acceptance) for seen in past]
        band = _bands.departure(readings, Reading(now.at, math.log(distinct), now.present), sigmas)
        if not band or (math.log(distinct) > band.usual) != (share > usual):
            return None
        if abs(math.log(distinct) - band.usual) < math.log(1.5):
            return None
    elif 1 - share < (1 - usual) * 2 * now.present / rows:  # repeats by chance grow with the batch
        return None
    message = f"{name}: the share of distinct values {_wording.of_shares(usual, share)}"
    return Found(abs(share - usual) / 2, Change(name, "distinct_share", share, usual, message))


def _follows_calendar(series: Sequence[Seen]) -> bool:
    """Whether the column names the batch's month, year or the like, and so must change from time to time."""
    if not all(0 < len(seen.column.values) <= 2 and not seen.column.values_cutoff for seen in series):
        return False
    return any(all(_names_its_day(seen, part) for seen in series) for part in _CALENDAR)


def _names_its_day(seen: Seen, part: str) -> bool:
    days = [seen.at + timedelta(days=offset) for offset in (-2, -1, 0, 1)]
    names = {str((day.month + 2) // 3) if part == "quarter" else day.strftime(part).lstrip("0").lower() for day in days}
    length = 3 if part == "%b" else None
    return all(value.lower().lstrip("0q")[:length] in names for value in seen.column.values)
