"""What the tasks that publish share: their arguments' checks, the check's decision, and what they tell."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from airflow.sdk import Context

from airflow_dq import _pipeline
from airflow_dq._airflow import alerts, bundles, events, lineage, reports
from airflow_dq._airflow.check_task import is_literal
from airflow_dq._airflow.spark_task import SparkTask, after_last_try
from airflow_dq._compat import AirflowFailException
from airflow_dq._core import driver_protocol, policy, wire
from airflow_dq._core.errors import JobError, SuiteError
from airflow_dq._core.jobs import Decision, Destination, Published, ResolvedLocation
from airflow_dq._core.report import ERROR, Approval, Halted, Report
from airflow_dq._suite import destination, merging
from airflow_dq._suite import partitions as stated_partitions
from airflow_dq._suite.destination import WriteOptions
from airflow_dq._suite.model import Suite

DECISION_FILE = "decision.json"


class PublishingTask(SparkTask):
    ui_color = "#dcfce7"
    _publishes_rows = True

    def __init__(self, *, check_task_id: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.check_task_id = reports.task_id_of(check_task_id)
        self._outputs: list[lineage.WrittenDataset] = []
        self._error: Report | None = None
        self._has_failed = False
        self.on_failure_callback = [*self.on_failure_callback, after_last_try]

    @property
    def _check(self) -> Any:
        return self.dag.get_task(reports.full_id(self, self.check_task_id))

    def _pull_unless_halted(self, context: Context) -> tuple[Report, dict[str, Any], Approval | None]:
        """The check's report and XCom, and the approval that lifts its halt."""
        report, document = reports.pull(self, self.check_task_id, context)
        approval = reports.approval_of(self._check, document, context) if report.verdict == "halt" else None
        if report.verdict == "halt" and not approval:
            raise AirflowFailException(f"{Halted(report)}. Nothing was written.")
        return report, document, approval

    def _on_error(self, context: Context, error: object) -> None:
        from airflow_dq._airflow import monitoring

        self._has_failed = True
        with suppress(AirflowFailException, JobError):  # the first error is the one to raise
            report, document, _ = self._pull_unless_halted(context)
            self._error = replace(report, verdict=ERROR, escalation=_pipeline.cause_of_failed_publish(error))
            for entry in filter(None, map(monitoring.entry_of, reports.parts_of(document))):
                _pipeline.record_failed_publish(entry, error, monitoring.configured(), self.task_id)

    def _after_last_try(self, context: Any) -> None:
        if not self._has_failed:
            self._on_error(context, context.get("exception"))
        if self._error:
            alerts.notify_of_error(self._error, {**context, "task": self._check})

    def get_openlineage_facets_on_complete(self, task_instance: Any) -> Any:
        return lineage.of_outputs(self._outputs)


def refuse_what_cannot_run(options: WriteOptions, folder: Path) -> None:
    """Fail when the DAG is parsed, as far as the arguments are known by then."""
    destination.require_mode(options.mode)
    mode, partitions = str(options.mode), options.partitions
    merging.require_arguments(mode, options.merge_order, options.delete_when)
    stated_partitions.require_mode(mode, partitions)
    if partitions is not None and not _is_late(partitions):
        stated_partitions.require_columns(partitions, destination.listed(options.partition_by))
        for column, given in partitions.items():
            if not any(map(_is_late, stated_partitions.values_of(given))):
                stated_partitions.texts_of(column, given)
    destination.retention_of(options.quarantine_retention, options.quarantine)
    if options.quarantine is not None:
        known_place(options.quarantine, "quarantine", folder)
    location = known_place(options.target, "target", folder)
    knows_its_partitions = not location or location.kind == "table" or location.format == "iceberg"
    if mode == "overwrite_partitions" and not (options.partition_by or partitions is not None or knows_its_partitions):
        raise SuiteError("mode='overwrite_partitions' needs partition_by or partitions, to know what a partition is.")
    if mode == "merge" and location:
        merging.require_table(location)


def require_fitting_suite(options: WriteOptions, suite: Suite, variables: object) -> None:
    has_quarantine = options.quarantine is not None
    destination.require_home_for_dropped_rows(suite, has_quarantine, options.discard, "quarantine and discard=True")
    if options.mode == "merge":
        merging.require_key(suite.key)
        if isinstance(variables, Mapping):
            merging.condition(options.delete_when, dict.fromkeys([*suite.variables, *variables], ""), None)


def known_place(given: Any, role: str, folder: Path) -> ResolvedLocation | None:
    """Where a task will write, as far as that is known when the DAG is parsed. Raise `SuiteError` if it cannot."""
    if not is_literal(given):
        return None
    location = destination.writable(given, role, folder)
    if "{" not in location.address:  # a template may well give an absolute path
        bundles.require_lasting(role, location, folder)
    return location


def _is_late(value: Any) -> bool:
    """Whether Airflow gives it its value only at run time."""
    if isinstance(value, str):
        return "{{" in value or "{%" in value
    return not isinstance(value, Mapping) and not is_literal(value)


def checked(
    task: SparkTask, context: Context, document: dict[str, Any], approval: Approval | None
) -> _pipeline.Checked:
    """From a check's XCom. With an approval, its halts are lifted."""
    from airflow_dq._airflow import monitoring

    report = Report.from_dict(document)
    decision = _decision(task, context, report, document.get("report_path", ""))
    if approval and decision.if_approved:
        decision = decision.if_approved
        report = policy.approved(report, decision.rows_dropped, approval)
    return _pipeline.Checked(report, decision, monitoring.entry_of(document))


def _decision(task: SparkTask, context: Context, report: Report, report_path: str) -> Decision:
    folder = report_path.rpartition("/")[0]
    file = f"{folder}/{DECISION_FILE}"
    content = task._work(context).kept(file)
    if content is None:
        raise JobError(
            f"The check's decision is not in {folder}. If its report has expired, clear the check "
            f"task. {driver_protocol.SHARE_WORK_DIR}"
        )
    try:
        decision = wire.loads(content, Decision)
    except JobError:
        raise SuiteError(
            f"Nothing was written: {file} is damaged, or another release of airflow-provider-dq wrote it. "
            "Clear the check task."
        ) from None
    if wire.digest(decision.check.plan) != report.plan:
        raise JobError(f"{file} belongs to another plan than the check's report. Clear the check task.")
    return decision


def told(task: SparkTask, report: Report, published: Published, writing: Destination) -> dict[str, Any]:
    """Log what was written, and return that for XCom."""
    from airflow_dq import _display

    for line in _display.publish_summary(published, writing):
        (task.log.info if published.target_written else task.log.warning)("%s", line)
    for line in _display.publish_warnings(published, writing, report, names_partitions=False):
        task.log.warning("%s", line)
    return {
        "batch": published.batch,
        "rows_kept": published.rows_kept,
        "rows_dropped": published.rows_dropped,
        "target": str(writing.target),
        "target_written": published.target_written,
        "quarantine": writing.quarantine and str(writing.quarantine),
        **_display.replaced(published),
        **_display.expired(published),
    }


def extras(report: Report, published: Published) -> dict[str, Any]:
    """For an asset's event."""
    from airflow_dq import _display

    written = {name: getattr(published, name) for name in ("batch", "rows_kept", "rows_dropped")}
    return {**events.extras(report), **written, **_display.replaced(published)}


def output_of(task: SparkTask, report: Report, published: Published, writing: Destination) -> lineage.WrittenDataset:
    assert writing.target, "a task that publishes has one"
    conf = task.spark_options.values.get("conf", {})
    return lineage.WrittenDataset(
        lineage.names_of(writing.target, published.table_folder, conf, report), published.rows_kept
    )
