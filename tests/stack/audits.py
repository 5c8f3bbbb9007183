"""A table whose own job is audited, without Airflow."""

import itertools
from dataclasses import replace
from datetime import UTC, datetime
from fractions import Fraction

from airflow_dq._core.audits import Audit
from airflow_dq._core.jobs import Invocation, PublishJob, StageJob
from airflow_dq._storage.environment import SparkEnvironment
from tests.helpers import POSITIVE, check_job, destination_of, ids, replay_job, run, run_check

_numbers = itertools.count()
HALTS = {"kind": "range", "name": "small", "column": "qty", "max": 99, "action": "halt"}


def merge(*rows):
    return (
        f"MERGE INTO $table AS t USING (SELECT * FROM VALUES {', '.join(map(str, rows))} AS v(id, qty, day)) AS s "
        "ON t.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    )


def insert(*rows):
    return f"INSERT INTO $table VALUES {', '.join(map(str, rows))}"


def overwrite(*rows):
    """The session overwrites partitions dynamically."""
    return f"INSERT OVERWRITE $table VALUES {', '.join(map(str, rows))}"


class Audited:
    """It starts with the ids 1 and 2 on mon, and 3 on tue, whose qty is 5."""

    def __init__(self, spark, folder, format, database="", properties="", id="id"):
        self.spark, self.folder, self.format = spark, folder, format
        self.name = f"{database or ('lake.sales' if format == 'iceberg' else 'default')}.audited{next(_numbers)}"
        self.batch_id = None
        self.location, self.rules = {"table": self.name}, [POSITIVE, HALTS]
        self.sql(
            f"CREATE TABLE $table ({id} INT, qty INT, day STRING) USING {format} PARTITIONED BY (day) {properties}"
        )
        self.sql(insert((1, 5, "mon"), (2, 5, "mon"), (3, 5, "tue")))

    def sql(self, statement, name=None):
        return self.spark.sql(statement.replace("$table", name or self.name)).collect()

    def _destination(self, day):
        run = Invocation(day, datetime.now(UTC), day, is_task=True, is_scheduled=day != "by_hand")
        return destination_of(self.location, "append", self.batch_id, self.folder / "bad", run=run)

    def stage(self, day, seconds=3600, by_setting=False, **how):
        table = self._destination(day).target
        job = StageJob(table, "test", f"dq_audit_{day}", seconds, str(self.folder), True, by_setting, **how)
        return run(self.spark, job).table

    def check(self, day, whole=False):
        job = check_job(self.location, *self.rules, destination=self._destination(day))
        job = replace(job, audit=Audit(f"dq_audit_{day}", whole, Fraction(1, 2)), may_be_approved=True)
        return run_check(self.spark, replace(job, work_dir=str(self.folder)))

    def publish(self, checked):
        decision = checked.decision.if_approved or checked.decision
        writing = self._destination(decision.check.destination.run.key)
        return run(self.spark, PublishJob(decision, writing, str(self.folder / "scratch")))

    def judge(self, day, *statements, whole=False):
        staging = self.stage(day)
        for statement in statements:
            self.sql(statement, staging)
        return self.check(day, whole)

    def load(self, day, *statements, whole=False):
        """Return the verdict, and how many rows were judged."""
        checked = self.judge(day, *statements, whole=whole)
        if checked.report.verdict != "halt":
            self.publish(checked)
        return checked.report.verdict, checked.report.rows

    def replay(self):
        job = replay_job([{**POSITIVE, "greater_than": -9}], self.location, self.folder / "bad")
        return run(self.spark, replace(job, scratch=str(self.folder / "scratch")))

    @property
    def rows(self):
        SparkEnvironment(self.spark).refresh(self.name)
        return sorted(tuple(row[:2]) for row in self.sql("SELECT * FROM $table"))

    @property
    def dropped(self):
        return ids(self.folder / "bad")

    @property
    def stagings(self):
        if self.format == "iceberg":
            return [row[0] for row in self.sql("SELECT name FROM $table.refs WHERE name <> 'main'")]
        return [row[1] for row in self.sql(f"SHOW TABLES LIKE '{self.name.partition('.')[2]}_*'")]
