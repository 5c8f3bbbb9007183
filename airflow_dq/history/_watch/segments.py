"""Finds a change that only the rows with one value in another column have, and names those rows.

Real segments come and go, and have their own storms and sales. So only what looks like a fault counts: another unit,
another zone, a lost sign, a default, or values that are mostly missing.
"""

import math
from collections.abc import Callable, Collection, Iterator
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from airflow_dq._core.profile import LEVELS, SegmentProfile
from airflow_dq._core.report import Change
from airflow_dq.history import _bands, _shares, _wording
from airflow_dq.history._amounts import Scale
from airflow_dq.history._bands import Band
from airflow_dq.history._forecasts import LEAST_RUNS
from airflow_dq.history._shares import Share
from airflow_dq.history._watch import calendar_columns, means
from airflow_dq.history._watch.series import LEAST_HOURS, Found, Seen, Series

SHARES = {"missing": "missing values", "negative": "negative values", "commonest": "the commonest value"}
_LEAST_SHIFTS = {"missing": 0.7, "negative": 0.7, "commonest": 0.15}
_LEAST_STUCK = 0.95
_SMALL = 0.03  # of the rows
_LEAST_RATIO, _LEAST_RATIO_IF_SMALL = 1.3, 3
_MOST_ELSEWHERE = 0.35  # of a segment's move, in the other segments
_STRICTER = 0.7  # sigmas, by which a segment's measure takes a 25th as much of the budget as one of a whole column
_MEDIAN = LEVELS.index(0.5)


class Segment(NamedTuple):
    by: str
    value: str

    def of(self, seen: Seen) -> SegmentProfile:
        return seen.column.segment(self.by, self.value)

    def is_in(self, seen: Seen) -> bool:
        return self.value in seen.column.segments.get(self.by, ())

    def has_centre(self, seen: Seen) -> bool:
        return self.is_in(seen) and self.of(seen).median is not None and bool(seen.column.mean or seen.column.lags)

    def share(self, count: str, seen: Seen) -> Share:
        own = self.of(seen)
        return seen.share(getattr(own, count), own.rows)


class _Shift(NamedTuple):
    strength: float  # of several segments that overlap, the one at fault has the most
    segment: Segment
    measure: str
    value: float
    usual: float
    words: str


def of_column(column: Series, changed: Collection[str]) -> Found | None:
    """`changed` are the columns that changed as a whole. Their values may no longer mean the same rows."""
    splits = {by: values for by, values in column.now.column.segments.items() if by not in changed}
    shifts = [shift for by in splits for value in splits[by] for shift in _shifts(column, Segment(by, value))]
    if not shifts or calendar_columns.follows_calendar([*column.past, column.now]):
        return None
    _, segment, measure, value, usual, words = max(shifts)
    message, named = f"where {segment.by} = {segment.value}, {words}", {"column": segment.by, "value": segment.value}
    change = Change(column.name, f"segment_{measure}", value, usual, message, named)
    return Found(segment.of(column.now).rows / column.now.rows, change)


def _shifts(column: Series, segment: Segment) -> Iterator[_Shift]:
    now, is_time = segment.of(column.now), bool(column.now.column.lags)
    earlier = [segment.of(seen) for seen in column.samples if segment.is_in(seen)]
    is_small = now.rows < _SMALL * column.now.rows
    for count, least in _LEAST_SHIFTS.items():
        if (count == "negative" and is_time) or (count == "commonest" and is_small):
            continue
        share = getattr(now, count) / now.rows
        if count != "negative" and share < max(least, _LEAST_STUCK * (count == "commonest")):
            continue
        is_far = any(abs(share - getattr(one, count) / one.rows) > 0.8 * least for one in earlier)
        if is_far and (shift := _of_share(column, segment, count)):
            yield shift
            return
    moved = _time_moved if is_time else means.is_rescaled
    least = LEAST_HOURS * (2 if is_small else 1) if is_time else _LEAST_RATIO_IF_SMALL if is_small else _LEAST_RATIO
    if any(moved(_centre(now), _centre(one), least, column.sigmas) for one in earlier):
        yield from _of_centre(column, segment, lambda usual: moved(_centre(now), usual, least, column.sigmas))


def _centre(segment: SegmentProfile) -> means.Centre:
    return means.Centre(segment.mean, segment.deviation, segment.median or 0, segment.rows - segment.missing)


def _time_moved(now: means.Centre, usual: means.Centre, least: float, sigmas: float) -> bool:
    chance = sigmas * usual.deviation / math.sqrt(max(now.rows, 1))
    return min(now.rows, usual.rows) > 0 and abs(now.mean - usual.mean) > max(least, chance)


def _regularly(column: Series, applies: Callable[[Seen], bool]) -> Series | None:
    """Of a segment that is often too small to be summed up, only the odd days are known."""
    recent = column.past[-2 * LEAST_RUNS :]
    return column.where(applies) if 2 * sum(map(applies, recent)) > len(recent) else None


def _elsewhere(series: Series, segment: Segment, peers: list[Seen], read: Callable[[SegmentProfile], float]) -> float:
    """How far a measure has moved in the other segments, for half of their rows."""
    moves = []
    for other in (Segment(segment.by, value) for value in series.now.column.segments[segment.by]):
        if other != segment and (usual := [read(other.of(peer)) for peer in peers if other.is_in(peer)]):
            moves += [abs(read(other.of(series.now)) - median(usual))] * other.of(series.now).rows
    return median(moves or [0])


def _largest_step(series: Series, segment: Segment, scale: Scale) -> float:
    """By how much the otherwise steady mean of another large segment has moved from one week to the next."""
    steps = [0.0]
    for other in (Segment(segment.by, value) for value in series.now.column.segments[segment.by]):
        if other != segment and other.of(series.now).rows >= max(30, segment.of(series.now).rows / 3):
            found = [scale.to(other.of(seen).mean) for seen in reversed(series.past) if other.has_centre(seen)]
            weeks = [median(found[n : n + LEAST_RUNS]) for n in range(0, len(found) - LEAST_RUNS + 1, LEAST_RUNS)]
            own = [abs(later - earlier) for later, earlier in pairwise(weeks)]
            steps += [step for step in own if step > 5 * median(own)]
    return max(steps)


def expected_share(count: str, segment: Segment, series: Series) -> Band:
    past, now = [segment.share(count, seen) for seen in series.past], segment.share(count, series.now)
    band = _shares.expected(past, now, series.sigmas + _STRICTER, _LEAST_SHIFTS[count])
    return band if count == "negative" else band.including(0, _LEAST_STUCK * (count == "commonest"))


def _of_share(column: Series, segment: Segment, count: str) -> _Shift | None:
    now = segment.share(count, column.now)
    if not (series := _regularly(column, segment.is_in)):
        return None
    if (band := expected_share(count, segment, series)).holds(now.value):
        return None
    peers = [series.past[peer] for peer in band.peers]
    elsewhere = _elsewhere(series, segment, peers, lambda one: getattr(one, count) / one.rows)
    if elsewhere > _MOST_ELSEWHERE * abs(now.value - band.usual):
        return None
    words = f"the share of {SHARES[count]} in {series.name} {_wording.of_shares(band.usual, now.value)}"
    # A share says more than the mean that moves with it.
    return _Shift(
        1e6 * now.rows * (now.value - band.usual) ** 2, segment, f"{count}_share", now.value, band.usual, words
    )


def _of_centre(column: Series, segment: Segment, has_moved: Callable[[means.Centre], bool]) -> Iterator[_Shift]:
    """The mean is judged, because a median leaps among few distinct values."""
    series, is_time = _regularly(column, segment.has_centre), bool(column.now.column.lags)
    if not series or not (is_time or means.is_amount(series)):
        return
    rough = (means.usual_of([_centre(segment.of(seen)) for seen in group]) for group in series.landmarks)
    if not any(map(has_moved, rough)):
        return
    scale = means.scale_of([_centre(segment.of(seen)) for seen in series.past], is_time)

    def contrast(seen: Seen) -> float:
        whole = seen.column.lags[_MEDIAN] if seen.column.lags else seen.column.mean[0]
        return scale.to(segment.of(seen).mean) - scale.to(whole)

    def departure(read: Callable[[Seen], float]) -> Band | None:
        *past, today = (seen.reading(read(seen), segment.of(seen).rows) for seen in [*series.past, series.now])
        return _bands.departure(past, today, series.sigmas + _STRICTER)

    # Where all segments move together, as stations' temperatures do, their differences are steadier than each.
    if not (band := departure(lambda seen: scale.to(segment.of(seen).mean)) or departure(contrast)):
        return
    peers = [series.past[peer] for peer in band.peers]
    now, usual = _centre(segment.of(series.now)), means.usual_of([_centre(segment.of(peer)) for peer in peers])
    moved = abs(scale.to(now.mean) - scale.to(usual.mean))
    if (
        not has_moved(usual)
        or _elsewhere(series, segment, peers, lambda one: scale.to(one.mean)) > _MOST_ELSEWHERE * moved
    ):
        return
    if not is_time and moved < min(3 * _largest_step(series, segment, scale), math.log(_LEAST_RATIO_IF_SMALL)):
        return
    if is_time:
        lags = f"{_wording.lag(now.mean)} the check, and usually {_wording.lag(usual.mean)} it"
        words = f"the mean time in {series.name} lies {lags}"
        yield _Shift(now.rows * (moved / 3600) ** 2, segment, "lag", now.mean, usual.mean, words)
    else:
        words = f"the median of {series.name} {_wording.of_numbers(usual.median, now.median)}"
        yield _Shift(now.rows * moved**2, segment, "median", now.median, usual.median, words)
