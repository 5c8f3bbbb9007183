"""Without batch_id: which runs are one batch, and what a gate never takes from another."""

from datetime import UTC, datetime

import pytest
from pyarrow import parquet

from tests.helpers import ids
from tests.loads.gates import Gate, day, write_csv
from tests.protocol.places import Delta, Folder


def test_the_same_rows_from_the_same_place_are_one_batch_whatever_the_run(spark, tmp_path):
    gate = Gate(spark, tmp_path, source=write_csv(tmp_path / "a.csv", "1,5 2,0"))
    runs = [gate.run(day(1)), gate.run(day(1, hour=9)), gate.run(day(2), index=3), gate.run(day(3), is_task=False)]
    assert (len({run.batch for run in runs}), gate.ids) == (1, ("1", "2"))
    gate.run(day(3), source=write_csv(tmp_path / "b.csv", "1,5 2,0"), index=0)
    assert gate.ids == ("1 1", "2 2"), "another file is another load"


def test_a_fixed_path_with_new_rows_is_a_new_batch_and_with_more_rows_the_same(spark, tmp_path):
    gate = Gate(spark, tmp_path, source=tmp_path / "latest.csv")
    for number, rows in enumerate(["1,5 2,0", "3,5 4,0", "3,5 4,0 5,5"], 1):
        write_csv(tmp_path / "latest.csv", rows)
        gate.run(day(number))
    gate.run(day(1))
    assert gate.ids == ("1 3 5", "2 4")


def test_where_a_rerun_cannot_be_told_from_a_new_load_it_stops(sail, tmp_path):
    gate = Gate(sail, tmp_path, source=write_csv(tmp_path / "latest.csv", "1,5 2,5"))
    first = gate.run(day(1)).batch
    write_csv(tmp_path / "latest.csv", "3,5 4,5")
    gate.refuses("has 0 of the 2 rows.*batch_id", day(1))
    write_csv(tmp_path / "latest.csv", "2,5 3,5")
    gate.refuses(f"has 1 of the 2 rows.*'{first}' replaces", day(2))
    gate.run(day(2), batch=first)
    gate.run(day(3))
    assert gate.ids == ("2 3", "")


def test_a_corrected_day_replaces_its_batch(sail, tmp_path):
    gate = Gate(sail, tmp_path, source=tmp_path / "landing/{ds}")
    for at, rows in [(day(1), "1,5 2,0"), (day(1), "3,5 4,5"), (day(1, hour=9), "3,5 4,7"), (day(1), "1,5 2,0")]:
        write_csv(tmp_path / "landing/2026-03-01/a.csv", rows)
        gate.run(at)
        assert " ".join(gate.rows()).split() == rows.replace(",", ":").split()


def test_each_scheduled_hour_is_a_load_of_its_own_although_the_path_has_only_the_date(sail, tmp_path):
    gate = Gate(sail, tmp_path, source=tmp_path / "{ds}.csv")
    for hour, rows in enumerate(["1,5", "1,6", "2,5"]):
        write_csv(tmp_path / "2026-03-01.csv", rows)
        gate.run(day(1, hour), is_scheduled=True)
    write_csv(tmp_path / "2026-03-01.csv", "3,5")
    gate.refuses("may be a rerun or a new load", day(1, hour=2), is_scheduled=True)
    assert gate.rows()[0] == "1:5 1:6 2:5"


def test_a_where_that_is_written_anew_selects_the_same_batch(sail, tmp_path):
    write_csv(tmp_path / "all.csv", "1,5 2,5 7,5")
    gate = Gate(sail, tmp_path)
    for number, where in enumerate(["id < 3", "id < 4", None, "id < 9", "id > 9"], 1):
        gate.run(day(number), source={"path": tmp_path / "all.csv", "where": where})
    assert gate.ids == ("1 2 7", "")


def test_a_command_stops_at_a_days_file_in_which_every_row_is_corrected(sail, tmp_path):
    gate = Gate(sail, tmp_path, source=write_csv(tmp_path / "2025-01-31.csv", "1,5 2,5"))
    gate.run(day(1), is_task=False)
    write_csv(tmp_path / "2025-01-31.csv", "1,6 2,6")
    gate.refuses("may be a rerun or a new load", day(2), is_task=False)


def test_a_merge_without_an_order_stops_at_rows_that_come_back(sail, tmp_path):
    gate = Gate(sail, tmp_path, Delta, source=tmp_path / "status.csv", mode="merge", key=["id"])
    for number, rows in enumerate(["1,5", "1,6"], 1):
        write_csv(tmp_path / "status.csv", rows)
        gate.run(day(number))
    write_csv(tmp_path / "status.csv", "1,5")
    gate.refuses("again, after others.*batch_id", day(3))
    gate.run(day(3), batch="wed")
    assert gate.rows()[0] == "1:5"


def test_a_corrected_file_does_not_undo_a_later_merge(sail, tmp_path):
    gate = Gate(sail, tmp_path, Delta, mode="merge", key=["id"])
    first, second = write_csv(tmp_path / "first.csv", "1,5 2,5 3,0"), write_csv(tmp_path / "second.csv", "2,6")
    for number, source in enumerate([first, second], 1):
        gate.run(day(number), is_task=False, source=source)
    write_csv(first, "1,5 2,5 3,5")
    gate.refuses("may be a rerun or a new load", day(3), is_task=False, source=first)


def test_gates_that_share_a_quarantine_keep_and_replay_their_own_rows(spark, tmp_path):
    shared = Folder(tmp_path / "bad", spark)
    eu, us = (
        Gate(
            spark, tmp_path, name=name, quarantine=shared, source=write_csv(tmp_path / f"{name}.csv", rows), batch="mon"
        )
        for name, rows in (("eu", "1,5 2,0"), ("us", "3,5 4,0"))
    )
    for gate in (eu, us, eu, us):
        gate.run(day(1))
    assert (eu.ids, us.ids) == (("1", "2 4"), ("3", "2 4"))
    assert us.replay(batches="mon").rows_moved == 1
    assert us.replay().rows_moved == 0
    assert (eu.ids, us.ids) == (("1", "2"), ("3 4", "2"))
    us.run(day(1))
    assert us.ids == ("3", "2 4")


def test_datasets_that_share_a_target_and_an_id_keep_their_rows(sail, tmp_path):
    gate = Gate(sail, tmp_path, batch="mon")
    for name, rows in [("eu", "1,5 2,0"), ("us", "3,5 4,0"), ("us", "5,5 6,0")]:
        gate.run(day(1), source=write_csv(tmp_path / f"{name}.csv", rows), dataset=name)
    assert gate.ids == ("1 5", "2 6")
    gate.run(day(1), source=tmp_path / "eu.csv", dataset="europe")
    assert gate.ids == ("1 5", "2 6"), "a dataset that is renamed still has its batch"


def test_the_ledger_is_written_no_more_for_a_late_load_than_for_an_early_one(sail, tmp_path):
    gate, sizes = Gate(sail, tmp_path, source=tmp_path / "{ds}.csv", mode="overwrite_partitions", partition_by="id"), []
    for number in range(1, 9):
        write_csv(tmp_path / f"{day(number):%Y-%m-%d}.csv", [(number, 5)])
        gate.run(day(number))
        (state,) = tmp_path.glob(".dq-ledger-out/*.state")
        sizes.append(state.stat().st_size)
    assert sizes[-1] - sizes[2] < 5 * 50, "only the start of each try is added, and only of the last 1,000"


def test_a_dag_that_is_triggered_by_hand_or_whose_files_shift_doubles_nothing(airflow, tmp_path):
    for name in "12":
        write_csv(tmp_path / f"landing/2026-03-01/{name}.csv", f"{name},5")
    body = """
    from pathlib import Path
    quality_gate("day", suite=SUITE, source=HERE + "/landing/{{ ds }}", target=HERE + "/days", mode="append", **ENGINE)
    @task_group
    def each(file):
        quality_gate("g", suite=SUITE, source=file, target=HERE + "/files", mode="append", **ENGINE)
    each.expand(file=task(lambda: sorted(map(str, Path(HERE).glob("landing/*/*.csv"))), task_id="files")())
    """
    rules = {"name": "s", "rules": [{"kind": "unique", "column": "id", "action": "halt"}]}
    dag = airflow.load(airflow.write(body, SUITE=rules, HERE=tmp_path))
    assert airflow.test(dag, logical_date=datetime(2026, 3, 1, tzinfo=UTC)).state == "success"
    (tmp_path / "landing/2026-03-01/1.csv").unlink()
    assert airflow.test(dag, logical_date=datetime(2026, 3, 1, 9, 30, tzinfo=UTC)).state == "success"
    assert (ids(tmp_path / "days"), ids(tmp_path / "files")) == (["2"], ["1", "2"])


def test_a_publish_that_is_pending_across_an_upgrade_says_to_clear_the_check(airflow, tmp_path):
    body = """
    import json
    from pathlib import Path
    @task
    def downgrade():
        (file,) = Path(HERE).glob("work/reports/*/*/decision.json")
        file.write_text(json.dumps({**json.loads(file.read_text()), "format": 1}))
    check = SparkCheckOperator(task_id="check", suite=SUITE, source=SOURCE, work_dir=HERE + "/work", **ENGINE)
    publish = SparkPublishOperator(task_id="p", check_task_id="check", target=HERE + "/out", mode="append")
    check >> downgrade() >> publish
    """
    rules = {"name": "s", "rules": [{"kind": "unique", "column": "id", "action": "halt"}]}
    run = airflow.run(body, SUITE=rules, HERE=tmp_path, SOURCE=write_csv(tmp_path / "a.csv", "1,5"))
    assert (run.states["p"], (tmp_path / "out").exists()) == ("failed", False)
    assert "another release of airflow-provider-dq wrote it. Clear the check task" in run.log


@pytest.mark.parametrize("is_replayed", [True, False])
def test_a_rerun_does_not_discard_a_correction(spark, tmp_path, is_replayed):
    gate = Gate(spark, tmp_path, source=write_csv(tmp_path / "a.csv", "1,5 2,0"), batch="mon")
    gate.run(day(1))
    for file in gate.quarantine.path.glob("*.parquet"):
        rows = parquet.read_table(file)
        has_int96 = any(column.physical_type == "INT96" for column in parquet.ParquetFile(file).schema)
        parquet.write_table(
            rows.set_column(1, "qty", [["7"] * len(rows)]), file, use_deprecated_int96_timestamps=has_int96
        )
    if is_replayed:
        gate.replay()
    gate.refuses("someone changed 1 row of batch 'mon'", day(1))
    write_csv(tmp_path / "a.csv", "1,6 2,7")
    gate.run(day(1))
    assert gate.rows() == ("1:6 2:7", "")
