"""However the installed command crashes, it exits with 2. A module on PYTHONPATH stands in for a broken library."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from airflow_dq._storage.ledger.holder import Holder
from airflow_dq.history import History

COMMAND = str(Path(sys.executable).with_name("airflow-dq"))
PANIC = """
class PanicException(BaseException): ...
def SparkConnectServer(ip): raise PanicException("no thread")
"""


def start(folder, line, module="unused.py", code="", **streams):
    (folder / module).parent.mkdir(exist_ok=True)
    (folder / module).with_name("__init__.py").touch()
    (folder / module).write_text(code)
    path = os.pathsep.join([str(folder), *filter(None, [os.environ.get("PYTHONPATH")])])
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
    environment = {**os.environ, "PYTHONPATH": path}
    return subprocess.Popen([COMMAND, *line.split()], cwd=folder, env=environment, text=True, **streams)


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("import absent", "No module named 'absent'"),
        ("raise MemoryError", "MemoryError"),
        ("raise SystemExit(1)", "SystemExit"),
        ("import os; os._exit(1)", "crashed with the code 1"),
        ("import os; os.kill(os.getpid(), 9)", "crashed by a signal"),
    ],
)
def test_a_library_that_crashes(tmp_path, code, said):
    command = start(tmp_path, "lint s.yaml", "typer.py", code)
    assert said in command.communicate()[1]
    assert command.returncode == 2


def test_a_panic_of_the_engine_is_recorded_as_an_error(tmp_path):
    (tmp_path / "s.yaml").write_text("name: s\nrules: [{kind: not_null, column: id, action: halt}]")
    command = start(tmp_path, "check s.yaml --source a.csv --engine sail --history h.db", "pysail/spark.py", PANIC)
    assert (command.communicate()[1], command.returncode) == ("Error: Sail did not start: no thread\n", 2)
    assert [entry.verdict for entry in History(tmp_path / "h.db")._store.latest()] == ["error"]


def test_a_broken_pipe(tmp_path):
    command = start(tmp_path, "schema", stderr=subprocess.DEVNULL)
    command.stdout.close()
    assert command.wait() == 2


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 2), (signal.SIGKILL, -signal.SIGKILL)])
def test_a_signal_ends_the_work_too(tmp_path, number, code):
    waits = "import os, time\ntry:\n print(os.getpid(), flush=True); time.sleep(60)\nfinally: print('tidied')"
    command = start(tmp_path, "schema", "typer.py", waits)
    command.stdout.readline()
    command.send_signal(number)
    assert (command.communicate(timeout=30)[0], command.returncode) == ("tidied\n" * (code == 2), code)


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux tells whether a holder runs")
def test_a_killed_holder_of_a_lock_has_ended_before_anyone_reaps_it():
    with subprocess.Popen(["sleep", "60"]) as process:
        holder = Holder("a publish", pid=process.pid)
        was_running = not holder.has_ended
        process.kill()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        assert (was_running, holder.has_ended) == (True, True)
