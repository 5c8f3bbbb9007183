"""Which checks should resemble each other because of when they ran."""

from calendar import monthrange
from collections.abc import Callable, Hashable, Sequence
from datetime import datetime
from typing import NamedTuple


class Season(NamedTuple):
    slot: Callable[[datetime], Hashable]
    words: str  # for a message, with the time to fill in


ALWAYS = Season(lambda at: 0, "")
WEEKDAY = Season(datetime.weekday, " on a {:%A}")
HOUR = Season(lambda at: at.hour, " at this hour")
HOUR_OF_WEEK = Season(lambda at: (at.weekday(), at.hour), " on a {:%A} at this hour")
DAY_OF_MONTH = Season(lambda at: at.day, " on this day of the month")


def _from_end(at: datetime) -> int:
    return monthrange(at.year, at.month)[1] - at.day


def _working_day(at: datetime, others: range) -> int | None:
    """How many of the month's other days, each so many days from this one, are working days. None on a weekend."""
    return None if at.weekday() > 4 else sum((at.weekday() + offset) % 7 < 5 for offset in others)


def _turn(distance: int | None) -> int | None:
    """The day itself, and the next, on which its rows may be checked."""
    return distance if distance in (0, 1) else None


# Each has a slot only around the turn of a month.
TURNS_OF_MONTH = [
    Season(lambda at: _turn(at.day - 1), DAY_OF_MONTH.words),
    Season(lambda at: _turn(_from_end(at)), DAY_OF_MONTH.words),
    Season(lambda at: _turn(_working_day(at, range(1 - at.day, 0))), DAY_OF_MONTH.words),
    Season(lambda at: _turn(_working_day(at, range(1, _from_end(at) + 1))), DAY_OF_MONTH.words),
]


def shares_turns(at: datetime, others: Sequence[datetime]) -> bool:
    """Whether the day is whatever the others have in common, such as being both a first and a working day."""
    slots = [({season.slot(other) for other in others}, season.slot(at)) for season in TURNS_OF_MONTH]
    return all(len(theirs) > 1 or theirs <= {None, own} for theirs, own in slots)
