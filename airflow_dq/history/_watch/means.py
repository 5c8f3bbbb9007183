"""Finds a step that is too small for any one quantile to show: in the mean, or in the mean time of day."""

import math
import re
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from airflow_dq._core.profile import LEVELS
from airflow_dq._core.report import Change
from airflow_dq.history import _wording
from airflow_dq.history._amounts import Scale
from airflow_dq.history._bands import Band
from airflow_dq.history._watch import quantiles
from airflow_dq.history._watch.series import LEAST_HOURS, Found, Seen, Series

_LEAST_RATIO = 1.1
_CLEAR_RATIO, _GROSS_RATIO = 2, 20
_LEAST_ROWS = 20
_DAY = 86_400
_MEDIAN = LEVELS.index(0.5)
_IDENTIFIER = re.compile(r"(^|[_. ])(?i:id|key|code|no|nr|number)$|[a-z](Id|ID|Key|Code)$")


class Centre(NamedTuple):
    """Where some numbers lie."""

    mean: float
    deviation: float
    median: float
    rows: float


def usual_of(centres: Sequence[Centre]) -> Centre:
    return Centre(*map(median, zip(*centres, strict=True)))


def scale_of(centres: Sequence[Centre], is_time: bool = False) -> Scale:
    means, widths = [centre.mean for centre in centres], [25 * centre.deviation for centre in centres]
    return Scale() if is_time else Scale.of(means, widths)


def is_amount(series: Series) -> bool:
    """Whether the column's mean means something."""
    return series.now.column.distinct > 2 and not (_IDENTIFIER.search(series.name) or quantiles.always_moves(series))


def is_rescaled(now: Centre, usual: Centre, least: float, sigmas: float) -> bool:
    """Whether the numbers have moved as in another unit: mean, median and deviation together, by `least` or more."""
    if min(now.mean * usual.mean, now.median * usual.median) <= 0:
        return False
    mean, middle = _growth(usual.mean, now.mean), _growth(usual.median, now.median)
    if abs(mean) < math.log(least) or middle / mean < 0.4:
        return False
    if bool(now.deviation) != bool(usual.deviation):
        return False
    spread = _growth(usual.deviation, now.deviation) if now.deviation else mean
    is_near_zero = abs(usual.mean) < 0.7 * usual.deviation or abs(usual.median) < 0.4 * usual.deviation
    if is_near_zero or now.rows < _LEAST_ROWS:  # a ratio then says little
        return min(abs(mean), abs(middle), abs(spread)) > math.log(_GROSS_RATIO)
    # As many rows as usual are likely the same stations or shops, and those are steadier than a random sample.
    is_panel = abs(now.rows - usual.rows) <= usual.rows / 50
    chance = (2 if is_panel else sigmas) * usual.deviation / math.sqrt(now.rows - _LEAST_ROWS / 2) / abs(usual.mean)
    if abs(mean) > math.log(_CLEAR_RATIO):  # a unit may have another zero too, as degrees do
        return abs(mean) > chance and spread / mean > 0.2 and middle / mean < 1.5
    return abs(mean) > chance and 0.6 < spread / mean < 1.5 and middle / mean < 1.8


def _growth(usual: float, now: float) -> float:
    return math.log(abs(now)) - math.log(abs(usual))


def _centre(seen: Seen) -> Centre:
    column = seen.column
    return Centre(column.mean[0], column.mean[1], column.numbers[_MEDIAN], column.counts["number"])


def expected(series: Series) -> Band:
    *past, now = (seen.reading(seen.column.mean[0]) for seen in [*series.past, series.now])
    band = scale_of(list(map(_centre, series.past))).band(past, now, series.sigmas)
    return band.including(band.usual / _LEAST_RATIO, band.usual * _LEAST_RATIO)


def of_numbers(column: Series) -> Found | None:
    if not (series := column.where(lambda seen: seen.column.mean)):
        return None
    now = _centre(series.now)

    def is_rescaled_from(peers: Sequence[Seen]) -> bool:
        return is_rescaled(now, usual_of(list(map(_centre, peers))), _LEAST_RATIO, series.sigmas)

    if not (any(map(is_rescaled_from, series.landmarks)) and is_amount(series)):
        return None
    if (band := expected(series)).holds(now.mean) or not is_rescaled_from([series.past[n] for n in band.peers]):
        return None
    message = f"{series.name}: the mean {_wording.of_numbers(band.usual, now.mean)}"
    return Found(0.1, Change(series.name, "mean", now.mean, band.usual, message))


def of_time_of_day(column: Series) -> Found | None:
    """Unlike a lag, it depends neither on when the check runs nor on how many days the batch spans."""
    if not (series := column.where(lambda seen: seen.column.time_of_day)):
        return None
    (today, chance), last = series.now.column.time_of_day, series.past[-1].column.time_of_day[0]

    def near(seconds: float, centre: float) -> float:
        return centre + (seconds - centre + _DAY / 2) % _DAY - _DAY / 2

    centre = median(near(seen.column.time_of_day[0], last) for seen in series.past)
    *past, now = (seen.reading(near(seen.column.time_of_day[0], centre)) for seen in [*series.past, series.now])
    least = max(LEAST_HOURS, series.sigmas * chance)
    if all(abs(now.value - near(usual, centre)) <= least for usual in series.rough(lambda s: s.column.time_of_day[0])):
        return None
    band = Scale().band(past, now, series.sigmas)
    if band.including(band.usual - least, band.usual + least).holds(now.value):
        return None
    moved = _wording.moved(band.usual % _DAY, today, _wording.clock, "moved")
    return Found(
        0.5,
        Change(
            series.name, "time_of_day", today, band.usual % _DAY, f"{series.name}: the mean time of day {moved} UTC"
        ),
    )
