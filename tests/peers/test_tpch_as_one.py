"""TPC-H's customers, orders and line items through quality_gates, on Apache Spark."""

import subprocess

import pyarrow
import pytest
from pyarrow import parquet

from tests.helpers import rows_in
from tests.peers.test_lakes import PEERS

pytestmark = pytest.mark.peers
GATE = """
from airflow_dq import quality_gates

def table(name, amount, *rules):
    rules = [{"kind": "range", "column": amount, "min": -1000, "action": "drop", "halt_above": "5%"}, *rules]
    places = {key: f"{FOLDER}/{key}/{name}" for key in ("target", "quarantine")}
    return {"suite": {"name": name, "rules": rules}, "source": f"{FOLDER}/{name}.parquet", "mode": MODE, **places}

def child_of(name, column, key):
    return {"kind": "exists_in", "column": column, "reference": name, "reference_columns": [key], "action": "drop"}

quality_gates("shop", {
    "customer": table("customer", "c_acctbal"),
    "orders": table("orders", "o_totalprice", child_of("customer", "o_custkey", "c_custkey")),
    "lineitem": table("lineitem", "l_extendedprice", child_of("orders", "l_orderkey", "o_orderkey")),
})
"""
AMOUNTS = {"customer": "c_acctbal", "orders": "o_totalprice", "lineitem": "l_extendedprice"}


def spoil(folder, name, every):
    table = parquet.read_table(folder / f"{name}.parquet")
    amounts = [-5000.0 if n % every == 0 else float(x) for n, x in enumerate(table[AMOUNTS[name]].to_pylist())]
    table = table.set_column(table.column_names.index(AMOUNTS[name]), AMOUNTS[name], pyarrow.array(amounts))
    parquet.write_table(table, folder / f"{name}.parquet")
    return table.to_pylist()


@pytest.mark.long
def test_tpch_loads_as_one(airflow, tmp_path):
    tables = ["--tables", ",".join(AMOUNTS)]
    subprocess.run([PEERS / "tpchgen-cli", "parquet", "-s", "0.01", *tables, "--output-dir", tmp_path], check=True)
    given = {name: spoil(tmp_path, name, every=100) for name in AMOUNTS}
    good = {name: [row for row in rows if row[AMOUNTS[name]] > -5000] for name, rows in given.items()}
    customers = {row["c_custkey"] for row in good["customer"]}
    orders = {row["o_orderkey"] for row in good["orders"] if row["o_custkey"] in customers}
    items = [row["l_orderkey"] for row in good["lineitem"] if row["l_orderkey"] in orders]

    assert airflow.run(GATE, FOLDER=tmp_path, MODE="append").state == "success"
    keys = {"customer": ("c_custkey", customers), "orders": ("o_orderkey", orders), "lineitem": ("l_orderkey", items)}
    for name, (key, expected) in keys.items():
        assert sorted(row[key] for row in rows_in(tmp_path / "target" / name)) == sorted(expected)
        assert len(rows_in(tmp_path / "quarantine" / name)) == len(given[name]) - len(expected)

    files = set(tmp_path.rglob("*.parquet"))
    for name, every in {"customer": 75, "orders": 75, "lineitem": 3}.items():
        spoil(tmp_path, name, every)
    run = airflow.run(GATE, FOLDER=tmp_path, MODE="overwrite")
    assert (run.states["shop.halt"], set(tmp_path.rglob("*.parquet"))) == ("failed", files)
