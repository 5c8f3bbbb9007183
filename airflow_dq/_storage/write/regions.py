"""Which rows of a table a batch wrote, where the rows do not say so themselves.

The modes that overwrite add no column to a table. So the ledger lists what each such write replaced, oldest first.
A batch owns the unmarked rows of its region, apart from those in a later region.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from pyspark.sql import types

from airflow_dq._core import sql
from airflow_dq._storage.write import partitions
from airflow_dq._storage.write.partitions import Key, PartitionField, SqlDialect

MAX_REMEMBERED = 100_000  # partitions


@dataclass(frozen=True)
class Region:
    """Some partitions, or the rows that meet a condition, or with neither the whole table."""

    batch: str
    fields: list[PartitionField] = field(default_factory=list)
    rows: dict[Key, int] = field(default_factory=dict)  # how many were written. Without fields, the key is ()
    where: str = ""

    @property
    def is_whole_table(self) -> bool:
        return not self.fields and not self.where

    def has_kind_of(self, other: Region) -> bool:
        """Whether their partitions are either the same or apart."""
        return (self.fields, self.where) == (other.fields, other.where)

    def without(self, other: Region) -> Region:
        if other.is_whole_table:
            return replace(self, rows={})
        if not self.has_kind_of(other):
            return self
        return replace(self, rows={key: count for key, count in self.rows.items() if key not in other.rows})

    def condition(self, schema: types.StructType, dialect: SqlDialect) -> str:
        if self.where and self.rows:
            return f"({self.where})"
        return partitions.condition(schema, self.fields, self.rows, dialect)

    def to_stored(self) -> dict[str, Any]:
        return {
            "batch": self.batch,
            "by": [[found.column, found.transform] for found in self.fields],
            "rows": [[*key, count] for key, count in self.rows.items()],
            "where": self.where,
        }

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Region:
        fields = [PartitionField(*found) for found in stored["by"]]
        return cls(stored["batch"], fields, {tuple(row[:-1]): row[-1] for row in stored["rows"]}, stored["where"])


def in_table(stored: list[dict[str, Any]], schema: types.StructType) -> list[Region]:
    """Those whose columns the table still has."""
    regions = map(Region.from_stored, stored)
    return [region for region in regions if all(found.column in schema.names for found in region.fields)]


def after(stored: list[dict[str, Any]], batch: str, replaced: Region | None, is_marked: bool) -> list[dict[str, Any]]:
    """The regions once a run of the batch has committed. Marked rows need none of their own."""
    regions = [region for region in map(Region.from_stored, stored) if region.batch != batch]
    if replaced:
        regions = [region.without(replaced) for region in regions]
        if not is_marked:
            regions.append(replace(replaced, rows={key: count for key, count in replaced.rows.items() if count}))
    kept, size = [], 0
    for region in reversed(regions):
        size += len(region.rows)
        if region.rows and size <= MAX_REMEMBERED:
            kept.append(region.to_stored())
    return kept[::-1]


def owned(regions: list[Region], batch: str) -> tuple[Region | None, list[Region]]:
    """The batch's region, and the later ones that may lie inside it."""
    for position, region in enumerate(regions):
        if region.batch == batch:
            return region, [later for later in regions[position + 1 :] if not later.has_kind_of(region)]
    return None, []


def is_not(condition: str) -> str:
    """TRUE where the condition is FALSE or NULL, in the SQL of Spark and of PostgreSQL."""
    return f"NOT coalesce({condition}, FALSE)"


def any_of(regions: list[Region], schema: types.StructType, dialect: SqlDialect) -> str:
    return sql.any_of(region.condition(schema, dialect) for region in regions)
