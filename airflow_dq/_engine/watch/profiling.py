"""Profiles a batch, or each day of a table."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime

from airflow_dq._core import headings
from airflow_dq._core.plan import Plan
from airflow_dq._core.profile import WHOLE_ROW, BatchProfile, ColumnProfile
from airflow_dq._engine.bind.dataset import Dataset
from airflow_dq._engine.watch import columns, sample, segments, summaries

# The sampled cells reach the driver, so wide tables get fewer rows, and many days take several scans.
_MAX_ROWS, _LEAST_ROWS = 5_000, 200
_MAX_CELLS, _MAX_CELLS_OF_ONE_SCAN = 1_000_000, 4_000_000
_NEIGHBOURS = 5
_ORDINARY_PATH = re.compile(r"[^.]+(\.[A-Za-z][A-Za-z_]*\d?)+")


def of_batch(data: Dataset, plan: Plan, rows: int) -> BatchProfile:
    return of_parts(data, plan, "0", {0: rows}, {0: plan.now})[0]


def of_parts(
    data: Dataset, plan: Plan, part: str, rows: Mapping[int, int], times: Mapping[int, datetime]
) -> dict[int, BatchProfile]:
    """`part` is SQL for the number of a row's part. Each has so many `rows`, and is checked at its one of `times`."""
    assert plan.watch
    given = data.table.written_order
    doubtful = headings.doubtful(given, data.frame.columns, plan)
    unconfirmed = [] if doubtful or headings.are_confirmed(given, headings.stated_by(plan)) else given
    stated = [*plan.watch.columns, *plan.watch.exclude]
    profiles = {}
    for number, profile in _with_values(data, plan, part, rows, times).items():
        # The keys of JSON can be data. So can a field of any other source that has no ordinary name.
        ordinary = [] if data.table.from_text else _ordinary_fields(profile)
        profile = replace(profile, unconfirmed=unconfirmed).without_values_of(plan.private, [*stated, *ordinary])
        profiles[number] = profile.renamed(lambda name: headings.by_position(name, doubtful))
    return profiles


def _ordinary_fields(profile: BatchProfile) -> list[str]:
    return [name for name in profile.schema if "." in name and _ORDINARY_PATH.fullmatch(name)]


def _with_values(
    data: Dataset, plan: Plan, part: str, rows: Mapping[int, int], times: Mapping[int, datetime]
) -> dict[int, BatchProfile]:
    fields = columns.fields(data, plan)
    schema, watched = {value.name: columns.type_name(value) for value in fields}, columns.watched(fields, plan)
    if not (watched and any(rows.values())):
        return {number: BatchProfile(count, schema, {}) for number, count in rows.items()}
    size = max(_LEAST_ROWS, min(_MAX_ROWS, _MAX_CELLS // len(watched)))
    at_once = max(1, _MAX_CELLS_OF_ONE_SCAN // (min(size, max(rows.values())) * len(watched)))
    kinds, decimal, profiles = {column.name: column.kind for column in watched}, data.table.text_format.decimal, {}
    numbers = sorted(rows)
    for some in (numbers[start : start + at_once] for start in range(0, len(numbers), at_once)):
        frame = data.frame.where(f"{part} IN ({', '.join(map(str, some))})") if len(rows) > 1 else data.frame
        samples = sample.draw(frame, part, {number: rows[number] for number in some}, watched, size)
        for number in some:
            drawn = samples.pop(number, sample.Sample())
            profiled = of_sample(drawn, rows[number], kinds, times[number], plan.private, decimal)
            profiles[number] = BatchProfile(sum(drawn.rows.values()), schema, profiled)
    return profiles


def of_sample(
    drawn: sample.Sample,
    rows: int,
    kinds: Mapping[str, str],
    now: datetime,
    private: Collection[str] = (),
    decimal: str = ".",
) -> dict[str, ColumnProfile]:
    """The sample was drawn from so many `rows`. It is plain Python from here on."""
    cells = dict(zip(kinds, drawn.by_column(len(kinds))))
    found = {name: summaries.summary(kind, Counter(cells[name]), now, decimal) for name, kind in kinds.items()}
    lone, split = _lone_nulls(cells, found), segments.choose(kinds, cells, found, private)
    for name, column in found.items():
        read = summaries.reader(kinds[name], column, now, decimal)
        counts = {**column.counts, "lone_null": lone.get(name, 0)}
        found[name] = replace(column, counts=counts, segments=segments.of_column(name, cells[name], read, split))
    if len(kinds) > 1:
        found.setdefault(WHOLE_ROW, _of_whole_rows(drawn, rows))
    return found


def _lone_nulls(cells: Mapping[str, sample.Cells], found: Mapping[str, ColumnProfile]) -> dict[str, int]:
    """The NULLs that a column does not share with the one most like it. A real event tends to empty several."""
    nulls = {name: column.counts["null"] for name, column in found.items() if column.counts["null"]}
    masks = {name: int("".join("1" if cell is None else "0" for cell in cells[name]), 2) for name in nulls}
    ordered, lone = sorted(nulls, key=nulls.__getitem__), {}
    for position, name in enumerate(ordered):
        most = max(len(cells[name]) / 2, 1.1 * nulls[name])  # a column that is mostly empty would explain any
        near = ordered[max(0, position - _NEIGHBOURS) : position + _NEIGHBOURS + 1]
        others = [masks[other] for other in near if other != name and nulls[other] <= most]
        lone[name] = min(bin(masks[name] & ~mask).count("1") for mask in [0, *others])
    return lone


def _of_whole_rows(drawn: sample.Sample, rows: int) -> ColumnProfile:
    """Of the distinct rows, the share that occurs more than once. Like any count, it is one of the sampled rows."""
    counts, sampled = {"null": 0, "batch_rows": rows}, sum(drawn.rows.values())
    for name, copies in (("repeated", drawn.copies), ("nearly_repeated", drawn.near_copies)):
        if copies:
            counts[name] = round(sampled * sum(count > 1 for count in copies) / len(copies))
    return ColumnProfile(counts)
