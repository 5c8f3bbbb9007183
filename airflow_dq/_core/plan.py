"""A suite compiled for one run. The engine knows these few shapes, and no rule kinds."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from typing import Union

from airflow_dq._core.wire import record

Scalar = Union[bool, int, Decimal, str, date, datetime]


@record
@dataclass(frozen=True)
class Present:
    """Any value passes, so only NULL can fail."""


@record
@dataclass(frozen=True)
class Bounds:
    """A number, date or timestamp must stand in each relation, such as `{">=": 0}`."""

    limits: dict[str, Scalar]


@record
@dataclass(frozen=True)
class OneOf:
    values: list[Scalar]


@record
@dataclass(frozen=True)
class Pattern:
    """The text, or some part of it, must match this Java regular expression."""

    regex: str
    partial: bool


Test = Union[Present, Bounds, OneOf, Pattern]


@record
@dataclass(frozen=True)
class Values:
    """Tests each column's value. The engine supplies casts, NaN, NULL and arrays."""

    columns: list[str]
    test: Test
    nulls_fail: bool
    elements: bool
    one_suffices: bool = False


@record
@dataclass(frozen=True)
class Condition:
    sql: str
    nulls_fail: bool


@record
@dataclass(frozen=True)
class Ordering:
    sql: str
    direction: str


@record
@dataclass(frozen=True)
class Uniqueness:
    columns: list[str]
    nulls_fail: bool
    elements: bool
    keep_one: bool
    order_by: list[Ordering]


@record
@dataclass(frozen=True)
class Lookup:
    columns: list[str]
    nulls_fail: bool
    elements: bool
    reference: str
    reference_columns: list[str]


@record
@dataclass(frozen=True)
class Count:
    """The number of rows in scope must be inside these bounds."""

    least: int | None
    most: int | None


@record
@dataclass(frozen=True)
class Newest:
    """The column's newest value up to `latest` must not be before `earliest`."""

    column: str
    timezone: str
    earliest: datetime
    latest: datetime


Shape = Union[Values, Condition, Uniqueness, Lookup, Count, Newest]


@record
@dataclass(frozen=True)
class RulePlan:
    name: str
    kind: str
    shape: Shape
    problem: str  # what is wrong with a violating row or table, for messages
    action: str
    coverage: Fraction = Fraction(1)
    halt_above: Fraction | None = None
    filter: str | None = None
    filter_as_written: str | None = None
    description: str | None = None
    owner: str | None = None
    on_incident: str = "warn"
    definition: str = ""  # changes with what the rule counts, and not with what follows from that
    origin: str = ""  # "file:line: " where the suite came from a file

    @property
    def label(self) -> str:
        return f"{self.origin}rule '{self.name}'"

    @property
    def fragments(self) -> list[str]:
        """The user's SQL in this rule."""
        texts = [self.filter] if self.filter else []
        if isinstance(self.shape, Uniqueness):
            return texts + [term.sql for term in self.shape.order_by]
        return [*texts, self.shape.sql] if isinstance(self.shape, Condition) else texts

    @property
    def judges_table(self) -> bool:
        return isinstance(self.shape, (Count, Newest))


@record
@dataclass(frozen=True)
class Plan:
    suite: str
    rules: list[RulePlan]
    now: datetime
    computed: dict[str, str] = field(default_factory=dict)
    key: list[str] = field(default_factory=list)
    max_records: int = 10
    max_dropped: Fraction | None = None
    on_empty: str = "warn"
    on_incident: str = "warn"
    dataset: str = ""

    @property
    def references(self) -> list[str]:
        return list(dict.fromkeys(r.shape.reference for r in self.rules if isinstance(r.shape, Lookup)))
