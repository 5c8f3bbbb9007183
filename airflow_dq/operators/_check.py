from typing import Any

from airflow.sdk import Context

from airflow_dq._airflow.check_task import CheckTask
from airflow_dq._airflow.spark_task import briefly
from airflow_dq._core import wire
from airflow_dq._core.errors import JobError, SuiteError
from airflow_dq.operators._publish import JUDGEMENT_FILE, publishers_after


class SparkCheckOperator(CheckTask):
    """Counts a suite's violations in a Spark job that only reads. It succeeds whatever the verdict.

    It pushes the XCom `anomaly_counts`, and returns the report without its records. The report's
    `report_path` names the full one.

    :param suite: A `Suite`, its keys as a dict, or a file relative to the DAG file.
    :param source: A path, URI or location, in place of the suite's own. (templated)
    :param references: Locations by name, beside or in place of the suite's own. (templated)
    :param variables: Values for the `{{ name }}` in the rules' SQL. (templated)
    :param now: The time of the check. Default: the clock, or a backfill's scheduled time. (templated)
    :param work_dir: A folder or URI that workers and driver share. Default: `[dq] work_dir`. (templated)
    :param conn_id: A `spark` or `spark_connect` connection. Default: Spark on this machine.
    :param engine: `"sail"` runs the job inside the task, without Java.

    Other arguments, such as `conf`, `packages` and `executor_memory`, are `SparkSubmitOperator`'s.
    """

    ui_color = "#dbeafe"

    def execute(self, context: Context) -> dict[str, Any]:
        try:
            # Pinning reads every column, so it is done only for a publish.
            checked = self._check(context, pin=bool(publishers_after(self, self.task_id)))
        except (SuiteError, JobError) as error:
            raise briefly(error) from None
        files = {"report.json": checked.report.to_json()}
        if checked.judgement:
            files[JUDGEMENT_FILE] = wire.dumps(checked.judgement)
        report_path = f"{self._work(context).keep(files)}/report.json"
        self.log.info("The full report, with record anomalies, is %s", report_path)
        return {**checked.report.to_dict(records=False), "report_path": report_path}
