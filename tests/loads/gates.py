"""A gate as a user sets it up, and the runs that Airflow would give it."""

import csv
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest

from airflow_dq import SuiteError, _pipeline
from airflow_dq._cli.running import SessionRunner
from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import Invocation
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._suite import compiler
from airflow_dq.history import History, _states
from airflow_dq.history._entries import Origin
from tests.helpers import POSITIVE, ROOT, destination_of, replay_job, run, suite
from tests.protocol.places import Folder

LAX = {**POSITIVE, "greater_than": -9}
_NEEDED_BY_SUITE = ("key", "dataset", "on_empty", "private")


def day(number, hour=0):
    return datetime(2026, 3, 1, hour, tzinfo=UTC) + timedelta(days=number - 1)


def write_csv(path, rows, header="id,qty"):
    """`rows` is a list of tuples, or text with a space between the rows."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        rows = [row.split(",") for row in rows.split()] if isinstance(rows, str) else rows
        csv.writer(file, lineterminator="\n").writerows([header.split(","), *rows])
    return path


class Gate:
    """Its rule drops the rows whose qty is not above 0. Any argument can be changed for one run."""

    def __init__(self, spark, folder, kind=Folder, name="out", quarantine=None, **arguments):
        self.spark, self.folder, self.name = spark, folder, name
        self.target, self.quarantine = kind(folder / name, spark), quarantine or Folder(folder / f"{name}_bad", spark)
        self.history = folder / "history.db"
        self.arguments = {"mode": "append", "rules": [POSITIVE], "on_empty": "pass", "batch": None, **arguments}

    def check(self, at, is_task=True, index=-1, is_backfill=False, is_scheduled=False, publishes=True, **changes):
        given = {**self.arguments, **changes}
        due, target = given.pop("due", None), given.pop("target", self.target.location)
        rules = suite(*given.pop("rules"), **{name: given.pop(name) for name in _NEEDED_BY_SUITE if name in given})
        source = given.pop("source")
        source = str(source).replace("{ds}", f"{at:%Y-%m-%d}") if isinstance(source, str | Path) else source
        key = f"{self.name}/publish/{at.isoformat()}"
        invocation = Invocation(key, at, f"{self.name}/{index}/{at.isoformat()}", is_task, index >= 0, is_backfill)
        invocation = replace(invocation, is_scheduled=is_scheduled or is_backfill, due=due)
        to = destination_of(target, **given, quarantine=self.quarantine.location, key=rules.key, run=invocation)
        reading = {"source": source, "references": {}, "variables": {}, "now": at, "folder": ROOT}
        job = compiler.check_job(rules, **reading, with_fingerprints=publishes, destination=to if publishes else None)
        store = History(self.history)._store
        checked = _pipeline.check(self._runner, job, store, Origin(invocation.batch, at))
        return SimpleNamespace(
            report=checked.report,
            publish=lambda: _pipeline.publish(
                self._runner, checked, replace(to, started=datetime.now().timestamp()), store
            ),
        )

    def run(self, at, **changes):
        return self.check(at, **changes).publish()

    def refuses(self, cause, at, **changes):
        before = self.rows()
        with pytest.raises((JobError, SuiteError), match=cause):
            self.run(at, **changes)
        assert self.rows() == before

    def replay(self, *rules, **given):
        rules = suite(*rules or [LAX], key=self.arguments.get("key", []))
        return self._run(replay_job(rules, self.target.location, self.quarantine.location, **given))

    @property
    def _runner(self):
        return SimpleNamespace(
            measure=self._run, publish=self._run, discard=SessionRunner(SparkEnvironment(self.spark)).discard
        )

    def _run(self, job):
        job = replace(job, scratch=str(self.folder / "scratch")) if hasattr(job, "scratch") else job
        return run(self.spark, job, self.target.credentials)

    def rows(self, *columns):
        """Of the target and of the quarantine, each as text: `1:5 2:5` for the columns id and qty."""

        def text(place):
            rows = place.read() if place.exists() else []
            return " ".join(sorted(":".join(str(row.get(name)) for name in columns or ["id", "qty"]) for row in rows))

        return text(self.target), text(self.quarantine)

    @property
    def state(self):
        (table,) = _states.tables(History(self.history)._store)
        return table.state

    @property
    def ids(self):
        return self.rows("id")
