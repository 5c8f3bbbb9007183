"""Apache Spark behind a Spark Connect server."""

from __future__ import annotations

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from airflow_dq._engine.backends.spark import Backend, applied

_COLUMNAR = re.compile(r"(?i)Relation .*\] (?:parquet|orc), Statistics\(sizeInBytes=([\d.]+) (\w)")


class ConnectBackend(Backend):
    name = "Spark Connect"
    sees_same_files = False
    has_driver = False
    file_name = "_metadata.file_path"  # Unity Catalog refuses the function
    max_nesting = 25  # a type travels as nested messages, and protobuf takes 100 levels of those

    def runs_here(self, spark: SparkSession) -> bool:
        return self.sees_same_files

    @contextmanager
    def session_with(self, spark: SparkSession, settings: dict[str, str]) -> Iterator[SparkSession]:
        with applied(spark, settings):
            yield spark

    def table_with(self, spark: SparkSession, name: str, options: dict[str, str]) -> DataFrame:
        # The server resolves a name once for each query, and would give all its mentions the options of the first.
        rows, view = super().table_with(spark, name, options), f"dq_{uuid.uuid4().hex}"
        if not options:
            return rows
        rows.createTempView(view)
        return spark.table(view)

    def expr(self, text: str) -> Any:
        from pyspark.sql.connect import functions

        return functions.expr(text)

    def observation(self) -> Any:
        from pyspark.sql.connect.observation import Observation

        return Observation()

    def columnar_bytes(self, frame: DataFrame) -> float:
        # Connect gives a plan only as text. If that is not understood, the check is as exact, and slower.
        explained = frame.sparkSession.sql("EXPLAIN COST SELECT * FROM {rows}", rows=frame.where("TRUE"))
        *steps, source = explained.collect()[0][0].split("\n\n")[0].splitlines()[1:] or [""]
        found = _COLUMNAR.search(source)
        if not found or not all(re.match(r"[ +-]*(Project|Filter) ", step) for step in steps):
            return 0
        return float(found[1]) * (1 << 10 * "BKMGTPE".index(found[2]))
