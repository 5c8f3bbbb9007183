"""Learns from a series of numbers where the next one should lie. docs/watch.md describes the method."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from datetime import datetime
from itertools import pairwise
from statistics import NormalDist, fmean, median
from typing import NamedTuple

WINDOW = 28
LEAST_RUNS = 7
_FALSE_ALARMS = 0.001  # the chance of one in a check, over all its measures
_MAX_REPEATS = 7  # of an alarm, before a lasting change that only warns is taken as normal
_CLEARLY_BETTER = 0.75


class Reading(NamedTuple):
    """A measure in one check, on a scale where its noise is about even."""

    at: datetime
    value: float
    rows: int  # that it was measured on
    acceptance: int | None = None  # by which someone made this check's changes normal


class Band(NamedTuple):
    low: float
    usual: float
    high: float
    peers: list[int]  # the positions of the readings that the next one should resemble

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high


class _Model(NamedTuple):
    """Expects the median of the last few readings in the same slot or, with a memory of one, the last and its trend."""

    slot: Callable[[datetime], Hashable]
    memory: int


_LEVEL = _Model(lambda at: 0, WINDOW)
_SEASONS: list[Callable[[datetime], Hashable]] = [
    datetime.weekday,
    lambda at: at.hour,
    lambda at: (at.weekday(), at.hour),
]
_OTHER_MODELS = [_Model(_LEVEL.slot, 1), *(_Model(slot, memory) for memory in (4, 1) for slot in _SEASONS)]


def sigmas_for(measures: int) -> float:
    """How far out a measure must lie, so that more measures bring no more false alarms."""
    return -NormalDist().inv_cdf(_FALSE_ALARMS / (2 * max(measures, 100)))


def departure(past: Sequence[Reading], now: Reading, sigmas: float) -> Band | None:
    """The band that the reading has left, or None. `past` has the oldest first."""
    past, first_peer = rebased(past, sigmas)
    found = band(past, now, sigmas)
    if found.holds(now.value):
        # A change that began a few checks ago has widened the band, and is still a change.
        start = _start_of_run(past, now.value, median(reading.value for reading in past[-WINDOW:]))
        if not max(LEAST_RUNS, first_peer + 1, len(past) - _MAX_REPEATS + 1) <= start < len(past):
            return None
        found = band(past[:start], now, sigmas)
        if found.holds(now.value) or band(past[:start], past[start], sigmas).holds(past[start].value):
            return None
    return found._replace(peers=[peer for peer in found.peers if peer >= first_peer] or [first_peer])


def rebased(past: Sequence[Reading], sigmas: float | None) -> tuple[list[Reading], int]:
    """The series as if each accepted change had always been there, and the position at which the last one began.

    So its spread and its weekly pattern stay known. With `sigmas`, only a change that left its band counts.
    """
    readings, began = list(past), 0
    for acceptance in dict.fromkeys(reading.acceptance for reading in past if reading.acceptance):
        accepted = [n for n, reading in enumerate(past) if reading.acceptance == acceptance]
        first, last = accepted[0], accepted[-1]
        if first == 0:
            continue
        before = median(reading.value for reading in readings[:first][-WINDOW:])
        start = min(last, max(first, _start_of_run(readings[:last], readings[last].value, before)))
        old, new = readings[:start], readings[start : last + 1][-5:]
        if sigmas is None or not band(old[:first], new[-1], sigmas).holds(new[-1].value):
            shift = median(reading.value - band(old, reading, 0).usual for reading in new)
            readings[:start] = [reading._replace(value=reading.value + shift) for reading in old]
            began = start
    return readings, began


def _start_of_run(past: Sequence[Reading], value: float, level: float) -> int:
    """Where the last readings begin that are nearer to the value than to the level."""
    start = len(past)
    while start and abs(past[start - 1].value - value) < abs(past[start - 1].value - level):
        start -= 1
    return start


def band(past: Sequence[Reading], now: Reading, sigmas: float) -> Band:
    """Where a reading at this time, of this many rows, should lie. The value of `now` is not looked at."""
    model, errors = _best_model(past, now.at)
    peers = [n for n, reading in enumerate(past) if model.slot(reading.at) == model.slot(now.at)]
    alike = [past[n] for n in peers]
    usual = _forecast(model, alike, now.at, _slope(model, past))
    # A smaller batch is noisier, and a trend is less sure after a pause.
    stretch = math.sqrt(max(1, median(reading.rows for reading in alike) / max(now.rows, 1)))
    if model.memory == 1 and (step := median((b.at - a.at).total_seconds() for a, b in pairwise(alike))):
        stretch *= max(1, (now.at - alike[-1].at).total_seconds() / step)
    spread = _spread(errors)
    reach = _student(sigmas, len(errors)) * spread
    # Real tables have rare days. What happened twice is usual, and in a short history what happened once.
    rank = 1 if len(past) >= 3 * LEAST_RUNS else 0
    errors, values = sorted(errors) or [0.0], sorted(reading.value for reading in alike)
    low = usual - stretch * max(reach, -errors[rank] * sigmas / 3)
    high = usual + stretch * max(reach, errors[-1 - rank] * sigmas / 3)
    rank = rank if len(values) > 3 else 0
    low, high = min(low, values[rank] - 2 * spread), max(high, values[-1 - rank] + 2 * spread)
    return Band(low, usual, high, peers[-max(model.memory, 4) :])


def _best_model(past: Sequence[Reading], at: datetime) -> tuple[_Model, list[float]]:
    """The simplest model that no other clearly beats at foretelling the past, and its errors."""
    best, best_errors = _LEVEL, _errors(_LEVEL, past)
    for model in _OTHER_MODELS:
        if sum(model.slot(reading.at) == model.slot(at) for reading in past) < 2:
            continue
        errors = _errors(model, past)
        shared = errors.keys() & best_errors.keys()
        if len(shared) >= max(5, len(past) // 2):
            own, other = (_typical([found[n] for n in shared]) for found in (errors, best_errors))
            if own < _CLEARLY_BETTER * other:
                best, best_errors = model, errors
    return best, list(best_errors.values())


def _errors(model: _Model, past: Sequence[Reading]) -> dict[int, float]:
    slope, errors = _slope(model, past), {}
    slots: dict[Hashable, list[Reading]] = defaultdict(list)
    for position, reading in enumerate(past):
        earlier = slots[model.slot(reading.at)]
        if earlier:
            errors[position] = reading.value - _forecast(model, earlier, reading.at, slope)
        earlier.append(reading)
    return errors


def _forecast(model: _Model, earlier: Sequence[Reading], at: datetime, slope: float) -> float:
    level = median(reading.value for reading in earlier[-model.memory :])
    return level + slope * (at - earlier[-1].at).total_seconds()


def _slope(model: _Model, past: Sequence[Reading]) -> float:
    """The usual change per second, between the recent readings of one slot."""
    if model.memory > 1:
        return 0
    last: dict[Hashable, Reading] = {}
    slopes = []
    for reading in past[-WINDOW:]:
        before = last.get(model.slot(reading.at))
        if before and reading.at > before.at:
            slopes.append((reading.value - before.value) / (reading.at - before.at).total_seconds())
        last[model.slot(reading.at)] = reading
    return median(slopes) if slopes else 0


def _typical(errors: list[float]) -> float:
    sizes = sorted(map(abs, errors))
    return fmean(sizes[: len(sizes) - len(sizes) // 15])


def _spread(errors: list[float]) -> float:
    """The standard deviation, without the errors that are far larger than the rest."""
    if not errors:
        return 0
    limit = 6 * median(map(abs, errors))
    return math.sqrt(fmean(error * error for error in errors if abs(error) <= limit))


def _student(sigmas: float, samples: int) -> float:
    """About the quantile of Student's t that is as rare as `sigmas`: a spread from few samples may be too small."""
    samples = max(samples, LEAST_RUNS - 1)
    return math.sqrt(samples * math.expm1(sigmas**2 * (samples - 1.5) / (samples - 1) ** 2))
