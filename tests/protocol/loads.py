"""Runs the model's steps with the product."""

import time
import uuid
from dataclasses import dataclass, replace
from pathlib import Path

from airflow_dq._core.errors import JobError, SuiteError
from tests.helpers import checked_job, replay_job, run, suite
from tests.protocol.model import Publish, Row, in_order
from tests.protocol.places import write_source

NEW_KEY = {"kind": "not_exists_in", "name": "new", "column": "id", "reference": "target"}


@dataclass(frozen=True)
class Gate:
    """A gate's arguments. It can be sent to another process."""

    folder: Path
    target: dict
    quarantine: dict
    is_partitioned: bool
    credentials: dict | None

    def job(self, spark, step):
        """For a publish, this runs the check."""
        rules = [{"kind": "range", "name": "enough", "column": "qty", "min": step.least}, *[NEW_KEY] * step.unique]
        options = {}
        if step.merge:
            options["merge_order"] = "seq" if step.merge.ordered else None
            options["delete_when"] = "op = 'D'" if step.merge.deletes else None
        if not isinstance(step, Publish):
            options |= {"mode": "merge" if step.merge else None, "batches": step.batches}
            options["partition_by"] = "day" if self.is_partitioned else None
            job = replay_job(suite(*rules, key=["id"]), self.target, self.quarantine, **options)
            return replace(job, scratch=str(self.folder / "scratch"))
        if step.days:
            options["partitions"] = {"day": list(step.days)}
        elif self.is_partitioned or step.mode == "overwrite_partitions":
            options["partition_by"] = "day"
        options |= {"batch": step.batch, "quarantine": self.quarantine, "allow_empty": step.allow_empty}
        source = write_source(self.folder / f"in/{uuid.uuid4().hex}.parquet", step.rows)
        options |= {"key": "id", "credentials": self.credentials}
        return checked_job(spark, self.folder, source, self.target, step.mode, *rules, **options)


def perform(spark, gate, step):
    """The job's result, or the error with which it failed."""
    try:
        return run(spark, gate.job(spark, step), gate.credentials)
    except (JobError, SuiteError) as error:
        return error


def job_of(spark, gate, step):
    return gate.job(spark, step)


def publish_after(spark, job, credentials, delay):
    time.sleep(delay)
    try:
        return run(spark, job, credentials)
    except JobError as error:
        return error


def batch(name, ids, mode="append", seqs=(1, 1), **options):
    """Even ids are Monday's and have the first seq. The last row has qty 0, so the usual rule drops it."""
    rows = [Row(id, int(id != ids[-1]), ["mon", "tue"][id % 2], seqs[id % 2], "U", f"{name}{id}") for id in ids]
    return Publish(name, tuple(rows), mode, **options)


class Load:
    """A new target and quarantine."""

    def __init__(self, spark, folder, target, quarantine=None, is_partitioned=True):
        folder.mkdir(parents=True, exist_ok=True)
        self.spark = spark
        self.target, self.quarantine = target(folder / "out", spark), (quarantine or target)(folder / "bad", spark)
        self.gate = Gate(
            folder, self.target.location, self.quarantine.location, is_partitioned, self.target.credentials
        )

    def do(self, *steps):
        for step in steps:
            result = run(self.spark, self.gate.job(self.spark, step), self.gate.credentials)
        return result

    @property
    def visible(self):
        """To compare with `World.visible`."""
        kept = [Row(*map(found.get, Row._fields)) for found in self.target.read()]
        dropped = [(Row(*map(found.get, Row._fields)), found["_dq_batch"]) for found in self.quarantine.read()]
        return in_order(kept), in_order(dropped)

    @property
    def ids(self):
        kept, dropped = self.visible
        return sorted(row.id for row in kept), sorted(row.id for row, _ in dropped)
