"""Times the audit of an append of 1% to a large table, against a check of a table that has only those rows.

Each job is a process of its own, as in a DAG. Run it with a Python whose Spark has Iceberg and Delta.
"""

import argparse
import os
import shutil
import sys
import time
from dataclasses import replace
from datetime import UTC, datetime
from fractions import Fraction

import pyspark
from pyspark.sql import SparkSession

from airflow_dq import Suite, _pipeline
from airflow_dq._core import wire
from airflow_dq._core.audits import Audit
from airflow_dq._core.jobs import Decision, Failure, Invocation, Job, PublishJob, StageJob
from airflow_dq._job import runner
from airflow_dq._launch.installation import spark_home
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._suite import compiler
from airflow_dq._suite.destination import WriteOptions
from benchmarks.whole import DATA, DIRTY, HERE, ICEBERG, SUITE, run

OUT = DATA / "audits"
JARS = HERE.parent / ".jars" / f"spark-{pyspark.__version__.rpartition('.')[0]}"
CONF = {
    **ICEBERG,
    "spark.jars": ",".join(map(str, JARS.glob("*.jar"))),
    "spark.sql.extensions": f"{ICEBERG['spark.sql.extensions']},io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.sql.catalog.lake.warehouse": (OUT / "lake").as_uri(),
    "spark.master": "local[2]",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
}
TIMED = ("alone", "stage", "check", "publish")
GOAL = 1.3


class Round:
    """Its methods are the steps, in their order."""

    def __init__(self, format: str, number: int, by_hand: bool) -> None:
        builder = SparkSession.builder
        for name, value in CONF.items():
            builder = builder.config(name, value)
        self.spark, self.format, self.number = builder.getOrCreate(), format, number
        run = Invocation(str(number), datetime.now(UTC), str(number), is_task=True, is_scheduled=not by_hand)
        self.writing = WriteOptions(self._place("all"), "append", None, OUT / "bad").destination(OUT, run=run)

    def _place(self, name: str) -> dict[str, str]:
        return {"table": f"lake.bench.{name}"} if self.format == "iceberg" else {"path": f"{OUT}/{name}"}

    def _name(self, name: str) -> str:
        return f"lake.bench.{name}" if self.format == "iceberg" else f"delta.`{OUT}/{name}`"

    def measure(self, job: Job):
        result = runner.run(SparkEnvironment(self.spark), job)
        assert not isinstance(result, Failure), result
        return result

    def _check(self, name: str, **more: object):
        given = {"source": self._place(name), "references": {}, "variables": {}, "now": None, "folder": OUT}
        return compiler.check_job(Suite.load(SUITE), **given, **more)

    def create(self) -> None:
        for name, where in {"all": "TRUE", "new": "pmod(l_orderkey DIV 32, 100) = 0"}.items():
            rows = f"SELECT * FROM parquet.`{DIRTY}` WHERE {where}"
            self.spark.sql(f"CREATE TABLE {self._name(name)} USING {self.format} AS {rows}")

    def alone(self) -> None:
        print(_pipeline.check(self, self._check("new", with_fingerprints=False), None).report.rows)

    def stage(self) -> None:
        job = StageJob(self.writing.target, "lineitem", "dq_audit_bench", 3600, str(OUT), True, False)
        (OUT / "staging").write_text(self.measure(job).table)

    def job(self) -> None:
        rows = self.spark.table(self._name("new"))
        rows = rows.withColumn("l_orderkey", rows.l_orderkey + 10_000_000 * self.number)
        rows.writeTo((OUT / "staging").read_text()).append()

    def check(self) -> None:
        job = self._check("all", with_fingerprints=True, destination=self.writing)
        checked = _pipeline.check(self, replace(job, audit=Audit("dq_audit_bench", False, Fraction(1))), None)
        (OUT / "decision").write_text(wire.dumps(checked.decision))
        print(checked.report.rows)

    def publish(self) -> None:
        self.measure(PublishJob(wire.loads((OUT / "decision").read_text(), Decision), self.writing, str(OUT)))


def take(step: str, number: int) -> tuple[float, str]:
    started = time.perf_counter()
    said = run(sys.executable, "-m", "benchmarks.audits", *sys.argv[1:], "--step", step, "--rounds", number)
    return time.perf_counter() - started, said


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("format", choices=["iceberg", "delta"])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--by-hand", action="store_true", help="runs that are triggered, and not scheduled")
    parser.add_argument("--step", help=argparse.SUPPRESS)
    given = parser.parse_args()
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_HOME": str(spark_home())}
    if given.step:
        getattr(Round(given.format, given.rounds, given.by_hand), given.step)()
        return
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir(parents=True)
    take("create", 0)
    means = dict.fromkeys(TIMED, 0.0)
    for number in range(1, given.rounds + 1):
        taken = {step: take(step, number) for step in ("alone", "stage", "job", "check", "publish")}
        assert taken["alone"][1] == taken["check"][1], "both have judged the same rows"
        print("a round:", *(f"{step} {taken[step][0]:.1f}" for step in TIMED), file=sys.stderr)
        means = {step: mean + taken[step][0] / given.rounds for step, mean in means.items()}
    ratio = means["check"] / means["alone"]
    print(given.format, *(f"{step} {mean:.1f} s " for step, mean in means.items()))
    print(f"check over alone: {ratio:.2f}   target {GOAL}: {'met' if ratio <= GOAL else 'MISSED'}")


if __name__ == "__main__":
    main()
