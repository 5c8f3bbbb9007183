"""The numbers that a check finds, before anything is decided about them."""

from __future__ import annotations

from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from airflow_dq._core.audits import Audited
from airflow_dq._core.profile import BatchProfile
from airflow_dq._core.report import Record, Segment
from airflow_dq._core.slices import Increment, Slice
from airflow_dq._core.wire import serializable

# The rules whose violating rows are dropped, each with the share of violations that it tolerates.
# A rule with `per` drops nothing in a group that stays within that share.
Drops = dict[str, Fraction]


@serializable
@dataclass(frozen=True)
class GroupMeasurement:
    key: dict[str, Any]
    evaluated: int
    violations: int
    observed: int | float | str | None = None
    finding: str = ""


@serializable
@dataclass(frozen=True)
class GroupSize:
    """How many groups have exactly these counts."""

    evaluated: int
    violations: int
    groups: int


@serializable
@dataclass(frozen=True)
class Groups:
    """The groups of a rule with `per`. Only the worst are listed with their keys."""

    total: int
    violating: list[GroupSize]
    worst: list[GroupMeasurement]  # the worst first
    rows: dict[str, int] | None = None  # by each group's id, if they are few. It does not leave the job


@serializable
@dataclass(frozen=True)
class GroupRows:
    """Which groups had rows, so that the history can miss one. It is stored, so fields are only added."""

    rows: dict[str, int]  # by a digest of the key
    keys: dict[str, dict[str, Any]]  # only in a suite with `watch`, whose history holds row values anyway


@serializable
@dataclass(frozen=True)
class RuleMeasurement:
    """A whole-table rule has one violation or none, and a `finding` such as "the sum is 12"."""

    evaluated: int
    violations: int
    records: list[Record] = field(default_factory=list)
    groups: Groups | None = None
    observed: int | float | str | None = None
    finding: str = ""
    hint: str = ""  # a likely cause of the violations, such as dates in another format
    segments: list[Segment] = field(default_factory=list)
    magnitude: list[int] | None = None  # in place of an `observed` that is private


@serializable
@dataclass(frozen=True)
class RepairMeasurement:
    rows_changed: int = 0
    failed_casts: int = 0  # the rows in which a cast got a value and gave NULL
    records: list[Record] = field(default_factory=list)  # of those


@serializable
@dataclass(frozen=True)
class Fingerprints:
    """By these a publish can tell that it writes the very rows that were measured."""

    rows: int
    columns: str
    references: dict[str, str]  # by the name of the rule that looks them up


@serializable
@dataclass(frozen=True)
class Measurements:
    rows: int
    rows_dropped: int  # each counted once, however many of the dropping rules it breaks
    rules: dict[str, RuleMeasurement]
    fingerprints: Fingerprints | None = None
    table_folder: str | None = None  # where a source that is a catalog's table keeps its files, for lineage
    profile: BatchProfile | None = None
    group_rows: dict[str, GroupRows] = field(default_factory=dict)  # by `RulePlan.grouping`
    rows_dropped_if_approved: int | None = None  # where that was asked for, and differs from `rows_dropped`
    slice: Slice | None = None  # that a check without a target judged
    increment: Increment | None = None  # that a gate's check judged
    staging: str = ""  # the folder in which it has left its rows for the publish
    audited: Audited | None = None
    orphans: dict[str, int] = field(default_factory=dict)  # by rule, published rows whose parent this load removes
    repairs: dict[str, RepairMeasurement] = field(default_factory=dict)  # by `RepairPlan.column`
    hidden: list[str] = field(default_factory=list)  # the source's columns that computed ones hide from the rules
