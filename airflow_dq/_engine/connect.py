"""Tells a Spark Connect client from a classic session."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from pyspark.sql import DataFrame, SparkSession


def is_client(spark: SparkSession) -> bool:
    return ".connect." in type(spark).__module__


def expr(frame: DataFrame, text: str) -> Any:
    """A column for this frame. pyspark's own `expr` picks the kind of session from a global variable."""
    package = "pyspark.sql.connect" if is_client(frame.sparkSession) else "pyspark.sql"
    return import_module(f"{package}.functions").expr(text)


def aggregate(frame: DataFrame, keys: list[Any], aggregates: list[str]) -> DataFrame:
    return frame.groupBy(*keys).agg(*(expr(frame, text) for text in aggregates))
