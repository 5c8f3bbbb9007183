"""The tests' own ways to run the command without a process."""

import json

import pytest

from airflow_dq._cli import running
from tests import manual
from tests.helpers import POSITIVE, write_rows


@pytest.fixture(autouse=True)
def orders(tmp_path):
    write_rows(tmp_path / "in.parquet", [(1, 5, "mon"), (2, 0, "mon")])
    suite = {"name": "s", "source": "in.parquet", "rules": [POSITIVE | {"action": "halt"}]}
    (tmp_path / "s.json").write_text(json.dumps(suite))


def test_the_command_borrows_the_tests_session_and_leaves_it_as_it_was(spark, cli, monkeypatch):
    zone, seen, run = "spark.sql.session.timeZone", [], running.run
    monkeypatch.setattr(
        running, "run", lambda env, *more: seen.append((env.spark, env.spark.conf.get(zone))) or run(env, *more)
    )
    done = cli(f"check s.json --json --conf {zone}=Asia/Tokyo")
    assert (done.returncode, json.loads(done.stdout)["verdict"], seen) == (1, "halt", [(spark, "Asia/Tokyo")])
    assert (spark.conf.get(zone), spark.range(2).count()) == ("UTC", 2)


def test_a_setting_that_needs_a_new_jvm_is_not_ignored(apache, cli):
    with pytest.raises(pytest.fail.Exception, match=r"spark\.driver\.memory"):
        cli("check s.json --conf spark.driver.memory=1g")


def test_a_script_gets_the_commands_output_and_exit_code(tmp_path):
    script = "mkdir 'a b'; cd 'a b'; airflow-dq check ../s.json --engine sail --json > report || echo $?"
    assert manual.shell(script, tmp_path) == "1\n"
    assert json.loads((tmp_path / "a b/report").read_text())["verdict"] == "halt"
    with pytest.raises(AssertionError, match=r"absent\.yaml"):
        manual.shell("airflow-dq check absent.yaml --engine sail; echo went on", tmp_path)
