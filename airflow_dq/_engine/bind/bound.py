"""Rules bound to the data's real columns: SQL that is ready to run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from airflow_dq._core import sql
from airflow_dq._core.plan import Plan, RepairPlan, RulePlan
from airflow_dq._core.shapes import Ordering
from airflow_dq._engine.backends.dialects import Dialect
from airflow_dq._engine.bind import equality
from airflow_dq._engine.bind.columns import Value
from airflow_dq._engine.bind.dataset import Dataset
from airflow_dq._engine.bind.key_types import Key
from airflow_dq._engine.bind.table import Table
from airflow_dq._engine.tables.base import TableCheck


@dataclass(frozen=True)
class BoundRule:
    plan: RulePlan
    scope: str | None  # the rule's filter
    per: list[Value]

    @property
    def name(self) -> str:
        return self.plan.name

    @property
    def group(self) -> str:
        """SQL for text that identifies a row's group."""
        return equality.group_id(self.per)


@dataclass(frozen=True)
class BoundRowRule(BoundRule):
    dialect: Dialect
    values: list[Value]  # the columns that it checks
    test: str  # TRUE for a row in scope that is bad by itself, whatever the other rows are

    @property
    def violation(self) -> str:
        # The filter comes first, so that the test cannot throw on a row outside it.
        return sql.first_that_applies({self.scope: self.test}, otherwise="FALSE") if self.scope else self.test


@dataclass(frozen=True)
class BoundCondition(BoundRowRule):
    """A row rule that is the user's own SQL."""

    unconvertible: str | None  # TRUE where it cannot read a value


@dataclass(frozen=True)
class BoundKeyRule(BoundRowRule):
    """A row rule that also compares the row's key with those of other rows."""

    key: Key
    order_by: list[Ordering]  # which copy of a key is kept
    suspect_hashes: list[int] | None = None  # of the keys that may be at fault; None makes every row a suspect
    hot_hashes: list[int] = field(default_factory=list)  # of the few keys with very many copies
    digest: int | None = None  # of all the keys among which the suspects were found
    is_aside: bool = False  # whether all suspects lie in the staged files that were put aside


@dataclass(frozen=True)
class BoundTableRule(BoundRule):
    check: TableCheck

    @property
    def group(self) -> str:
        return self.check.group or equality.group_id(self.per)


@dataclass(frozen=True)
class BoundRepair:
    """Its conditions are SQL on the suite's `data.frame`, and are never NULL."""

    plan: RepairPlan
    column: str  # as the source spells it
    changed: str
    failed: str | None  # whether a cast got a value and gave NULL. None if the repair has nothing that could
    values: list[Value]  # the columns that it reads, as they were


class Counts(NamedTuple):
    evaluated: int
    violations: int


@dataclass(frozen=True)
class BoundSuite:
    """A step that learns something about the data returns a copy that holds it, so later steps need not ask again."""

    plan: Plan
    data: Dataset
    key: list[Value]  # the columns that identify a row in its record
    row_rules: list[BoundRowRule]  # without the key rules
    key_rules: list[BoundKeyRule]
    table_rules: list[BoundTableRule]
    user_sql: list[tuple[str, str]]  # (whose it is, its SQL), to find the one that throws
    references: Mapping[str, Table]
    readings: Mapping[str, list[str]]  # how each piece of the user's SQL reads a text file's columns
    group_counts: Mapping[str, Mapping[str, Counts]] = field(default_factory=dict)  # by rule and group
    repairs: list[BoundRepair] = field(default_factory=list)
