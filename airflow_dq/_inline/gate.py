"""Takes the batches of a decorated function, or of a stream, through the pipeline."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyspark.sql import DataFrame

from airflow_dq import _display, _no_verdict, _pipeline
from airflow_dq._core import policy
from airflow_dq._core.jobs import CheckJob, Destination, ResolvedLocation
from airflow_dq._core.report import Halted
from airflow_dq._core.totals import Totals
from airflow_dq._inline import surroundings
from airflow_dq._inline.frames import GIVEN, FrameRunner, Split
from airflow_dq._launch import connections
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read.sources import without_marks
from airflow_dq._storage.write.overlaps import refuse_overlaps
from airflow_dq._storage.write.requirements import require_connectors
from airflow_dq._suite import compiler, destination
from airflow_dq._suite.location import absolute, for_spark
from airflow_dq._suite.model import Suite

if TYPE_CHECKING:
    from airflow_dq.history import History
    from airflow_dq.history._entries import Origin

_log = logging.getLogger("airflow_dq")
_NO_BATCH = "none"  # for a job that is compiled or bound, and never run


@dataclass(frozen=True)
class Options:
    references: Mapping[str, Any] | None = None
    variables: Mapping[str, object] | None = None
    quarantine: Any = None
    history: "History | bool | None" = None
    dataset: str | None = None
    work_dir: Any = None
    discard: bool = False


class InlineGate:
    """Make it in the task's own thread, which alone may ask Airflow for connections."""

    def __init__(
        self,
        suite: Suite,
        options: Options,
        target: ResolvedLocation | None = None,
        partition_by: Sequence[str] = (),
        is_stream: bool = False,
    ) -> None:
        self.task = surroundings.current_task()
        self._suite = compiler.with_dataset(suite, options.dataset)
        self._options, self._folder, self._is_stream = options, Path.cwd(), is_stream
        self._target, self._partition_by = target, list(partition_by)
        self._quarantine = options.quarantine and destination.writable(
            options.quarantine, "quarantine", self._folder, suite._with_default_values(options.variables)
        )
        if self.task:
            self.task.require_lasting({"target": target, "quarantine": self._quarantine})
        self._scratch = absolute(for_spark(str(options.work_dir)), self._folder) if options.work_dir else ""
        self._frames = {name: rows for name, rows in (options.references or {}).items() if isinstance(rows, DataFrame)}
        self._written = [location for location in (target, self._quarantine) if location]
        references = self._compile(self._destination(_NO_BATCH)).references
        self._read = [location for location in references.values() if location != GIVEN]
        self._credentials = connections.credentials([*self._read, *self._written])
        history = bool(self.task) if options.history is None else options.history
        self._history = surroundings.history_store(history, suite)
        if self._history:
            self._history.require_reachable()
        else:
            _pipeline.require_no_need_of_history(suite.name, suite)

    def apply(self, rows: DataFrame, batch: str, on_verdict: Callable[[Totals], object]) -> Split:
        """Check the rows, and write the quarantine and the target, if any. Raise `Halted` on a halt.

        `on_verdict` gets the report once its verdict is carried out.
        """
        writing, env = self._destination(batch), SparkEnvironment(rows.sparkSession, self._credentials)
        rows = without_marks(rows) if self._written else rows
        now, runner = datetime.now(UTC), FrameRunner(env, rows, self._frames, self._scratch)
        origin = self._origin(batch, now)
        with self._recording_errors(origin):
            require_connectors(env, self._written)
            refuse_overlaps(env, self._read, self._written)
            job = self._compile(writing, now)
            checked = _pipeline.check(runner, job, self._history, origin)
        report, totals = checked.report, Totals.of(job.plan, checked.report)
        if not self.task:  # a task logs the whole report
            for outcome in ("warn", "drop"):
                for cause in report.causes(outcome):
                    _log.warning("%s: %s", outcome, cause)
        try:
            if self._written:
                published = _pipeline.publish(runner, checked, writing, self._history)
                for line in _display.publish_warnings(published, writing, report, names_partitions=False):
                    _log.warning("%s", line)
            result = runner.split(checked)
        except Halted as halt:
            if self.task and self._history and checked.entry:
                self.task.keep_for_the_page(report, self._history, checked.entry)
            on_verdict(totals)
            raise self.task.without_retries(halt) if self.task else halt from None
        on_verdict(totals)
        return result

    def idle_totals(self, no_rows: DataFrame) -> Totals:
        """The report of no batch at all. Raise `SuiteError` if a rule does not fit the columns."""
        job, env = (
            self._compile(self._destination(_NO_BATCH)),
            SparkEnvironment(no_rows.sparkSession, self._credentials),
        )
        origin = self._origin(_NO_BATCH, job.plan.now)
        with self._recording_errors(origin and replace(origin, batch=None)):
            FrameRunner(env, no_rows, self._frames).bind(job)
        return Totals.of(job.plan, policy.idle_report(job.plan))

    def _recording_errors(self, origin: "Origin | None") -> AbstractContextManager[None]:
        on_error = self.task.alert_if_it_fails if self.task else lambda report: None
        return _no_verdict.recorded(self._history, self._suite, self._options.variables, origin, on_error)

    def _compile(self, writing: Destination, now: datetime | None = None) -> CheckJob:
        """Each batch has a job of its own, with its own time, and reads its references anew."""
        job = compiler.check_job(
            self._suite,
            source=GIVEN,
            references={**(self._options.references or {}), **dict.fromkeys(self._frames, GIVEN)},
            variables=self._options.variables,
            now=now,
            folder=self._folder,
            with_fingerprints=self._target is not None,
            destination=writing,
        )
        return replace(job, work_dir=self._scratch)

    def _destination(self, batch: str) -> Destination:
        return Destination(
            self._target, "append", batch, self._quarantine, self._partition_by, discard=self._options.discard
        )

    def _origin(self, batch: str, now: datetime) -> "Origin | None":
        if not self._history:
            return None
        from airflow_dq.history._entries import Origin

        if not self.task:
            return Origin.outside_airflow(now, batch)
        from airflow_dq._airflow import monitoring

        # A run has one date, but a stream has many batches in one run.
        return monitoring.origin(self.task.context, batch, now if self._is_stream else None, batch)
