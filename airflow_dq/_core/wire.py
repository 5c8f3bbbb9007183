"""JSON for the records that travel between a task and its Spark job."""

from __future__ import annotations

import hashlib
import json
from dataclasses import fields
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from typing import Any, Callable, TypeVar

from airflow_dq._core.errors import JobError

FORMAT = 6
_Record = TypeVar("_Record")
_RECORDS: dict[str, type] = {}
# Subclasses come first: a datetime is a date.
_SCALARS: dict[type, Callable[[str], object]] = {
    datetime: datetime.fromisoformat,
    date: date.fromisoformat,
    Decimal: Decimal,
    Fraction: Fraction,
}
_PARSERS = {kind.__name__: parse for kind, parse in _SCALARS.items()}


def serializable(cls: type[_Record]) -> type[_Record]:
    """Let a dataclass travel."""
    _RECORDS[cls.__name__] = cls
    return cls


def dumps(value: object) -> str:
    return json.dumps({"format": FORMAT, "value": _encode(value)})


def loads(document: str, expected: type[_Record]) -> _Record:
    try:
        envelope = json.loads(document)
        if envelope["format"] != FORMAT:
            raise ValueError(f"it has format {envelope['format']}, and this release reads {FORMAT}")
        value = _decode(envelope["value"])
        if not isinstance(value, expected):
            raise TypeError(f"it holds a {type(value).__name__}")
    except (ValueError, KeyError, TypeError) as error:
        raise JobError(f"A work file is incomplete or not a {expected.__name__}: {error}") from None
    return value


def digest(value: object) -> str:
    """Histories hold these, so they stay the same whatever FORMAT is."""
    return hashlib.sha256(json.dumps({"format": 1, "value": _encode(value)}).encode()).hexdigest()[:20]


def _encode(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [_encode(item) for item in value]
    if isinstance(value, dict):
        return {"dict": {key: _encode(item) for key, item in value.items()}}
    if type(value).__name__ in _RECORDS:
        return {type(value).__name__: {f.name: _encode(getattr(value, f.name)) for f in fields(value)}}
    for kind in _SCALARS:
        if isinstance(value, kind):
            return {kind.__name__: value.isoformat() if isinstance(value, date) else str(value)}
    return value


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag in _PARSERS:
        return _PARSERS[tag](content)
    members = {key: _decode(item) for key, item in content.items()}
    return members if tag == "dict" else _RECORDS[tag](**members)
