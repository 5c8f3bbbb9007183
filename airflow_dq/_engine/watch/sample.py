"""Draws the rows that are profiled. A row's hash decides, so neither order nor partitioning changes the sample."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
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
_CONTENT = "__dq_content"
Cells = Sequence[Optional[str]]  # of one column, in the order of the rows
# A row that is loaded again may get a new running id, which tends to come first, and a new time of loading.
_ID = re.compile(r"id(num|no)?$|key$|(^|_)(no|nr|num|number|row|seq|index)$")
_STAMP = re.compile(
    r"^_|^(id|row_?(id|no|num|number)|uu?id|guid|pk|seq|offset)$"
    r"|(^|_)(load|ingest|etl|insert|import|extract|sync|batch|run|file|updated|modified|processed|received|dw)"
    r"(e?d|ion)?_?(at|on|ts|time|timestamp|date|datetime|id|no|name)?$"
)


@dataclass
class Sample:
    """Each row is its cells as a JSON array."""

    rows: Counter[str] = field(default_factory=Counter)  # how often each was drawn
    copies: list[int] = field(default_factory=list)  # of some distinct rows, in the whole part
    near_copies: list[int] = field(default_factory=list)  # the same, if ids and load times are left aside

    def by_column(self, columns: int) -> list[Cells]:
        return list(zip(*map(json.loads, self.rows.elements()))) or [()] * columns


def content_of(names: Sequence[str]) -> list[int]:
    """The positions of the columns that are neither a running id nor about the load."""
    lower = [name.lower() for name in names]
    found = [n for n, name in enumerate(lower) if not (_STAMP.search(name) or (n == 0 and _ID.search(name)))]
    return found or list(range(len(names)))


def whole(rows: Iterable[str], names: Sequence[str]) -> Sample:
    sample, content = Sample(Counter(rows)), content_of(names)
    sample.copies = list(sample.rows.values())
    if len(content) < len(names):
        sample.near_copies = list(Counter(map(itemgetter(*content), map(json.loads, sample.rows.elements()))).values())
    return sample


def draw(frame: DataFrame, part: str, rows: Mapping[int, int], columns: list[Watched], size: int) -> dict[int, Sample]:
    """About `size` rows of each part of the frame. `part` is SQL for a row's part, and `rows` counts each."""
    cells, names = f"to_json(array({', '.join(column.cell for column in columns)}))", [one.name for one in columns]
    if max(rows.values()) <= size:
        parts: dict[int, list[str]] = defaultdict(list)
        for number, row in frame.selectExpr(f"{part} AS {_PART}", f"{cells} AS {_CELLS}").collect():
            parts[number].append(row)
        return {number: whole(found, names) for number, found in parts.items()}
    limits = {number: min(_RANKS, _RANKS * size // count) for number, count in rows.items()}
    limit, content = _for_each_part(limits), set(content_of(names))
    stamps = [column.value for n, column in enumerate(columns) if n not in content]
    content_hash = f"xxhash64({', '.join(columns[n].value for n in sorted(content))})"
    hashed = frame.selectExpr("*", f"{part} AS {_PART}", f"{content_hash} AS {_CONTENT}")
    hashed = hashed.selectExpr("*", f"xxhash64({', '.join([_CONTENT, *stamps])}) AS {_HASH}")
    samples, buckets = _by_hash(hashed, cells, limit, bool(stamps))
    if repeating := [number for number, counts in buckets.items() if limits[number] < _RANKS and _repeats_rows(counts)]:
        drawn = _by_copies(hashed, cells, limit)
        for number in repeating:
            samples[number].rows = drawn[number]
    return samples


def _rank(row_hash: str) -> str:
    return f"(shiftright({row_hash}, 8) & {_RANKS - 1})"


def _for_each_part(limits: Mapping[int, int]) -> str:
    if len(limits) == 1:
        return f"{next(iter(limits.values()))}L"
    return f"(CASE {_PART} {' '.join(f'WHEN {sql.literal(part)} THEN {limit}L' for part, limit in limits.items())} END)"


def _by_hash(
    hashed: DataFrame, cells: str, limit: str, has_stamps: bool
) -> tuple[dict[int, Sample], dict[int, list[int]]]:
    """The rows of a low rank, each with all its copies.

    The same scan counts the others in buckets of their hash, and the copies of each content of a low rank.
    """
    keyed = hashed.selectExpr(
        _PART,
        f"IF({_rank(_HASH)} < {limit}, {cells}, '') AS {_CELLS}",
        f"IF({_rank(_CONTENT)} < {limit if has_stamps else 0}, {_CONTENT}, 0L) AS content",
        f"{_HASH} & {_BUCKETS - 1} AS bucket",
    )
    samples: dict[int, Sample] = defaultdict(Sample)
    buckets: dict[int, list[int]] = defaultdict(lambda: [0] * _BUCKETS)
    contents: dict[int, Counter[int]] = defaultdict(Counter)
    for part, row, content, bucket, count in backends.aggregate(keyed, keyed.columns, ["count(*)"]).collect():
        buckets[part][bucket] += count
        if row:
            samples[part].rows[row] += count
        if content:
            contents[part][content] += count
    for part, sample in samples.items():
        sample.copies, sample.near_copies = list(sample.rows.values()), list(contents[part].values())
    return samples, buckets


def _repeats_rows(buckets: list[int]) -> bool:
    """Copies share a bucket, so the buckets' variance over their mean is how often the average row occurs."""
    return pvariance(buckets) > _MAX_COPIES * sum(buckets) / _BUCKETS


def _by_copies(hashed: DataFrame, cells: str, limit: str) -> dict[int, Counter[str]]:
    """Each distinct row is drawn in proportion to its copies. Its rank only decides how that number is rounded."""
    copies = backends.aggregate(hashed, [_PART, _HASH], ["count(*) AS __dq_copies"])
    chosen = copies.where(f"__dq_copies * {limit} > {_rank(_HASH)}").select(_PART, _HASH)
    rows = hashed.join(chosen.hint("broadcast"), [_PART, _HASH]).selectExpr(_PART, _HASH, f"{cells} AS {_CELLS}")
    counted = backends.aggregate(rows, rows.columns, ["count(*) AS copies"])
    times = f"(copies * {limit} + {_RANKS - 1} - {_rank(_HASH)}) DIV {_RANKS}"
    drawn = counted.selectExpr(_PART, _CELLS, f"{times} AS drawn")
    samples: dict[int, Counter[str]] = defaultdict(Counter)
    for part, row, count in drawn.where("drawn > 0").collect():
        samples[part][row] += count
    return samples
