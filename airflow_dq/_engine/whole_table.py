"""The aggregates of whole-table rules, and what their values mean."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Any
from zoneinfo import ZoneInfo

from airflow_dq._core import sql
from airflow_dq._core.plan import Count, Newest
from airflow_dq._engine import conversions, value_tests
from airflow_dq._engine.binding import BoundRule
from airflow_dq._engine.columns import TEXT
from airflow_dq._engine.tally import Measure

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


@dataclass(frozen=True)
class Finding:
    violated: bool
    observed: int | str | None
    words: str


def measures(rule: BoundRule) -> dict[str, Measure]:
    shape = rule.plan.shape
    if not isinstance(shape, Newest):
        return {}
    value, scope = rule.values[0], rule.scope or "TRUE"
    zoned, zoneless = value_tests.moments(value)
    found = {}
    # Results come back as numbers and text: a timestamp would arrive in the worker's zone.
    if zoned:
        counted = f"{scope} AND {zoned} <= {sql.literal(shape.latest)}"
        found["zoned"] = Measure(f"unix_micros(max(IF({counted}, {zoned}, NULL)))", "max")
    if zoneless:
        wall_clock = shape.latest.astimezone(ZoneInfo(shape.timezone)).replace(tzinfo=None)
        counted = f"{scope} AND {zoneless} BETWEEN TIMESTAMP_NTZ '0002-01-01 00:00:00' AND {sql.literal(wall_clock)}"
        found["zoneless"] = Measure(f"CAST(max(IF({counted}, {zoneless}, NULL)) AS STRING)", "max")
    if isinstance(value.type, TEXT) and not (value.spelling.date_format or value.spelling.timestamp_format):
        found["local"] = Measure(f"count_if({conversions.matches(value.sql, conversions.LOCAL_DATE)})")
    return found


def finding(rule: BoundRule, evaluated: int, measured: dict[Measure, Any], now: datetime) -> Finding:
    shape = rule.plan.shape
    if isinstance(shape, Count):
        inside = (shape.least or 0) <= evaluated and (shape.most is None or evaluated <= shape.most)
        return Finding(not inside, evaluated, f"the count is {evaluated:,}")
    assert isinstance(shape, Newest)
    seen = {name: measured[measure] for name, measure in measures(rule).items()}
    hint = f". {conversions.LOCAL_DATE_FIX}" if seen.get("local") else ""
    moments = []
    if seen.get("zoned") is not None:
        moments.append(_EPOCH + timedelta(microseconds=max(seen["zoned"], -6 * 10**16)))
    if seen.get("zoneless") is not None:
        wall_clock = datetime.strptime(seen["zoneless"], "%Y-%m-%d %H:%M:%S" + ".%f" * ("." in seen["zoneless"]))
        moments.append(wall_clock.replace(tzinfo=ZoneInfo(shape.timezone)).astimezone(timezone.utc))
    if not moments:
        return Finding(True, None, f"none of {evaluated:,} rows has a date that is not far in the future{hint}")
    newest = max(moments)
    age = timedelta(seconds=round(abs((now - newest).total_seconds())))
    words = f"the newest value is {newest.isoformat()}, {age} {'old' if newest <= now else 'ahead'}{hint}"
    return Finding(newest < shape.earliest, newest.isoformat(), words)
