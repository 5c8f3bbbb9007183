import json

import pytest

from airflow_dq.history import History
from tests.helpers import POSITIVE, write_rows


def write_suites(folder):
    """One passes, one halts, and two reach no verdict: the one on the driver, and the other before it."""
    write_rows(folder / "good.parquet", [(1, 5, "mon")])
    write_rows(folder / "bad.parquet", [(1, 0, "mon")])
    (folder / "suites").mkdir()
    sources = {name: f"../{name}.parquet" for name in ("absent", "bad", "good")}
    for name, source in {**sources, "db": {"jdbc": {"conn_id": "nowhere", "table": "t"}}}.items():
        suite = {"name": name, "source": source, "rules": [POSITIVE | {"action": "halt", "owner": name}]}
        (folder / f"suites/{name}.json").write_text(json.dumps(suite))
    return folder / "suites"


@pytest.fixture
def check(cli, tmp_path):
    write_suites(tmp_path)
    return lambda line: cli(f"check --engine sail {line}")


def test_a_suite_without_a_verdict_does_not_stop_the_others(check, tmp_path):
    done = check("suites --history h.db --json")
    verdicts = {"absent": "error", "bad": "halt", "db": "error", "good": "pass"}
    assert (done.returncode, {one["suite"]: one["verdict"] for one in json.loads(done.stdout)}) == (2, verdicts)
    assert "absent.parquet does not exist" in done.stderr
    assert {entry.suite: entry.verdict for entry in History(tmp_path / "h.db")._store.entries(last=9)} == verdicts


def test_the_worst_verdict_is_the_exit_code(check):
    done = check("suites/good.json suites/bad.json")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "Suites: 2. pass: 1, halt: 1")
    assert "halt positive: qty is 0 or less" in done.stdout


def test_nothing_is_written_for_several(check):
    done = check("suites --target out")
    assert (done.returncode, "Several suites are only checked" in done.stderr) == (2, True)
