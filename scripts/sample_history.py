"""Fills a history with real checks of the sample data, for `make ui`. They run on Sail, where that is quick."""

import csv
import gzip
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from airflow_dq import Suite, SuiteError, _pipeline
from airflow_dq._cli.running import SessionRunner
from airflow_dq._launch.sessions import session
from airflow_dq._run import Run
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._suite import compiler, destination
from airflow_dq.history import _waivers
from airflow_dq.history._entries import Origin
from airflow_dq.history._store import HistoryStore

EXAMPLES = Path(__file__).absolute().parent.parent / "example_dags"
PUBLISHED_FROM = date(2013, 2, 20)  # a publish takes longer than a check
PLANES = {
    "name": "planes",
    "key": ["tailnum"],
    "rules": [
        {"kind": "unique", "name": "one_per_tail", "column": "tailnum", "action": "halt", "owner": "fleet"},
        {"kind": "not_null", "name": "year_known", "column": "year", "action": "halt", "owner": "fleet"},
    ],
}
AIRPORTS = {"name": "airports", "rules": [{"kind": "not_null", "column": "time_zone", "action": "halt"}]}


class Gate:
    """Does what the gate's tasks do, without Airflow."""

    def __init__(self, runner: SessionRunner, store: HistoryStore, folder: Path) -> None:
        self.runner, self.store, self.folder = runner, store, folder

    def run(self, suite: Suite, source: Path, day: date, publishes: bool = False) -> None:
        origin = Origin.outside_airflow(compiler.instant(day), str(day))
        run = Run(suite, source, {}, {}, origin.at, self.folder, self.store, origin, is_published_later=publishes)
        with run.recording_errors():
            checked = run.check(self.runner)
        report = self.folder / f"reports/{suite.name}/{day}/report.json"
        report.parent.mkdir(parents=True, exist_ok=True)
        report.write_text(checked.report.to_json())
        self.store.update(checked.entry, report_path=str(report))
        if publishes:
            places = {"target": f"silver/{suite.name}", "quarantine": f"quarantine/{suite.name}"}
            writing = destination.WriteOptions(**places, mode="append", batch_id=day).destination(self.folder)
            _pipeline.publish(self.runner, checked, writing, self.store)


def fill(store: HistoryStore, folder: Path) -> None:
    """A blizzard halts the flights, watch finds a new unit, a rule is waived, and one suite names a wrong column."""
    flights, watch = (Suite.load(EXAMPLES / f"rules/{name}.yaml") for name in ("flights", "flights_watch"))
    days = flights_by_day()
    with session("sail", {}) as spark:
        gate = Gate(SessionRunner(SparkEnvironment(spark)), store, folder)
        for day, rows in sorted(days.items()):
            landed = land(folder / f"landing/{day}.csv", rows)
            gate.run(flights, landed, day, publishes=day >= PUBLISHED_FROM)
            if day == max(days):
                in_seconds = [row | {"air_time": 60 * int(row["air_time"])} for row in rows if row["air_time"] != "NA"]
                landed = land(folder / "landing/in_seconds.csv", in_seconds)
            if day.month == 2:
                gate.run(
                    watch.model_copy(update={"watch": watch.watch.model_copy(update={"on_incident": "warn"})}),
                    landed,
                    day,
                )
        until, reason = datetime.now(UTC) + timedelta(3), "The registry sends the missing years on Monday"
        since = compiler.instant(max(days))
        _waivers.waive(store, "planes", "year_known", since=since, until=until, reason=reason, user="admin")
        planes = Suite(**PLANES, source={"path": "planes.csv", "options": {"nullValue": "NA"}})
        gate.run(planes, EXAMPLES / "data/planes.csv", max(days))
        with suppress(SuiteError):
            gate.run(Suite(**AIRPORTS), EXAMPLES / "data/airports.csv", max(days))


def flights_by_day() -> dict[date, list[dict[str, str]]]:
    days = defaultdict(list)
    with gzip.open(EXAMPLES / "data/flights.csv.gz", "rt") as file:
        for row in csv.DictReader(file):
            days[date(int(row["year"]), int(row["month"]), int(row["day"]))].append(row)
    return days


def land(path: Path, rows: list[dict]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path
