"""A job's duties to private columns: it knows them all, and no error leaves it with one of their values."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from pyspark.sql import types

from airflow_dq._core import headings, privacy
from airflow_dq._core.errors import InvalidRule, JobError, QuarantineMissing, SourceMissing, SuiteError
from airflow_dq._core.jobs import Published
from airflow_dq._core.messages import PRIVATE
from airflow_dq._core.plan import Plan
from airflow_dq._engine.backends import failures
from airflow_dq._engine.bind.bound import BoundSuite
from airflow_dq._engine.bind.columns import Names


def require_private_columns(bound: BoundSuite) -> None:
    """A misspelt name would protect nothing. An empty file may have no columns at all."""
    references = [Names(table.frame.schema) for table in bound.references.values()]
    for name in bound.plan.private if bound.data.source else []:
        try:
            bound.data.value(name)
        except InvalidRule as cause:
            if not any(columns.has(name) for columns in references):
                raise SuiteError(f"private: {cause}") from None


def without_keys(kind: types.DataType, named: Collection[str]) -> types.DataType:
    """With only the fields that are named, since the keys of JSON can be data."""
    if isinstance(kind, types.ArrayType):
        return types.ArrayType(without_keys(kind.elementType, named))
    if not isinstance(kind, types.StructType):
        return kind
    fields = [types.StructField(f.name, without_keys(f.dataType, named)) for f in kind if f.name.lower() in named]
    return types.StructType(fields) if fields else types.MapType(types.StringType(), types.StringType())


def without_partition_values(published: Published, plan: Plan) -> Published:
    shrunk = [replace(one, partition=_partition(one.partition, plan.private)) for one in published.shrunk]
    return replace(published, shrunk=shrunk)


def _partition(name: str, private: list[str]) -> str:
    """A value may hold anything, so nothing stays from the first private one on."""
    columns = "|".join(re.escape(column.replace("`", "")) for column in private)
    return re.sub(rf"(?is)((?:^|[ (])(?:{columns})\)?=).*", rf"\1{PRIVATE}", name) if private else name


def silence_failed_queries() -> None:
    """These log each failed query with the value that made it fail. Airflow's set-up of logging switches them on."""
    with suppress(ImportError):  # Spark 3.5 has none
        from pyspark.logger import PySparkLogger

        for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger", "pyspark.sql.connect.logging"):
            PySparkLogger.getLogger(name).disabled = True


@contextmanager
def keeping_private(plan: Plan | None) -> Iterator[None]:
    """Raise each error anew, without private values, and without its causes: an engine's own words quote rows."""
    if not (plan and plan.private):
        yield
        return
    silence_failed_queries()
    try:
        yield
    except Exception as error:
        clean = _cleaned(error, plan)
        try:
            raise clean from None
        finally:
            clean.__context__ = None  # some logs show it although it is suppressed


def _cleaned(error: Exception, plan: Plan) -> Exception:
    stated = headings.stated_by(plan)
    lines = [privacy.in_message(line, plan.private, stated) for line in failures.lines_of(error)]
    kind = next((kind for kind in (SuiteError, QuarantineMissing, SourceMissing) if isinstance(error, kind)), JobError)
    return kind(*lines)
