"""A column's times must leave no period out. Times are microseconds since 1970."""

from __future__ import annotations

import math
from zoneinfo import ZoneInfo

from pyspark.sql import DataFrame

from airflow_dq._core import messages, sql
from airflow_dq._engine import backends
from airflow_dq._engine.bind import hints, ranges
from airflow_dq._engine.scan.counting import Measure
from airflow_dq._engine.tables.base import GROUP, CheckContext, Figures, Finding, TableCheck

_HOUR = 3600 * 10**6
_DAY = 24 * _HOUR
_MONDAY = 4 * _DAY  # the first after 1970-01-01
_BY_WALL_CLOCK = 2  # the number of that reading


class NoGapsCheck(TableCheck, name="no_gaps"):
    """Each period from the first value to the last must have a row. Without `seconds`, a period is a month.

    Days, weeks and months follow the zone's calendar. Where clocks change, shorter periods can be read in several
    ways, and the reading with the fewest gaps counts.
    """

    def __init__(self, context: CheckContext, column: str, seconds: int | None, zone: str) -> None:
        self._zone, self._shown = zone, context.shown
        self._value = context.data.value(column)
        self._length = (seconds or 0) * 10**6
        self._by_calendar = self._length % _DAY == 0
        self._time = ranges.microseconds(self._value, zone, wall_clock=self._by_calendar)

    def measures(self, scope: str) -> dict[str, Measure]:
        unconvertible = f"{scope} AND {self._value.lost_in(self._time)}"
        return {
            "unconvertible": Measure(f"count_if({unconvertible})"),
            "hint": Measure(hints.aggregate(self._value, "time", unconvertible), "min"),
        }

    def queries(self, rows: DataFrame) -> list[DataFrame]:
        is_local = f"{ranges.moments(self._value)[1] or 'NULL'} IS NOT NULL"
        times = rows.selectExpr(GROUP, f"{self._time} AS at", f"{is_local} AS is_local").where("at IS NOT NULL")
        if self._by_calendar or self._zone == "UTC":
            periods = times.selectExpr(GROUP, f"{self._plain_period()} AS period").distinct()
            periods = periods.selectExpr("*", "0 AS reading", "0L AS shift")
        else:
            periods = self._periods_across_clock_changes(times)
        before = f"lag(period) OVER (PARTITION BY {GROUP}, reading ORDER BY period) AS before"
        figures = [
            "count(*) AS found",
            "max(period) - min(period) + 1 AS span",
            "min(IF(period > before + 1, before + 1, NULL)) AS gap",
            "min(shift) AS shift",
        ]
        readings = backends.aggregate(periods.selectExpr("*", before), [GROUP, "reading"], figures)
        rank = f"row_number() OVER (PARTITION BY {GROUP} ORDER BY span - found, reading) AS place"
        return [readings.selectExpr("*", rank).where("place = 1")]

    def _plain_period(self) -> str:
        if self._length:
            return _whole(f"(at - {_MONDAY * self._by_calendar}L)", self._length)
        day = f"date_add(DATE '1970-01-01', CAST({_whole('at', _DAY)} AS INT))"
        return f"CAST(year({day}) * 12 + month({day}) - 1 AS BIGINT)"

    def _periods_across_clock_changes(self, times: DataFrame) -> DataFrame:
        """The periods that have a row, in each reading. `shift` makes them start on the hour in the zone.

        0. Periods have a fixed length. A local time that occurs twice is the first, and with two rows both.
        1. The same, but such a time is the second. The rows may start only after the clocks went back.
        2. Periods follow the wall clock, as in a series of 00:00, 06:00, 12:00 and 18:00.
        """
        step = math.gcd(self._length, _HOUR // 4)  # zones differ by multiples of this, and rows within it are alike
        slots = times.selectExpr(GROUP, f"at - pmod(at, {step}L) AS at", "is_local")
        slots = backends.aggregate(slots, [GROUP, "at", "is_local"], ["count(*) AS n"])
        slots = slots.selectExpr(
            "*", f"{self._offset('at')} AS today", f"{self._offset(f'(at + {_DAY}L)')} AS tomorrow"
        )
        occurs_twice = f"is_local AND today > tomorrow AND {self._offset('(at + today - tomorrow)')} = tomorrow"
        slots = slots.selectExpr(
            "*",
            f"IF({occurs_twice}, at + today - tomorrow, at) AS again",
            f"first_value(today) OVER (PARTITION BY {GROUP} ORDER BY at) AS shift",
            f"max(at) OVER (PARTITION BY {GROUP}) AS newest",
        )
        first, second = _whole("(at + shift)", self._length), _whole("(again + shift)", self._length)
        slots = slots.selectExpr("*", f"{first} AS early", f"{second} AS late", "IF(again > at, n, 0) AS doubtful")
        slots = slots.selectExpr("*", f"sum(doubtful) OVER (PARTITION BY {GROUP}, early) AS candidates")
        periods = ["early", "IF(candidates > 1 AND again < newest, late, early)", "late"]
        if self._length > _HOUR and _DAY % self._length == 0:
            periods.append(_whole("(at + today)", self._length))
        found = slots.selectExpr(GROUP, "shift", f"posexplode(array({', '.join(periods)})) AS (position, period)")
        return found.selectExpr(GROUP, "shift", "period", "greatest(position - 1, 0) AS reading").distinct()

    def _offset(self, instant: str) -> str:
        return f"(unix_micros(from_utc_timestamp(timestamp_micros({instant}), {sql.text(self._zone)})) - {instant})"

    def finding(self, evaluated: int, figures: Figures) -> Finding:
        if figures.get("unconvertible"):
            unread = messages.amount(figures["unconvertible"], "value")
            return Finding(True, None, f"{unread} cannot be read as a time{hints.sentence(figures['hint'])}")
        if not figures.get("found"):
            return Finding(True, None, "there is no value")
        span, missing = figures["span"], figures["span"] - figures["found"]
        if not missing:
            return Finding(False, 0, f"each of {span:,} periods has a row")
        first = self._shown(self._first_gap(figures))
        text = f"there is no row in {missing:,} of {span:,} periods, the first being {first}"
        return Finding(True, missing, text, missing)

    def _first_gap(self, figures: Figures) -> str:
        period, zone = figures["gap"], ZoneInfo(self._zone)
        if not self._length:
            return f"{period // 12:04}-{period % 12 + 1:02}"
        if self._by_calendar:
            return ranges.moment_at(_MONDAY + period * self._length).date().isoformat()
        if figures["reading"] == _BY_WALL_CLOCK:
            return ranges.moment_at(period * self._length).replace(tzinfo=zone).isoformat()
        return ranges.moment_at(period * self._length - figures["shift"]).astimezone(zone).isoformat()


def _whole(microseconds: str, length: int) -> str:
    """Rounded down, also before 1970."""
    return f"(({microseconds} - pmod({microseconds}, {length}L)) DIV {length}L)"
