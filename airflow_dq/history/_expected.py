"""The range in which each number of a series was expected, for charts. The detectors work it out anew."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from airflow_dq.history import _bands, _incidents
from airflow_dq.history._bands import Band
from airflow_dq.history._baselines import RECENT
from airflow_dq.history._forecasts import LEAST_RUNS, Reading
from airflow_dq.history._shares import Share

LEAD_IN = RECENT  # how many earlier checks the first range needs
_MAX_RANGES = 100  # that are worked out; in a longer series, neighbours share one
Range = tuple[float, float]
_Check = TypeVar("_Check")


class Sample(NamedTuple):
    reading: Reading
    is_usual: bool  # whether later checks were compared with it


def of_rates(samples: Sequence[Sample], first: int, sigmas: float = _bands.sigmas_for(1)) -> list[Range | None]:
    """For each sample from position `first` on."""
    shares = [(Share(at, rate * rows, rows, accepted), is_usual) for (at, rate, rows, accepted), is_usual in samples]
    return ranges(shares, first, lambda past, now: _incidents.expected_rate(past, now, sigmas))


def of_numbers(samples: Sequence[Sample], first: int, sigmas: float) -> list[Range | None]:
    """Of what a whole-table rule observed."""
    return ranges(samples, first, lambda past, now: _incidents.expected_value(past, now, sigmas))


def ranges(
    checks: Sequence[tuple[_Check, bool]], first: int, expected: Callable[[list[_Check], _Check], Band | None]
) -> list[Range | None]:
    """With each check comes whether later ones were compared with it."""
    past = [check for check, is_usual in checks[:first] if is_usual]
    stride, band = math.ceil((len(checks) - first) / _MAX_RANGES), None
    found: list[Range | None] = []
    for position, (check, is_usual) in enumerate(checks[first:]):
        if len(past) >= LEAST_RUNS and (band is None or position % stride == 0):
            band = expected(past[-LEAD_IN:], check)
        found.append(band and (band.low, band.high))
        if is_usual:
            past.append(check)
    return found
