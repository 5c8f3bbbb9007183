"""What a rule's rate, its observed value and the row count are expected to be, and the words for an incident.

docs/watch.md gives the reasons for the thresholds.
"""

from collections.abc import Sequence

from airflow_dq._core.messages import percent
from airflow_dq._core.report import Trend
from airflow_dq.history import _amounts, _shares, _wording
from airflow_dq.history._bands import Band, Learning
from airflow_dq.history._forecasts import LEAST_RUNS, Reading
from airflow_dq.history._shares import Share

# Violations are faults, however often they come.
_OF_VIOLATIONS = Learning(patience=14, often=1, tail=0, weeks=2)
_LEAST_CREEP = 0.005
_OBSERVED_RATIO, _ROWS_RATIO = 0.75, 0.6


def expected_rate(past: Sequence[Share], now: Share, sigmas: float) -> Band:
    """A rate is only an incident if it is too high."""
    found = _shares.band(past, now, sigmas, _OF_VIOLATIONS)
    usual, seen = found.usual, sum(past[peer].rows for peer in found.peers)
    chance = _shares.edge(usual, 1, lambda rate: _shares.is_beyond_chance(rate, now.rows, usual, sigmas, seen))
    # After a stormy month the band is wide. A rate beyond all doubt counts whatever the band.
    known = max(usual, _shares.last_accepted(past))
    large, extreme = min(2 * usual, usual + 0.1), max(3 * known, known + 0.1)
    return found._replace(low=0, high=min(max(chance, large, min(found.high, extreme)), 1))


def rate(past: Sequence[Share], now: Share, sigmas: float, counted: str = "violation", whose: str = "rule") -> Trend:
    if len(past) < LEAST_RUNS:
        return _too_early(len(past))
    expected = expected_rate(past, now if now.rows else now._replace(rows=1), sigmas)
    if not now.rows:
        return Trend(False, expected.usual, f"The {whose} saw no rows, so it has no rate")
    found, usual = percent(int(now.part), now.rows), percent(*expected.usual.as_integer_ratio()) + expected.when
    if not expected.holds(now.value):
        return Trend(True, expected.usual, f"A {counted} rate of {found} is far above the usual {usual}")
    # The baseline follows a slow rise, so that is measured from where it began.
    if (once := _shares.creep(past, now, sigmas, _LEAST_CREEP, _OF_VIOLATIONS)) is not None:
        return Trend(True, once, f"The {counted} rate {_wording.of_shares(once, now.value, 'crept up')}")
    return Trend(False, expected.usual, f"The {counted} rate is {found}, and usually {usual}. That is not an incident")


def expected_value(past: Sequence[Reading], now: Reading, sigmas: float) -> Band:
    """The readings are what a whole-table rule observed, such as a sum."""
    return _amounts.expected(past, now, sigmas, _OBSERVED_RATIO)


def observed(past: Sequence[Reading], now: Reading, sigmas: float) -> Trend:
    if len(past) < LEAST_RUNS:
        return _too_early(len(past))
    expected = expected_value(past, now, sigmas)
    if not expected.holds(now.value):
        return Trend(True, expected.usual, f"The observed value {_wording.of_numbers(expected.usual, now.value)}")
    found = f"{_wording.number(now.value)}, and usually {_wording.number(expected.usual)}"
    return Trend(False, expected.usual, f"The observed value is {found}. That is not an incident")


def volume(past: Sequence[Reading], now: Reading, sigmas: float) -> Trend:
    """The readings are row counts."""
    if len(past) < LEAST_RUNS:
        return _too_early(len(past))
    expected = _amounts.expected(past, now, sigmas, _ROWS_RATIO)
    baseline = max(round(expected.usual), 0)
    usual = f"{baseline:,}{expected.when}"
    if not expected.holds(now.value):
        direction = "above" if now.value > baseline else "below"
        return Trend(True, baseline, f"A row count of {now.value:,} is far {direction} the usual {usual}")
    return Trend(False, baseline, f"The row count is {now.value:,}, and usually {usual}. That is not an incident")


def _too_early(runs: int) -> Trend:
    return Trend(False, None, f"There is too little history to judge: {runs} of {LEAST_RUNS} earlier runs")
