"""Another program goes on using its Delta or Iceberg table while a gate publishes to it."""

import threading
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest

from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import PublishJob
from airflow_dq._storage.write.iceberg import IcebergTarget
from airflow_dq._storage.write.iceberg_commits import LOAD, Branches
from airflow_dq._storage.write.staging import StagingFolder
from tests.helpers import POSITIVE, check_job, checked_job, destination_of, ids, run, run_check, write_rows
from tests.protocol import neighbours
from tests.protocol.neighbours import Theirs
from tests.protocol.places import Delta, IcebergTable
from tests.servers import eventually
from tests.stack.lake import lake_spark, rest_catalog  # noqa: F401

pytestmark = pytest.mark.lake
ROWS = [(1, 5, "mon"), (2, 5, "mon"), (3, 0, "mon")]


class RestTable(IcebergTable):
    catalog = "rest"


@pytest.fixture(scope="module")
def spark(lake_spark, tmp_path_factory):  # noqa: F811
    with rest_catalog(lake_spark, tmp_path_factory.mktemp("rest"), "rest"):
        yield lake_spark


@pytest.mark.parametrize(
    ("kind", "case"),
    [(Delta, neighbours.CASES[0]), *((RestTable, case) for case in neighbours.CASES[:3])],
)
def test_a_users_table(spark, tmp_path, kind, case):
    case(Theirs(spark, tmp_path, kind))


def test_after_its_commit_has_expired_a_batch_is_replaced_only_once_it_is_deleted(spark, tmp_path):
    table, corrected = Theirs(spark, tmp_path, RestTable), [(1, 6, "mon")]
    table.publish("a", ROWS)
    table.sql("INSERT INTO $table VALUES (10, 5, 'mon', 'theirs')")
    table.sql(f"CALL rest.system.expire_snapshots('{table.place.name}', TIMESTAMP '2999-01-01')")
    table.publish("a", ROWS)
    for rows, way_on in [([(7, 5, "mon")], "new batch_id"), (corrected, "run this again")]:
        with pytest.raises(JobError, match=f"has expired.*{way_on}"):
            table.publish("a", rows)
    assert [row[0] for row in table.rows] == [1, 2, 10]
    table.sql("DELETE FROM $table WHERE id < 10")
    table.publish("a", corrected)
    assert (table.rows, ids(tmp_path / "bad")) == ([(1, 6, ""), (10, 5, "theirs")], [])


def test_a_rerun_knows_its_updated_row_in_the_reference_target(spark, tmp_path):
    table = Theirs(spark, tmp_path, RestTable)
    rules = [POSITIVE, {"kind": "not_exists_in", "column": "id", "reference": "target", "action": "halt"}]
    table.publish("a", ROWS, rules=rules)
    table.sql("UPDATE $table SET qty = 6 WHERE id = 1")
    table.publish("a", ROWS, rules=rules)
    assert [row[:2] for row in table.rows] == [(1, 6), (2, 5)]


def test_without_branches_an_append_follows_another_programs_and_never_a_stalled_try(spark, tmp_path, monkeypatch):
    table, write = Theirs(spark, tmp_path, RestTable), IcebergTarget._overwrite_files
    monkeypatch.setattr(Branches, "create", lambda *_: False)

    def overtaken(description):
        def writing(target, rows, condition):
            monkeypatch.setattr(IcebergTarget, "_overwrite_files", write)
            other = spark.sql(f"SELECT {len(table.rows) + 10}L AS id, 5L AS qty, 'mon' AS day, '' AS note")
            other = other.toDF(*spark.table(table.place.name_in_sql).columns).writeTo(table.place.name_in_sql)
            other.option(f"snapshot-property.{LOAD}", description(target)).append()
            write(target, rows, condition)

        monkeypatch.setattr(IcebergTarget, "_overwrite_files", writing)

    table.sql("INSERT INTO $table VALUES (9, 5, 'mon', 'theirs')")
    overtaken(lambda target: "")
    table.publish("a", ROWS)
    assert [row[0] for row in table.rows] == [1, 2, 9, 11]
    assert {row[0] for row in table.sql("SELECT operation FROM $table.snapshots")} == {"append"}
    overtaken(lambda target: f"{target._description}stalled")
    with pytest.raises(JobError, match="had stalled"):
        table.publish("b", [(4, 5, "mon")])
    table.publish("b", [(4, 5, "mon")])
    assert [row[0] for row in table.rows] == [1, 2, 4, 9, 11]


@contextmanager
def slow_insert(table, id):
    """Another program's INSERT, which has begun before the block and commits after it."""
    began, go_on, errors = table.folder / f"began{id}", table.folder / f"go_on{id}", []

    def wait(value):
        began.touch()
        while not go_on.exists():
            time.sleep(0.05)
        return value

    def insert():
        try:
            table.sql(f"INSERT INTO $table SELECT wait{id}(id + {id}), 5, 'mon', 'theirs' FROM range(1)")
        except Exception as error:
            errors.append(error)

    table.spark.udf.register(f"wait{id}", wait, "bigint")
    thread = threading.Thread(target=insert)
    thread.start()
    try:
        eventually(lambda: began.exists() or errors)
        yield
    finally:
        go_on.touch()
        thread.join()
    assert not errors


@pytest.mark.parametrize("kind", [RestTable, Delta])
def test_other_writers_and_a_stream_survive_an_append_a_failure_and_its_retry(spark, tmp_path, monkeypatch, kind):
    table = Theirs(spark, tmp_path, kind)
    table.sql("INSERT INTO $table VALUES (10, 5, 'mon', 'theirs')")
    properties = table.sql("SHOW TBLPROPERTIES $table")
    name = f"seen_{kind.__name__}"
    reader = spark.readStream
    rows = reader.load(table.place.path.as_uri(), "delta") if kind is Delta else reader.table(table.place.name_in_sql)
    stream = rows.writeStream.format("memory").queryName(name)
    query = stream.option("checkpointLocation", (tmp_path / "checkpoint").as_uri()).start()
    try:
        with slow_insert(table, 11):
            table.publish("a", ROWS)
            source = {"query": "SELECT 4L AS id, 5L AS qty, 'tue' AS day"}
            job = checked_job(spark, tmp_path, source, table.place.location, "append", batch="b")
            with monkeypatch.context() as failing, pytest.raises(JobError):
                failing.setattr(StagingFolder, "give_permit", lambda self: None)  # so the table's own write fails
                run(spark, job)
            run(spark, replace(job, destination=replace(job.destination, started=time.time())))
        table.sql(
            "MERGE INTO $table AS t USING (SELECT 12L AS id, 5L AS qty, 'mon' AS day, 'theirs' AS note) AS s "
            "ON t.id = s.id WHEN NOT MATCHED THEN INSERT *"
        )
        eventually(lambda: query.processAllAvailable() or spark.table(name).count() >= 6, 30)
        seen = sorted(row["id"] for row in spark.table(name).collect())
    finally:
        query.stop()
    assert seen == [row[0] for row in table.rows] == [1, 2, 4, 10, 11, 12]
    changed = set(table.sql("SHOW TBLPROPERTIES $table")) - set(properties)
    assert {name for name, _ in changed} <= {"current-snapshot-id"}


def test_the_check_writes_a_branch_that_is_committed_after_main_has_moved(spark, tmp_path):
    table, source = Theirs(spark, tmp_path, RestTable), write_rows(tmp_path / "in.parquet", ROWS)
    job = checked_job(spark, tmp_path, source, table.place.location, "append", quarantine=tmp_path / "bad")
    written = {row[0] for row in table.sql("SELECT file_path FROM $table.all_data_files")}
    assert written and table.rows == []
    source.unlink()
    table.sql("INSERT INTO $table VALUES (10, 5, 'mon', 'theirs')")
    for _ in range(2):
        run(spark, job)
        assert ([row[0] for row in table.rows], ids(tmp_path / "bad")) == ([1, 2, 10], [3])
    assert {row[0] for row in table.sql("SELECT _file FROM $table WHERE id < 10")} == written
    assert [row[0] for row in table.sql("SELECT name FROM $table.refs")] == ["main"]
    summary = table.sql("SELECT summary FROM $table.snapshots ORDER BY committed_at DESC")[0][0]
    assert summary["published-wap-id"].startswith("airflow-dq test b1 ")


def test_the_command_writes_a_new_table_once_and_a_halt_leaves_none(spark, tmp_path):
    place, source = RestTable(tmp_path / "out", spark), write_rows(tmp_path / "in.parquet", ROWS)
    where = destination_of(place.location, "append", None, tmp_path / "bad", "day")

    def check(action):
        job = check_job(source, {"kind": "range", "column": "qty", "min": 1, "action": action}, destination=where)
        return run_check(spark, replace(job, publishes_at_once=True, work_dir=str(tmp_path / "work")))

    assert check("halt").report.verdict == "halt"
    assert not place.exists()
    decision = check("drop").decision
    written = place.sql("SELECT file_path FROM $table.all_data_files")
    published = run(spark, PublishJob(decision, where, work_dir=str(tmp_path / "work")))
    assert sorted((row["id"], row["_dq_batch"]) for row in place.read()) == [(1, published.batch), (2, published.batch)]
    assert place.sql("SELECT file_path FROM $table.files") == written
