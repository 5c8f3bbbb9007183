"""The limit on how deeply a column's structs, arrays and maps may be nested."""

from __future__ import annotations

from pyspark.sql import types

from airflow_dq._core.errors import JobError
from airflow_dq._storage.environment import SparkEnvironment

MAX_DEPTH = 100


def require_within_limit(env: SparkEnvironment, schema: types.StructType, source: str) -> None:
    limit = env.backend.max_nesting or MAX_DEPTH
    for column in schema:
        if _depth(column.dataType) > limit:
            raise JobError(
                f"{source}: {column.name} is nested over {limit} deep, which is the limit on {env.backend.name}. "
                + (
                    "Run this on Apache Spark through spark-submit, or flatten it."
                    if limit < MAX_DEPTH
                    else "Flatten it."
                )
            )


def _depth(kind: types.DataType) -> int:
    if isinstance(kind, types.StructType):
        return 1 + max((_depth(field.dataType) for field in kind), default=0)
    if isinstance(kind, types.MapType):
        return 1 + max(_depth(kind.keyType), _depth(kind.valueType))
    return 1 + _depth(kind.elementType) if isinstance(kind, types.ArrayType) else 0
