"""Finds a value, or a shape of text, whose share has changed: one that vanished, one that is new, a stuck default."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from airflow_dq._core.profile import ColumnProfile
from airflow_dq._core.report import Change
from airflow_dq.history import _shares, _wording
from airflow_dq.history._bands import LEAST_RUNS, WINDOW
from airflow_dq.history._watch.series import LEAST_SHARE, Found, Seen

_LEAST_SHIFT = 0.03  # of a value that was there and still is
_RARE = 4  # a value is a newcomer if its share is this many times its average


class _Listing(NamedTuple):
    seen: Seen
    counts: dict[str, int]
    cutoff: int


class _Shift(NamedTuple):
    value: str
    share: float
    usual: float
    is_bound: bool  # whether the smaller share is only known to be at most this
    is_new: bool


def of_values(name: str, past: Sequence[Seen], now: Seen, sigmas: float) -> Found | None:
    shift = _largest(past, now, sigmas, lambda column: (column.values, column.values_cutoff))
    return shift and _found(name, "frequent_value", repr(shift.value), shift)


def of_shapes(name: str, past: Sequence[Seen], now: Seen, sigmas: float) -> Found | None:
    shift = _largest(past, now, sigmas, lambda column: (column.shapes, column.shapes_cutoff))
    return shift and _found(name, "shape", f"text shaped like {shift.value!r}", shift)


def _found(name: str, measure: str, subject: str, shift: _Shift) -> Found:
    if shift.share == 0:
        message = f"{name}: {subject} is gone. It usually makes up {_wording.share(shift.usual)} of the values"
    elif shift.is_new:
        message = f"{name}: {subject} is new, and makes up {_wording.share(shift.share)} of the values"
    else:
        message = f"{name}: the share of {subject} {_wording.of_shares(shift.usual, shift.share, None, shift.is_bound)}"
    return Found(0.99 * abs(shift.share - shift.usual), Change(name, measure, shift.share, shift.usual, message))


def _largest(
    past: Sequence[Seen], now: Seen, sigmas: float, listed: Callable[[ColumnProfile], tuple[dict[str, int], int]]
) -> _Shift | None:
    listings = [_Listing(seen, *listed(seen.column)) for seen in past if any(listed(seen.column))]
    if len(listings) < LEAST_RUNS or not any(listed(now.column)):
        return None
    shifts = _shifts(listings, _Listing(now, *listed(now.column)), sigmas)
    # When one value goes, the others grow. The one that came or went is the news.
    return max(shifts, key=lambda one: abs(one.share - one.usual) + (one.is_new or not one.share), default=None)


def _shifts(past: list[_Listing], now: _Listing, sigmas: float) -> Iterator[_Shift]:
    """A count that a listing leaves out is taken as whatever makes the change smallest."""
    average = _average_shares(past[-WINDOW:])
    for value in sorted({*now.counts, *average}):
        today = now.seen.share(now.counts.get(value, now.cutoff))
        may_rise = value in now.counts and today.value >= LEAST_SHARE
        for rises in [True] * may_rise + [False] * (average[value] >= LEAST_SHARE):
            series = [one.seen.share(one.counts.get(value, one.cutoff if rises else 0)) for one in past]
            usual = _shares.jump(series, today, sigmas, LEAST_SHARE)
            if usual is None or (today.value > usual) != rises:
                continue
            if min(usual, today.value) > 0 and abs(today.value - usual) < _LEAST_SHIFT:
                continue
            if today.value > _RARE * min(usual, average[value]) and not _outdoes_newcomers(past, today, sigmas):
                continue
            if not rises and not _is_regular(value, past):
                continue
            is_bound = value not in past[-1].counts if rises else value not in now.counts
            yield _Shift(value, today.value, usual, is_bound, is_new=usual == 0 and value not in average)


def _average_shares(listings: Sequence[_Listing]) -> Counter[str]:
    average: Counter[str] = Counter()
    for seen, counts, _ in listings:
        for value, count in counts.items():
            average[value] += count / seen.present / len(listings)  # type: ignore[assignment]
    return average


def _is_regular(value: str, past: list[_Listing]) -> bool:
    """A value of the last few checks alone, such as the id of a load, is expected to go."""
    listed = [one.seen.at for one in past if value in one.counts]
    return listed[-1] - listed[0] >= (past[-1].seen.at - past[-WINDOW:][0].seen.at) / 2


def _outdoes_newcomers(past: list[_Listing], today: _shares.Share, sigmas: float) -> bool:
    """In some columns a new value is frequent every day: the id of a load, or the day's largest customer."""
    total: Counter[str] = Counter()
    series = []
    for earlier, (seen, counts, _) in enumerate(past):
        shares = {value: count / seen.present for value, count in counts.items()}
        if earlier:
            newcomers = (counts[value] for value, share in shares.items() if share * earlier > _RARE * total[value])
            series.append(seen.share(max(newcomers, default=0))._replace(acceptance=None))
        total.update(shares)
    usual = _shares.jump(series, today, sigmas, LEAST_SHARE)
    return usual is not None and today.value > usual
