"""Compares a batch's profile with the earlier ones, and lists what changed."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache
from typing import NamedTuple

from airflow_dq._core import privacy
from airflow_dq._core.errors import SuiteError, suggestion
from airflow_dq._core.messages import amount, some
from airflow_dq._core.plan import WatchPlan, is_among
from airflow_dq._core.profile import WHOLE_ROW, BatchProfile
from airflow_dq._core.report import Change
from airflow_dq.history import _bands
from airflow_dq.history._forecasts import LEAST_RUNS, WINDOW
from airflow_dq.history._watch import columns, segments
from airflow_dq.history._watch.series import Found, Seen, Series

_MEASURES_PER_COLUMN = 30
_MAX_NAMED = 10
_NO_TYPE = "void"  # of a column in which a reader met only NULL


class Profiled(NamedTuple):
    at: datetime
    profile: BatchProfile
    acceptance: int | None = None


def changes(watch: WatchPlan, past: Sequence[Profiled], now: Profiled) -> list[Change]:
    """The worst first. `past` has the oldest first."""
    past = [earlier for earlier in past if earlier.profile.rows]
    if not now.profile.rows:  # an empty file may have no columns, and `on_empty` judges it
        return []
    _require_listed_columns(watch, past, now.profile)
    if not past:
        return []
    past = _with_todays_names(past, now.profile)
    found = list(_of_schema(watch, past, now.profile))
    sigmas = sigmas_for(len(now.profile.columns))
    series: dict[str, list[Seen]] = {name.lower(): [] for name in now.profile.columns}
    for at, profile, acceptance in past:
        for name, column in profile.columns.items():
            if name.lower() in series:
                series[name.lower()].append(Seen(at, profile.rows, column, acceptance, bool(profile.backfilled_by)))
    watched = [
        Series(name, series[name.lower()], Seen(now.at, now.profile.rows, column), sigmas)
        for name, column in now.profile.columns.items()
    ]
    found += _without_echoes([one for column in watched for one in columns.changes(column)])
    changed = {one.change.column for one in found}
    for in_segment in filter(None, (segments.of_column(one, changed) for one in watched)):
        # It says more than the changes of its column that it explains, so it comes before them.
        own = [one.severity for one in found if one.change.column == in_segment.change.column]
        explained = [severity for severity in own if severity <= min(3 * in_segment.severity, 1)]
        found.insert(0, in_segment._replace(severity=max([in_segment.severity, *explained])))
    return [one.change for one in sorted(found, key=lambda one: -one.severity)]


def sigmas_for(profiled: int) -> float:
    """All measures share one budget for false alarms. One of the profiled columns is the whole row."""
    return _bands.sigmas_for(_MEASURES_PER_COLUMN * (profiled - 1))


def _without_echoes(found: list[Found]) -> list[Found]:
    """Where rows repeat, the values of each column do."""
    has_repeats = any(one.change.column == WHOLE_ROW for one in found)
    return [one for one in found if not (has_repeats and one.change.measure == "distinct_share")]


def summary(past: Sequence[Profiled], now: Profiled, found: list[Change]) -> str:
    """It holds no row values."""
    if found:
        return f"Changed: {some([change.label for change in found], _MAX_NAMED)}"
    if not now.profile.rows:
        return "There are no rows to watch"
    if (runs := sum(bool(earlier.profile.rows) for earlier in past)) < LEAST_RUNS:
        return f"Watch has too little history to judge values: {runs} of {LEAST_RUNS} earlier runs"
    return f"Nothing changed in {amount(len(now.profile.columns.keys() & now.profile.schema), 'watched column')}"


def _with_todays_names(past: list[Profiled], now: BatchProfile) -> list[Profiled]:
    """A field of a private column is the same field whether a profile has its name or a digest."""
    names = {privacy.field_identity(name): name for name in now.schema if "." in name}
    if not names:
        return past

    @cache
    def today(name: str) -> str:
        return names.get(privacy.field_identity(name), name)

    return [earlier._replace(profile=earlier.profile.renamed(today)) for earlier in past]


def _require_listed_columns(watch: WatchPlan, past: Sequence[Profiled], now: BatchProfile) -> None:
    """A listed column that the last check had is gone, which is a change. Any other is a mistake in the suite."""
    known = [*now.schema, *(past[-1].profile.schema if past else [])]
    for name in watch.columns:
        if not any(is_among(column, [name]) for column in known):
            raise SuiteError(f"watch: the source has no column '{name}'. {suggestion(name, now.schema, 'columns')}")
    if not (now.columns or watch.columns):
        raise SuiteError("watch: exclude leaves no column to watch. Remove watch, or exclude fewer.")


def _of_schema(watch: WatchPlan, past: Sequence[Profiled], now: BatchProfile) -> Iterator[Found]:
    """A column or type that comes and goes, as optional fields of JSON do, is a change only the first time."""
    accepted = max((n for n, earlier in enumerate(past) if earlier.acceptance), default=0)
    schemas = [_in_lower_case(earlier.profile.schema) for earlier in past]
    current, last = _in_lower_case(now.schema), past[-1].profile
    for name in filter(now.schema.__contains__, now.columns):
        kind, kinds = now.schema[name], [schema.get(name.lower()) for schema in schemas]
        typed = [earlier for earlier in kinds[accepted:] if earlier not in (None, _NO_TYPE)]
        if not any(kinds):
            yield Found(2, Change(name, "schema", kind, None, f"{name}: the column is new, of type {kind}"))
        elif typed and kind not in (*typed, _NO_TYPE):
            message = f"{name}: the type changed from {typed[-1]} to {kind}"
            yield Found(3, Change(name, "schema", kind, typed[-1], message))
    for name, kind in last.schema.items():
        if name.lower() not in current and watch.covers(name) and name != last.backfilled_by:
            present = [name.lower() in schema for schema in schemas[-WINDOW:]]
            if all(present[present.index(True) :]):
                yield Found(4, Change(name, "schema", None, kind, f"{name}: the column is gone"))


def _in_lower_case(schema: dict[str, str]) -> dict[str, str]:
    return {name.lower(): kind for name, kind in schema.items()}
