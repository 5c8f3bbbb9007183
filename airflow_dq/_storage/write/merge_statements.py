"""The MERGE statements by which a Delta or Iceberg table changes rows in one commit."""

from __future__ import annotations

from dataclasses import dataclass

from pyspark.sql import DataFrame

from airflow_dq._core import sql
from airflow_dq._engine import backends
from airflow_dq._engine.bind.columns import PLAIN
from airflow_dq._storage import matching
from airflow_dq._storage.write.winners import DELETES

_SLOTS = 1024


@dataclass(frozen=True)
class Merge:
    """The table is called __dq_old, and the source __dq_new."""

    source: DataFrame
    on: str
    clauses: str


def upsert(changes: DataFrame, key: list[str]) -> Merge:
    """The table's other columns keep their values in a row that is updated."""
    names = [sql.name(name) for name in changes.columns if name != DELETES]
    return Merge(
        changes,
        " AND ".join(f"__dq_old.{name} = __dq_new.{name}" for name in map(sql.name, key)),
        f"WHEN MATCHED AND __dq_new.{DELETES} THEN DELETE "
        f"WHEN MATCHED THEN UPDATE SET {', '.join(f'{name} = __dq_new.{name}' for name in names)} "
        f"WHEN NOT MATCHED AND NOT __dq_new.{DELETES} THEN {_insert(names)}",
    )


def append(rows: DataFrame) -> Merge:
    return Merge(rows, "FALSE", f"WHEN NOT MATCHED THEN {_insert(list(map(sql.name, rows.columns)))}")


def replace_where(rows: DataFrame, condition: str) -> Merge:
    """Delete the rows that meet the condition, and insert the new ones, which have all the table's columns.

    WHEN NOT MATCHED BY SOURCE would say that directly, but rewrites the whole table. So each old row hashes to
    a slot, and the source has one marker for each slot. Many slots spread the join over many tasks.
    """
    hashable = [sql.name(column.name) for column in rows.schema if isinstance(column.dataType, PLAIN)]
    slot = f"pmod(xxhash64({', '.join(hashable) or '0'}), {_SLOTS})"
    return _replace(rows, condition, slot, rows.sparkSession.range(_SLOTS, numPartitions=1), f"-1 - {slot}")


def replace_equals(rows: DataFrame, old: DataFrame, condition: str) -> Merge:
    """Delete every row that equals one of `old`, all of which meet the condition, and insert the new ones."""
    hashes = old.selectExpr(f"{matching.row_hash(old)} AS id").distinct()
    return _replace(rows, condition, matching.row_hash(old), hashes, "CAST(NULL AS BIGINT)")


def _replace(rows: DataFrame, condition: str, slot: str, slots: DataFrame, no_slot: str) -> Merge:
    """Delete the rows whose `slot` is an id in `slots`."""
    # Under these names, the condition's columns can only be the table's.
    renamed = {f"__dq_{number}": sql.name(name) for number, name in enumerate(rows.columns)}
    new = (f"{old} AS {name}" for name, old in renamed.items())
    nulls = (backends.expr(slots, "NULL").cast(c.dataType).alias(name) for name, c in zip(renamed, rows.schema))
    markers = slots.selectExpr("id AS __dq_slot", "FALSE AS __dq_is_row").select("*", *nulls)
    return Merge(
        rows.selectExpr(f"{no_slot} AS __dq_slot", "TRUE AS __dq_is_row", *new).union(markers),
        f"({condition}) AND __dq_slot = {slot}",
        "WHEN MATCHED THEN DELETE WHEN NOT MATCHED AND __dq_is_row "
        f"THEN INSERT ({', '.join(renamed.values())}) VALUES ({', '.join(renamed)})",
    )


def _insert(names: list[str]) -> str:
    return f"INSERT ({', '.join(names)}) VALUES ({', '.join(f'__dq_new.{name}' for name in names)})"
