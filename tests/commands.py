"""`airflow-dq` in the tests' own process. Starting one for it takes seconds, and far longer with a JVM."""

import io
import shlex
import sys
import traceback
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from subprocess import CompletedProcess
from unittest.mock import patch

import pytest

from tests.helpers import session_settings


def takes_an_engine(words):
    from typer.main import get_command

    from airflow_dq._cli.commands import app

    command = get_command(app).commands.get(words[0]) if words else None
    return command is not None and any(parameter.name == "engine" for parameter in command.params)


def run_here(words, folder):
    """The exit code and the output of the entry point. On Apache Spark it would end the shared session: use `cli`."""
    from airflow_dq._cli.commands import run

    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with chdir(folder), patch.object(sys, "argv", ["airflow-dq", *words]), redirect_stdout(out), redirect_stderr(err):
        try:
            code = run()
        except Exception:  # as the entry point does
            traceback.print_exc()
            code = 2
    return CompletedProcess(words, code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


@pytest.fixture
def cli(request, tmp_path):
    """`cli("check orders.yaml --engine sail")` runs the command in `tmp_path`, and answers as `subprocess.run` does.

    Further arguments are words that need no quoting. `--engine spark`, the default, is the session `apache`, and
    `--engine sail` is `sail`. In a test that takes `spark`, the default is that engine. Settings hold for one command,
    and one that only a new JVM would take is an error.
    """
    from airflow_dq._launch import sessions

    own_session = sessions.session

    def run(line, *more, cwd=tmp_path):
        words = [*shlex.split(line.removeprefix("airflow-dq ")), *map(str, more)]
        is_on_sail = "spark" in request.fixturenames and request.node.callspec.params["spark"] == "sail"
        if is_on_sail and takes_an_engine(words) and not any(word.startswith("--engine") for word in words):
            words += ["--engine", "sail"]

        @contextmanager
        def shared_session(engine, conf):
            if engine not in ("spark", "sail"):
                with own_session(engine, conf) as spark:
                    yield spark
                return
            with patch.object(sessions, "session", own_session):
                spark = request.getfixturevalue("apache" if engine == "spark" else "sail")
            if engine == "spark":
                fixed = {name for name in conf if not spark.conf.isModifiable(name)}
                asked = [name for name in fixed if any(f"{name}=" in word for word in words)]
                if asked:
                    pytest.fail(f"The shared session cannot take {asked}. Start a process for this command.")
                conf = {name: value for name, value in conf.items() if name not in fixed}
            with session_settings(spark, conf):
                yield spark

        with patch.object(sessions, "session", shared_session):
            return run_here(words, cwd)

    return run
