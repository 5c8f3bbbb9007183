"""A driver's session: the one that its platform provides, or else one of its own."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from pyspark.sql import SparkSession

from airflow_dq._core.errors import JobError
from airflow_dq._engine.backends import backend_of, failures
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs.hadoop_store import HadoopStore, alias_s3, hadoop_configuration
from airflow_dq._storage.fs.local_store import LocalStore
from airflow_dq._storage.fs.stores import Store


def store_of(folder: str, secret_conf: Mapping[str, str]) -> Store:
    """A new session needs the secrets in the work location, so that is opened first."""
    if folder.startswith("/"):
        return LocalStore()
    if spark := _provided():
        return SparkEnvironment(spark).store(folder)
    from pyspark import SparkContext  # which a client of Spark Connect may lack

    SparkContext._ensure_initialized()
    return HadoopStore(SparkContext._jvm, hadoop_configuration(SparkContext._jvm, secret_conf), folder)


@contextmanager
def session(conf: Mapping[str, str], defaults: Mapping[str, str]) -> Iterator[SparkSession]:
    """A provided session gets none of the defaults, and is not stopped."""
    if spark := _provided():
        _change(spark, conf)
        yield spark
        return
    from pyspark import SparkConf, SparkContext

    SparkContext._ensure_initialized()
    stated = SparkConf()
    settings = {**{name: value for name, value in defaults.items() if not stated.contains(name)}, **conf}
    spark = SparkSession.builder.config(map=dict(settings)).getOrCreate()
    try:
        if backend_of(spark).has_driver:
            alias_s3(spark._jsc.hadoopConfiguration())
        yield spark
    finally:
        spark.stop()


def _provided() -> SparkSession | None:
    return SparkSession.builder.getOrCreate() if os.environ.get("SPARK_REMOTE") else SparkSession.getActiveSession()


def _change(spark: SparkSession, conf: Mapping[str, str]) -> None:
    for name, value in conf.items():
        if backend_of(spark).setting(spark, name) != value:
            try:
                spark.conf.set(name.removeprefix("spark.hadoop."), value)
            except failures.SPARK_ERRORS:
                raise JobError(
                    f"conf: this cluster's session cannot change {name}. Set it on the cluster, or leave it out."
                ) from None
