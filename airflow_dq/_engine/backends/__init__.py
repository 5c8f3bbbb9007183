"""The engines: what each can do, and how it spells it. No code outside this package asks which one it is on."""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

from pyspark.sql import Column, DataFrame, SparkSession

from airflow_dq._engine.backends.connect import ConnectBackend
from airflow_dq._engine.backends.features import Feature
from airflow_dq._engine.backends.sail import SailBackend
from airflow_dq._engine.backends.serverless import ServerlessBackend, refuses_settings
from airflow_dq._engine.backends.spark import Backend

__all__ = ["Backend", "Feature", "aggregate", "backend_of", "expr"]

_BACKENDS: WeakKeyDictionary[SparkSession, Backend] = WeakKeyDictionary()


def backend_of(spark: SparkSession) -> Backend:
    if spark not in _BACKENDS:
        _BACKENDS[spark] = _detect(spark)
    return _BACKENDS[spark]


def _detect(spark: SparkSession) -> Backend:
    if ".connect." not in type(spark).__module__:
        return Backend()
    # Apache Spark answers with its release and revision, Sail with its own release alone.
    version = spark.sql("SELECT version()").collect()[0][0]
    if " " not in version:
        return SailBackend()
    return ServerlessBackend() if refuses_settings(spark) else ConnectBackend()


def expr(frame: DataFrame, text: str) -> Column:
    """A column for this frame. pyspark's own `expr` picks the kind of session from a global variable."""
    column: Column = backend_of(frame.sparkSession).expr(text)
    return column


def aggregate(frame: DataFrame, keys: list[Any], aggregates: list[str]) -> DataFrame:
    return frame.groupBy(*keys).agg(*(expr(frame, text) for text in aggregates))
