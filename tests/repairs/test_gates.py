"""Repaired rows on their way through gates, quarantines, replays and reruns."""

import json
import shutil
from decimal import Decimal

import pytest
from pyarrow import parquet

from tests import manual
from tests.helpers import rows_in

KNOWN = {"kind": "in_set", "name": "known", "column": "status", "values": ["ok", "late"], "action": "drop"}
PRICED = {"kind": "not_null", "name": "priced", "column": "amount", "action": "drop"}
TRIMMED = "lower(trim(status))"
MAPPED = "replace(lower(trim(status)), 'delayed', 'late')"


class Gate:
    quarantine = "bad"

    def __init__(self, cli, folder, engine):
        self.cli, self.folder, self.engine = cli, folder, engine

    def state(self, repairs, *rules, **keys):
        suite = {"name": "orders", "source": "in.csv", "key": ["id"], "repairs": repairs, "rules": rules, **keys}
        (self.folder / "suite.json").write_text(json.dumps(suite))

    def deliver(self, *lines, header="id,status,amount", file="in.csv"):
        (self.folder / file).write_text("\n".join([header, *lines, ""]))

    def run(self, command, more="", code=0):
        done = self.cli(
            f"{command} suite.json --target out --quarantine {self.quarantine} --engine {self.engine} {more}"
        )
        assert done.returncode == code, done.stdout + done.stderr
        return " ".join((done.stdout + done.stderr).split())

    def rows(self, folder, columns="id status amount"):
        if (self.folder / folder / "_delta_log").exists():
            found = self.spark.read.format("delta").load(str(self.folder / folder)).collect()
        else:
            found = rows_in(self.folder / folder)
        return sorted(tuple(row[name] for name in columns.split()) for row in found)


@pytest.fixture
def gate(cli, tmp_path, sail):
    gate = Gate(cli, tmp_path, "sail")
    gate.spark = sail
    return gate


def test_repair_quarantine_change_the_repair_replay_and_rerun(apache, cli, tmp_path):
    gate = Gate(cli, tmp_path, "spark")
    amount = {"amount": "try_cast(amount AS DECIMAL(10,2)) * 100"}  # which must never be applied twice
    gate.deliver("1, OK ,1.5", "2,ok,2", "3,Delayed ,3", "4,LATE,n/a")
    gate.state({"status": TRIMMED, **amount}, KNOWN, PRICED)
    said = gate.run("check", "--mode append")
    assert "repair of amount: It changes 4 of 4 rows (100%). A cast failed and gave NULL in 1 row" in said
    assert "Row id='4': a cast failed (amount='n/a')" in said
    assert gate.rows("out") == [("1", "ok", Decimal(150)), ("2", "ok", Decimal(200))]
    assert gate.rows("bad") == [("3", "Delayed ", "3"), ("4", "LATE", "n/a")]

    gate.state({"status": MAPPED, **amount}, KNOWN, PRICED)
    for command, more in [("replay", ""), ("check", "--mode append")]:
        gate.run(command, more)
        assert gate.rows("out") == [("1", "ok", Decimal(150)), ("2", "ok", Decimal(200)), ("3", "late", Decimal(300))]
        assert gate.rows("bad") == [("4", "LATE", "n/a")]
    assert not list(tmp_path.rglob(".dq-staging-*"))


@pytest.mark.parametrize(
    "how",
    [
        "--mode overwrite",
        "--mode overwrite_partitions --partition-by status",
        pytest.param("--mode append --target-format delta", marks=pytest.mark.stack),
        "--mode merge --target-format delta",
        pytest.param("--mode merge --target-format delta --merge-order amount", marks=pytest.mark.stack),
    ],
)
def test_a_rerun_with_another_repair_changes_the_published_values(gate, how):
    gate.deliver(" 1, OK ,1", "2,Delayed,2", "3,lost,3")
    gate.state({"id": "trim(id)", "status": TRIMMED}, KNOWN)
    gate.run("check", how)
    gate.state({"id": "trim(id)", "status": MAPPED}, KNOWN)
    gate.run("replay")
    assert gate.rows("out", "id status") == [("1", "ok"), ("2", "late")]
    gate.state({"id": "trim(id)", "status": MAPPED, "amount": "amount * 10"}, KNOWN)
    gate.run("check", how)
    assert (gate.rows("out"), gate.rows("bad")) == ([("1", "ok", "10"), ("2", "late", "20")], [("3", "lost", "3")])


@pytest.mark.stack
def test_a_file_that_has_grown_is_the_same_batch_whatever_its_repairs_were(gate):
    lines = ["1, OK ,1", "1, OK ,1", "2,lost,2"]
    for number, repairs in enumerate([{}, {"amount": "amount * 10"}, {"amount": "amount * 100"}, {}], start=3):
        gate.deliver(*(lines := [*lines, f"{number},ok,{number}"]))
        gate.state(repairs, KNOWN | {"values": ["ok", " OK "]})
        gate.run("check", "--mode append")
        assert len(gate.rows("out")) == len(lines) - 1
    assert gate.rows("bad") == [("2", "lost", "2")]


@pytest.mark.stack
def test_a_changed_repair_makes_no_loaded_row_new(gate):
    source = {"path": "in.csv", "incremental": "id"}
    gate.deliver("1, OK ,1")
    gate.state({"status": TRIMMED}, KNOWN)
    gate.run("check", "--mode append")
    gate.deliver("1, OK ,1", "2,Ok,2")
    gate.state({"status": TRIMMED, "amount": "amount * 10"}, KNOWN, source=source)
    gate.run("check", "--mode append")
    gate.deliver("1, OK ,1", "2,Ok,2", "3,Delayed,3")
    gate.state({"status": MAPPED, "amount": "amount * 100"}, KNOWN, source=source)
    gate.run("check", "--mode append")
    assert gate.rows("out") == [("1", "ok", "1"), ("2", "ok", "20"), ("3", "late", "300")]


def test_a_mark_that_is_repaired_into_an_earlier_partition_removes_no_rows(gate):
    gate.state({"day": "substr(day, 1, 10)"}, source={"path": "in.csv", "incremental": "day"})
    for lines in (["1,2026-03-01 10:00"], ["1,2026-03-01 10:00", "2,2026-03-01 11:00"]):
        gate.deliver(*lines, header="id,day")
        gate.run("check", "--mode overwrite_partitions --partition-by day")
    assert gate.rows("out", "id day") == [("1", "2026-03-01"), ("2", "2026-03-01")]


def test_the_target_and_a_replay_compare_repaired_keys(gate):
    new = {"kind": "not_exists_in", "name": "new", "column": "id", "reference": "target", "action": "drop"}
    repairs = {"id": "try_cast(replace(id, '#', '') AS INT) + 100"}
    gate.state(repairs, new)
    for batch, lines in (("a", ["#1,ok,1"]), ("b", ["1#,ok,2", "#2,ok,3"])):
        gate.deliver(*lines)
        gate.run("check", f"--mode append --batch {batch}")
    gate.state(repairs, {"kind": "unique", "columns": ["id"], "action": "drop"})
    assert "0 rows moved" in gate.run("replay")
    assert (gate.rows("out"), gate.rows("bad")) == ([(101, "ok", "1"), (102, "ok", "3")], [("1#", "ok", "2")])


def test_a_replay_tells_of_failed_casts_and_names_a_strict_one(gate):
    gate.deliver("1,ok,1", "2,delayed,secret")
    gate.state({"amount": "try_cast(amount AS INT)"}, KNOWN)
    gate.run("check", "--mode append")
    gate.state({"status": MAPPED, "amount": "CAST(amount AS INT)"}, KNOWN)
    said = gate.run("replay", "--conf spark.sql.ansi.enabled=true", code=2)
    assert "repair of 'amount': it failed on some row" in said and "secret" not in said
    gate.state({"status": MAPPED, "amount": "try_cast(amount AS INT)"}, KNOWN)
    assert "in 1 row that moved, a cast in the repair of amount failed" in gate.run("replay")
    assert gate.rows("out") == [("1", "ok", 1), ("2", "late", None)]


@pytest.mark.stack
def test_a_correction_by_hand_is_safe_once_the_source_has_it(gate):
    gate.deliver("1,ok,1", "2,lost,2")
    gate.state({"status": TRIMMED, "amount": "amount * 10"}, KNOWN)
    gate.run("check", "--mode append --batch b")
    (file,) = (gate.folder / "bad").glob("*.parquet")
    rows = parquet.read_table(file)
    parquet.write_table(rows.set_column(1, "status", [["LATE"]]), file)
    gate.run("replay")
    assert "someone changed 1 row" in gate.run("check", "--mode append --batch b", code=2)
    gate.deliver("1,ok,1", "2,LATE,2")
    gate.run("check", "--mode append --batch b")
    assert (gate.rows("out"), gate.rows("bad")) == ([("1", "ok", "10"), ("2", "late", "20")], [])


def test_a_repair_keeps_to_the_files_format_and_schema(gate):
    gate.deliver("1;n/a;1,5;007", "2;5;-0,25;8", header="id;qty;amount;zip")
    source = {"path": "in.csv", "schema": "qty INT, zip INT", "options": {"sep": ";", "decimal": ","}}
    repairs = {"qty": "nullif(qty, 'n/a')", "amount": "abs(amount)", "zip": "CAST(lpad(zip, 5, '0') AS STRING)"}
    gate.state(repairs, {"kind": "range", "column": "amount", "min": 0, "action": "halt"}, source=source)
    gate.run("check")
    assert gate.rows("out", "id qty amount zip") == [("1", None, "1,5", "00007"), ("2", 5, "0,25", "00008")]


def test_a_computed_column_that_hides_one_of_the_source_is_warned_of(gate):
    gate.deliver("1, OK ,1")
    gate.state({}, KNOWN, computed={"status": TRIMMED})
    said = gate.run("check")
    assert "The computed column 'status' hides" in said and "move it from computed to repairs" in said
    assert gate.rows("out") == [("1", " OK ", "1")]


def test_rows_shows_what_the_source_has_and_explain_the_repairs(gate):
    gate.deliver("1, OK ,1", "2, Lost ,2")
    gate.state({"status": TRIMMED}, KNOWN)
    assert gate.cli("rows suite.json --rule known --output bad.parquet --engine sail").returncode == 0
    assert gate.rows("bad.parquet") == [("2", " Lost ", "2")]
    assert f"SQL, repair of 'status': {TRIMMED}" in gate.cli("explain suite.json --engine sail").stdout


def test_a_replay_repairs_rows_that_lack_a_column(gate):
    """A quarantine in JSON forgets a column that is always NULL, and the other is younger than the row."""
    gate.quarantine = "bad.json"
    gate.deliver("1,ok,1", "2,delayed,")
    gate.state({}, KNOWN)
    gate.run("check", "--mode append")
    gate.deliver("3,ok,3,x", header="id,status,amount,note")
    gate.run("check", "--mode append --batch later")
    gate.state({"status": MAPPED, "amount": "coalesce(amount, 0)", "nota": "trim(nota)"}, KNOWN)
    assert "no column 'nota'" in gate.run("replay", code=2)
    gate.state({"status": MAPPED, "amount": "coalesce(amount, 0)", "note": "trim(note)"}, KNOWN)
    gate.run("replay")
    assert gate.rows("out") == [("1", "ok", "1"), ("2", "late", "0"), ("3", "ok", "3")]


def test_the_manuals_example(tmp_path):
    manual.save_files("repairs.md", tmp_path)
    first, second = manual.blocks("repairs.md", "sh")
    printed = manual.shell(first, tmp_path)
    for line in manual.blocks("repairs.md", "text")[0].splitlines():
        assert line.strip() in printed
    assert "1 row moved" in manual.shell(second, tmp_path)
    published = sorted((row["id"], row["status"], row["amount"]) for row in rows_in(tmp_path / "orders"))
    assert published == [("1", "ok", Decimal("9.5")), ("2", "late", Decimal(4))]


def test_a_replay_gives_no_row_the_variable_of_another_run(gate):
    gate.state({"amount": "coalesce(amount, {{ price }})", "status": TRIMMED}, KNOWN)
    for batch, price in [(1, 10), (2, 20)]:
        gate.deliver(f"{batch},Delayed,", f"{batch}0,ok,1")
        gate.run("check", f"--mode append --batch b{batch} --var price={price}")
    gate.state({"amount": "coalesce(amount, {{ price }})", "status": MAPPED}, KNOWN)
    assert "a repair needs the 'price' of their own run" in gate.run("replay", "--var price=20")
    assert gate.rows("bad", "id") == [("1",)]
    gate.run("replay", "--batch b1 --var price=10")
    assert gate.rows("out", "id amount") == [("1", "10"), ("10", "1"), ("2", "20"), ("20", "1")]


def test_a_replay_takes_a_variables_new_default(gate):
    gate.deliver("1,ok,1", "2,delayed,1")
    repairs = {"status": "replace(status, {{ old }}, 'late')"}
    gate.state(repairs, KNOWN, variables={"old": "slow"})
    gate.run("check")
    gate.state(repairs, KNOWN, variables={"old": "delayed"})
    gate.run("replay")
    assert gate.rows("out", "status") == [("late",), ("ok",)]


def test_a_replay_repairs_with_each_batchs_own_clock(gate):
    repairs = {"amount": "coalesce(amount, CAST(current_date() AS STRING))"}
    gate.state(repairs, KNOWN)
    for day in (1, 2):
        gate.deliver(f"{day},Delayed,", f"{day}0,ok,1")
        gate.run("check", f"--mode append --batch b{day} --at 2026-03-0{day}")
    gate.state({**repairs, "status": MAPPED}, KNOWN)
    gate.run("replay")
    assert gate.rows("out", "id amount") == [("1", "2026-03-01"), ("10", "1"), ("2", "2026-03-02"), ("20", "1")]


def test_a_merge_gets_no_key_in_two_spellings(gate):
    def merge(batch, *lines, code=0):
        gate.deliver(*lines)
        return gate.run("check", f"--mode merge --target-format delta --batch {batch}", code)

    gate.state({}, KNOWN)
    merge("mon", "A,ok,1", "b,ok,1")
    gate.state({"id": "lower(id)"}, KNOWN)
    merge("tue", "b,ok,2", "C,ok,2")
    assert "has the key of 1 row as it was before" in merge("wed", "A,ok,3", code=2)
    assert gate.rows("out", "id amount") == [("A", "1"), ("b", "2"), ("c", "2")]
    gate.state({}, KNOWN)
    assert "has the key of 1 row as it was before" in merge("wed", "C,ok,3", code=2)


def test_a_key_that_is_only_cast_or_was_always_repaired_is_merged(gate, tmp_path):
    for first, then, rows in [({}, "CAST(id AS INT)", 3), ({"id": "CAST(id AS INT) + 1"}, "CAST(id AS INT) + 1", 3)]:
        for batch, repairs, lines in [
            ("mon", first, ["1,ok,1", "2,ok,1"]),
            ("tue", {"id": then}, ["2,ok,2", "3,ok,2"]),
        ]:
            gate.state(repairs, KNOWN)
            gate.deliver(*lines)
            gate.run("check", f"--mode merge --target-format delta --batch {batch}")
        assert len(gate.rows("out")) == rows
        shutil.rmtree(tmp_path / "out")


def test_a_second_suite_may_repair_its_keys_to_keep_them_apart(gate):
    gate.deliver("1,ok,1")
    for name, repairs in [("us", {}), *[("eu", {"id": "concat('eu-', id)"})] * 2]:
        gate.state(repairs, KNOWN, name=name)
        gate.run("check", f"--mode merge --target-format delta --batch {name}")
    assert gate.rows("out", "id") == [("1",), ("eu-1",)]


@pytest.mark.stack
def test_a_repaired_key_is_not_let_past_the_rules_on_the_target(apache, cli, tmp_path):
    gate = Gate(cli, tmp_path, "spark")
    rules = [{"kind": "unique", "column": "id", "action": "drop"}]
    rules += [{"kind": "not_exists_in", "column": "id", "reference": "target", "action": "drop"}]
    gate.state({}, *rules)
    gate.deliver("a,ok,1", "b,ok,1", "b,ok,1")
    gate.run("check", "--mode append --batch mon")
    gate.state({"id": "upper(id)"}, *rules)
    assert "as it was before" in gate.run("replay", code=2)
    gate.deliver("a,ok,2", file="tue.csv")
    assert "as it was before" in gate.run("check", "--mode append --batch tue --source tue.csv", code=2)
    gate.run("check", "--mode append --batch mon")
    assert "as it was before" not in gate.run("replay", "--dry-run")
    gate.run("check", "--mode append --batch tue --source tue.csv")
    gate.run("replay")
    assert (gate.rows("out", "id"), gate.rows("bad", "id")) == ([("A",), ("B",)], [("a",), ("b",)])
