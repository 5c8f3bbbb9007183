"""rows, waive and history --json, as a person uses them after a halt."""

import json

import pandas
import pytest
from typer.testing import CliRunner

from airflow_dq import SuiteError
from airflow_dq._cli.commands import app
from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import RowsJob
from tests import manual
from tests.helpers import POSITIVE, check_job, ids, run, write_rows

SUITE = """
name: orders
source: {path: in.parquet}
rules:
  - {kind: range, name: positive, column: qty, greater_than: 0, action: drop, halt_above: 10%, owner: sales}
  - {kind: unique, name: once, column: id, action: warn}
  - {kind: row_count, name: enough, min: 1, action: halt, dimension: freshness}
"""
BAD = list(range(0, 100, 5))


@pytest.fixture
def dq(tmp_path, monkeypatch):
    write_rows(tmp_path / "in.parquet", [(n, n % 5, "tue" if n % 5 else "mon") for n in range(100)])
    (tmp_path / "orders.yaml").write_text(SUITE)
    monkeypatch.chdir(tmp_path)

    def command(line, *more):
        words = [*line.split(), *more, *["--engine", "sail"] * line.startswith(("check", "rows", "replay"))]
        return CliRunner().invoke(app, words, catch_exceptions=False)

    return command


def test_rows_writes_all_bad_rows_and_prints_their_segments(dq, tmp_path):
    assert dq("rows orders.yaml --rule positive --output bad.csv").stdout.splitlines() == [
        "positive: qty is 0 or less in 20 of 100 rows (20%)",
        "    100% of them have day = mon, which is 20% of the rows",
        f"20 rows written to {tmp_path}/bad.csv",
    ]
    assert sorted(pandas.read_csv("bad.csv").itertuples(index=False)) == [(n, 0, "mon") for n in BAD]
    assert "Nothing was written" in dq("rows orders.yaml --rule once --output none.csv").stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad.csv", "in.parquet", "orders.yaml"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--rule positiv --output a", "Did you mean 'positive'"),
        ("--rule enough --output a", "judges the whole table"),
        ("--rule positive --output in.parquet", "exists already"),
        ("--rule positive --output a.xlsx", "ends in .csv"),
        ("--rule positive --output a.csv.gz", "ends in .csv"),
    ],
)
def test_rows_names_what_is_wrong(dq, line, cause):
    with pytest.raises((SuiteError, JobError), match=cause):
        dq(f"rows orders.yaml {line}")


READERS = {
    "bad.csv": pandas.read_csv,
    "bad.jsonl": lambda path: pandas.read_json(path, lines=True),
    "bad.parquet": pandas.read_parquet,
    "folder": pandas.read_parquet,
}


@pytest.mark.parametrize("name", READERS)
def test_many_rows_from_many_files_arrive_in_one_output(spark, tmp_path, name):
    for part in range(3):
        numbers = range(part * 20_000, (part + 1) * 20_000)
        rows = {"id": numbers, "qty": [n % 2 for n in numbers], "tags": [["a,b"]] * len(numbers)}
        (tmp_path / "in").mkdir(exist_ok=True)
        pandas.DataFrame(rows).to_parquet(tmp_path / f"in/{part}.parquet")
    run(spark, RowsJob(check_job(tmp_path / "in", POSITIVE, with_fingerprints=False), str(tmp_path / name)))
    written = READERS[name](tmp_path / name)
    assert (len(written), list(written)) == (30_000, ["id", "qty", "tags"])
    assert set(written["id"]) ^ set(range(0, 60_000, 2)) == set()
    assert (tmp_path / name).is_file() == (name != "folder")


def check(dq, day):
    done = dq(f"check orders.yaml --history h.db --at {day} --json --target out --mode overwrite --quarantine bad")
    return done.exit_code, json.loads(done.stdout)


def test_a_waiver_lifts_its_halt_and_older_ones_on_request_until_it_is_ended(dq, cli, tmp_path):
    assert [check(dq, day)[0] for day in ("2026-03-02", "2026-03-01")] == [1, 1]
    waive = "waive orders positive --until 2999-03-03 --history h.db --user kim --reason"
    said = dq(waive, "A known 'fault'")
    assert "in checks dated 2026-03-02 00:00 UTC or later" in said.stdout
    assert "add --since 2026-03-01T00:00:00Z" in said.stderr
    code, report = check(dq, "2026-03-02")
    waiver = report["rules"][0].pop("waiver")
    assert (code, report["verdict"], report["rules"][0]["violations"], ids(tmp_path / "bad")) == (0, "drop", 20, BAD)
    assert (waiver["user"], waiver["until"], waiver["reason"]) == (
        "kim",
        "2999-03-03T00:00:00+00:00",
        "A known 'fault'",
    )
    older = "check orders.yaml --history h.db --at 2026-03-01"  # on Apache Spark
    assert cli(older).returncode == 1
    dq(waive, "r", "--since", "2026-03-01T00:00:00Z")
    assert cli(older).returncode == 0
    dq("waive orders positive --end --history h.db --user lee")
    assert check(dq, "2026-03-02")[0] == 1
    shown = dq("history orders --history h.db").stdout
    assert "kim waived positive until 2999-03-03 00:00 UTC, for checks since 2026-03-02" in shown
    assert "lee ended the waiver of positive" in shown


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("order positive --until 1d --reason r", "Did you mean 'orders'"),
        ("orders positiv --until 1d --reason r", "Did you mean 'positive'"),
        ("orders.yaml positiv --until 1d --reason r", "Did you mean 'positive'"),
        ("orders positive --until soon --reason r", "--until: 'soon' is no time"),
        ("orders positive --until 2020-01-01 --reason r", "is past"),
        ("orders positive --until 1d --since 2999-01-01 --reason r", "not before the waiver's end"),
        ("orders positive --until 1d", "needs --reason"),
        ("orders positive --until 1d --reason=", "reason is empty"),
        ("orders positive --end", "has no waiver"),
    ],
)
def test_a_waiver_that_would_do_nothing_is_refused(dq, line, cause):
    with pytest.raises(JobError):
        dq("check orders.yaml --history h.db --source absent.csv")
    with pytest.raises(SuiteError, match=cause):
        dq(f"waive {line} --history h.db")


def test_history_as_json_has_errors_too(dq, tmp_path):
    check(dq, "2026-03-01")
    pandas.read_parquet("in.parquet").rename(columns={"qty": "quantity"}).to_parquet("in.parquet")
    with pytest.raises(SuiteError):
        check(dq, "2026-03-02")
    results = json.loads(dq("history --history h.db --json").stdout)
    shared = {"suite": "orders", "dataset": "orders", "rule": "positive", "kind": "range", "dimension": "validity"}
    shared |= {"owner": "sales", "incident": False}
    assert [result for result in results if result["rule"] == "positive"] == [
        shared | {"checked_for": "2026-03-01T00:00:00+00:00", "evaluated": 100, "violations": 20, "outcome": "halt"},
        shared
        | {"checked_for": "2026-03-02T00:00:00+00:00", "evaluated": None, "violations": None, "outcome": "error"},
    ]
    assert {result["rule"]: result["dimension"] for result in results}["enough"] == "freshness"
    assert "has no column 'qty'" in dq("history --history h.db").stdout


def test_the_history_follows_the_quarantine_through_reruns_and_a_replay(dq, tmp_path):
    from airflow_dq.history import History, _quarantines

    def size():
        sizes = _quarantines.sizes(History("h.db")._store, "orders", "orders", [None])
        return [(one.rows, one.rules) for one in sizes.values()]

    (tmp_path / "orders.yaml").write_text(SUITE.replace("10%", "50%"))
    for batch, day in (("a", 1), ("b", 2), ("a", 3)):
        writing = f"--target out --mode append --quarantine bad --batch {batch}"
        dq(f"check orders.yaml --history h.db {writing} --at 2026-03-0{day}")
    assert size() == [(40, {"positive": 40})]
    (tmp_path / "orders.yaml").write_text(SUITE.replace("greater_than: 0", "greater_than: 0, filter: id < 10"))
    dq("replay orders.yaml --quarantine bad --target out --batch b --history h.db")
    assert size() == [(22, {"positive": 22})]
    assert len(ids(tmp_path / "bad")) == 22


def test_the_manuals_query(dq):
    import sqlite3

    check(dq, "2026-03-01")
    (query,) = manual.blocks("monitoring.md", "sql")
    assert sqlite3.connect("h.db").execute(query).fetchall() == [("sales", "validity", 1)]
