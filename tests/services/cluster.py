"""What each service's stand-in runs its jobs on, and the gate that each recipe is tested with."""

import os
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from airflow_dq._launch.installation import spark_home
from tests.helpers import FLIGHT_COUNTS, FLIGHTS, FLIGHTS_DROPPED, FLIGHTS_KEPT, ROOT, rows_in
from tests.jvm import INTERPRETED, QUICK_JVM

_DEFAULTS = {
    **INTERPRETED,
    "spark.master": "local[2]",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.driver.extraJavaOptions": QUICK_JVM,
}
GATE = """
quality_gate("g", suite=SUITE, target=f"{HERE}/out", mode="append", quarantine=f"{HERE}/bad", submit=submit,
             conf={"spark.sql.shuffle.partitions": "{{ 3 - 2 }}"}, **OPTIONS)
"""


@dataclass
class Cluster:
    """A real Spark, whose Python has nothing installed and none of Airflow's environment."""

    folder: Path
    python: Path
    conf: dict = field(default_factory=dict)
    confs: list = field(default_factory=list)  # as each request named it
    env: dict = field(default_factory=lambda: {"PATH": os.environ["PATH"], "SPARK_LOCAL_IP": "127.0.0.1"})

    def run(self, script, arguments, conf=None):
        """Return whether the job succeeded."""
        self.confs.append(dict(conf or {}))
        settings = [f"{name}={value}" for name, value in {**_DEFAULTS, **self.conf, **(conf or {})}.items()]
        command = [spark_home() / "bin/spark-submit", *(part for one in settings for part in ("--conf", one))]
        env = self.env | {"SPARK_HOME": str(spark_home()), "PYSPARK_PYTHON": str(self.python)}
        with open(self.folder / "cluster.log", "a") as log:
            done = subprocess.run([*command, script, *arguments], env=env, cwd=self.folder, stdout=log, stderr=log)
        return done.returncode == 0


def recipe(heading):
    section = (ROOT / "docs/clusters.md").read_text().partition(f"\n### {heading}\n")[2]
    return re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]


def assert_gates_the_flights(airflow, cluster, submit, monkeypatch, **options):
    monkeypatch.setenv("JAVA_HOME", "/the/worker/has/no/java")
    folder = cluster.folder
    run = airflow.run(submit + GATE, SUITE=FLIGHTS, HERE=folder, OPTIONS={"work_dir": f"{folder}/work", **options})
    assert run.state == "success", [log.read_text()[-3000:] for log in folder.glob("cluster.log")]
    assert {"g.check_job", "g.check", "g.drop", "g.publish_job", "g.publish"} <= run.ran()
    assert run.xcoms["g.check", "anomaly_counts"] == FLIGHT_COUNTS
    assert (len(rows_in(folder / "out")), len(rows_in(folder / "bad"))) == (FLIGHTS_KEPT, FLIGHTS_DROPPED)
    assert len(cluster.confs) == 2
    return run
