"""Compiles a replay job from the rules that can keep a row out of the target."""

from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from airflow_dq._core.errors import SuiteError
from airflow_dq._core.jobs import OWN_TARGET, ReplayJob
from airflow_dq._suite import compiler, destination, merging
from airflow_dq._suite.model import Suite
from airflow_dq.rules._base import RowRule


def mode_of(mode: str | None, merge_order: str | None, delete_when: str | None) -> str | None:
    """The arguments of a merge imply that mode. None leaves the mode to the job, which follows the gate."""
    if mode not in (None, "append", "merge"):
        raise SuiteError(f"A replay's mode is append or merge, not {mode!r}. Leave it out to follow the gate.")
    if mode is None and (merge_order is not None or delete_when is not None):
        mode = "merge"
    merging.require_arguments(mode, merge_order, delete_when)
    return mode


def replay_job(
    suite: Suite,
    *,
    quarantine: Any,
    target: Any,
    references: Mapping[str, Any],
    variables: Mapping[str, object] | None,
    now: date | str | None,
    batches: str | Sequence[str] | None,
    partition_by: str | Sequence[str] | None,
    dry_run: bool,
    folder: Path,
    source: Any = None,
    mode: str | None = None,
    merge_order: str | None = None,
    delete_when: str | None = None,
) -> ReplayJob:
    mode, variables = mode_of(mode, merge_order, delete_when), suite._with_default_values(variables)
    location = destination.writable(target, "target", folder, variables)
    row_rules = [rule for rule in suite.rules if isinstance(rule, RowRule)]
    enforced = [rule for rule in row_rules if (rule.action or suite.defaults.action) != "warn"]
    enforced_suite = suite.model_copy(update={"rules": enforced, "max_dropped": None, "dataset": None})
    plan = compiler.plan_of(enforced_suite, {*suite.references, *references, OWN_TARGET}, variables, now)
    has_source = source is not None or suite.source is not None
    return ReplayJob(
        plan=plan,
        references=compiler.resolve_references(suite, plan, references, variables, folder),
        quarantine=destination.writable(quarantine, "quarantine", folder, variables),
        target=location,
        # It is not read, and only tells how text was. So its variables need no values.
        source=compiler.resolve_location(suite, source, suite.source, None, folder, "source") if has_source else None,
        batches=destination.listed(batches),
        partition_by=destination.listed(partition_by),
        dry_run=dry_run,
        mode=mode,
        merge=merging.merge_of(mode, location, suite.key, merge_order, delete_when, variables, plan.now),
    )
