"""Learns from a series of numbers where the next one should lie. docs/watch.md describes the method.

Every rate, count and measure is judged here, each on a scale where its noise is about even.
"""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby, pairwise
from statistics import NormalDist, median
from typing import NamedTuple

from airflow_dq.history import _calendar, _forecasts
from airflow_dq.history._calendar import DAY_OF_MONTH, HOUR, TURNS_OF_MONTH, WEEKDAY
from airflow_dq.history._forecasts import LEAST_RUNS, WINDOW, Model, Reading
from airflow_dq.history._sifting import Sifted

_FALSE_ALARMS = 0.001  # the chance of one in a check, over all its measures
_A_FEW = 4  # bad days, however short the history
_RECURRENCES = 3  # after so many, what comes with a day of the week or month is expected on it


class Band(NamedTuple):
    low: float
    usual: float
    high: float
    peers: list[int]  # the positions of the readings that the next one should resemble
    when: str = ""  # such as " on a Monday", if that matters
    began: int = 0  # the position from which the series has had its present level

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high

    def including(self, *values: float) -> "Band":
        return self._replace(low=min(self.low, *values), high=max(self.high, *values))


class Learning(NamedTuple):
    """How readily a series takes what it has seen for normal."""

    patience: int = 7  # checks in a row, after which a change that only warns is the new level
    often: float = 1 / 16  # what happens in more of the checks than this is usual. With 1, nothing is
    tail: int = 2  # how often it is widened by the days that lie just inside it
    weeks: int = 1  # in which a weekday must have stood out, before it may do so again


READILY = Learning()


def sigmas_for(measures: int) -> float:
    """How far out a measure must lie, so that more measures bring no more false alarms."""
    return -NormalDist().inv_cdf(_FALSE_ALARMS / (2 * max(measures, 100)))


def departure(past: Sequence[Reading], now: Reading, sigmas: float) -> Band | None:
    """The band that the reading has left, or None."""
    found = band(past, now, sigmas)
    return None if found.holds(now.value) else found


def band(past: Sequence[Reading], now: Reading, sigmas: float, noise: float = 0, learning: Learning = READILY) -> Band:
    """Where the reading should lie. `past` has the oldest first, and chance alone moves a usual reading by `noise`.

    Some days have more than one usual level. The band is then the one that holds the reading, if any does.
    """
    rows = median(reading.rows for reading in past)
    model, sifted, below, above = _learnt(past, now.at, _Ruler(past, rows, sigmas, noise, learning))
    alike = model.alike(sifted.readings(), now.at) or model.alike(past, now.at)
    usual, (stretch, drift) = model.forecast(alike, now.at), _after_pause(model, alike, past, now.at)
    stretch *= now.noise(rows)
    peers = [n for n in sifted.kept if model.season.slot(past[n].at) == model.season.slot(now.at)]
    recent = [n for n in peers if n >= sifted.began] or [sifted.began]
    low, high = usual - stretch * below - drift, usual + stretch * above + drift
    found = Band(low, usual, high, recent[-max(model.memory, 4) :], model.season.words.format(now.at), sifted.began)
    for other, is_sure in _recurring(found, past, sifted, now.at, learning.weeks):
        if is_sure or (other.holds(now.value) and not found.holds(now.value)):
            return other
    # A fault that lasted has become the level, and its repair is no change.
    if learning.often < 1 and sifted.began >= max(len(past) - WINDOW, LEAST_RUNS) and not found.holds(now.value):
        low, usual, high = (edge - sifted.unaccepted_shift for edge in (low, usual, high))
        if low <= now.value <= high:
            return Band(low, usual, high, [n for n in peers if n < sifted.began][-WINDOW:] or peers, found.when)
    return found


def _learnt(past: Sequence[Reading], at: datetime, ruler: "_Ruler") -> tuple[Model, Sifted, float, float]:
    """The model that suits the good days, those days, and how far below and above a forecast they reach."""
    model, errors = _forecasts.best(past, at)
    limits = ruler.reach(errors)
    for is_first in (True, False):  # without the bad days another model may win, and see other days as bad
        sifted = Sifted(past, model, *limits, ruler.learning.patience)
        if is_first and not (sifted.strays or sifted.began):
            break
        # The size of a step is only as good as the model, so at first the days before it choose that.
        earlier = [n for n in sifted.kept if n < sifted.began]
        is_partial = is_first and len(earlier) >= 2 * LEAST_RUNS
        positions = earlier if is_partial else list(sifted.kept)
        model, errors = _forecasts.best([sifted.kept[n] for n in positions], at)
        strays = {n: sifted.errors[n] for n in sifted.strays.difference(sifted.run)}
        limits = ruler.reach({positions[n]: error for n, error in errors.items()}, strays)
        if model[:2] == sifted.model[:2] and not is_partial:
            break
    return model, sifted, *limits


class _Ruler(NamedTuple):
    """Turns a model's past errors into the reach of a band, for a batch of the usual number of rows."""

    past: Sequence[Reading]
    rows: float
    sigmas: float
    noise: float
    learning: Learning

    def reach(self, errors: dict[int, float], strays: dict[int, float] | None = None) -> tuple[float, float]:
        """Below and above. `errors` are those of the good days, by position."""
        every = sorted({**errors, **(strays or {})}.items())
        sizes = {n: error / self.past[n].noise(self.rows) for n, error in every}
        good = [sizes[n] for n in errors]
        # A change that is going on must not make itself usual.
        run = next((len(list(run)) for _, run in groupby(reversed(good), lambda error: error > 0)), 0)
        good = good[: -min(run, LEAST_RUNS)] if run > 2 and len(good) > 3 * LEAST_RUNS else good
        least = max(_student(self.sigmas, len(good)) * _spread(good), self.sigmas * self.noise)
        below, above = (self._with_tail([side * error for error in sizes.values()], least) for side in (-1, 1))
        return below, above

    def _with_tail(self, errors: list[float], reach: float) -> float:
        """Real tables have more unusual days than a bell curve. Days that lie far beyond those widen nothing."""
        runs = [(is_far, list(run)) for is_far, run in groupby(errors, lambda error: error > reach)]
        sizes = sorted((error for is_far, run in runs for error in (run[:2] if is_far else run)), reverse=True)
        few, margin = max(_A_FEW, int(self.learning.often * len(errors))), self.sigmas / 3
        if len(sizes) > few:
            reach = max(reach, margin * sizes[few])
        for _ in range(self.learning.tail):
            inside = [size for size in sizes if size <= reach]
            reach = max([reach, *(margin * size for size in inside[1:2])])
        return reach


def _after_pause(model: Model, alike: Sequence[Reading], past: Sequence[Reading], at: datetime) -> tuple[float, float]:
    """The last value says less after a pause, or after days that were left out. So a band is wider by a factor.

    The second number is the trend over that time, in which it may have stood still.
    """
    if model.memory > 1:
        return 1, 0
    step = median((later.at - earlier.at).total_seconds() for earlier, later in pairwise(model.alike(past, at)))
    gap = max((at - alike[-1].at).total_seconds(), step)
    return math.sqrt(gap / step if step else 1), abs(model.slope) * (gap - step)


def _recurring(
    usual: Band, past: Sequence[Reading], sifted: Sifted, at: datetime, weeks: int
) -> Iterator[tuple[Band, bool]]:
    """A band for each kind of day that this one is, and that stood out each time. And whether it is sure to again."""
    days = {one.at.date(): n for n, one in enumerate(past) if one.at.date() != at.date()}
    seasons, errors = [WEEKDAY, *TURNS_OF_MONTH, DAY_OF_MONTH], sifted.errors
    if runs_often := len(past) > 2 * len(days):
        # A whole day of such checks has become the level, so its errors do not show that it stood out.
        accepted = max((n for n, one in enumerate(past) if one.acceptance), default=0)
        days = {past[n].at.date(): n for n in range(accepted, len(past)) if past[n].at.hour == at.hour}
        days.pop(at.date(), None)
        seasons, errors = [*seasons, HOUR], {n: past[n].value - usual.usual for n in days.values()}
    below, above = usual.usual - usual.low, usual.high - usual.usual
    for season in seasons:
        slot = season.slot(at)
        alike = [n for n in days.values() if slot is not None and season.slot(past[n].at) == slot]
        if 2 * len(alike) > len(past) or len(alike) < {DAY_OF_MONTH: 2, WEEKDAY: weeks, HOUR: weeks}.get(season, 1):
            continue
        alike = alike[-_RECURRENCES:]
        effects = sorted(errors[n] for n in alike)
        if effects[0] > above / 2 or effects[-1] < -below / 2:
            levels = [*(past[n].value for n in alike), *(usual.usual + effect for effect in effects)]
            effect = median(effects)
            low, high = min(levels) - below - abs(effect) / 8, max(levels) + above + abs(effect) / 8
            is_sure = len(alike) == _RECURRENCES and sifted.strays.issuperset(alike) and not runs_often
            is_sure = is_sure and _calendar.shares_turns(at, [past[n].at for n in alike])
            yield Band(low, usual.usual + effect, high, alike, season.words.format(at)), is_sure


def _spread(errors: list[float]) -> float:
    """The standard deviation, without the errors that are far larger than the rest."""
    if not errors:
        return 0
    limit = 6 * median(map(abs, errors))
    inside = [error for error in errors if abs(error) <= limit]
    return math.hypot(*inside) / math.sqrt(len(inside))


def _student(sigmas: float, samples: int) -> float:
    """About the quantile of Student's t that is as rare as `sigmas`: a spread from few samples may be too small."""
    samples = max(samples, LEAST_RUNS - 1)
    return math.sqrt(samples * math.expm1(sigmas**2 * (samples - 1.5) / (samples - 1) ** 2))


def landmarks(past: Sequence[tuple[datetime, int | None]], at: datetime) -> list[list[int]]:
    """From each check's time and acceptance, some positions whose medians are rough forecasts.

    Most measures are near them all, and need no band.
    """
    last = len(past) - 1
    groups = [[last], list(range(last, max(-1, last - WINDOW), -3)), [n for n, one in enumerate(past) if one[1]][-1:]]
    for season in (WEEKDAY, HOUR, DAY_OF_MONTH, *TURNS_OF_MONTH):
        if (slot := season.slot(at)) is not None:
            alike = [n for n, (time, _) in enumerate(past) if season.slot(time) == slot]
            groups.append(alike[-_RECURRENCES:] if len(alike) >= _RECURRENCES or season is WEEKDAY else [])
    return [group for group in groups if group]
