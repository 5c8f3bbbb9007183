from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from airflow.sdk import BaseOperatorLink, Context

from airflow_dq import _pipeline
from airflow_dq._airflow import addresses, alerts, events, lineage, metrics, reports, workers
from airflow_dq._airflow.check_task import CheckTask
from airflow_dq._airflow.spark_task import SparkTask, TaskRunner, after_last_try
from airflow_dq._airflow.work import Order
from airflow_dq._core import wire
from airflow_dq._core.errors import JobError, SuiteError
from airflow_dq._core.jobs import Result
from airflow_dq._core.measurements import Measurements
from airflow_dq._core.report import Report
from airflow_dq._run import Run
from airflow_dq._suite import compiler
from airflow_dq.operators import _own_target
from airflow_dq.operators._publish import publishers_after
from airflow_dq.operators._publishing import DECISION_FILE


class _ReportLink(BaseOperatorLink):
    name = "Data quality"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return addresses.base_url() + addresses.of_run_tab(ti_key.dag_id, ti_key.run_id)


class SparkCheckOperator(CheckTask):
    """Counts a suite's violations in a Spark job that changes no table. It succeeds whatever the verdict.

    It pushes the XCom `anomaly_counts`, and returns the report without its records. The report's
    `report_path` names the full one.

    :param suite: A `Suite`, its keys as a dict, or a file relative to the DAG file.
    :param source: A path, URI or location, in place of the suite's own. (templated)
    :param references: Locations by name, beside or in place of the suite's own. Unless one is named so,
        `target` is that of the `SparkPublishOperator` after this task. (templated)
    :param variables: Values for the `{{ name }}` in the rules' SQL. (templated)
    :param now: The time of the check. Default: the clock, or a backfill's scheduled time. (templated)
    :param dataset: The data's name in the history. Default: the suite's `dataset` or name. (templated)
    :param history: `False` neither stores the counts nor looks for incidents.
    :param work_dir: A folder or URI that workers and driver share. Default: `[dq] work_dir`. (templated)
    :param conn_id: A `spark` or `spark_connect` connection. Default: Spark on this machine.
    :param engine: `"sail"` runs the job inside the task, without Java.
    :param submit: Makes the operator that starts the job on a managed Spark. It is given the job's `task_id`,
        `script`, `arguments` and `conf`.
    :param deferrable: Free the worker while a job runs in cluster mode on YARN or Kubernetes.
        Default: `[operators] default_deferrable`.

    Other arguments, such as `conf`, `packages` and `executor_memory`, are `SparkSubmitOperator`'s.

    The returned report also has `history_entry`, the id of the check in the history, and for a halt that can be
    approved `rows_dropped_if_approved`. An invalid suite fails the task without retries. A missing source or a
    failed job is retried as usual.
    """

    template_fields: Sequence[str] = ("dataset", *CheckTask.template_fields)
    operator_extra_links = (_ReportLink(),)
    ui_color = "#dbeafe"
    _may_be_published = True

    def __init__(self, *, dataset: str | None = None, history: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not isinstance(history, bool):
            raise ValueError("history is True or False. The setting [dq] history_conn_id chooses the store.")
        if not history:
            _pipeline.require_no_need_of_history(self.suite.name, self.suite)
        self.dataset = dataset
        self.history = history
        self._lineage: lineage.CheckedDataset | None = None
        self._error: Report | None = None
        self.on_failure_callback = [*self.on_failure_callback, after_last_try]

    def prepare_template(self) -> None:
        # Airflow calls this when it parses the DAG, once every task is wired.
        if self.reads_own_target:
            _own_target.publisher_of(self)

    def _order(self, context: Context) -> Order:
        run = _own_target.with_publishers(self._filled_in(self._with_history(context), context), self, context)
        run = replace(run, may_be_approved=bool(reports.followers(self, "_asks_for_approval")))
        workers.require_for_check(self, self.suite, run.job, publishers_after(self, self.task_id))
        prepared = _pipeline.prepare(run.job, run.history, run.origin)
        return Order(prepared.job, prepared)

    def _conclude(self, context: Context, order: Order, result: Result) -> dict[str, Any]:
        run, measured = self._with_history(context), self._expect(Measurements, result, context)
        checked = _pipeline.finish(TaskRunner(self, context), order.notes, measured, run.history, run.origin)
        self._lineage = lineage_of(self, checked)
        reports.push_counts(context["ti"], checked.report)
        events.announce(self, context, events.extras(checked.report))
        return document_of(self, run, checked, context)

    def _on_error(self, context: Context, error: object) -> None:
        if not self._lineage:  # with that, it had reached its verdict
            self._error = self._bare_run.report_of(error)
            with suppress(JobError):
                self._with_history(context).record_error(self._error)

    def _after_last_try(self, context: Any) -> None:
        if not self._error:
            self._on_error(context, context.get("exception"))
        if self._error:
            alerts.notify_of_error(self._error, context)

    @property
    def _bare_run(self) -> Run:
        """Enough to report an error."""
        return Run(compiler.with_dataset(self.suite, self.dataset), variables=self.variables)

    def _with_history(self, context: Context) -> Run:
        batch = _own_target.batch_after(self, context) if self.history else None
        return replace(self._bare_run, **history_of(self, context, batch))

    def get_openlineage_facets_on_complete(self, task_instance: Any) -> Any:
        return self._lineage and lineage.operator_lineage([(self.suite, self._lineage)])


def lineage_of(task: SparkTask, checked: _pipeline.Checked) -> lineage.CheckedDataset:
    source, conf = checked.decision.check.source, task.spark_options.values.get("conf", {})
    return lineage.CheckedDataset(lineage.names_of(source, checked.table_folder, conf, checked.report), checked.report)


def document_of(task: SparkTask, run: Run, checked: _pipeline.Checked, context: Context) -> dict[str, Any]:
    """Keep the report, and return what goes into XCom."""
    report_path = keep_report(task, run, checked, context)
    task.log.info("The full report, with sample records, is %s", report_path)
    document = {**checked.report.to_dict(records=False), "report_path": report_path, "history_entry": checked.entry}
    if checked.decision.if_approved:
        document[reports.DROPPED_IF_APPROVED] = checked.decision.if_approved.rows_dropped
        document[reports.STAGING] = checked.decision.staging
    return document


def keep_report(task: SparkTask, run: Run, checked: _pipeline.Checked, context: Context) -> str:
    """Log the report, send its metrics, and store it, with the decision if a publish follows. Return its path."""
    reports.log(task.log, checked.report)
    metrics.emit(checked.report)
    files = {"report.json": checked.report.to_json()}
    if checked.decision.check.with_fingerprints:
        files[DECISION_FILE] = wire.dumps(checked.decision)
    path = f"{task._work(context).keep(files)}/report.json"
    if run.history and checked.entry:
        from airflow_dq._airflow import monitoring

        monitoring.forget_moved_checks(run.history, checked.entry, context["ti"])
        arguments = run.arguments_for(checked)
        arguments = f"{arguments} --engine {task.engine}" if arguments and task.engine else arguments
        run.history.update(checked.entry, report_path=path, arguments=arguments)
    return path


def history_of(task: Any, context: Context, batch: str | None = None) -> dict[str, Any]:
    """As arguments of `Run`, for a task that has `history` and `now`."""
    if not task.history:
        return {}
    from airflow_dq._airflow import monitoring

    now = None
    with suppress(SuiteError):  # compiling reports it
        now = compiler.instant(task.now) if task.now else None
    origin = monitoring.origin(context, reports.once_per_run(context), now, batch)
    return {"history": monitoring.configured(), "origin": origin}
