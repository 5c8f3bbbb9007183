"""Fills a history with real checks of the sample data, for `make ui`. They run on Sail, where that is quick.

They are dated as if the flights of 28 February 2013 had arrived last night.
"""

import csv
import gzip
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path

import sqlalchemy as sa

from airflow_dq import Suite, SuiteError, _pipeline
from airflow_dq._cli.running import SessionRunner
from airflow_dq._core.errors import JobError
from airflow_dq._launch.sessions import session
from airflow_dq._run import Run
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._suite import destination
from airflow_dq.history import _waivers
from airflow_dq.history._entries import Origin
from airflow_dq.history._schema import CHECKS, EVENTS
from airflow_dq.history._store import HistoryStore

EXAMPLES = Path(__file__).absolute().parent.parent / "example_dags"
LAST_DAY = date(2013, 2, 28)
Rows = list[dict[str, str]]
PLANES = {
    "name": "planes",
    "key": ["tailnum"],
    "rules": [
        {"kind": "unique", "name": "one_per_tail", "column": "tailnum", "action": "halt", "owner": "fleet"},
        {"kind": "not_null", "name": "year_known", "column": "year", "action": "halt", "owner": "fleet"},
    ],
}
AIRPORTS = {"name": "airports", "rules": [{"kind": "not_null", "column": "time_zone", "action": "halt"}]}
RULES_OF_PARTS = [
    {"kind": "not_null", "name": "departed", "column": "dep_time", "action": "drop", "coverage": 0.95},
    {"kind": "in_set", "name": "origin_known", "column": "origin", "values": ["EWR", "JFK", "LGA"], "action": "halt"},
    {"kind": "range", "name": "delay_plausible", "column": "dep_delay", "max": 300, "action": "warn"},
]
# The flights are also split into many small tables: by which column, into how many, their names, and their owners.
PARTS = [
    ("origin", 3, "departures", ["operations"]),
    ("carrier", 11, "carrier", ["partners", "revenue"]),
    ("dest", 22, "arrivals", ["network", "ground services", "revenue"]),
]


def dated(day: date) -> datetime:
    yesterday = datetime.now(UTC).date() - timedelta(1)
    return datetime.combine(day + (yesterday - LAST_DAY), time(), UTC)


class Gate:
    """Does what the gate's tasks do, without Airflow."""

    def __init__(self, runner: SessionRunner, store: HistoryStore, folder: Path) -> None:
        self.runner, self.store, self.folder = runner, store, folder

    def run(self, suite: Suite, source: Path, day: date, dag_id: str, publishes: bool = False) -> None:
        at = dated(day)
        origin = Origin(str(day), at, dag_id, batch=str(at.date()))
        run = Run(suite, source, {}, {}, at, self.folder, self.store, origin, is_published_later=publishes)
        with suppress(SuiteError), run.recording_errors():
            checked = run.check(self.runner)
            report = self.folder / f"reports/{suite.name}/{day}/report.json"
            report.parent.mkdir(parents=True, exist_ok=True)
            report.write_text(checked.report.to_json())
            self.store.update(checked.entry, report_path=str(report))
            if publishes and checked.report.verdict != "halt":
                self._publish(suite, checked, origin)
        self._backdate(suite, at)

    def _publish(self, suite: Suite, checked: _pipeline.Checked, origin: Origin) -> None:
        places = {"target": f"silver/{suite.name}", "quarantine": f"quarantine/{suite.name}"}
        writing = destination.WriteOptions(**places, mode="append", batch_id=origin.batch).destination(self.folder)
        with suppress(JobError):  # which the history shows
            _pipeline.publish(self.runner, checked, writing, self.store)

    def _backdate(self, suite: Suite, at: datetime) -> None:
        """To the night after its date."""
        ran_at = min(at + timedelta(hours=26), datetime.now(UTC))
        with self.store.transaction() as connection:
            connection.execute(sa.update(CHECKS).filter_by(suite=suite.name, at=at).values(ran_at=ran_at))
            connection.execute(sa.update(EVENTS).filter_by(suite=suite.name, checked_for=at).values(at=ran_at))


def fill(store: HistoryStore, folder: Path) -> None:
    days = flights_by_day()
    with session("sail", {}) as spark:
        gate = Gate(SessionRunner(SparkEnvironment(spark)), store, folder)
        check_flights(gate, days)
        check_parts(gate, {day: rows for day, rows in days.items() if (LAST_DAY - day).days < 8})
        check_references(gate)


def check_flights(gate: Gate, days: dict[date, Rows]) -> None:
    """A blizzard halts the flights, and on the last day watch finds a new unit."""
    flights, watch = (Suite.load(EXAMPLES / f"rules/{name}.yaml") for name in ("flights", "flights_watch"))
    changed = {"on_incident": "warn", "exclude": ["year", "month", "day"]}  # which are not those of the checks' dates
    watch = watch.model_copy(update={"watch": watch.watch.model_copy(update=changed)})
    for day, rows in sorted(days.items()):
        landed = land(gate.folder / f"landing/flights/{day}.csv", rows)
        gate.run(flights, landed, day, "load_flights", publishes=(LAST_DAY - day).days < 4)  # a publish takes long
        if day == LAST_DAY:
            in_seconds = [row | {"air_time": 60 * int(row["air_time"])} for row in rows if row["air_time"] != "NA"]
            landed = land(gate.folder / "landing/flights/in_seconds.csv", in_seconds)
        if day.month == 2:
            gate.run(watch, landed, day, "load_flights")


def check_parts(gate: Gate, days: dict[date, Rows]) -> None:
    """One table's feed stops, one gets an unknown code, and one's target has a file that is not ours."""
    (gate.folder / "silver/arrivals_bos").mkdir(parents=True)
    (gate.folder / "silver/arrivals_bos/notes.txt").write_text("left here")
    for column, count, prefix, owners in PARTS:
        for number, (value, _) in enumerate(Counter(row[column] for row in days[LAST_DAY]).most_common(count)):
            name, source = f"{prefix}_{value.lower()}", {"path": "-", "options": {"nullValue": "NA"}}
            defaults = {"owner": owners[number % len(owners)]}
            suite = Suite(name=name, source=source, key=["carrier", "flight"], defaults=defaults, rules=RULES_OF_PARTS)
            dates = sorted(days)[:-3] if name == "carrier_wn" else sorted(days)
            for day in dates:
                rows = [row for row in days[day] if row[column] == value]
                if (name, day) == ("carrier_dl", LAST_DAY):
                    rows = [row | {"origin": row["origin"].replace("LGA", "KLGA")} for row in rows]
                landed = land(gate.folder / f"landing/{name}/{day}.csv", rows)
                gate.run(suite, landed, day, f"load_{prefix}", publishes=day == dates[-1])


def check_references(gate: Gate) -> None:
    """A rule is waived, and one suite names a wrong column."""
    until, reason = datetime.now(UTC) + timedelta(3), "The registry sends the missing years on Monday"
    _waivers.waive(gate.store, "planes", "year_known", since=dated(LAST_DAY), until=until, reason=reason, user="admin")
    planes = Suite(**PLANES, source={"path": "planes.csv", "options": {"nullValue": "NA"}})
    gate.run(planes, EXAMPLES / "data/planes.csv", LAST_DAY, "load_references", publishes=True)
    gate.run(Suite(**AIRPORTS), EXAMPLES / "data/airports.csv", LAST_DAY, "load_references")


def flights_by_day() -> dict[date, Rows]:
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
