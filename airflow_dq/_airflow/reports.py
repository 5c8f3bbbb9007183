"""How a task finds the check that it follows, and that check's report."""

from datetime import datetime
from typing import Any

from airflow.sdk import BaseOperator, Context

from airflow_dq._compat import AirflowFailException
from airflow_dq._core.errors import suggestion
from airflow_dq._core.jobs import Invocation
from airflow_dq._core.report import Approval, Report

INLINE_KEY = "dq_report"  # where a task with a return value of its own leaves its report
DROPPED_IF_APPROVED = "rows_dropped_if_approved"  # in the XCom of a halted check
STAGING = "staging"  # in a check's XCom, the folder of the rows that wait for an approval
TABLES = "tables"  # in the XCom of a check of several, that of each
ANSWER_KEY = "approval"
APPROVE, REJECT = "Approve", "Reject"  # as in Airflow's ApprovalOperator


def task_id_of(task: Any) -> str:
    return str(task if isinstance(task, str) else task.node_id)


def full_id(owner: Any, task_id: str) -> str:
    """The id of a task or group that is named in full, or from inside the owner's task group."""
    known = {*owner.dag.task_dict, *owner.dag.task_group_dict}
    sibling = owner.task_group.child_id(task_id) if owner.task_group else task_id
    for candidate in (sibling, task_id):
        if candidate in known:
            return str(candidate)
    raise ValueError(
        f"Task '{owner.task_id}' names '{task_id}', which is not in the DAG. "
        + suggestion(task_id, sorted(known), "tasks")
    )


def require_upstream(owner: BaseOperator, check_task_id: str) -> None:
    check = full_id(owner, check_task_id)
    if check not in owner.get_flat_relative_ids(upstream=True):
        raise ValueError(f"Task '{owner.task_id}' needs the report of '{check}', so it must come after it.")


def pull(owner: BaseOperator, check_task_id: str, context: Context) -> tuple[Report, dict[str, Any]]:
    """Return the report and the XCom that held it. Without one the task fails: no report is no pass."""
    ti, check = context["ti"], full_id(owner, check_task_id)
    checking = owner.dag.get_task(check)
    is_mapped = checking.is_mapped or checking.get_closest_mapped_task_group() is not None
    whose: dict[str, Any] = {"task_ids": check, "map_indexes": ti.map_index if is_mapped else -1}
    # Airflow logs an error for each XCom that is not found, so our own operators are not asked for that key.
    is_ours = getattr(getattr(checking, "operator_class", checking), "_returns_its_report", False)
    document = (None if is_ours else ti.xcom_pull(key=INLINE_KEY, **whose)) or ti.xcom_pull(**whose)
    try:
        report = Report.from_dict(document)
        if report.verdict not in ("pass", "warn", "drop", "halt"):
            raise ValueError(report.verdict)
    except (AttributeError, KeyError, TypeError, ValueError):
        fix = "Map this task along with it, in one task group." if is_mapped else "Run that task first."
        raise AirflowFailException(f"Task '{check}' left no report, so there is no verdict. {fix}") from None
    return report, document


def parts_of(document: dict[str, Any]) -> list[dict[str, Any]]:
    """What a check's XCom says of each of its tables."""
    return list(document[TABLES].values()) if TABLES in document else [document]


def followers(check: Any, mark: str) -> list[Any]:
    """The tasks that act on this check's report, and whose class has this mark."""
    later = check.get_flat_relatives(upstream=False)
    return [task for task in later if getattr(task, mark, False) and full_id(task, task.check_task_id) == check.task_id]


def approval_of(check: Any, document: dict[str, Any], context: Context) -> Approval | None:
    """An approval holds for the very report that it was asked about, and not for that of a rerun."""
    ti = context["ti"]
    for task in followers(check, "_asks_for_approval"):
        found = ti.xcom_pull(task_ids=task.task_id, key=ANSWER_KEY, map_indexes=ti.map_index) or {}
        if (found.get("answer"), found.get("report_path")) == ("approved", document.get("report_path")):
            return Approval(found["user"], found["at"], found["reason"])
    return None


def log(logger: Any, report: Report) -> None:
    from airflow_dq import _display

    logger.info("%s", "\n".join([_display.summary(report), *_display.plain_table(report)]))
    if report.watch and not report.changes:
        logger.info("%s", report.watch.message)
    for outcome in ("warn", "drop", "halt"):
        for cause in report.causes(outcome):
            logger.warning("%s: %s", outcome, cause)
    for incident in report.incidents():
        logger.warning("incident: %s", incident)


def push_counts(ti: Any, report: Report) -> None:
    ti.xcom_push("anomaly_counts", counts(report))


def counts(report: Report) -> dict[str, int]:
    return {rule.name: rule.violations for rule in report.rules}


def once_per_run(context: Context) -> str:
    """A name that stays the same when this task is retried, or its date is run again."""
    ti, logical_date = context["ti"], context.get("logical_date")
    when = logical_date.isoformat() if logical_date else ti.run_id
    return f"{ti.dag_id}/{ti.task_id}/{-1 if ti.map_index is None else ti.map_index}/{when}"


def invocation(context: Context) -> Invocation:
    """Its key lacks the map index, which shifts when the list changes."""
    ti, run, batch = context["ti"], context["dag_run"], once_per_run(context)
    date = context.get("logical_date")
    key = f"{ti.dag_id}/{ti.task_id}/{date.isoformat() if date else ti.run_id}"
    is_mapped = ti.map_index is not None and ti.map_index >= 0
    at = datetime.fromisoformat((date or run.run_after).isoformat())  # of Python's own class
    is_scheduled = run.run_type != "manual"
    due = datetime.fromisoformat(run.run_after.isoformat()) if is_scheduled else None
    return Invocation(key, at, batch, True, is_mapped, run.run_type == "backfill", is_scheduled, due)


def operator_is(task: Any, kind: type) -> bool:
    found = getattr(task, "operator_class", type(task))
    return isinstance(found, type) and issubclass(found, kind)
