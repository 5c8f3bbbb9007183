"""Avro on Apache Spark, with files that fastavro writes and reads."""

from datetime import UTC, datetime
from decimal import Decimal

import fastavro
import pytest

from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import Replayed, ResolvedLocation
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read import sources
from tests.helpers import POSITIVE, check_place, gate, run
from tests.job.test_replay import replay_job
from tests.servers import jars

pytestmark = pytest.mark.stack

TYPES = {
    "id": "long",
    "qty": ["null", "long"],
    "price": {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2},
    "at": {"type": "long", "logicalType": "timestamp-micros"},
    "tags": {"type": "array", "items": "string"},
    "coupon": ["null", "string"],
}
AT = datetime(2026, 3, 1, 12, 0, 0, 123456, UTC)


@pytest.fixture(scope="module")
def spark(apache):
    (jar,) = (jar for jar in jars("spark-4.2") if "spark-avro" in jar)
    apache.sql(f"ADD JAR '{jar}'")
    return apache


def order(id, qty, **more):
    return {"id": id, "qty": qty, "price": Decimal("12345678901234567.89"), "at": AT, "tags": ["é"], **more}


def write(path, rows, **types):
    fields = [{"name": name, "type": (TYPES | types)[name]} for name in rows[0]]
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        fastavro.writer(file, {"type": "record", "name": "order", "fields": fields}, rows, codec="deflate")


def read(folder):
    rows = []
    for path in folder.glob("*.avro"):
        with path.open("rb") as file:
            rows += fastavro.reader(file)
    return sorted(rows, key=lambda row: row["id"])


def test_as_source_target_and_quarantine_with_a_column_that_came_later(spark, tmp_path):
    write(tmp_path / "in/1.avro", [order(1, 5), order(2, 0)])
    write(tmp_path / "in/2.avro", [order(3, 7, coupon="SPRING")])
    target, quarantine = ({"path": tmp_path / name, "format": "avro"} for name in ("out", "bad"))
    for _ in range(2):
        gate(spark, tmp_path, tmp_path / "in", target, "append", quarantine=quarantine)
    assert read(tmp_path / "out") == [order(1, 5, coupon=None), order(3, 7, coupon="SPRING")]
    assert [(row["id"], row["_dq_rules"]) for row in read(tmp_path / "bad")] == [(2, ["positive"])]

    relaxed = POSITIVE | {"greater_than": -1}
    assert run(spark, replay_job([relaxed], tmp_path / "out", tmp_path / "bad")) == Replayed(1, 0)
    assert ([row["id"] for row in read(tmp_path / "out")], read(tmp_path / "bad")) == ([1, 2, 3], [])


def test_through_hadoops_file_system(spark, tmp_path):
    write(tmp_path / "in/1.avro", [order(n, n) for n in range(2000)])
    location = ResolvedLocation("path", f"file://{tmp_path}/in")
    assert sources.read(SparkEnvironment(spark), location).frame.count() == 2000


def test_a_column_with_two_types_is_named(spark, tmp_path):
    write(tmp_path / "in/1.avro", [order(1, 5)])
    write(tmp_path / "in/2.avro", [order(2, "five")], qty="string")
    with pytest.raises(JobError, match=r"qty is bigint in .*1\.avro, but string in .*2\.avro"):
        check_place(spark, tmp_path / "in")


@pytest.mark.parametrize("size", [0, 3, 30])
def test_a_file_that_is_cut_off_is_named(spark, tmp_path, size):
    write(tmp_path / "in/1.avro", [order(1, 5)])
    (tmp_path / "in/2.avro").write_bytes((tmp_path / "in/1.avro").read_bytes()[:size])
    cause = "is not an Avro file, or is cut off" if size else "is empty"
    with pytest.raises(JobError, match=rf"2\.avro {cause}"):
        check_place(spark, tmp_path / "in")


def test_a_file_that_is_cut_off_in_its_rows_does_not_pass(spark, tmp_path):
    write(tmp_path / "in/1.avro", [order(n, 5) for n in range(2000)])
    (tmp_path / "in/1.avro").write_bytes((tmp_path / "in/1.avro").read_bytes()[:-100])
    with pytest.raises(JobError, match=r"1\.avro"):
        check_place(spark, tmp_path / "in")
