"""SQL that compares a column with a rule's bounds or listed values, without losing precision."""

from __future__ import annotations

import math
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta, timezone
from decimal import Context, Decimal, InvalidOperation
from fractions import Fraction
from typing import Any
from zoneinfo import ZoneInfo

from pyspark.sql import types

from airflow_dq._core import sql
from airflow_dq._core.shapes import InRange, Scalar
from airflow_dq._engine.backends.dialects import Dialect
from airflow_dq._engine.bind import conversions, numbers, spellings
from airflow_dq._engine.bind.columns import FLOATS, TEXT, TIMES, Value
from airflow_dq._engine.bind.numbers import Number

_BITS = {types.ByteType: 8, types.ShortType: 16, types.IntegerType: 32, types.LongType: 64}
_OPPOSITE = {">=": "<", ">": "<=", "<=": ">", "<": ">="}
_FLOAT_MAX = 3.4028234663852886e38
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
# The years 1 to 9999, which Python's datetime can hold, in microseconds since 1970.
_EARLIEST = -62_135_500_000 * 10**6
_LATEST = 253_402_300_800 * 10**6 - 1


def outside_numbers(limits: dict[str, Any], value: Value, dialect: Dialect) -> str:
    """TRUE where the value breaks one of the limits, such as `{">=": 0}`, or is not a number."""
    pairs = limits.items()
    if isinstance(value.type, TEXT):
        return _text_outside(limits, value)
    if isinstance(value.type, FLOATS):
        # NaN sorts above every number, and a file's statistics leave it out: isnan() covers both.
        outside = [_float_outside(value, relation, bound) for relation, bound in pairs]
        return sql.any_of([f"isnan({value.sql})", *outside])
    if isinstance(value.type, types.NumericType):
        return sql.any_of(_exact_outside(value, relation, bound, dialect) for relation, bound in pairs)
    raise value.wrong_type("a number")


def _text_outside(limits: dict[str, Any], value: Value) -> str:
    pairs = limits.items()
    outside_any = value.unless(sql.all_of(numbers.text_holds(Number.of(value), r, bound) for r, bound in pairs))
    has_point = value.from_text and value.text_format.decimal == "."
    if not (has_point and all(map(numbers.is_short, limits.values()))):
        return outside_any
    inside = sql.all_of(f"try_cast({value.sql} AS DOUBLE) + 0 {r} {sql.literal(float(b) + 0)}" for r, b in pairs)
    if value.spelling in (spellings.INTEGER, spellings.NUMBER):
        return value.unless(inside)
    # Few rows get as far as the general test, which costs several patterns.
    is_plain = conversions.matches(value.sql, spellings.NUMBER.pattern)
    return sql.first_that_applies({is_plain: f"NOT ({inside})"}, otherwise=outside_any)


def _float_literal(value: Value, number: int | Decimal) -> str:
    """The nearest value of the column's type, so that a FLOAT 0.1 is at most 0.1."""
    double = sql.literal(float(number))
    if isinstance(value.type, types.FloatType) and abs(float(number)) <= _FLOAT_MAX and number != int(number):
        return f"CAST({double} AS FLOAT)"
    return double


def _falls_between_doubles(number: int | Decimal) -> bool:
    """Whether it is a whole number that no double equals, such as 2**53 + 1."""
    return number == int(number) and int(float(number)) != number


def _float_outside(value: Value, relation: str, bound: int | Decimal) -> str:
    if _falls_between_doubles(bound):
        # The nearest double stands in for the bound, and is allowed only if it lies on the allowed side.
        nearest = int(float(bound))
        direction = relation[0]
        nearest_is_allowed = nearest > bound if direction == ">" else nearest < bound
        relation = f"{direction}=" if nearest_is_allowed else direction
    return f"{value.sql} {_OPPOSITE[relation]} {_float_literal(value, bound)}"


@dataclass(frozen=True)
class _ExactType:
    """An integer or decimal type, counted in units of its last digit: DECIMAL(4, 2) has -9999 to 9999 hundredths."""

    data_type: types.DataType
    scale: int
    least: int
    greatest: int

    @classmethod
    def of(cls, data_type: Any) -> _ExactType:
        if isinstance(data_type, types.DecimalType):
            greatest = 10**data_type.precision - 1
            return cls(data_type, data_type.scale, -greatest, greatest)
        limit = 2 ** (_BITS[type(data_type)] - 1)
        return cls(data_type, 0, -limit, limit - 1)

    def units(self, number: int | Decimal) -> Fraction:
        return Fraction(number) * Fraction(10) ** self.scale

    def holds(self, number: int | Decimal) -> bool:
        units = self.units(number)
        return units.denominator == 1 and self.least <= units <= self.greatest

    def literal(self, units: int, dialect: Dialect) -> str:
        if isinstance(self.data_type, types.DecimalType):
            return dialect.decimal(Decimal(units).scaleb(-self.scale, Context(prec=40)), self.data_type)
        return str(units) if abs(units) < 2**63 else f"CAST('{units}' AS BIGINT)"


def _exact_outside(value: Value, relation: str, bound: int | Decimal, dialect: Dialect) -> str:
    """Move the bound into the column's own type, so that neither side is cast. For an INT, > 2.5 is >= 3."""
    exact = _ExactType.of(value.type)
    units = exact.units(bound)
    if relation in (">", ">="):
        lowest = math.ceil(units) if relation == ">=" else math.floor(units) + 1
        all_outside, none_outside = lowest > exact.greatest, lowest <= exact.least
        operator, edge = "<", lowest
    else:
        highest = math.floor(units) if relation == "<=" else math.ceil(units) - 1
        all_outside, none_outside = highest < exact.least, highest >= exact.greatest
        operator, edge = ">", highest
    if all_outside:
        return f"{value.sql} IS NOT NULL"
    if none_outside:
        return "FALSE"
    return f"{value.sql} {operator} {exact.literal(edge, dialect)}"


def moments(value: Value) -> tuple[str | None, str | None]:
    """SQL for the value as a TIMESTAMP, and as a TIMESTAMP_NTZ. Only text has both: each row is one or the other."""
    if value.text and isinstance(value.type, types.TimestampType):
        value = replace(value, sql=value.text, type=types.StringType())
    if value.spelling == spellings.DATE:
        return None, f"CAST(try_cast({value.sql} AS DATE) AS TIMESTAMP_NTZ)"
    if isinstance(value.type, TEXT):
        return conversions.zoned(value.sql, value.text_format), conversions.zoneless(value.sql, value.text_format)
    if isinstance(value.type, types.TimestampType):
        return value.sql, None
    if isinstance(value.type, (*TIMES, types.NullType)):
        return None, f"CAST({value.sql} AS TIMESTAMP_NTZ)"
    raise value.wrong_type("a date or timestamp")


def _in_utc(moment: date) -> datetime:
    if not isinstance(moment, datetime):
        return datetime.combine(moment, time(), timezone.utc)
    return moment.astimezone(timezone.utc) if moment.tzinfo else moment.replace(tzinfo=timezone.utc)


def local_time(instant: datetime, zone: str) -> datetime:
    return (instant if zone == "UTC" else instant.astimezone(ZoneInfo(zone))).replace(tzinfo=None)


def microseconds(value: Value, zone: str = "UTC", wall_clock: bool = False) -> str:
    """SQL for the microseconds from 1970 to the value's `instant`."""
    return f"unix_micros({instant(value, zone, wall_clock)})"


def instant(value: Value, zone: str = "UTC", wall_clock: bool = False) -> str:
    """SQL for a TIMESTAMP. Values without a zone are taken to be in `zone`.

    With `wall_clock`, it goes by the clocks of `zone`, so that each local day starts at a multiple of 24 hours.
    """
    zoned, zoneless = moments(value)
    candidates = []
    if zoned:
        if zone != "UTC" and wall_clock:
            zoned = f"from_utc_timestamp({zoned}, {sql.text(zone)})"
        candidates.append(zoned)
    if zoneless:
        # A plain cast would use the session's zone.
        zoneless = f"try_cast(concat(CAST({zoneless} AS STRING), '+00:00') AS TIMESTAMP)"
        if zone != "UTC" and not wall_clock:
            zoneless = f"to_utc_timestamp({zoneless}, {sql.text(zone)})"
        candidates.append(zoneless)
    return f"coalesce({', '.join(candidates)})"


def microseconds_at(moment: date) -> int:
    return (_in_utc(moment) - _EPOCH) // timedelta(microseconds=1)


def moment_at(microseconds: int) -> datetime:
    """A time outside the years 1 to 9999 becomes the nearest one inside them."""
    return _EPOCH + timedelta(microseconds=min(max(microseconds, _EARLIEST), _LATEST))


def _compare_time(value: Value, relation: str, bounds: list[Any], zone: str = "UTC") -> str:
    """A value without a zone is in `zone`, and a bound without one in UTC. The session's zone plays no part."""

    def compare(side: str, times: list[Any]) -> str:
        return f"{side} {relation} ({', '.join(map(sql.literal, times))})"

    only_dates = isinstance(value.type, types.DateType) and not any(isinstance(bound, datetime) for bound in bounds)
    if only_dates:
        return sql.any_of([compare(value.sql, bounds)])
    zoned, zoneless = moments(value)
    instants = [_in_utc(bound) for bound in bounds]
    comparisons = []
    if zoned:
        comparisons.append(compare(zoned, instants))
    if zoneless:
        comparisons.append(compare(zoneless, [local_time(instant, zone) for instant in instants]))
    return sql.any_of(comparisons)


def outside_times(test: InRange, value: Value) -> str:
    """TRUE where the value breaks one of the limits, or is not a time."""
    pairs, zone = test.limits.items(), test.timezone
    if isinstance(value.type, TEXT) or value.text:
        return value.unless(sql.all_of(_compare_time(value, relation, [bound], zone) for relation, bound in pairs))
    return sql.any_of(_compare_time(value, _OPPOSITE[relation], [bound], zone) for relation, bound in pairs)


def not_listed(listed: list[Scalar], value: Value, dialect: Dialect) -> str:
    """TRUE where the value equals none of the listed ones. Those that its type cannot hold are left out."""
    if isinstance(value.type, TEXT):
        return _text_not_listed(listed, value)
    members = [_as_type_of(value, member) for member in listed]
    if isinstance(value.type, TIMES):
        return value.unless(_compare_time(value, "IN", members))
    if isinstance(value.type, FLOATS):
        members = [member for member in members if not _falls_between_doubles(member)]
        literals = [_float_literal(value, member) for member in members]
        if 0 in members:  # a hashed IN list would tell -0.0 from 0.0
            value = replace(value, sql=value.normal)
        return sql.any_of([f"isnan({value.sql})", _not_in(value, literals)])
    if isinstance(value.type, types.NumericType):
        exact = _ExactType.of(value.type)
        literals = [exact.literal(int(exact.units(member)), dialect) for member in members if exact.holds(member)]
        return _not_in(value, literals)
    return _not_in(value, [sql.literal(member) for member in members])


def _not_in(value: Value, literals: list[str]) -> str:
    return f"{value.sql} NOT IN ({', '.join(literals)})" if literals else f"{value.sql} IS NOT NULL"


def _as_type_of(value: Value, member: Scalar) -> Any:
    """A listed value in the column's type. A suite in JSON, or quotes in YAML, may have made it text."""
    text = str(member)
    with suppress(ValueError, InvalidOperation):
        if isinstance(value.type, types.BooleanType) and text.lower() in ("true", "false"):
            return text.lower() == "true"
        if isinstance(value.type, types.NumericType) and re.fullmatch(conversions.NUMBER, text):
            return Decimal(text)
        if isinstance(value.type, TIMES) and isinstance(member, (str, date)):
            text = text.replace("Z", "+00:00")  # Python 3.9 does not read Z
            is_date = len(text) == len("2026-03-01")
            return date.fromisoformat(text) if is_date else datetime.fromisoformat(text)
    raise value.wrong_type(f"a column that can hold {member!r}")


def _text_not_listed(listed: list[Scalar], value: Value) -> str:
    """Text is read as the type of each listed value, so that '5.0' is in [5] but not in ['5']."""
    texts, booleans, figures, times = [], [], [], []
    for member in listed:
        if isinstance(member, str):
            texts.append(sql.text(member))
        elif isinstance(member, bool):
            booleans.append(sql.text(str(member).lower()))
        elif isinstance(member, date):
            times.append(member)
        else:
            figures.append(Decimal(member))
    if len(texts) == len(listed):
        return _not_in(value, texts)
    is_listed = []
    if texts:
        is_listed.append(f"{value.sql} IN ({', '.join(texts)})")
    if booleans:
        is_listed.append(f"lower({value.sql}) IN ({', '.join(booleans)})")
    if figures:
        as_written = ", ".join(sql.text(str(number).replace(".", value.text_format.decimal)) for number in figures)
        keys = ", ".join(sql.text(numbers.key_of(number)) for number in figures)
        by_key = f"{numbers.key_of_text(value.sql, value.text_format)} IN ({keys})"
        is_listed.append(sql.first_that_applies({f"{value.sql} IN ({as_written})": "TRUE"}, otherwise=by_key))
    if times:
        is_listed.append(_compare_time(value, "IN", times))
    return value.unless(sql.any_of(is_listed))
