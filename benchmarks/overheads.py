"""What a gate costs apart from its data: a small check beside a trivial job, and the parse of a DAG."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import airflow_dq
from airflow_dq._launch.installation import spark_home

ROUNDS = 3
TRIVIAL = "from pyspark.sql import SparkSession\nSparkSession.builder.getOrCreate().range(10).count()"
DAG = """
import time
from airflow.sdk import DAG
from airflow_dq.operators import SparkCheckOperator

class Timed(SparkCheckOperator):
    def execute(self, context):
        started = time.perf_counter()
        super().execute(context)
        print("seconds", time.perf_counter() - started, "end")

with DAG("small") as dag:
    Timed(task_id="check", suite="small.yaml", source="orders.csv")
if __name__ == "__main__":
    dag.test()
"""
PARSE = """
import time
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

with DAG("parsed"):
    EmptyOperator(task_id="extract")
    started = time.perf_counter()
    from airflow_dq import quality_gate
    quality_gate(suite="fifty.yaml", source="in", target="out", mode="append", quarantine="bad")
    print("seconds", time.perf_counter() - started, "end")
"""
RULES = [
    {"kind": "not_null", "column": "id"},
    {"kind": "range", "column": "qty", "min": 1},
    {"kind": "in_set", "column": "status", "values": ["new", "paid"]},
    {"kind": "matches", "column": "zip", "pattern": "[0-9]{5}"},
    {"kind": "expression", "sql": "qty < 90"},
]


def write_files(dags: Path) -> None:
    dags.mkdir()
    for name, copies in {"small": 1, "fifty": 10}.items():
        rules = "".join(f"  - {json.dumps(rule | {'name': f'r{n}'})}\n" for n, rule in enumerate(RULES * copies))
        (dags / f"{name}.yaml").write_text(f"name: {name}\ndefaults: {{action: drop}}\nrules:\n{rules}")
    (dags / "orders.csv").write_text("id,qty,status,zip\n" + "".join(f"{n},{n % 99},new,01234\n" for n in range(1000)))
    for name, code in {"small.py": DAG, "parse.txt": PARSE, "../trivial.py": TRIVIAL}.items():
        (dags / name).write_text(code)


def main(home: Path) -> None:
    write_files(home / "dags")
    os.environ |= {"AIRFLOW_HOME": str(home), "AIRFLOW__CORE__LOAD_EXAMPLES": "False", "SPARK_LOCAL_IP": "127.0.0.1"}
    os.environ |= {"SPARK_HOME": str(spark_home()), "PYSPARK_DRIVER_PYTHON": sys.executable}

    def run(*command: object) -> str:
        return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout

    def reported(file: str) -> float:
        return float(run(sys.executable, home / "dags" / file).split("seconds ")[-1].split(" end")[0])

    def trivial() -> float:
        started = time.perf_counter()
        run(spark_home() / "bin/spark-submit", "--conf", "spark.ui.enabled=false", home / "trivial.py")
        return time.perf_counter() - started

    run(sys.executable, "-m", "compileall", "-q", Path(airflow_dq.__file__).parent)  # as pip does
    run(sys.executable, "-m", "airflow", "db", "migrate")
    rounds = [(reported("small.py"), trivial(), reported("parse.txt")) for _ in range(ROUNDS)]
    check, job, parse = map(statistics.median, zip(*rounds, strict=True))
    print(f"\nsmall check {check:.1f} s, trivial job {job:.1f} s   ratio {check / job:.2f}   target 1.25")
    print(f"importing quality_gate and declaring 50 rules {parse:.2f} s   target 0.3 s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
