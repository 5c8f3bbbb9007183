"""Short ways to state a suite, run its jobs and read what they wrote."""

import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pyarrow.dataset

from airflow_dq import Suite, _pipeline
from airflow_dq._cli.running import SessionRunner
from airflow_dq._core.jobs import Failure, PublishJob
from airflow_dq._job import runner
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._suite import compiler, destination, replay
from airflow_dq.rules._base import KINDS

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
FLIGHTS = ROOT / "example_dags/rules/flights.yaml"
# Of the January and February sample, counted with pandas.
FLIGHT_COUNTS = {
    "departed": 1782,
    "arrived": 164,
    "origin_known": 0,
    "delay_plausible": 19,
    "tail_format": 1,
    "one_a_day": 0,
    "dest_known": 1288,
    "plane_known": 8212,
}
FLIGHTS_KEPT, FLIGHTS_DROPPED = 48905, 3050
BUILT_IN = {kind: model for kind, model in KINDS.items() if model.__module__.startswith("airflow_dq.")}
POSITIVE = {"kind": "range", "name": "positive", "column": "qty", "greater_than": 0}


def suite(*rules, **keys):
    return Suite.model_validate({"name": "test", "defaults": {"action": "drop"}, "rules": list(rules), **keys})


def counts(report):
    return [rule.violations for rule in report.rules]


def run(spark, job, credentials=None):
    result = runner.run(SparkEnvironment(spark, credentials or {}), job)
    if isinstance(result, Failure):
        error = result.error()
        error.add_note(result.detail[:3000])
        raise error
    return result


def run_check(spark, job, credentials=None):
    """The pipeline's check, without a history."""
    discard = SessionRunner(SparkEnvironment(spark)).discard
    engine = SimpleNamespace(measure=lambda job: run(spark, job, credentials), discard=discard)
    return _pipeline.check(engine, job, history=None)


def check_job(source, *rules, references=None, with_fingerprints=True, now=None, destination=None, **keys):
    """`destination` is for the reference target."""
    arguments = {"source": source, "references": references or {}, "variables": {}, "now": now}
    arguments["destination"] = destination
    return compiler.check_job(
        suite(*rules or [POSITIVE], **keys), **arguments, folder=ROOT, with_fingerprints=with_fingerprints
    )


def check_place(spark, source, *rules, **keys):
    return run_check(spark, check_job(source, *rules, with_fingerprints=False, **keys)).report


def destination_of(target, mode, batch="b1", quarantine=None, partition_by=None, allow_empty=False, **more):
    """`more` may hold the other options, and key, variables and run."""
    context = {name: more.pop(name) for name in ("key", "variables", "now", "run") if name in more}
    options = destination.WriteOptions(target, mode, partition_by, quarantine, False, batch, allow_empty, **more)
    return options.destination(ROOT, **context)


def publish_job(checked, scratch, target, mode, *arguments, **writing):
    return PublishJob(checked.decision, destination_of(target, mode, *arguments, **writing), str(scratch))


def checked_job(spark, folder, source, target, mode, *rules, credentials=None, key=None, **writing):
    """Check, and return the publish job. `key` is the suite's."""
    keys = {"key": destination.listed(key)} if key else {}
    where = destination_of(target, mode, **keys, **writing)
    checked = run_check(spark, check_job(source, *rules, destination=where, **keys), credentials)
    return PublishJob(checked.decision, where, str(folder / "scratch"))


def gate(spark, folder, source, target, mode, *rules, credentials=None, **writing):
    """Check and publish, as the two tasks do."""
    job = checked_job(spark, folder, source, target, mode, *rules, credentials=credentials, **writing)
    return run(spark, job, credentials)


def replay_job(rules, target, quarantine, **given):
    """`rules` is a list of them, or a suite."""
    options = {"references": {}, "variables": {}, "now": None, "batches": None, "partition_by": None, "dry_run": False}
    rules = rules if isinstance(rules, Suite) else suite(*rules)
    return replay.replay_job(rules, quarantine=quarantine, target=target, folder=ROOT, **options | given)


def write_rows(path, rows):
    """A Parquet file of (id, qty, day) rows."""
    from pyarrow import parquet

    path.parent.mkdir(parents=True, exist_ok=True)
    schema = pyarrow.schema({"id": "int64", "qty": "int64", "day": "string"})
    parquet.write_table(
        pyarrow.Table.from_pylist([dict(zip(schema.names, r, strict=True)) for r in rows], schema), path
    )
    return path


def rows_in(folder):
    """A Parquet folder's rows, as another reader than Spark sees them."""
    if not Path(folder).exists():
        return []
    return pyarrow.dataset.dataset(folder, partitioning="hive").to_table().to_pylist()


def ids(folder):
    return sorted(row["id"] for row in rows_in(folder))


@contextmanager
def session_settings(spark, settings):
    before = {name: spark.conf.get(name) for name in settings}
    for name, value in settings.items():
        spark.conf.set(name, value)
    try:
        yield
    finally:
        for name, value in before.items():
            spark.conf.set(name, value)
