"""Where a halting rule's violations gather. The counts are compared with those of pandas."""

import numpy
import pandas
import pytest

from airflow_dq import check
from airflow_dq._engine import segments
from airflow_dq.history import History
from tests.helpers import ROOT, check_place, suite
from tests.history.test_store import START, record

FILLED = {"kind": "not_null", "name": "filled", "column": "dest", "action": "halt"}
POSITIVE = {"kind": "range", "name": "positive", "column": "v", "min": 0, "action": "halt"}


@pytest.fixture(scope="module")
def flights():
    return pandas.read_csv(ROOT / "example_dags/data/flights.csv.gz", dtype=str)


def with_nulls(spark, folder, flights, share, seed=0, origin=None):
    chosen = numpy.random.default_rng(seed).random(len(flights)) < share
    chosen &= flights["origin"] == origin if origin else True
    flights.assign(dest=flights["dest"].mask(chosen)).to_parquet(folder / "flights.parquet")
    return check_place(spark, folder / "flights.parquet", FILLED).rules[0], int(chosen.sum())


@pytest.mark.parametrize(("origin", "share", "days"), [("JFK", 0.3, 59), ("EWR", 0.002, 59), ("LGA", 0.2, 1)])
def test_nulls_in_one_origins_flights_gather_there(spark, tmp_path, flights, origin, share, days):
    flights = flights if days > 1 else flights[(flights["month"] == "1") & (flights["day"] == "15")]
    result, nulls = with_nulls(spark, tmp_path, flights, share, origin=origin)
    first, rows = result.segments[0], int((flights["origin"] == origin).sum())
    assert (first.column, first.value, first.evaluated, first.violations) == ("origin", origin, rows, nulls)
    assert first.message == f"100% of them have origin = {origin}, which is {rows / len(flights):.0%} of the rows"


@pytest.mark.parametrize("share", [0.0001, 0.001, 0.05, 0.5, 0.99])
def test_nulls_at_random_gather_nowhere(sail, tmp_path, flights, share):
    for seed in range(3):
        assert with_nulls(sail, tmp_path, flights, share, seed)[0].segments == []


def found(spark, rule, *columns, rows=1000, **keys):
    report = check(spark.range(rows).selectExpr("id", *columns), suite(rule, **keys))
    return [(one.column, one.value, one.evaluated, one.violations) for one in report.rules[0].segments]


BAD_SHOP = ("CAST(id % 10 AS INT) AS shop", "IF(id % 10 = 7, -1, 1) AS v")


def test_several_values_come_best_first_and_keep_their_text(spark):
    names = "CASE id % 20 WHEN 0 THEN concat('o', chr(39), chr(92), 's') WHEN 1 THEN NULL ELSE 'x' END AS name"
    bad = "IF(id % 20 = 0 OR id % 40 = 1, -1, 1) AS v"
    assert found(spark, POSITIVE, names, bad, rows=40_000) == [
        ("name", "o'\\s", 2000, 2000),
        ("name", None, 2000, 1000),
    ]


def test_a_filter_a_field_and_a_key(spark):
    nested = "named_struct('shop', id % 10) AS sale"
    assert found(spark, POSITIVE | {"filter": "id < 500"}, nested, BAD_SHOP[1]) == [("sale.shop", 7, 50, 50)]
    unique = {"kind": "unique", "columns": ["day", "n"], "action": "halt"}
    loaded_twice = ("IF(id < 900, id DIV 100, 8) AS day", "id % 100 AS n")
    assert found(spark, unique, *loaded_twice)[0][:3] == ("day", 8, 200)


@pytest.mark.parametrize(
    ("rule", "keys", "has_segments"),
    [
        ({}, {}, True),
        ({"action": "drop", "halt_above": 0.05}, {}, True),
        ({"action": "drop"}, {"max_dropped": 0.05}, True),
        ({"action": "drop"}, {}, False),
        ({"action": "warn"}, {}, False),
        ({"coverage": 0.5}, {}, False),
        ({}, {"private": ["shop"]}, False),
        ({}, {"max_records": 0}, False),
        ({"column": "w"}, {"computed": {"w": "v * 2"}}, True),
    ],
)
def test_only_a_halt_has_them_and_never_of_a_tested_or_private_column(sail, rule, keys, has_segments):
    assert found(sail, POSITIVE | rule, *BAD_SHOP, **keys) == [("shop", 7, 100, 100)] * has_segments


def test_a_check_that_does_not_halt_runs_no_query_for_them(sail, monkeypatch):
    monkeypatch.setattr(segments, "_estimated", lambda *_: pytest.fail("it looked for segments"))
    assert found(sail, POSITIVE | {"action": "drop"}, *BAD_SHOP) == []


def test_a_halt_on_an_incident_has_them_too(sail, tmp_path):
    rule, history = POSITIVE | {"coverage": 0.5, "on_incident": "halt"}, History(tmp_path / "h.db")
    for day in range(10):
        record(history, day, rule=rule)
    report = check(sail.range(1000).selectExpr(*BAD_SHOP), suite(rule), history=history, now=START.replace(day=11))
    assert (report.verdict, report.rules[0].passed) == ("halt", True)
    assert [(one.column, one.value) for one in report.rules[0].segments] == [("shop", 7)]
    assert "segments" not in report.to_dict(records=False)["rules"][0]
    assert type(report).from_dict(report.to_dict()) == report
