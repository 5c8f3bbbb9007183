"""What travels of an audit, in which the user's own job writes to a staging of the table."""

from __future__ import annotations

from dataclasses import dataclass, field
from fractions import Fraction

from airflow_dq._core.wire import serializable


@serializable
@dataclass(frozen=True)
class Audit:
    staging: str  # its name in the table's ledger
    judges_table: bool  # or else only the rows that the job added or changed
    max_deleted: Fraction  # the share of its rows that the table may lose


@serializable
@dataclass(frozen=True)
class Audited:
    """Which change a check has judged. Commits are named as in `commits.Position`."""

    id: str  # of this very state of this very staging
    head: str  # the staging's last commit. Empty if the job's work was published before, and is judged again
    batch: str
    earlier: str  # the `id` that the batch had published by then, if any
    seen: str  # the table's newest commit by then
    staging: str  # the name by which people query it
    until: str  # the time at which it expires
    is_empty: bool = False  # whether the job has changed no row
    rows_before: int = 0  # in the table. They are counted only if the job removed some
    rows_removed: int = 0  # an updated row counts too
    rows_lost: int = 0  # how many fewer the table would have
    max_deleted: Fraction = Fraction(1)
    against_target: dict[str, int] = field(default_factory=dict)  # violations of the rules with that reference

    @property
    def deletes_too_many(self) -> bool:
        return self.rows_lost > self.max_deleted * self.rows_before


@serializable
@dataclass(frozen=True)
class StagingName:
    table: str  # by which a job reads and writes it
    branch: str  # empty unless it is one
