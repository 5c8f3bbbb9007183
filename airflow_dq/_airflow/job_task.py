"""With `submit`, the user's operator is a task of its own, before the task that it works for: its owner.

Hooks on that operator have the owner state its order, so each try has a new request. The owner takes the answer.
"""

import logging
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from airflow.sdk import Context
from airflow.sdk.log import mask_secret
from jinja2 import pass_context

from airflow_dq._airflow import submitting, workers
from airflow_dq._airflow.hooks import Hooks, context_of, state_of
from airflow_dq._airflow.work import Order, WorkLocation
from airflow_dq._compat import AirflowFailException
from airflow_dq._core import secrets
from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import Result, failure_in
from airflow_dq._launch.job_folder import JobFolder
from airflow_dq._suite.location import for_spark

if TYPE_CHECKING:
    from airflow_dq._airflow.spark_task import SparkTask

_XCOM = "dq_job"  # the folder of a try that has made its request, and its key
_log = logging.getLogger("airflow.task")


class _Try:
    """One try of a job task. A deferred one goes on in another process, which finds it by its XCom."""

    def __init__(self, owner: Any) -> None:
        self.owner: SparkTask = owner.prepare_for_execution()
        self.path = self.key = ""
        self.has_asked = self.has_failed = False

    def open(self, context: Context) -> None:
        ti, own = context["ti"], self.context(context)
        self.owner.render_template_fields(own)
        self.owner._settle(own)
        begun = ti.xcom_pull(task_ids=ti.task_id, key=_XCOM, map_indexes=ti.map_index)
        self.has_asked = bool(begun and begun["try"] == ti.try_number)
        self.key = begun.get("key", "") if self.has_asked else secrets.new_key()
        mask_secret(self.key)
        self.path = begun["folder"] if self.has_asked else self.work(context).new_job_path()

    def context(self, context: Context) -> Any:
        return context_of(self.owner, context)

    def work(self, context: Context) -> WorkLocation:
        return self.owner._work(self.context(context))

    def ask(self, context: Context) -> None:
        ti, own, work = context["ti"], self.context(context), self.work(context)
        with self.owner._failing_clearly(own):
            workers.require_shared_work_dir("This job leaves its answer in a file", self.owner, context["task"])
            order = self.owner._ordered(own)
            folder = work.make_job_folder(self.path)
            submitting.hand_over(self.owner, work, order.job, folder, self.key)
            order.leave_notes(folder)
        ti.xcom_push(_XCOM, {"try": ti.try_number, "folder": self.path, "key": self.key})
        self.has_asked = True

    def require_success(self, context: Context, crash: object = None) -> None:
        """Or else raise the cause, as the owner would."""
        own, self.has_failed = self.context(context), True
        with self.owner._failing_clearly(own):
            order, result = _answer(self.work(context).job_folder_at(self.path), context["ti"].task_id, crash)
            if crash is not None or failure_in(result, order.job):
                self.owner._conclude(own, order, result)
        self.has_failed = False

    def discard_unless_awaited(self, context: Context) -> None:
        """After this task was cleared alone, its answer would grow old until somebody clears the owner."""
        ti, owner = context["ti"], self.owner.task_id
        if state_of(owner, ti) in ("success", "failed", "upstream_failed", "skipped"):
            self.work(context).job_folder_at(self.path).delete()
            ti.xcom_push(_XCOM, {"try": ti.try_number, "folder": self.path, "is_discarded": True})
            _log.warning("No task takes this job's answer. Clear '%s', with the tasks downstream of it.", owner)


class JobTask:
    """It is the operator's attribute `dq_job`, where the job's templates find it."""

    def __init__(self, owner_id: str, setting_names: list[str]) -> None:
        self.owner_id, self._setting_names = owner_id, setting_names
        self._tries: dict[tuple[object, int], _Try] = {}

    @classmethod
    def made_for(cls, owner: "SparkTask") -> Any:
        """Return the operator."""
        conf = submitting.public_settings_of(owner)
        self = cls(owner.task_id, list(conf))
        # These have no quotes, so that they can stand inside JSON or a shell's command.
        templates = {
            name: f"{{{{ task.dq_job.setting({number}) }}}}" if "{" in value else value
            for number, (name, value) in enumerate(conf.items())
        }
        arguments = submitting.arguments_for("{{ task.dq_job.folder() }}", "{{ task.dq_job.key() }}")
        job = submitting.SparkJob(
            f"{submitting.own_name(owner)}_job", "{{ task.dq_job.script() }}", arguments, templates
        )
        operator = submitting.operator_for(owner, job)
        operator.dq_job = self
        operator._pre_execute_hook = Hooks(self._before, operator._pre_execute_hook)
        operator._post_execute_hook = Hooks(self._after, operator._post_execute_hook)
        operator.on_retry_callback = [self._explain, *operator.on_retry_callback]
        operator.on_failure_callback = [self._explain, self._after_last_try, *operator.on_failure_callback]
        return operator

    @staticmethod
    def answer_for(owner: "SparkTask", task_id: str, context: Context) -> tuple[Order, Result] | None:
        """An answer is taken once. None for an owner that is retried or cleared alone, which needs a new job."""
        ti = context["ti"]
        begun = ti.xcom_pull(task_ids=task_id, key=_XCOM, map_indexes=ti.map_index)
        folder = begun and owner._work(context).job_folder_at(begun["folder"])
        left = folder and Order.left_in(folder)
        if not left:
            if ti.try_number > 1 or (begun and begun.get("is_discarded")):
                _log.info("The answer of '%s' is spent, so this task runs the job again itself.", task_id)
                return None
            raise JobError(f"'{task_id}' has left no answer. Clear it, with the tasks downstream of it.")
        try:
            return left[0], submitting.result_in(folder, left[1], task_id, None)
        finally:
            folder.delete()

    @pass_context
    def script(self, jinja: Any) -> str:
        return self._opened(jinja.get_all()).work(jinja.get_all()).script

    @pass_context
    def folder(self, jinja: Any) -> str:
        return for_spark(self._opened(jinja.get_all()).path)

    @pass_context
    def key(self, jinja: Any) -> str:
        return self._opened(jinja.get_all()).key

    @pass_context
    def setting(self, jinja: Any, number: int) -> str:
        """One that turns out to be secret goes the secrets' way, and the driver sets it."""
        public = submitting.public_settings_of(self._opened(jinja.get_all()).owner)
        return public.get(self._setting_names[number], "hidden")

    def _try_of(self, context: Context) -> _Try:
        ti: Any = context["ti"]
        if (ti.id, ti.try_number) not in self._tries:
            self._tries[ti.id, ti.try_number] = _Try(ti.task.dag.get_task(self.owner_id))
        return self._tries[ti.id, ti.try_number]

    def _opened(self, context: Context) -> _Try:
        found = self._try_of(context)
        if not found.path:
            found.open(context)
        return found

    def _before(self, context: Context) -> None:
        found = self._try_of(context)
        if not found.path:
            raise AirflowFailException(
                "job.script and job.arguments are templates, but this operator has rendered neither. Put them in "
                f"its templated fields: {', '.join(context['task'].template_fields) or 'it has none'}."
            )
        if not found.has_asked:
            found.ask(context)

    def _after(self, context: Context, result: object) -> None:
        found = self._opened(context)
        found.require_success(context)
        found.discard_unless_awaited(context)

    def _explain(self, context: Any) -> None:
        """A service only says that the job failed. Later callbacks get the real cause as their `exception`."""
        found = self._try_of(context)
        with suppress(Exception):  # the task has failed on that template already
            self._opened(context)
        try:
            if found.has_asked and not found.has_failed:
                found.require_success(
                    context, context.get("exception") or "Airflow names no error, as when a worker dies."
                )
        except Exception as cause:
            _log.error("%s", cause)
            context["exception"] = cause
        if found.path:  # a job that starts late then finds nothing to do
            found.work(context).job_folder_at(found.path).delete()

    def _after_last_try(self, context: Any) -> None:
        found = self._try_of(context)
        found.owner._after_last_try(found.context(context))


def _answer(folder: JobFolder, task_id: str, crash: object = None) -> tuple[Order, Result]:
    left = Order.left_in(folder)
    if left is None:
        raise JobError(f"The request of '{task_id}' is gone from {folder.uri}. Clear that task.")
    return left[0], submitting.result_in(folder, left[1], task_id, crash)


def owner_of(task: Any) -> Any:
    """The task that this one runs a job for, or else this one."""
    return task.dag.get_task(task.dq_job.owner_id) if hasattr(task, "dq_job") else task
