"""Detectors: pure functions that compare a number with a series of earlier ones.

docs/monitoring.md gives the reasons for the thresholds.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import pairwise
from statistics import median

from airflow_dq._core.messages import percent
from airflow_dq._core.report import Trend
from airflow_dq.history import _bands, _shares, _wording
from airflow_dq.history._bands import LEAST_RUNS, WINDOW, Reading
from airflow_dq.history._shares import Share, angle

_SIGMAS = 5.5
_SIGMAS_PER_MAD = 1.4826
_LEAST_PEERS, _MOST_PEERS = 3, 5
_LEAST_ROW_CHANGE = -math.log(0.6)
_LEAST_CREEP = 0.005
_LEAST_OBSERVED_CHANGE = 0.25
# Which runs should have about as many rows as each other, the closest likeness first.
_PEER_GROUPS: dict[str, Callable[[datetime], object]] = {
    "on a {:%A} at this hour": lambda at: (at.weekday(), at.hour),
    "on a {:%A}": lambda at: at.weekday(),
}


def rate(evaluated: int, violations: int, past: Sequence[tuple[int, float]]) -> Trend:
    """`past` has (evaluated, violations) of the earlier runs, the oldest first."""
    past = [run for run in past if run[0]][-WINDOW:]
    if len(past) < LEAST_RUNS:
        return _too_early(len(past))
    baseline = median(bad / rows for rows, bad in past)
    if not evaluated:
        return Trend(False, baseline, "The rule saw no rows, so it has no rate")
    chance, spread = _noise(evaluated, past, baseline)
    share = violations / evaluated
    is_sure = angle(share) - angle(baseline) > _SIGMAS * max(chance, spread)
    is_large = share >= _large(baseline)
    # After a stormy month the spread is wide. A rate beyond all doubt counts whatever the spread.
    is_extreme = share >= _extreme(baseline) and angle(share) - angle(baseline) > _SIGMAS * chance
    incident = (is_sure and is_large) or is_extreme
    found, usual = percent(violations, evaluated), percent(*baseline.as_integer_ratio())
    if incident:
        return Trend(True, baseline, f"A violation rate of {found} is far above the usual {usual}")
    return Trend(False, baseline, f"The violation rate is {found}, and usually {usual}. That is not an incident")


def highest_rate(evaluated: int, past: Sequence[tuple[int, float]]) -> float:
    """Above this, `rate` finds an incident."""
    past = past[-WINDOW:]
    baseline = median(bad / rows for rows, bad in past)
    chance, spread = _noise(evaluated, past, baseline)
    sure, beyond_chance = (_shares.share_at(angle(baseline) + _SIGMAS * one) for one in (max(chance, spread), chance))
    return min(max(sure, _large(baseline)), max(beyond_chance, _extreme(baseline)), 1)


def _noise(evaluated: int, past: Sequence[tuple[int, float]], baseline: float) -> tuple[float, float]:
    """How far chance alone moves the rate, and how far it has moved from run to run."""
    chance = 1 / (2 * math.sqrt(min(evaluated, median(rows for rows, _ in past))))
    return chance, _SIGMAS_PER_MAD * median(abs(angle(bad / rows) - angle(baseline)) for rows, bad in past)


def _large(baseline: float) -> float:
    return min(2 * baseline, baseline + 0.1)


def _extreme(baseline: float) -> float:
    return max(3 * baseline, baseline + 0.1)


def creeping_rate(now: Share, past: Sequence[Share], sigmas: float) -> Trend | None:
    """The baseline follows a slow rise, so that is measured from where it began."""
    once = _shares.creep(past, now, sigmas, _LEAST_CREEP)
    if once is None:
        return None
    return Trend(True, once, f"The violation rate {_wording.of_shares(once, now.value, 'crept up')}")


def observed(now: Reading, past: Sequence[Reading], sigmas: float) -> Trend:
    """The readings are what a whole-table rule observed, such as a sum."""
    if len(past) < LEAST_RUNS:
        return _too_early(len(past))
    # Sums vary by a factor, so away from 0 the scale is logarithmic.
    values = [reading.value for reading in past]
    unit = min(values) / 100 if min(values) > 0 else max(map(abs, values)) or 1
    *series, today = (reading._replace(value=math.asinh(reading.value / unit)) for reading in [*past, now])
    left = _bands.departure(series, today, sigmas)
    band = left or _bands.band(_bands.rebased(series, sigmas)[0], today, sigmas)
    usual = float(f"{math.sinh(min(max(band.usual, -700), 700)) * unit:.12g}")
    # Whole numbers may be counts, which chance alone moves by their root.
    are_counts = all(isinstance(value, int) and value >= 0 for value in [*values, now.value])
    is_sure = not are_counts or abs(math.sqrt(now.value) - math.sqrt(max(usual, 0))) > sigmas / 2
    is_large = abs(now.value - usual) >= _LEAST_OBSERVED_CHANGE * max(abs(now.value), abs(usual))
    if left and is_sure and is_large:
        return Trend(True, usual, f"The observed value {_wording.of_numbers(usual, now.value)}")
    found = f"{_wording.number(now.value)}, and usually {_wording.number(usual)}"
    return Trend(False, usual, f"The observed value is {found}. That is not an incident")


def volume(at: datetime, rows: int, past: Sequence[tuple[datetime, int]]) -> Trend:
    """`past` has the time and the number of rows of the earlier runs, the oldest first."""
    if len(past) < LEAST_RUNS:
        return _too_early(len(past))
    for when, slot in _PEER_GROUPS.items():
        slots: dict[object, list[int]] = defaultdict(list)
        for earlier, count in past:
            slots[slot(earlier)].append(count)
        if len({earlier.date() for earlier, _ in past if slot(earlier) == slot(at)}) >= _LEAST_PEERS:
            baseline = median(slots[slot(at)][-_MOST_PEERS:])
            steps = (abs(_size(a) - _size(b)) for counts in slots.values() for a, b in pairwise(counts))
            spread = _SIGMAS_PER_MAD * median(steps) / math.sqrt(2)
            return _volume(rows, baseline, baseline, spread, f" {when.format(at)}")
    # The weekly pattern is not known yet, so a count is measured from the nearest one seen.
    counts = [count for _, count in past]
    return _volume(rows, median(counts), min(counts, key=lambda count: abs(_size(count) - _size(rows))), 0, "")


def _volume(rows: int, baseline: float, nearest: float, spread: float, when: str) -> Trend:
    chance = 1 / math.sqrt(max(rows, nearest, 1))
    incident = abs(_size(rows) - _size(nearest)) > max(_LEAST_ROW_CHANGE, _SIGMAS * max(chance, spread))
    usual = f"{baseline:,.0f}{when}"
    if incident:
        direction = "above" if rows > baseline else "below"
        return Trend(True, baseline, f"A row count of {rows:,} is far {direction} the usual {usual}")
    return Trend(False, baseline, f"The row count is {rows:,}, and usually {usual}. That is not an incident")


def _size(rows: float) -> float:
    return math.log(rows + 1)


def _too_early(runs: int) -> Trend:
    return Trend(False, None, f"There is too little history to judge: {runs} of {LEAST_RUNS} earlier runs")
