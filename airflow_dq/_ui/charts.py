"""Places a series' points in a chart's box."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from airflow_dq._display import share
from airflow_dq.history._entries import Entry

WIDTH, HEIGHT = 440, 110


class Reading(NamedTuple):
    entry: Entry
    value: float | None
    baseline: float | None = None
    threshold: float | None = None
    mark: str = ""  # "incident", or an outcome other than pass


@dataclass(frozen=True)
class Chart:
    title: str
    latest: str
    top: str
    lines: dict[str, str]  # SVG paths, by CSS class
    marks: list[tuple[float, float, Reading, str]]


def of_rows(entries: Sequence[Entry]) -> Chart:
    readings = [Reading(e, e.rows, e.rows_baseline, None, "incident" * e.rows_incident) for e in entries]
    return _chart("Rows", readings, lambda rows: f"{rows:,.0f}")


def of_rule(entries: Sequence[Entry], rule: str) -> Chart:
    readings, is_rate = [], True
    for entry in entries:
        if point := entry.point(rule):
            mark = "incident" if point.incident else point.outcome.removeprefix("pass")
            is_rate = point.tolerated is not None
            readings.append(Reading(entry, point.rate, point.baseline if is_rate else None, point.tolerated, mark))
        else:
            readings.append(Reading(entry, None))
    return _chart(rule, readings, share if is_rate else lambda broken: "fails" if broken else "passes")


def _chart(title: str, readings: list[Reading], spell: Callable[[float], str]) -> Chart:
    top = max(value or 0 for reading in readings for value in reading[1:4]) or 1
    first = readings[0].entry.at
    span = (readings[-1].entry.at - first).total_seconds()
    xs = [round(WIDTH * ((r.entry.at - first).total_seconds() / span if span else 0.5), 1) for r in readings]

    def y(value: float) -> float:
        return round(HEIGHT * (1 - value / top), 1)

    def path(field: str) -> str:
        steps, is_drawing = [], False
        for x, reading in zip(xs, readings, strict=True):
            if (value := getattr(reading, field)) is not None:
                steps.append(f"L{x} {y(value)}" if is_drawing else f"M{x} {y(value)}h0")
            is_drawing = value is not None
        return "".join(steps)

    marks = [
        (x, y(r.value), r, spell(r.value)) for x, r in zip(xs, readings, strict=True) if r.mark and r.value is not None
    ]
    latest = readings[-1].value
    lines = {field: path(field) for field in ("threshold", "baseline", "value")}
    return Chart(title, "no rows" if latest is None else spell(latest), spell(top), lines, marks)
