"""Runs each detector that applies to a column, and has those for its number of distinct values."""

import math
from statistics import median

from airflow_dq._core.report import Change
from airflow_dq.history import _bands, _shares, _wording
from airflow_dq.history._forecasts import WINDOW
from airflow_dq.history._shares import Share
from airflow_dq.history._watch import calendar_columns, counts, frequent, means, quantiles
from airflow_dq.history._watch.series import LEAST_SHARE, Found, Seen, Series


def changes(column: Series) -> list[Found]:
    found = list(counts.of_shares(column))
    if not (series := column.where(lambda seen: seen.present)):
        return found
    numbers = quantiles.of_numbers(series) or means.of_numbers(series)
    others = [
        numbers or quantiles.of_lengths(series),  # other numbers have other lengths
        quantiles.of_lags(series) or means.of_time_of_day(series),
        None if numbers else counts.of_roundness(series),  # and other last digits
        counts.of_limit(series) or frequent.of_values(series),
        frequent.of_shapes(series),
        _of_stuck(series) or _of_distinct(series),
    ]
    found += filter(None, others)
    if found and calendar_columns.follows_calendar([*series.past, series.now]):
        return [one for one in found if one.change.measure.removesuffix("_share") in counts.MISSING]
    return found


def distinct_share(seen: Seen) -> Share:
    return seen.share(seen.column.distinct)


def _of_stuck(series: Series) -> Found | None:
    """One value in every row is news even in a column whose mix varies widely."""
    name, past, now = series.name, series.past, series.now
    usual = median(seen.column.distinct for seen in past)
    if now.column.distinct != 1 or not now.column.values or usual < 2:
        return None
    (value,) = now.column.values
    shares = [seen.column.values.get(value, seen.column.values_cutoff) / seen.present for seen in past]
    if not _shares.differs(1, now.present, max(shares), series.sigmas, LEAST_SHARE):
        return None
    message = f"{name}: every value is {value!r}, and usually there are {usual:,.0f} distinct ones"
    return Found(1, Change(name, "distinct", 1, usual, message))


def _of_distinct(column: Series) -> Found | None:
    """With the batch's size, the number of distinct values moves one way and their share the other. Both must move."""
    if not (series := column.where(lambda seen: seen.column.distinct)):
        return None
    name, past, now = series.name, series.past, series.now
    distinct, usual = now.column.distinct, series.jump(distinct_share)
    if usual is None:
        return None
    share, rows = distinct / now.present, median(seen.present for seen in past[-WINDOW:])
    was_unique = usual > 1 - LEAST_SHARE / 10 and share < usual
    if not was_unique:
        *readings, today = (seen.reading(math.log(seen.column.distinct)) for seen in [*past, now])
        band = _bands.departure(readings, today, series.sigmas)
        if not band or (math.log(distinct) > band.usual) != (share > usual):
            return None
        if abs(math.log(distinct) - band.usual) < math.log(1.5):
            return None
    elif 1 - share < (1 - usual) * 2 * now.present / rows:  # repeats by chance grow with the batch
        return None
    message = f"{name}: the share of distinct values {_wording.of_shares(usual, share)}"
    return Found(abs(share - usual) / 2, Change(name, "distinct_share", share, usual, message))
