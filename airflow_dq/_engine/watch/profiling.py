"""Profiles a batch, or each day of a table."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from pyspark.sql import DataFrame

from airflow_dq._core import headings
from airflow_dq._core.plan import Plan
from airflow_dq._core.profile import BatchProfile
from airflow_dq._engine.bind.dataset import Dataset
from airflow_dq._engine.watch import columns, sample, summaries

# The sampled cells reach the driver, so wide tables and long backfills get fewer rows.
_MAX_ROWS, _LEAST_ROWS = 5_000, 200
_MAX_CELLS, _MAX_CELLS_OF_ALL_PARTS = 1_000_000, 4_000_000
_ORDINARY_PATH = re.compile(r"[^.]+(\.[A-Za-z][A-Za-z_]*\d?)+")


def of_batch(data: Dataset, plan: Plan, rows: int) -> BatchProfile:
    return of_parts(data, plan, data.frame, "0", {0: rows}, {0: plan.now})[0]


def of_parts(
    data: Dataset, plan: Plan, frame: DataFrame, part: str, rows: Mapping[int, int], times: Mapping[int, datetime]
) -> dict[int, BatchProfile]:
    """`part` is SQL for the number of a row's part. Each has so many `rows`, and is checked at its one of `times`."""
    assert plan.watch
    given = data.table.written_order
    doubtful = headings.doubtful(given, data.frame.columns, plan)
    unconfirmed = [] if doubtful or headings.are_confirmed(given, headings.stated_by(plan)) else given
    stated = [*plan.watch.columns, *plan.watch.exclude]
    profiles = {}
    for number, profile in _with_values(data, plan, frame, part, rows, times).items():
        # The keys of JSON can be data. So can a field of any other source that has no ordinary name.
        ordinary = [] if data.table.from_text else _ordinary_fields(profile)
        profile = replace(profile, unconfirmed=unconfirmed).without_values_of(plan.private, [*stated, *ordinary])
        profiles[number] = profile.renamed(lambda name: headings.by_position(name, doubtful))
    return profiles


def _ordinary_fields(profile: BatchProfile) -> list[str]:
    return [name for name in profile.schema if "." in name and _ORDINARY_PATH.fullmatch(name)]


def _with_values(
    data: Dataset, plan: Plan, frame: DataFrame, part: str, rows: Mapping[int, int], times: Mapping[int, datetime]
) -> dict[int, BatchProfile]:
    fields = columns.fields(data, plan)
    schema, watched = {value.name: columns.type_name(value) for value in fields}, columns.watched(fields, plan)
    if not (watched and any(rows.values())):
        return {number: BatchProfile(count, schema, {}) for number, count in rows.items()}
    cells = min(_MAX_CELLS, _MAX_CELLS_OF_ALL_PARTS // len(rows))
    samples = sample.draw(frame, part, rows, watched, max(_LEAST_ROWS, min(_MAX_ROWS, cells // len(watched))))
    profiles = {}
    for number, at in times.items():
        drawn, profiled = samples.pop(number, Counter()), {}
        for column, found in zip(watched, sample.by_column(drawn, len(watched))):
            profiled[column.name] = summaries.summary(column.kind, found, at, data.table.text_format.decimal)
        profiles[number] = BatchProfile(sum(drawn.values()), schema, profiled)
    return profiles
