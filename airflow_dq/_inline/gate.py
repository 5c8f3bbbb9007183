"""Takes the batches of a decorated function, or of a stream, through the pipeline."""

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyspark.sql import DataFrame

from airflow_dq import _display, _pipeline
from airflow_dq._core import policy
from airflow_dq._core.jobs import Destination, Published, PublishJob
from airflow_dq._core.report import ERROR, Halted
from airflow_dq._core.totals import Totals
from airflow_dq._inline import surroundings
from airflow_dq._inline.frames import GIVEN, FrameRunner, Split
from airflow_dq._job import discretion, expiring
from airflow_dq._launch import connections
from airflow_dq._run import Run
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read.sources import without_marks
from airflow_dq._storage.write.overlaps import refuse_overlaps
from airflow_dq._storage.write.requirements import require_connectors
from airflow_dq._suite import compiler
from airflow_dq._suite.destination import CALLER, WriteOptions
from airflow_dq._suite.location import absolute, for_spark
from airflow_dq._suite.model import Suite

if TYPE_CHECKING:
    from airflow_dq.history import History

_log = logging.getLogger("airflow_dq")
_NO_BATCH = "none"  # for a job that is bound, and never run


@dataclass(frozen=True)
class Options:
    references: Mapping[str, Any] | None = None
    variables: Mapping[str, object] | None = None
    quarantine: Any = None
    history: "History | bool | None" = None
    dataset: str | None = None
    work_dir: Any = None
    discard: bool = False
    quarantine_retention: str | timedelta | None = None


@dataclass(frozen=True)
class _Publisher:
    env: SparkEnvironment
    runner: FrameRunner
    work_dir: str

    def publish(self, job: PublishJob) -> Published:
        published = self.runner.publish(job)
        with discretion.keeping_private(job.decision.check.plan):
            return expiring.after(self.env, replace(job, scratch=self.work_dir, work_dir=self.work_dir), published)


class InlineGate:
    """Make it in the task's own thread, which alone may ask Airflow for connections."""

    def __init__(self, suite: Suite, options: Options, of_stream: WriteOptions | None = None) -> None:
        """`of_stream` says where a stream's kept rows go. Otherwise the caller takes them."""
        self.task, self._is_stream = surroundings.current_task(), bool(of_stream)
        self._frames = {name: rows for name, rows in (options.references or {}).items() if isinstance(rows, DataFrame)}
        kept = of_stream or WriteOptions(CALLER)
        writing = replace(kept, mode="append", quarantine=options.quarantine or None, discard=options.discard)
        writing = replace(writing, quarantine_retention=options.quarantine_retention)
        self._writing = writing.destination(Path.cwd(), variables=suite._with_default_values(options.variables))
        if self.task:
            self.task.require_lasting({"target": self._writing.target, "quarantine": self._writing.quarantine})
        history = surroundings.history_store(bool(self.task) if options.history is None else options.history, suite)
        self._run = Run(
            compiler.with_dataset(suite, options.dataset),
            source=GIVEN,
            references={**(options.references or {}), **dict.fromkeys(self._frames, GIVEN)},
            variables=options.variables,
            history=history,
            destination=self._writing,
            work_dir=absolute(for_spark(str(options.work_dir)), Path.cwd()) if options.work_dir else "",
        )
        self._read = [location for location in self._run.job.references.values() if location != GIVEN]
        self._credentials = connections.credentials([*self._read, *self._writing.locations])
        if history:
            history.require_reachable()

    def apply(self, rows: DataFrame, batch: str, on_verdict: Callable[[Totals], object]) -> Split:
        """Check the rows, and write the quarantine and the target, if any. Raise `Halted` on a halt.

        `on_verdict` gets the report once its verdict is carried out.
        """
        writing, env = replace(self._writing, batch=batch, started=time.time()), self._environment(rows)
        run = replace(self._run_of(batch), destination=writing)
        runner = FrameRunner(env, without_marks(rows) if writing.locations else rows, self._frames, run.work_dir)
        with self._recording_errors(run):
            require_connectors(env, writing.locations)
            refuse_overlaps(env, self._read, writing.locations)
            checked = run.check(runner)
        report, totals = checked.report, Totals.of(run.job.plan, checked.report)
        if not self.task:  # a task logs the whole report
            for warning in report.warnings:
                _log.warning("%s", warning)
            for outcome in ("warn", "drop"):
                for cause in report.causes(outcome):
                    _log.warning("%s: %s", outcome, cause)
        try:
            if writing.locations:
                published = self._publish(_Publisher(env, runner, run.work_dir), checked, writing)
                if published.expired and published.expired.rows:
                    _log.info("%s", _display.expiry(published.expired, writing))
                for line in _display.publish_warnings(published, writing, report, names_partitions=False):
                    _log.warning("%s", line)
            result = runner.split(checked)
        except Halted as halt:
            if self.task and run.history and checked.entry:
                self.task.keep_for_the_page(report, run.history, checked.entry)
            on_verdict(totals)
            raise self.task.without_retries(halt) if self.task else halt from None
        on_verdict(totals)
        return result

    def _publish(self, runner: _Publisher, checked: _pipeline.Checked, writing: Destination) -> Published:
        try:
            return _pipeline.publish(runner, checked, writing, self._run.history)
        except Exception as error:
            if self.task and not isinstance(error, Halted):
                cause = _pipeline.cause_of_failed_publish(error)
                self.task.alert_if_it_fails(replace(checked.report, verdict=ERROR, escalation=cause))
            raise

    def idle_totals(self, no_rows: DataFrame) -> Totals:
        """The report of no batch at all. Raise `SuiteError` if a rule does not fit the columns."""
        run = replace(self._run_of(_NO_BATCH), destination=replace(self._writing, batch=_NO_BATCH))
        with self._recording_errors(replace(run, origin=run.origin and replace(run.origin, batch=None))):
            FrameRunner(self._environment(no_rows), no_rows, self._frames).bind(run.job)
        return Totals.of(run.job.plan, policy.idle_report(run.job.plan))

    def _environment(self, rows: DataFrame) -> SparkEnvironment:
        return SparkEnvironment(rows.sparkSession, self._credentials)

    def _recording_errors(self, run: Run) -> AbstractContextManager[None]:
        return run.recording_errors(self.task.alert_if_it_fails) if self.task else run.recording_errors()

    def _run_of(self, batch: str) -> Run:
        """Each batch has a job of its own, with its own time, and reads its references anew."""
        now, origin = datetime.now(UTC), None
        if self._run.history and self.task:
            from airflow_dq._airflow import monitoring

            # A DAG's run has one date, but a stream has many batches in it.
            origin = monitoring.origin(self.task.context, batch, now if self._is_stream else None, batch)
        elif self._run.history:
            from airflow_dq.history._entries import Origin

            origin = Origin.outside_airflow(now, batch)
        return replace(self._run, now=now, origin=origin)
