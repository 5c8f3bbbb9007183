"""Airflow runs dates in any order. A run for an earlier date neither undoes a later one nor passes for it."""

import pytest

from airflow_dq._core.report import Halted
from tests.helpers import POSITIVE, ids
from tests.loads.gates import Gate, day, write_csv
from tests.protocol.places import Delta, Folder

HALTING = {**POSITIVE, "action": "halt"}
REPLACING = {
    "all": {"mode": "overwrite"},
    "stated": {"mode": "overwrite_partitions", "partitions": {"month": "march"}},
    "found": {"mode": "overwrite_partitions", "partition_by": "month"},
}


def snapshots(spark, folder, kind=Folder, **arguments):
    """Day n has the rows n, which is kept, and 10 n, which is dropped."""
    for n in range(1, 5):
        write_csv(folder / f"{day(n):%Y-%m-%d}.csv", f"{n},5,march {n}0,0,march", "id,qty,month")
    return Gate(spark, folder, kind, source=folder / "{ds}.csv", **{"mode": "overwrite", **arguments})


@pytest.mark.parametrize("kind", [Folder, Delta])
@pytest.mark.parametrize("replacing", REPLACING)
def test_a_clear_and_a_backfill_leave_the_newest_rows(sail, tmp_path, kind, replacing):
    gate = snapshots(sail, tmp_path, kind, **REPLACING[replacing])
    assert all(gate.run(day(n)).target_written for n in (1, 3))
    for old in (gate.run(day(1)), gate.run(day(2), is_backfill=True)):
        assert (old.target_written, old.rows_kept, old.rows_dropped) == (False, 0, 0)
        assert "the run for 2026-03-03 00:00 UTC has overwritten" in old.remark
    assert gate.ids == ("3", "10 30")
    assert gate.run(day(3)).target_written
    gate.run(day(4))
    gate.replay()
    assert gate.ids[0] == "4 40"


def test_runs_that_overtake_each_other_leave_the_newest_rows(spark, tmp_path):
    gate = snapshots(spark, tmp_path)
    first, second = gate.check(day(1)), gate.check(day(2))
    assert [checked.publish().target_written for checked in (second, first)] == [True, False]
    assert gate.ids == ("2", "20")
    assert not list(tmp_path.rglob(".dq-staging-*"))


def test_of_one_source_the_rows_that_were_read_last_stay(sail, tmp_path):
    gate = Gate(sail, tmp_path, mode="overwrite", source=write_csv(tmp_path / "all.csv", "1,5"))
    waiting = gate.check(day(1))
    write_csv(tmp_path / "all.csv", "2,5")
    gate.run(day(2))
    waiting.publish()
    assert gate.ids[0] == "2"
    write_csv(tmp_path / "all.csv", "3,5")
    gate.run(day(1))
    assert gate.ids[0] == "3"


def test_a_scheduled_run_follows_one_that_was_triggered_during_its_interval(sail, tmp_path):
    gate = snapshots(sail, tmp_path)
    gate.run(day(3, hour=9))
    gate.run(day(1), is_scheduled=True, due=day(8))
    assert gate.ids[0] == "1"


def test_a_command_goes_back_and_an_emptied_target_takes_any_day(sail, tmp_path):
    gate = snapshots(sail, tmp_path)
    gate.run(day(3))
    gate.run(day(1), is_task=False)
    assert gate.ids[0] == "1"
    gate.run(day(2))
    assert gate.ids[0] == "2"
    gate.target.drop()
    gate.run(day(1))
    assert gate.ids[0] == "1"


def test_partitions_that_a_later_run_has_given_up_are_filled_again(sail, tmp_path):
    gate = snapshots(sail, tmp_path, **REPLACING["found"])
    gate.run(day(1))
    gate.run(day(2))
    write_csv(tmp_path / "2026-03-02.csv", "2,5,april", "id,qty,month")
    gate.run(day(2))
    gate.run(day(1))
    assert gate.ids[0] == "1 2"


@pytest.mark.parametrize(("kind", "is_stated"), [(Folder, False), (Delta, True)])
def test_a_file_that_restates_two_days_does_not_revert_the_next_file(sail, tmp_path, kind, is_stated):
    gate = Gate(sail, tmp_path, kind, source=tmp_path / "{ds}.csv", mode="overwrite_partitions", key=["id"])

    def window(n, rows):
        write_csv(tmp_path / f"2026-03-0{n}.csv", rows, "id,qty,day")
        return {"partitions": {"day": [f"d{n - 1}", f"d{n}"]}} if is_stated else {"partition_by": "day"}

    gate.run(day(2), **window(2, "1,5,d1 2,5,d2"))
    gate.run(day(3), **window(3, "2,6,d2 3,5,d3"))
    gate.refuses("replace 1 row that a run for a later date", day(2), **window(2, "1,7,d1 2,5,d2"))
    gate.run(day(2), **window(2, "1,7,d1 2,6,d2"))
    assert gate.rows()[0] == "1:7 2:6 3:5"


def test_an_older_snapshot_with_fewer_partitions_does_not_revert_the_others(sail, tmp_path):
    gate = snapshots(sail, tmp_path, **REPLACING["found"], key=["id"])
    write_csv(tmp_path / "2026-03-02.csv", "1,6,march 2,6,april", "id,qty,month")
    write_csv(tmp_path / "2026-03-01.csv", "1,5,march", "id,qty,month")
    gate.run(day(2))
    gate.refuses("replace 1 row that a run for a later date", day(1))


@pytest.mark.parametrize("how", ["halted", "backfilled"])
def test_in_a_merge_a_day_that_comes_late_loses_to_later_changes_and_deletes(sail, tmp_path, how):
    merging = {"mode": "merge", "key": ["id"], "delete_when": "qty = 9", "rules": [HALTING]}
    gate = Gate(sail, tmp_path, Delta, source=tmp_path / "{ds}.csv", **merging)
    for n, rows in enumerate(["1,1 2,1 3,1", "1,0", "1,3 2,9"], 1):
        write_csv(tmp_path / f"2026-03-0{n}.csv", rows)
    gate.run(day(1))
    if how == "halted":
        assert gate.check(day(2)).report.verdict == "halt"
    gate.run(day(3))
    write_csv(tmp_path / "2026-03-02.csv", "1,2 2,2 3,2 4,2")
    gate.run(day(2), is_backfill=how == "backfilled")
    assert gate.rows()[0] == "1:3 3:2 4:2"
    write_csv(tmp_path / "2026-03-03.csv", "1,3 2,9 4,3")
    for n in (3, 2, 1):
        gate.run(day(n))
    assert gate.rows()[0] == "1:3 3:2 4:3"


def test_a_window_of_one_table_is_read_as_it_is_now(sail, tmp_path):
    gate = Gate(sail, tmp_path, mode="overwrite_partitions", partition_by="id", key=["id"])
    for n, qty in [(2, 5), (3, 6), (2, 7)]:
        table = write_csv(tmp_path / "all.csv", [(id, qty) for id in (1, 2, 3)])
        gate.run(day(n), source={"path": table, "where": f"id IN ({n - 1}, {n})"})
    assert gate.rows()[0] == "1:7 2:7 3:6"


def test_each_day_has_its_own_replace_where(sail, tmp_path):
    gate = snapshots(sail, tmp_path, Delta, rules=[HALTING])

    def run(n, qty=5):
        target = {"path": str(gate.target.path), "format": "delta", "options": {"replaceWhere": f"id = '{n}'"}}
        gate.run(day(n), source=write_csv(tmp_path / f"{n}.csv", [(n, qty)]), target=target)

    with pytest.raises(Halted):
        run(1, qty=0)
    run(2)
    run(3)
    assert gate.state == "halt", "the first day is still missing"
    run(1)
    assert (gate.ids[0], gate.state) == ("1 2 3", "pass")


def deliver(gate, n, rows, **changes):
    write_csv(gate.folder / "latest.csv", rows)
    return gate.run(day(n), is_scheduled=True, **changes)


def test_a_day_with_its_own_id_never_takes_a_later_days_file(sail, tmp_path):
    gate = Gate(sail, tmp_path, source=tmp_path / "latest.csv")
    for n in (1, 3):
        deliver(gate, n, f"{n},5", batch=f"day {n}")
    for n in (1, 2):
        gate.refuses("now has the rows that the run for 2026-03-03", day(n), batch=f"day {n}")
    deliver(gate, 1, "1,7", batch="day 1")
    deliver(gate, 4, "1,7", batch="day 4")
    gate.run(day(1), batch="day 1")
    assert gate.rows()[0] == "1:7 1:7 3:5"


def test_a_source_that_never_changes_is_loaded_under_each_id(sail, tmp_path):
    gate = Gate(sail, tmp_path, source=tmp_path / "latest.csv")
    remarks = [deliver(gate, n, "1,5", batch=f"day {n}").remark for n in (2, 3, 1)]
    assert gate.ids[0] == "1 1 1"
    assert ["the very rows that the run for 2026-03-02" in remark for remark in remarks] == [False, True, True]


def test_a_cleared_day_is_not_replaced_by_the_file_that_waits_for_the_next(sail, tmp_path):
    gate = Gate(sail, tmp_path, source=tmp_path / "latest.csv")
    for n in (1, 2):
        deliver(gate, n, f"{n},5", batch=f"day {n}")
    write_csv(tmp_path / "latest.csv", "3,5")
    gate.refuses("has none of the rows of batch 'day 1'", day(1), is_scheduled=True, batch="day 1")


@pytest.mark.parametrize("has_id", [False, True])
@pytest.mark.parametrize("mode", ["append", "overwrite_partitions", "merge"])
def test_a_run_that_came_before_its_file_loads_it_when_cleared(sail, tmp_path, mode, has_id):
    how = {"partition_by": "id"} if mode == "overwrite_partitions" else {}
    gate = Gate(sail, tmp_path, Delta, source=tmp_path / "latest.csv", mode=mode, key=["id"], **how)
    for n, rows in [(1, "1,5"), (2, "1,5"), (2, "2,5"), (2, "2,5")]:
        deliver(gate, n, rows, batch=f"day {n}" if has_id else None)
    assert gate.ids[0] == "1 2"


def test_a_run_that_only_repeated_a_file_can_correct_it(sail, tmp_path):
    gate = Gate(sail, tmp_path, source=tmp_path / "latest.csv")
    for n in (1, 2):
        deliver(gate, n, "1,5 2,5")
    write_csv(tmp_path / "latest.csv", "1,6 2,6")
    gate.refuses("has keys of batch .* but none of its rows", day(2))
    deliver(gate, 2, "1,5 2,6")
    assert gate.rows()[0] == "1:5 2:6"


def halted_on_day_2(spark, folder, kind=Folder, **arguments):
    gate = Gate(spark, folder, kind, source=folder / "latest.csv", rules=[HALTING], **arguments)
    deliver(gate, 1, "1,5")
    with pytest.raises(Halted):
        deliver(gate, 2, "2,0")
    return gate


def test_a_halted_day_does_not_pass_on_a_later_days_file(spark, tmp_path):
    gate = halted_on_day_2(spark, tmp_path)
    deliver(gate, 3, "3,5")
    for _ in range(2):
        gate.refuses("Put this run's own rows there", day(2))
    assert gate.state == "unpublished"
    deliver(gate, 2, "2,5")
    assert (gate.ids[0], gate.state) == ("1 2 3", "pass")


@pytest.mark.parametrize(("mode", "rows"), [("merge", "1:7 2:6"), ("overwrite", "1:7")])
def test_a_halted_days_file_that_is_put_back_does_not_undo_the_next_day(sail, tmp_path, mode, rows):
    gate = halted_on_day_2(sail, tmp_path, Delta, mode=mode, key=["id"])
    deliver(gate, 3, "1,7")
    deliver(gate, 2, "1,6 2,6")
    assert gate.rows()[0] == rows


def test_a_halted_day_that_was_repaired_by_hand_can_be_cleared(sail, tmp_path):
    gate = halted_on_day_2(sail, tmp_path)
    write_csv(tmp_path / "latest.csv", "2,5")
    gate.run(day(2, hour=9))
    gate.run(day(2))
    assert gate.ids[0] == "1 2"


def test_a_halted_day_of_a_growing_file_can_be_cleared(sail, tmp_path):
    gate = halted_on_day_2(sail, tmp_path)
    deliver(gate, 3, "1,5 2,5 3,5")
    gate.run(day(2))
    assert gate.ids[0] == "1 2 3"


def test_in_a_dag_an_old_day_keeps_the_newest_parents_and_is_judged_by_them(airflow, tmp_path):
    body = """
    from airflow_dq import quality_gates
    known = {"kind": "exists_in", "column": "parent", "reference": "shops", "reference_columns": ["id"]}
    rules = {"shops": {"kind": "not_null", "column": "id"}, "sales": known}
    quality_gates("g", {
        name: dict(
            suite={"name": name, "rules": [{**rules[name], "action": "drop"}]}, mode=mode,
            source=f"{HERE}/{name}-" + "{{ ds }}.csv", target=f"{HERE}/{name}", quarantine=f"{HERE}/bad_{name}",
        )
        for name, mode in (("shops", "overwrite"), ("sales", "append"))
    }, **ENGINE)
    """
    dag = airflow.load(airflow.write(body, HERE=tmp_path))
    for n, shops, sales in [(2, "2,0 3,0", "22,2 23,3"), (1, "1,0 2,0", "11,1 12,2")]:
        for name, rows in (("shops", shops), ("sales", sales)):
            write_csv(tmp_path / f"{name}-2026-03-0{n}.csv", rows, "id,parent")
        run = airflow.test(dag, logical_date=day(n))
        assert run.state == "success"
    assert "the run for 2026-03-02 00:00 UTC has overwritten" in run.log
    assert [ids(tmp_path / name) for name in ("shops", "sales", "bad_sales")] == [
        ["2", "3"],
        ["12", "22", "23"],
        ["11"],
    ]
