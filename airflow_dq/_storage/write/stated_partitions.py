"""The partitions that a write is told to replace, whatever rows it has."""

from __future__ import annotations

import itertools
import math

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError
from airflow_dq._engine.bind.columns import TEXT
from airflow_dq._engine.bind.conversions import TextFormat
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.write.batches import Write
from airflow_dq._storage.write.partitions import MAX_PARTITIONS, Key, PartitionField, as_type, count, resolve


def to_replace(env: SparkEnvironment, write: Write, rows: DataFrame, fields: list[PartitionField]) -> dict[Key, int]:
    """The number of new rows in each partition. Where the write states its partitions, they give the fields."""
    if not write.partitions:
        return count(rows, fields)
    fields = _fields(write, rows.schema)
    stated, in_batch = count(rows_of(env, write, rows.schema), fields), count(rows, fields)
    if not in_batch.keys() <= stated.keys():
        raise outside_error(write)
    return {key: in_batch.get(key, 0) for key in stated}


def _fields(write: Write, schema: types.StructType) -> list[PartitionField]:
    return [PartitionField(name) for name in resolve(list(write.partitions), schema)]


def rows_of(env: SparkEnvironment, write: Write, schema: types.StructType) -> DataFrame:
    """One row for each stated partition, in the schema's types."""
    names = resolve(list(write.partitions), schema)
    if math.prod(map(len, write.partitions.values())) > MAX_PARTITIONS:
        raise JobError(f"partitions states over {MAX_PARTITIONS:,} partitions, which is the limit.")
    stated = list(itertools.product(*write.partitions.values()))
    values = ", ".join(f"({', '.join(f'CAST({sql.literal(value)} AS STRING)' for value in row)})" for row in stated)
    texts = env.spark.sql(f"SELECT * FROM VALUES {values}").toDF(*names)
    typed = {name: as_type(texts.schema[name], schema[name].dataType, TextFormat()) for name in names}
    for name, value in typed.items():
        is_lost = f"({value}) IS NULL AND {sql.name(name)} IS NOT NULL"
        if not isinstance(schema[name].dataType, TEXT) and texts.where(is_lost).head():
            raise JobError(
                f"partitions: a value of {name} is not {schema[name].dataType.simpleString()}, as that column is. "
                "Write numbers with a point, and dates as 2026-03-01."
            )
    return texts.selectExpr(*(f"{value} AS {sql.name(name)}" for name, value in typed.items()))


def require_among(write: Write, columns: list[str]) -> None:
    for name in write.partitions:
        if name.lower() not in map(str.lower, columns):
            raise JobError(
                f"partitions names {name}, but {write.location} is partitioned by {', '.join(columns) or 'nothing'}. "
                "A folder can replace only whole partitions."
            )


def outside_error(write: Write) -> JobError:
    return JobError(
        f"Nothing was written: some kept rows are outside the stated partitions of {', '.join(write.partitions)}. "
        "Drop late rows with a rule, state their partitions too, or use mode merge."
    )
