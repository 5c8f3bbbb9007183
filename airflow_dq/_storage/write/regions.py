"""Which rows of a table a batch wrote, where the rows do not say so themselves.

The modes that overwrite add no column to a table. So the ledger has a record of what each such write replaced.
A batch owns the unmarked rows of its region, apart from those in a later region.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from pyspark.sql import types

from airflow_dq._core import sql
from airflow_dq._engine.bind.columns import Names
from airflow_dq._engine.bind.table import Table
from airflow_dq._storage.ledger.loads import Loads
from airflow_dq._storage.write import partitions
from airflow_dq._storage.write.partitions import Key, PartitionField, SqlDialect


@dataclass(frozen=True)
class Region:
    """Some partitions, or the rows that meet a condition, or with neither the whole table."""

    batch: str
    fields: list[PartitionField] = field(default_factory=list)
    rows: dict[Key, int] = field(default_factory=dict)  # how many were written. Without fields, the key is ()
    where: str = ""
    folders: list[str] | None = None  # of a folder's partitions, those that had files

    @property
    def is_whole_table(self) -> bool:
        return not self.fields and not self.where

    def has_kind_of(self, other: Region) -> bool:
        """Whether their partitions are either the same or apart."""
        return (self.fields, self.where) == (other.fields, other.where)

    def fits(self, schema: types.StructType) -> bool:
        """Whether the table still has its columns."""
        return all(found.column in schema.names for found in self.fields)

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
            "folders": self.folders,
        }

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Region:
        fields = [PartitionField(*found) for found in stored["by"]]
        rows = {tuple(row[:-1]): row[-1] for row in stored["rows"]}
        return cls(stored["batch"], fields, rows, stored["where"], stored.get("folders"))


def owned(loads: Loads, batch_hash: str, schema: types.StructType) -> tuple[Region | None, list[Region]]:
    """What is left of the batch's region, and the later ones that may lie inside it."""
    load = loads.load(batch_hash)
    if load is None or load.region is None:
        return None, []
    own, *later = map(Region.from_stored, loads.overwrites(load.region))
    if not own.fits(schema):
        return None, []
    own = replace(own, rows={key: count for key, count in own.rows.items() if count})
    for region in later:
        own = own.without(region)
    return own, [region for region in later if region.fits(schema) and not region.has_kind_of(own)]


def is_not(condition: str) -> str:
    """TRUE where the condition is FALSE or NULL, in the SQL of Spark and of PostgreSQL."""
    return f"NOT coalesce({condition}, FALSE)"


def any_of(regions: list[Region], schema: types.StructType, dialect: SqlDialect) -> str:
    return sql.any_of(region.condition(schema, dialect) for region in regions)


def of_source_rows(region: Region, rows: Table, target: Table | None) -> str | None:
    """SQL for those of these rows that would lie in the region, although they lack the target's types."""
    ours, theirs = Names(rows.frame.schema), Names(target.frame.schema if target else types.StructType())
    values, fields = {}, []
    for found in region.fields:
        column, stored = ours.get(found.column), theirs.get(found.column)
        if column is None:
            return None
        # A folder's name does not tell its column's type.
        is_guessed = region.folders is not None
        kind = stored.dataType if stored and not is_guessed else rows.declared.get(column.name, column.dataType)
        values[found.column] = partitions.as_type(column, kind, rows.text_format)
        fields.append(types.StructField(found.column, kind))
    return region.condition(types.StructType(fields), _Converted(values)) if region.rows else None


class _Converted(SqlDialect):
    """Names a source's columns in the target's types."""

    def __init__(self, values: dict[str, str]) -> None:
        self._values = values

    def name(self, identifier: str) -> str:
        return f"({self._values[identifier]})"

    def value(self, text: str, kind: types.DataType) -> str:
        literal = super().value(text, kind)
        return f"TRY_{literal}" if literal.startswith("CAST") else literal
