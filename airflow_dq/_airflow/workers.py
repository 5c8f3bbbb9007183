"""Refuses the default history and work location where tasks on several machines would each have their own."""

import logging
import os
from collections.abc import Iterable
from typing import Any

from airflow_dq._compat import conf
from airflow_dq._core.errors import SuiteError
from airflow_dq._core.jobs import CheckJob
from airflow_dq._suite.model import Suite

# Inside its pod or container, a task may be told that the executor is the local one.
_CONTAINERS = {"AIRFLOW_IS_K8S_EXECUTOR_POD": "KubernetesExecutor", "AIRFLOW_IS_EXECUTOR_CONTAINER": "this executor"}
_SET_HISTORY = "Set [dq] history_conn_id to a postgres connection."
_log = logging.getLogger("airflow.task")


def remote_executor(task: Any = None) -> str | None:
    """The name of the task's executor, or of the default one, unless that runs every task on one machine."""
    # The setting reads: default,alias:module.Class;team=default,...
    sections = [part.rpartition("=")[2].split(",") for part in conf.get("core", "executor", fallback="").split(";")]
    own = getattr(task, "executor", None)
    if own:
        aliases = dict(entry.strip().split(":", 1) for section in sections for entry in section if ":" in entry)
        names = [aliases.get(own, own)]
    else:
        has_teams = conf.getboolean("core", "multi_team", fallback=False)
        names = [section[0] for section in (sections if has_teams else sections[:1])]
    classes = [name.strip().rpartition(":")[2].rpartition(".")[2] for name in names]
    found = [name for name in classes if name and not name.endswith("LocalExecutor")]
    return next(iter(found + [name for variable, name in _CONTAINERS.items() if os.environ.get(variable)]), None)


def require_shared_history(need: str, *tasks: Any) -> None:
    """`need` is a clause that says what depends on it. None among the tasks is one with the default executor."""
    if executor := _without_shared_history(tasks):
        raise SuiteError(f"{need}, but under {executor} each worker has a history of its own. {_SET_HISTORY}")


def _without_shared_history(tasks: Iterable[Any]) -> str | None:
    if conf.get("dq", "history_conn_id", fallback=""):
        return None
    return next(filter(None, map(remote_executor, tasks)), None)


def require_history_for(task: Any, suite: Suite, keeps_marks: bool = False) -> None:
    """For a check that has Airflow's history."""
    stated = [rule.on_incident for rule in suite.rules]
    stated += [suite.on_incident] if "on_incident" in suite.model_fields_set else []
    needs = {
        "keeps its incremental mark in the history": keeps_marks,
        "watches its columns": suite.watch,
        "has on_incident": {"warn", "halt"} & set(stated),
    }
    for need in (need for need, applies in needs.items() if applies):
        require_shared_history(f"Suite '{suite.name}' {need}", task)
    if executor := _without_shared_history([task]):
        effect = "so this check may miss incidents and waivers, and the pages do not show it"
        _log.warning("Under %s each worker has a history of its own, %s. %s", executor, effect, _SET_HISTORY)


def require_shared_work_dir(need: str, task: Any, *others: Any) -> None:
    """The task's work location, which the other tasks read too."""
    if task.work_dir or conf.get("dq", "work_dir", fallback=""):
        return
    if executor := next(filter(None, map(remote_executor, [task, *others])), None):
        raise SuiteError(
            f"{need}, but under {executor} each worker has a work location of its own. "
            "Set [dq] work_dir to a URI or a mount that every worker reaches."
        )


def require_for_check(task: Any, suite: Suite, job: CheckJob, publishers: Iterable[Any] = ()) -> None:
    if job.with_fingerprints:
        require_shared_work_dir("This check leaves its decision for the publish in a file", task, *publishers)
    if task.history:  # the mark of a gate with a target is the target's
        require_history_for(task, suite, keeps_marks=bool(job.source.incremental) and not job.with_fingerprints)
