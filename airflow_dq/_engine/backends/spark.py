"""Apache Spark in a classic session. The other backends state only how they differ from it."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyspark.sql import DataFrame, Observation, SparkSession, functions

from airflow_dq._core import sql, tokens
from airflow_dq._core.errors import JobError
from airflow_dq._engine.backends import failures
from airflow_dq._engine.backends.dialects import Dialect, TunedDialect
from airflow_dq._engine.backends.features import Feature
from airflow_dq._engine.backends.file_io import FileIO

MAX_FUSED_LENGTH = 4000  # a character of SQL becomes under two bytes of code
ROW_IN_TASK = f"(monotonically_increasing_id() & {2**33 - 1})"


@contextmanager
def applied(spark: SparkSession, settings: dict[str, str]) -> Iterator[SparkSession]:
    before = {name: spark.conf.get(name, None) for name in settings}
    try:
        for name, value in settings.items():
            spark.conf.set(name, value)
        yield spark
    finally:
        for name, old in before.items():
            spark.conf.unset(name) if old is None else spark.conf.set(name, old)


class Backend:
    name = "Apache Spark"
    dialect: Dialect = TunedDialect()
    portable_dialect: Dialect = Dialect()  # for SQL that is stored, such as a table's constraints
    file_io = FileIO()
    missing_features = frozenset({Feature.ANY_DELTA_COLUMN_NAME, Feature.ICEBERG_FOLDER_OF_CATALOG})
    sees_same_files = True  # whether a path that this process cannot see is missing for the engine too
    has_driver = True  # whether the driver's JVM is in reach of this process
    can_cache = True
    file_name = "input_file_name()"  # SQL for the file that a row is read from
    max_nesting: int | None = None  # of a column's type
    is_vectorized = False  # whether it evaluates a condition for a whole batch of rows at once

    def supports(self, feature: Feature) -> bool:
        return feature not in self.missing_features

    def require(self, feature: Feature, detail: str = "") -> None:
        """Refuse by name what this engine cannot do. `detail` is a clause that follows the feature's name."""
        if not self.supports(feature):
            what = f"{feature.value}, {detail}" if detail else feature.value
            raise JobError(f"{self.name} lacks {what}. Run this on Apache Spark.")

    def runs_here(self, spark: SparkSession) -> bool:
        """Whether all its executors see this process's disks."""
        return bool(re.fullmatch(r"local(\[.*)?", spark.sparkContext.master or ""))

    @contextmanager
    def session_with(self, spark: SparkSession, settings: dict[str, str]) -> Iterator[SparkSession]:
        """A copy of the session, so that the settings do not reach a caller's other threads."""
        copy = type(spark)(spark.sparkContext, spark._jsparkSession.cloneSession())
        with applied(copy, settings):
            yield copy

    def setting(self, spark: SparkSession, name: str) -> str | None:
        """None if it is not set. Databricks offers only some, and refuses even to tell the others."""
        try:
            return spark.conf.get(name, None)
        except failures.SPARK_ERRORS as error:
            if "CONFIG_NOT_AVAILABLE" not in str(error):
                raise
            return None

    def default_table_format(self, spark: SparkSession) -> str:
        return "delta" if self.setting(spark, "spark.sql.sources.default") == "delta" else "parquet"  # as on Databricks

    def refresh(self, spark: SparkSession, table: str) -> None:
        """Forget what the session has cached of a table."""
        spark.sql(f"REFRESH TABLE {table}").collect()

    def delta_table_name(self, spark: SparkSession, uri: str) -> str:
        """A name by which SQL statements can alter the Delta table at this URI."""
        return f"delta.{sql.name(uri)}"

    def nullable(self, rows: DataFrame) -> DataFrame:
        """The rows, such that files and tables which are made from them allow NULL in every column."""
        return rows

    def for_replacing(self, rows: DataFrame, table: DataFrame) -> DataFrame:
        """Rows with a Delta table's columns, such that they can replace some of its rows."""
        return rows

    def for_new_columns(self, rows: DataFrame, names: list[str]) -> DataFrame:
        """The rows, such that a table which gets these columns from them allows NULL there."""
        return rows

    def only_if_true(self, condition: str) -> str:
        """The condition for a filter or for replaceWhere, such that it takes only the rows for which it is TRUE."""
        return condition

    def table_with(self, spark: SparkSession, name: str, options: dict[str, str]) -> DataFrame:
        """A table that is read with these options."""
        return spark.read.options(**options).table(name)

    def iceberg_table_name(self, spark: SparkSession, uri: str) -> str | None:
        """A name for the Iceberg table at this URI, which need not exist. None if the engine writes it by path.

        Spark creates and alters an Iceberg table only in a catalog, so the session gets one for the folder above.
        """
        parent, _, folder = uri.rpartition("/")
        catalog = f"dq_{hashlib.sha256(parent.encode()).hexdigest()[:16]}"
        settings = {".type": "hadoop", ".warehouse": f"{parent}/", ".cache-enabled": "false"}
        for suffix, value in {**settings, "": "org.apache.iceberg.spark.SparkCatalog"}.items():
            spark.conf.set(f"spark.sql.catalog.{catalog}{suffix}", value)
        return f"{catalog}.{sql.name(folder)}"

    def constraint_obstacle(self, spark: SparkSession, condition: str) -> str | None:
        """Why this engine cannot store the condition as a CHECK constraint, or None if it can.

        Delta cuts a constraint into tokens by a grammar of its own, and stores them with spaces between.
        """
        for siblings, position, _ in tokens.walk(tokens.read(condition)):
            token, following = siblings[position], tokens.at(siblings, position + 1)
            if token.key == "->":
                return "Delta cannot check an array's elements in a constraint"
            operator = token.key if following.spaced else token.key + following.key
            if token.key == "::" or operator in ("<<", ">>", "=>"):
                return f"Delta cannot read {'::' if token.key == '::' else operator} in a constraint"
            if _is_cut_by_delta(token):
                return f"Delta would misread {token.text} in a constraint"
        return None

    def expr(self, text: str) -> Any:
        return functions.expr(text)

    def observation(self) -> Any:
        return Observation()

    def compilable(self, condition: str, beside: str = "") -> str:
        """The condition, such that the JVM compiles it and the SQL `beside` it, however long they are.

        Spark fuses a stage into one method, and the JVM never compiles one of over 8,000 bytes. A lambda
        cannot be fused, so with one Spark generates many small methods instead.
        """
        if len(condition) + len(beside) <= MAX_FUSED_LENGTH:
            return condition
        return f"({condition} AND exists(array(TRUE), __dq_true -> __dq_true))"

    def for_lambdas(self, frame: DataFrame) -> DataFrame:
        """The frame, such that a condition on it may hold a lambda."""
        return frame

    def pruned(self, frame: DataFrame, text: str) -> DataFrame:
        """The frame, such that a query reads no column that this SQL does not name."""
        return frame

    def sample_rank(self, all_rows_are_flagged: bool) -> str:
        """SQL for a number that grows with each flagged row of a task. Rows with a low one are sampled."""
        # The row number counts up only where it is evaluated. Later tasks count faster, so that thousands
        # of them add few samples.
        return f"({ROW_IN_TASK} * (1 + spark_partition_id() DIV 8))"

    def columnar_bytes(self, frame: DataFrame) -> float:
        """The size of the Parquet or ORC files from which the rows come straight, or else 0."""
        step = frame._jdf.queryExecution().optimizedPlan()
        while step.nodeName() in ("Project", "Filter"):
            step = step.child()
        if step.nodeName() != "LogicalRelation":
            return 0
        relation = step.relation()
        is_files = relation.getClass().getSimpleName() == "HadoopFsRelation"
        is_columnar = is_files and relation.fileFormat().toString().lower() in ("parquet", "orc")
        return relation.sizeInBytes() if is_columnar else 0


def _is_cut_by_delta(token: tokens.Token) -> bool:
    """Its grammar has no float literal, no raw string, and no doubled quote inside a string."""
    if token.kind == "number":
        return token.text[-1] in "fF"
    if token.kind != "string":
        return False
    quote, without_escapes = token.text[0], re.sub(r"(?s)\\.", "", token.text[1:-1])
    return quote in "rR" or quote in without_escapes
