"""A listener by which each scheduler runs `airflow-dq clean` every hour. Every Airflow process imports it."""

import logging
import subprocess
import sys
import threading
import time
from typing import Any

from airflow.listeners import hookimpl

_FIRST_SECONDS, _SECONDS_BETWEEN = 15, 3600
_COMMAND = [sys.executable, "-c", "from airflow_dq._cli.app import main; main()", "clean", "--no-spark"]
_log = logging.getLogger("airflow.dq")


@hookimpl
def on_starting(component: Any) -> None:
    if type(component).__name__ == "Job":  # which is told its type only afterwards
        threading.Thread(target=_keep_cleaning, args=[component], name="airflow-dq-clean", daemon=True).start()


def _keep_cleaning(job: Any) -> None:
    """In a process of its own, so that no import, lock or slow store can hold up the scheduler or its forks."""
    time.sleep(_FIRST_SECONDS)
    while vars(job).get("job_type") == "SchedulerJob":  # an attribute could make a query in this thread
        try:
            done = subprocess.run(_COMMAND, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS_BETWEEN)
            said = (done.stdout + done.stderr * bool(done.returncode)).decode(errors="replace").strip()
            _log.log(logging.WARNING if done.returncode else logging.INFO, "airflow-dq clean: %s", said)
        except (OSError, subprocess.SubprocessError) as error:
            _log.warning("airflow-dq clean failed: %s", error)
        time.sleep(_SECONDS_BETWEEN)
