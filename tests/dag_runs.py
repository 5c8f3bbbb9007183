"""Real DAG runs, from real DAG files."""

import functools
import json
import os
import subprocess
import sys
import textwrap
import time
import uuid
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from unittest.mock import patch

import pytest

from airflow_dq.history import History
from tests.servers import PASSWORD

_PREAMBLE = """
from datetime import timedelta
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, Asset, TaskGroup, task, task_group
from airflow_dq import quality_gate
from airflow_dq.operators import *
from airflow_dq.sensors import *

def step(name, **kwargs):
    return PythonOperator(task_id=name, python_callable=lambda: None, **kwargs)
"""


# Airflow's log handlers keep the stream that they first see, and pytest closes its own after each test.
_OUTPUT = open(1, "w", buffering=1, closefd=False)  # noqa: SIM115


@contextmanager
def _logging_to_one_stream():
    with redirect_stdout(_OUTPUT), redirect_stderr(_OUTPUT):
        yield


def _short_pauses():
    """dag.test() sleeps for a second whenever a round has no task to run, as after each skipped or failed one."""
    sleep = time.sleep

    def pause(seconds):
        is_between_rounds = sys._getframe(1).f_code.co_qualname == "DAG.test"
        sleep(0.05 if is_between_rounds else seconds)

    return patch.object(time, "sleep", pause)


@dataclass
class Run:
    state: str
    states: dict
    tries: dict
    xcoms: dict  # by (task, key)
    rendered: str
    log: str

    def ran(self):
        return {task for task, state in self.states.items() if state == "success"}

    def returned(self, task):
        return self.xcoms[task, "return_value"]


class Airflow:
    def __init__(self, capfd, caplog, engine):
        self.engine = engine
        self.folder = Path(os.environ["AIRFLOW_HOME"]) / "dags"
        self.folder.mkdir(exist_ok=True)
        self.capfd, self.caplog = capfd, caplog
        (self.folder.parent / "dq/history.db").unlink(missing_ok=True)
        self.history = History(self.folder.parent / "dq/history.db")

    def write(self, body, **names):
        """A DAG file with this body inside `with DAG`, and with these names and ENGINE defined."""
        file = self.folder / f"dag_{uuid.uuid4().hex[:8]}.py"
        names = {"ENGINE": self.engine, **names}
        plain = {name: str(value) if isinstance(value, Path) else value for name, value in names.items()}
        defined = "".join(f"{name} = {value!r}\n" for name, value in plain.items())
        inside = textwrap.indent(textwrap.dedent(body), "    ")
        file.write_text(f"{_PREAMBLE}{defined}\nwith DAG({file.stem!r}) as dag:\n{inside}")
        return file

    @_logging_to_one_stream()
    def parse(self, file):
        if is_airflow_3_1():
            from airflow.models.dagbag import DagBag
        else:
            from airflow.dag_processing.dagbag import DagBag

        return DagBag(dag_folder=file, bundle_path=self.folder)

    def parse_error(self, body, **names):
        file = self.write(body, **names)
        (error,) = self.parse(file).import_errors.values()
        file.unlink()
        return error

    def load(self, file):
        bag = self.parse(file)
        assert not bag.import_errors
        if is_airflow_3_1():
            _store(bag)
        return bag.dags[file.stem]

    def store(self, file):
        """All its DAGs, as the DAG processor would."""
        _store(self.parse(file))

    def run(self, body, logical_date=None, **names):
        return self.test(self.load(self.write(body, **names)), logical_date=logical_date)

    @_logging_to_one_stream()
    def test(self, dag, **options):
        self.capfd.readouterr()
        self.caplog.clear()
        with _short_pauses():
            return self._outcome(dag.test(**options))

    @_logging_to_one_stream()
    def run_apart(self, file):
        """In a process of its own, because @task.pyspark takes over and stops whatever Spark session it finds."""
        from airflow.models.dagrun import DagRun

        if is_airflow_3_1():
            _store(self.parse(file))
        subprocess.run([sys.executable, "-m", "airflow", "dags", "test", file.stem, "--dagfile-path", file])
        return self._outcome(max(DagRun.find(dag_id=file.stem), key=lambda run: run.id))

    def _outcome(self, run):
        from airflow.models.renderedtifields import RenderedTaskInstanceFields
        from airflow.models.xcom import XComModel
        from airflow.utils.session import create_session

        own = {"dag_id": run.dag_id, "run_id": run.run_id}
        with create_session() as session:
            xcoms = {
                (_name(x), x.key): XComModel.deserialize_value(x) for x in session.query(XComModel).filter_by(**own)
            }
            rendered = [row.rendered_fields for row in session.query(RenderedTaskInstanceFields).filter_by(**own)]
        xcoms = {name: value for name, value in xcoms.items() if not name[1].startswith("_link_")}
        tasks = run.get_task_instances()
        log = "".join(self.capfd.readouterr()) + self.caplog.text
        print(log[-9000:])
        # The log only names the file with the engine's error, which is gone when the tests end.
        for file in self.folder.parent.glob(f"dq/reports/*/{run.dag_id}.*/error.txt"):
            print(file.read_text()[-3000:])
        states, tries = {_name(t): str(t.state) for t in tasks}, {_name(t): t.try_number for t in tasks}
        return Run(str(run.state), states, tries, xcoms, str(rendered), log)


def is_airflow_3_1():
    return metadata.version("apache-airflow").startswith("3.1.")


@_logging_to_one_stream()
def _store(bag):
    """The dag.test() of Airflow 3.1.0 runs only DAGs that are in the database already."""
    from airflow.dag_processing.bundles.manager import DagBundlesManager

    if is_airflow_3_1():
        from airflow.models.dagbag import sync_bag_to_db
    else:
        from airflow.dag_processing.dagbag import sync_bag_to_db

    DagBundlesManager().sync_bundles_to_db()
    sync_bag_to_db(bag, "dags-folder", None)


def _name(row):
    return row.task_id if row.map_index < 0 else f"{row.task_id}[{row.map_index}]"


@pytest.fixture(scope="session")
def airflow_database():
    subprocess.run([sys.executable, "-m", "airflow", "db", "migrate"], check=True, capture_output=True)
    if is_airflow_3_1():
        _keep_one_api_server()


@_logging_to_one_stream()
def _keep_one_api_server():
    """The dag.test() of Airflow 3.1.0 builds a new one for each task, which takes seconds."""
    from airflow.sdk.execution_time import supervisor

    supervisor.in_process_api_server = functools.cache(supervisor.in_process_api_server)


@pytest.fixture
def dag_engine(request, monkeypatch):
    """The arguments that choose the engine of a test that any engine can run."""
    if request.config.getoption("--dag-engine") == "sail":
        return {"engine": "sail"}
    port, _ = request.getfixturevalue("connect_server")
    server = {"conn_type": "spark_connect", "host": "localhost", "port": port, "password": PASSWORD}
    monkeypatch.setenv("AIRFLOW_CONN_DAG_ENGINE", json.dumps(server))
    return {"conn_id": "dag_engine"}


@pytest.fixture
def airflow(airflow_database, dag_engine, capfd, caplog):
    airflow = Airflow(capfd, caplog, dag_engine)
    yield airflow
    for file in airflow.folder.glob("*.py"):
        file.unlink()
