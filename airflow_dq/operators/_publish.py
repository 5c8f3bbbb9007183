import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from airflow.sdk import Context
from jinja2 import TemplateError

from airflow_dq import _pipeline
from airflow_dq._airflow import bundles, events, reports
from airflow_dq._airflow.check_task import is_literal
from airflow_dq._airflow.spark_task import (
    Engine,
    SparkOptions,
    SparkTask,
    TaskRunner,
    argument_of,
    as_template,
    task_error,
)
from airflow_dq._airflow.variables import values_of
from airflow_dq._compat import AirflowFailException
from airflow_dq._core import driver_protocol, fragments, policy, wire
from airflow_dq._core.errors import JobError, SuiteError
from airflow_dq._core.jobs import Decision, Destination, Published, ResolvedLocation
from airflow_dq._core.report import Halted, Report
from airflow_dq._suite import destination, merging
from airflow_dq._suite import partitions as stated_partitions
from airflow_dq._suite.destination import TEMPLATED, WriteOptions

DECISION_FILE = "decision.json"


class SparkPublishOperator(SparkTask):
    """Writes the kept and dropped rows of the very data that a check judged, or else fails.

    It runs on the check's engine, with the check's Spark options, unless it is given its own.

    :param check_task_id: The `SparkCheckOperator` before it.
    :param target: A path, URI or location for the kept rows, or an `Asset`, which becomes an outlet. (templated)
    :param mode: `overwrite`, `overwrite_partitions`, `append`, or `merge`, which upserts by the suite's `key`.
    :param partition_by: The target's partition columns.
    :param quarantine: A path, URI or location for the dropped rows. (templated)
    :param discard: Throw dropped rows away, in place of a quarantine.
    :param batch_id: Running a batch again replaces its rows. Default: runs that read the same rows from the same
        place are one batch. (templated)
    :param allow_empty: Let a batch without kept rows remove rows from the target.
    :param merge_order: In a merge, the column whose greatest value wins. Default: the batch that first came last.
    :param delete_when: In a merge, a SQL condition for the rows that delete their key. It may use the
        check's variables.
    :param partitions: What `overwrite_partitions` replaces: for each column a value, `None` or a list of them.
        Default: the partitions that have kept rows. (templated)
    :param mark_rows: Add the columns `_dq_suite` and `_dq_batch` to a table that another program made.
    """

    template_fields: Sequence[str] = (*TEMPLATED, *SparkTask.template_fields)
    ui_color = "#dcfce7"

    def __init__(
        self,
        *,
        check_task_id: str,
        target: Any,
        mode: str,
        partition_by: str | Sequence[str] | None = None,
        quarantine: Any = None,
        discard: bool = False,
        batch_id: str | None = None,
        allow_empty: bool = False,
        merge_order: str | None = None,
        delete_when: str | None = None,
        partitions: Mapping[str, Any] | None = None,
        mark_rows: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.outlets = events.with_target(self.outlets, target)
        destination.require_mode(mode)
        self.check_task_id = reports.task_id_of(check_task_id)
        self.target = as_template(target, "target")
        self.mode = mode
        self.partition_by = partition_by
        self.quarantine = as_template(quarantine, "quarantine")
        self.discard = discard
        self.batch_id = batch_id
        self.allow_empty = allow_empty
        self.merge_order = merge_order
        self.delete_when = delete_when
        self.partitions = dict(partitions) if isinstance(partitions, Mapping) else partitions
        self.mark_rows = mark_rows
        self._refuse_what_cannot_run()
        if self.has_dag() and self.task_group:
            ids = (self.task_group.child_id(self.check_task_id), self.check_task_id)
            self._require_fitting_suite(next(filter(None, map(self.dag.task_dict.get, ids)), None))

    def _refuse_what_cannot_run(self) -> None:
        """Fail when the DAG is parsed, as far as the arguments are known by then."""
        merging.require_arguments(self.mode, self.merge_order, self.delete_when)
        stated_partitions.require_mode(self.mode, self.partitions)
        if self.partitions is not None and not _is_late(self.partitions):
            stated_partitions.require_columns(self.partitions, destination.listed(self.partition_by))
            for column, given in self.partitions.items():
                if not any(map(_is_late, stated_partitions.values_of(given))):
                    stated_partitions.texts_of(column, given)
        if self.quarantine is not None:
            known_place(self.quarantine, "quarantine", self._folder)
        location = known_place(self.target, "target", self._folder)
        knows_its_partitions = not location or location.kind == "table" or location.format == "iceberg"
        has_columns = self.partition_by or self.partitions is not None
        if self.mode == "overwrite_partitions" and not (has_columns or knows_its_partitions):
            raise SuiteError(
                "mode='overwrite_partitions' needs partition_by or partitions, to know what a partition is."
            )
        if self.mode == "merge" and location:
            merging.require_table(location)

    def _require_fitting_suite(self, check: Any) -> None:
        suite = getattr(check, "suite", None)
        if not suite:
            return
        has_quarantine = self.quarantine is not None
        destination.require_home_for_dropped_rows(suite, has_quarantine, self.discard, "quarantine and discard=True")
        if self.mode == "merge":
            merging.require_key(suite.key)
            if isinstance(variables := getattr(check, "variables", None), Mapping):
                merging.condition(self.delete_when, dict.fromkeys([*suite.variables, *variables], ""), None)

    @property
    def _check(self) -> Any:
        return self.dag.get_task(reports.full_id(self, self.check_task_id))

    def prepare_template(self) -> None:
        # Airflow calls this when it parses the DAG, once every task is wired.
        reports.require_upstream(self, self.check_task_id)
        self._require_fitting_suite(self._check)

    def execute(self, context: Context) -> dict[str, Any]:
        from airflow_dq import _display
        from airflow_dq._airflow import monitoring

        started, decision, runner = time.time(), None, TaskRunner(self, context)
        report, document = reports.pull(self, self.check_task_id, context)
        try:
            approval = reports.approval_of(self._check, document, context) if report.verdict == "halt" else None
            if not approval:
                _pipeline.require_no_halt(report)  # before any other error can hide it
            self._follow_the_check(context)
            decision = self._decision(context, report, document.get("report_path", ""))
            if approval and decision.if_approved:
                decision = decision.if_approved
                report = policy.approved(report, decision.rows_dropped, approval)
            writing = replace(self._destination(context, decision), started=started)
            checked = _pipeline.Checked(report, decision, monitoring.entry_of(document))
            history = monitoring.configured() if checked.entry else None
            published = _pipeline.publish(runner, checked, writing, history)
        except Halted as halt:
            raise AirflowFailException(f"{halt}. Nothing was written.") from None
        except (SuiteError, JobError) as error:
            if isinstance(error, SuiteError) and decision and decision.staging and decision.check.publishers == 1:
                runner.discard(decision.staging)  # no retry follows
            raise task_error(error) from None
        for line in _display.publish_summary(published, writing):
            (self.log.info if published.target_written else self.log.warning)("%s", line)
        for line in _display.publish_warnings(published, writing, report, names_partitions=False):
            self.log.warning("%s", line)
        self._announce(context, report, published)
        return {
            "batch": published.batch,
            "rows_kept": published.rows_kept,
            "rows_dropped": published.rows_dropped,
            "target": str(writing.target),
            "target_written": published.target_written,
            "quarantine": writing.quarantine and str(writing.quarantine),
            **_display.replaced(published),
        }

    def _destination(self, context: Context, decision: Decision) -> Destination:
        plan, has_variables = decision.check.plan, self.delete_when and fragments.varies(self.delete_when)
        variables = values_of(self._check, self, context) if has_variables else None
        writing = self.destination_for(context, plan.key, variables, plan.now)
        assumed = decision.check.destination if decision.check.needs_destination else None
        for name in ("target", "batch", "mode", "partitions"):
            if assumed and getattr(assumed, name) != getattr(writing, name):
                raise SuiteError(
                    f"The check looked at the target for another {name} than this task has. Clear the check "
                    "task. A template must give the same value in both tasks."
                )
        return writing

    def destination_for(
        self, context: Context, key: Sequence[str], variables: Mapping[str, Any] | None, now: datetime | None
    ) -> Destination:
        """Where this task writes. Its check may ask beforehand, with its own context."""
        options = WriteOptions.of({**vars(self), **{name: self.rendered(name, context) for name in TEMPLATED}})
        writing = options.destination(self._folder, key, variables, now, reports.invocation(self._own(context)))
        bundles.require_lasting("target", writing.target, self._folder, context)
        bundles.require_lasting("quarantine", writing.quarantine, self._folder, context)
        return writing

    def rendered(self, name: str, context: Context) -> Any:
        """A templated argument, as it is when this task runs."""
        if context["ti"].task_id == self.task_id:
            return getattr(self, name)
        try:
            return self.render_template(getattr(self, name), self._own(context))
        except TemplateError as error:
            raise SuiteError(
                f"The check looks at the target, and needs the {name} of '{self.task_id}', which cannot be "
                f"rendered before the check: {error}."
            ) from None

    def _own(self, context: Context) -> Any:
        """This task's context, from that of its check. The two share their run and map index, and differ in name."""
        its: Any = context["ti"]
        ti = its.model_copy(update={"task_id": self.task_id, "task": self})
        own = {**context, "task": self, "ti": ti, "task_instance": ti}
        if key := context.get("task_instance_key_str"):
            own["task_instance_key_str"] = key.replace(f"{ti.dag_id}__{its.task_id}", f"{ti.dag_id}__{ti.task_id}", 1)
        return own

    def _announce(self, context: Context, report: Report, published: Published) -> None:
        from airflow_dq import _display

        if not published.target_written:
            self.outlets = []  # Airflow emits an event for each outlet of a task that succeeds
        written = {name: getattr(published, name) for name in ("batch", "rows_kept", "rows_dropped")}
        events.announce(self, context, {**events.extras(report), **written, **_display.replaced(published)})

    def _follow_the_check(self, context: Context) -> None:
        if Engine.of(self).follows(theirs := Engine.of(self._check)):
            self.conn_id, self.engine = theirs.conn_id, theirs.name
            self.spark_options = SparkOptions(self.render_template(theirs.options, context) | self.spark_options.values)
        work_dir = as_template(argument_of(self._check, "work_dir"))
        self.work_dir = self.work_dir or self.render_template(work_dir, context)

    def _decision(self, context: Context, report: Report, report_path: str) -> Decision:
        folder = report_path.rpartition("/")[0]
        file = f"{folder}/{DECISION_FILE}"
        content = self._work(context).kept(file)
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


def publishers_after(task: Any, check_task_id: str) -> list[Any]:
    """The tasks after this one that publish what that check judged."""
    return [
        later
        for later in task.get_flat_relatives(upstream=False)
        if reports.operator_is(later, SparkPublishOperator)
        and (later.is_mapped or reports.full_id(later, later.check_task_id) == check_task_id)
    ]
