from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from airflow.sdk import Context

from airflow_dq._airflow import bundles, events, reports, workers
from airflow_dq._airflow.job_task import owner_of
from airflow_dq._airflow.spark_options import as_template
from airflow_dq._airflow.suite_task import SuiteTask, rendered
from airflow_dq._airflow.variables import require_used
from airflow_dq._airflow.work import Order
from airflow_dq._compat import AirflowSkipException
from airflow_dq._core.errors import JobError, QuarantineMissing
from airflow_dq._core.jobs import Replayed, ReplayJob, Result
from airflow_dq._suite import merging
from airflow_dq._suite.replay import mode_of, replay_job
from airflow_dq.operators._publishing import known_place


class ReplayOperator(SuiteTask):
    """Checks quarantined rows again, and moves those that now pass to the target, each exactly once.

    It returns `rows_moved`, `rows_remaining` and `reasons`. It is skipped while the quarantine does not exist.

    :param suite: As for `SparkCheckOperator`, like `references`, `variables`, `now` and the Spark arguments.
    :param quarantine: Where the gate puts dropped rows. (templated)
    :param target: Where the gate puts kept rows. An `Asset` gets an event when rows have moved. (templated)
    :param source: The gate's `source`, if it was given one. It is not read: its format, options and schema
        say what the quarantined text means. (templated)
    :param batch_id: One batch or several. Default: all of the suite's. (templated)
    :param partition_by: Needed only for a target that has no rows yet.
    :param dry_run: Count, and write nothing.
    :param mode: `append` or `merge`. Default: merge as the gate did, if its last publish was a merge.
    :param merge_order: As for `SparkPublishOperator`, like `delete_when`. Either implies mode merge.
    """

    template_fields: Sequence[str] = (
        "quarantine",
        "target",
        "source",
        "batch_id",
        "references",
        "now",
        *SuiteTask.template_fields,
    )
    ui_color = "#dcfce7"

    def __init__(
        self,
        *,
        quarantine: Any,
        target: Any,
        source: Any = None,
        references: Mapping[str, Any] | None = None,
        now: datetime | str | None = None,
        batch_id: str | Sequence[str] | None = None,
        partition_by: str | Sequence[str] | None = None,
        dry_run: bool = False,
        mode: str | None = None,
        merge_order: str | None = None,
        delete_when: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._own_outlets = self.outlets
        self.outlets = events.with_target(self.outlets, target)
        self.quarantine = as_template(quarantine, "quarantine")
        self.target = as_template(target, "target")
        self.source = as_template(source, "source")
        self.references = as_template(references or {}, "references")
        self.now = now
        self.batch_id = batch_id
        self.partition_by = partition_by
        self._is_dry_run = dry_run  # dry_run is a method of every operator
        self.mode = mode_of(mode, merge_order, delete_when)
        self.merge_order = merge_order
        self.delete_when = delete_when
        known_place(self.quarantine, "quarantine", self._folder)
        location = known_place(self.target, "target", self._folder)
        if self.mode == "merge":
            merging.require_key(self.suite.key)
            if location:
                merging.require_table(location)

    def _order(self, context: Context) -> Order:
        require_used(self, [self.suite])
        unread = self.suite.model_copy(update={"source": None})  # so its templates need no values
        references = rendered(self, unread, context, references=self.references).references
        job = replay_job(
            self.suite.model_copy(update={"references": references}),
            quarantine=self.quarantine,
            target=self.target,
            source=self.source,
            references=self.references,
            variables=self.variables,
            now=self.now,
            batches=self.batch_id,
            partition_by=self.partition_by,
            dry_run=self._is_dry_run,
            folder=self._folder,
            mode=self.mode,
            merge_order=self.merge_order,
            delete_when=self.delete_when,
        )
        bundles.require_lasting("target", job.target, self._folder, context)
        if any(place.kind == "table" for place in (job.target, job.quarantine)):
            workers.require_shared_work_dir("A catalog's table may have its ledger in the work location", self)
        return Order(replace(job, work_dir=self._work_root))

    def _conclude(self, context: Context, order: Order, result: Result) -> dict[str, Any]:
        from airflow_dq import _display

        try:
            job, replayed = order.job, self._expect(Replayed, result, context)
        except QuarantineMissing as error:
            if not any(reports.operator_is(owner_of(task), ReplayOperator) for task in self.downstream_list):
                raise AirflowSkipException(f"There is nothing to replay: {error}") from None
            self.log.info("There is nothing to replay: %s", error)  # a skip would pass on to the replay of a child
            self.outlets = []
            return {"rows_moved": 0, "rows_remaining": 0}
        self.log.info("%s", "\n".join(_display.replayed(replayed, job)))
        if replayed.remaining and not job.dry_run:
            self._note_in_history(job, replayed)
        counts = replayed.to_dict()
        if job.dry_run or not counts["rows_moved"]:
            self.outlets = self._own_outlets  # the target is as it was
        told = {name: counts[name] for name in ("rows_moved", "rows_remaining")}
        events.announce(self, context, {"suite": job.plan.suite, **told})
        return counts

    def _note_in_history(self, job: ReplayJob, replayed: Replayed) -> None:
        from airflow_dq._airflow import monitoring
        from airflow_dq.history import _quarantines

        try:
            _quarantines.replayed(monitoring.configured(), job.plan.suite, str(job.quarantine), replayed.remaining)
        except JobError as error:  # the rows have moved all the same
            self.log.warning("The pages will show the quarantine's old size. %s", error)
