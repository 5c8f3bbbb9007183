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
from airflow_dq.history._bands import LEAST_RUNS, WINDOW, Reading
from airflow_dq.history._watch.series import LEAST_SHARE, Found, Seen

_JUDGED = (0.5, 0.75, 0.25, 0.95, 0.05, 0.99, 0.01)  # a change is told by the first that shows it
_MEDIAN, _LOW, _HIGH = (LEVELS.index(level) for level in (0.5, 0.05, 0.95))
_LEAST_SHIFT = 0.15  # of the width of the middle 90%
_LEAST_LEAP = 5  # widths, for a column that always moves
_HOUR = 3600


class _Quantiles(NamedTuple):
    seen: Seen
    values: list[float]
    rows: int

    def reading(self, position: int, scale: Callable[[float], float] = float) -> Reading:
        return Reading(self.seen.at, scale(self.values[position]), self.rows, self.seen.acceptance)


class _Shift(NamedTuple):
    level: float
    value: float
    usual: float
    severity: float


def of_numbers(name: str, past: Sequence[Seen], now: Seen, sigmas: float) -> Found | None:
    *series, today = (_Quantiles(s, s.column.numbers, s.column.counts.get("number", 0)) for s in [*past, now])
    shift = _shift(series, today, sigmas, is_magnitude=True)
    if shift is None:
        return None
    measure = "median" if shift.level == 0.5 else f"p{100 * shift.level:.0f}"
    message = f"{name}: the {_wording.quantile(shift.level)} {_wording.of_numbers(shift.usual, shift.value)}"
    return Found(shift.severity, Change(name, measure, shift.value, shift.usual, message))


def of_lengths(name: str, past: Sequence[Seen], now: Seen, sigmas: float) -> Found | None:
    *series, today = (_Quantiles(seen, seen.column.lengths, seen.present) for seen in [*past, now])
    shift = _shift(series, today, sigmas, least=1)
    # A running number gains a digit from time to time.
    if shift is None or (0 < shift.value - shift.usual <= 1 and now.column.distinct == now.present):
        return None
    if _known_share(past, now) > 1 - shift.severity / 2:  # it is a new mix of the same categories
        return None
    moved = _wording.moved(shift.usual, shift.value, "{:,.0f}".format)
    message = f"{name}: the {_wording.quantile(shift.level)} of the length {moved}"
    return Found(0.98 * shift.severity, Change(name, "length", shift.value, shift.usual, message))


def _known_share(past: Sequence[Seen], now: Seen) -> float:
    known = {value for seen in past for value in seen.column.values}
    return sum(count for value, count in now.column.values.items() if value in known) / now.present


def of_lags(name: str, past: Sequence[Seen], now: Seen, sigmas: float) -> Found | None:
    least = 1.5 * _HOUR  # more than a change to summer time
    checked = [seen for seen in past if not seen.is_backfilled]
    if len(checked) >= LEAST_RUNS:
        past = checked
    else:  # a backfill cannot know at what time of day the checks will run
        least = 48 * _HOUR
    *series, today = (_Quantiles(s, s.column.lags, s.column.counts.get("time", 0)) for s in [*past, now])
    shift = _shift(series, today, sigmas, least) or _staleness(series, today, sigmas, max(least, 12 * _HOUR))
    if shift is None:
        return None
    which = f"the {_wording.quantile(1 - shift.level)} of the times" if shift.level else "the newest time"
    message = f"{name}: {which} lies {_wording.lag(shift.value)} the check, and usually {_wording.lag(shift.usual)} it"
    return Found(shift.severity, Change(name, "lag", shift.value, shift.usual, message))


def _staleness(past: list[_Quantiles], now: _Quantiles, sigmas: float, least: float) -> _Shift | None:
    """In a table that holds years, only the newest time shows that nothing arrives."""
    past = [earlier for earlier in past if earlier.values]
    if len(past) < LEAST_RUNS or not now.values:
        return None
    band = _bands.departure([earlier.reading(0) for earlier in past], now.reading(0), sigmas)
    # Among n times the newest lies within about 1/n of their width from the end.
    chance = sigmas**2 * _width(past) / now.rows
    if band and now.values[0] - band.usual > max(least, chance):
        return _Shift(0, now.values[0], band.usual, 0.5)
    return None


def _shift(
    past: list[_Quantiles], now: _Quantiles, sigmas: float, least: float = 0, is_magnitude: bool = False
) -> _Shift | None:
    past = [earlier for earlier in past if earlier.values]
    if len(past) < LEAST_RUNS or not now.values:
        return None
    shifts = [_shift_at(level, past, now, sigmas, least, is_magnitude) for level in _JUDGED]
    found = [shift for shift in shifts if shift]
    return found[0]._replace(severity=max(shift.severity for shift in found)) if found else None


def _shift_at(
    level: float, past: list[_Quantiles], now: _Quantiles, sigmas: float, least: float, is_magnitude: bool
) -> _Shift | None:
    position = LEVELS.index(level)
    value, values = now.values[position], [earlier.values[position] for earlier in past]
    weekday = now.seen.at.weekday()
    rough = (past[-7:], past[-WINDOW::4], [earlier for earlier in past if earlier.seen.at.weekday() == weekday][-3:])
    # Most quantiles are near these rough forecasts, and need no band.
    if not any(_moved_share(now, value, some, up, sigmas, math.inf) for some in rough if some for up in (True, False)):
        return None
    # Amounts vary by a factor, so away from 0 the scale is logarithmic.
    width, is_positive = _width(past), min(values) > 0
    unit = (min(values) / 100 if is_positive else width or 1) if is_magnitude else 0
    scale = (lambda number: math.asinh(number / unit)) if unit else float
    readings = [earlier.reading(position, scale) for earlier in past]
    band = _bands.departure(readings, now.reading(position, scale), sigmas)
    if band is None:
        return None
    rises = now.reading(position, scale).value > band.usual
    usual, edge = (
        math.sinh(min(max(scaled, -700), 700)) * unit if unit else scaled
        for scaled in (band.usual, band.high if rises else band.low)
    )
    peers = [past[peer] for peer in band.peers]
    width, seen = _width(peers), sum(peer.rows for peer in peers)
    if is_magnitude and _always_moves(past):
        matters = abs(value - usual) > _LEAST_LEAP * max(width, abs(values[-1] - values[-2]))
    else:
        is_multiple = is_magnitude and is_positive and not usual / 2 < value < usual * 2
        matters = is_multiple or abs(value - usual) >= max(least, _LEAST_SHIFT * (width or abs(usual) * is_magnitude))
        matters = matters and _is_unusual_share(now, value, past, rises, sigmas)
    if not matters:
        return None
    severity = max(_moved_share(now, start, peers, rises, sigmas, seen) for start in (value, (value + edge) / 2))
    return _Shift(level, value, float(f"{usual:.12g}"), severity) if severity else None


def _is_unusual_share(now: _Quantiles, value: float, past: list[_Quantiles], rises: bool, sigmas: float) -> bool:
    """Among few distinct values a quantile stands still and then leaps, while the share beyond it varies all along."""
    *series, today = (
        Reading(
            one.seen.at, _shares.angle(_share_beyond(one.values, value, rises, True)), one.rows, one.seen.acceptance
        )
        for one in [*past, now]
    )
    return _bands.departure(series, today, sigmas) is not None


def _width(series: list[_Quantiles]) -> float:
    return median(one.values[_HIGH] - one.values[_LOW] for one in series[-WINDOW:])


def _always_moves(past: list[_Quantiles]) -> bool:
    """As a running number does: each batch lies mostly beyond the one before."""
    steps = [later.values[_MEDIAN] > earlier.values[_HIGH] for earlier, later in pairwise(past[-WINDOW:])]
    return sum(steps) >= 0.8 * len(steps)


def _moved_share(
    now: _Quantiles, value: float, peers: list[_Quantiles], rises: bool, sigmas: float, seen: float
) -> float:
    """How much larger the share of values from here outwards is than usual, or 0 if chance may explain it."""
    share = _share_beyond(now.values, value, rises, is_exact=True)
    usual = median(_share_beyond(peer.values, value, rises) for peer in peers)
    is_sure = share > usual and _shares.differs(share, now.rows, usual, sigmas, 0.9 * LEAST_SHARE, seen)
    return share - usual if is_sure else 0


def _share_beyond(quantiles: list[float], value: float, upwards: bool, is_exact: bool = False) -> float:
    """The share of values at or beyond this one. Between two quantiles it is the most that it can be."""
    if not upwards:  # the levels are symmetric
        quantiles, value = [-quantile for quantile in reversed(quantiles)], -value
    first = bisect_left(quantiles, value)
    if first == len(quantiles):
        return 0
    return 1 - LEVELS[first if is_exact else max(first - 1, 0)]
