"""Finds a shift in a column's numbers, in the lengths of its text, or in how far its times lie behind the check."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from airflow_dq._core.profile import LEVELS
from airflow_dq._core.report import Change
from airflow_dq.history import _bands, _shares, _wording
from airflow_dq.history._amounts import Scale
from airflow_dq.history._bands import Band
from airflow_dq.history._forecasts import LEAST_RUNS, WINDOW
from airflow_dq.history._watch.series import LEAST_SHARE, Found, Seen, Series

_JUDGED = (0.5, 0.75, 0.25, 0.95, 0.05, 0.99, 0.01)  # a change is told by the first that shows it
_MEDIAN, _LOW, _HIGH = (LEVELS.index(level) for level in (0.5, 0.05, 0.95))
_LEAST_LEAP = 5  # widths, for a column that always moves
_HOUR = 3600


class Kind(NamedTuple):
    """One of a profile's lists of quantiles."""

    of: Callable[[Seen], list[float]]
    rows: Callable[[Seen], int]
    least: float  # the smallest shift that matters
    least_widths: float  # and the same as a share of the width of the middle 90%


NUMBERS = Kind(lambda seen: seen.column.numbers, lambda seen: seen.column.counts["number"], 0, 0.15)
LENGTHS = Kind(lambda seen: seen.column.lengths, lambda seen: seen.present, 1, 0.15)
LAGS = Kind(lambda seen: seen.column.lags, lambda seen: seen.column.counts["time"], 2.5 * _HOUR, 0.07)


class _Shift(NamedTuple):
    level: float
    value: float
    usual: float
    severity: float


def of_numbers(column: Series) -> Found | None:
    if not (shift := _shift(column, NUMBERS)):
        return None
    measure = "median" if shift.level == 0.5 else f"p{100 * shift.level:.0f}"
    message = f"{column.name}: the {_wording.quantile(shift.level)} {_wording.of_numbers(shift.usual, shift.value)}"
    return Found(shift.severity, Change(column.name, measure, shift.value, shift.usual, message))


def of_lengths(column: Series) -> Found | None:
    shift, now = _shift(column, LENGTHS), column.now
    # A running number gains a digit from time to time.
    if shift is None or (0 < shift.value - shift.usual <= 1 and now.column.distinct == now.present):
        return None
    if _known_share(column.past, now) > 1 - shift.severity / 2:  # it is a new mix of the same categories
        return None
    moved = _wording.moved(shift.usual, shift.value, "{:,.0f}".format)
    message = f"{column.name}: the {_wording.quantile(shift.level)} of the length {moved}"
    return Found(0.98 * shift.severity, Change(column.name, "length", shift.value, shift.usual, message))


def _known_share(past: Sequence[Seen], now: Seen) -> float:
    known = {value for seen in past for value in seen.column.values}
    return sum(count for value, count in now.column.values.items() if value in known) / now.present


def for_lags(column: Series) -> tuple[Series, Kind]:
    """A backfill cannot know at what time of day the checks will run."""
    checked = column.where(lambda seen: not seen.is_backfilled)
    return (checked, LAGS) if checked else (column, LAGS._replace(least=48 * _HOUR))


def of_lags(column: Series) -> Found | None:
    if not (shift := _shift(*for_lags(column)) or _staleness(*for_lags(column))):
        return None
    which = f"the {_wording.quantile(1 - shift.level)} of the times" if shift.level else "the newest time"
    lags = f"{_wording.lag(shift.value)} the check, and usually {_wording.lag(shift.usual)} it"
    message = f"{column.name}: {which} lies {lags}"
    return Found(shift.severity, Change(column.name, "lag", shift.value, shift.usual, message))


def _staleness(column: Series, kind: Kind) -> _Shift | None:
    """In a table that holds years, only the newest time shows that nothing arrives."""
    if not (series := column.where(kind.of)):
        return None
    # Among n times the newest lies within about 1/n of their width from the end.
    chance = series.sigmas**2 * _width(series.past, kind) / kind.rows(series.now)
    newest, least = kind.of(series.now)[0], max(kind.least, 12 * _HOUR, chance)
    if newest - min(series.rough(lambda seen: kind.of(seen)[0])) <= least:
        return None
    band = expected(0, kind, series)
    return _Shift(0, newest, band.usual, 0.5) if newest > max(band.high, band.usual + least) else None


def _shift(column: Series, kind: Kind) -> _Shift | None:
    series = column.where(kind.of)
    found = [shift for level in _JUDGED if (shift := _shift_at(level, kind, series))] if series else []
    return found[0]._replace(severity=max(shift.severity for shift in found)) if found else None


def expected(level: float, kind: Kind, series: Series) -> Band:
    """The band, and whatever lies too near to matter."""
    position = LEVELS.index(level)
    *past, now = (seen.reading(kind.of(seen)[position], kind.rows(seen)) for seen in [*series.past, series.now])
    widths = [kind.of(seen)[_HIGH] - kind.of(seen)[_LOW] for seen in series.past]
    scale = Scale.of([reading.value for reading in past], widths) if kind is NUMBERS else Scale()
    band = scale.band(past, now, series.sigmas)
    usual, width = band.usual, _width([series.past[peer] for peer in band.peers], kind)
    if kind is NUMBERS and always_moves(series):
        leap = _LEAST_LEAP * max(width, abs(past[-1].value - past[-2].value))
        return band.including(usual - leap, usual + leap, 2 * usual)  # and it may skip ahead
    least = 0.999 * max(kind.least, kind.least_widths * (width or abs(usual) * (kind is NUMBERS)))
    low, high = sorted((usual / 2, usual * 2)) if scale.is_relative else (-math.inf, math.inf)
    return band.including(max(usual - least, low), min(usual + least, high))


def _shift_at(level: float, kind: Kind, series: Series) -> _Shift | None:
    value = kind.of(series.now)[LEVELS.index(level)]

    def moved(start: float, peers: Sequence[Seen], rises: bool, seen: float = math.inf) -> float:
        """How much larger the share of values from here outwards is than usual, or 0 if chance may explain it."""
        share = _share_beyond(kind.of(series.now), start, rises, is_exact=True)
        usual = median(_share_beyond(kind.of(peer), start, rises) for peer in peers)
        rows, least = kind.rows(series.now), 0.9 * LEAST_SHARE
        return share - usual if share > usual and _shares.differs(share, rows, usual, series.sigmas, least, seen) else 0

    if not any(moved(value, group, rises) for group in series.landmarks for rises in (True, False)):
        return None
    if (band := expected(level, kind, series)).holds(value):
        return None
    rises, peers = value > band.usual, [series.past[peer] for peer in band.peers]
    # Where one value is the rule, as no rain is, the share of the others must be unusual too.
    is_the_rule = sum(kind.of(peer)[_MEDIAN] == band.usual for peer in peers) > len(peers) / 2 and any(
        kind.of(peer)[_LOW] == kind.of(peer)[_HIGH] for peer in peers
    )
    starts = [value, math.nextafter(band.usual, value)] if is_the_rule else [value]
    since = series.past[band.began :]
    has_shares = len(since) >= LEAST_RUNS and not (kind is NUMBERS and always_moves(series))
    if has_shares and not all(
        _is_unusual_share(start, rises, kind, [*since, series.now], series.sigmas) for start in starts
    ):
        return None
    halfway = (value + (band.high if rises else band.low)) / 2
    severity = max(moved(start, peers, rises, sum(map(kind.rows, peers))) for start in (value, halfway))
    return _Shift(level, value, band.usual, severity) if severity else None


def _is_unusual_share(value: float, rises: bool, kind: Kind, checks: list[Seen], sigmas: float) -> bool:
    """Among few distinct values a quantile stands still and then leaps, while the share beyond it varies all along."""
    *past, now = (
        seen.reading(_shares.angle(_share_beyond(kind.of(seen), value, rises, True)), kind.rows(seen))
        for seen in checks
    )
    return _bands.departure(past, now, sigmas) is not None


def _width(past: Sequence[Seen], kind: Kind) -> float:
    return median(kind.of(seen)[_HIGH] - kind.of(seen)[_LOW] for seen in past[-WINDOW:])


def always_moves(series: Series) -> bool:
    """As a running number does: each batch lies mostly beyond the one before."""
    numbers = [seen.column.numbers for seen in series.past[-WINDOW:] if seen.column.numbers]
    steps = [later[_MEDIAN] > earlier[_HIGH] for earlier, later in pairwise(numbers)]
    return sum(steps) >= 0.8 * len(steps)


def _share_beyond(quantiles: list[float], value: float, upwards: bool, is_exact: bool = False) -> float:
    """The share of values at or beyond this one. Between two quantiles it is the most that it can be."""
    if not upwards:  # the levels are symmetric
        quantiles, value = [-quantile for quantile in reversed(quantiles)], -value
    first = bisect_left(quantiles, value)
    if first == len(quantiles):
        return 0
    return 1 - LEVELS[first if is_exact else max(first - 1, 0)]
