"""Turns sampled rows into record anomalies."""

from __future__ import annotations

import math
import re
from decimal import Decimal
from typing import Any

from pyspark.sql import types

from airflow_dq._core import messages
from airflow_dq._core.plan import Bounds, Condition, Values
from airflow_dq._core.report import Record
from airflow_dq._engine import conversions
from airflow_dq._engine.binding import BoundRule
from airflow_dq._engine.columns import FLOATS, TEXT, Value
from airflow_dq._engine.sampling import Sample


def of(rule: BoundRule, key: list[Value], samples: list[Sample]) -> list[Record]:
    records = []
    for sample in samples:
        shown = [(value.name, _plain(value, text)) for value, text in zip([*key, *rule.values], sample)]
        records.append(messages.for_record(rule.plan, dict(shown[: len(key)]), dict(shown[len(key) :])))
    return records


def _plain(value: Value, text: str | None) -> Any:
    """A JSON value: a number or boolean where that loses nothing, else the text."""
    if text is None or value.text:
        return text
    if isinstance(value.type, types.IntegralType):
        return int(text)
    if isinstance(value.type, types.BooleanType):
        return text == "true"
    if isinstance(value.type, types.FractionalType) and math.isfinite(number := float(text)):
        return number if isinstance(value.type, FLOATS) or Decimal(repr(number)) == Decimal(text) else text
    return text


def spelling_hint(rule: BoundRule, samples: list[Sample]) -> str:
    """What to set, if the violations look like dates or numbers in another spelling."""
    shape = rule.plan.shape
    compares = isinstance(shape, Condition) or (isinstance(shape, Values) and isinstance(shape.test, Bounds))
    fixes = {
        conversions.LOCAL_DATE: conversions.LOCAL_DATE_FIX,
        conversions.LOCAL_NUMBER: conversions.LOCAL_NUMBER_FIX,
    }
    for place, value in enumerate(rule.values, start=-len(rule.values)):
        converted = value.text or (compares and isinstance(value.type, TEXT))
        if converted and value.spelling == conversions.Spelling():
            for pattern, fix in fixes.items():
                if any(re.fullmatch(pattern, sample[place] or "") for sample in samples):
                    return fix
    return ""
