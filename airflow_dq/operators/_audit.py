"""The tasks that `audit_gate` has of its own: one makes the staging, and one judges it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from fractions import Fraction
from functools import partial
from typing import Any

from airflow.sdk import Context

from airflow_dq._airflow.hooks import Hooks, context_of
from airflow_dq._airflow.spark_options import as_template
from airflow_dq._airflow.suite_task import SuiteTask
from airflow_dq._airflow.work import Order
from airflow_dq._core import wire
from airflow_dq._core.audits import Audit, StagingName
from airflow_dq._core.errors import SuiteError
from airflow_dq._core.jobs import Result, StageJob
from airflow_dq._run import Run
from airflow_dq._suite import destination
from airflow_dq.operators._check import SparkCheckOperator

_BEGUN = "dq_staging_try"


def location_of_table(table: Any) -> Any:
    """Text is a table's name, unless it is plainly a path."""
    if not isinstance(table, str):
        return table
    if by_path := re.fullmatch(r"(?i)delta\.`([^`]*/[^`]*)`", table):
        return {"path": by_path[1]}
    return {"path": table} if "/" in table and "`" not in table else {"table": table}


def _staging_name(stage_task_id: str, context: Context) -> str:
    ti = context["ti"]
    return f"dq_audit_{wire.digest([ti.dag_id, ti.run_id, stage_task_id, ti.map_index])[:12]}"


class StageTask(SuiteTask):
    """It pushes the XComs `table` and `branch`."""

    template_fields: Sequence[str] = ("table", *SuiteTask.template_fields)
    ui_color = "#ede9fe"

    def __init__(self, *, table: Any, kept_for: timedelta, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.table, self.kept_for = as_template(table, "table"), kept_for
        self.by_name = self.by_setting = False

    def _order(self, context: Context) -> Order:
        table = destination.writable(self.table, "table", self._folder, self.suite._with_default_values(self.variables))
        name, seconds = _staging_name(self.task_id, context), self.kept_for.total_seconds()
        return Order(StageJob(table, self.suite.name, name, seconds, self._work_root, self.by_name, self.by_setting))

    def _conclude(self, context: Context, order: Order, result: Result) -> None:
        made = self._expect(StagingName, result, context)
        context["ti"].xcom_push("table", made.table)
        context["ti"].xcom_push("branch", made.branch)
        self.log.info("The job writes to %s", made.table)

    def comes_before(self, job: list[Any]) -> None:
        """Wire the job's tasks, and have each start from the same rows whenever it is retried or cleared."""
        ids = {task.task_id for task in job}
        for task in job:
            before, after = (task.get_flat_relative_ids(upstream=way) & ids for way in (True, False))
            if not before:
                self >> task
            is_mapped = task.is_mapped or task.get_closest_mapped_task_group() != self.get_closest_mapped_task_group()
            runs_alone = not is_mapped and len(before | after) == len(ids) - 1
            begin = partial(self._before_task, is_first=runs_alone and not before, runs_alone=runs_alone)
            if task.is_mapped:
                task.partial_kwargs["pre_execute"] = Hooks(begin, task.partial_kwargs.get("pre_execute"))
            else:
                task._pre_execute_hook = Hooks(begin, task._pre_execute_hook)

    def _before_task(self, context: Context, is_first: bool, runs_alone: bool) -> None:
        """It runs in one of the job's tasks, with this task's engine."""
        ti: Any = context["ti"]
        if is_first and ti.try_number <= 1:
            return
        if ti.xcom_pull(task_ids=ti.task_id, key=_BEGUN, map_indexes=ti.map_index) == ti.try_number:
            return  # a deferred task goes on
        index = ti.map_index if self.get_closest_mapped_task_group() else -1
        stage: Any = self.prepare_for_execution()
        own = context_of(stage, context, map_index=index)
        stage.render_template_fields(own)
        with stage._failing_clearly(own):
            stage._settle(own)
            task = "" if is_first else f"{ti.task_id}[{ti.map_index}]".removesuffix("[-1]")
            job = replace(stage._order(own).job, task=task, may_rewind=runs_alone)
            # In its own name, because tasks that run side by side must not remove each other's job folders.
            stage._expect(StagingName, stage._run(context, job), context)
        ti.xcom_push(_BEGUN, ti.try_number)


class Staging:
    """What `write` is given. Its values are templates, which Airflow renders in a task's templated fields."""

    def __init__(self, stage: StageTask) -> None:
        self._stage = stage

    @property
    def table(self) -> str:
        """A name to read and write in place of the table's."""
        self._stage.by_name = True
        return self._pulled("table")

    @property
    def conf(self) -> dict[str, str]:
        """Spark settings with which a job that names an Iceberg table reads and writes its staging."""
        self._stage.by_setting = True
        return {"spark.wap.branch": self._pulled("branch")}

    def _pulled(self, key: str) -> str:
        index = "ti.map_index" if self._stage.get_closest_mapped_task_group() else "-1"
        return f"{{{{ ti.xcom_pull(task_ids='{self._stage.task_id}', key='{key}', map_indexes={index}) }}}}"


class AuditTask(SparkCheckOperator):
    """Its source is the table, in whose place it reads the staging."""

    def __init__(self, *, stage_task_id: str, judges_table: bool, max_deleted: Fraction, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.stage_task_id, self.judges_table, self.max_deleted = stage_task_id, judges_table, max_deleted
        if self.suite.repairs:
            raise SuiteError(
                f"Suite '{self.suite.name}' has repairs, but an audit publishes the rows as its job wrote them. "
                "Put that SQL into the job and remove repairs, or let the job write a source for quality_gate."
            )
        if judges_table and self.reads_own_target:
            raise SuiteError(
                "With scope='table' the rules see all rows, so none are left for the reference 'target'. Use a rule "
                "such as unique, or remove scope."
            )

    def _filled_in(self, run: Run, context: Context) -> Run:
        """The suite's own source says nothing of the staging."""
        run = super()._filled_in(replace(run, suite=run.suite.model_copy(update={"source": None})), context)
        name = _staging_name(self.stage_task_id, context)
        return replace(run, audit=Audit(name, self.judges_table, self.max_deleted))
