"""Random rules on random rows, in Parquet files whose statistics could hide NULL and NaN."""

import math
import os
import random
from decimal import Decimal

import pyarrow
import pytest
from pyarrow import parquet

from airflow_dq import Halted, check, split
from airflow_dq._engine.backends import spark as spark_backend
from airflow_dq._engine.keys import suspects
from airflow_dq._engine.scan import planner
from tests.engine import reference
from tests.helpers import suite

SCHEMA = pyarrow.schema(
    {"id": "int64", "a": "int32", "b": "int64", "x": "float64", "s": "string", "tags": pyarrow.list_(pyarrow.int32())}
    | {"d": pyarrow.decimal128(9, 2)}
)
POOLS = {
    "a": [0, 1, 2, 3, -1],
    "b": [0, 1, 2, 5, 65, -63],
    "d": [Decimal(text) for text in ("0", "0.5", "1", "2.5", "2.51", "-0.01")],
    "x": [0.0, 0.5, 1.0, 2.5, -1.0, math.nan, math.inf],
    "s": ["x", "y", "", "1", "2.5", "xy"],
    "tags": [[], [1], [0, 3], [1, None]],
}
EXTRA_SEEDS = int(os.environ.get("DQ_EXTRA_SEEDS", "0"))


def random_rows(rng):
    # Most values are ordinary, so that some row groups are clean and can be skipped.
    odd = rng.choice([0.05, 0.3, 1])
    pick = lambda pool: rng.choice([*pool, None]) if rng.random() < odd else pool[1]  # noqa: E731
    return [{"id": n, **{name: pick(pool) for name, pool in POOLS.items()}} for n in range(rng.choice([0, 5, 40, 40]))]


def random_rule(rng, kinds, filters):
    kind = rng.choice(kinds)
    rule = {"kind": kind, "action": rng.choice(["drop", "drop", "warn"])}
    if kind in ("not_null", "any_not_null"):
        rule["columns"] = rng.sample(list(POOLS), rng.randint(1, 2))
    elif kind == "range":
        rule["columns"] = [rng.choice(["a", "a", "b", "d", *["x", "x", "s", "tags"] * filters])]
        lower, upper = (
            {rng.choice(["min", "greater_than"]): rng.choice([0, 0.5])},
            {rng.choice(["max", "less_than"]): rng.choice([1, 2.5])},
        )
        rule |= rng.choice([lower, upper, lower | upper])
    elif kind == "in_set":
        column = rng.choice(["a", "s", "x", "tags"])
        rule |= {"columns": [column], "values": ["x", "y", ""] if column == "s" else [0, 1, 2.5]}
    elif kind == "matches":
        rule |= {"columns": ["s"], "pattern": rng.choice(["x|y", r"\d"]), "partial": rng.random() < 0.5}
    elif kind == "expression":
        rule["sql"] = rng.choice(list(reference.EXPRESSIONS))
    elif kind == "unique":
        rule |= {"columns": rng.sample(["a", "b", "s"], rng.randint(1, 2))}
        rule |= rng.choice([{}, {}, {"keep": "none"}, {"order_by": "b desc"}])
    else:
        rule |= {"columns": [rng.choice(["a", "b", "tags"])], "reference": "known", "reference_columns": ["k"]}
    if "tags" in rule.get("columns", []):
        rule["elements"] = not kind.endswith("not_null") or rng.random() < 0.5
    if not kind.endswith("not_null"):
        rule |= rng.choice([{}, {"nulls": "pass"}, {"nulls": "fail"}])
    rule |= rng.choice([{}, {}, {"coverage": 0.9}, {"coverage": 0.5}, {"halt_above": 0.99}])
    return rule | ({"filter": rng.choice(list(reference.FILTERS))} if filters else {})


def assert_agrees(spark, seed, folder, monkeypatch):
    rng = random.Random(seed)
    rows, plain = random_rows(rng), seed % 3 == 0
    kinds = ["not_null", "range", "range"]
    kinds += [] if plain else ["any_not_null", "in_set", "matches", "expression", "unique", "unique", "exists_in"]
    rules = [
        random_rule(rng, kinds, not plain) | {"name": f"r{n}"} for n in range(rng.choice([1, 4, 8, 25 if plain else 8]))
    ]
    monkeypatch.setattr(suspects, "MAX_SUSPECT_KEYS", rng.choice([1, 10_000, 10_000]))
    monkeypatch.setattr(planner, "LARGE_BYTES", 0)
    monkeypatch.setattr(spark_backend, "MAX_FUSED_LENGTH", rng.choice([0, 4000]))
    monkeypatch.setattr(suspects, "HOT_COPIES", rng.choice([1, 100_000]))
    parquet.write_table(pyarrow.Table.from_pylist(rows, SCHEMA), folder / "rows.parquet", row_group_size=4)
    table = spark.read.parquet(str(folder / "rows.parquet"))
    known = {"known": spark.sql("SELECT * FROM VALUES (0), (1), (1), (NULL) t(k)")}
    expected, dropped = reference.judge(rows, rules)
    try:
        result = split(table, suite(*rules, key=["id"], max_records=3), known)
        report = result.report
        assert {row["id"]: set(row["_dq_rules"]) for row in result.dropped.collect()} == dropped
        assert sorted(row["id"] for row in result.kept.collect()) == [r["id"] for r in rows if r["id"] not in dropped]
    except Halted as halt:
        report = halt.report
    assert {rule.name: (rule.evaluated, rule.violations, rule.outcome) for rule in report.rules} == expected
    assert (report.rows, report.rows_dropped) == (len(rows), len(dropped))
    for rule in report.rules:
        assert len(rule.records) == min(rule.violations, 3)
        if rule.outcome == "drop":
            assert all(rule.name in dropped[record.key["id"]] for record in rule.records)


@pytest.mark.parametrize("seed", range(12 + EXTRA_SEEDS))
def test_apache_spark_agrees(apache, seed, tmp_path, monkeypatch):
    assert_agrees(apache, seed, tmp_path, monkeypatch)


@pytest.mark.parametrize("seed", range(100, 160 + EXTRA_SEEDS))
def test_sail_agrees(sail, seed, tmp_path, monkeypatch):
    assert_agrees(sail, seed, tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("keys", "kept"),
    [
        ({"order_by": "v desc"}, 8),
        ({"order_by": "v"}, None),
        ({"order_by": "v nulls last"}, 0),
        ({"keep": "none"}, "none"),
    ],
)
def test_a_hot_key_keeps_one_copy_even_among_exact_twins(spark, monkeypatch, keys, kept):
    monkeypatch.setattr(suspects, "HOT_COPIES", 50)
    table = spark.range(200).selectExpr("IF(id < 100, -1, id DIV 2) AS k", "nullif(id % 10, 9) AS v")
    result = split(table, suite({"kind": "unique", "column": "k", **keys}))
    assert [row["v"] for row in result.kept.where("k = -1").collect()] == [kept] * (kept != "none")
    assert result.report.rows_dropped == result.dropped.count() == (200 if kept == "none" else 149)


def test_a_nan_among_equal_values_is_seen(spark, tmp_path):
    parquet.write_table(pyarrow.table({"x": [0.5, math.nan, 0.5]}), tmp_path / "rows.parquet")
    for rule in ({"kind": "range", "column": "x", "max": 1}, {"kind": "expression", "sql": "x < 1", "nulls": "pass"}):
        result = split(spark.read.parquet(str(tmp_path)), suite(rule | {"name": "small"}))
        assert (result.report.rows_dropped, result.dropped.count(), result.kept.count()) == (1, 1, 2)


def test_more_rules_with_a_coverage_than_one_scan_tracks(sail):
    rules = [{"kind": "range", "name": f"r{n}", "column": "id", "min": n, "coverage": 0.5} for n in range(12)]
    tolerated = {"kind": "range", "name": "last", "column": "id", "max": 18, "coverage": 0.5}
    assert check(sail.range(20), suite(*rules, tolerated)).rows_dropped == 11
