"""What `watch` keeps of a batch. The history stores it, so fields are only added, with defaults."""

from __future__ import annotations

import hashlib
from base64 import b64decode, b64encode
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, NamedTuple

from airflow_dq._core import privacy
from airflow_dq._core.plan import is_among, is_private
from airflow_dq._core.wire import serializable

# The shares at which quantiles are kept. Stored profiles depend on them.
LEVELS = (0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 1)
WHOLE_ROW = "*"  # among a profile's columns, it counts the rows that repeat


class SegmentProfile(NamedTuple):
    """One column in the rows of one segment."""

    rows: int
    missing: int  # NULL, blank or NaN
    commonest: int
    negative: int = 0
    median: float | None = None  # of the numbers, or of the lags of times
    mean: float = 0
    deviation: float = 0

    def __str__(self) -> str:
        """As it is stored. A check loads many thousands and reads few, and text loads much faster than lists."""
        return " ".join(f"{number:.15g}" for number in (self[:4] if self.median is None else self))

    @classmethod
    def of(cls, stored: str) -> SegmentProfile:
        rows, missing, commonest, negative, *centre = stored.split()
        return cls(int(rows), int(missing), int(commonest), int(negative), *map(float, centre))


@serializable
@dataclass(frozen=True)
class ColumnProfile:
    """One column in the sampled rows. What does not apply to its type is empty."""

    counts: dict[str, int]  # of the values that are "null", "blank", "zero" and so on
    distinct: int = 0
    numbers: list[float] = field(default_factory=list)  # quantiles
    lags: list[float] = field(default_factory=list)  # quantiles of the seconds by which times lie behind the check
    lengths: list[float] = field(default_factory=list)  # quantiles
    values: dict[str, int] = field(default_factory=dict)  # the most frequent, with their counts
    values_cutoff: int = 0  # no other value is more frequent than this
    shapes: dict[str, int] = field(default_factory=dict)  # the most frequent, such as A-9 for NL-204
    shapes_cutoff: int = 0
    mean: list[float] = field(default_factory=list)  # and the standard deviation, with the outer 5% pulled in
    steps: dict[str, int] = field(default_factory=dict)  # the values by the roundest step that divides them
    time_of_day: list[float] = field(default_factory=list)  # the mean in seconds, and how far chance moves it
    value_filter: str = ""  # a Bloom filter of all values, where `values` lists only some
    segments: dict[str, dict[str, str]] = field(default_factory=dict)  # by another column, and by its value

    def segment(self, by: str, value: str) -> SegmentProfile:
        return SegmentProfile.of(self.segments[by][value])

    def most_of(self, value: str) -> int:
        """How often the value occurs, or may occur if it is not listed."""
        if value in self.values or not self.value_filter:
            return self.values.get(value, self.values_cutoff)
        bits = b64decode(self.value_filter)
        return self.values_cutoff * all(bits[byte] & bit for byte, bit in _places(value, len(bits)))

    def later_by(self, seconds: int) -> ColumnProfile:
        def later(one: SegmentProfile) -> SegmentProfile:
            return one if one.median is None else one._replace(median=one.median + seconds, mean=one.mean + seconds)

        lags = [lag + seconds for lag in self.lags]
        return replace(self._with_segments(later), lags=lags) if lags else self

    def without_values(self) -> ColumnProfile:
        """Quantiles are values too, so of numbers only their digits before the point are counted."""
        counts = {"commonest": max(self.values.values(), default=0), **self.counts}
        lengths = self.lengths or sorted(float(len(f"{abs(number):.0f}")) for number in self.numbers)
        segments = self._with_segments(lambda one: one._replace(median=None)).segments
        shapes: dict[str, Any] = {"shapes": self.shapes, "shapes_cutoff": self.shapes_cutoff}
        return ColumnProfile(counts, self.distinct, lengths=lengths, segments=segments, **shapes)

    def _with_segments(self, change: Callable[[SegmentProfile], SegmentProfile]) -> ColumnProfile:
        changed = {
            by: {value: str(change(SegmentProfile.of(one))) for value, one in found.items()}
            for by, found in self.segments.items()
        }
        return replace(self, segments=changed)


def value_filter(values: Collection[str]) -> str:
    """With a byte for each value, it takes one absent value in thirty for present."""
    bits = bytearray(len(values))
    for value in values:
        for byte, bit in _places(value, len(bits)):
            bits[byte] |= bit
    return b64encode(bits).decode()


def _places(value: str, size: int) -> Iterator[tuple[int, int]]:
    digest = hashlib.sha256(value.encode(errors="replace")).digest()
    for start in (0, 4, 8):
        byte, bit = divmod(int.from_bytes(digest[start : start + 4], "big") % (8 * size), 8)
        yield byte, 1 << bit


@serializable
@dataclass(frozen=True)
class BatchProfile:
    rows: int  # that were profiled: all of a small batch, and a sample of a large one
    schema: dict[str, str]  # the type of each column and struct field, watched or not
    columns: dict[str, ColumnProfile]  # the watched ones, and WHOLE_ROW
    backfilled_by: str | None = None  # the column that told the days apart, if a backfill made this
    unconfirmed: list[str] = field(default_factory=list)  # a text file's headings, if the suite names none. Not stored

    def later_by(self, delay: timedelta) -> BatchProfile:
        """The profile that a check at another time would have made."""
        seconds = round(delay.total_seconds())
        return replace(self, columns={name: one.later_by(seconds) for name, one in self.columns.items()})

    def without_values_of(self, private: Collection[str], stated: Collection[str] = ()) -> BatchProfile:
        """A field inside a private column keeps its name only if that is among `stated`."""
        schema = privacy.type_names(self.schema, private)
        columns = {}
        for name, one in self.columns.items():
            segments = {by: found for by, found in one.segments.items() if not is_private(by, private)}
            columns[name] = replace(one, segments=segments)
            if is_among(name, private):
                columns[name] = columns[name].without_values()
        return replace(self, schema=schema, columns=columns).renamed(
            lambda name: privacy.field_name(name, private, stated)
        )

    def renamed(self, new: Callable[[str], str]) -> BatchProfile:
        schema = {new(name): kind for name, kind in self.schema.items()}
        columns = {
            new(name): replace(one, segments={new(by): found for by, found in one.segments.items()})
            for name, one in self.columns.items()
        }
        return replace(self, schema=schema, columns=columns)

    def to_dict(self) -> dict[str, Any]:
        columns = {name: {k: v for k, v in vars(column).items() if v} for name, column in self.columns.items()}
        return {"rows": self.rows, "schema": self.schema, "columns": columns, "backfilled_by": self.backfilled_by}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> BatchProfile:
        return cls(**{**stored, "columns": {name: ColumnProfile(**kept) for name, kept in stored["columns"].items()}})
