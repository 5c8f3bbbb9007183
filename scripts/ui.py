"""Starts Airflow on loopback, with the example DAGs and a sample history: python -m scripts.ui [PORT]."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from airflow_dq._launch.installation import java_problem
from airflow_dq._launch.processes import ending_descendants
from airflow_dq.history._store import HistoryStore
from scripts import sample_history

ROOT = Path(__file__).absolute().parent.parent
# `airflow standalone` would also serve logs, on every interface.
PARTS = (["api-server"], ["scheduler", "--skip-serve-logs"], ["dag-processor"], ["triggerer", "--skip-serve-logs"])


@contextmanager
def airflow(home: Path, dags: Path, port: int, password: str, extra: Mapping[str, str]) -> Iterator[str]:
    """Run Airflow's four parts, with the user admin, and yield their URL, which `extra` may give a prefix."""
    url = extra.get("AIRFLOW__API__BASE_URL", f"http://127.0.0.1:{port}")
    (home / "passwords.json").write_text(json.dumps({"admin": password}))
    env = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "DQ_EXAMPLE"))}
    env |= {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__API__BASE_URL": url,
        "AIRFLOW__API__HOST": "127.0.0.1",
        "AIRFLOW__API__PORT": str(port),
        "AIRFLOW__CORE__DAGS_FOLDER": str(dags),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__PARALLELISM": "2",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(home / "passwords.json"),
        **extra,
    }
    command = [sys.executable, "-m", "airflow"]
    with ExitStack() as running:
        log = running.enter_context((home / "airflow.log").open("w"))
        subprocess.run([*command, "db", "migrate"], env=env, stdout=log, stderr=log, check=True)
        parts = [subprocess.Popen([*command, *part], env=env, stdout=log, stderr=log) for part in PARTS]
        for part in parts:
            running.callback(_end, part)
        while not _answers(url):
            if any(part.poll() is not None for part in parts):
                raise SystemExit(f"Airflow did not start. Is port {port} free? See {log.name}")
            time.sleep(0.5)
        yield url


def _answers(url: str) -> bool:
    with suppress(OSError), urllib.request.urlopen(f"{url}/api/v2/version", timeout=5):
        return True
    return False


def _end(part: subprocess.Popen) -> None:
    with ending_descendants(part.pid):
        part.kill()
    part.wait()


def main(port: int) -> None:
    home, password = ROOT / ".demo-ui", secrets.token_urlsafe(9)
    shutil.rmtree(home, ignore_errors=True)
    print("Checking forty tables of flights, day by day (about two minutes)", flush=True)
    sample_history.fill(HistoryStore(home / "dq/history.db"), home / "sample")
    extra = {"DQ_EXAMPLE_OUTPUT": str(home / "output")} | ({"DQ_EXAMPLE_ENGINE": "sail"} if java_problem() else {})
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print("Starting Airflow", flush=True)
    with suppress(KeyboardInterrupt), airflow(home, ROOT / "example_dags", port, password, extra) as url:
        print(f"Open {url}/plugin/data-quality and sign in as admin with {password}. Ctrl-C stops it.", flush=True)
        signal.pause()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 8080)
