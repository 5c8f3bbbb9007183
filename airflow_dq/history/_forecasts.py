"""Simple models that foretell the next number of a series, and the choice among them."""

import math
from bisect import insort
from collections import defaultdict
from collections.abc import Hashable, Sequence
from datetime import datetime
from statistics import fmean, median
from typing import NamedTuple

from airflow_dq.history._calendar import ALWAYS, DAY_OF_MONTH, HOUR, HOUR_OF_WEEK, WEEKDAY, Season

WINDOW = 28
LEAST_RUNS = 7
_CLEARLY_BETTER = 0.75


class Reading(NamedTuple):
    """A measure in one check."""

    at: datetime
    value: float
    rows: int  # that it was measured on
    acceptance: int | None = None  # by which someone made this check's changes normal

    def noise(self, usual_rows: float) -> float:
        """By what factor it is noisier for being a smaller batch."""
        return math.sqrt(max(1, usual_rows / max(self.rows, 1)))


class Model(NamedTuple):
    """Expects the median of the last few readings in the same slot or, with a memory of one, the last and its trend."""

    season: Season
    memory: int
    slope: float = 0  # per second

    def forecast(self, alike: Sequence[Reading], at: datetime) -> float:
        """From the earlier readings of the slot."""
        if self.memory == 1:
            return alike[-1].value + self.slope * (at - alike[-1].at).total_seconds()
        return median([reading.value for reading in alike[-self.memory :]])

    def alike(self, past: Sequence[Reading], at: datetime) -> list[Reading]:
        slot = self.season.slot(at)
        return [reading for reading in past if self.season.slot(reading.at) == slot]


_WEEKLY = (WEEKDAY, HOUR, HOUR_OF_WEEK)
_RIVALS = [Model(ALWAYS, 1), *(Model(one, memory) for memory in (5, 1) for one in _WEEKLY), Model(DAY_OF_MONTH, 3)]


def best(past: Sequence[Reading], at: datetime) -> tuple[Model, dict[int, float]]:
    """The simplest model that no other clearly beats at foretelling the past, and its errors by position."""
    chosen = Model(ALWAYS, WINDOW)
    errors, one_hour = _errors(chosen, past), all(reading.at.hour == at.hour for reading in past)
    for rival in _RIVALS:
        if (one_hour and rival.season in (HOUR, HOUR_OF_WEEK)) or len(rival.alike(past, at)) < 2:
            continue
        rival = rival._replace(slope=_slope(rival.season, past)) if rival.memory == 1 else rival
        own = _errors(rival, past)
        shared = own.keys() & errors.keys()
        is_tried = len(shared) >= max(5, len(past) // 2)
        if is_tried and _typical([own[n] for n in shared]) < _CLEARLY_BETTER * _typical([errors[n] for n in shared]):
            chosen, errors = rival, own
    return chosen, errors


def _errors(model: Model, past: Sequence[Reading]) -> dict[int, float]:
    """As by `Model.forecast`. A backtest spends most of its time here, so each median follows from the last."""
    errors, memory = {}, model.memory
    slots: dict[Hashable, tuple[list[Reading], list[float]]] = defaultdict(lambda: ([], []))
    for position, reading in enumerate(past):
        earlier, ordered = slots[model.season.slot(reading.at)]
        if size := len(ordered):
            middle = ordered[size // 2] if size % 2 else (ordered[size // 2 - 1] + ordered[size // 2]) / 2
            errors[position] = reading.value - (model.forecast(earlier, reading.at) if model.slope else middle)
        if size == memory:
            ordered.remove(earlier[-memory].value)
        insort(ordered, reading.value)
        earlier.append(reading)
    return errors


def _slope(season: Season, past: Sequence[Reading]) -> float:
    """The usual change per second, between the recent readings of one slot."""
    last: dict[Hashable, Reading] = {}
    slopes = []
    for reading in past[-WINDOW:]:
        before = last.get(season.slot(reading.at))
        if before and reading.at > before.at:
            slopes.append((reading.value - before.value) / (reading.at - before.at).total_seconds())
        last[season.slot(reading.at)] = reading
    return median(slopes) if slopes else 0


def _typical(errors: list[float]) -> float:
    sizes = sorted(map(abs, errors))
    return fmean(sizes[: len(sizes) - len(sizes) // 15])
