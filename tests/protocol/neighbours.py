"""What holds for a table that another program made and still writes. Each kind of table runs these."""

from dataclasses import replace

import pytest

from airflow_dq._core.errors import JobError
from tests.helpers import POSITIVE, gate, ids, replay_job, run, write_rows

EMPTY = (
    "SELECT CAST(NULL AS BIGINT) AS id, CAST(NULL AS BIGINT) AS qty, nullif('a', 'a') AS day, nullif('a', 'a') AS note"
)
COLUMNS = ["id", "qty", "day", "note"]


class Theirs:
    """`sql` runs a statement as the other program does, in which $table is the table."""

    def __init__(self, spark, folder, kind):
        self.spark, self.folder, self.place = spark, folder, kind(folder / "out", spark)
        self.place.create(f"{EMPTY} LIMIT 0")
        self.sql = self.place.sql

    def publish(self, batch, rows, mode="append", rules=(), **writing):
        source = write_rows(self.folder / f"{len(list(self.folder.glob('*.parquet')))}.parquet", rows)
        writing |= {"batch": batch, "quarantine": self.folder / "bad", "credentials": self.place.credentials}
        return gate(self.spark, self.folder, source, self.place.location, mode, *rules, **writing)

    def replay(self):
        job = replay_job([{**POSITIVE, "greater_than": -1}], self.place.location, self.folder / "bad")
        return run(self.spark, replace(job, scratch=str(self.folder / "scratch")), self.place.credentials)

    @property
    def rows(self):
        found = self.place.read()
        assert all(set(row) == set(COLUMNS) for row in found), "it has no new column"
        return sorted((row["id"], row["qty"], row["note"] or "") for row in found)


def a_rerun_replaces_just_its_rows(table):
    table.sql("INSERT INTO $table VALUES (1, 5, 'mon', NULL), (2, 5, 'mon', 'theirs')")
    first = [(1, 5, "mon"), (2, 5, "mon"), (3, 5, "mon"), (3, 5, "mon"), (4, 0, "mon")]
    table.publish("a", first)
    table.publish("b", [(3, 5, "mon")])
    table.place.compact()
    before = table.place.version()
    table.publish("a", first)
    assert table.place.version() == before
    assert table.replay().rows_moved == 1
    assert [row[0] for row in table.rows] == [1, 1, 2, 2, 3, 3, 3, 4]

    table.publish("a", [(3, 5, "mon"), (5, 5, "mon")])
    assert table.rows == [(1, 5, ""), (2, 5, "theirs"), (3, 5, ""), (3, 5, ""), (5, 5, "")]
    table.publish("a", [(6, 5, "mon")])
    assert (table.rows, ids(table.folder / "bad")) == ([(1, 5, ""), (2, 5, "theirs"), (3, 5, ""), (6, 5, "")], [])


def rows_that_were_changed_stay_and_deleted_ones_return(table):
    rows = [(1, 5, "mon"), (2, 5, "mon")]
    table.sql("INSERT INTO $table VALUES (9, 5, 'mon', 'theirs')")
    table.publish("a", rows)
    table.sql("DELETE FROM $table WHERE id < 3")
    table.publish("a", rows)
    table.sql("MERGE INTO $table AS t USING (SELECT 1 AS id) AS s ON t.id = s.id WHEN MATCHED THEN UPDATE SET qty = 7")
    table.publish("a", rows)
    with pytest.raises(JobError, match=r"changed some.*run this again.*mark_rows"):
        table.publish("a", [(1, 6, "mon"), (2, 5, "mon")])
    assert table.rows == [(1, 7, ""), (2, 5, ""), (9, 5, "theirs")]
    table.sql("DELETE FROM $table WHERE id < 3")
    table.publish("a", [(1, 6, "mon"), (2, 5, "mon")])
    assert table.rows == [(1, 6, ""), (2, 5, ""), (9, 5, "theirs")]


def merges_rank_as_their_batches_first_came(table):
    table.sql("INSERT INTO $table VALUES (1, 9, 'mon', 'theirs')")
    merge = {"mode": "merge", "key": "id"}
    table.publish("a", [(1, 1, "mon"), (2, 1, "mon"), (3, 1, "mon"), (4, 0, "mon")], **merge)
    table.publish("b", [(2, 2, "tue"), (4, 2, "tue")], **merge)
    before = table.place.version()
    table.publish("b", [(2, 2, "tue"), (4, 2, "tue")], **merge)
    assert table.place.version() == before
    table.replay()
    table.publish("a", [(1, 3, "mon"), (2, 3, "mon")], **merge)
    assert table.rows == [(1, 3, "theirs"), (2, 2, ""), (4, 2, "")]


def a_rerun_spares_the_rows_that_a_replay_put_in_its_partition(table):
    by_day = {"mode": "overwrite_partitions", "partition_by": "day"}
    table.publish("mon", [(1, 5, "mon")], **by_day)
    table.publish("tue", [(2, 5, "tue"), (3, 0, "mon")], **by_day)
    table.replay()
    table.publish("mon", [(1, 5, "mon")], **by_day)
    with pytest.raises(JobError, match="a replay has moved 1 row"):
        table.publish("mon", [(4, 5, "mon")], **by_day)
    assert [row[0] for row in table.rows] == [1, 2, 3]
    table.publish("tue", [(2, 5, "tue"), (3, 0, "mon")], **by_day)
    assert ([row[0] for row in table.rows], ids(table.folder / "bad")) == ([1, 2], [3])


def marks_come_when_they_are_asked_for(table):
    table.publish("a", [(1, 5, "mon")])
    table.publish("a", [(2, 5, "mon")], mark_rows=True)
    table.publish("b", [(3, 5, "mon")])
    assert sorted((row["id"], row["_dq_batch"]) for row in table.place.read()) == [(2, "a"), (3, "b")]


CASES = [
    a_rerun_replaces_just_its_rows,
    rows_that_were_changed_stay_and_deleted_ones_return,
    merges_rank_as_their_batches_first_came,
    a_rerun_spares_the_rows_that_a_replay_put_in_its_partition,
    marks_come_when_they_are_asked_for,
]
