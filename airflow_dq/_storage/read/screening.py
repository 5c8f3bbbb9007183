"""What the executors' tests of CSV and JSON lines share."""

from __future__ import annotations

from collections.abc import Iterable
from urllib.parse import unquote, urlsplit

from pyspark.sql import DataFrame

from airflow_dq._storage.environment import SparkEnvironment

NOT_UTF8 = "\ufffd"  # as Java reads such a byte


def lines(env: SparkEnvironment, paths: list[str]) -> DataFrame:
    """In the column `value`."""
    return env.spark.read.text([env.backend.file_io.literal_uri(path) for path in paths])


def likeliest_first(paths: list[str], doubted: Iterable[str]) -> list[str]:
    """`doubted` are files as the engine names them."""
    first = {urlsplit(unquote(name)).path for name in doubted}
    return sorted(paths, key=lambda path: urlsplit(path).path not in first)
