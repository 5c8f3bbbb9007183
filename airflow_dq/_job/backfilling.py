"""The backfill job: it profiles a table's past days as if each had been checked as a batch."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime, timedelta, timezone

from pyspark.sql import types

from airflow_dq._core.backtests import Backfilled, BackfillJob, PastDay
from airflow_dq._core.errors import InvalidRule, SuiteError
from airflow_dq._core.jobs import CheckJob
from airflow_dq._engine import backends, diagnosis
from airflow_dq._engine.bind import conversions
from airflow_dq._engine.bind.binder import bind
from airflow_dq._engine.bind.columns import TEXT, Value
from airflow_dq._engine.watch import profiling
from airflow_dq._job import checking, discretion
from airflow_dq._storage.environment import SparkEnvironment

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


def backfill(env: SparkEnvironment, job: BackfillJob) -> Backfilled:
    with checking.opened(env, CheckJob(job.plan, job.source, {}), rereads=True) as (source, _):
        bound = bind(job.plan, source, {})
        discretion.require_private_columns(bound)
        data = bound.data
        try:
            by = data.value(job.by)
            if by.is_private:
                raise InvalidRule(f"{by.name} is private, and the history would show its days. Name another column.")
            day = _day(by)
        except InvalidRule as cause:
            raise SuiteError(f"--by: {cause}") from None
        with diagnosis.naming_sql_that_throws(bound):
            today = (job.plan.now - _EPOCH).days  # which is not complete yet
            days = data.frame.selectExpr(f"{day} AS day").where(f"day IS NULL OR day < {today}")
            counts = backends.aggregate(days, ["day"], ["count(*)"])
            newest = counts.orderBy(counts["day"].desc_nulls_first()).head(job.days + 1)
            undated = sum(count for number, count in newest if number is None)
            rows = dict(sorted((number, count) for number, count in newest if number is not None)[-job.days :])
            if not rows:
                raise SuiteError(
                    f"--by: no row has a date before today in {by.name}. If its dates are text such as 01.03.2026, "
                    "give the source the option dateFormat."
                )
            times = {number: _EPOCH + timedelta(days=number, hours=job.delay_hours) for number in rows}
            frame = data.frame.where(f"{day} BETWEEN {min(rows)} AND {max(rows)}")
            profiles = profiling.of_parts(data, job.plan, frame, day, rows, times, job.absent)
    past = [PastDay(times[n], rows[n], replace(profiles[n], backfilled_by=by.name)) for n in rows]
    return Backfilled(past, undated)


def _day(by: Value) -> str:
    """SQL for the days since 1970. An instant counts for its day in UTC."""
    if isinstance(by.type, types.TimestampType):
        return _day_of_instant(by.sql)
    if isinstance(by.type, (types.DateType, types.TimestampNTZType)):
        return _day_of_date(by.sql)
    if not isinstance(by.type, (*TEXT, types.IntegralType)):
        raise InvalidRule(f"{by.name} is {by.type.simpleString()}. Name a column of dates or times.")
    text = f"regexp_replace({by.as_text}, '^([0-9]{{4}})([0-9]{{2}})([0-9]{{2}})$', '$1-$2-$3')"
    zoned, zoneless = conversions.zoned(text, by.text_format), conversions.zoneless(text, by.text_format)
    return f"coalesce({_day_of_date(zoneless)}, {_day_of_instant(zoned)})"


def _day_of_instant(instant: str) -> str:
    return f"CAST(floor(unix_seconds({instant}) / 86400) AS INT)"


def _day_of_date(date: str) -> str:
    return f"CAST(unix_date(CAST({date} AS DATE)) AS INT)"
