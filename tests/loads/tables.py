"""What holds for every kind of table. A test file imports these, and gives them the fixture `table_gate`."""

import json

import pytest

from airflow_dq._core.errors import JobError
from tests.loads.gates import LAX, day, write_csv

HEADER = "id,qty,version,op"
MERGE = {"mode": "merge", "key": ["id"], "merge_order": "version", "delete_when": "op = 'D'"}


def merge(gate, batch, rows, header=HEADER, **changes):
    return gate.run(day(1), source=write_csv(gate.folder / f"{batch}.csv", rows, header), batch=batch, **changes)


def test_a_delete_outlasts_reruns_late_rows_and_replays(table_gate):
    gate = table_gate(**MERGE)
    merge(gate, "mon", "1,5,1,I 2,5,1,I 3,0,1,I")
    merge(gate, "tue", "2,5,5,D 3,5,5,D 4,5,5,D")
    merge(gate, "mon", "1,5,1,I 2,5,1,I 3,0,1,I 4,5,1,I")
    gate.replay()
    assert gate.ids == ("1", "")
    merge(gate, "wed", "2,7,6,I")
    assert gate.rows() == ("1:5 2:7", "")


def test_without_an_order_batches_rank_as_they_first_came(table_gate):
    gate = table_gate(**MERGE | {"merge_order": None})
    merge(gate, "mon", "1,5,1,I 2,5,1,I 3,0,1,I")
    merge(gate, "tue", "1,6,1,U 2,5,1,D 3,6,1,I")
    merge(gate, "mon", "1,5,1,I 2,5,1,I 3,0,1,I")
    gate.replay()
    assert gate.rows() == ("1:6 3:6", "")


def test_a_rerun_takes_a_change_back_only_if_no_earlier_row_is_lost(table_gate):
    gate = table_gate(**MERGE)
    merge(gate, "mon", "1,5,1,I 2,5,1,I")
    merge(gate, "tue", "1,-1,2,U 2,5,2,D 3,-1,2,I", rules=[LAX])
    for rows in ["1,-1,2,U 2,5,2,D", "1,5,2,U 3,5,2,I"]:  # an update is dropped, and a delete is left out
        gate.refuses(
            "earlier change to 1 key", day(1), source=write_csv(gate.folder / "tue.csv", rows, HEADER), batch="tue"
        )
    merge(gate, "tue", "1,6,2,U 2,5,2,D 3,-1,2,I")
    assert gate.rows() == ("1:6", "3:-1")


def test_a_column_that_a_batch_lacks_keeps_its_value_in_any_order(table_gate):
    gate = table_gate(**MERGE)
    merge(gate, "mon", "1,5,1,I,one 9,0,1,I,nine", f"{HEADER},note")
    merge(gate, "wed", "1,0,3,U 2,6,3,U")
    merge(gate, "tue", "2,5,2,I,two", f"{HEADER},note")
    gate.replay()
    assert gate.rows("id", "qty", "note") == ("1:0:one 2:6:two 9:0:nine", "")


def test_a_table_that_is_dropped_and_made_again_has_no_earlier_loads(table_gate):
    gate = table_gate(mode="overwrite_partitions", partition_by="op")
    merge(gate, "mon", "1,5,1,a")
    gate.target.drop()
    gate.target.create("SELECT '7' AS id, '5' AS qty, '1' AS version, 'a' AS op")
    merge(gate, "mon", "1,5,1,b")
    assert gate.ids == ("1 7", "")


def test_a_late_row_does_not_replace_a_partition_of_a_table(table_gate):
    gate = table_gate(mode="overwrite_partitions", partition_by="op")
    merge(gate, "mon", "1,5,1,a 2,5,1,a 3,5,1,a")
    with pytest.raises(JobError, match="from 3 rows of other batches to 1"):
        merge(gate, "tue", "4,5,1,b 5,5,1,a")
    assert gate.ids == ("1 2 3", "")


def test_an_absent_json_field_means_the_same_whatever_its_neighbours(table_gate):
    gate, row = table_gate(**MERGE | {"delete_when": None}), {"qty": 5, "version": 2}
    batches = [
        [{**row, "id": id, "version": 1, "note": "old"} for id in (1, 2)],
        [{**row, "id": 1}],
        [{**row, "id": 2}, {**row, "id": 3, "note": "new"}],
    ]
    for number, records in enumerate(batches, 1):
        (source := gate.folder / f"{number}.json").write_text("\n".join(map(json.dumps, records)))
        gate.run(day(number), source=source)
    assert gate.rows("id", "note")[0] == "1:None 2:None 3:new"


def test_text_is_ordered_to_its_last_digit_in_utc_or_as_declared(table_gate):
    gate = table_gate(**MERGE)
    merge(gate, "a", [(1, 5, "2026-03-01 10:00:00.1234569", "I"), (2, 5, "2026-03-08 03:10:00", "I")])
    merge(gate, "b", [(1, 5, "2026-03-01 10:00:00.1234561", "D"), (2, 6, "2026-03-08 02:30:00", "U")])
    source = {
        "path": write_csv(gate.folder / "c.csv", "3,5,0x2A01F0,U 3,6,0x2A01E8,I", HEADER),
        "schema": "version STRING",
    }
    gate.run(day(1), source=source, batch="c")
    assert gate.rows()[0] == "1:5 2:5 3:5"


def test_a_gates_target_is_the_next_gates_source(table_gate):
    silver = table_gate()
    raw = {"path": silver.folder / "raw.csv", "incremental": "id"}
    is_lake = "jdbc" not in silver.target.location
    gold = table_gate(name="gold", source={**silver.target.location, "incremental": is_lake or "id"})
    gold.arguments["rules"] = [{**LAX, "greater_than": 5}]
    for number, rows in enumerate(["1,9 2,5 3,0", "1,9 2,5 3,0 4,9"], 1):
        write_csv(raw["path"], rows)
        silver.run(day(number), source=raw)
        gold.run(day(number))
    gold.run(day(1))
    assert (silver.ids, gold.ids) == (("1 2 4", "3"), ("1 4", "2"))
    if is_lake:
        write_csv(raw["path"], "1,8 2,5 3,0 4,9")
        silver.run(day(1), source=raw)
        gold.refuses("no longer has all rows that were loaded: (version|snapshot)", day(3))
