"""The check stages the rows that it judges, and the publish commits those."""

import os
import time
from dataclasses import replace
from unittest import mock

import pytest

from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import PublishJob
from airflow_dq._job import rehearsal
from airflow_dq._storage.fs.local_store import LocalStore
from airflow_dq._storage.ledger.entries import FolderEntries
from airflow_dq._storage.ledger.lock import read_state
from airflow_dq._storage.write import staging
from tests.helpers import (
    POSITIVE,
    check_job,
    checked_job,
    destination_of,
    gate,
    ids,
    rows_in,
    run,
    run_check,
    write_rows,
)

JUDGED = [(1, 5, "mon"), (2, 0, "mon"), (3, 5, "tue")]


@pytest.fixture
def here(tmp_path):
    write_rows(tmp_path / "in.parquet", JUDGED)
    yield tmp_path
    assert list(tmp_path.rglob(".dq-stag*")) == []


def checked(spark, here, *rules, mode="append", target=None, **writing):
    source, target = here / "in.parquet", target or here / "out"
    return checked_job(spark, here, source, target, mode, *rules, quarantine=here / "bad", **writing)


def published(here):
    return ids(here / "out"), ids(here / "bad")


@pytest.mark.parametrize("mode", ["append", "overwrite", "overwrite_partitions"])
def test_a_local_folder_takes_the_judged_rows_without_spark_or_the_source(spark, here, mode):
    for rows, kept in [(JUDGED, [1, 3]), ([*JUDGED, (4, 5, "mon")], [1, 3, 4])]:
        job = checked_job(
            spark,
            here,
            write_rows(here / "in.parquet", rows),
            here / "out",
            mode,
            quarantine=here / "bad",
            partition_by="day",
        )
        assert 4 not in ids(here / "out")
        (here / "in.parquet").unlink()
        assert rehearsal.perform(job).rows_kept == len(kept)
        assert published(here) == (kept, [2])


def test_if_another_batch_came_between_spark_commits_the_same_rows(spark, here):
    job = checked(spark, here)
    write_rows(here / "in.parquet", [(7, 5, "mon"), (8, 0, "mon")])
    run(spark, checked(spark, here, batch="other"))
    assert rehearsal.perform(job) is None
    run(spark, job)
    assert published(here) == ([1, 3, 7], [2, 8])


def test_a_file_that_another_program_adds_meanwhile_is_overwritten_too(sail, here):
    job = checked(sail, here, mode="overwrite")
    write_rows(here / "out/part-0.parquet", [(9, 5, "mon")])
    run(sail, job)
    assert published(here) == ([1, 3], [2])


@pytest.mark.parametrize("file", ["out/day=mon/part-0.parquet", "out/day=wed/notes.txt", "bad/*.parquet"])
def test_a_change_to_what_the_check_has_seen_is_left_to_spark(sail, here, file):
    writing = {"mode": "overwrite_partitions", "partition_by": "day"}
    run(sail, checked(sail, here, **writing))
    job = checked(sail, here, **writing)
    write_rows(next(here.glob(file), here / file), JUDGED)
    assert rehearsal.perform(job) is None
    staging.discard(LocalStore(), job.decision.staging)


@pytest.mark.parametrize("mode", ["append", "overwrite_partitions"])
def test_a_gate_lists_the_partitions_of_earlier_loads_once_and_opens_none(sail, here, monkeypatch, mode):
    for day in range(4):
        write_rows(here / "in.parquet", [(day, 5, f"d{day}"), (10 + day, 0, f"d{day}")])
        if day == 3:
            calls = {name: mock.Mock(wraps=getattr(os, name)) for name in ("scandir", "stat")}
            for name, call in calls.items():
                monkeypatch.setattr(os, name, call)
        assert rehearsal.perform(checked(sail, here, mode=mode, partition_by="day", batch=f"b{day}"))
    oldest = {name: sum("day=d0" in str(one.args[0]) for one in call.call_args_list) for name, call in calls.items()}
    assert oldest == {"scandir": 1, "stat": 0}
    assert len(read_state(FolderEntries(LocalStore(), f"{here}/.dq-ledger-out")).tries) == 1
    assert published(here) == ([0, 1, 2, 3], [10, 11, 12, 13])


def test_a_table_takes_them_too(sail, here):
    job = checked(sail, here, target={"path": str(here / "out"), "format": "delta"})
    (here / "in.parquet").unlink()
    run(sail, job)
    assert sorted(row.id for row in sail.read.load((here / "out").as_uri(), "delta").collect()) == [1, 3]


def test_a_halt_leaves_nothing(spark, here):
    job = check_job(
        here / "in.parquet",
        {**POSITIVE, "action": "halt"},
        destination=destination_of(here / "lake/sales/out", "append"),
    )
    assert run_check(spark, job).report.verdict == "halt"
    assert os.listdir(here) == ["in.parquet"]


def test_a_publish_that_has_succeeded_can_run_again_whatever_became_of_the_source(sail, here):
    job = checked(sail, here)
    for change in (
        lambda: None,
        lambda: None,
        lambda: write_rows(here / "in.parquet", JUDGED[:1]),
        (here / "in.parquet").unlink,
    ):
        change()
        assert (run(sail, job).rows_kept, published(here)) == (2, ([1, 3], [2]))
    for file in (here / "out").iterdir():
        file.unlink()
    with pytest.raises(JobError, match="does not exist"):
        run(sail, job)


def test_each_of_several_publishes_gets_them(spark, here):
    job = replace(check_job(here / "in.parquet"), work_dir=str(here / "work"), publishers=2)
    decision = run_check(spark, job).decision
    (here / "in.parquet").unlink()
    for name in ("one", "two"):
        run(spark, PublishJob(decision, destination_of(here / name, "append", partition_by="day")))
        assert ids(here / name) == [1, 3]


def test_rows_that_have_waited_are_new_files_to_a_reader(sail, here):
    job = checked(sail, here)
    for file in here.glob(".dq-ledger-*/**/*.parquet"):
        os.utime(file, (0, 0))
    began = time.time()
    run(sail, job)
    assert min(file.stat().st_mtime for file in here.glob("*/*.parquet")) > began - 2


def test_rules_whose_counts_decide_are_settled_from_the_staged_rows(spark, here):
    write_rows(here / "in.parquet", [*JUDGED, (3, 6, "tue"), (4, 99, "tue"), (500, 5, "mon")])
    rules = [
        POSITIVE,
        {"kind": "range", "name": "tolerant", "column": "qty", "max": 10, "coverage": "50%"},
        {"kind": "unique", "column": "id"},
    ]
    window = {"kind": "expression", "name": "not_last", "sql": "id < max(id) OVER ()"}
    for more, expected in [([], ([1, 3, 4, 500], [2, 3])), ([window], ([1, 3, 4], [2, 3, 500]))]:
        run(spark, checked(spark, here, *rules, *more, partition_by="day"))
        assert published(here) == expected


def test_a_partition_value_is_judged_as_the_source_has_it(spark, here):
    days = ["", "__HIVE_DEFAULT_PARTITION__", "x" * 300, "Zürich 10:00", None]
    source = write_rows(here / "in.parquet", [(n, n - 2, day) for n, day in enumerate(days)])
    gate(spark, here, source, here / "out", "append", quarantine=here / "bad", partition_by="day")
    rows = [*rows_in(here / "bad"), *rows_in(here / "out")]
    assert [row["day"] for row in sorted(rows, key=lambda row: row["id"])] == days


def test_rules_see_the_sources_files_and_lengths(apache, here):
    by_file = {"kind": "expression", "name": "from_file", "sql": "_metadata.file_name = 'in.parquet'"}
    assert run(apache, checked(apache, here, by_file)).rows_kept == 3
    apache.sql("CREATE TABLE staged_codes (id INT, code CHAR(3)) USING parquet")
    apache.sql("INSERT INTO staged_codes VALUES (1, 'a')")
    rules = [
        {"kind": "schema", "columns": {"code": "char(3)"}, "action": "halt"},
        {"kind": "expression", "name": "padded", "sql": "code = 'a'"},
    ]
    assert gate(apache, here, {"table": "staged_codes"}, here / "codes", "append", *rules).rows_kept == 1
    apache.sql("DROP TABLE staged_codes")
