"""The value types that rules and suites share."""

import re
from collections.abc import Callable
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
    GetPydanticSchema,
    PlainSerializer,
    StringConstraints,
)
from pydantic_core import core_schema

from airflow_dq._core import fragments, shapes
from airflow_dq._core.errors import suggestion
from airflow_dq._core.shapes import Scalar
from airflow_dq.rules._templates import TakesVariables

MAX_VALUES = 100_000
MAX_REQUIRED = 1_000
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_PLAIN_TYPES = ["string", "boolean", "tinyint", "smallint", "int", "bigint", "float", "double", "date", "timestamp"]
_PLAIN_TYPES += ["timestamp_ntz"]
_MORE_TYPES = ["any", "decimal", "numeric", "array", "map", "struct", "binary", "varchar", "char", "byte", "short"]
_MORE_TYPES += ["real", "timestamp_ltz", "time", "interval", "variant"]
_OTHER_TYPE_NAMES = {"integer": "bigint", "long": "bigint", "number": "double"}


def _share(value: object) -> Decimal:
    written = str(value).strip()
    with suppress(InvalidOperation):
        share = Decimal(written[:-1]).scaleb(-2) if written.endswith("%") else Decimal(written)
        if 0 <= share <= 1 and share.adjusted() > -100:
            return share
    raise ValueError(f"{written} is not a share. Write a fraction from 0 to 1, or a percentage such as 95%")


def duration_of(value: object) -> timedelta:
    if isinstance(value, str) and re.fullmatch(r"(?:\s*\d{1,9}(?:\.\d+)?\s*[smhdw])+\s*", value):
        parts = re.findall(r"([\d.]+)\s*(\w)", value)
        seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in parts)
        value = timedelta(seconds=min(seconds, 1e10))
    if not isinstance(value, timedelta) or not timedelta(0) < value <= timedelta(days=36_500):
        raise ValueError(f"{value} is not a duration above 0 and up to 100 years. Write one such as 90m, 2h or 1d")
    return value


def format_duration(value: timedelta) -> str:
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
        raise ValueError("null is not allowed here. NULL values pass unless the rule has nulls: fail")
    raise ValueError(f"expected text, a number, a date or a boolean, found a {type(value).__name__}")


def _variable(value: object) -> Scalar | list[Scalar]:
    if value is None:
        raise ValueError("it has no value. Give it one, or leave the variable out")
    if isinstance(value, list | tuple):
        return [_scalar(item) for item in value]
    return _scalar(value)


def _limit(value: object) -> Scalar:
    if isinstance(value, str):
        with suppress(ValueError, InvalidOperation):
            if not re.match(r"\d{4}-\d\d-\d\d", value):
                return _scalar(Decimal(value))
            return date.fromisoformat(value) if len(value) == 10 else datetime.fromisoformat(value)
    if isinstance(value, str | bool):
        raise ValueError(f"{value!r} is not a number, date (2026-03-01) or timestamp (2026-03-01T12:00:00Z)")
    return _scalar(value)


def _plain_number(value: Any) -> Any:
    """A decimal as a JSON number, unless that would round it."""
    if isinstance(value, list):
        return list(map(_plain_number, value))
    if not isinstance(value, Decimal):
        return value
    return float(value) if Decimal(repr(float(value))) == value else str(value)


def _timezone(value: str) -> str:
    try:
        ZoneInfo(value)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"'{value}' is not a known time zone. Write a name such as Europe/Paris") from None
    return value


def _order_by(value: Any) -> Any:
    listed = isinstance(value, list) and all(isinstance(term, str) for term in value)
    value = "\n, ".join(value) if listed else value
    if isinstance(value, str):
        fragments.orderings(value)
    return value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _period(value: object) -> timedelta | str:
    period = "month" if value == "month" else duration_of(value)
    if isinstance(period, timedelta) and period.microseconds:
        raise ValueError(f"{value} is not a whole number of seconds")
    return period


def tolerance_of(value: object) -> shapes.Tolerance:
    written = "0" if value is None else str(value).strip()
    if written.endswith("%"):
        return shapes.Tolerance(_share(written), "share")
    with suppress(ValueError, InvalidOperation):
        if written[-1:] in _SECONDS:
            return shapes.Tolerance(Decimal(str(duration_of(written).total_seconds())), "seconds")
        if 0 <= Decimal(written) < 10**38 and Decimal(written).adjusted() > -100:
            return shapes.Tolerance(Decimal(written))
    raise ValueError(f"{written} is not a valid tolerance. Write a number, a percentage (1%) or a duration (5m)")


def _tolerance(value: object) -> str:
    tolerance_of(value)
    return str(value).strip()


def _type_name(value: str) -> str:
    name = re.sub(r" *([<>(),:]) *", r"\1", value.strip().lower())
    known = [*_PLAIN_TYPES, *_OTHER_TYPE_NAMES, *_MORE_TYPES]
    parts = re.fullmatch(r"(\w+)([\w<>,: ]|\(\d+(,\d+)?\))*", name)
    if not parts or parts[1] not in known:
        raise ValueError(f"'{value}' is not a known type. {suggestion(name, known, 'types')}")
    return name


def plain_type(value: str) -> str:
    """Spark's name for a type that text can be converted to."""
    name = _type_name(value)
    name = _OTHER_TYPE_NAMES.get(name, name)
    if name not in _PLAIN_TYPES and not _is_valid_decimal(name):
        known = ", ".join([*_OTHER_TYPE_NAMES, *_PLAIN_TYPES])
        raise ValueError(f"'{value}' is not supported here. Write a decimal such as decimal(10,2), or one of {known}")
    return name


def _is_valid_decimal(name: str) -> bool:
    match = re.fullmatch(r"decimal\((\d+),(\d+)\)", name)
    if not match:
        return False
    precision, scale = int(match[1]), int(match[2])
    return 0 < precision <= 38 and scale <= precision


def without_semicolon(query: str) -> str:
    return query.rstrip().removesuffix(";")


def exactly(share: Decimal | None) -> Fraction | None:
    return None if share is None else Fraction(share)


def _sql_query(value: str) -> str:
    fragments.references_of(without_semicolon(value))
    return value


def _read_by(validator: Callable[[Any], object], *json_types: str, **constraints: object) -> GetPydanticSchema:
    """A type that `validator` alone parses, with the JSON Schema that editors check it against."""
    as_json = {"type": list(json_types), **constraints}
    return GetPydanticSchema(
        lambda *_: core_schema.no_info_plain_validator_function(validator), lambda *_: dict(as_json)
    )


_AS_NUMBER = PlainSerializer(_plain_number, when_used="json")
OR_VARIABLE = TakesVariables()
_DURATION_PATTERN = r"(\s*[0-9.]+\s*[smhdw])+\s*"
Action = Literal["warn", "drop", "halt"]
Consequence = Literal["pass", "warn", "halt"]
Dimension = Literal["completeness", "uniqueness", "validity", "integrity", "freshness"]
Name = Annotated[str, StringConstraints(min_length=1, max_length=1000)]
Names = Annotated[list[Name], BeforeValidator(_as_list, json_schema_input_type=list[Name] | Name)]
Columns = Annotated[
    list[Name], Field(min_length=1), BeforeValidator(_as_list, json_schema_input_type=list[Name] | Name)
]
Sql = Annotated[str, AfterValidator(fragments.validate)]
SqlQuery = Annotated[str, AfterValidator(_sql_query)]
OrderBy = Annotated[str, BeforeValidator(_order_by, json_schema_input_type=str | list[str])]
Share = Annotated[
    Decimal,
    _read_by(_share, "number", "string", minimum=0, maximum=1, pattern=r"^\s*[0-9.eE-]+\s*%?\s*$"),
    _AS_NUMBER,
    OR_VARIABLE,
]
Duration = Annotated[
    timedelta,
    _read_by(duration_of, "string", pattern=f"^{_DURATION_PATTERN}$"),
    PlainSerializer(format_duration),
    OR_VARIABLE,
]
Period = Annotated[
    timedelta | str,
    _read_by(_period, "string", pattern=f"^(month|{_DURATION_PATTERN})$"),
    PlainSerializer(lambda period: period if period == "month" else format_duration(period)),
    OR_VARIABLE,
]
Tolerance = Annotated[str, _read_by(_tolerance, "number", "string"), PlainSerializer(str), OR_VARIABLE]
Limit = Annotated[Any, _read_by(_limit, "number", "string"), _AS_NUMBER, OR_VARIABLE]
_Member = Annotated[Any, _read_by(_scalar, "string", "number", "boolean"), _AS_NUMBER, OR_VARIABLE]
Listed = Annotated[list[_Member], Field(min_length=1, max_length=MAX_VALUES), OR_VARIABLE]
Required = Annotated[list[_Member], Field(min_length=1, max_length=MAX_REQUIRED), OR_VARIABLE]
Variables = dict[Name, Annotated[Any, _read_by(_variable, "string", "number", "boolean", "array"), _AS_NUMBER]]
Timezone = Annotated[str, AfterValidator(_timezone), OR_VARIABLE]
TypeName = Annotated[str, AfterValidator(_type_name)]
PlainType = Annotated[str, AfterValidator(plain_type)]
RowTotal = Annotated[int, Field(ge=0, strict=True), OR_VARIABLE]
