"""The gate's task that asks a person about a halt."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.providers.standard.operators.hitl import HITLOperator
from airflow.sdk import Context, Param
from airflow.sdk.definitions.param import ParamsDict

from airflow_dq._airflow import alerts, lifetimes, reports
from airflow_dq._compat import AirflowFailException, AirflowSkipException, BaseBranchOperator, response_timeout
from airflow_dq._core import policy
from airflow_dq._core.messages import amount
from airflow_dq._core.report import Approval, Report
from airflow_dq.operators._publish import publishers_after
from airflow_dq.rules._fields import format_duration

_REQUEST_KEY = "request"
_MOST_CAUSES = 20


class ApprovalTask(HITLOperator, BaseBranchOperator):
    """Follows `on_approval` if a person approves in time, and otherwise `on_halt`."""

    ui_color = "#ffedd5"
    _asks_for_approval = True

    def __init__(self, *, check_task_id: str, wait: timedelta, on_approval: str, on_halt: str, **kwargs: Any) -> None:
        kwargs.pop("params", None)  # the DAG's, which are no fields of this form
        super().__init__(
            subject="A data quality check halted",
            options=[reports.APPROVE, reports.REJECT],
            defaults=[reports.REJECT],
            **response_timeout(wait),
            **kwargs,
        )
        reason = Param("", type=["string", "null"], title="Reason", description="For whoever reads this later")
        self.params = ParamsDict({"reason": reason})
        self.check_task_id, self.wait, self.on_approval, self.on_halt = check_task_id, wait, on_approval, on_halt

    @property
    def remark(self) -> str:
        return f"The gate waits {format_duration(self.wait)} for someone to approve or reject the batch."

    @property
    def _publishes(self) -> bool:
        check = self.dag.get_task(self.check_task_id)
        return bool(reports.followers(check, "_publishes_rows") or publishers_after(self, self.check_task_id))

    def execute(self, context: Context) -> Any:
        from airflow_dq._airflow import monitoring
        from airflow_dq.history import _approvals

        report, document = reports.pull(self, self.check_task_id, context)
        if report.verdict != "halt":  # in a mapped group, the branch skips nothing
            raise AirflowSkipException("The verdict is no halt.")
        if reports.DROPPED_IF_APPROVED not in document:
            raise AirflowFailException("The check left no halt that could be approved. Clear the check task.")
        dropped, until, ti = document[reports.DROPPED_IF_APPROVED], datetime.now(UTC) + self.wait, context["ti"]
        for part in reports.parts_of(document):
            lifetimes.hold(part["report_path"], until)
        requests = {
            part["report_path"]: _approvals.ask(
                monitoring.configured(), entry, Report.from_dict(part), ti, until, part[reports.DROPPED_IF_APPROVED]
            )
            for part in reports.parts_of(document)
            if part["verdict"] == "halt" and (entry := monitoring.entry_of(part))
        }
        ti.xcom_push(_REQUEST_KEY, {"report_path": document["report_path"], "ids": requests})
        # Set only now, so that Jinja never sees a user's text.
        self.subject = f"Suite {report.suite} halted. {'Publish the batch' if self._publishes else 'Go on'} anyway?"
        self.body = self._body(report, dropped, alerts.run_url(context["ti"]))
        return super().execute(context)

    def _body(self, report: Report, dropped: int, url: str) -> str:
        """Markdown. All who may read the run see it, so it holds no row values."""
        causes = [f"- {_as_text(cause)}" for cause in alerts.sentences(report, "halt")[:_MOST_CAUSES]]
        effect = f"publishes {amount(report.rows - dropped, 'row')} and drops {dropped:,}"
        return "\n\n".join(
            [
                "\n".join(causes),
                f"[See where the bad rows are, and examples]({url})",
                f"**Approve** {effect if self._publishes else 'lets the run go on'}. **Reject**, or no answer within "
                f"{format_duration(self.wait)}, halts the run.",
            ]
        )

    def execute_complete(self, context: Context, event: dict[str, Any]) -> Any:
        from airflow_dq._airflow import monitoring
        from airflow_dq.history import _approvals

        if "error" in event:
            self.process_trigger_event_error(event)
        ti = context["ti"]
        _, document = reports.pull(self, self.check_task_id, context)
        request = ti.xcom_pull(task_ids=self.task_id, key=_REQUEST_KEY, map_indexes=ti.map_index)
        if request["report_path"] != document["report_path"]:
            raise AirflowFailException(
                "The check ran again after the question was asked, so the answer is about other rows. Clear the "
                "check task, with its downstream tasks."
            )
        user = (event.get("responded_by_user") or {}).get("name")
        answer = _approvals.APPROVED if event["chosen_options"] == [reports.APPROVE] else _approvals.REJECTED
        answer = answer if user else _approvals.UNANSWERED
        at, reason = event.get("responded_at") or datetime.now(UTC), (event["params_input"] or {}).get("reason")
        approval = Approval(user or "", at.isoformat("T", "seconds"), str(reason or "").strip())
        for part in reports.parts_of(document):
            number = request.get("ids", {}).get(part["report_path"])
            if number and (entry := monitoring.entry_of(part)):  # the task may resume on another worker
                store = monitoring.configured()
                _approvals.answer(store, number, answer, user, at, approval.reason)
                if answer == _approvals.APPROVED:
                    lifted = policy.approved(Report.from_dict(part), part[reports.DROPPED_IF_APPROVED], approval)
                    _approvals.lift(store, entry, lifted, self._publishes)
        self.log.info("The batch is %s%s", answer, f" by {user}" if user else "")
        # Pushed first, because skipping ends the task by raising.
        ti.xcom_push(reports.ANSWER_KEY, {"answer": answer, **vars(approval), "report_path": request["report_path"]})
        return self.do_branch(context, self.on_approval if answer == _approvals.APPROVED else self.on_halt)


def _as_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>&~|$#!])", r"\\\1", " ".join(text.split()))
