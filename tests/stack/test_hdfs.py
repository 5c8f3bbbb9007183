"""HDFS as source, target and work location, for the Spark of this environment."""

import subprocess
from types import SimpleNamespace

import pyarrow.dataset
import pytest

from airflow_dq._core.errors import JobError, SourceMissing
from airflow_dq._launch.launcher import Launcher
from airflow_dq._launch.work_files import work_files
from airflow_dq._storage.ledger.holder import Holder
from airflow_dq._storage.ledger.lock import Lock
from tests import helpers
from tests.helpers import BIN, POSITIVE, write_rows
from tests.jvm import QUICK_JVM
from tests.servers import free_port

pytestmark = pytest.mark.stack


@pytest.fixture
def folder(tmp_path):
    return f"/{tmp_path.name}"


def ids_in(hadoop, folder):
    rows = pyarrow.dataset.dataset(folder, filesystem=hadoop.files, partitioning="hive").to_table()
    return sorted(map(int, rows["id"].to_pylist()))


def test_a_gate_with_everything_on_hdfs(airflow, hadoop, folder, tmp_path):
    (tmp_path / "in.csv").write_text("id,qty,city\n1,5,Zürich\n2,0,Århus\n3,7,Zürich\n")
    hadoop.upload(tmp_path / "in.csv", f"{folder}/in/orders 1.csv")
    hadoop.files.makedirs(f"{folder}/scratch/reports/2001-01-01/dag.task-0123456789abcdef.0123456789ab")
    body = """
    quality_gate("g", suite=SUITE, source=f"{ROOT}/in/*.csv", target=f"{ROOT}/out", quarantine=f"{ROOT}/bad",
                 mode="overwrite", partition_by="city", work_dir=f"{ROOT}/scratch", conf=CONF)
    """
    conf = {"spark.driver.extraJavaOptions": QUICK_JVM, "spark.sql.shuffle.partitions": "1"}
    suite = {"name": "s", "rules": [POSITIVE | {"action": "drop"}]}
    run = airflow.run(body, SUITE=suite, ROOT=f"{hadoop.hdfs}{folder}", CONF=conf)
    assert run.state == "success"
    assert (ids_in(hadoop, f"{folder}/out"), ids_in(hadoop, f"{folder}/bad")) == ([1, 3], [2])
    names = sorted(path.rpartition("/")[2] for path in hadoop.files.ls(folder))
    assert names == [".dq-ledger-bad", ".dq-ledger-out", "bad", "in", "out", "scratch"]
    left = [path for path in hadoop.files.find(f"{folder}/scratch") if "/stagings/" not in path]  # notes for `clean`
    assert [path.rpartition("/")[2] for path in left] == ["decision.json", "report.json"]
    assert not hadoop.files.exists(f"{folder}/scratch/reports/2001-01-01")


def test_each_mode_replaces_only_its_own_rows(apache, hadoop, folder, tmp_path):
    def publish(mode, batch, *rows):
        source = hadoop.upload(write_rows(tmp_path / "in.parquet", rows), f"{folder}/in.parquet")
        helpers.gate(apache, tmp_path, source, f"{hadoop.hdfs}{folder}/out", mode, batch=batch, partition_by="day")
        return ids_in(hadoop, f"{folder}/out")

    assert publish("append", "first", (1, 1, "mon"), (2, 1, "tue")) == [1, 2]
    assert publish("append", "second", (3, 1, "mon")) == [1, 2, 3]
    assert publish("append", "second", (4, 1, "mon")) == [1, 2, 4]
    assert publish("overwrite_partitions", "third", (5, 1, "mon")) == [2, 5]
    assert publish("overwrite", "fourth", (6, 1, "wed")) == [6]


def test_a_source_is_not_overwritten_under_another_address(apache, hadoop, folder, tmp_path):
    hadoop.upload(write_rows(tmp_path / "in.parquet", [(1, 1, "mon")]), f"{folder}/in/rows.parquet")
    same_place = f"{hadoop.hdfs.replace('127.0.0.1', 'localhost')}{folder}/in"
    with pytest.raises(JobError, match="overlaps"):
        helpers.gate(apache, tmp_path, f"{hadoop.hdfs}{folder}/in", same_place, "overwrite")


def test_a_missing_source_is_named(apache, hadoop):
    with pytest.raises(SourceMissing, match=f"{hadoop.hdfs}/absent does not exist"):
        helpers.check_place(apache, f"{hadoop.hdfs}/absent")


def test_a_work_location_that_cannot_be_used_says_why(hadoop, folder):
    def make_folder(location):
        guest = Launcher(None, {"env_vars": {"HADOOP_USER_NAME": "guest"}})
        work_files(location, lambda: guest).make_folder(location)

    with pytest.raises(JobError, match=r"work_dir .* cannot be used: .*Permission denied: user=guest.* Check the"):
        make_folder(f"{hadoop.hdfs}{folder}")
    with pytest.raises(JobError, match=r"work_dir .* cannot be used: .*Connection refused\. Check the address"):
        make_folder(f"hdfs://127.0.0.1:{free_port()}/work")


def test_the_doctor_reaches_a_work_location_on_hdfs(hadoop, folder):
    hadoop.files.makedirs(folder)
    command = [BIN / "airflow-dq", "doctor", "--work-dir", f"{hadoop.hdfs}{folder}"]
    lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    assert ["ok", "Work", "location", f"{hadoop.hdfs}{folder}"] in [line.split() for line in lines]
    assert hadoop.files.ls(folder) == []


def test_a_user_who_may_write_only_the_target_shares_its_ledger(hadoop, folder, tmp_path):
    from airflow_dq._core.jobs import ResolvedLocation
    from airflow_dq._storage.fs.hadoop_store import HadoopStore
    from airflow_dq._storage.ledger import places

    hadoop.files.makedirs(f"{folder}/out")
    hadoop.files.chmod(f"{folder}/out", "777")
    target = ResolvedLocation("path", f"{hadoop.hdfs}{folder}/out")

    def ledger_for(**variables):
        client = Launcher(None, {"env_vars": variables}).hadoop_client()
        store = HadoopStore(client.jvm(), client.configuration(), target.address)
        entries = places.entries_of(SimpleNamespace(store=lambda path: store), target, "")
        with Lock(entries, Holder("a test"), "the target"):
            return str(entries)

    assert ledger_for(HADOOP_USER_NAME="guest") == ledger_for() == f"{target.address}/.dq-ledger"
