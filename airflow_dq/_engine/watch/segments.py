"""Chooses the few columns that split a sample into segments, and sums up each other column in each segment."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import Any

from airflow_dq._core.plan import is_private
from airflow_dq._core.profile import ColumnProfile, SegmentProfile
from airflow_dq._engine.watch import summaries
from airflow_dq._engine.watch.sample import Cells

_MAX_SPLITTERS, _MAX_WIDE_SPLITTERS = 8, 4
_WIDE = 10  # segments
_MAX_SEGMENTS, _MAX_SUMMARIES = 60, 2_000  # there is a summary for each column in each segment
_LEAST_ROWS, _LEAST_SHARE = 10, 0.01
_LEAST_COVERED, _LEAST_COVERED_BY_NUMBERS = 0.3, 0.9  # of the rows, by a splitter's segments
_MAX_VALUE = 60  # characters
_CODE = re.compile(r"(?i)(id|code|type|kind|key|no|nr|status|class|group)$")
_NOT_NUMBERS = ("NaN", "Infinity", "-Infinity", "inf", "-inf")
Split = dict[str, dict[str, list[int]]]  # by column and value, the positions of the rows


def choose(
    kinds: Mapping[str, str], cells: Mapping[str, Cells], found: Mapping[str, ColumnProfile], private: Collection[str]
) -> Split:
    """Types, names and the columns' order decide among those that would do, so that each check picks the same."""
    candidates = [name for name, kind in kinds.items() if kind in ("text", "boolean", "number")]
    candidates.sort(key=lambda name: (_may_be_amount(name, found[name]), kinds[name] == "boolean"))
    room = min(_MAX_SEGMENTS, _MAX_SUMMARIES // len(kinds))
    split: Split = {}
    for name in candidates:
        if len(split) == min(_MAX_SPLITTERS, room // 4):
            break
        values = [] if is_private(name, private) else _common_values(name, found[name], len(cells[name]))
        if len(values) > _WIDE and sum(len(other) > _WIDE for other in split.values()) == _MAX_WIDE_SPLITTERS:
            continue
        segments = _rows_of(values, cells[name], kinds[name]) if values else {}
        # A code and its name make the same segments.
        if segments and all(sorted(segments.values()) != sorted(other.values()) for other in split.values()):
            split[name] = segments
    for done, name in enumerate(sorted(split, key=lambda name: len(split[name]))):
        split[name] = dict(list(split[name].items())[: room // (len(split) - done)])
        room -= len(split[name])
    return split


def _may_be_amount(name: str, column: ColumnProfile) -> bool:
    return bool(column.numbers) and not _CODE.search(name)


def _common_values(name: str, column: ColumnProfile, rows: int) -> list[str]:
    """The most frequent first. There are none unless the column holds categories."""
    if any(float(step) < 1 for step in column.steps):
        return []
    least = max(_LEAST_ROWS, _LEAST_SHARE * rows)
    counts = {value: count for value, count in column.values.items() if count >= least and len(value) <= _MAX_VALUE}
    covered = _LEAST_COVERED_BY_NUMBERS if _may_be_amount(name, column) else _LEAST_COVERED
    if len(counts) < 2 or sum(counts.values()) < covered * rows:
        return []
    return sorted(counts, key=lambda value: (-counts[value], value))


def _rows_of(values: list[str], cells: Cells, kind: str) -> dict[str, list[int]]:
    by_cell = defaultdict(list)
    for position, cell in enumerate(cells):
        by_cell[cell].append(position)
    rows: dict[str, list[int]] = {value: [] for value in values}
    for cell, positions in by_cell.items():
        if cell is not None:
            rows.get(summaries.spelled(float(cell)) if kind == "number" else cell, []).extend(positions)
    return rows


def of_column(
    name: str, cells: Cells, read: Callable[[str], float | None] | None, split: Split
) -> dict[str, dict[str, str]]:
    """`read` gives the number or the lag of a cell, in a column that has those."""
    distinct = set(cells) if split else set()
    missing = {cell for cell in distinct if cell is None or not cell.strip() or cell in _NOT_NUMBERS}
    numbers = {cell: number for cell in distinct - missing if read and cell and (number := read(cell)) is not None}
    return {
        by: {value: str(_summary([cells[row] for row in rows], missing, numbers)) for value, rows in segments.items()}
        for by, segments in split.items()
        if by != name
    }


def _summary(cells: Cells, missing: Collection[str | None], numbers: Mapping[Any, float]) -> SegmentProfile:
    counts = Counter(cells)
    absent = sum(counts.pop(cell, 0) for cell in missing)
    counted = len(cells), absent, max(counts.values(), default=0)
    ordered = sorted([numbers[cell] for cell in cells if cell in numbers]) if numbers else []
    if not ordered:
        return SegmentProfile(*counted)
    mean, deviation = summaries.mean_and_deviation(ordered)
    return SegmentProfile(*counted, bisect_left(ordered, 0), ordered[len(ordered) // 2], mean, deviation)
