from collections.abc import Sequence
from datetime import datetime
from typing import Any
from urllib.parse import quote

from airflow.sdk import BaseOperatorLink, Context

from airflow_dq import _pipeline
from airflow_dq._airflow import ecosystem, lineage, reports
from airflow_dq._airflow.check_task import CheckTask
from airflow_dq._airflow.spark_task import TaskRunner, task_error
from airflow_dq._compat import conf
from airflow_dq._core import wire
from airflow_dq._core.errors import JobError, SuiteError
from airflow_dq._core.jobs import CheckJob, Destination
from airflow_dq.operators import _own_target
from airflow_dq.operators._publish import DECISION_FILE, publishers_after


class _ReportLink(BaseOperatorLink):
    name = "Data quality"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        base = (conf.get("api", "base_url", fallback="") or "").rstrip("/")
        return f"{base}/dags/{quote(ti_key.dag_id)}/runs/{quote(ti_key.run_id, safe='')}/plugin/data-quality-run"


class SparkCheckOperator(CheckTask):
    """Counts a suite's violations in a Spark job that only reads. It succeeds whatever the verdict.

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

    Other arguments, such as `conf`, `packages` and `executor_memory`, are `SparkSubmitOperator`'s.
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

    def prepare_template(self) -> None:
        # Airflow calls this when it parses the DAG, once every task is wired.
        if self._reads_own_target:
            _own_target.publisher_of(self)

    def _own_destination(self, context: Context, now: datetime) -> Destination:
        return _own_target.destination_after(self, context, now)

    def execute(self, context: Context) -> dict[str, Any]:
        try:
            dataset = str(self.dataset) if self.dataset else self.suite.dataset
            job = self._job(context, with_fingerprints=bool(publishers_after(self, self.task_id)), dataset=dataset)
            checked = self._check(context, job)
        except (SuiteError, JobError) as error:
            raise task_error(error) from None
        report = checked.report
        names = lineage.names_of(job.source, checked.table_folder, self.spark_options.values.get("conf", {}), report)
        self._lineage = lineage.CheckedDataset(names, report)
        reports.push_counts(context["ti"], report)
        reports.log(self.log, report)
        ecosystem.emit_metrics(report)
        files = {"report.json": report.to_json()}
        if job.with_fingerprints:
            files[DECISION_FILE] = wire.dumps(checked.decision)
        report_path = f"{self._work(context).keep(files)}/report.json"
        self.log.info("The full report, with sample records, is %s", report_path)
        return {**report.to_dict(records=False), "report_path": report_path, "history_entry": checked.entry}

    def _check(self, context: Context, job: CheckJob) -> _pipeline.Checked:
        runner = TaskRunner(self, context)
        if not self.history:
            return _pipeline.check(runner, job, history=None)
        from airflow_dq._airflow import monitoring

        origin = monitoring.origin(context, reports.once_per_run(context), job.plan.now if self.now else None)
        return _pipeline.check(runner, job, monitoring.configured(), origin)

    def get_openlineage_facets_on_complete(self, task_instance: Any) -> Any:
        return self._lineage and lineage.operator_lineage(self.suite, self._lineage)
