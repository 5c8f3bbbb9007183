"""How a check learns where its rows will go, for the reference `target`, an incremental source and the history."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from airflow.sdk import Context, XComArg
from jinja2 import TemplateError

from airflow_dq._airflow import reports
from airflow_dq._core.errors import SuiteError
from airflow_dq._core.jobs import CheckJob, Destination
from airflow_dq._suite.destination import WriteOptions
from airflow_dq.operators._publish import SparkPublishOperator, has_own_engine, publishers_after

# What says which rows are the batch's own, are loaded already, or will be replaced.
_NEEDED = ("target", "quarantine", "batch_id", "partitions")


def publisher_of(check: Any) -> SparkPublishOperator:
    """The one task that publishes what this check judges. Its destination must be known when the check runs."""

    def refusal(cause: str, fix: str) -> SuiteError:
        if not check._reads_own_target:
            return SuiteError(
                f"Task '{check.task_id}' has an incremental source, whose marks are in its target, but {cause}. {fix}."
            )
        return SuiteError(
            f"Task '{check.task_id}' has a rule with the reference 'target', which is the gate's target, but {cause}. "
            f"{fix}, or add 'target' to references."
        )

    publishers = [later for later in publishers_after(check, check.task_id) if _may_publish(later, check)]
    if not publishers:
        raise refusal("no SparkPublishOperator follows it", "Add one")
    if len(publishers) > 1:
        names = ", ".join(sorted(f"'{later.task_id}'" for later in publishers))
        raise refusal(f"several tasks publish its rows: {names}", "Give each its own check")
    (publisher,) = publishers
    is_mapped = publisher.is_mapped or check.dag.get_task(check.task_id).is_mapped
    if is_mapped or _mapped_group(publisher) != _mapped_group(check):
        raise refusal(f"it is not mapped along with '{publisher.task_id}'", "Put both in one mapped task group")
    earlier = check.get_flat_relative_ids(upstream=True)
    for name in _NEEDED:
        for task, _ in XComArg.iter_xcom_references(getattr(publisher, name)):
            if task.task_id not in earlier:
                cause = f"the {name} of '{publisher.task_id}' comes from '{task.task_id}', which may not have run"
                raise refusal(cause, "Put that task before the check")
    assert isinstance(publisher, SparkPublishOperator)
    return publisher


def follow_inputs_of(publisher: SparkPublishOperator, check: Any) -> None:
    """Put the tasks whose outputs name the destination before the check."""
    XComArg.apply_upstream_relationship(check, [getattr(publisher, name) for name in _NEEDED])


def destination_after(check: Any, context: Context, now: Any) -> Destination:
    """Render the publisher's arguments as its own task will. The publisher stays as it is."""
    publisher = publisher_of(check)
    theirs, rendered = _context_of(publisher, context), {}
    for name in _NEEDED:
        try:
            rendered[name] = publisher.render_template(getattr(publisher, name), theirs)
        except TemplateError as error:
            raise SuiteError(
                f"The check looks at the target, and needs the {name} of '{publisher.task_id}', which cannot be "
                f"rendered before the check: {error}."
            ) from None
    variables = check.suite._with_default_values(check.variables)
    return publisher._destination(
        theirs, replace(WriteOptions.of(publisher), **rendered), check.suite.key, variables, now
    )


def with_publishers(job: CheckJob, check: Any, context: Context) -> CheckJob:
    """The job, with what it must know to stage its rows. Without a destination, it stages them in the work location."""
    declared = check.dag.get_task(check.task_id)
    publishers = [later for later in publishers_after(check, check.task_id) if _may_publish(later, check)]
    arguments = declared.partial_kwargs if declared.is_mapped else vars(declared)
    for publisher in publishers:
        is_one_to_one = (publisher.is_mapped, _mapped_group(publisher)) == (declared.is_mapped, _mapped_group(declared))
        if not is_one_to_one or has_own_engine(publisher, arguments):
            return replace(job, publishers=0)
    with suppress(Exception):  # the publisher reports what is wrong with its own arguments
        if not job.destination and publisher_of(check)._runs_like_the_check():
            job = replace(job, destination=destination_after(check, context, job.plan.now))
    return replace(job, publishers=len(publishers))


def batch_after(check: Any, context: Context) -> str | None:
    """The id under which the rows will be published, so that a halt can name it. None if that cannot be told yet."""
    publishers = publishers_after(check, check.task_id)
    if len(publishers) != 1 or publishers[0].is_mapped or check.dag.get_task(check.task_id).is_mapped:
        return None
    stated, theirs = publishers[0].batch_id, _context_of(publishers[0], context)
    if stated is None:
        return None
    earlier = check.get_flat_relative_ids(upstream=True)
    if any(task.task_id not in earlier for task, _ in XComArg.iter_xcom_references(stated)):
        return None
    with suppress(Exception):  # the publisher reports its own template's error
        return str(publishers[0].render_template(stated, theirs))
    return None


def _may_publish(publisher: Any, check: Any) -> bool:
    named = publisher.partial_kwargs.get("check_task_id") if publisher.is_mapped else None
    return named is None or reports.full_id(publisher, reports.task_id_of(named)) == check.task_id


def _mapped_group(task: Any) -> str | None:
    group = task.get_closest_mapped_task_group()
    return group.group_id if group else None


def _context_of(publisher: SparkPublishOperator, context: Context) -> Any:
    """The two tasks share their run and map index, and differ in name."""
    own: Any = context["ti"]
    ti = own.model_copy(update={"task_id": publisher.task_id, "task": publisher})
    theirs = {**context, "task": publisher, "ti": ti, "task_instance": ti}
    if key := context.get("task_instance_key_str"):
        theirs["task_instance_key_str"] = key.replace(f"{ti.dag_id}__{own.task_id}", f"{ti.dag_id}__{ti.task_id}", 1)
    return theirs
