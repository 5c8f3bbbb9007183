"""Reruns whose earlier rows are hard to find, and tries that come in the wrong order."""

import shutil

import pytest
from pyarrow import parquet

from airflow_dq._core.errors import JobError
from airflow_dq._storage.write.folder_commit import FolderCommit
from tests.helpers import POSITIVE, checked_job, gate, ids, replay_job, run, write_rows
from tests.protocol.fences import stall_and_retry

IS_NEW = {"kind": "not_exists_in", "name": "is_new", "column": "id", "reference": "target"}


class Load:
    def __init__(self, spark, folder, format="parquet"):
        self.spark, self.folder, self.format = spark, folder, format
        self.target = {"path": str(folder / "out"), "format": format}

    def job(self, batch, rows, mode, *rules, **writing):
        source = write_rows(self.folder / f"{len(list(self.folder.glob('*.parquet')))}.parquet", rows)
        writing |= {"batch": batch, "quarantine": self.folder / "bad"}
        return checked_job(self.spark, self.folder, source, self.target, mode, *rules, **writing)

    def publish(self, *arguments, **writing):
        return run(self.spark, self.job(*arguments, **writing))

    def refuses(self, cause, *arguments, **writing):
        before = self.ids
        with pytest.raises(JobError, match=cause):
            self.publish(*arguments, **writing)
        assert self.ids == before

    @property
    def ids(self):
        kept = self.spark.read.load((self.folder / "out").as_uri(), self.format).collect()
        return sorted(row["id"] for row in kept), ids(self.folder / "bad")


@pytest.mark.parametrize("format", ["delta", "iceberg"])
@pytest.mark.parametrize(
    ("mode", "has_started", "exists"),
    [("append", True, True), ("overwrite", True, True), ("append", True, False), ("overwrite", False, True)],
)
def test_a_write_that_has_started_is_fenced_off(sail, tmp_path, monkeypatch, format, mode, has_started, exists):
    found = stall_and_retry(sail, tmp_path, format, mode, monkeypatch, has_started, exists)
    assert found == ([1, 3] if exists and mode != "overwrite" else [3])


def test_an_earlier_try_cannot_undo_a_later_one(sail, tmp_path):
    load = Load(sail, tmp_path)
    first = load.job("b", [(1, 5, "mon")], "append")
    load.publish("b", [(2, 5, "mon")], "append")
    with pytest.raises(JobError, match="a later try of batch 'b'"):
        run(sail, first)
    assert load.ids == ([2], [])


def test_a_compacted_partition_takes_only_a_rerun_that_overwrites_it(sail, tmp_path):
    load, rows = Load(sail, tmp_path), [(1, 5, "mon"), (2, 5, "tue")]
    load.publish("b", rows, "append", partition_by="day")
    (file,) = (tmp_path / "out/day=mon").glob("*.parquet")
    parquet.write_table(parquet.ParquetFile(file).read(), file.with_name("part-0.parquet"))
    file.unlink()
    load.publish("other", [(3, 5, "wed")], "append")
    load.refuses("as after a compaction", "b", rows, "append")
    load.refuses("as after a compaction", "b", rows[1:], "overwrite_partitions")
    load.publish("b", rows, "overwrite_partitions")
    load.publish("b", rows, "append")
    assert load.ids == ([1, 2, 3], [])


def test_a_killed_commit_whose_files_are_gone_blocks_no_later_one(sail, tmp_path, monkeypatch):
    load, carry_out = Load(sail, tmp_path), FolderCommit.carry_out
    with monkeypatch.context() as patched:
        patched.setattr(FolderCommit, "carry_out", lambda *arguments: carry_out(*arguments) / 0)
        with pytest.raises(JobError):
            load.publish("a", [(1, 5, "mon")], "append")
    shutil.rmtree(tmp_path / "out")
    load.publish("b", [(2, 5, "mon")], "append")
    assert load.ids == ([2], [])


def test_a_rerun_does_not_clear_a_partition_to_which_another_program_added_rows(sail, tmp_path):
    load, rows = Load(sail, tmp_path, "delta"), [(1, 5, "mon"), (2, 5, "tue")]
    load.publish("b", rows, "overwrite_partitions", partition_by="day")
    sail.sql("SELECT 9L AS id, 5L AS qty, 'tue' AS day").write.save((tmp_path / "out").as_uri(), "delta", "append")
    load.refuses("another program has added rows", "b", rows[:1], "overwrite_partitions")
    load.refuses("another program has added rows", "b", rows, "append")


@pytest.mark.parametrize("format", ["parquet", "delta"])
def test_stated_partitions_are_replaced_even_without_rows_if_that_is_allowed(sail, tmp_path, format):
    load, mode = Load(sail, tmp_path, format), "overwrite_partitions"
    load.publish("a", [(1, 5, "mon"), (2, 5, "mon"), (3, 5, "mon")], mode, partitions={"day": "mon"})
    load.refuses("outside the stated partitions", "b", [(4, 5, "tue"), (5, 5, "mon")], mode, partitions={"day": "tue"})
    published = load.publish("c", [(6, 0, "mon")], mode, partitions={"day": "mon"}, allow_empty=True)
    assert (published.rows_replaced, [found.partition for found in published.shrunk]) == (3, ["day=mon"])
    assert load.ids == ([], [6])
    run(sail, replay_job([{**POSITIVE, "greater_than": -1}], load.target, tmp_path / "bad"))
    load.publish("d", [(7, 5, "tue")], mode, partitions={"day": "tue"})
    assert load.ids == ([6, 7], [])


@pytest.mark.parametrize("format", ["parquet", "delta"])
def test_a_day_that_is_loaded_again_under_another_id_keeps_its_keys(sail, tmp_path, format):
    load, writing = Load(sail, tmp_path, format), {"partition_by": "day"}
    for batch in "ab":
        load.publish(batch, [(1, 5, "mon"), (2, 5, "mon")], "overwrite_partitions", POSITIVE, IS_NEW, **writing)
    assert load.ids == ([1, 2], [])
    # Monday keeps no row now, so it is not replaced, and its keys are taken.
    load.publish(
        "c", [(9, 0, "mon"), (1, 5, "tue"), (3, 5, "tue")], "overwrite_partitions", POSITIVE, IS_NEW, **writing
    )
    assert load.ids == ([1, 2, 3], [1, 9])


def test_a_key_that_arrives_between_the_check_and_the_publish_is_dropped_or_halts(sail, tmp_path):
    load = Load(sail, tmp_path)
    dropping = load.job("a", [(1, 5, "mon"), (2, 5, "mon")], "append", IS_NEW)
    halting = load.job("b", [(1, 5, "tue")], "append", {**IS_NEW, "action": "halt"})
    load.publish("c", [(1, 5, "wed")], "append")
    assert run(sail, dropping).rows_dropped == 1
    with pytest.raises(JobError, match="Another batch changed"):
        run(sail, halting)
    assert load.ids == ([1, 2], [1])


def test_a_commit_that_the_engine_skips_is_no_success(sail, tmp_path, monkeypatch):
    source, target = write_rows(tmp_path / "in.parquet", [(1, 5, "mon")]), {"path": tmp_path / "out", "format": "delta"}
    gate(sail, tmp_path, source, target, "append")
    monkeypatch.setattr("airflow_dq._storage.write.delta.DeltaTarget._commit_of", lambda *_: None)
    with pytest.raises(JobError, match="its rows are not all there"):
        gate(sail, tmp_path, source, target, "append", batch="b2")
