"""Times whole processes, Java's start included, against the least Spark job that does the same reading and writing."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from airflow_dq._launch.installation import spark_home
from benchmarks.contenders import breaks
from benchmarks.workloads import ROW_RULES

HERE = Path(__file__).absolute().parent
DATA = HERE.parent / ".bench"
DIRTY, OUT, SUITE = DATA / "scale1/dirty", DATA / "whole", HERE / "rows.yaml"
COMMAND = Path(sys.executable).with_name("airflow-dq")
SESSION = """
from pyspark.sql import SparkSession
builder = SparkSession.builder.master("local[2]").config("spark.driver.host", "127.0.0.1")
spark = builder.config("spark.ui.enabled", "false").config(map={conf}).getOrCreate()
"""
# Count before anything is written, write both parts, and confirm that they hold the rows that were counted.
GATE_BY_HAND = f"""
rows, fingerprint = spark.read.parquet("{DIRTY}"), "sum(CAST(xxhash64(*) AS DECIMAL(20, 0)))"
bad = {f"coalesce({' OR '.join(map(breaks, ROW_RULES))}, FALSE)"!r}
checked = rows.selectExpr(fingerprint, f"count_if({{bad}})").first()[0]
rows.where(f"NOT {{bad}}").write.parquet("{OUT}/kept")
rows.where(bad).write.parquet("{OUT}/bad")
assert spark.read.parquet("{OUT}/kept", "{OUT}/bad").selectExpr(fingerprint).first()[0] == checked
"""
ICEBERG = {
    "spark.jars": ",".join(map(str, HERE.parent.glob(".jars/spark-4.0/iceberg-spark*.jar"))),
    "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
    "spark.sql.catalog.lake.type": "hadoop",
    "spark.sql.catalog.lake.warehouse": (OUT / "lake").as_uri(),
}
DAG = f"""
import time
from airflow.sdk import DAG
from airflow_dq import quality_gate

with DAG("gate") as dag:
    quality_gate(suite="{SUITE}", source="{DIRTY}", quarantine="{OUT}/bad", mode="append", **ARGUMENTS,
                 pre_execute=lambda context: print("seconds", -time.time(), "end"),
                 post_execute=lambda context, result: print("seconds", time.time(), "end"))
if __name__ == "__main__":
    dag.test()
"""
Timed = Callable[[], float]


def run(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout


def process(*command: object) -> Timed:
    def timed() -> float:
        shutil.rmtree(OUT, ignore_errors=True)
        started = time.perf_counter()
        run(*command)
        return time.perf_counter() - started

    return timed


def job(code: str, conf: dict[str, str] | None = None) -> Timed:
    return process(sys.executable, "-c", SESSION.format(conf=conf or {}) + code)


def made(name: str, code: str) -> Path:
    """The folder that this code writes to `folder`, once."""
    if not (DATA / name / "_SUCCESS").exists():
        job(f"folder = '{DATA / name}'\ndirty = spark.read.parquet('{DIRTY}')\n{code}")()
    return DATA / name


def gate() -> tuple[Timed, ...]:
    ours = process(COMMAND, "check", SUITE, "--source", DIRTY, "--target", OUT / "kept", "--quarantine", OUT / "bad")
    return ours, job(f"spark.read.parquet('{DIRTY}').write.parquet('{OUT}/copy')"), job(GATE_BY_HAND)


def tasks() -> tuple[Timed, Timed]:
    return in_tasks(target=f"{OUT}/kept"), gate()[1]


def iceberg() -> tuple[Timed, Timed]:
    """It needs Spark 4.0, the newest for which Iceberg has a build."""
    copy = job(f"spark.read.parquet('{DIRTY}').writeTo('lake.bench.copy').create()", ICEBERG)
    return in_tasks(target={"table": "lake.bench.kept"}, conf=ICEBERG), copy


def in_tasks(**arguments: object) -> Timed:
    """The time inside the check and the publish task, less the one more Spark start that two tasks need."""
    home = DATA / f"airflow{Path(sys.prefix).name}"
    (home / "dags").mkdir(parents=True, exist_ok=True)
    (home / "dags/gate.py").write_text(DAG.replace("ARGUMENTS", json.dumps(arguments)))
    os.environ |= {"AIRFLOW_HOME": str(home), "AIRFLOW__CORE__LOAD_EXAMPLES": "False"}
    run(sys.executable, "-m", "airflow", "db", "migrate")
    run(sys.executable, "-m", "airflow", "dags", "reserialize")  # Airflow 3.1 tests only a DAG that it knows

    def ours() -> float:
        start = job("spark.range(10).count()")()
        _, *marks = run(sys.executable, home / "dags/gate.py").split("seconds ")
        assert len(marks) == 4, "the gate failed"
        return sum(float(mark.partition(" end")[0]) for mark in marks) - start

    return ours


def as_csv() -> Path:
    return made("csv", "dirty.coalesce(1).write.csv(folder, header=True)")


def csv() -> tuple[Timed, Timed]:
    folder = as_csv()
    read = f"rows = spark.read.csv('{folder}', header=True)\n"
    floor = job(read + "rows.selectExpr(*(f'count({name})' for name in rows.columns)).collect()")
    return process(COMMAND, "check", SUITE, "--source", folder), floor


def suggest() -> tuple[Timed, Timed]:
    """Against a check of the suite that it suggests, without its watch."""
    copies = "[f'{name} AS {name}_{n}' for n in range(4) for name in dirty.columns][:60]"
    folder = made("wide_csv", f"dirty.limit(100_000).selectExpr({copies}).coalesce(1).write.csv(folder, header=True)")
    suggested = DATA / "suggested.yaml"
    suggested.write_text(run(COMMAND, "suggest", folder).replace("watch: all", ""))
    return process(COMMAND, "suggest", folder), process(COMMAND, "check", suggested)


def incremental() -> tuple[Timed, Timed]:
    """An hour's 60,000 rows, in a table that has 100 such hours, against one that has only the hour before too."""
    by_hour = "dirty.selectExpr('*', 'l_orderkey DIV 60001 AS hour').where('hour >= 0')"
    hours = made("hours", f"{by_hour}.repartition('hour').write.partitionBy('hour').parquet(folder)")

    def on(name: str, earlier: range) -> Timed:
        table, history = DATA / name, DATA / f"{name}.db"
        shutil.rmtree(table, ignore_errors=True)
        history.unlink(missing_ok=True)
        suite = DATA / f"{name}.yaml"
        suite.write_text(f"{SUITE.read_text()}source: {{path: {table}, incremental: hour}}\n")
        for at, numbers in (("2026-03-01T01:00", earlier), ("2026-03-01T02:00", [99])):
            for number in numbers:
                shutil.copytree(hours / f"hour={number}", table / f"hour={number}", copy_function=os.link)
            check = process(COMMAND, "check", suite, "--history", history, "--at", at)
            if numbers is earlier:
                check()
        shutil.copy(history, DATA / f"{name}.before")

        def timed() -> float:
            shutil.copy(DATA / f"{name}.before", history)
            return check()

        return timed

    return on("all_hours", range(99)), on("two_hours", range(98, 99))


WORKLOADS = {gate: 1.35, tasks: 1.35, iceberg: 1.35, csv: 2, suggest: 2.5, incremental: 2}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", help=f"of {', '.join(workload.__name__ for workload in WORKLOADS)}")
    parser.add_argument("--rounds", type=int, default=2)
    given = parser.parse_args()
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_HOME": str(spark_home())}
    for workload, target in WORKLOADS.items():
        if workload.__name__ in given.names:
            in_turn = workload()
            rounds = [[timed() for timed in in_turn] for _ in range(given.rounds)]
            ours, other, *by_hand = map(statistics.median, zip(*rounds, strict=True))
            verdict = f"target {target}: {'met' if ours / other <= target else 'MISSED'}"
            print(f"{workload.__name__:<12}{ours:6.1f} s against {other:5.1f} s   ratio {ours / other:.2f}   {verdict}")
            for floor in by_hand:
                print(f"{'  by hand':<12}{floor:6.1f} s against {other:5.1f} s   ratio {floor / other:.2f}")


if __name__ == "__main__":
    main()
