"""A Spark session together with its access to files and databases."""

from __future__ import annotations

from dataclasses import dataclass, field

from pyspark.sql import SparkSession, types

from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import Credentials
from airflow_dq._engine import backends
from airflow_dq._engine.backends import failures
from airflow_dq._storage.fs.arrow_store import ArrowStore
from airflow_dq._storage.fs.hadoop_store import HadoopStore
from airflow_dq._storage.fs.local_store import LocalStore
from airflow_dq._storage.fs.stores import Store


@dataclass(frozen=True)
class SparkEnvironment:
    spark: SparkSession
    credentials: Credentials = field(default_factory=dict)
    _arrow_stores: dict[str, Store] = field(default_factory=dict, repr=False, compare=False)

    @property
    def backend(self) -> backends.Backend:
        return backends.backend_of(self.spark)

    def store(self, path: str) -> Store:
        if path.startswith("/"):
            return LocalStore()
        if not self.backend.has_driver:
            bucket = "/".join(path.split("/")[:3])
            if bucket not in self._arrow_stores:  # making a client takes longer than a request
                self._arrow_stores[bucket] = ArrowStore(path)
            return self._arrow_stores[bucket]
        return HadoopStore(self.spark._jvm, self.spark._jsparkSession.sessionState().newHadoopConf(), path)

    def setting(self, name: str) -> str | None:
        return self.backend.setting(self.spark, name)

    def refresh(self, table: str) -> None:
        self.backend.refresh(self.spark, table)

    def uri(self, path: str) -> str:
        return self.backend.file_io.uri(path)

    def parse_schema(self, schema: str | None) -> dict[str, types.DataType]:
        if not schema:
            return {}
        try:
            struct = self.spark.sql(f"SELECT CAST(NULL AS STRUCT<{schema}>)").schema[0].dataType
        except failures.SPARK_ERRORS as error:
            cause = failures.in_analysis(error)
            raise JobError(f"The schema is not valid: {cause}. Write it as: id INT, day DATE") from None
        assert isinstance(struct, types.StructType)
        return {column.name: column.dataType for column in struct.fields}
