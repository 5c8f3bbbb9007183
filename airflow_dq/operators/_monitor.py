import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

from airflow.sdk import Context
from jinja2 import TemplateError

from airflow_dq import _pipeline
from airflow_dq._airflow import alerts, events, lineage, reports, workers
from airflow_dq._airflow.check_task import scheduled_time
from airflow_dq._airflow.spark_task import SparkTask, TaskRunner, after_last_try
from airflow_dq._airflow.suite_task import rendered
from airflow_dq._airflow.variables import require_used, with_types
from airflow_dq._airflow.work import Order
from airflow_dq._compat import AirflowFailException
from airflow_dq._core import policy
from airflow_dq._core.errors import JobError, SuiteError
from airflow_dq._core.jobs import CheckJobs, Measured, Result
from airflow_dq._core.measurements import Measurements
from airflow_dq._core.report import ERROR, Report
from airflow_dq._launch import connections
from airflow_dq._run import Run
from airflow_dq._suite import compiler
from airflow_dq._suite.model import Suite, SuiteArgument, files_of, require_distinct, suite_of
from airflow_dq.operators._check import SparkCheckOperator, history_of, keep_report, lineage_of


class SparkMonitorOperator(SparkTask):
    """Checks several suites, each on its own source, in one Spark job that only reads.

    It records each check and sends its alerts. Then it fails, without a retry, if a suite halted or reached no
    verdict. It pushes the XComs `verdicts`, `anomaly_counts` and `report_paths`, each by suite.

    :param suites: A folder of suites relative to the DAG file, or a list of folders and suites.
    :param variables: Values for the variables of all suites. (templated)
    :param now: The time of the checks. Default: the clock, or a backfill's scheduled time. (templated)
    :param history: `False` neither stores the counts nor looks for incidents.
    :param notifiers: As for `PolicyBranchOperator`. Each suite has its own alerts.

    Other arguments, such as `conn_id`, `conf` and `work_dir`, are those of `SparkCheckOperator`.
    """

    template_fields: Sequence[str] = ("variables", "now", *SparkTask.template_fields)
    operator_extra_links = SparkCheckOperator.operator_extra_links
    ui_color = "#dbeafe"

    def __init__(
        self,
        *,
        suites: str | os.PathLike[str] | Sequence[SuiteArgument],
        variables: Mapping[str, Any] | None = None,
        now: datetime | str | None = None,
        history: bool = True,
        notifiers: alerts.Notifiers | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.variables = variables or {}
        self.now = now
        self.history = history
        self.notifiers = alerts.listed(notifiers)
        self.suites = self._loaded([suites] if isinstance(suites, str | os.PathLike) else suites)
        self._reports: dict[str, Report] = {}  # of the suites that are recorded
        self._lineage: dict[str, lineage.CheckedDataset] = {}
        self._has_alerted = False
        self._cause: Exception | None = None
        self.on_failure_callback = [*self.on_failure_callback, after_last_try]

    def _loaded(self, given: Sequence[SuiteArgument]) -> list[Suite]:
        suites = []
        for one in given:
            several = files_of([one], self._folder) if isinstance(one, str | os.PathLike) else [one]
            suites += [suite_of(suite, self._folder) for suite in several]
        if not suites:
            raise SuiteError("suites is empty. Give a folder of suites, or a list of them.")
        require_distinct(suites)
        for suite in suites:
            if suite.source is None:
                raise SuiteError(f"Suite '{suite.name}' has no source. A monitor needs one in each suite.")
            if not self.history:
                _pipeline.require_no_need_of_history(suite.name, suite)
            if isinstance(self.variables, Mapping):
                compiler.require_names(suite, suite.references, self.variables, None)
        return suites

    def render_template(self, content: Any, *arguments: Any, **keywords: Any) -> Any:
        found = super().render_template(content, *arguments, **keywords)
        return with_types(content, found) if content is self.variables else found

    def _order(self, context: Context) -> Order:
        """A suite that reaches no verdict does not stop the others."""
        self._reports, self._has_alerted = {}, False
        require_used(self, self.suites)
        prepared = {}
        for run in self._runs(context):
            with run.apart(self._reports, self.log.error):
                job = replace(run, suite=self._rendered(run.suite, context)).job
                workers.require_for_check(self, run.suite, job)
                connections.credentials(job.locations)  # so that an unknown connection stops only this suite
                prepared[run.suite.name] = _pipeline.prepare(job, run.history, run.origin)
        return Order(CheckJobs([check.job for check in prepared.values()]), [prepared, self._reports])

    def _runs(self, context: Context) -> list[Run]:
        shared = {"folder": self._folder, "work_dir": self._work_root, **history_of(self, context)}
        now = compiler.instant(self.now or scheduled_time(context))
        return [Run(suite, variables=self.variables, now=now, **shared) for suite in self.suites]

    def _without_spark(self, job: CheckJobs) -> Measured | None:
        return None if job.checks else Measured([])

    def _conclude(self, context: Context, order: Order, result: Result) -> None:
        prepared, self._reports = order.notes
        paths = self._judge_all(prepared, self._expect(Measured, result, context), context)
        found = [self._reports[suite.name] for suite in self.suites]
        context["ti"].xcom_push("verdicts", {report.suite: report.verdict for report in found})
        judged = [report for report in found if report.verdict != ERROR]
        context["ti"].xcom_push("anomaly_counts", {report.suite: reports.counts(report) for report in judged})
        context["ti"].xcom_push("report_paths", paths)
        self._alert(context)
        if failed := [f"{report.suite} ({report.verdict})" for report in found if report.verdict in ("halt", ERROR)]:
            raise AirflowFailException(f"{len(failed)} of {len(found)} suites failed: {', '.join(failed)}.")
        suites = {report.suite: events.extras(report) for report in found}
        events.announce(self, context, {"verdict": policy.worst(report.verdict for report in found), "suites": suites})

    def _judge_all(
        self, prepared: Mapping[str, _pipeline.Prepared], answer: Measured, context: Context
    ) -> dict[str, str]:
        """Return the paths of the full reports."""
        runs, paths = {run.suite.name: run for run in self._runs(context)}, {}
        for (name, check), result in zip(prepared.items(), answer.results, strict=True):
            run = runs[name]
            with run.apart(self._reports, self.log.error):
                measured = self._expect(Measurements, result, context)
                checked = _pipeline.conclude(TaskRunner(self, context), check, measured, run.history, run.origin)
                self._reports[name], self._lineage[name] = checked.report, lineage_of(self, checked)
                paths[name] = keep_report(self, run, checked, context)
                if run.history and checked.entry and checked.report.verdict != "halt":
                    _pipeline.supersede(run.history, checked.entry, takes_all=True)  # a monitor holds back no batch
        return paths

    def _rendered(self, suite: Suite, context: Context) -> Suite:
        try:
            return rendered(self, suite, context)
        except TemplateError as error:
            raise SuiteError(f"The template of a location cannot be rendered: {error}.") from None

    def _alert(self, context: Context) -> None:
        self._has_alerted = True
        for suite in self.suites:
            alerts.notify(self.notifiers, self._reports[suite.name], context)

    def get_openlineage_facets_on_complete(self, task_instance: Any) -> Any:
        checked = [(suite, self._lineage[suite.name]) for suite in self.suites if suite.name in self._lineage]
        return lineage.operator_lineage(checked) if checked else None

    def get_openlineage_facets_on_failure(self, task_instance: Any) -> Any:
        return self.get_openlineage_facets_on_complete(task_instance)

    def _on_error(self, context: Context, error: Exception) -> None:
        self._cause = error

    def _after_last_try(self, context: Any) -> None:
        """The job as a whole failed, or the task did: each suite that it left without a report reached no verdict."""
        if self._has_alerted:
            return
        left = [Run(suite, variables=self.variables) for suite in self.suites if suite.name not in self._reports]
        self._reports |= {run.suite.name: run.report_of(self._cause or context.get("exception")) for run in left}
        self._alert(context)
        with suppress(JobError):
            for run in left:
                replace(run, **history_of(self, context)).record_error(self._reports[run.suite.name])
