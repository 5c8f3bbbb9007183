"""What `watch` keeps of a batch. The history stores it, so fields are only added, with defaults."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any

from airflow_dq._core import privacy
from airflow_dq._core.plan import is_among
from airflow_dq._core.wire import serializable

# The shares at which quantiles are kept. Stored profiles depend on them.
LEVELS = (0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 1)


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

    def without_values(self) -> ColumnProfile:
        """Quantiles are values too, so of numbers only their digits before the point are counted."""
        counts = {"commonest": max(self.values.values(), default=0), **self.counts}
        lengths = self.lengths or sorted(float(len(f"{abs(number):.0f}")) for number in self.numbers)
        return replace(self, counts=counts, numbers=[], lags=[], lengths=lengths, values={}, values_cutoff=0)


@serializable
@dataclass(frozen=True)
class BatchProfile:
    rows: int  # that were profiled: all of a small batch, and a sample of a large one
    schema: dict[str, str]  # the type of each column and struct field, watched or not
    columns: dict[str, ColumnProfile]  # the watched ones
    backfilled_by: str | None = None  # the column that told the days apart, if a backfill made this
    unconfirmed: list[str] = field(default_factory=list)  # a text file's headings, if the suite names none. Not stored

    def later_by(self, delay: timedelta) -> BatchProfile:
        """The profile that a check at another time would have made."""
        seconds = round(delay.total_seconds())
        columns = {name: replace(one, lags=[lag + seconds for lag in one.lags]) for name, one in self.columns.items()}
        return replace(self, columns=columns)

    def without_values_of(self, private: Collection[str], stated: Collection[str] = ()) -> BatchProfile:
        """A field inside a private column keeps its name only if that is among `stated`."""
        schema = privacy.type_names(self.schema, private)
        columns = {name: one.without_values() if is_among(name, private) else one for name, one in self.columns.items()}
        return replace(self, schema=schema, columns=columns).renamed(
            lambda name: privacy.field_name(name, private, stated)
        )

    def renamed(self, new: Callable[[str], str]) -> BatchProfile:
        schema = {new(name): kind for name, kind in self.schema.items()}
        return replace(self, schema=schema, columns={new(name): one for name, one in self.columns.items()})

    def to_dict(self) -> dict[str, Any]:
        columns = {name: {k: v for k, v in vars(column).items() if v} for name, column in self.columns.items()}
        return {"rows": self.rows, "schema": self.schema, "columns": columns, "backfilled_by": self.backfilled_by}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> BatchProfile:
        return cls(**{**stored, "columns": {name: ColumnProfile(**kept) for name, kept in stored["columns"].items()}})
