"""The value types that rules and suites share."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    StringConstraints,
)

from airflow_dq._core import fragments
from airflow_dq._core.plan import Scalar

MAX_VALUES = 100_000
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def _share(value: object) -> Decimal:
    spelling = str(value).strip()
    with suppress(InvalidOperation):
        share = Decimal(spelling[:-1]).scaleb(-2) if spelling.endswith("%") else Decimal(spelling)
        if 0 <= share <= 1 and share.adjusted() > -100:
            return share
    raise ValueError(f"{spelling} is no share. Write a fraction from 0 to 1, or a percentage such as 95%")


def _duration(value: object) -> timedelta:
    if isinstance(value, str) and re.fullmatch(r"(?:\s*\d{1,9}(?:\.\d+)?\s*[smhdw])+\s*", value):
        parts = re.findall(r"([\d.]+)\s*(\w)", value)
        seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in parts)
        value = timedelta(seconds=min(seconds, 1e10))
    if not isinstance(value, timedelta) or not timedelta(0) < value <= timedelta(days=36_500):
        raise ValueError(f"{value} is no age of up to 100 years. Write a number and a unit: 90m, 2h or 1d")
    return value


def spell_duration(value: timedelta) -> str:
    seconds = value.total_seconds()
    unit = next((unit for unit in "dhm" if seconds % _SECONDS[unit] == 0), "s")
    return f"{seconds / _SECONDS[unit]:f}".rstrip("0").rstrip(".") + unit


def _scalar(value: object) -> Scalar:
    if isinstance(value, float):
        value = Decimal(str(value))
    if isinstance(value, int | Decimal):
        number = Decimal(value)
        if not number.is_finite() or abs(number.adjusted()) > 307:
            raise ValueError(f"{number:.3} is not a finite number that Spark can hold")
    if isinstance(value, bool | int | Decimal | str | date):
        return value
    if value is None:
        raise ValueError("null is no value. NULL passes unless the rule says nulls: fail")
    raise ValueError(f"expected text, a number, a date or a boolean, found a {type(value).__name__}")


def _bound(value: object) -> Scalar:
    if isinstance(value, str):
        with suppress(ValueError, InvalidOperation):
            if not re.match(r"\d{4}-\d\d-\d\d", value):
                return _scalar(Decimal(value))
            return date.fromisoformat(value) if len(value) == 10 else datetime.fromisoformat(value)
    if isinstance(value, str | bool):
        raise ValueError(f"{value!r} is no number, date (2026-03-01) or timestamp (2026-03-01T12:00:00Z)")
    return _scalar(value)


def _plain_number(value: Any) -> Any:
    """A decimal as a JSON number, unless that would round it."""
    if not isinstance(value, Decimal):
        return value
    return float(value) if Decimal(repr(float(value))) == value else str(value)


def _timezone(value: str) -> str:
    try:
        ZoneInfo(value)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"'{value}' is no time zone. Write a name such as Europe/Paris") from None
    return value


def _order_by(value: Any) -> Any:
    listed = isinstance(value, list) and all(isinstance(term, str) for term in value)
    value = "\n, ".join(value) if listed else value
    if isinstance(value, str):
        fragments.orderings(value)
    return value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def exactly(share: Decimal | None) -> Fraction | None:
    return None if share is None else Fraction(share)


_AS_NUMBER = PlainSerializer(_plain_number, when_used="json")
Action = Literal["warn", "drop", "halt"]
Consequence = Literal["pass", "warn", "halt"]
Name = Annotated[str, StringConstraints(min_length=1, max_length=1000)]
Names = Annotated[list[Name], BeforeValidator(_as_list)]
Columns = Annotated[Names, Field(min_length=1)]
Sql = Annotated[str, AfterValidator(fragments.vet)]
OrderBy = Annotated[str, BeforeValidator(_order_by)]
Share = Annotated[Decimal, PlainValidator(_share), _AS_NUMBER]
Duration = Annotated[timedelta, PlainValidator(_duration), PlainSerializer(spell_duration)]
Bound = Annotated[Any, PlainValidator(_bound), _AS_NUMBER]
Listed = Annotated[
    list[Annotated[Any, PlainValidator(_scalar), _AS_NUMBER]], Field(min_length=1, max_length=MAX_VALUES)
]
Timezone = Annotated[str, AfterValidator(_timezone)]
RowTotal = Annotated[int, Field(ge=0, strict=True)]
