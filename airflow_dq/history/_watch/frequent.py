"""Finds a value, or a shape of text, whose share has changed: one that vanished, one that is new, a stuck default."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import partial
from typing import NamedTuple

from airflow_dq._core.report import Change
from airflow_dq.history import _shares, _wording
from airflow_dq.history._forecasts import LEAST_RUNS, WINDOW
from airflow_dq.history._shares import Share
from airflow_dq.history._watch.series import LEAST_SHARE, Found, Seen, Series

_LEAST_SHIFT = 0.03  # of a value that was there and still is
_RARE = 4  # a value is a newcomer if its share is this many times its average


class _Shift(NamedTuple):
    value: str
    share: float
    usual: float
    is_bound: bool  # whether the smaller share is only known to be at most this
    is_new: bool


def of_values(column: Series) -> Found | None:
    shift = _largest(column, "values")
    return shift and _found(column.name, "frequent_value", repr(shift.value), shift)


def of_shapes(column: Series) -> Found | None:
    shift = _largest(column, "shapes")
    return shift and _found(column.name, "shape", f"text shaped like {shift.value!r}", shift)


def _found(name: str, measure: str, subject: str, shift: _Shift) -> Found:
    if shift.share == 0:
        message = f"{name}: {subject} is gone. It usually makes up {_wording.share(shift.usual)} of the values"
    elif shift.is_new:
        message = f"{name}: {subject} is new, and makes up {_wording.share(shift.share)} of the values"
    else:
        message = f"{name}: the share of {subject} {_wording.of_shares(shift.usual, shift.share, None, shift.is_bound)}"
    return Found(0.99 * abs(shift.share - shift.usual), Change(name, measure, shift.share, shift.usual, message))


def _listed(seen: Seen, listing: str) -> dict[str, int]:
    """`listing` is values or shapes."""
    return seen.column.values if listing == "values" else seen.column.shapes


def _at_least(listing: str, value: str, seen: Seen) -> Share:
    return seen.share(_listed(seen, listing).get(value, 0))


def _at_most(listing: str, value: str, seen: Seen) -> Share:
    column = seen.column
    return seen.share(column.most_of(value) if listing == "values" else column.shapes.get(value, column.shapes_cutoff))


def _largest(column: Series, listing: str) -> _Shift | None:
    series = column.where(lambda seen: _listed(seen, listing) or getattr(seen.column, f"{listing}_cutoff"))
    shifts = _shifts(series, listing) if series else []
    # When one value goes, the others grow. The one that came or went is the news.
    return max(shifts, key=lambda one: abs(one.share - one.usual) + (one.is_new or not one.share), default=None)


def _shifts(series: Series, listing: str) -> Iterator[_Shift]:
    """A count that a listing leaves out is taken as whatever makes the change smallest."""
    average, listed = _average_shares(series.past[-WINDOW:], listing), _listed(series.now, listing)
    latest = {value for group in series.landmarks for value in _listed(group[-1], listing)}
    for value in sorted({*listed, *latest}):
        today = _at_most(listing, value, series.now)
        if not today.part and average[value] >= LEAST_SHARE and _is_fixed(value, series, listing):
            yield _Shift(value, 0, average[value], False, False)
            continue
        may_rise = value in listed and today.value >= LEAST_SHARE
        for rises in [True] * may_rise + [False] * (average[value] >= LEAST_SHARE):
            usual = series.jump(partial(_at_most if rises else _at_least, listing, value), today=today)
            if usual is None or (today.value > usual) != rises:
                continue
            if min(usual, today.value) > 0 and abs(today.value - usual) < _LEAST_SHIFT:
                continue
            is_newcomer = today.value > _RARE * min(usual, average[value]) and not _is_back(value, series, listing)
            if is_newcomer and not _outdoes_newcomers(series, listing, today):
                continue
            if not rises and not _is_regular(value, series, listing):
                continue
            is_bound = value not in (_listed(series.past[-1], listing) if rises else listed)
            yield _Shift(value, today.value, usual, is_bound, is_new=usual == 0 and value not in average)


def _average_shares(past: Sequence[Seen], listing: str) -> Counter[str]:
    average: Counter[str] = Counter()
    for seen in past:
        weight = 1 / seen.present / len(past)
        for value, count in _listed(seen, listing).items():
            average[value] += count * weight  # type: ignore[assignment]
    return average


def _is_fixed(value: str, series: Series, listing: str) -> bool:
    """As a station is that sends as many rows in each check. Chance does not leave that out, however few they are."""
    counts = [_listed(seen, listing).get(value, 0) for seen in series.past[-WINDOW:]]
    is_whole = series.now.present > 0.8 * series.past[-1].present
    return is_whole and len(counts) >= 2 * LEAST_RUNS and min(counts) >= max(3, 0.8 * max(counts))


def _is_back(value: str, series: Series, listing: str) -> bool:
    """Whether it was there in most checks, before someone accepted a change."""
    listed = sum(value in _listed(seen, listing) for seen in series.past)
    return 2 * listed > len(series.past) and any(seen.acceptance for seen in series.past)


def _is_regular(value: str, series: Series, listing: str) -> bool:
    """A value of the last few checks alone, such as the id of a load, is expected to go. So is one that often does."""
    recent = series.past[-WINDOW:]
    listed = [seen.at for seen in series.past if value in _listed(seen, listing)]
    if listed[-1] - listed[0] < (recent[-1].at - recent[0].at) / 2:
        return False
    alike = [group for group in series.landmarks if abs(group[-1].at - group[0].at) > timedelta(6)]
    return any(sum(value in _listed(seen, listing) for seen in some) > 0.7 * len(some) for some in [recent, *alike])


def _outdoes_newcomers(series: Series, listing: str, today: Share) -> bool:
    """In some columns a new value is frequent every day: the id of a load, or the day's largest customer."""
    total: Counter[str] = Counter()
    largest = []
    for earlier, seen in enumerate(series.past):
        counts = _listed(seen, listing)
        shares = {value: count / seen.present for value, count in counts.items()}
        if earlier:
            newcomers = (counts[value] for value, share in shares.items() if share * earlier > _RARE * total[value])
            largest.append(seen.share(max(newcomers, default=0))._replace(acceptance=None))
        total.update(shares)
    usual = _shares.jump(largest, today, series.sigmas, LEAST_SHARE)
    return usual is not None and today.value > usual
