"""The range in which each number of a series was expected, for charts. It is worked out anew from the series."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from airflow_dq.history import _bands, _detectors, _shares
from airflow_dq.history._bands import LEAST_RUNS, WINDOW, Reading
from airflow_dq.history._shares import Share

LEAD_IN = 2 * WINDOW  # how many earlier checks the first range needs
_MAX_RANGES = 100  # that are worked out; in a longer series, neighbours share one
Range = tuple[float, float]


class Sample(NamedTuple):
    reading: Reading
    is_usual: bool  # whether later checks were compared with it


def of_rates(samples: Sequence[Sample], first: int) -> list[Range | None]:
    """For each sample from position `first` on. A rate is only an incident if it is too high."""

    def judge(past: list[Reading], now: Reading) -> Range:
        shares = _shares.rebased([Share(one.at, one.value * one.rows, one.rows, one.acceptance) for one in past])
        return 0, _detectors.highest_rate(now.rows, [(share.rows, share.part) for share in shares])

    return _ranges(samples, first, judge)


def of_shares(samples: Sequence[Sample], first: int, sigmas: float) -> list[Range | None]:
    def judge(past: list[Reading], now: Reading) -> Range:
        band, chance = _band(past, now, sigmas, _shares.angle), sigmas / (2 * math.sqrt(now.rows))
        low, high = min(band.low, band.usual - chance), max(band.high, band.usual + chance)
        return _shares.share_at(low), _shares.share_at(high)

    return _ranges(samples, first, judge)


def of_numbers(samples: Sequence[Sample], first: int, sigmas: float) -> list[Range | None]:
    """Amounts vary by a factor, so away from 0 the scale is logarithmic."""

    def judge(past: list[Reading], now: Reading) -> Range:
        values = [reading.value for reading in past]
        unit = min(values) / 100 if min(values) > 0 else max(map(abs, values)) or 1
        band = _band(past, now, sigmas, lambda value: math.asinh(value / unit))
        low, high = (math.sinh(min(max(edge, -700), 700)) * unit for edge in (band.low, band.high))
        return low, high

    return _ranges(samples, first, judge)


def _band(past: list[Reading], now: Reading, sigmas: float, scale: Callable[[float], float]) -> _bands.Band:
    scaled = [reading._replace(value=scale(reading.value)) for reading in past]
    return _bands.band(_bands.rebased(scaled, sigmas)[0], now, sigmas)


def _ranges(
    samples: Sequence[Sample], first: int, judge: Callable[[list[Reading], Reading], Range]
) -> list[Range | None]:
    past = [sample.reading for sample in samples[:first] if sample.is_usual]
    stride, found = math.ceil((len(samples) - first) / _MAX_RANGES), None
    ranges: list[Range | None] = []
    for position, sample in enumerate(samples[first:]):
        if len(past) >= LEAST_RUNS and (found is None or position % stride == 0):
            found = judge(past[-LEAD_IN:], sample.reading)
        ranges.append(found)
        if sample.is_usual:
            past.append(sample.reading)
    return ranges
