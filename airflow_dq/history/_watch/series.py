"""What the detectors of one column take and give."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import lru_cache
from statistics import median
from typing import NamedTuple

from airflow_dq._core.profile import ColumnProfile
from airflow_dq._core.report import Change
from airflow_dq.history import _bands, _shares
from airflow_dq.history._forecasts import LEAST_RUNS, Reading
from airflow_dq.history._shares import Share

LEAST_SHARE = 0.01  # a change touches at least this share of the values
LEAST_HOURS = 1.5 * 3600  # by which times must move, in seconds. It is more than a change to summer time
_landmarks = lru_cache(maxsize=256)(_bands.landmarks)  # most columns were in the same checks


class Seen(NamedTuple):
    """A column in one check."""

    at: datetime
    rows: int
    column: ColumnProfile
    acceptance: int | None = None
    is_backfilled: bool = False

    @property
    def present(self) -> int:
        return self.rows - self.column.counts["null"]

    def share(self, count: float, rows: int | None = None) -> Share:
        """By default, of the values that are not NULL."""
        return Share(self.at, count, rows or self.present, self.acceptance)

    def reading(self, value: float, rows: int | None = None) -> Reading:
        return Reading(self.at, value, rows or self.present, self.acceptance)


class Found(NamedTuple):
    severity: float  # about the share of the values that it touches; above 1 for the schema
    change: Change


class Series:
    """A column in this check, and in the earlier ones."""

    def __init__(self, name: str, past: Sequence[Seen], now: Seen, sigmas: float) -> None:
        self.name, self.past, self.now, self.sigmas = name, past, now, sigmas
        groups = _landmarks(tuple((seen.at, seen.acceptance) for seen in past), now.at) if past else []
        self.landmarks = [[past[position] for position in group] for group in groups]
        self.samples = [past[position] for position in {group[len(group) // 2] for group in groups}]  # one of each

    def where(self, applies: Callable[[Seen], object]) -> "Series | None":
        """Only the checks to which a measure applies, if this one is among them and they are enough."""
        past = [seen for seen in self.past if applies(seen)] if applies(self.now) else []
        if len(past) < LEAST_RUNS:
            return None
        return self if len(past) == len(self.past) else Series(self.name, past, self.now, self.sigmas)

    def rough(self, read: Callable[[Seen], float]) -> set[float]:
        """Cheap forecasts. A measure that is near them all needs no band."""
        return {median(map(read, group)) for group in self.landmarks}

    def may_have_jumped(
        self, read: Callable[[Seen], Share], least: float = LEAST_SHARE, today: Share | None = None
    ) -> bool:
        now, rough = today or read(self.now), self.rough(lambda seen: read(seen).value)
        return any(_shares.differs(now.value, now.rows, usual, self.sigmas, least) for usual in rough)

    def jump(
        self, read: Callable[[Seen], Share], least: float = LEAST_SHARE, today: Share | None = None
    ) -> float | None:
        """The usual share, if today's has left it."""
        if not self.may_have_jumped(read, least, today):
            return None
        return _shares.jump([read(seen) for seen in self.past], today or read(self.now), self.sigmas, least)
