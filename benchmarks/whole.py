"""Times whole processes, Java's start included, against the least Spark job that does the same reading and writing."""

import argparse
import json
import os
import shutil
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
# The least gate that publishes only checked rows. It notes which rows it leaves out while it writes the others, and a
# second scan, which writes and counts the bad rows, must find those very rows.
ONE_PASS = f"""
import os
from pyspark.sql import Observation
from pyspark.sql.functions import expr
rows, tests = spark.read.parquet("{DIRTY}"), {[breaks(rule) for rule in ROW_RULES]!r}
marked = rows.selectExpr("*", f"IF({{' OR '.join(tests)}}, xxhash64(*) >> 24, NULL) AS mark")
totals, left_out, found = [expr("count(mark) AS n"), expr("sum(mark) AS marks")], Observation(), Observation()
kept = marked.observe(left_out, *totals).where("mark IS NULL").drop("mark")
STAGE
counts = [expr(f"count_if({{test}}) AS r{{n}}") for n, test in enumerate(tests)]
bad = rows.where(" OR ".join(tests)).selectExpr("*", "xxhash64(*) >> 24 AS mark")
bad.observe(found, *totals, *counts).drop("mark").write.parquet("{OUT}/.bad")
assert left_out.get.items() <= found.get.items()
os.rename("{OUT}/.bad", "{OUT}/bad")
COMMIT
"""
ONE_PASS_INTO_FOLDER = ONE_PASS.replace("STAGE", f"kept.write.parquet('{OUT}/.kept')").replace(
    "COMMIT", f"os.rename('{OUT}/.kept', '{OUT}/kept')"
)
ONE_PASS_INTO_ICEBERG = ONE_PASS.replace(
    "STAGE",
    """rows.limit(0).writeTo("lake.bench.kept").create()
spark.sql("ALTER TABLE lake.bench.kept CREATE BRANCH staged")
kept.writeTo("lake.bench.kept.branch_staged").append()""",
).replace("COMMIT", """spark.sql("CALL lake.system.fast_forward('lake.bench.kept', 'main', 'staged')")""")
# What a gate does beyond that. A batch is named by the fingerprint of its rows, and a halt must leave no table, so this
# job first takes that fingerprint and judges the rows. Its rows carry the name and have a partition to themselves, the
# bad ones list their rules, and it proves that the rows which it writes are those that it judged.
SAME_WORK_INTO_ICEBERG = f"""
import os
from pyspark.sql import Observation
from pyspark.sql.functions import expr
rows, tests = spark.read.parquet("{DIRTY}"), {[breaks(rule) for rule in ROW_RULES]!r}
cells = [f"{{name}}, IF({{name}} IS NULL, NULL, {{n}})" for n, name in enumerate(rows.columns)]  # xxhash64 skips a NULL
is_bad, mark = f"coalesce({{' OR '.join(tests)}}, FALSE)", f"xxhash64({{', '.join(cells)}}) >> 24"
count, marks, dropped = rows.selectExpr("count(*)", f"sum({{mark}})", f"count_if({{is_bad}})").collect()[0]
names = [f"'bench' AS suite", f"'{{count}}:{{marks}}' AS batch"]
rules = f"array_compact(array({{', '.join(f'IF({{test}}, {{n}}, NULL)' for n, test in enumerate(tests))}})) AS rules"
rows.where(is_bad).selectExpr("*", rules, *names).write.parquet("{OUT}/.bad")
counts = [f"count_if({{test}})" for test in tests]
samples = [f"slice(collect_list(IF({{test}}, l_orderkey, NULL)), 1, 10)" for test in tests]
bad = spark.read.parquet("{OUT}/.bad").selectExpr("count(*)", f"sum({{mark}})", *counts, *samples).collect()[0]
is_dropped = f"coalesce({{' OR '.join(test for test, n in zip(tests, bad[2:]) if n)}}, FALSE)"
written = Observation()
kept = rows.where(f"NOT {{is_dropped}}").selectExpr("*", f"{{mark}} AS mark")
rows.limit(0).selectExpr("*", *names).writeTo("lake.bench.kept").partitionedBy("suite", "batch").create()
spark.sql("ALTER TABLE lake.bench.kept CREATE BRANCH staged")
kept = kept.observe(written, expr("count(1) AS n"), expr("sum(mark) AS marks")).drop("mark")
unsorted = {{"distribution-mode": "none", "fanout-enabled": "true"}}
kept.selectExpr("*", *names).writeTo("lake.bench.kept.branch_staged").options(**unsorted).append()
assert (written.get["n"] + dropped, written.get["marks"] + bad[1], bad[0]) == (count, marks, dropped)
os.rename("{OUT}/.bad", "{OUT}/bad")
spark.sql("CALL lake.system.fast_forward('lake.bench.kept', 'main', 'staged')")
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


def gate() -> tuple[Timed, Timed]:
    ours = process(COMMAND, "check", SUITE, "--source", DIRTY, "--target", OUT / "kept", "--quarantine", OUT / "bad")
    return ours, job(ONE_PASS_INTO_FOLDER)


def tasks() -> tuple[Timed, Timed]:
    return in_tasks(target=f"{OUT}/kept"), job(ONE_PASS_INTO_FOLDER)


def iceberg() -> tuple[Timed, ...]:
    """It needs Spark 4.0, the newest for which Iceberg has a build."""
    conf = [word for name, value in ICEBERG.items() for word in ("--conf", f"{name}={value}")]
    writing = ["--target-table", "lake.bench.kept", "--mode", "append", "--quarantine", OUT / "bad"]
    ours = process(COMMAND, "check", SUITE, "--source", DIRTY, *writing, *conf)
    return ours, job(ONE_PASS_INTO_ICEBERG, ICEBERG), job(SAME_WORK_INTO_ICEBERG, ICEBERG)


def in_tasks(**arguments: object) -> Timed:
    """The time inside the check and the publish task."""
    home = DATA / f"airflow{Path(sys.prefix).name}"
    (home / "dags").mkdir(parents=True, exist_ok=True)
    (home / "dags/gate.py").write_text(DAG.replace("ARGUMENTS", json.dumps(arguments)))
    os.environ |= {"AIRFLOW_HOME": str(home), "AIRFLOW__CORE__LOAD_EXAMPLES": "False"}
    run(sys.executable, "-m", "airflow", "db", "migrate")
    run(sys.executable, "-m", "airflow", "dags", "reserialize")  # Airflow 3.1 tests only a DAG that it knows

    def ours() -> float:
        shutil.rmtree(OUT, ignore_errors=True)
        _, *marks = run(sys.executable, home / "dags/gate.py").split("seconds ")
        assert len(marks) == 4, "the gate failed"
        return sum(float(mark.partition(" end")[0]) for mark in marks)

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


WORKLOADS = {gate: 1.1, tasks: 1.1, iceberg: 1.15, csv: 2, suggest: 2.5, incremental: 2}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", help=f"of {', '.join(workload.__name__ for workload in WORKLOADS)}")
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_HOME": str(spark_home())}
    for workload, target in WORKLOADS.items():
        if workload.__name__ in given.names:
            in_turn = workload()
            rounds = []
            for _ in range(given.rounds):
                rounds.append([timed() for timed in in_turn])
                print("a round:", *(f"{seconds:.1f}" for seconds in rounds[-1]), file=sys.stderr)
            ours, other, *by_hand = (sum(times) / given.rounds for times in zip(*rounds, strict=True))
            verdict = f"target {target}: {'met' if ours / other <= target else 'MISSED'}"
            print(f"{workload.__name__:<12}{ours:6.1f} s against {other:5.1f} s   ratio {ours / other:.2f}   {verdict}")
            for seconds in by_hand:
                print(f"{'  by hand':<12}{seconds:6.1f} s for the same work  ratio {seconds / other:.2f}")


if __name__ == "__main__":
    main()
