"""Sail, an engine in Rust that speaks Spark Connect."""

from __future__ import annotations

import os
import re
import uuid

from pyspark.sql import DataFrame, SparkSession, types

from airflow_dq._core import sql, tokens
from airflow_dq._engine.backends import failures
from airflow_dq._engine.backends.connect import ConnectBackend
from airflow_dq._engine.backends.features import Feature
from airflow_dq._engine.backends.file_io import all_nullable, replace_columns
from airflow_dq._engine.backends.sail_file_io import SailFileIO
from airflow_dq._engine.backends.sail_sql import SailDialect, TunedSailDialect
from airflow_dq._engine.backends.spark import ROW_IN_TASK, Backend

_NESTED = (types.StructType, types.ArrayType, types.MapType)


class SailBackend(ConnectBackend):
    name = "Sail"
    dialect = TunedSailDialect()
    portable_dialect = SailDialect()
    file_io = SailFileIO()
    missing_features = frozenset(
        {
            Feature.ORC,
            Feature.JDBC,
            Feature.AVRO_WRITER,
            Feature.UNREAD_FIELDS,
            Feature.PERSISTENT_CATALOG,
            Feature.PARTITIONS_OF_SELECTED_FILES,
            Feature.FILES_BY_TIME,
            Feature.READER_SETTINGS,
            Feature.CHANGE_FEED,
            Feature.SNAPSHOT_OPTIONS,
            Feature.INT96_TIMESTAMPS,
            Feature.OTHER_ENCODINGS,
            Feature.CSV_LEADING_SPACES,
            Feature.JSON_READER_OPTIONS,
            Feature.IRREGULAR_JSON,
            Feature.ARROW_TYPES_BY_SCHEMA,
            Feature.CONFLICT_OF_CREATORS,
            Feature.STAGINGS,
            Feature.DELTA_TRANSACTIONS,
            Feature.DESCRIBE_DETAIL,
            Feature.DROP_CONSTRAINT,
            Feature.ROWS_OF_COMMITS,
            Feature.DELTA_ADD_COLUMNS,
            Feature.ANY_DELTA_PARTITION_VALUE,
            Feature.UNESCAPED_DELTA_FOLDERS,
        }
    )
    sees_same_files = True
    can_cache = False
    is_vectorized = True
    table_with = Backend.table_with

    def delta_table_name(self, spark: SparkSession, uri: str) -> str:
        """Sail alters only the tables of its catalog. The entry made here ends with the session."""
        name = f"dq_{uuid.uuid4().hex}"
        spark.sql(f"CREATE TABLE {name} USING delta LOCATION {sql.text(uri)}").collect()
        return name

    def nullable(self, rows: DataFrame) -> DataFrame:
        relaxed = {column.name: all_nullable(column.dataType) for column in rows.schema}
        return self.for_new_columns(self._with_types(rows, relaxed), rows.columns)

    def for_replacing(self, rows: DataFrame, table: DataFrame) -> DataFrame:
        """Sail joins the new rows to the old ones only if lists and maps have the same inner names and flags."""
        kinds = {column.name: column.dataType for column in table.schema}
        if set(rows.columns) != set(kinds) or not any(isinstance(kind, _NESTED) for kind in kinds.values()):
            return rows
        return table.limit(0).unionByName(self._with_types(rows, kinds))

    def _with_types(self, rows: DataFrame, kinds: dict[str, types.DataType]) -> DataFrame:
        changed = [field.name for field in rows.schema if _flags(field.dataType) != _flags(kinds[field.name])]
        if not changed:
            return rows
        columns = {name: self.expr(sql.name(name)) for name in rows.columns}
        columns.update({name: columns[name].cast(kinds[name]).alias(name) for name in changed})
        return rows.select(*columns.values())

    def for_new_columns(self, rows: DataFrame, names: list[str]) -> DataFrame:
        """Sail would make a constant's column NOT NULL, and could then not read the table's older rows."""
        never_null = {column.name for column in rows.schema if not column.nullable}.intersection(names)
        return replace_columns(rows, {name: f"IF(rand() < 2, {sql.name(name)}, NULL)" for name in never_null})

    def only_if_true(self, condition: str) -> str:
        """In a partition, and in replaceWhere, Sail may also take the rows for which the condition is NULL."""
        return f"({condition}) AND ({condition}) IS NOT NULL"

    def iceberg_table_name(self, spark: SparkSession, uri: str) -> str | None:
        return None

    def constraint_obstacle(self, spark: SparkSession, condition: str) -> str | None:
        """Sail stores a constraint without its backticks. One that it cannot read back would block every write."""
        for siblings, position, _ in tokens.walk(tokens.read(condition)):
            token = siblings[position]
            if token.key == "->":
                return "Sail cannot check an array's elements in a constraint"
            if token.kind == "quoted" and _needs_backticks(spark, token.identifier):
                return f"Sail cannot store a constraint on '{token.identifier}', a name that needs backticks"
        return None

    def compilable(self, condition: str, beside: str = "") -> str:
        return condition

    def for_lambdas(self, frame: DataFrame) -> DataFrame:
        """Sail fails on a filter with a lambda once it has moved it into a Parquet scan."""
        return frame.repartition(os.cpu_count() or 1)

    def pruned(self, frame: DataFrame, text: str) -> DataFrame:
        """Sail reads every column below monotonically_increasing_id()."""
        text = text.lower().replace("``", "`")
        return frame.selectExpr("1 AS __dq_one", *(sql.name(name) for name in frame.columns if name.lower() in text))

    def sample_rank(self, all_rows_are_flagged: bool) -> str:
        """Sail numbers every row, flagged or not, so later ones are sampled ever more rarely."""
        return ROW_IN_TASK if all_rows_are_flagged else f"(rand(1) * {ROW_IN_TASK} / 100)"


def _flags(kind: types.DataType) -> list[bool]:
    """Whether each part inside the type may be NULL."""
    if isinstance(kind, types.StructType):
        return [flag for field in kind for flag in (field.nullable, *_flags(field.dataType))]
    if isinstance(kind, types.ArrayType):
        return [kind.containsNull, *_flags(kind.elementType)]
    if isinstance(kind, types.MapType):
        return [kind.valueContainsNull, *_flags(kind.keyType), *_flags(kind.valueType)]
    return []


def _needs_backticks(spark: SparkSession, name: str) -> bool:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        return True
    # Only the engine knows its reserved words.
    try:
        return not spark.sql(f"SELECT {name} = 42 FROM (SELECT 42 AS {sql.name(name)})").collect()[0][0]
    except failures.SPARK_ERRORS:
        return True
