"""Assets as locations, names that are no paths, and the events of outlets."""

from types import SimpleNamespace

import pytest

from airflow_dq import Suite, SuiteError, expectations
from airflow_dq._suite import destination
from tests.helpers import ids, write_rows

POSITIVE = {"kind": "range", "name": "positive", "column": "qty", "min": 1, "action": "drop"}
SUITE = {"name": "s", "rules": [POSITIVE]}


@pytest.fixture
def ways(airflow, tmp_path):
    """Each argument that takes a location, as a function of it."""
    airflow.load(airflow.write("pass"))  # so that Airflow sets up its logging as for the other tests
    from airflow.sdk import DAG

    from airflow_dq import operators, quality_gate, sensors

    def gate(folder=tmp_path, **given):
        dag = DAG("d")
        dag.fileloc = f"{folder}/dag.py"
        places = {"source": "/in", "target": "/out", "quarantine": "/bad"}
        return quality_gate(suite=SUITE, mode="append", dag=dag, **places | given)

    def replay(**given):
        return operators.ReplayOperator(task_id="r", suite=SUITE, **{"target": "/out", "quarantine": "/bad"} | given)

    writing = [
        lambda place: gate(target=place),
        lambda place: gate(quarantine={"path": place}),
        lambda place: replay(target=place),
        lambda place: replay(quarantine=place),
    ]
    others = [
        lambda place: gate(source=place),
        lambda place: gate(references={"r": place}),
        lambda place: gate(work_dir=place),
        lambda place: replay(source=place),
        lambda place: sensors.FreshnessSensor(task_id="f", source=place, column="t", max_age="1h"),
        lambda place: operators.DeltaConstraintsOperator(task_id="c", suite=SUITE, table=place),
        lambda place: operators.SparkMonitorOperator(task_id="m", suites=[SUITE | {"source": place}]),
        lambda place: Suite(**SUITE, references={"r": place}),
        lambda place: expectations(quarantine=place),
    ]
    return SimpleNamespace(gate=gate, writing=writing, all=writing + others)


def test_an_asset_without_a_path_is_refused_when_the_dag_is_parsed(ways):
    from airflow.sdk import Asset, AssetAlias

    names = ["orders", "silver.orders", "sales/orders", "postgres://127.0.0.1:1/db/s/t", "x-ours://a", "file://a/b"]
    for asset in [*map(Asset, names), AssetAlias("a"), Asset.ref(name="a"), Asset("/a") | Asset("/b")]:
        for way in ways.all:
            with pytest.raises(SuiteError, match="the asset in inlets or outlets"):
                way(asset)


def test_a_name_or_a_database_is_no_folder(ways, cli, tmp_path):
    names = ["silver.orders", "lake.db.t.branch_audit", "db.`my t`", "/lake/t#branch_audit"]
    for name in [*names, "postgres://127.0.0.1:1/db", "jdbc:postgresql://127.0.0.1:1/db", "x-ours:a"]:
        for way in ways.writing:
            with pytest.raises(SuiteError, match="table"):
                way(name)
    (tmp_path / "s.yaml").write_text("name: s\nrules: [{kind: not_null, column: id, action: halt}]")
    done = cli("check s.yaml --source a.csv --target silver.orders")
    assert (done.returncode, "--target-table" in done.stderr) == (2, True)
    with pytest.raises(SuiteError, match="looks like a table's name"):
        destination.writable("{{ layer }}.orders", "target", tmp_path, {"layer": "silver"})
    (tmp_path / "old.folder").mkdir()
    for path in ["out", "./silver.orders", "a/b.c", "orders.parquet", "orders.delta", "v1.2", "old.folder"]:
        assert destination.writable(path, "target", tmp_path, {}).address == str(tmp_path / path)


def test_rows_stay_out_of_a_bundle_that_airflow_replaces(ways, tmp_path, monkeypatch):
    from airflow_dq._airflow import bundles

    monkeypatch.setenv("AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_STORAGE_PATH", f"{tmp_path}/bundles")
    version = tmp_path / "bundles/git/versions/abc"
    for place in ({"target": "out"}, {"quarantine": version / "bad"}):
        with pytest.raises(SuiteError, match="inside the DAG bundle"):
            ways.gate(version, **place)
    ways.gate(version, source="in.csv", target="{{ var.value.lake }}/out")
    ways.gate(tmp_path / "dags", target="out")
    own = SimpleNamespace(bundle_instance=SimpleNamespace(supports_versioning=True, path=tmp_path))
    with pytest.raises(SuiteError, match="inside the DAG bundle"):
        bundles.require_lasting("target", destination.writable("out", "target", tmp_path), tmp_path, {"ti": own})


EVERYWHERE = """
def at(name): return Asset(name=f"{HERE}/{name} asset", uri=f"file://{HERE}/{name}")
reading = {"suite": SUITE, "source": at("in.parquet"), **ENGINE}
places = {"target": at("out"), "quarantine": at("bad")}
loose = {**SUITE, "rules": [{**SUITE["rules"][0], "min": 0}]}
quality_gate("g", mode="append", **places, **reading) >> ReplayOperator(task_id="r", suite=loose, **places, **ENGINE)
quality_gate("only", report_only=True, outlets=[at("only")], **reading)
SparkCheckOperator(task_id="bare", outlets=[at("bare")], **reading)
"""


def test_assets_work_as_locations_and_each_outlet_gets_the_extras(airflow, tmp_path):
    from airflow.models.asset import AssetEvent
    from airflow.utils.session import create_session

    write_rows(tmp_path / "in.parquet", [(1, 1, "a"), (2, 0, "a"), (3, -1, "a")])
    assert airflow.run(EVERYWHERE, SUITE=SUITE, HERE=tmp_path).state == "success"
    assert (ids(tmp_path / "out"), ids(tmp_path / "bad")) == ([1, 2], [3])
    with create_session() as session:
        told = {one.source_task_id: one.extra for one in session.query(AssetEvent) if str(tmp_path) in one.uri}
    checked = {"suite": "s", "verdict": "drop", "batch": None, "rows": 3, "rows_kept": 1, "rows_dropped": 2}
    checked["anomaly_counts"] = {"positive": 2}
    assert told["g.publish"]["batch"]
    assert told == {
        "only.done": checked,
        "bare": checked,
        "g.publish": checked | {"batch": told["g.publish"]["batch"]},
        "r": {"suite": "s", "rows_moved": 1, "rows_remaining": 1},
    }
