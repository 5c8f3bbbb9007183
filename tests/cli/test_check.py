import json
import os
import re
import subprocess

import pytest

from tests.helpers import BIN, ids, write_rows

SUITE = """
name: orders
source: {path: in.parquet}
key: [id]
rules:
  - {kind: range, name: positive, column: qty, greater_than: 0, action: drop, filter: 'day = {{ day }}',
     halt_above: 50%}
"""


@pytest.fixture(autouse=True)
def orders(tmp_path):
    write_rows(tmp_path / "in.parquet", [(1, 5, "mon"), (2, 0, "mon"), (3, 0, "tue")])
    (tmp_path / "orders.yaml").write_text(SUITE)


@pytest.fixture
def command(cli):
    return lambda line, verb="check": cli(f"{verb} orders.yaml --engine sail {line}")


@pytest.fixture
def process(tmp_path):
    """The installed command, for what only a process has: its streams, its environment and its own JVM."""

    def run(line, engine="sail", **env):
        words = [BIN / "airflow-dq", "check", "orders.yaml", "--engine", engine, *line.split()]
        return subprocess.run(words, cwd=tmp_path, env=os.environ | env, capture_output=True, text=True)

    return run


def test_a_table_and_no_noise_from_spark(process, tmp_path):
    done = process("--var day=mon --target kept --quarantine dropped", "spark")
    assert done.returncode == 0
    assert [line for line in done.stderr.splitlines() if not line.endswith(" s)")] == []
    assert done.stdout.splitlines()[2].split() == ["positive", "range", "2", "1", "50%", "drop"]
    assert "Row id=2" in done.stdout
    assert (ids(tmp_path / "kept"), ids(tmp_path / "dropped")) == ([1, 3], [2])


def test_a_halt_exits_1_and_writes_nothing(process, tmp_path):
    done = process("--var day=tue --target kept --discard --json")
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (1, "halt")
    assert not (tmp_path / "kept").exists()


def test_a_terminal_that_lacks_a_letter(process, tmp_path):
    (tmp_path / "orders.yaml").write_text(SUITE.replace("positive", "größer"), encoding="utf-8")
    done = process("--var day=mon", PYTHONIOENCODING="ascii")
    assert (done.returncode, done.stderr.count("Traceback")) == (0, 0)
    assert r"gr\xf6\xdfer" in done.stdout


def test_batches(command, tmp_path):
    line = "--var day=mon --target kept --quarantine dropped"
    assert command(f"{line} --batch b").returncode == 0
    assert "exists already" in command(line).stderr
    assert command(f"{line} --mode append --batch b").returncode == 0
    assert command(f"{line} --mode append").returncode == 0
    assert (ids(tmp_path / "kept"), ids(tmp_path / "dropped")) == ([1, 3], [2])
    assert command(f"{line} --mode append --batch c").returncode == 0
    assert (ids(tmp_path / "kept"), ids(tmp_path / "dropped")) == ([1, 1, 3, 3], [2, 2])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "the variable 'day' was not given"),
        ("--var day=mon --source absent.csv", "absent.csv does not exist"),
        ("--var day=mon --target kept", "--quarantine and --discard"),
        ("--var day=mon --quarantine dropped", "Without --target"),
        ("--var day", "NAME=VALUE"),
    ],
)
def test_no_verdict_exits_2(command, line, cause):
    done = command(f"{line} --json")
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


def test_explain(command, tmp_path):
    (tmp_path / "orders.yaml").write_text(f"{SUITE}  - {{kind: unique, column: id, action: warn}}")
    shown = command("--var day=mon", verb="explain").stdout
    assert "SQL, suspect rows, positive: (CASE WHEN (day = 'mon') THEN" in shown
    assert "2. Find suspect keys for unique_id" in shown
    (tmp_path / "orders.yaml").write_text(SUITE.replace("source: {path: in.parquet}", ""))
    assert "Rules: 1. Scans: 1. Shuffles: 1." in command("--var day=mon", verb="explain").stdout


def test_explain_says_how_text_is_read(command, tmp_path):
    (tmp_path / "in.csv").write_text("qty,cap,day\n9,10,2026-03-01\n")
    rule = "{kind: expression, name: e, sql: 'qty <= cap AND year(day) > 2000', action: warn}"
    (tmp_path / "orders.yaml").write_text(f"name: s\nsource: {{path: in.csv, schema: cap INT}}\nrules: [{rule}]")
    shown = " ".join(command("", verb="explain").stdout.split())
    assert "qty as a number; cap as int, by the schema; day as a time" in shown


@pytest.mark.stack
def test_a_pattern_that_overflows_the_stack_is_named(process, tmp_path):
    (tmp_path / "in.csv").write_text("v\n" + "ab" * 50_000 + "\n")
    rule = "{kind: matches, name: pairs, column: v, pattern: '(ab|c)*', action: warn}"
    (tmp_path / "orders.yaml").write_text(f"name: s\nsource: {{path: in.csv}}\nrules: [{rule}]")
    done = process("", "spark")
    assert (done.returncode, "'pairs'" in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_history_and_a_page(command, cli, tmp_path):
    for day, rule_filter in enumerate(["absent", "mon", "mon"]):
        assert (
            command(f"--var day={rule_filter} --history h.db --at 2026-03-0{day + 1} --html run.html").returncode == 0
        )
    page = (tmp_path / "run.html").read_text()
    assert "Row id=2: qty is 0 or less" in page
    assert not re.search("<script|<link|src=|http", page)
    shown = cli("history orders.yaml --history h.db").stdout
    assert re.search(r"positive +██ +50%", shown)
    pruned = cli("history orders.yaml --history h.db --prune-before 2026-03-03")
    assert pruned.stdout == "Entries removed: 2\n"


def test_missing_java_says_how_to_install_it(process):
    done = process("--var day=mon", "spark", PATH="/nonexistent", JAVA_HOME="")
    assert done.returncode == 2
    assert "apt install" in done.stderr
