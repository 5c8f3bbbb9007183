"""The command's options for merges, partitions and tables. It runs in this process, on the tests' own sessions."""

import json
import shlex
from contextlib import nullcontext

import pytest
from typer.testing import CliRunner

from airflow_dq import SuiteError
from airflow_dq._cli.commands import app
from airflow_dq._launch import sessions
from tests import manual
from tests.helpers import ids, write_rows

PAGE = "daily-loads.md"


@pytest.fixture
def command(request, tmp_path, monkeypatch):
    def session(engine, conf):
        return nullcontext(request.getfixturevalue({"spark": "apache", "sail": "sail"}[engine]))

    def run(line):
        done = CliRunner().invoke(app, shlex.split(line.removeprefix("airflow-dq")), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done

    request.getfixturevalue("sail")  # before `session` is replaced
    if "apache" in request.fixturenames:
        request.getfixturevalue("apache")
    monkeypatch.setattr(sessions, "session", session)
    monkeypatch.chdir(tmp_path)
    manual.save_files(PAGE, tmp_path)
    (tmp_path / "sales.yaml").write_text("name: sales\nrules: [{kind: not_null, column: id, action: halt}]")
    return run


def test_the_manuals_examples(command, sail, tmp_path):
    for script, shown in zip(manual.blocks(PAGE, "sh"), manual.blocks(PAGE, "text"), strict=True):
        lines = script.replace("\\\n", "").splitlines()
        outputs = [command(x).output if x.startswith("airflow-dq") else manual.shell(x, tmp_path) for x in lines]
        printed = iter("".join(outputs).splitlines())
        assert all(line in printed for line in shown.splitlines()), "".join(outputs)
    orders = sail.read.format("delta").load(str(tmp_path / "orders")).collect()
    assert sorted((row.id, row.status) for row in orders) == [(1, "paid"), (3, "paid")]
    assert [ids(tmp_path / name) for name in ("events", "daily", "late")] == [list("123"), list("1234"), ["5"]]

    both = "--mode overwrite_partitions --partition day=mon --partition day=tue"
    done = command(f"check sales.yaml --source tue.csv --engine sail --target daily {both} --json")
    assert json.loads(done.stdout)["rows_replaced"] == 4
    assert "day=mon shrinks by more than half" in done.stderr
    for target in ("", "--target events"):
        shown = command(f"explain events.yaml --source mon.csv --engine sail {target}").stdout
        assert ("Find suspect keys for is_new" in shown, "Pass --target" in shown) == (True, not target)
    command("lint events.yaml")


def test_catalog_tables(apache, command, tmp_path):
    apache.read.parquet(str(write_rows(tmp_path / "in.parquet", [(1, 5, "mon"), (2, 5, "tue")]))).write.saveAsTable(
        "cli_in"
    )
    tables = "--target-table cli_out --quarantine-table cli_bad"
    command(f"check one_day.yaml --var day=mon --table cli_in {tables} --mode append")
    assert json.loads(command("quarantine --table cli_bad --json").stdout)[0]["rows"] == 1
    command(f"replay one_day.yaml --var day=tue {tables} --work-dir work")
    apache.catalog.refreshTable("cli_out")
    assert sorted(row.id for row in apache.table("cli_out").collect()) == [1, 2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("check sales.yaml --target t --mode merge", "the suite has none"),
        ("check sales.yaml --target t --mode append --merge-order at", "--merge-order works only with mode merge"),
        ("check sales.yaml --target t --partition day=mon", "--partition works only with mode overwrite_partitions"),
        ("check sales.yaml --target t --mode overwrite_partitions --partition day=", "neither may be empty"),
        ("check sales.yaml --delete-when gone", "Without --target"),
        ("check sales.yaml --target t --target-table t", "and not both"),
        ("check events.yaml --source in.csv", "is the gate's target"),
        ("replay sales.yaml --quarantine q", "The target is missing"),
        ("replay changes.yaml --quarantine q --target t --delete-when 'op ='", "--delete-when: it ends with ="),
    ],
)
def test_mistakes_are_found_before_spark_starts(command, monkeypatch, line, message):
    monkeypatch.setattr(sessions, "session", None)
    with pytest.raises(SuiteError, match=message):
        command(line)
