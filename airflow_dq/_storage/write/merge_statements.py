"""The MERGE statements by which a Delta or Iceberg table changes rows in one commit."""

from __future__ import annotations

import uuid

from pyspark.sql import DataFrame

from airflow_dq._core import sql
from airflow_dq._engine.bind.columns import PLAIN
from airflow_dq._storage.columns import casts
from airflow_dq._storage.write.staging import StagingFolder
from airflow_dq._storage.write.winners import DELETES

_SLOTS = 1024


def upsert(table: str, changes: DataFrame, key: list[str], staging: StagingFolder) -> None:
    """The table's other columns keep their values in a row that is updated."""
    names = [sql.name(name) for name in changes.columns if name != DELETES]
    _run(
        table,
        staging.while_permitted(changes),
        f"ON {' AND '.join(f'__dq_old.{name} = __dq_new.{name}' for name in map(sql.name, key))} "
        f"WHEN MATCHED AND __dq_new.{DELETES} THEN DELETE "
        f"WHEN MATCHED THEN UPDATE SET {', '.join(f'{name} = __dq_new.{name}' for name in names)} "
        f"WHEN NOT MATCHED AND NOT __dq_new.{DELETES} "
        f"THEN INSERT ({', '.join(names)}) VALUES ({', '.join(f'__dq_new.{name}' for name in names)})",
    )


def replace_where(table: str, rows: DataFrame, condition: str, staging: StagingFolder) -> None:
    """Delete the rows that meet the condition, and insert the new ones, which have all the table's columns.

    WHEN NOT MATCHED BY SOURCE would say that directly, but rewrites the whole table. So each old row hashes to
    a slot, and the source has one marker for each slot. The new rows have negative slots, and match nothing.
    Many slots spread the join over many tasks.
    """
    hashable = [sql.name(column.name) for column in rows.schema if isinstance(column.dataType, PLAIN)]
    slot = f"pmod(xxhash64({', '.join(hashable) or '0'}), {_SLOTS})"
    # Under these names, the condition's columns can only be the table's.
    renamed = {f"__dq_{number}": sql.name(name) for number, name in enumerate(rows.columns)}
    new_rows = rows.selectExpr(f"-1 - {slot} AS __dq_slot", *(f"{old} AS {new}" for new, old in renamed.items()))
    nulls = (f"{casts.null(column.dataType)} AS {name}" for name, column in zip(renamed, rows.schema))
    markers = rows.sparkSession.range(_SLOTS, numPartitions=1).selectExpr("id AS __dq_slot", *nulls)
    _run(
        table,
        staging.while_permitted(new_rows.union(markers)),
        f"ON ({condition}) AND __dq_slot = {slot} "
        "WHEN MATCHED THEN DELETE "
        f"WHEN NOT MATCHED AND __dq_slot < 0 THEN INSERT ({', '.join(renamed.values())}) VALUES ({', '.join(renamed)})",
    )


def _run(table: str, source: DataFrame, clauses: str) -> None:
    spark, view = source.sparkSession, f"dq_{uuid.uuid4().hex}"
    source.createTempView(view)
    try:
        spark.sql(f"MERGE INTO {table} AS __dq_old USING {view} AS __dq_new {clauses}").collect()
    finally:
        spark.catalog.dropTempView(view)
