"""Today's gates continue from the ledgers, the marks and the default batch ids of commit 4eb9ff9."""

import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.loads.gates import Gate, day, write_csv
from tests.protocol.places import Delta, Folder

WRITTEN = Path(__file__).parent / "ledgers"
HEADER = "id,qty,day"


@pytest.fixture
def folder(tmp_path):
    shutil.copytree(WRITTEN, tmp_path, dirs_exist_ok=True)
    with closing(sqlite3.connect(tmp_path / "history.db")) as history, history:
        for column in ("source", "target", "quarantine"):
            history.execute(f"UPDATE dq_checks SET {column} = replace({column}, 'HERE', ?)", [str(tmp_path)])
    return tmp_path


def daily(spark, folder, name, kind=Folder, **arguments):
    return Gate(spark, folder, kind, name, source=folder / "landing/{ds}.csv", dataset=name, key=["id"], **arguments)


def sliced(spark, folder):
    return Gate(
        spark, folder, name="sliced", dataset="sliced", source={"path": folder / "raw.csv", "incremental": "at"}
    )


def test_a_clear_and_a_manual_trigger_replace_the_old_batch(spark, folder):
    gate = daily(spark, folder, "appended")
    assert gate.run(day(2, hour=9)).batch == "appended/-1/2026-03-02T00:00:00+00:00"
    write_csv(folder / "landing/2026-03-01.csv", "7,5,mon 8,0,mon", HEADER)
    gate.run(day(1))
    gate.run(day(1, hour=9))
    assert gate.ids == ("3 5 7", "4 8")


def test_without_the_history_a_manual_trigger_stops(sail, folder):
    gate = daily(sail, folder, "appended")
    gate.history.unlink()
    gate.refuses("published before the upgrade.*batch_id", day(2, hour=9))
    gate.run(day(2))
    gate.run(day(2, hour=9))
    assert gate.ids == ("1 3 3 5", "2 4")


def test_a_replay_leaves_out_an_old_batch_that_was_overwritten(sail, folder):
    gate = daily(sail, folder, "overwritten", mode="overwrite")
    assert gate.replay().reasons == {"(overwritten since)": 1}
    assert gate.ids == ("3 4 5", "2")


def test_old_merges_keep_their_order(sail, folder):
    gate = daily(sail, folder, "merged", Delta, mode="merge")
    gate.run(day(1))
    assert gate.rows()[0] == "1:5 3:6 5:5"


def test_an_old_batch_still_owns_its_partitions(sail, folder):
    gate = daily(sail, folder, "partitioned", Delta, mode="overwrite_partitions", partition_by="day")
    write_csv(folder / "landing/2026-03-01.csv", "1,5,sun", HEADER)
    gate.run(day(1))
    assert gate.rows("id", "day") == ("1:sun 3:tue 5:tue", "4:tue")


@pytest.mark.parametrize("has_history", [True, False])
def test_marks_go_on_and_rows_that_came_late_are_loaded(spark, folder, has_history):
    gate = sliced(spark, folder)
    if not has_history:
        gate.history.unlink()
    with (folder / "raw.csv").open("a") as file:
        file.write("5,5,40\n6,5,15\n7,5,50\n")
    assert gate.run(day(3)).rows_kept == 3
    gate.run(day(1))
    gate.run(day(4))
    assert gate.ids == ("1 3 4 5 6 7", "2")


def test_an_old_slice_is_run_again_and_a_row_that_was_removed_from_the_target_stays_away(sail, folder):
    gate = sliced(sail, folder)
    write_csv(folder / "raw.csv", "1,5,10 2,9,20 3,5,30 4,5,40", "id,qty,at")
    assert gate.run(day(1)).rows_kept == 2
    assert gate.rows() == ("1:5 2:9 3:5 4:5", "")
    for file in (folder / "sliced").glob("*.parquet"):
        if not (WRITTEN / "sliced" / file.name).exists():
            file.unlink()
    gate.run(day(3))
    assert gate.ids == ("3 4", "")


def test_another_target_takes_none_of_the_old_marks(sail, folder):
    gate = Gate(sail, folder, name="new", dataset="sliced", source={"path": folder / "raw.csv", "incremental": "at"})
    gate.run(day(3))
    assert gate.ids == ("1 3 4", "2")


def test_the_files_hold_no_absolute_path():
    files = [file for file in WRITTEN.rglob("*") if file.is_file()]
    assert any(file.suffix == ".state" for file in files)
    assert [file for file in files if re.search(rb"file:/|/(tmp|home|work|root)/", file.read_bytes())] == []
