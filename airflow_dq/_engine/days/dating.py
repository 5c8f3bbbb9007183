"""Says which day a row is of. A day is a number: the days since 1970."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import date, timedelta

from pyspark.sql import types

from airflow_dq._core.errors import InvalidRule
from airflow_dq._engine.bind import conversions
from airflow_dq._engine.bind.columns import TEXT, Value

DAY = "__dq_day"
_EPOCH = date(1970, 1, 1)


def date_of(number: int) -> date:
    return _EPOCH + timedelta(days=number)


def number_of(day: date) -> int:
    return (day - _EPOCH).days


def is_among(days: Iterable[int]) -> str:
    return f"{DAY} IN ({', '.join(map(str, days))})"


def day_of(by: Value) -> str:
    """SQL for the day. An instant counts for its day in UTC."""
    if isinstance(by.type, types.TimestampType):
        return _of_instant(by.sql)
    if isinstance(by.type, (types.DateType, types.TimestampNTZType)):
        return _of_date(by.sql)
    if not isinstance(by.type, (*TEXT, types.IntegralType)):
        raise InvalidRule(f"{by.name} is {by.type.simpleString()}. Name a column of dates or times.")
    text = f"regexp_replace({by.as_text}, '^([0-9]{{4}})([0-9]{{2}})([0-9]{{2}})$', '$1-$2-$3')"
    zoned, zoneless = conversions.zoned(text, by.text_format), conversions.zoneless(text, by.text_format)
    return f"coalesce({_of_date(zoneless)}, {_of_instant(zoned)})"


def _of_instant(instant: str) -> str:
    return f"CAST(floor(unix_seconds({instant}) / 86400) AS INT)"


def _of_date(day: str) -> str:
    return f"CAST(unix_date(CAST({day} AS DATE)) AS INT)"
