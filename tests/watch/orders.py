"""A shop's daily orders, with quiet weekends, rising prices, and columns that always move."""

import json
import random
from datetime import UTC, datetime, timedelta

import pyarrow

from airflow_dq._core.plan import WatchPlan
from airflow_dq._core.profile import BatchProfile
from airflow_dq._engine.watch import profiling, sample
from airflow_dq.history._baselines import RECENT
from airflow_dq.history._watch.changes import Profiled, changes

MONDAY = datetime(2026, 1, 5, 2, tzinfo=UTC)
_KINDS = {int: "number", float: "number", str: "text", datetime: "epoch"}


def at(day):
    return MONDAY + timedelta(day)


def orders(day, rows=600, nulls=0.02):
    """The columns, as lists."""
    chance, is_weekend = random.Random(day), at(day).weekday() > 4
    ids = [10_000 * day + n for n in range(rows // 2 if is_weekend else rows)]
    weights = [1, 2, 2, 2, 3] if is_weekend else [3, 2, 2, 2, 1]
    return {
        "id": ids,
        "amount": [round(chance.lognormvariate(3.7 + 0.003 * day + 0.3 * is_weekend, 0.6), 2) for _ in ids],
        "category": chance.choices(["books", "games", "garden", "music", "toys"], weights, k=len(ids)),
        "email": [None if chance.random() < nulls else f"user{chance.randrange(10**6)}@example.org" for _ in ids],
        "placed": [at(day) - timedelta(seconds=chance.randrange(86_400)) for _ in ids],
        "load": [f"L-{day:04}"] * len(ids),
        "month": [at(day).month] * len(ids),
    }


def changed(columns, name, change):
    return columns | {name: [change(value) for value in columns[name]]}


def changed_where(columns, category, name, change):
    pairs = zip(columns["category"], columns[name], strict=True)
    return columns | {name: [change(value) if own == category else value for own, value in pairs]}


def without(columns, category):
    kept = [value != category for value in columns["category"]]
    return {name: [v for v, keep in zip(values, kept, strict=True) if keep] for name, values in columns.items()}


def frame(spark, columns):
    return spark.createDataFrame(pyarrow.table(columns))


def profiled(day, columns, private=()):
    """The profile that a check would store, without Spark."""
    kinds = {name: _KINDS[type(next(v for v in values if v is not None))] for name, values in columns.items()}
    rows = [json.dumps(list(map(_cell, row))) for row in zip(*columns.values(), strict=True)]
    found = profiling.of_sample(sample.whole(rows, list(kinds)), len(rows), kinds, at(day), private)
    return Profiled(at(day), BatchProfile(len(rows), kinds, found).without_values_of(private))


def _cell(value):
    return value if value is None else str(value.timestamp() if isinstance(value, datetime) else value)


def changes_after(past, now):
    return changes(WatchPlan(), past[-RECENT:], now)
