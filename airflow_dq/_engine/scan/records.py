"""Turns sampled rows into the report's records."""

from __future__ import annotations

import re
from dataclasses import replace
from datetime import date

from pyspark.sql import types

from airflow_dq._core import messages
from airflow_dq._core.report import Record
from airflow_dq._core.shapes import Compared, Condition, Holds, InRange, Lookup, OneOf, Pattern, Values
from airflow_dq._engine.bind import conversions, hints
from airflow_dq._engine.bind.bound import BoundRowRule, Counts
from airflow_dq._engine.bind.columns import TEXT, TIMES, Value
from airflow_dq._engine.scan.sampling import Sample, plain


def of(rule: BoundRowRule, key: list[Value], samples: list[Sample]) -> list[Record]:
    records = []
    private = {value.name for value in rule.values if value.is_private}  # a rule can make one so, by its reference
    key = [replace(value, is_private=True) if value.name in private else value for value in key]
    for sample in samples:
        shown = [(value.name, plain(value, text)) for value, text in zip([*key, *rule.values], sample)]
        wanted = _incomparable(rule, sample)
        problem = f"{rule.values[0].name} is not a {wanted}" if wanted else ""
        records.append(messages.for_record(rule.plan, dict(shown[: len(key)]), dict(shown[len(key) :]), problem))
    return records


def hint(rule: BoundRowRule, samples: list[Sample], counts: Counts) -> str:
    """What the samples add to the rule's message."""
    wanted = [_incomparable(rule, sample) for sample in samples]
    noun, fix = next(filter(None, wanted), ""), _fix(rule, samples)
    if fix and counts.violations == counts.evaluated and all(wanted):
        return f"The whole column cannot be read as {noun}s. {fix}"
    return fix or (noun and f"That includes values that are not {noun}s") or _near_miss(rule, samples)


def _near_miss(rule: BoundRowRule, samples: list[Sample]) -> str:
    shape = rule.plan.shape
    test = shape.test if isinstance(shape, Values) else None
    columns = [n for n, value in enumerate(rule.values, start=-len(rule.values)) if isinstance(value.type, TEXT)]
    texts = [sample[n] for sample in samples for n in columns]
    if isinstance(test, OneOf):
        allowed = {value for value in test.values if isinstance(value, str)}
        return hints.for_near_misses([text for text in texts if text not in allowed], allowed)
    is_exact = isinstance(test, Pattern) or (isinstance(shape, Lookup) and shape.wanted)
    return hints.for_near_misses(texts, None) if is_exact else ""


def _incomparable(rule: BoundRowRule, sample: Sample) -> str:
    """NaN and other text violate a range, but are not "below 0". For those, return "number" or "date"."""
    shape = rule.plan.shape
    if not (isinstance(shape, Values) and isinstance(shape.test, InRange)) or sample[-1] is None:
        return ""
    value, text = rule.values[0], sample[-1].strip()
    is_text = isinstance(value.type, TEXT) or value.text is not None
    if any(isinstance(bound, date) for bound in shape.test.limits.values()):
        has_own_format = value.text_format.date_format or value.text_format.timestamp_format
        return "date" if is_text and not has_own_format and not re.match(conversions.DAY, text) else ""
    if is_text:
        return "" if re.fullmatch(conversions.NUMBER, text.replace(value.text_format.decimal, ".")) else "number"
    return "number" if text == "NaN" else ""


def _fix(rule: BoundRowRule, samples: list[Sample]) -> str:
    """What to do, if the violations look like dates or numbers in another format."""
    # A sample ends with the rule's own values.
    for position, value in enumerate(rule.values, start=-len(rule.values)):
        for wanted in _wanted(rule, value):
            texts = [sample[position] for sample in samples]
            if fix := hints.for_samples(texts, wanted, value.text_format):
                return fix
    return ""


def _wanted(rule: BoundRowRule, value: Value) -> list[str | None]:
    """As what the rule reads this column's text. None stands for a number or a time."""
    shape = rule.plan.shape
    test = shape.test if isinstance(shape, Values) else None
    kind = value.type if value.text else conversions.type_named(test.type or "") if isinstance(test, Holds) else None
    if not (value.text or isinstance(value.type, TEXT)):
        return []
    if isinstance(kind, (types.NumericType, *TIMES)):
        return ["time" if isinstance(kind, TIMES) else "number"]
    if isinstance(test, (InRange, OneOf)):
        stated = test.values[:10] if isinstance(test, OneOf) else test.limits.values()
        return ["time" if isinstance(one, date) else "number" for one in stated if not isinstance(one, (str, bool))]
    return [None] if isinstance(shape, Condition) or isinstance(test, Compared) else []
