"""Places a series in a chart's box. Positions are percentages, so text keeps its size on any screen."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from statistics import median_low
from typing import NamedTuple, TypeVar

from airflow_dq.history._entries import Entry
from airflow_dq.history._expected import Range

_LONGEST_STEP = 4  # times the usual pause between checks; a longer one is cut short, and marked
_FARTHEST_LIMIT = 10  # times the largest value; a limit beyond it would flatten the line
_DATES = 5
_Value = TypeVar("_Value")


class Reading(NamedTuple):
    entry: Entry
    value: float | None
    mark: str = ""  # "incident", or an outcome other than pass
    expected: Range | None = None
    note: str = ""


class Dot(NamedTuple):
    reading: Reading
    x: float
    y: float
    left: float  # of the strip in which hovering shows it
    width: float


class Limit(NamedTuple):
    label: str
    value: float  # the latest
    path: str  # empty if it is off the chart


@dataclass(frozen=True)
class Chart:
    title: str
    spell: Callable[[float], str]
    line: str  # an SVG path
    band: str
    limits: dict[str, Limit]  # by CSS class
    dots: list[Dot]
    levels: list[tuple[float, str]]
    dates: list[tuple[float, str]]
    cuts: list[float]


def draw(
    title: str,
    readings: Sequence[Reading],
    spell: Callable[[float], str],
    limits: Mapping[str, tuple[str, Sequence[float | None]]] | None = None,
    from_zero: bool = True,
    top: float | None = None,
) -> Chart:
    """`limits` has a label, and a value for each reading, by CSS class. `top` is the most that a value can be."""
    xs, cuts = _positions([reading.entry.at.timestamp() for reading in readings])
    values = [reading.value for reading in readings if reading.value is not None] or [0]
    reach = _FARTHEST_LIMIT * max(map(abs, values)) or math.inf
    stated = {
        name: (label, series, next(value for value in reversed(series) if value is not None))
        for name, (label, series) in (limits or {}).items()
        if any(series)
    }
    near = [latest for _, _, latest in stated.values() if latest <= reach]
    levels = _levels([*values, *near, *_usual_edges(readings), *([0] if from_zero else [])], top)

    def y(value: float) -> float:
        return round(min(max(100 * (levels[-1] - _drawable(value)) / (levels[-1] - levels[0]), 0), 100), 2)

    def path(series: Sequence[float | None]) -> str:
        pieces = _pieces([(x, value) for x, value in zip(xs, series, strict=True)])
        return "".join("M" + "L".join(f"{x} {y(value)}" for x, value in piece) + "h0" for piece in pieces)

    band = ""
    for piece in _pieces([(x, reading.expected) for x, reading in zip(xs, readings, strict=True)]):
        outline = [(x, high) for x, (_, high) in piece] + [(x, low) for x, (low, _) in reversed(piece)]
        band += "M" + "L".join(f"{x} {y(value)}" for x, value in outline) + "Z"
    edges = [0, *((a + b) / 2 for a, b in pairwise(xs)), 100]
    dots = [
        Dot(reading, x, y(reading.value), round(left, 2), round(right - left, 2))
        for reading, x, (left, right) in zip(readings, xs, pairwise(edges), strict=False)
        if reading.value is not None
    ]
    drawn = {name: Limit(label, last, path(ys) if last in near else "") for name, (label, ys, last) in stated.items()}
    line, axis = path([reading.value for reading in readings]), [(y(level), spell(level)) for level in levels]
    return Chart(title, spell, line, band, drawn, dots, axis, _dates(readings, xs), cuts)


def _pieces(points: list[tuple[float, _Value | None]]) -> list[list[tuple[float, _Value]]]:
    """A line stops where a value is missing."""
    runs = groupby(points, key=lambda point: point[1] is not None)
    return [[(x, value) for x, value in run if value is not None] for is_known, run in runs if is_known]


def _positions(times: list[float]) -> tuple[list[float], list[float]]:
    """Where each time lies, and where a pause is cut. Uncut, one check dated years later would squeeze the rest."""
    pauses = [later - earlier for earlier, later in pairwise(times)]
    if not any(pauses):
        return [round(100 * (n + 0.5) / len(times), 2) for n in range(len(times))], []
    longest = _LONGEST_STEP * median_low(filter(None, pauses))
    steps = list(accumulate((min(pause, longest) for pause in pauses), initial=0.0))
    xs = [round(1 + 98 * step / steps[-1], 2) for step in steps]
    return xs, [(a + b) / 2 for (a, b), pause in zip(pairwise(xs), pauses, strict=True) if pause > longest]


def _usual_edges(readings: Sequence[Reading]) -> list[float]:
    """The first ranges of a series are wide, and must not set the scale."""
    ranges = [reading.expected for reading in readings if reading.expected]
    return [median_low(edges) for edges in zip(*ranges, strict=True)]


def _drawable(value: float) -> float:
    """Near the ends of what a float holds, an axis would overflow or have no step."""
    return 0 if abs(value) < 1e-200 else max(min(value, 1e200), -1e200)


def _levels(values: list[float], top: float | None) -> list[float]:
    """Round numbers that span the values."""
    low, high = _drawable(min(values)), _drawable(max(values))
    if high - low <= 1e-12 * abs(high):
        margin = abs(high) / 10 or (0.01 if top else 1)
        low, high = low - margin * bool(low), high + margin
    power = 10 ** math.floor(math.log10(high / 4 - low / 4))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= (high / 4 - low / 4) * 0.999)
    levels = [n * step for n in range(math.floor(low / step), math.ceil(high / step) + 1)]
    return [level for level in levels if top is None or level <= top * 1.0001]


def _dates(readings: Sequence[Reading], xs: list[float]) -> list[tuple[float, str]]:
    if not readings:
        return []
    is_short = (readings[-1].entry.at - readings[0].entry.at).days < 2
    chosen: dict[float, str] = {}
    for wanted in (100 * n / (_DATES - 1) for n in range(_DATES)):
        x, reading = min(zip(xs, readings, strict=True), key=lambda pair: abs(pair[0] - wanted))
        if abs(x - wanted) < 6:
            chosen[x] = reading.entry.at.strftime("%b %d %H:%M" if is_short else "%Y-%m-%d")
    return list(chosen.items()) or [(xs[0], f"{readings[0].entry.at:%Y-%m-%d}")]
