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
from airflow_dq._engine.bind.bound import BoundRepair, BoundRowRule, Counts
from airflow_dq._engine.bind.columns import TEXT, TIMES, Value
from airflow_dq._engine.scan.sampling import Sample, plain

_TYPE_OF = {bool: types.BooleanType(), int: types.DoubleType(), date: types.TimestampType()}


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


def of_failed_casts(repair: BoundRepair, key: list[Value], samples: list[Sample]) -> list[Record]:
    rows = ([(value.name, plain(value, text)) for value, text in zip([*key, *repair.values], one)] for one in samples)
    return [messages.for_failed_cast(dict(shown[: len(key)]), dict(shown[len(key) :])) for shown in rows]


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
        kinds = [kind for kind in types_read(rule, value) if isinstance(kind, (types.NumericType, *TIMES))]
        if (value.text or isinstance(value.type, TEXT)) and (kinds or isinstance(rule.plan.shape, Condition)):
            wanted = {"time" if isinstance(kind, TIMES) else "number" for kind in kinds}
            texts = [sample[position] for sample in samples]
            if fix := hints.for_samples(texts, wanted.pop() if len(wanted) == 1 else None, value.text_format):
                return fix
    return ""


def types_read(rule: BoundRowRule, value: Value) -> list[types.DataType]:
    """The types as which a rule may read the column's text."""
    if value.text:
        return [value.type]
    test = rule.plan.shape.test if isinstance(rule.plan.shape, Values) else None
    if isinstance(test, Compared):
        is_text_equality = test.relation in ("=", "!=") and all(isinstance(v.type, TEXT) for v in rule.values)
        return [] if is_text_equality and not test.tolerance.amount else list(_TYPE_OF.values())
    if isinstance(test, Holds):
        kind = conversions.type_named(test.type or "")
        return [kind] if kind and not isinstance(kind, TEXT) else []
    stated = test.values if isinstance(test, OneOf) else test.limits.values() if isinstance(test, InRange) else []
    if any(isinstance(one, str) for one in stated):
        return []
    return list({_TYPE_OF[next((kind for kind in (bool, date) if isinstance(one, kind)), int)] for one in stated})
