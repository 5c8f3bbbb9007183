"""A column's times must be recent."""

from __future__ import annotations

from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

from airflow_dq._core import messages, sql
from airflow_dq._engine.bind import hints, ranges
from airflow_dq._engine.scan.counting import Measure
from airflow_dq._engine.tables.base import CheckContext, Figures, Finding, TableCheck


class FreshnessCheck(TableCheck, name="freshness"):
    """The newest value must not be before `earliest`. Values after `latest` are taken for mistakes and ignored."""

    observes_values = True

    def __init__(self, context: CheckContext, column: str, zone: str, earliest: datetime, latest: datetime) -> None:
        self._now, self._zone, self._earliest, self._latest = context.now, zone, earliest, latest
        self._value, self._shown = context.data.value(column), context.shown
        self._zoned, self._zoneless = ranges.moments(self._value)

    def measures(self, scope: str) -> dict[str, Measure]:
        zoned, zoneless = self._zoned, self._zoneless
        is_unreadable = sql.all_of([scope, *(f"{moment} IS NULL" for moment in (zoned, zoneless) if moment)])
        found = {"hint": Measure(hints.aggregate(self._value, "time", is_unreadable), "min")}
        # Results come back as numbers and text: a timestamp would arrive in the worker's zone.
        if zoned:
            counted = f"{scope} AND {zoned} <= {sql.literal(self._latest)}"
            found["zoned"] = Measure(f"unix_micros(max(IF({counted}, {zoned}, NULL)))", "max")
        if zoneless:
            latest = sql.literal(ranges.local_time(self._latest, self._zone))
            counted = f"{scope} AND {zoneless} BETWEEN TIMESTAMP_NTZ '0002-01-01 00:00:00' AND {latest}"
            found["zoneless"] = Measure(f"CAST(max(IF({counted}, {zoneless}, NULL)) AS STRING)", "max")
        return found

    def finding(self, evaluated: int, figures: Figures) -> Finding:
        moments, now, hint = [], self._now, hints.sentence(figures.get("hint"))
        if figures.get("zoned") is not None:
            moments.append(ranges.moment_at(figures["zoned"]))
        if local := figures.get("zoneless"):
            wall_clock = datetime.strptime(local, "%Y-%m-%d %H:%M:%S.%f" if "." in local else "%Y-%m-%d %H:%M:%S")
            moments.append(wall_clock.replace(tzinfo=ZoneInfo(self._zone)).astimezone(timezone.utc))
        if not moments:
            text = f"the time is missing, unreadable or far in the future in all {evaluated:,} rows"
            return Finding(True, None, text + hint)
        newest = max(moments)
        age = timedelta(seconds=round(abs((now - newest).total_seconds())))
        text = "the newest value is " + self._shown(
            f"{newest.isoformat()}, {messages.span(age)} {'old' if newest <= now else 'ahead'}"
        )
        return Finding(newest < self._earliest, newest.isoformat(), text + hint, age.total_seconds())
