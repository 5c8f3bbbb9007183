"""A suite on a streaming DataFrame: each micro-batch passes the gate as a batch of its own."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyspark.errors import StreamingQueryException
from pyspark.sql import DataFrame
from pyspark.sql.streaming.readwriter import DataStreamWriter

from airflow_dq._core.errors import JobError, SuiteError
from airflow_dq._core.report import Report
from airflow_dq._core.totals import Totals
from airflow_dq._engine import backends
from airflow_dq._engine.backends import failures
from airflow_dq._inline.gate import InlineGate, Options
from airflow_dq._job import runner
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._suite import addresses, destination, usage
from airflow_dq._suite.destination import CALLER, WriteOptions
from airflow_dq._suite.location import absolute
from airflow_dq._suite.model import Suite, SuiteArgument, suite_of

if TYPE_CHECKING:
    from airflow_dq.history import History

Sink = Callable[[DataFrame, int], object]


class Stream:
    """A stream and its suite. `report` is the sum of the micro-batches that this object has checked."""

    def __init__(
        self,
        rows: DataFrame,
        suite: Suite,
        options: Options,
        argument_names: str = "quarantine and discard=True",
        on_report: Callable[[Report], object] = lambda report: None,
    ) -> None:
        has_quarantine = options.quarantine is not None
        destination.require_home_for_dropped_rows(suite, has_quarantine, options.discard, argument_names)
        if not backends.backend_of(rows.sparkSession).has_driver:
            raise JobError("A stream is checked on its driver, which Spark Connect and Sail do not allow.")
        self._rows, self._suite, self._options = rows, suite, options
        self._stopped_by: Exception | None = None
        self._on_report = on_report
        self._totals: Totals | None = None
        self.report: Report | None = None

    def writer(
        self,
        target: Any,
        *,
        checkpoint: str | os.PathLike[str],
        partition_by: str | Sequence[str] | None = None,
        mark_rows: bool = False,
    ) -> DataStreamWriter:
        """A writer that appends the kept rows to `target`. Give it a trigger, and start it.

        :param target: A path, URI or location, or a function of the kept rows and the micro-batch's number.
        :param mark_rows: Add the columns `_dq_suite` and `_dq_batch` to a table that another program made.
        """
        return self._writer(WriteOptions(target, partition_by=partition_by, mark_rows=mark_rows), checkpoint)[0]

    def run(
        self,
        target: Any,
        *,
        checkpoint: str | os.PathLike[str],
        partition_by: str | Sequence[str] | None = None,
        mark_rows: bool = False,
    ) -> Report:
        """Process what is available now, and return the report. Raise `Halted` on a halt."""
        writer, gate = self._writer(WriteOptions(target, partition_by=partition_by, mark_rows=mark_rows), checkpoint)
        self.report = self._totals = self._stopped_by = None
        query = writer.trigger(availableNow=True).start()
        try:
            query.awaitTermination()
        except StreamingQueryException as error:
            raise self._stopped_by or runner.failure(error, []).error() from None
        finally:
            query.stop()
            if self._totals and gate.task:
                gate.task.tell(self._totals)
        totals = self._totals
        if totals is None:
            totals = gate.idle_totals(self._no_rows)
            if gate.task:
                gate.task.tell(totals)
        self.report = totals.report
        return self.report

    @property
    def _no_rows(self) -> DataFrame:
        return self._rows.sparkSession.createDataFrame([], self._rows.schema)

    def _writer(self, writing: WriteOptions, checkpoint: str | os.PathLike[str]) -> tuple[DataStreamWriter, InlineGate]:
        checkpoint = addresses.without_assets(checkpoint, "checkpoint")
        env, folder = SparkEnvironment(self._rows.sparkSession), absolute(os.fspath(checkpoint), Path.cwd())
        given, target = self._options, writing.target
        usage.require_used([self._suite], given.variables, given.references, target, given.quarantine, given.dataset)
        options = replace(self._options, work_dir=self._options.work_dir or f"{folder}/_dq_staging")
        gate = InlineGate(self._suite, options, replace(writing, target=CALLER) if callable(target) else writing)
        # A broken rule shows now, and not when the first rows arrive.
        gate.idle_totals(self._no_rows)

        def each_batch(rows: DataFrame, number: int) -> None:
            try:
                self._pass_on(gate, rows.persist(), number, target if callable(target) else None)
            except Exception as error:
                # Spark logs what is raised here, and the engine's own errors quote rows.
                is_sparks = isinstance(error, failures.SPARK_ERRORS)
                self._stopped_by = runner.failure(error, []).error() if is_sparks else error
                raise self._stopped_by from None
            finally:
                rows.unpersist()

        return self._rows.writeStream.foreachBatch(each_batch).option("checkpointLocation", env.uri(folder)), gate

    def _pass_on(self, gate: InlineGate, rows: DataFrame, number: int, sink: Sink | None) -> None:
        if not rows.count():
            return
        # The query's id lasts as long as its checkpoint, so a restart replaces what a killed try wrote.
        query = rows.sparkSession.sparkContext.getLocalProperty("sql.streaming.queryId")
        if not query:
            raise JobError("Spark did not tell the query's id. Remove the setting PYSPARK_PIN_THREAD=false.")
        result = gate.apply(rows, f"stream/{query}/{number}", self._add)
        if sink:
            sink(result.kept, number)

    def _add(self, batch: Totals) -> None:
        self._totals = self._totals + batch if self._totals else batch
        self.report = self._totals.report
        self._on_report(self.report)


def split_stream(
    df: DataFrame,
    suite: SuiteArgument,
    references: Mapping[str, Any] | None = None,
    variables: Mapping[str, object] | None = None,
    *,
    quarantine: Any = None,
    discard: bool = False,
    history: "History | bool | None" = None,
    dataset: str | None = None,
    quarantine_retention: str | timedelta | None = None,
) -> Stream:
    """Apply a suite to each micro-batch of a streaming DataFrame. Start it with `run` or `writer`.

    :param quarantine_retention: How long rows stay in the quarantine, such as "90d". Default: for ever.
    """
    destination.retention_of(quarantine_retention, quarantine)
    if not df.isStreaming:
        raise SuiteError("split_stream takes a streaming DataFrame. Use split for this one.")
    options = Options(references, variables, quarantine, history, dataset, None, discard, quarantine_retention)
    return Stream(df, suite_of(suite, Path.cwd()), options)
