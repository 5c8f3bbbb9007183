import functools
import logging

import pytest

import airflow_dq as dq
from airflow_dq.history import History
from tests import manual
from tests.helpers import counts, ids, rows_in

ROWS = "SELECT * FROM VALUES (1, 5, 'a'), (2, 5, NULL), (3, 0, 'a'), (4, NULL, 'a') t(id, qty, day)"


def three(function):
    function = dq.expect_or_fail("small_id", "id < 100")(function)
    return dq.expect("has_day", "day IS NOT NULL")(dq.expect_or_drop("positive", "qty > 0")(function))


def test_warn_drop_and_halt(spark, tmp_path, caplog):
    @dq.expectations(quarantine=tmp_path / "bad")
    @three
    def orders(offset=0):
        """Today's."""
        return spark.sql(ROWS).selectExpr(f"id + {offset} AS id", "qty", "day")

    with caplog.at_level(logging.WARNING):
        assert sorted(row.id for row in orders().collect()) == [1, 2]
    outcomes = [(rule.name, rule.violations, rule.outcome) for rule in orders.report.rules]
    assert outcomes == [("has_day", 1, "warn"), ("positive", 2, "drop"), ("small_id", 0, "pass")]
    assert (orders.report.suite, orders.__doc__, orders.dropped.count()) == ("orders", "Today's.", 2)
    assert "warn: has_day" in caplog.text

    with pytest.raises(dq.Halted, match="small_id") as halt:
        orders(offset=97)
    assert (halt.value.report, orders.dropped) == (orders.report, None)
    assert sorted((row["id"], row["_dq_rules"]) for row in rows_in(tmp_path / "bad")) == [
        (3, ["positive"]),
        (4, ["positive"]),
    ]


def test_stacked_decorators_share_one_scan(apache):
    seen = apache.sparkContext.accumulator(0)
    rows = apache.sparkContext.parallelize([(1, 5, "a"), (2, 0, None)], 1).map(lambda row: seen.add(1) or row)
    orders = three(lambda: apache.createDataFrame(rows, "id INT, qty INT, day STRING"))
    orders()
    assert (counts(orders.report), seen.value) == ([1, 1, 0], 2)


def test_the_dict_forms_rule_keys_and_a_suite(sail, tmp_path):
    known = {"kind": "exists_in", "column": "id", "reference": "known", "action": "drop"}
    history = History(tmp_path / "history.db")

    @dq.expect_all({"a": "day = 'a'", "b": "id < {{ most }}"})
    @dq.expectations(
        {"name": "s", "rules": [known]}, references={"known": sail.range(2, 9)}, variables={"most": 3}, history=history
    )
    @dq.expect_all_or_drop({"c": "qty > 0"}, nulls="pass")
    @dq.expect_all_or_fail({"d": "id > 1"}, coverage="75%")
    def orders():
        return sail.sql(ROWS)

    assert sorted(row.id for row in orders().collect()) == [2, 4]
    assert (orders.report.suite, counts(orders.report)) == ("s", [1, 1, 2, 1, 1])
    assert [entry.rows for entry in history._store.entries(last=9, suite="s")] == [4]


def test_a_batch_id_replaces_its_quarantined_rows(sail, tmp_path):
    @dq.expectations(quarantine=tmp_path / "bad", batch_id=lambda day, least: day)
    @dq.expect_or_drop("positive", "id > 0")
    def orders(day, least):
        return sail.range(least, 3)

    for day, least, expected in [("mon", -1, [-1, 0]), ("tue", 0, [-1, 0, 0]), ("mon", 1, [0])]:
        orders(day, least=least)
        assert ids(tmp_path / "bad") == expected


def test_a_decorator_in_between_still_runs(sail):
    def doubled(function):
        return functools.wraps(function)(lambda: function().selectExpr("2 * id AS id"))

    orders = dq.expect_or_drop("small", "id < 5")(
        doubled(dq.expect_or_drop("positive", "id > 0")(lambda: sail.range(4)))
    )
    assert sorted(row.id for row in orders().collect()) == [2, 4]


def test_mistakes_are_named(sail):
    with pytest.raises(dq.SuiteError, match="same name"):
        dq.expect("a", "id > 0")(dq.expect("a", "id > 1")(lambda: None))
    with pytest.raises(dq.SuiteError, match="WHERE"):
        dq.expect("a", "WHERE id > 0")(lambda: None)
    with pytest.raises(TypeError, match="not a DataFrame"):
        dq.expect("a", "id > 0")(lambda: [1])()
    with pytest.raises(dq.SuiteError, match="rule 'a'"):
        dq.expect("a", "nope > 0")(lambda: sail.range(1))()


def test_the_manuals_example(sail, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "job.py").write_text(manual.blocks("spark-jobs.md", "python")[1])
    exec(compile((tmp_path / "job.py").read_text(), "job.py", "exec"), {"spark": sail})
    assert ids(tmp_path / "quarantine/orders") == [3]
