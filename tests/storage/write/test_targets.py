"""Every mode on every kind of target, each batch run twice."""

import os
from datetime import datetime

import pytest

from airflow_dq._core.errors import JobError
from airflow_dq._launch.processes import environment
from airflow_dq._launch.sessions import session
from tests.helpers import check_job, gate, ids, publish_job, rows_in, run, run_check, write_rows
from tests.servers import PASSWORD

FIRST = [(1, 5, "mon"), (2, 5, "tue"), (3, 0, "tue")]
RESTATED = [(1, 5, "mon"), (4, 7, "tue"), (3, 0, "tue")]  # SECOND has its Tuesday anew
SECOND = [(4, 5, "tue"), (5, 5, None), (6, 0, "tue")]
CORRECTED = [(4, 5, "tue"), (5, 5, None), (6, 1, "tue")]
AFTERWARDS = {"append": [1, 2, 4, 5, 6], "overwrite": [4, 5, 6], "overwrite_partitions": [1, 4, 5, 6]}


def assert_mode(spark, folder, mode, target, quarantine, read, **options):
    def load(batch, rows):
        source = write_rows(folder / "in.parquet", rows)
        partition_by = "day" if mode == "overwrite_partitions" else None
        gate(
            spark,
            folder,
            source,
            target,
            mode,
            batch=batch,
            quarantine=quarantine,
            partition_by=partition_by,
            **options,
        )

    load("first", RESTATED if mode == "overwrite_partitions" else FIRST)
    load("second", SECOND)
    assert read(quarantine) == [3, 6]
    load("second", CORRECTED)
    assert (read(target), read(quarantine)) == (AFTERWARDS[mode], [3])


def through(spark):
    def read(place):
        table = spark.table(place["table"]) if "table" in place else spark.read.load(place["path"], place["format"])
        return sorted(row["id"] for row in table.collect())

    return read


@pytest.mark.parametrize("mode", AFTERWARDS)
def test_parquet_folders(spark, tmp_path, mode):
    assert_mode(spark, tmp_path, mode, tmp_path / "out", tmp_path / "bad", ids)
    assert sorted(os.listdir(tmp_path)) == [".dq-ledger-bad", ".dq-ledger-out", "bad", "in.parquet", "out"]
    left = sorted(file.suffix or file.name for file in tmp_path.glob(".dq-ledger-*/*"))
    assert left == [".state", ".state", "records", "records"], "no lock, no staged rows"


@pytest.mark.parametrize("mode", AFTERWARDS)
@pytest.mark.parametrize("format", ["delta", "iceberg"])
def test_lake_tables(sail, tmp_path, mode, format):
    target, quarantine = ({"path": (tmp_path / name).as_uri(), "format": format} for name in ("out", "bad"))
    assert_mode(sail, tmp_path, mode, target, quarantine, through(sail))


@pytest.mark.parametrize(("format", "mode"), [("orc", "append"), ("json", "overwrite_partitions")])
def test_other_file_formats(apache, tmp_path, format, mode):
    target, quarantine = ({"path": str(tmp_path / name), "format": format} for name in ("out", "bad"))
    assert_mode(apache, tmp_path, mode, target, quarantine, through(apache))


@pytest.mark.parametrize("mode", ["append", "overwrite_partitions"])
def test_catalog_tables(apache, tmp_path, mode):
    assert_mode(apache, tmp_path, mode, {"table": f"out_{mode}"}, {"table": f"bad_{mode}"}, through(apache))


def test_a_publish_that_writes_nothing_creates_no_table(apache, tmp_path):
    source = write_rows(tmp_path / "in.parquet", FIRST)
    checked = run_check(apache, check_job(source))
    write_rows(source, SECOND)
    with pytest.raises(JobError, match="Nothing was written"):
        run(apache, publish_job(checked, tmp_path, {"table": "never"}, "append", quarantine={"table": "never_bad"}))
    for target, cause in [({"table": "never", "format": "csv"}, "is csv"), ({"table": "no.such"}, "database no does")]:
        with pytest.raises(JobError, match=cause):
            gate(apache, tmp_path, source, target, "append", quarantine={"table": "never_bad"})
    assert [name for name in ("never", "never_bad") if apache.catalog.tableExists(name)] == []


@pytest.mark.stack
@pytest.mark.parametrize("mode", AFTERWARDS)
def test_postgresql_tables(apache, postgres, psql, tmp_path, mode):
    login = {"db": {"url": f"jdbc:postgresql://127.0.0.1:{postgres}/postgres", "user": "dq", "password": PASSWORD}}
    target, quarantine = ({"jdbc": {"conn_id": "db", "table": name}} for name in ("kept", "bad"))

    def read(place):
        return list(map(int, psql(f"SELECT id FROM {place['jdbc']['table']} ORDER BY id")))

    assert_mode(apache, tmp_path, mode, target, quarantine, read, credentials=login)
    tables = psql("SELECT left(tablename, 9) FROM pg_tables WHERE schemaname = 'public' ORDER BY 1")
    assert tables == ["bad", *["dq_ledger"] * 4, "kept"], "each has a state and records, and nothing stays staged"


@pytest.mark.parametrize("mode", AFTERWARDS)
def test_an_object_store(s3, tmp_path, mode):
    variables, client = s3
    with environment(variables), session("sail", {}) as spark:
        target, quarantine = ({"path": f"s3://lake/{mode}/{name}", "format": "parquet"} for name in ("out", "bad"))
        assert_mode(spark, tmp_path, mode, target, quarantine, through(spark))
    keys = [found["Key"] for found in client.list_objects_v2(Bucket="lake", Prefix=f"{mode}/")["Contents"]]
    assert [key for key in keys if "staging" in key] == []


def test_kept_rows_keep_their_schema_and_quarantined_rows_say_why(spark, tmp_path):
    source = write_rows(tmp_path / "in.parquet", FIRST)
    published = gate(spark, tmp_path, source, tmp_path / "out", "append", quarantine=tmp_path / "bad")
    assert (published.rows_kept, published.rows_dropped) == (2, 1)
    assert spark.read.parquet(str(tmp_path / "out")).dtypes == spark.read.parquet(str(source)).dtypes
    (row,) = rows_in(tmp_path / "bad")
    assert isinstance(row.pop("_dq_at"), datetime)
    assert row == {"id": 3, "qty": 0, "day": "tue", "_dq_rules": ["positive"], "_dq_suite": "test", "_dq_batch": "b1"}


def test_an_empty_batch_empties_a_target_only_when_asked(spark, tmp_path):
    out = tmp_path / "out"
    gate(spark, tmp_path, write_rows(tmp_path / "a.parquet", FIRST), out, "overwrite")
    empty = write_rows(tmp_path / "b.parquet", [])
    assert not gate(spark, tmp_path, empty, out, "overwrite").target_written
    assert ids(out) == [1, 2]
    gate(spark, tmp_path, empty, out, "overwrite", allow_empty=True)
    assert spark.read.parquet(str(out)).collect() == []


def test_with_allow_empty_an_appended_batch_is_replaced_by_no_rows(sail, tmp_path):
    for batch, rows in [("a", FIRST), ("b", SECOND), ("b", [])]:
        source = write_rows(tmp_path / "in.parquet", rows)
        gate(sail, tmp_path, source, tmp_path / "out", "append", batch=batch, allow_empty=True)
    assert ids(tmp_path / "out") == [1, 2]


@pytest.mark.parametrize("file", ["thesis.docx", "budget.csv", ".git/config", "photos/a.parquet"])
def test_unrelated_files_are_never_overwritten(sail, tmp_path, file):
    precious = tmp_path / "out" / file
    precious.parent.mkdir(parents=True)
    precious.write_text("mine")
    with pytest.raises(JobError, match="Nothing was changed"):
        gate(sail, tmp_path, write_rows(tmp_path / "in.parquet", FIRST), tmp_path / "out", "overwrite")
    assert precious.read_text() == "mine"


@pytest.mark.parametrize(
    ("target", "quarantine"),
    [("in", "bad"), ("in/clean", "bad"), (".", "../bad"), ("link", "bad"), ("out", "in"), ("out", "out/bad")],
)
def test_overlapping_places_are_refused(sail, tmp_path, target, quarantine):
    write_rows(tmp_path / "in/part-0.parquet", FIRST)
    (tmp_path / "link").symlink_to(tmp_path / "in")
    with pytest.raises(JobError, match="overlaps"):
        gate(sail, tmp_path, tmp_path / "in", tmp_path / target, "overwrite", quarantine=tmp_path / quarantine)
    assert ids(tmp_path / "in") == [1, 2, 3]


def test_a_hidden_folder_inside_the_source_is_safe(spark, tmp_path):
    write_rows(tmp_path / "in/part-0.parquet", FIRST)
    for _ in range(2):
        assert gate(spark, tmp_path, tmp_path / "in", tmp_path / "in/_clean", "overwrite").rows_kept == 2


def test_appended_rows_must_fit_the_targets_types(sail, tmp_path):
    gate(sail, tmp_path, write_rows(tmp_path / "a.parquet", FIRST), tmp_path / "out", "append")
    (tmp_path / "b.csv").write_text("id,qty,day\n7,1,wed\n")
    gate(sail, tmp_path, tmp_path / "b.csv", tmp_path / "out", "append", batch="text")
    assert ids(tmp_path / "out") == [1, 2, 7]
    (tmp_path / "b.csv").write_text("id,qty,day\nseven,1,wed\n")
    with pytest.raises(JobError, match="id must be bigint"):
        gate(sail, tmp_path, tmp_path / "b.csv", tmp_path / "out", "append", batch="text")
    assert ids(tmp_path / "out") == [1, 2, 7]
