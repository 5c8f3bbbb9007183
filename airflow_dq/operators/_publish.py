import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from airflow.sdk import Context
from jinja2 import TemplateError

from airflow_dq import _pipeline
from airflow_dq._airflow import bundles, events, reports, run_state
from airflow_dq._airflow.hooks import context_of
from airflow_dq._airflow.spark_options import Engine, SparkOptions, argument_of, as_template
from airflow_dq._airflow.variables import values_of
from airflow_dq._airflow.work import Order
from airflow_dq._core import fragments
from airflow_dq._core.errors import SuiteError
from airflow_dq._core.jobs import Decision, Destination, Published, PublishJob, Result
from airflow_dq._suite.destination import TEMPLATED, WriteOptions
from airflow_dq.operators import _publishing


class SparkPublishOperator(_publishing.PublishingTask):
    """Writes the kept and dropped rows of the very data that a check judged, or else fails.

    It runs on the check's engine, with the check's Spark options, unless it is given its own. It returns `batch`,
    `target`, `quarantine`, `rows_kept`, `rows_dropped` and `target_written`, which is false if rows that this batch
    would have removed were left in the target. The modes `overwrite_partitions` and `merge` add `rows_replaced`.

    :param check_task_id: The `SparkCheckOperator` before it.
    :param target: A path, URI or location for the kept rows, or an `Asset`, which becomes an outlet. (templated)
    :param mode: `overwrite`, `overwrite_partitions`, `append`, or `merge`, which upserts by the suite's `key`.
    :param partition_by: The target's partition columns.
    :param quarantine: A path, URI or location for the dropped rows. (templated)
    :param discard: Throw dropped rows away, in place of a quarantine.
    :param batch_id: Running a batch again replaces its rows. Default: runs that read the same rows from the same
        place are one batch. (templated)
    :param allow_empty: Let a batch without kept rows remove rows from the target.
    :param merge_order: In a merge, the column whose greatest value wins. Default: the later batch wins.
    :param delete_when: In a merge, a SQL condition for the rows that delete their key. It may use the
        check's variables.
    :param partitions: What `overwrite_partitions` replaces: for each column a value, `None` or a list of them.
        Default: the partitions that have kept rows. (templated)
    :param mark_rows: Add the columns `_dq_suite` and `_dq_batch` to a table that another program made.
    :param quarantine_retention: How long rows stay in the quarantine, such as "90d". Each publish then removes the
        gate's own rows that were quarantined longer ago. It returns their number as `rows_expired`.
        Default: for ever.
    """

    template_fields: Sequence[str] = (*TEMPLATED, *_publishing.PublishingTask.template_fields)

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
        quarantine_retention: str | timedelta | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(check_task_id=check_task_id, **kwargs)
        self.outlets = events.with_target(self.outlets, target)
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
        self.quarantine_retention = quarantine_retention
        self._decision: Decision | None = None
        _publishing.refuse_what_cannot_run(WriteOptions.of(vars(self)), self._folder)
        if self.has_dag() and self.task_group:
            ids = (self.task_group.child_id(self.check_task_id), self.check_task_id)
            check = next(filter(None, map(self.dag.task_dict.get, ids)), None)
            self._require_fitting_suite(check)
            if check and Engine.of(check).submit and not (self.submit or self.conn_id or self.engine):
                self._follow(Engine.of(check))
                self._add_job_task()

    def _require_fitting_suite(self, check: Any) -> None:
        if suite := getattr(check, "suite", None):
            _publishing.require_fitting_suite(WriteOptions.of(vars(self)), suite, getattr(check, "variables", None))

    def prepare_template(self) -> None:
        # Airflow calls this when it parses the DAG, once every task is wired.
        reports.require_upstream(self, self.check_task_id)
        self._require_fitting_suite(self._check)
        run_state.fail_with(self)

    def _order(self, context: Context) -> Order:
        from airflow_dq._airflow import monitoring

        started = time.time()
        _, document, approval = self._pull_unless_halted(context)
        checked = _publishing.checked(self, context, document, approval)
        self._decision = checked.decision
        writing = replace(self._destination(context, checked.decision), started=started)
        job = _pipeline.publish_job(checked, writing, monitoring.configured() if checked.entry else None)
        return Order(replace(job, work_dir=self._work_root), checked)

    def _without_spark(self, job: PublishJob) -> Published | None:
        from airflow_dq._job import rehearsal

        return rehearsal.perform(job)

    def _conclude(self, context: Context, order: Order, result: Result) -> dict[str, Any]:
        from airflow_dq._airflow import monitoring

        checked, writing, self._decision = order.notes, order.job.destination, order.job.decision
        published, report = self._expect(Published, result, context), checked.report
        history = monitoring.configured() if checked.entry else None
        _pipeline.record_publish(checked, writing, published, history, self.task_id)
        if audit := order.job.decision.check.audit:
            self._work(context).forget_audit(audit.staging)
        if published.target_written:
            self._outputs = [_publishing.output_of(self, report, published, writing)]
        else:
            self.outlets = []  # Airflow emits an event for each outlet of a task that succeeds
        events.announce(self, context, _publishing.extras(report, published))
        return _publishing.told(self, report, published, writing)

    def _on_error(self, context: Context, error: object) -> None:
        super()._on_error(context, error)
        decision = self._decision
        if isinstance(error, SuiteError) and decision and decision.staging and decision.check.publishers == 1:
            self._work(context).discard(decision.staging)  # no retry follows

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
        writing = options.destination(self._folder, key, variables, now, reports.invocation(context_of(self, context)))
        bundles.require_lasting("target", writing.target, self._folder, context)
        bundles.require_lasting("quarantine", writing.quarantine, self._folder, context)
        return writing

    def rendered(self, name: str, context: Context) -> Any:
        """A templated argument, as it is when this task runs."""
        if context["ti"].task_id == self.task_id:
            return getattr(self, name)
        try:
            return self.render_template(getattr(self, name), context_of(self, context))
        except TemplateError as error:
            raise SuiteError(
                f"The check looks at the target, and needs the {name} of '{self.task_id}', which cannot be "
                f"rendered before the check: {error}."
            ) from None

    def _settle(self, context: Context) -> None:
        if Engine.of(self).follows(theirs := Engine.of(self._check)):
            self._follow(replace(theirs, options=self.render_template(theirs.options, context)))
        work_dir = as_template(argument_of(self._check, "work_dir"))
        self.work_dir = self.work_dir or self.render_template(work_dir, context)
        super()._settle(context)

    def _follow(self, check: Engine) -> None:
        self.conn_id, self.engine, self.submit = check.conn_id, check.name, check.submit
        self.spark_options = SparkOptions({**check.options, **self.spark_options.values})


def publishers_after(task: Any, check_task_id: str) -> list[Any]:
    """The tasks after this one that publish what that check judged."""
    return [
        later
        for later in task.get_flat_relatives(upstream=False)
        if reports.operator_is(later, SparkPublishOperator)
        and (later.is_mapped or reports.full_id(later, later.check_task_id) == check_task_id)
    ]
