"""The last task of a gate that has outlets but no target."""

from typing import Any

from airflow.sdk import BaseOperator, Context

from airflow_dq._airflow import events, reports
from airflow_dq._compat import AirflowFailException
from airflow_dq._core import policy
from airflow_dq._core.report import Halted


class AnnounceTask(BaseOperator):
    ui_color = "#dcfce7"

    def __init__(self, *, check_task_id: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.check_task_id = check_task_id

    def execute(self, context: Context) -> None:
        report, document = reports.pull(self, self.check_task_id, context)
        if report.verdict == "halt":
            approval = reports.approval_of(self.dag.get_task(self.check_task_id), document, context)
            if not approval:  # as after the check alone was cleared
                raise AirflowFailException(str(Halted(report)))
            report = policy.approved(report, document[reports.DROPPED_IF_APPROVED], approval)
        events.announce(self, context, events.extras(report))
