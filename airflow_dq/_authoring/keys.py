"""Finds a table's key: the fewest columns whose values are distinct, and not by chance."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import combinations

from pyspark.sql import DataFrame

from airflow_dq._authoring.profiling import Column, Profile
from airflow_dq._core import sql
from airflow_dq._engine import backends

MAX_COPIES = 0.001  # the share of rows that may repeat a key which is suggested all the same
_MAX_PARTS = 4
_MAX_CANDIDATE_COLUMNS = 16
_MAX_TRIES = 12  # each takes a shuffle
_MIN_COPIES_BY_CHANCE = 5
_NEGLIGIBLE_COPIES = 0.001
_MEASURES = "amount balance cost count delay distance duration price qty quantity score size total value weight"


@dataclass(frozen=True)
class Key:
    columns: list[Column]
    copies: int  # the rows that repeat a key

    @property
    def names(self) -> list[str]:
        return [column.value.name for column in self.columns]


def find(frame: DataFrame, profile: Profile) -> Key | None:
    """An exact key wins over one with a few copies, unless it needs more columns."""
    parts = _possible_parts(profile)
    equal_somewhere: list[set[str]] = []  # sets of columns in which some two rows agree
    nearest, tries = None, 0
    for columns in _candidates(profile, parts):
        if tries == _MAX_TRIES or (nearest and len(columns) > len(nearest.columns)):
            break
        names = {column.value.name for column in columns}
        if len(columns) > 1 and (any(names <= equal for equal in equal_somewhere) or _repeat_in_sample(columns)):
            continue
        tries += 1
        copies, equal_in_copies = _copies(frame, columns, parts)
        if not copies:
            return Key(columns, 0)
        by_chance = _copies_by_chance(columns, profile.rows) if len(columns) > 1 else math.inf
        if copies <= min(MAX_COPIES * profile.rows, by_chance / 20):
            nearest = nearest or Key(columns, copies)
        elif copies > MAX_COPIES * profile.rows:
            # A few rows that were loaded twice agree in everything, and say nothing about the key.
            equal_somewhere += [equal for equal in equal_in_copies if len(equal) < len(parts)]
    return nearest


def _possible_parts(profile: Profile) -> list[Column]:
    def may_be_part(column: Column) -> bool:
        is_measure = column.words[-1].endswith(tuple(_MEASURES.split())) or (
            column.numbers and column.numbers.negatives
        )
        is_prose = column.holds == "text" and sum(text.count(" ") for text in column.sample) > len(column.sample)
        is_code = column.holds in ("integer", "text", "time") and not is_measure and not is_prose
        return column.count == profile.rows and column.distinct > 1 and (column.is_named_as_key or is_code)

    parts = sorted(filter(may_be_part, profile.columns), key=lambda column: not column.is_named_as_key)
    return [column for column in profile.columns if column in parts[:_MAX_CANDIDATE_COLUMNS]]


def _candidates(profile: Profile, parts: list[Column]) -> Iterator[list[Column]]:
    """The likeliest first. One column is distinct too easily, so it must be named as a key, or come first."""
    enough = 0.8 * profile.rows
    singles = [one for one in profile.columns if one.is_named_as_key or one is profile.columns[0]]
    yield from [[one] for one in singles if one.distinct > enough and one.holds != "number" and not _may_be_drawn(one)][
        :2
    ]
    for size in range(2, _MAX_PARTS + 1):
        possible = [
            list(columns)
            for columns in combinations(parts, size)
            if _combinations(list(columns)) > enough
            and _copies_by_chance(list(columns), profile.rows) >= _MIN_COPIES_BY_CHANCE
            and not any(one.distinct > enough and _needs_no_others(one, columns) for one in columns)
        ]
        yield from sorted(
            possible, key=lambda some: (not all(one.is_named_as_key for one in some), _combinations(some))
        )


def _may_be_drawn(column: Column) -> bool:
    """Whether values that were drawn at random from its range could well be distinct now, and repeat another time."""
    points = _as_points(column)
    if len(set(points)) < 2 or column.words in (["id"], ["key"], ["pk"]):
        return False
    if column.holds != "time" and column.is_named_as_key and points == sorted(points):  # a sequence
        return False
    least = min(points)
    places = (max(points) - least) // math.gcd(*(point - least for point in points)) + 1
    copies = len(points) * (len(points) - 1) / 2 / places
    return places > len(points) and _NEGLIGIBLE_COPIES < copies < _MIN_COPIES_BY_CHANCE


def _as_points(column: Column) -> list[int]:
    """The sample's times in microseconds, or its numbers if nothing else in them differs, as in C17 and C2."""
    with suppress(ValueError):
        if column.holds == "time":
            times = (datetime.fromisoformat(text).replace(tzinfo=None) for text in column.sample)
            return [(time - datetime.min) // timedelta(microseconds=1) for time in times]
        if len({re.sub(r"\d+", "0", text) for text in column.sample}) == 1:
            return [int(re.sub(r"\D", "", text)) for text in column.sample]
    return []


def _needs_no_others(column: Column, key: Sequence[Column]) -> bool:
    """Whether so few of its values repeat that the key's other columns would tell them apart by chance."""
    copies = len(column.sample) - len(set(column.sample))
    return copies < _MIN_COPIES_BY_CHANCE * _combinations([other for other in key if other is not column])


def _combinations(columns: list[Column]) -> int:
    return math.prod(column.distinct for column in columns)


def _copies_by_chance(columns: list[Column], rows: int) -> float:
    """How many pairs of rows would have the same values, if each row drew them at random."""
    return rows * (rows - 1) / 2 / _combinations(columns)


def _repeat_in_sample(columns: list[Column]) -> bool:
    rows = list(zip(*(column.sample for column in columns), strict=False))
    return len(rows) - len(set(rows)) > 3 * MAX_COPIES * len(rows)


def _copies(frame: DataFrame, key: list[Column], parts: list[Column]) -> tuple[int, list[set[str]]]:
    """The rows that repeat a key, and in which `parts` the copies of a key agree. That rules out other candidates."""
    hashed = [f"xxhash64({part.value.sql}) AS p{n}" for n, part in enumerate(parts)]
    rows = frame.where(sql.all_of(f"{column.value.sql} IS NOT NULL" for column in key))
    rows = rows.selectExpr(*(f"{column.value.sql} AS k{n}" for n, column in enumerate(key)), *hashed)
    bits = " + ".join(["0", *(f"IF(min(p{n}) = max(p{n}), {2**n}, 0)" for n in range(len(parts)))])
    keys = backends.aggregate(rows, [f"k{n}" for n in range(len(key))], ["count(*) AS n", f"{bits} AS equal"])
    found = backends.aggregate(keys.where("n > 1"), ["equal"], ["sum(n - 1) AS copies"]).collect()
    equal = [{part.value.name for n, part in enumerate(parts) if bits & 2**n} for bits, _ in found]
    return sum(copies for _, copies in found), equal
