"""A Connect server with the limits of Databricks' serverless compute: few settings, no cache, and no REFRESH TABLE."""

from __future__ import annotations

from pyspark.sql import SparkSession

from airflow_dq._engine.backends import failures
from airflow_dq._engine.backends.connect import ConnectBackend
from airflow_dq._engine.backends.features import Feature
from airflow_dq._engine.backends.file_io import FileIO


def refuses_settings(spark: SparkSession) -> bool:
    try:
        spark.conf.get("spark.sql.parser.escapedStringLiterals")
    except failures.SPARK_ERRORS:
        return True
    return False


class _FileIO(FileIO):
    def enable_charsets(self, spark: SparkSession) -> None:
        """The reader names the encodings that it takes."""


class ServerlessBackend(ConnectBackend):
    name = "Serverless compute"
    file_io = _FileIO()
    can_cache = False
    missing_features = ConnectBackend.missing_features | {
        Feature.SETTINGS,
        # Only settings give a transaction to a MERGE, and a description to the commit that makes a table.
        Feature.DELTA_TRANSACTIONS,
        Feature.CONFLICT_OF_CREATORS,
        Feature.ROWS_OF_COMMITS,  # its catalog keeps a table's files to itself
    }

    def setting(self, spark: SparkSession, name: str) -> str | None:
        return None

    def default_table_format(self, spark: SparkSession) -> str:
        return "delta"

    def refresh(self, spark: SparkSession, table: str) -> None:
        pass

    def iceberg_table_name(self, spark: SparkSession, uri: str) -> str | None:
        self.require(Feature.SETTINGS, "which an Iceberg table without a catalog needs")
        return None
