"""Refuses rows that lack a value which a PostgreSQL table demands. Its own refusal would come only in the commit."""

from __future__ import annotations

from pyspark.sql import DataFrame

from airflow_dq._core import sql
from airflow_dq._engine.bind.columns import Names
from airflow_dq._storage.postgres import Database, quote_text
from airflow_dq._storage.write import column_types
from airflow_dq._storage.write.batches import Write

_BEFORE_EACH_INSERTED_ROW = 7  # bits of pg_trigger.tgtype
# Such a trigger may fill in any column.
FILLING_TRIGGERS = (
    "SELECT FROM pg_trigger WHERE tgrelid = {table} "
    f"AND tgtype & {_BEFORE_EACH_INSERTED_ROW} = {_BEFORE_EACH_INSERTED_ROW}"
)


def refuse_nulls(database: Database, write: Write, rows: DataFrame) -> None:
    table = f"{quote_text(database.table)}::regclass"
    triggers = FILLING_TRIGGERS.format(table=table)
    required = database.query(
        "SELECT attname::text, atthasdef OR attidentity <> '' OR typdefault IS NOT NULL AS is_filled "
        "FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid "
        f"WHERE attrelid = {table} AND attnum > 0 AND attnotnull AND NOT attisdropped AND NOT EXISTS ({triggers})"
    )
    ours, demands = Names(rows.schema), {}
    for name, is_filled in required.collect():
        if found := ours.get(name):
            demands[f"NOT NULL on {name}"] = f"{sql.name(found.name)} IS NOT NULL"
        elif not is_filled and not write.merge:  # a merge may only update
            demands[f"NOT NULL on {name}"] = "FALSE"
    column_types.refuse_rejected_rows(rows, write, demands)
