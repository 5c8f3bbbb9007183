"""Runs the pipeline's jobs on a DataFrame, in the caller's own session."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame

from airflow_dq import _pipeline
from airflow_dq._core.jobs import CheckJob, Published, PublishJob, ResolvedLocation
from airflow_dq._core.measurements import Measurements
from airflow_dq._core.report import Report
from airflow_dq._engine.bind.binder import bind
from airflow_dq._engine.bind.bound import BoundSuite
from airflow_dq._engine.bind.table import Table
from airflow_dq._engine.split import kept_and_dropped
from airflow_dq._job import checking, discretion, own_target, publishing
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read import sources

GIVEN = ResolvedLocation("dataframe", "")  # stands in a job for rows that the runner holds


@dataclass(frozen=True)
class Split:
    kept: DataFrame
    dropped: DataFrame
    report: Report


class FrameRunner:
    """One runner serves one check, and keeps its bound suite for the publish or split that follows."""

    _bound: BoundSuite

    def __init__(
        self, env: SparkEnvironment, rows: DataFrame, references: Mapping[str, DataFrame], scratch: str = ""
    ) -> None:
        self._env, self._rows, self._references, self._scratch = env, rows, references, scratch

    def bind(self, job: CheckJob) -> BoundSuite:
        with discretion.keeping_private(job.plan):
            references = {
                name: Table(self._references[name]) if location == GIVEN else sources.read(self._env, location)
                for name, location in job.references.items()
            }
            source = Table(self._rows)
            return bind(job.plan, source, {**references, **own_target.references(self._env, job, source)})

    def measure(self, job: CheckJob) -> Measurements:
        bound = self.bind(job)
        with discretion.keeping_private(job.plan):
            measured, self._bound = checking.measure_batch(bound, job)
        return measured

    def publish(self, job: PublishJob) -> Published:
        job = replace(job, scratch=self._scratch, work_dir=self._scratch)
        with discretion.keeping_private(self._bound.plan):
            return publishing.publish_bound(self._env, self._bound, job)

    def discard(self, staging: str) -> None:
        """Its checks stage nothing: the caller holds the rows until they are published."""

    def split(self, checked: _pipeline.Checked) -> Split:
        """Hand the kept and dropped rows to the caller. Raise `Halted` on a halt."""
        _pipeline.require_no_halt(checked.report)
        return Split(*kept_and_dropped(self._bound, checked.decision.drops), checked.report)
