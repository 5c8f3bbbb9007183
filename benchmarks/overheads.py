"""What a gate costs apart from its data: a small check beside a trivial job, the parse of a DAG, and earlier loads."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow
from pyarrow import parquet
from pyspark.sql import SparkSession

import airflow_dq
from airflow_dq._core.jobs import Invocation
from airflow_dq._launch.installation import spark_home
from airflow_dq._launch.sessions import session
from airflow_dq._storage.fs.local_store import LocalStore
from airflow_dq._storage.ledger.entries import FolderEntries
from airflow_dq._storage.ledger.holder import Holder
from airflow_dq._storage.ledger.lock import Lock
from airflow_dq._storage.ledger.records import key_of
from airflow_dq._storage.write.batches import short_hash
from airflow_dq._storage.write.folder_listing import digest_of
from tests.helpers import gate, write_rows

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


def start_up(home: Path) -> None:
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


class DailyGate:
    """Each load is a scheduled run on its day's file of 100 rows, of which one is dropped."""

    def __init__(self, spark: SparkSession, folder: Path, mode: str, partition_by: str | None) -> None:
        self._spark, self._folder, self._mode, self._partition_by = spark, folder, mode, partition_by
        self.loads, self._batch = 0, ""

    def load(self) -> float:
        """The seconds of the check and the publish."""
        at, folder = day_of(self.loads), self._folder
        rows = [(100 * self.loads + n, n, f"{at:%F}") for n in range(100)]
        source, key = write_rows(folder / f"in/{at:%F}.parquet", rows), f"daily/{at.isoformat()}"
        how = {"batch": None, "run": Invocation(key, at, key, is_task=True, is_scheduled=True)}
        how |= {"quarantine": folder / "bad", "partition_by": self._partition_by}
        started = time.perf_counter()
        result = gate(self._spark, folder, source, folder / "out", self._mode, **how)
        seconds = time.perf_counter() - started
        assert (result.rows_kept, result.rows_dropped) == (99, 1)
        self.loads, self._batch = self.loads + 1, result.batch
        return seconds

    def listing(self) -> float:
        """The seconds of a bare listing of both folders, and of a second look at their top as a publish needs it."""
        started = time.perf_counter()
        for folder in (self._folder / "out", self._folder / "bad"):
            for name in os.listdir(folder):
                if "=" in name:
                    os.listdir(f"{folder}/{name}")
            os.listdir(folder)
        return time.perf_counter() - started

    def pretend(self, loads: int) -> None:
        """Leave the files and records of so many loads in all, modelled on those of the first and only one."""
        model = short_hash("test", self._batch)
        batches = {n: f"{day_of(n):%F}.parquet/{short_hash(str(n))[:12]}" for n in range(1, loads)}
        for name in ("out", "bad"):
            files = {file: parquet.ParquetFile(file).read() for file in (self._folder / name).rglob("*.parquet")}
            entries = FolderEntries(LocalStore(), f"{self._folder}/.dq-ledger-{name}")
            with Lock(entries, Holder("the benchmark"), name) as lock:
                records = entries.filed(os.listdir(f"{entries}/{entries.RECORDS}"))
                records |= {key_of("try", work): {"started": at} for work, at in lock.state.tries.items()}
                for n, batch in batches.items():
                    own = short_hash("test", batch)
                    words = {self._batch: batch, model: own, f"{day_of(0):%F}": f"{day_of(n):%F}"}
                    for file, rows in files.items():
                        copy = Path(reworded(str(file), words))
                        copy.parent.mkdir(exist_ok=True)
                        texts = {"day": f"{day_of(n):%F}", "_dq_batch": batch}
                        columns = [[texts[c]] * len(rows) if c in texts else rows[c] for c in rows.column_names]
                        as_read = {"use_deprecated_int96_timestamps": pyarrow.timestamp("ns") in rows.schema.types}
                        parquet.write_table(
                            pyarrow.table(columns, schema=rows.schema), copy, store_schema=False, **as_read
                        )
                    keys = {
                        key_of(1, "load", model): key_of(1, "load", own),
                        key_of("dropped", model): key_of("dropped", own),
                    }
                    keys[key_of(1, "overwrite", 0)] = key_of(1, "overwrite", n)
                    for key, record in json.loads(reworded(json.dumps(records), words)).items():
                        lock.loads.put(keys.get(key) or key_of(key, n), record)
                lock.state.loads, lock.state.overwrites = lock.state.loads * loads, lock.state.overwrites * loads
                lock.state.schema_file[0] = digest_of(sorted(LocalStore().files(f"{self._folder}/{name}")))
                lock.save()  # which files the records
                lock.save()
        self.loads = loads


def day_of(load: int) -> datetime:
    return datetime(2010, 1, 1, tzinfo=UTC) + timedelta(days=load)


def reworded(text: str, words: dict[str, str]) -> str:
    for old, new in words.items():
        text = text.replace(old, new)
    return text


def earlier_loads(spark: SparkSession, mode: str, partition_by: str | None) -> None:
    """The first nine loads of one target are real, and the last four of the other's 4,999."""
    with tempfile.TemporaryDirectory() as folder:
        young, old = (DailyGate(spark, Path(folder, name), mode, partition_by) for name in ("young", "old"))
        old.load()
        old.pretend(4995)
        for daily, loads in [(old, 4999), (young, 9)]:
            while daily.loads < loads:
                daily.load()
        os.sync()
        rounds = [(young.load(), old.load(), old.listing()) for _ in range(5)]
    early, late, listing = map(sum, zip(*rounds, strict=True))
    what = f"{mode}, {'by day' if partition_by else 'unpartitioned'}"
    print(f"{what}: five gates from the 5,000th {late:.2f} s, from the 10th {early:.2f} s", end="")
    print(f"   ratio {late / early:.2f}   target 1.2   listing alone {1 + listing / early:.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--loads", choices=["sail", "spark"], help="only time earlier loads, on this engine")
    only = parser.parse_args().loads
    for engine in [only] if only else ["sail", "spark"]:
        with session(engine, {"spark.ui.enabled": "false"}) as spark:
            print(f"\n{engine}")
            for case in [("append", None), ("append", "day"), ("overwrite_partitions", "day")]:
                earlier_loads(spark, *case)
    if not only:
        with tempfile.TemporaryDirectory() as folder:
            start_up(Path(folder))
