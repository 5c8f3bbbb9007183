"""What the engine can execute. A rule of any kind compiles to one of five shapes.

Values and Condition judge each row by itself, Uniqueness and Lookup compare a row's key with other
rows, and WholeTable judges all rows together.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from typing import Any, ClassVar, Union

from airflow_dq._core.wire import serializable

Scalar = Union[bool, int, Decimal, str, date, datetime]
VALUE = "__dq_value"  # stands for the value in the SQL of `Holds`
DISTINCT_VALUES = "the column's distinct values"  # what several whole-table checks shuffle


@serializable
@dataclass(frozen=True)
class Present:
    """Any value passes, so only NULL can fail."""


@serializable
@dataclass(frozen=True)
class InRange:
    """A number, date or timestamp must stand in each relation, such as `{">=": 0}`."""

    limits: dict[str, Scalar]
    timezone: str = "UTC"  # of values that state none


@serializable
@dataclass(frozen=True)
class OneOf:
    values: list[Scalar]


@serializable
@dataclass(frozen=True)
class Pattern:
    """The text, or some part of it, must match this Java regular expression."""

    regex: str
    partial: bool
    forbidden: str | None = None  # a class of characters outside ASCII, of which the text may have none


@serializable
@dataclass(frozen=True)
class Not:
    test: OneOf | Pattern


@serializable
@dataclass(frozen=True)
class Length:
    limits: dict[str, int]


@serializable
@dataclass(frozen=True)
class Holds:
    """The value must convert to the type, if any, and then make the SQL TRUE."""

    type: str | None
    sql: str = "TRUE"


@serializable
@dataclass(frozen=True)
class Tolerance:
    amount: Decimal = Decimal(0)
    unit: str = "number"  # or share, or seconds


@serializable
@dataclass(frozen=True)
class Compared:
    """The first of two columns must stand in this relation to the second."""

    relation: str
    tolerance: Tolerance


Test = Union[Present, InRange, OneOf, Pattern, Not, Length, Holds, Compared]


@dataclass(frozen=True)
class Cost:
    """What a shape reads and shuffles in queries of its own, in words for `airflow-dq explain`."""

    scans: list[str]
    shuffles: list[str]


class Shape:
    """A shape says what it needs, so that code outside the engine never asks which shape it is."""

    judges: ClassVar[str] = "row"  # or "key", or "table"

    def column_names(self) -> list[str]:
        """The source's columns that it names outside SQL."""
        return []

    def expressions(self) -> list[str]:
        """The user's SQL that is evaluated for each of the source's rows."""
        return []

    def other_sql(self) -> dict[str, str]:
        """The user's other SQL, such as a whole query, by a label."""
        return {}

    def reference_names(self) -> list[str]:
        return []

    def tests_elements(self) -> bool:
        """Whether it tests the elements of arrays, which takes a lambda."""
        return False

    def cost(self) -> Cost | None:
        """None if the one scan that all rules share is enough."""
        return None


@dataclass(frozen=True)
class _OnKey(Shape):
    judges: ClassVar[str] = "key"

    columns: list[str]
    nulls_fail: bool
    elements: bool

    def column_names(self) -> list[str]:
        return self.columns

    def tests_elements(self) -> bool:
        return self.elements


@serializable
@dataclass(frozen=True)
class Values(Shape):
    """Tests each column's value. The engine supplies casts, NaN, NULL and arrays."""

    columns: list[str]
    test: Test
    nulls_fail: bool
    elements: bool
    one_suffices: bool = False

    def column_names(self) -> list[str]:
        return self.columns

    def expressions(self) -> list[str]:
        return [self.test.sql] if isinstance(self.test, Holds) else []

    def tests_elements(self) -> bool:
        return self.elements


@serializable
@dataclass(frozen=True)
class Condition(Shape):
    """The user's SQL must be TRUE for each row."""

    sql: str
    nulls_fail: bool

    def expressions(self) -> list[str]:
        return [self.sql]


@serializable
@dataclass(frozen=True)
class Ordering:
    sql: str
    direction: str


@serializable
@dataclass(frozen=True)
class Uniqueness(_OnKey):
    """No other row may have the same key."""

    keep_one: bool
    order_by: list[Ordering]

    def expressions(self) -> list[str]:
        return [term.sql for term in self.order_by]

    def cost(self) -> Cost:
        return Cost(["the source's key"], ["a hash for each block of up to 64 nearby keys"])


@serializable
@dataclass(frozen=True)
class Lookup(_OnKey):
    """The key must be in a reference, or must not."""

    reference: str
    reference_columns: list[str]
    wanted: bool = True  # whether a key must be found

    def reference_names(self) -> list[str]:
        return [self.reference]

    def cost(self) -> Cost:
        return Cost(["the source's key", f"the key of reference {self.reference}"], ["distinct keys of both"])


@serializable
@dataclass(frozen=True)
class Statistic:
    function: str
    column: str | None = None  # none counts rows
    quantile: Decimal | None = None

    @property
    def columns(self) -> list[str]:
        return [self.column] if self.column else []

    @property
    def shuffles(self) -> list[str]:
        return [DISTINCT_VALUES] if self.function in ("quantile", "distinct_count") else []


@serializable
@dataclass(frozen=True)
class WholeTable(Shape):
    """Runs the class in `_engine/tables` that has the name `check`, with these keyword arguments."""

    judges: ClassVar[str] = "table"

    check: str
    arguments: dict[str, Any]
    columns: list[str] = field(default_factory=list)
    references: list[str] = field(default_factory=list)
    sql: dict[str, str] = field(default_factory=dict)
    shuffles: list[str] = field(default_factory=list)  # one for each query of its own that scans the source

    def column_names(self) -> list[str]:
        return self.columns

    def other_sql(self) -> dict[str, str]:
        return self.sql

    def reference_names(self) -> list[str]:
        return self.references

    def cost(self) -> Cost | None:
        scans = ["the source" for _ in self.shuffles] + [f"reference {name}" for name in self.references]
        return Cost(scans, self.shuffles) if scans else None
