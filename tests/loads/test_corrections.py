"""A rerun tells a correction in the quarantine from a change in the shape of its nested columns."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow
import pytest
from pyarrow import parquet

from airflow_dq._core.errors import JobError
from tests.loads.gates import Gate, day
from tests.protocol.places import Folder
from tests.retention.quarantines import files_with, purge

ANN, BOB = {"name": "ann", "phone": "0171"}, {"name": "bob", "age": 7}
WAYS_OUT = {
    "purge": lambda gate: purge(gate.spark, gate.quarantine.location, "id = 1"),
    "replay": lambda gate: gate.replay(),
}


class JsonFolder(Folder):
    format = "json"

    def read(self):
        return [json.loads(line) for file in self.path.glob("*.json") for line in file.read_text().splitlines()]

    def edit(self, old, new):
        for file in self.path.glob("*.json"):
            file.write_text(file.read_text().replace(old, new))


def write(path, column, *rows):
    records = ({"id": id, "qty": qty, column: user if column == "user" else [user]} for id, qty, user in rows)
    path.write_text("\n".join(map(json.dumps, records)))
    return path


def without_the_only_phone(spark, folder, column, way_out, **keys):
    source = write(folder / "a.json", column, (1, 0, ANN), (2, -20, BOB))
    gate = Gate(spark, folder, source=source, batch="mon", quarantine=JsonFolder(folder / "bad", spark), **keys)
    gate.run(day(1))
    WAYS_OUT[way_out](gate)
    return gate, source


@pytest.mark.parametrize(
    ("spark", "column", "way_out"), [("sail", "user", "purge"), ("apache", "friends", "replay")], indirect=["spark"]
)
def test_a_field_that_has_left_the_quarantine_is_no_correction(spark, tmp_path, column, way_out):
    gate, source = without_the_only_phone(spark, tmp_path, column, way_out)
    write(source, column, (1, 4, ANN), (2, 4, BOB))
    gate.run(day(1))
    assert gate.rows() == ("1:4 2:4", "")


def test_the_keys_of_a_private_column_leave_with_their_row(sail, tmp_path):
    gate, source = without_the_only_phone(sail, tmp_path, "user", "purge", private=["user"])
    quarantine, ledger = tmp_path / "bad", tmp_path / ".dq-ledger-bad"
    assert files_with("shapes", ledger) and not files_with("phone", ledger) + files_with("phone", quarantine)
    write(source, "user", (1, 4, ANN), (2, 4, BOB))
    gate.run(day(1))
    assert gate.rows() == ("1:4 2:4", "")


@pytest.mark.parametrize(
    ("spark", "column", "way_out"), [("apache", "user", "replay"), ("sail", "friends", "purge")], indirect=["spark"]
)
def test_a_correction_is_found_in_a_column_of_another_shape(spark, tmp_path, column, way_out):
    gate, source = without_the_only_phone(spark, tmp_path, column, way_out)
    gate.quarantine.edit("bob", "rob")
    for checksum in gate.quarantine.path.glob(".*.crc"):
        checksum.unlink()
    with pytest.raises(JobError, match="someone changed 1 row"):
        gate.run(day(1))
    write(source, column, (1, 4, ANN), (2, -20, {**BOB, "name": "rob"}))
    gate.run(day(1))
    assert gate.ids == ("1", "2") and "rob" in str(gate.quarantine.read())


def test_types_that_json_does_not_keep_are_no_correction(spark, tmp_path):
    visit = {"seen": datetime(2026, 3, 1, 9, 30, 0, 123456, tzinfo=UTC), "paid": Decimal("1.10"), "by": "ann"}
    rows = pyarrow.table({"id": [1, 2], "qty": [0, -20], "visit": [visit] * 2, "visits": [[visit], []]})
    parquet.write_table(rows, source := tmp_path / "a.parquet")
    gate = Gate(spark, tmp_path, source=source, batch="mon", quarantine=JsonFolder(tmp_path / "bad", spark))
    gate.run(day(1))
    gate.replay()
    assert gate.ids == ("1", "2")
    parquet.write_table(rows.set_column(1, "qty", [[4, 4]]), source)
    gate.run(day(1))
    assert gate.rows() == ("1:4 2:4", "")
