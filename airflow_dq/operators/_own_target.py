"""How a check learns where its rows will go, for the reference `target`, an incremental source and the history."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from airflow.sdk import Context, XComArg

from airflow_dq._airflow import reports
from airflow_dq._airflow.spark_options import Engine, argument_of
from airflow_dq._core.errors import SuiteError
from airflow_dq._run import Run
from airflow_dq._suite.destination import TEMPLATED
from airflow_dq.operators._publish import SparkPublishOperator, publishers_after


def publisher_of(check: Any) -> SparkPublishOperator:
    """The one task that publishes what this check judges. Its destination must be known when the check runs."""

    def refusal(cause: str, fix: str) -> SuiteError:
        if not check.reads_own_target:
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
    for name in TEMPLATED:
        for task, _ in XComArg.iter_xcom_references(getattr(publisher, name)):
            if task.task_id not in earlier:
                cause = f"the {name} of '{publisher.task_id}' comes from '{task.task_id}', which may not have run"
                raise refusal(cause, "Put that task before the check")
    assert isinstance(publisher, SparkPublishOperator)
    return publisher


def with_publishers(run: Run, check: Any, context: Context) -> Run:
    """The run, with what it must know to stage its rows. Without a destination, it stages them in the work location."""
    later, declared = publishers_after(check, check.task_id), check.dag.get_task(check.task_id)
    publishers = [one for one in later if _may_publish(one, check)]
    take_staged_rows = all(
        (one.is_mapped, _mapped_group(one)) == (declared.is_mapped, _mapped_group(declared))
        and Engine.of(one).follows(Engine.of(declared))
        for one in publishers
    )
    if later:
        run = replace(run, is_published_later=True, publishers=len(publishers) if take_staged_rows else 0)

    def with_destination() -> Run:
        found = publisher_of(check).destination_for(context, run.suite.key, run.values, run.now)
        return replace(run, destination=found)

    if run.needs_destination:
        return with_destination()
    with suppress(Exception):  # the publisher reports what is wrong with its own arguments
        # The check's job may write files in the publisher's place only if that adds no option of its own.
        theirs = check.render_template(Engine.of(publisher_of(check)).options, context)
        if take_staged_rows and theirs.items() <= Engine.of(check).options.items():
            return with_destination()
    return run


def batch_after(check: Any, context: Context) -> str | None:
    """The id under which the rows will be published, so that a halt can name it. None if that cannot be told yet."""
    publishers = publishers_after(check, check.task_id)
    if len(publishers) != 1 or publishers[0].is_mapped or check.dag.get_task(check.task_id).is_mapped:
        return None
    stated, earlier = publishers[0].batch_id, check.get_flat_relative_ids(upstream=True)
    if stated is not None and all(task.task_id in earlier for task, _ in XComArg.iter_xcom_references(stated)):
        with suppress(Exception):  # the publisher reports its own template's error
            return str(publishers[0].rendered("batch_id", context))
    return None


def _may_publish(publisher: Any, check: Any) -> bool:
    named = argument_of(publisher, "check_task_id")
    return named is None or reports.full_id(publisher, reports.task_id_of(named)) == check.task_id


def _mapped_group(task: Any) -> str | None:
    group = task.get_closest_mapped_task_group()
    return group.group_id if group else None
