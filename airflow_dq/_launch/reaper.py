"""Ends a cluster's applications, also after the task that started them was killed."""

import json
import re
import subprocess
import sys
from contextlib import suppress
from dataclasses import asdict

import psutil

from airflow_dq._core.errors import JobError
from airflow_dq._launch import clusters
from airflow_dq._launch.hadoop import HadoopClient

_PATIENCE_SECONDS = 120


class Reaper:
    """A process that waits until its input closes, and then ends the applications with a tag.

    The input also closes when the task is killed outright. And the reaper finishes its work even if
    Airflow, which grants a task five seconds to stop, does not wait for it.
    """

    def __init__(self, cluster: clusters.Cluster, tag: str) -> None:
        self._tag = tag
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, type(cluster).__name__, tag],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        assert self._process.stdin
        self._process.stdin.write(json.dumps(asdict(cluster)))
        self._process.stdin.flush()

    def reap(self) -> list[str]:
        """End the applications now, and return their ids."""
        try:
            ended, problem = self._process.communicate(timeout=_PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            self.dismiss()
            ended, problem = "", f"The cluster did not answer in {_PATIENCE_SECONDS} seconds."
        if self._process.returncode:
            raise JobError(f"An application with the tag {self._tag} may still be running. {problem.strip()[-1000:]}")
        return ended.split()

    def dismiss(self) -> None:
        self._process.kill()
        with suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=5)


def _end_launchers(tag: str) -> None:
    """One that has outlived its task may still be uploading, and would submit after we have asked the cluster."""
    tagging = re.compile(rf"spark\.yarn\.tags=(.*,)?{tag}(,.*)?|spark\.kubernetes\.driver\.label\.{tag}=true")
    for process in psutil.process_iter(["cmdline"]):
        if any(map(tagging.fullmatch, process.info["cmdline"] or [])):
            with suppress(psutil.Error):
                process.kill()


def _reap(kind: str, tag: str) -> list[str]:
    given = json.load(sys.stdin)
    _end_launchers(tag)
    cluster: clusters.Cluster = getattr(clusters, kind)(HadoopClient(**given["client"]), given["master"])
    return cluster.end(tag)


if __name__ == "__main__":
    try:
        print(*_reap(*sys.argv[1:]))
    except JobError as error:
        sys.exit(str(error))
