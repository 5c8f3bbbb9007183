"""Nothing is removed by surprise, and nothing that was overwritten comes back."""

import pytest

from tests.loads.gates import Gate, day, write_csv
from tests.protocol.places import Delta, Folder

HEADER = "id,qty,day"
MODES = {
    "append": {},
    "overwrite": {},
    "overwrite_partitions": {"partitions": {"day": "mon"}},
}


@pytest.mark.parametrize("mode", MODES)
def test_an_empty_batch_removes_no_rows_unless_that_is_allowed(spark, tmp_path, mode):
    source = write_csv(tmp_path / "a.csv", "1,5,mon 2,0,mon", HEADER)
    gate = Gate(spark, tmp_path, source=source, mode=mode, batch="b", **MODES[mode])
    gate.run(day(1))
    write_csv(source, "", HEADER)
    published = gate.run(day(1))
    assert (gate.ids, published.target_written) == (("1", "2"), False)
    assert "allow_empty" in published.remark
    write_csv(source, "3,0,mon", HEADER)
    gate.refuses("every row is dropped now", day(1))
    write_csv(source, "", HEADER)
    gate.run(day(1), allow_empty=True)
    assert gate.ids == ("", "")


def test_a_late_row_does_not_replace_its_day(spark, tmp_path):
    gate = Gate(spark, tmp_path, source=tmp_path / "{ds}.csv", mode="overwrite_partitions", partition_by="day")
    write_csv(tmp_path / "2026-03-01.csv", "1,5,mon 2,5,mon", HEADER)
    write_csv(tmp_path / "2026-03-02.csv", "4,5,tue 5,5,mon", HEADER)
    gate.run(day(1))
    gate.refuses("from 2 rows of other batches to 1 of this one.*partitions", day(2))
    write_csv(tmp_path / "2026-03-01.csv", "1,5,mon 2,5,mon 3,5,mon", HEADER)
    gate.run(day(1))
    write_csv(tmp_path / "2026-03-01.csv", "1,5,mon", HEADER)
    assert gate.run(day(1)).shrunk, "a batch may shrink its own partition"
    assert gate.ids == ("1", "")


@pytest.mark.parametrize("kind", [Folder, Delta])
def test_a_backfill_does_not_remove_the_late_rows_of_its_day(sail, tmp_path, kind):
    gate = Gate(sail, tmp_path, kind, source=tmp_path / "{ds}.csv", mode="overwrite_partitions", partition_by="day")
    write_csv(tmp_path / "2026-03-02.csv", "4,5,tue 5,5,mon", HEADER)
    write_csv(tmp_path / "2026-03-01.csv", "1,5,mon 2,5,mon", HEADER)
    gate.run(day(2))
    gate.refuses("would replace 1 row of another batch", day(1))
    write_csv(tmp_path / "2026-03-01.csv", "1,5,mon 2,5,mon 3,5,mon 5,6,mon", HEADER)
    gate.run(day(1))
    assert gate.ids == ("1 2 3 4 5", "")


def test_two_late_rows_do_not_replace_a_day_of_three(sail, tmp_path):
    gate = Gate(sail, tmp_path, mode="overwrite_partitions", partition_by="day")
    gate.run(day(1), source=write_csv(tmp_path / "a.csv", "1,5,mon 2,5,mon 3,5,mon", HEADER))
    gate.refuses(
        "would replace 3 rows", day(2), source=write_csv(tmp_path / "b.csv", "4,5,mon 5,5,mon 6,5,tue", HEADER)
    )


@pytest.mark.parametrize("kind", [Folder, Delta])
def test_a_rerun_keeps_the_late_row_that_a_replay_moved_into_its_day(sail, tmp_path, kind):
    gate = Gate(sail, tmp_path, kind, mode="overwrite_partitions")
    monday = {"source": write_csv(tmp_path / "a.csv", "1,5,mon", HEADER), "partitions": {"day": "mon"}}
    gate.run(day(1), **monday)
    gate.run(day(2), source=write_csv(tmp_path / "b.csv", "2,5,tue 3,0,mon", HEADER), partitions={"day": "tue"})
    gate.replay()
    for _ in range(2):
        gate.run(day(1), **monday)
    assert gate.ids == ("1 2 3", "")
    write_csv(monday["source"], "1,5,mon 4,5,mon", HEADER)
    gate.refuses("a replay has moved 1 row", day(1), **monday)
    write_csv(monday["source"], "1,5,mon 4,5,mon 3,5,mon", HEADER)
    gate.run(day(1), **monday)
    assert gate.ids == ("1 2 3 4", "")


def test_a_replay_leaves_out_the_batches_that_were_overwritten(spark, tmp_path):
    gate = Gate(spark, tmp_path, source=write_csv(tmp_path / "all.csv", "1,5 2,0"), mode="overwrite")
    for number, batch in enumerate(["mon", "tue"], 1):
        gate.run(day(number), batch=batch)
    replayed = gate.replay()
    assert (replayed.rows_moved, replayed.reasons, gate.ids) == (1, {"(overwritten since)": 1}, ("1 2", "2"))
    assert gate.replay(batches="mon").rows_moved == 0


def test_a_replay_leaves_out_only_the_partitions_that_were_overwritten(spark, tmp_path):
    gate = Gate(spark, tmp_path, mode="overwrite_partitions", partition_by="day")
    gate.run(day(1), source=write_csv(tmp_path / "a.csv", "1,5,1 2,0,1 3,5,2 4,0,2", HEADER))
    gate.run(day(2), source=write_csv(tmp_path / "b.csv", "3,5,2 4,5,2", HEADER))
    gate.replay()
    assert (gate.ids, gate.rows("_dq_rules")[1]) == (("1 2 3 4", "4"), "['positive']")
