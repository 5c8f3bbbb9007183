"""airflow-dq doctor."""

import os
import re
import sys
import tempfile
import uuid
from contextlib import redirect_stdout
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from airflow_dq._cli import terminal
from airflow_dq._core import secrets
from airflow_dq._core.errors import JobError, SuiteError
from airflow_dq._launch import versions
from airflow_dq._launch.processes import environment
from airflow_dq._launch.versions import Diagnosis
from airflow_dq._suite.location import absolute

_PROBLEMS = 1
_WORK, _HISTORY, _JOB = "Work location", "History", "Spark job"
_LOGIN = re.compile(r"://[^/@]*:(?!\d+/).*@")  # a key may hold slashes


def doctor(
    work_dir: Annotated[str | None, typer.Option(metavar="PATH", help="The work location. Default: Airflow's.")] = None,
    url: Annotated[str | None, typer.Option("--history", metavar="URL", help="Default: Airflow's.")] = None,
    job: Annotated[bool, typer.Option("--job", help="Also run a tiny Spark job, as a gate would.")] = False,
    conn_id: Annotated[str | None, typer.Option(metavar="ID", help="Run that job with this connection.")] = None,
    dag: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Run that job as each gate in this DAG file would.")
    ] = None,
) -> None:
    """Say what is installed, whether it fits together, and whether the work location and the history can be reached."""
    # Airflow logs to standard output, and makes its log folder when it is imported.
    with (
        redirect_stdout(sys.stderr),
        tempfile.TemporaryDirectory(prefix="airflow-dq-") as logs,
        environment({"AIRFLOW__LOGGING__BASE_LOG_FOLDER": logs}),
    ):
        diagnoses = _diagnose(work_dir, url)
        if job or conn_id or dag:
            diagnoses += _jobs(work_dir, conn_id, dag)
    console = terminal.console()
    for diagnosis in diagnoses:
        state = ("problem ", "bold red") if diagnosis.problem else ("ok      ", "green")
        found = secrets.redact(diagnosis.found)
        console.print(Text.assemble(state, f" {diagnosis.part:<20} {found}"), soft_wrap=True)
        if diagnosis.problem:
            console.print(f"         {secrets.redact(diagnosis.problem)}", soft_wrap=True)
    problems = sum(bool(diagnosis.problem) for diagnosis in diagnoses)
    console.print(f"\nProblems: {problems or 'none'}")
    if problems:
        raise typer.Exit(_PROBLEMS)


def _diagnose(work_dir: str | None, url: str | None) -> list[Diagnosis]:
    airflow, provider = versions.airflow(), versions.spark_provider()
    if versions.airflow_version():
        fix = "Install Airflow with the constraints file of its release, and check airflow.cfg."
        airflow = _after_importing(airflow, "airflow_dq._compat", fix)
    has_airflow = bool(versions.airflow_version()) and not airflow.problem
    if has_airflow:
        fix = "Install the release that the constraints file of your Airflow names."
        provider = _after_importing(provider, "airflow.providers.apache.spark.operators.spark_submit", fix)
    return [
        versions.own_package(),
        versions.python(),
        airflow,
        provider,
        *versions.engines(),
        _work_location(work_dir, has_airflow),
        _history(url, has_airflow),
    ]


def _jobs(work_dir: str | None, conn_id: str | None, dag: Path | None) -> list[Diagnosis]:
    if not versions.airflow_version():
        return [Diagnosis(_JOB, "not run", "It runs as a task would, which takes Airflow.")]
    from airflow_dq._airflow import trial

    try:
        tasks = trial.tasks_in(dag) if dag else [trial.plain_task(work_dir, conn_id)]
    except Exception as error:  # a DAG file may raise anything
        return [Diagnosis(_JOB, "not run", f"{dag} cannot be loaded: {_cause(error)}.")]
    diagnoses = []
    for task in tasks:
        whose = f"{task.dag_id}.{task.task_id}: " if dag else ""
        try:
            diagnoses.append(Diagnosis(_JOB, f"{whose}the driver reaches {trial.run(task)}"))
        except Exception as error:
            cause = str(error) if isinstance(error, JobError | SuiteError) else f"{_cause(error)}."
            diagnoses.append(Diagnosis(_JOB, f"{whose}no answer came through the work location", cause))
    return diagnoses or [Diagnosis(_JOB, "not run", f"{dag} has no gate.")]


def _after_importing(diagnosis: Diagnosis, module: str, fix: str) -> Diagnosis:
    if diagnosis.problem:
        return diagnosis
    try:
        import_module(module)
    except (Exception, SystemExit) as error:
        return replace(diagnosis, problem=f"It cannot be imported: {_cause(error)}. {fix}")
    return diagnosis


def _work_location(given: str | None, has_airflow: bool) -> Diagnosis:
    if has_airflow:
        from airflow_dq._airflow.work import work_root

        root = work_root(given, Path.cwd())
    elif given:
        root = absolute(given, Path.cwd())
    else:
        return Diagnosis(_WORK, "not checked without Airflow. Name a folder with --work-dir")
    if _LOGIN.search(root) or secrets.holds_secret(root):
        problem = "Its address holds a password or token, which would show in logs. Put that in a connection."
        return Diagnosis(_WORK, f"{root.partition('://')[0]}://***", problem)
    if root.startswith("/"):
        return Diagnosis(_WORK, root, _folder_problem(Path(root), "set [dq] work_dir to another"))
    if not has_airflow:
        return Diagnosis(_WORK, f"{root}, not checked: a URI needs Airflow's file systems")
    return _store(root)


def _store(root: str) -> Diagnosis:
    from airflow_dq._launch.work_files import work_files

    probe = f"{root}/doctor-{uuid.uuid4().hex}"
    try:
        files = work_files(root)
        files.write(probe, "probe")
        try:
            files.read(probe)
        finally:
            files.delete(probe)
    except JobError as error:
        return Diagnosis(_WORK, root, str(error))
    except Exception as error:  # each store's client has errors of its own
        fix = "Check the address and the connection, and that its user may write, read and delete there."
        return Diagnosis(_WORK, root, f"It cannot be used: {_cause(error)}. {fix}")
    return Diagnosis(_WORK, root)


def _history(url: str | None, has_airflow: bool) -> Diagnosis:
    if not (url or has_airflow):
        return Diagnosis(_HISTORY, "not checked without Airflow. Name one with --history")
    setting = "--history" if url else "[dq] history_conn_id"
    found = f"as {setting} names it"
    try:
        from airflow_dq.history._store import HistoryStore

        if url:
            store = HistoryStore(url)
        else:
            from airflow_dq._airflow.monitoring import configured

            store = configured()
        found = str(store.file or store)
        if store.file and (problem := _folder_problem(store.file.parent, f"name another history with {setting}")):
            return Diagnosis(_HISTORY, found, problem)
        return Diagnosis(_HISTORY, found if store.probe() else f"{found}, which the first check sets up")
    except Exception as error:  # a connection comes from any of Airflow's secrets backends
        cause = str(error) if isinstance(error, JobError) else f"It cannot be used: {_cause(error)}."
        return Diagnosis(_HISTORY, found, f"{cause} Check {setting}, and the database that it leads to.")


def _folder_problem(folder: Path, alternative: str) -> str | None:
    """A folder that does not exist yet is made by the first task, so its nearest parent is tried instead."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    try:
        with tempfile.NamedTemporaryFile(dir=nearest, prefix="doctor-"):
            return None
    except OSError as error:
        return f"No file can be made in {nearest}: {error.strerror}. Make it a folder for this user, or {alternative}."


def _cause(error: BaseException) -> str:
    """The first line only: later ones may quote a configuration file."""
    return f"{type(error).__name__}: {str(error).strip().partition(os.linesep)[0][:300]}".rstrip(". :")
