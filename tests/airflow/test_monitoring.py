"""History, notifiers and assets in real DAG runs."""

from datetime import timedelta

from tests.helpers import write_rows
from tests.history.test_store import FILLED, START, usual

SUITE = {"name": "test", "rules": [FILLED]}
GATE = """
from airflow.sdk import BaseNotifier

class ToFile(BaseNotifier):
    template_fields = ("text",)
    text = "{{ dq_summary }}"
    def notify(self, context):
        open(f"{HERE}/{context['dq_event']}.txt", "w").write(self.text)

def broken(context):
    raise OSError("no route")

told = ToFile()
quality_gate("g", suite=SUITE, source=f"{HERE}/in.csv", target=Asset(f"file://{HERE}/out"), mode="append",
             engine="sail", notifiers={"warn": told, "drop": told, "halt": [broken, told], "incident": told})
"""


def asset_events(folder):
    from airflow.models.asset import AssetEvent
    from airflow.utils.session import create_session

    with create_session() as session:
        return [event.extra for event in session.query(AssetEvent) if str(folder) in event.uri]


def run_with_an_incident(airflow, folder, **keys):
    usual(airflow.history._store.url)
    (folder / "in.csv").write_text("id,v\n" + "1,\n" * 300 + "1,1\n" * 700)
    return airflow.run(GATE, START + timedelta(10), SUITE=SUITE | keys, HERE=folder)


def test_an_incident_warns_notifies_and_is_published(airflow, tmp_path):
    run = run_with_an_incident(airflow, tmp_path)
    assert {"g.warn", "g.publish"} <= run.ran()
    assert sorted(file.stem for file in tmp_path.glob("*.txt")) == ["incident", "warn"]
    heading, line = (tmp_path / "incident.txt").read_text().splitlines()
    assert heading.startswith("Data quality incident in suite test")
    assert line == "- filled: A violation rate of 30% is far above the usual 0.1% (owner: sales)"
    (extra,) = asset_events(tmp_path)
    assert (extra["rows_kept"], extra["anomaly_counts"]) == (1000, {"filled": 300})
    (entry,) = airflow.history._store.entries(last=1)
    assert (entry.at, entry.target, entry.awaits_publish) == (START + timedelta(10), str(tmp_path / "out"), False)


def test_an_incident_halts_whatever_its_notifiers_do(airflow, tmp_path):
    run = run_with_an_incident(airflow, tmp_path, on_incident="halt")
    assert (run.state, run.states["g.halt"]) == ("failed", "failed")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["halt.txt", "in.csv", "incident.txt"]
    assert asset_events(tmp_path) == []


def test_a_target_that_stays_as_it_was_has_no_asset_event(airflow, tmp_path):
    write_rows(tmp_path / "out/part-0.parquet", [(1, 1, "a")])
    body = 'quality_gate("g", suite=SUITE, source=SOURCE, target=Asset(TARGET), mode="overwrite", engine="sail")'
    run = airflow.run(body, SUITE=IDS, SOURCE=write_rows(tmp_path / "in.parquet", []), TARGET=f"file://{tmp_path}/out")
    assert (run.returned("g.publish")["target_written"], asset_events(tmp_path)) == (False, [])


CHECK = "SparkCheckOperator(task_id='check', suite=SUITE, source=SOURCE, engine='sail', dataset='{{ 1 + 1 }}')"
IDS = {"name": "ids", "rules": [{"kind": "not_null", "column": "id", "action": "warn"}]}


def test_a_rerun_replaces_its_entry_and_a_poke_leaves_none(airflow, tmp_path):
    body = f"QualitySensor(task_id='wait', suite=SUITE, source=SOURCE, engine='sail') >> {CHECK}"
    dag = airflow.load(airflow.write(body, SUITE=IDS, SOURCE=write_rows(tmp_path / "in.parquet", [(1, 1, "a")])))
    for _ in range(2):
        assert airflow.test(dag, logical_date=START).state == "success"
    assert [(entry.task_id, entry.dataset) for entry in airflow.history._store.entries(last=9)] == [("check", "2")]


def test_an_unreachable_history_fails_the_check(airflow, postgres, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DQ__HISTORY_CONN_ID", "past")
    monkeypatch.setenv("AIRFLOW_CONN_PAST", f"postgres://dq:wr0ng@127.0.0.1:{postgres}/postgres")
    run = airflow.run(CHECK, SUITE=IDS, SOURCE="in")
    assert run.states["check"] == "failed"
    assert "password authentication failed" in run.log
    assert "wr0ng" not in run.log


def test_the_history_sensor_wants_a_new_enough_verdict_of_its_choice(airflow):
    usual(airflow.history._store.url, [0])
    body = """
    def wait(name, **wanted):
        SuitePassedSensor(task_id=name, suite="test", deferrable=False, timeout=0, **wanted)
    wait("passed")
    wait("too_old", since="2026-01-02")
    wait("other_dataset", dataset="other")
    wait("other_verdict", verdicts=["warn"])
    """
    run = airflow.run(body, START)
    assert (run.ran(), run.returned("passed")["rows"]) == ({"passed"}, 1000)


def test_a_source_that_moves_up_a_mapped_list_has_one_entry(airflow, tmp_path):
    first, second = (write_rows(tmp_path / f"{name}.parquet", [(1, 5, "mon")]) for name in "ab")
    body = """
    import glob
    sources = task(lambda: sorted(glob.glob(f"{HERE}/*.parquet")), task_id="list")()
    SparkCheckOperator.partial(task_id="check", suite=SUITE, **ENGINE).expand(source=sources)
    """
    rules = {"name": "s", "rules": [{"kind": "not_null", "column": "id", "action": "halt"}]}
    dag = airflow.load(airflow.write(body, SUITE=rules, HERE=tmp_path))
    for listed in ([first, second], [second]):
        airflow.test(dag, logical_date=START)
        # Airflow runs mapped tasks in no fixed order.
        assert sorted(entry.source for entry in airflow.history._store.entries(last=9)) == list(map(str, listed))
        first.unlink(missing_ok=True)
