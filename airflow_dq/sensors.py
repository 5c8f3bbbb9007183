"""Sensors that wait until data is ready."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from airflow.sdk import BaseSensorOperator, Context, PokeReturnValue

from airflow_dq._airflow import events, reports, workers
from airflow_dq._airflow.check_task import CheckTask
from airflow_dq._airflow.spark_task import TaskRunner, task_error
from airflow_dq._core.errors import JobError, SourceMissing, SuiteError
from airflow_dq._core.policy import SEVERITY, decide
from airflow_dq._core.report import Report
from airflow_dq._run import Run
from airflow_dq._suite.compiler import instant

__all__ = ["FreshnessSensor", "QualitySensor", "SuitePassedSensor"]


class QualitySensor(BaseSensorOperator, CheckTask):
    """Waits until a suite's verdict is pass. A source that does not exist yet means "not yet".

    It takes the arguments of `SparkCheckOperator` and of any sensor. Each poke pushes the XCom
    `anomaly_counts`, and the last returns the report. It only waits: incidents and the history are
    the business of the check that follows. It holds a worker only during a poke, and never defers.

    :param allow_warn: Stop waiting on the verdict warn too.
    """

    template_fields = CheckTask.template_fields

    def __init__(
        self,
        *,
        allow_warn: bool = False,
        mode: str = "reschedule",
        poke_interval: timedelta | float = 300,
        **kwargs: Any,
    ) -> None:
        super().__init__(mode=mode, poke_interval=poke_interval, **kwargs)
        self.allow_warn = allow_warn

    def _add_job_task(self) -> None:
        """Each poke runs a job."""

    def poke(self, context: Context) -> PokeReturnValue:
        try:
            self._settle(context)
            run = Run(self.suite.model_copy(update={"max_records": 0, "watch": None}))
            job = self._filled_in(run, context).compile()
            report = decide(job.plan, TaskRunner(self, context).measure(job))
        except SourceMissing as missing:
            self.log.info("Not yet: %s", missing)
            return PokeReturnValue(False)
        except (SuiteError, JobError) as error:
            # soft_fail would turn an AirflowFailException into a skip, and hide the broken suite.
            raise (error if self.soft_fail else task_error(error)) from None
        reports.push_counts(context["ti"], report)
        reports.log(self.log, report)
        is_ready = report.verdict == "pass" or (self.allow_warn and report.verdict == "warn" and report.rows > 0)
        if is_ready:
            events.announce(self, context, events.extras(report))
        return PokeReturnValue(is_ready, report.to_dict(records=False))


class FreshnessSensor(QualitySensor):
    """Waits until the newest value of a column is at most `max_age` old.

    :param source: A path, URI or location. (templated)
    :param column: A date or timestamp column.
    :param max_age: Such as `90m`, `2h`, `1d` or a timedelta.
    :param timezone: The zone of dates and of timestamps that state none.
    :param filter: A Spark SQL condition that selects the rows to look at.
    """

    def __init__(
        self,
        *,
        source: Any,
        column: str,
        max_age: str | timedelta,
        timezone: str = "UTC",
        filter: str | None = None,
        **kwargs: Any,
    ) -> None:
        rule = {
            "kind": "freshness",
            "column": column,
            "max_age": max_age,
            "timezone": timezone,
            "filter": filter,
        }
        suite = {"name": "freshness", "rules": [{**rule, "action": "halt"}]}
        super().__init__(suite=suite, source=source, **kwargs)


class SuitePassedSensor(BaseSensorOperator):
    """Waits until the history shows that a suite has passed, and that its gate has published. It runs no Spark.

    It judges all checks of its own run's day, or hour if its DAG runs hourly. A later pass covers no halt among
    them. It returns the report of the check with its run's date, or else of the newest.

    :param suite: The suite's name. (templated)
    :param dataset: Default: any. (templated)
    :param external_dag_id: The DAG that runs the check. Default: any. (templated)
    :param since: Judge the newest check dated then or later, in place of those of the run's date. (templated)
    :param verdicts: The verdicts that end the wait.
    :param deferrable: Wait in the triggerer, without holding a worker.
    """

    template_fields: Sequence[str] = ("suite", "dataset", "external_dag_id", "since")

    def __init__(
        self,
        *,
        suite: str,
        dataset: str | None = None,
        external_dag_id: str | None = None,
        since: datetime | str | None = None,
        verdicts: Sequence[str] = ("pass",),
        deferrable: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not verdicts or not set(verdicts) <= set(SEVERITY):
            raise ValueError(f"verdicts must be a list of {', '.join(SEVERITY)}, not {verdicts!r}.")
        self.suite, self.dataset, self.external_dag_id = suite, dataset, external_dag_id
        self.since, self.verdicts, self.deferrable = since, list(verdicts), deferrable

    def _wanted(self, context: Context) -> dict[str, Any]:
        from airflow_dq._airflow import periods

        wanted = {"suite": self.suite, "dataset": self.dataset, "dag_id": self.external_dag_id}
        if self.since:
            return {**wanted, "since": instant(self.since, "since").isoformat(), "verdicts": self.verdicts}
        causes = (event for found in context.get("triggering_asset_events", {}).values() for event in found)
        runs = [[event.source_dag_id, event.source_run_id] for event in causes if event.source_run_id]
        return {**wanted, **periods.of_run(self.dag, context["dag_run"]), "runs": runs, "verdicts": self.verdicts}

    def poke(self, context: Context) -> PokeReturnValue:
        from airflow_dq._airflow.waiting import accepted_report

        report = accepted_report(self._wanted(context))
        return PokeReturnValue(report is not None, report)

    def execute(self, context: Context) -> Any:
        from airflow_dq._airflow.waiting import HistoryTrigger

        # As in `QualitySensor`, soft_fail must not hide this.
        try:
            workers.require_shared_history("This sensor reads what other tasks have recorded", self, None)
        except SuiteError as error:
            raise (error if self.soft_fail else task_error(error)) from None
        if not self.deferrable:
            return self._resume(context, super().execute(context))
        if not (found := self.poke(context)):
            trigger = HistoryTrigger(self._wanted(context), self.poke_interval)
            self.defer(trigger=trigger, method_name="_resume", timeout=timedelta(seconds=self.timeout))
        return self._resume(context, found.xcom_value)

    def _resume(self, context: Context, event: Any) -> Any:
        events.announce(self, context, events.extras(Report.from_dict(event)))
        return event
