"""Turns the history's entries into charts: of the row count, of a rule, and of a watched column's measures."""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from airflow_dq._core.messages import amount
from airflow_dq._core.profile import ColumnProfile
from airflow_dq._core.report import Change
from airflow_dq._display import share
from airflow_dq._ui import charts, render
from airflow_dq._ui.charts import Chart, Reading
from airflow_dq.history import _bands, _expected, _forecasts, _wording
from airflow_dq.history._entries import BACKFILLED, Entry, Point
from airflow_dq.history._expected import Range, Sample
from airflow_dq.history._watch import charted
from airflow_dq.history._watch.changes import sigmas_for
from airflow_dq.history._watch.series import Seen, Series

_Judge = Callable[[Sequence[Sample], int], list[Range | None]]


class Profiled(NamedTuple):
    rows: int
    column: ColumnProfile
    watched: int  # how many columns
    type: str

    @property
    def present(self) -> int:
        return self.rows - self.column.counts["null"]


def _share(value: float) -> str:
    return share(round(value, 12))


def _number(value: float) -> str:
    return _wording.number(float(f"{value:.12g}"))


def of_rows(entries: Sequence[Entry]) -> Chart:
    readings = [Reading(entry, entry.rows, "incident" * entry.rows_incident) for entry in entries]
    return charts.draw("Rows", readings, _number, {"usual": ("usual", [entry.rows_baseline for entry in entries])})


def trouble(entry: Entry, rule: str) -> Point | None:
    point = entry.point(rule)
    return point if point and not point.passes else None


def failures(entries: Sequence[Entry], rule: str) -> int:
    return sum(bool(trouble(entry, rule)) for entry in entries)


def of_rule(
    lead_in: Sequence[Entry],
    entries: Sequence[Entry],
    rule: str,
    acceptances: Collection[int] = (),
    with_ranges: bool = True,
    shows_observed: bool = True,
) -> Chart:
    """A row rule's rate of violations. Of a whole-table rule, the number that it observed or else whether it failed.

    `acceptances` are those that gave this rule a new baseline.
    """
    points = {entry.id: point for entry in [*lead_in, *entries] if (point := entry.point(rule))}
    shown = [(entry, points[entry.id]) for entry in entries if entry.id in points]
    is_rate = not shown or shown[-1][1].tolerated is not None
    is_number = shows_observed and not is_rate and any(point.observed is not None for _, point in shown)

    def value(point: Point) -> float | None:
        return point.observed if is_number else point.rate

    ranges: dict[int, Range | None] = {}
    if with_ranges and shown and (is_rate or is_number):
        # A baseline starts again when the rule counts something else.
        same = {number: point for number, point in points.items() if point.definition == shown[-1][1].definition}
        values = {number: (value(point), point.evaluated) for number, point in same.items()}
        judge = _expected.of_rates if is_rate else partial(_expected.of_numbers, sigmas=_bands.sigmas_for(1))
        excused = {number for number, point in same.items() if point.is_excused or point.outcome == "halt"}
        ranges = _ranges(lead_in, entries, values, judge, excused, acceptances)
    readings = []
    for entry, point in shown:
        note = f"{point.violations:,} of {amount(point.evaluated, 'row')}" if is_rate else ""
        readings.append(Reading(entry, value(point), _mark(entry, point), ranges.get(entry.id), note))
    if is_number:
        return charts.draw("Observed value", readings, _number, from_zero=False)
    if not is_rate:
        return charts.draw("Result", readings, lambda failed: {0.0: "passes", 1.0: "fails"}.get(failed, ""), top=1)
    limits = {
        "tolerated": ("tolerated", [point.tolerated for _, point in shown]),
        "halt": ("halt_above", [point.halt_above for _, point in shown]),
    }
    return charts.draw("Violation rate", readings, _share, limits if with_ranges else None, top=1)


def _mark(entry: Entry, point: Point) -> str:
    mark = "incident" if point.incident and point.outcome != "halt" else point.outcome.removeprefix("pass")
    return render.carried_out(mark, entry.verdict)


def of_ages(entries: Sequence[Entry], rule: str) -> Chart | None:
    """Of a freshness rule, from the entries' reports. None if no newest time is known, as of a private column."""
    readings = []
    for entry in entries:
        report, hours = entry.report, None
        if newest := next(one.observed for one in report.rules if one.name == rule):
            hours = (datetime.fromisoformat(report.now) - datetime.fromisoformat(str(newest))) / timedelta(hours=1)
        readings.append(Reading(entry, hours, _mark(entry, Point(*entry.counts[rule]))))
    if all(reading.value is None for reading in readings):
        return None
    return charts.draw("Age of the newest value, in hours", readings, _number)


def _ranges(
    lead_in: Sequence[Entry],
    entries: Sequence[Entry],
    values: Mapping[int, tuple[float | None, int]],
    judge: _Judge,
    excused: Collection[int] = (),
    acceptances: Collection[int] = (),
) -> dict[int, Range | None]:
    """`values` has each entry's value, and the number of rows that it was measured on."""
    samples = {}
    for entry in [*lead_in, *entries]:
        value, rows = values.get(entry.id, (None, 0))
        if value is not None:
            acceptance = entry.acceptance if entry.acceptance in acceptances else None
            reading = _forecasts.Reading(entry.at, value, max(rows, 1), acceptance)
            samples[entry.id] = Sample(reading, entry.is_usual and (bool(acceptance) or entry.id not in excused))
    first = sum(entry.id in samples for entry in lead_in)
    return dict(zip(list(samples)[first:], judge(list(samples.values()), first), strict=True))


def of_column(
    lead_in: Sequence[Entry],
    entries: Sequence[Entry],
    profiles: Mapping[int, Profiled],
    changes: Sequence[tuple[Entry, Change]],
    shows_values: bool,
) -> list[Chart]:
    """The measures that changed come first."""
    sigmas = sigmas_for(max((one.watched for one in profiles.values()), default=1))
    is_whole_row = any("batch_rows" in one.column.counts for one in profiles.values())
    always = [Change("", name) for name in charted.ALWAYS if not (is_whole_row and name == "null_share")]
    wanted = [charted.of(change) for change in [*(change for _, change in reversed(changes)), *always]]
    changed = {(entry.id, measure.title) for entry, change in changes if (measure := charted.of(change))}
    seen = {
        entry.id: Seen(entry.at, one.rows, one.column, entry.acceptance, entry.verdict == BACKFILLED)
        for entry in [*lead_in, *entries]
        if (one := profiles.get(entry.id)) and one.rows
    }
    drawn = []
    for measure in {one.title: one for one in wanted if one and (shows_values or not one.is_row_value)}.values():
        known = {number: one for number, one in seen.items() if measure.applies(one)}
        ranges = _ranges_of(measure, lead_in, entries, known, sigmas)
        readings = [
            Reading(
                entry,
                measure.read(known[entry.id]) / measure.unit if entry.id in known else None,
                "incident" * ((entry.id, measure.title) in changed),
                ranges.get(entry.id),
            )
            for entry in entries
            if entry.id in profiles
        ]
        if any(reading.value is not None for reading in readings):
            spell, top = (_share, 1) if measure.is_share else (_number, None)
            drawn.append(charts.draw(measure.title, readings, spell, from_zero=measure.is_share, top=top))
    return drawn


def _ranges_of(
    measure: charted.Measure,
    lead_in: Sequence[Entry],
    entries: Sequence[Entry],
    seen: Mapping[int, Seen],
    sigmas: float,
) -> dict[int, Range]:
    if not (expected := measure.expected):
        return {}
    earlier, shown = ([entry for entry in some if entry.id in seen] for some in (lead_in, entries))
    checks = [(seen[entry.id], entry.is_usual) for entry in [*earlier, *shown]]
    ranges = _expected.ranges(checks, len(earlier), lambda past, now: expected(Series("", past, now, sigmas)))
    found = zip(shown, ranges, strict=True)
    return {entry.id: (edges[0] / measure.unit, edges[1] / measure.unit) for entry, edges in found if edges}
