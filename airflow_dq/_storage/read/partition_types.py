"""The type of a partition column, from its folders' names. It is text unless another type gives each name back."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import date, datetime
from urllib.parse import unquote

from pyspark.sql import types

from airflow_dq._engine.backends.file_io import NULL_PARTITION


def _integer(bits: int) -> Callable[[str], bool]:
    return lambda text: str(int(text)) == text and -(2 ** (bits - 1)) <= int(text) < 2 ** (bits - 1)


def _is_double(text: str) -> bool:
    return bool(re.fullmatch(r"-?[0-9.]{1,16}", text)) and repr(float(text)) in (text, f"{text}.0")


# The narrowest comes first.
_TYPES: list[tuple[types.DataType, Callable[[str], bool]]] = [
    (types.IntegerType(), _integer(32)),
    (types.LongType(), _integer(64)),
    (types.DoubleType(), _is_double),
    (types.DateType(), lambda text: str(date.fromisoformat(text)) == text),
    (types.TimestampType(), lambda text: f"{datetime.fromisoformat(text):%Y-%m-%d %H:%M:%S}" == text),
]


def of(names: set[str]) -> types.DataType:
    texts = {unquote(name) for name in names} - {NULL_PARTITION}
    for kind, gives_back in _TYPES if texts else []:
        try:
            if all(map(gives_back, texts)) and not any(f"{text}.0" in texts for text in texts):
                return kind
        except ValueError:
            continue
    return types.StringType()
