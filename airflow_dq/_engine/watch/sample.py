"""Draws the rows that are profiled. A row's hash decides, so neither order nor partitioning changes the sample."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Mapping
from statistics import pvariance
from typing import Optional

from pyspark.sql import DataFrame

from airflow_dq._core import sql
from airflow_dq._engine import backends
from airflow_dq._engine.watch.columns import Watched

_RANKS = 2**30
_BUCKETS = 64
_MAX_COPIES = 4  # of the average row, before drawing all copies or none distorts the sample
_HASH, _PART, _CELLS = "__dq_hash", "__dq_part", "__dq_cells"
_RANK = f"(shiftright({_HASH}, 8) & {_RANKS - 1})"
Sample = Counter[str]  # how often each row was drawn, by its cells as a JSON array
Cells = Counter[Optional[str]]


def draw(frame: DataFrame, part: str, rows: Mapping[int, int], columns: list[Watched], size: int) -> dict[int, Sample]:
    """About `size` rows of each part of the frame. `part` is SQL for a row's part, and `rows` counts each."""
    cells = f"to_json(array({', '.join(column.cell for column in columns)}))"
    if max(rows.values()) <= size:
        whole: dict[int, Sample] = defaultdict(Counter)
        for number, row in frame.selectExpr(f"{part} AS {_PART}", f"{cells} AS {_CELLS}").collect():
            whole[number][row] += 1
        return whole
    limits = {number: min(_RANKS, _RANKS * size // count) for number, count in rows.items()}
    limit = _for_each_part(limits)
    row_hash = f"xxhash64({', '.join(column.value for column in columns)})"
    hashed = frame.selectExpr("*", f"{part} AS {_PART}", f"{row_hash} AS {_HASH}")
    samples, buckets = _by_hash(hashed, cells, limit)
    if any(_repeats_rows(counts) for number, counts in buckets.items() if limits[number] < _RANKS):
        return _by_copies(hashed, cells, limit)
    return samples


def _for_each_part(limits: Mapping[int, int]) -> str:
    if len(limits) == 1:
        return f"{next(iter(limits.values()))}L"
    return f"(CASE {_PART} {' '.join(f'WHEN {sql.literal(part)} THEN {limit}L' for part, limit in limits.items())} END)"


def _by_hash(hashed: DataFrame, cells: str, limit: str) -> tuple[dict[int, Sample], dict[int, list[int]]]:
    """The rows of a low rank. The same scan counts the others in buckets of their hash."""
    keyed = hashed.selectExpr(
        _PART, f"IF({_RANK} < {limit}, {cells}, '') AS {_CELLS}", f"{_HASH} & {_BUCKETS - 1} AS bucket"
    )
    samples: dict[int, Sample] = defaultdict(Counter)
    buckets: dict[int, list[int]] = defaultdict(lambda: [0] * _BUCKETS)
    for part, row, bucket, count in backends.aggregate(keyed, keyed.columns, ["count(*)"]).collect():
        buckets[part][bucket] += count
        if row:
            samples[part][row] += count
    return samples, buckets


def _repeats_rows(buckets: list[int]) -> bool:
    """Copies share a bucket, so the buckets' variance over their mean is how often the average row occurs."""
    return pvariance(buckets) > _MAX_COPIES * sum(buckets) / _BUCKETS


def _by_copies(hashed: DataFrame, cells: str, limit: str) -> dict[int, Sample]:
    """Each distinct row is drawn in proportion to its copies. Its rank only decides how that number is rounded."""
    copies = backends.aggregate(hashed, [_PART, _HASH], ["count(*) AS __dq_copies"])
    chosen = copies.where(f"__dq_copies * {limit} > {_RANK}").select(_PART, _HASH)
    rows = hashed.join(chosen.hint("broadcast"), [_PART, _HASH]).selectExpr(_PART, _HASH, f"{cells} AS {_CELLS}")
    counted = backends.aggregate(rows, rows.columns, ["count(*) AS copies"])
    drawn = counted.selectExpr(_PART, _CELLS, f"(copies * {limit} + {_RANKS - 1} - {_RANK}) DIV {_RANKS} AS drawn")
    samples: dict[int, Sample] = defaultdict(Counter)
    for part, row, count in drawn.where("drawn > 0").collect():
        samples[part][row] += count
    return samples


def by_column(sample: Sample, columns: int) -> list[Cells]:
    rows = map(json.loads, sample.elements())
    return [Counter(cells) for cells in zip(*rows)] or [Counter() for _ in range(columns)]
