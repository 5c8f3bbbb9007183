"""Several tables that load as one."""

import pyarrow
import pytest
from pyarrow import parquet

from airflow_dq._job import publishing
from tests.helpers import ids

GATE = """
from airflow_dq import quality_gates

def table(name, *rules, **more):
    rules = [{"kind": "range", "name": "positive", "column": "qty", "min": 1, "action": "drop"}, *rules]
    rules.append({"kind": "range", "name": "small", "column": "qty", "max": 99, "action": "halt"})
    places = {"source": f"{FOLDER}/{name}.{{{{ kind }}}}", "quarantine": f"{FOLDER}/bad_{name}"}
    target = Asset(f"file://{FOLDER}/{name}") if name == "orders" else f"{FOLDER}/{name}"
    return {"suite": {"name": name, "rules": rules}, **places, "target": target, "mode": "append", **more}

def child_of(name):
    return {"kind": "exists_in", "name": "known", "column": "parent", "reference": name, "reference_columns": ["id"],
            "action": "drop"}

quality_gates("shop", {
    "items": table("items", child_of("orders")),
    "orders": table("orders", child_of("customers")),
    "customers": table("customers"),
}, variables={"kind": "parquet"}, **ENGINE, **MORE)
"""
NAMES = ("customers", "orders", "items")


def write_tables(folder, *tables):
    """Rows are (id, parent, qty)."""
    for name, rows in zip(NAMES, tables, strict=True):
        columns = dict(zip(("id", "parent", "qty"), zip(*rows, strict=True), strict=True))
        parquet.write_table(pyarrow.table(columns), folder / f"{name}.parquet")


@pytest.fixture
def load(airflow, tmp_path):
    def load(customers, orders, items, **more):
        write_tables(tmp_path, customers, orders, items)
        return airflow.run(GATE, FOLDER=tmp_path, MORE=more)

    return load


def held(folder, prefix=""):
    return [ids(folder / f"{prefix}{name}") for name in NAMES]


def test_a_dropped_parent_takes_its_children_and_a_halt_publishes_none(load, airflow, tmp_path):
    run = load([(1, 0, 5), (2, 0, 0)], [(10, 1, 5), (11, 2, 5), (12, 1, 0)], [(20, 10, 5), (21, 11, 5), (22, 12, 5)])
    assert (run.state, run.xcoms["shop.policy", "verdict"]) == ("success", "drop")
    assert run.xcoms["shop.check", "anomaly_counts"]["items.known"] == 2
    assert (held(tmp_path), held(tmp_path, "bad_")) == ([[1], [10], [20]], [[2], [11, 12], [21, 22]])

    run = load([(3, 0, 5)], [(13, 1, 5)], [(23, 10, 5), (24, 13, 100)])
    assert (run.state, run.states["shop.halt"], held(tmp_path)) == ("failed", "failed", [[1], [10], [20]])
    assert "items.small" in run.log
    assert not list(tmp_path.rglob(".dq-staging-*"))


def test_a_retry_finishes_an_interrupted_load_and_a_refusal_comes_before_any_commit(load, tmp_path, monkeypatch):
    publish, calls = publishing.publish, []

    def failing_once(env, job):
        calls.append(job.decision.check.plan.suite)
        return 1 / 0 if len(calls) == 2 else publish(env, job)

    monkeypatch.setattr(publishing, "publish", failing_once)
    run = load([(1, 0, 5)], [(10, 1, 5)], [(20, 10, 5), (21, 99, 5)], retries=1, retry_delay=0)
    assert (run.state, calls) == ("success", ["customers", "orders", *NAMES])
    assert (held(tmp_path), ids(tmp_path / "bad_items")) == ([[1], [10], [20]], [21])

    run = load([(2, 0, 5)], [(11, 2, 5)], [("no number", 11, 5)])
    assert (run.states["shop.publish"], held(tmp_path)) == ("failed", [[1], [10], [20]])


def test_a_load_that_would_take_the_parents_of_published_rows_halts(airflow, tmp_path):
    overwriting = GATE.replace('"append"', '"overwrite"')
    for order, items_qty, state in [(10, 5, "success"), (11, 0, "failed")]:
        write_tables(tmp_path, [(1, 0, 5)], [(order, 1, 5)], [(20, order, items_qty)])
        run = airflow.run(overwriting, FOLDER=tmp_path, MORE={})
        assert (run.state, held(tmp_path)) == (state, [[1], [10], [20]])
    assert "items: this load removes the parent of 1 row that the target keeps (rule known)" in run.log


def test_merges_follow_their_deletes_and_their_order(airflow, tmp_path):
    from deltalake import DeltaTable  # the oldest environment imports this file, and lacks it

    body = """
    from airflow_dq import quality_gates

    def table(name, rule):
        suite = {"name": name, "key": ["id"], "rules": [{**rule, "action": "drop"}]}
        places = {"source": f"{FOLDER}/{name}.parquet", "quarantine": f"{FOLDER}/bad_{name}"}
        target = {"path": f"{FOLDER}/{name}", "format": "delta"}
        return dict(suite=suite, **places, target=target, mode="merge", merge_order="qty", delete_when="qty = 9")

    known = {"kind": "exists_in", "column": "parent", "reference": "orders", "reference_columns": ["id"]}
    tables = {"orders": table("orders", {"kind": "not_null", "column": "id"}), "items": table("items", known)}
    quality_gates("shop", tables, **ENGINE)
    """
    days = [
        ([(1, 0, 1), (2, 0, 10)], [(11, 1, 1)]),
        ([(1, 0, 9)], [(11, 1, 9)]),  # deletes both
        ([(1, 0, 2), (2, 0, 9)], [(12, 1, 1), (21, 2, 1)]),  # both orders' changes come too late
    ]
    for orders, items in days:
        write_tables(tmp_path, [(0, 0, 0)], orders, items)
        assert airflow.run(body, FOLDER=tmp_path).state == "success"
    kept = [DeltaTable(tmp_path / name).to_pyarrow_table()["id"].to_pylist() for name in ("orders", "items")]
    assert (kept, ids(tmp_path / "bad_items")) == ([[2], [21]], [12])


def test_a_parent_without_a_quarantine_does_not_skip_the_replay_of_its_child(load, airflow, tmp_path):
    load([(1, 0, 5)], [(10, 1, 5)], [(20, 10, 5), (21, 10, 0)])
    body = """
    def replay(name):
        suite = {"name": name, "rules": [{"kind": "not_null", "column": "id", "action": "drop"}]}
        places = {"quarantine": f"{FOLDER}/bad_{name}", "target": f"{FOLDER}/{name}"}
        return ReplayOperator(task_id=name, suite=suite, **places, **ENGINE)
    replay("unknown") >> replay("items")
    """
    assert airflow.run(body, FOLDER=tmp_path).returned("items")["rows_moved"] == 1


def test_a_cycle_is_refused_when_the_dag_is_parsed(airflow, tmp_path):
    cyclic = GATE.replace('table("customers")', 'table("customers", child_of("items"))')
    error = airflow.parse_error(cyclic, FOLDER=tmp_path, MORE={})
    assert "in a cycle" in error and "orders -> customers" in error
