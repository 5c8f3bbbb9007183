"""The stretch of time for which a DAG run stands, so that another DAG's checks can be matched with it."""

from datetime import UTC, datetime, timedelta
from typing import Any

from croniter import croniter

_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)
_TICK = timedelta(microseconds=1)


def of_run(dag: Any, run: Any) -> dict[str, str]:
    """It starts at `since` and ends before `until`. The checks dated up to `due` are there by the time of the run.

    It starts on the day or on the hour, because a producer seldom runs at the very minute of its consumer.
    """
    date = _local(run.logical_date or run.run_after, dag)
    start, end = run.data_interval_start, run.data_interval_end
    has_interval = bool(start and end and start <= date < end)
    length = end - start if has_interval else (run.logical_date and _step(dag.timetable, date)) or _DAY
    if length >= _DAY - _HOUR:  # a day on which the clocks change
        since = date.replace(hour=0, minute=0, second=0, microsecond=0)
        until = since + _DAY * (round(length / _DAY) if has_interval else 1)
    else:
        since = date.replace(minute=0, second=0, microsecond=0).astimezone(UTC)
        if length < _HOUR:
            since += (date - since) // length * length
        until = max(since + length, date + _TICK)
    due = min(end, until) - _TICK if has_interval else run.logical_date or since
    moments = {"since": since, "until": until, "date": date, "due": due}
    return {name: moment.astimezone(UTC).isoformat() for name, moment in moments.items()}


def _local(moment: datetime, dag: Any) -> datetime:
    """A plain datetime, whose days are those of the DAG's calendar."""
    return datetime.fromtimestamp(moment.timestamp(), dag.timezone or UTC)


def _step(timetable: Any, date: datetime) -> timedelta | None:
    """The time between runs around this date, if the timetable tells."""

    def part(name: str) -> Any:
        return getattr(timetable, name, None) or getattr(timetable, f"_{name}", None)  # the second in Airflow 3.1

    if inner := part("timetables") or [one for one in [part("timetable")] if one]:
        return min(filter(None, (_step(one, date) for one in inner)), default=None)
    if delta := part("delta"):
        return timedelta(seconds=(date + delta).timestamp() - date.timestamp())
    if expression := part("expression"):
        times = croniter(expression, date)
        after, own, before = times.get_next(float), times.get_prev(float), times.get_prev(float)
        return timedelta(seconds=min(after - own, own - before))
    return None
