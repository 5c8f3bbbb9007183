"""The one gate through which the errors of a suite with private columns leave a job."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from airflow_dq._core import headings, privacy
from airflow_dq._core.errors import JobError, SuiteError
from airflow_dq._core.plan import Plan
from airflow_dq._engine.backends import failures


def silence_failed_queries() -> None:
    """These log each failed query with the value that made it fail."""
    with suppress(ImportError):  # Spark 3.5 has none
        from pyspark.logger import PySparkLogger

        for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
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
    return (type(error) if isinstance(error, (SuiteError, JobError)) else JobError)(*lines)
