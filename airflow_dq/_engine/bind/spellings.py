"""The plainest ways to write a column's values. Where a column keeps to one, a cast reads it, without any pattern."""

from __future__ import annotations

from typing import NamedTuple

_MONTH_AND_DAY = "(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31"
_BY_FOUR = "[2468][048]|[13579][26]"
_LEAP_YEAR = f"[1-9][0-9](?:0[48]|{_BY_FOUR})|(?:{_BY_FOUR})00"


class Spelling(NamedTuple):
    family: str  # "number" or "time"
    pattern: str  # for Java, and for Python with re.ASCII
    whole_digits: int = 0  # at most
    scale: int = 0


# A double tells any two such numbers apart.
INTEGER = Spelling("number", r"-?(?:[1-9]\d{0,8}|0)", whole_digits=9)
NUMBER = Spelling("number", rf"{INTEGER.pattern}(?:\.\d{{1,6}})?", whole_digits=9, scale=6)
DATE = Spelling("time", rf"(?:[1-9]\d\d\d-(?:{_MONTH_AND_DAY})|(?:{_LEAP_YEAR})-02-29)")
CHARACTERS = "-.0123456789"
