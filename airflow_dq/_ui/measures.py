"""Turns the history's entries into charts: of the row count, of a rule, and of a watched column's measures."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from airflow_dq._core.messages import amount
from airflow_dq._core.profile import LEVELS, ColumnProfile
from airflow_dq._core.report import Change
from airflow_dq._display import share
from airflow_dq._ui import charts, render
from airflow_dq._ui.charts import Chart, Reading
from airflow_dq.history import _bands, _expected, _wording
from airflow_dq.history._entries import Entry, Point
from airflow_dq.history._expected import Range, Sample
from airflow_dq.history._watch import columns
from airflow_dq.history._watch.changes import MEASURES_PER_COLUMN

_Judge = Callable[[Sequence[Sample], int], list[Range | None]]


class Profiled(NamedTuple):
    rows: int
    column: ColumnProfile
    watched: int  # how many columns
    type: str

    @property
    def present(self) -> int:
        return self.rows - self.column.counts["null"]


class _Measure(NamedTuple):
    title: str
    read: Callable[[Profiled], float | None]
    spell: Callable[[float], str]
    is_share: bool = False
    is_row_value: bool = False


def _share(value: float) -> str:
    return share(round(value, 12))


def _number(value: float) -> str:
    return _wording.number(float(f"{value:.12g}"))


def of_rows(entries: Sequence[Entry]) -> Chart:
    readings = [Reading(entry, entry.rows, "incident" * entry.rows_incident) for entry in entries]
    return charts.draw("Rows", readings, _number, {"usual": ("usual", [entry.rows_baseline for entry in entries])})


def trouble(entry: Entry, rule: str) -> Point | None:
    point = entry.point(rule)
    return point if point and (point.incident or point.outcome != "pass") else None


def failures(entries: Sequence[Entry], rule: str) -> int:
    return sum(bool(trouble(entry, rule)) for entry in entries)


def of_rule(lead_in: Sequence[Entry], entries: Sequence[Entry], rule: str, with_ranges: bool = True) -> Chart:
    """A row rule's rate of violations. Of a whole-table rule, the number that it observed or else whether it failed."""
    points = {entry.id: point for entry in [*lead_in, *entries] if (point := entry.point(rule))}
    shown = [(entry, points[entry.id]) for entry in entries if entry.id in points]
    is_rate = not shown or shown[-1][1].tolerated is not None
    is_number = not is_rate and any(point.observed is not None for _, point in shown)

    def value(point: Point) -> float | None:
        return point.observed if is_number else point.rate

    ranges: dict[int, Range | None] = {}
    if with_ranges and shown and (is_rate or is_number):
        # A baseline starts again when the rule counts something else.
        same = {number: point for number, point in points.items() if point.definition == shown[-1][1].definition}
        values = {number: (value(point), point.evaluated) for number, point in same.items()}
        judge = _expected.of_rates if is_rate else partial(_expected.of_numbers, sigmas=_bands.sigmas_for(1))
        ranges = _ranges(lead_in, entries, values, judge, {number for number in same if same[number].is_excused})
    readings = []
    for entry, point in shown:
        mark = "incident" if point.incident and point.outcome != "halt" else point.outcome.removeprefix("pass")
        note = f"{point.violations:,} of {amount(point.evaluated, 'row')}" if is_rate else ""
        readings.append(
            Reading(entry, value(point), render.carried_out(mark, entry.verdict), ranges.get(entry.id), note)
        )
    if is_number:
        return charts.draw("Observed value", readings, _number, from_zero=False)
    if not is_rate:
        return charts.draw("Result", readings, lambda failed: {0.0: "passes", 1.0: "fails"}.get(failed, ""), top=1)
    limits = {
        "tolerated": ("tolerated", [point.tolerated for _, point in shown]),
        "halt": ("halt_above", [point.halt_above for _, point in shown]),
    }
    return charts.draw("Violation rate", readings, _share, limits if with_ranges else None, top=1)


def _ranges(
    lead_in: Sequence[Entry],
    entries: Sequence[Entry],
    values: Mapping[int, tuple[float | None, int]],
    judge: _Judge,
    excused: frozenset[int] | set[int] = frozenset(),
) -> dict[int, Range | None]:
    """`values` has each entry's value, and the number of rows that it was measured on."""
    samples = {}
    for entry in [*lead_in, *entries]:
        value, rows = values.get(entry.id, (None, 0))
        if value is not None:
            reading = _bands.Reading(entry.at, value, max(rows, 1), entry.acceptance)
            samples[entry.id] = Sample(reading, entry.is_usual and (bool(entry.acceptance) or entry.id not in excused))
    first = sum(entry.id in samples for entry in lead_in)
    return dict(zip(list(samples)[first:], judge(list(samples.values()), first), strict=True))


def _count_share(count: str, one: Profiled) -> float | None:
    rows = one.rows if count == "null" else one.present
    return one.column.counts[count] / rows if rows and count in one.column.counts else None


def _quantile(field: str, level: float, one: Profiled) -> float | None:
    quantiles: list[float] = getattr(one.column, field)
    return quantiles[LEVELS.index(level)] if quantiles else None


def _lag(one: Profiled) -> float | None:
    seconds = _quantile("lags", 0.5, one)
    return None if seconds is None else seconds / 3600


def _length(one: Profiled) -> float | None:
    """Of text that holds numbers or times, those say more."""
    return None if one.column.numbers or one.column.lags else _quantile("lengths", 0.5, one)


# By the names that changes have for them. The first five are always shown, and the others if they changed.
_MEASURES = {
    "median": _Measure("Median", partial(_quantile, "numbers", 0.5), _number, is_row_value=True),
    "lag": _Measure("Hours from the median time to the check", _lag, _number, is_row_value=True),
    "null_share": _Measure("Share of NULLs", partial(_count_share, "null"), _share, is_share=True),
    "distinct_share": _Measure(
        "Share of distinct values", lambda one: one.column.distinct / one.present if one.present else None, _share, True
    ),
    "length": _Measure("Median length", _length, _number),
}
_ALWAYS = list(_MEASURES)
for _count, _noun in columns.SHARES.items():
    _MEASURES.setdefault(f"{_count}_share", _Measure(f"Share of {_noun}", partial(_count_share, _count), _share, True))
for _level in (0.01, 0.05, 0.25, 0.75, 0.95, 0.99):
    _read = partial(_quantile, "numbers", _level)
    _MEASURES[f"p{100 * _level:.0f}"] = _Measure(_wording.quantile(_level), _read, _number, is_row_value=True)


def of_column(
    lead_in: Sequence[Entry],
    entries: Sequence[Entry],
    profiles: Mapping[int, Profiled],
    changes: Sequence[tuple[Entry, Change]],
    shows_values: bool,
) -> list[Chart]:
    """The measures that changed come first."""
    changed = {(entry.id, change.measure) for entry, change in changes}
    sigmas = _bands.sigmas_for(MEASURES_PER_COLUMN * max((one.watched for one in profiles.values()), default=1))
    drawn = []
    for name in dict.fromkeys([*(change.measure for _, change in reversed(changes)), *_ALWAYS]):
        measure = _MEASURES.get(name)
        if measure is None or (measure.is_row_value and not shows_values):
            continue
        values = {number: (measure.read(one), one.rows) for number, one in profiles.items()}
        judge = partial(_expected.of_shares if measure.is_share else _expected.of_numbers, sigmas=sigmas)
        ranges = _ranges(lead_in, entries, values, judge)
        readings = [
            Reading(entry, values[entry.id][0], "incident" * ((entry.id, name) in changed), ranges.get(entry.id))
            for entry in entries
            if entry.id in values
        ]
        if any(reading.value is not None for reading in readings):
            top = 1 if measure.is_share else None
            drawn.append(charts.draw(measure.title, readings, measure.spell, from_zero=measure.is_share, top=top))
    return drawn
