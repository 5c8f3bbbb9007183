"""Mode merge: which row wins, and what is refused. tests/protocol has it in long sequences."""

import pytest

from airflow_dq._core.errors import JobError
from tests.helpers import POSITIVE, gate, ids, replay_job, run, suite
from tests.servers import PASSWORD

HEADER = "id,qty,at,op\n"


class Merged:
    """A target that is merged from CSV files."""

    def __init__(self, spark, folder, target, read, credentials=None):
        self.spark, self.folder, self.target, self.read, self.credentials = spark, folder, target, read, credentials

    def merge(self, batch, lines, rule=POSITIVE, **arguments):
        (self.folder / "in.csv").write_text(HEADER + lines.replace(" ", "\n") + "\n")
        given = {"key": "id", "merge_order": "at", "delete_when": "op = 'D'", "batch": batch, **arguments}
        given |= {"quarantine": self.folder / "bad", "credentials": self.credentials}
        return gate(self.spark, self.folder, self.folder / "in.csv", self.target, "merge", rule, **given)

    def refuses(self, cause, *arguments, **keys):
        before = self.read(), ids(self.folder / "bad")
        with pytest.raises(JobError, match=cause):
            self.merge(*arguments, **keys)
        assert (self.read(), ids(self.folder / "bad")) == before

    def replay(self, *rules):
        return run(self.spark, replay_job(suite(*rules, key=["id"]), self.target, self.folder / "bad"))


@pytest.fixture(params=["delta", "iceberg"])
def table(request, sail, tmp_path):
    def read():
        rows = sail.read.load((tmp_path / "out").as_uri(), request.param).collect()
        return " ".join(sorted(f"{row['id']}:{row['qty']}" for row in rows))

    return Merged(sail, tmp_path, {"path": str(tmp_path / "out"), "format": request.param}, read)


def test_the_greatest_order_wins_and_a_late_row_stays_deleted(table):
    table.merge("mon", "1,1,9,I 1,2,10,U 2,1,1,I 2,1,1,I 3,1,1,I 4,1,1,I 4,,2,D")
    assert table.read() == "1:2 2:1 3:1", "10 comes after 9, although they are text"
    assert table.merge("tue", "1,7,8,U 2,2,2,U 3,,1,D 5,1,1,I").rows_replaced == 2
    assert table.read() == "1:2 2:2 5:1"
    table.merge("tue again", "1,7,8,U 2,2,2,U 3,,1,D 5,1,1,I")
    table.merge("late", "3,9,0,I")
    assert table.read() == "1:2 2:2 5:1"


def test_a_rerun_corrects_its_batch_and_a_replay_follows_the_order(table):
    lax = {**POSITIVE, "greater_than": -9}
    table.merge("mon", "1,1,1,I 2,-1,1,I 3,-1,1,I 4,-1,1,I", lax)
    table.merge("mon", "1,5,1,I 2,-1,1,I 3,-1,1,I 4,-1,1,I")
    assert (table.read(), ids(table.folder / "bad")) == ("1:5", ["2", "3", "4"])
    table.merge("tue", "2,2,2,U 3,3,0,U 1,-1,2,D")
    table.merge("wed", "1,-1,0,U")
    assert table.replay(lax, {"kind": "unique", "columns": ["id", "at"]}).rows_moved == 5
    assert (table.read(), ids(table.folder / "bad")) == ("2:2 3:-1 4:-1", [])


def test_a_rerun_that_drops_its_row_never_deletes_that_of_another_batch(table):
    table.merge("mon", "1,1,1,I")
    gate(
        table.spark,
        table.folder,
        table.folder / "in.csv",
        table.target,
        "append",
        batch="tue",
        quarantine=table.folder / "bad",
    )
    table.refuses("several rows for 1 of the batch's keys", "mon", "1,-1,1,I 2,1,1,I")
    assert table.read() == "1:1 1:1"


def test_times_in_text_are_ordered_as_instants(table):
    table.merge("mon", "1,1,2026-03-01T12:00:00+02:00,I 1,2,2026-03-01T11:00:00Z,U")
    assert table.read() == "1:2"


@pytest.mark.parametrize("table", ["delta"], indirect=True)
def test_rows_without_a_clear_winner_are_refused(table):
    table.merge("mon", "1,1,1,I")
    table.refuses("NULL in the key id. Add the rule .kind: not_null, column: id", "tue", ",1,1,I 9,0,1,I")
    table.refuses("NULL in merge_order at", "tue", "2,1,,I")
    table.refuses("neither a number nor a time", "tue", "2,1,soon,I")
    table.refuses(r"tie for 1 of its keys. Add the rule .kind: unique, columns: \[id, at\]", "tue", "2,1,1,I 2,2,1,I")
    table.refuses(r"Set merge_order, or add .* \[id\]", "tue", "2,1,1,I 2,2,2,I", merge_order=None)
    table.refuses("a different row of .* ties .* not_exists_in", "tue", "1,2,1,U")
    table.refuses("merge_order names when", "tue", "1,2,1,U", merge_order="when")
    table.refuses("delete_when: ", "tue", "1,2,1,U", delete_when="kind = 'D'")
    table.merge("tue", "1,2,0,U", merge_order=None)
    assert table.read() == "1:2", "without an order, the batch wins"


def test_a_plain_folder_is_refused_by_name(sail, tmp_path):
    with pytest.raises(JobError, match="out is a plain folder of parquet files"):
        Merged(sail, tmp_path, tmp_path / "out", None).merge("mon", "1,1,1,I")
    assert [file.name for file in tmp_path.iterdir()] == ["in.csv"]


def test_a_users_postgresql_table_keeps_its_other_columns(apache, postgres, psql, tmp_path):
    psql(
        """CREATE TABLE kept ("Id" int PRIMARY KEY, qty numeric, at int NOT NULL, note text DEFAULT 'new');
        INSERT INTO kept VALUES (1, 1, 5, 'old'), (2, 1, 5, 'old'), (3, 1, 5, 'old')"""
    )
    login = {"db": {"url": f"jdbc:postgresql://127.0.0.1:{postgres}/postgres", "user": "dq", "password": PASSWORD}}
    table = Merged(apache, tmp_path, {"jdbc": {"conn_id": "db", "table": "kept"}}, None, login)
    assert table.merge("mon", "1,2,4,U 2,2,6,U 3,,6,D 4,1,1,I").rows_replaced == 2
    assert psql('SELECT "Id", qty::int, note FROM kept ORDER BY 1') == ["1|1|old", "2|2|old", "4|1|new"]
