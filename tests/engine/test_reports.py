import json
import pickle

import pytest
from pyspark.sql import functions

from airflow_dq import Halted, SuiteError, check, split
from airflow_dq._core.report import Report
from tests.helpers import counts, suite


def counting(spark, rows):
    """A frame, and an accumulator that counts every row that is read from it."""
    read = spark.sparkContext.accumulator(0)

    def produce(number):
        read.add(1)
        return number, None if number % 7 == 0 else number

    return spark.createDataFrame(spark.sparkContext.range(rows, numSlices=2).map(produce), "id long, v long"), read


@pytest.mark.parametrize("size", [1, 60])
def test_all_row_rules_and_their_records_share_one_scan(apache, size):
    frame, read = counting(apache, 500)
    rules = [
        {"kind": "range", "name": f"r{n}", "column": "v", "min": n + 2, "filter": f"id > {n % 3}"} for n in range(size)
    ]
    rules += [{"kind": "not_null", "column": "v", "coverage": 0.5}, {"kind": "row_count", "min": 1, "action": "warn"}]
    report = check(frame, suite(*rules))
    assert read.value == 500
    assert report.rules[0].records
    assert report.rows_dropped


@pytest.mark.stack
def test_two_thousand_different_rules(spark):
    rules = [{"kind": "expression", "name": f"r{n}", "sql": f"id <> {n}"} for n in range(2000)]
    result = split(spark.range(1990, 2010), suite(*rules))
    assert (sum(counts(result.report)), result.dropped.count(), result.kept.count()) == (10, 10, 10)


def test_rows_that_each_break_many_rules_in_their_own_way(spark):
    rules = [{"kind": "expression", "name": f"bit{n}", "sql": f"(id & {1 << n}) = 0"} for n in range(14)]
    report = check(spark.range(1 << 14), suite(*rules))
    assert (counts(report), report.rows_dropped) == ([1 << 13] * 14, (1 << 14) - 1)
    assert {len(rule.records) for rule in report.rules} == {10}


def test_lengths_count_characters(spark):
    frame = spark.sql("SELECT * FROM VALUES ('äöü'), ('abcd'), ('ab'), (NULL) t(s)")
    tests = ["length(s) <= 3", "length(s) < 3 OR s = 'abcd'", "NOT length(s) <= 3", "length(s) <= 2 + 1"]
    rules = [{"kind": "expression", "name": text, "sql": text, "nulls": "pass"} for text in tests]
    assert counts(check(frame, suite(*rules))) == [1, 1, 2, 1]


def test_plans_hold_no_python_udf(apache):
    rules = [{"kind": "matches", "column": "id", "pattern": "1"}, {"kind": "unique", "column": "id", "nulls": "fail"}]
    result = split(apache.range(5).union(apache.range(2)), suite(*rules))
    for frame in (result.kept, result.dropped):
        assert "Python" not in frame._jdf.queryExecution().executedPlan().toString()


def test_a_udf_that_is_not_deterministic_is_refused(apache):
    apache.udf.register("coin", functions.udf(lambda: True, "boolean").asNondeterministic())
    with pytest.raises(SuiteError, match=r"rule 'luck'.*not deterministic"):
        check(apache.range(1), suite({"kind": "expression", "name": "luck", "sql": "coin()"}))


def test_the_users_session_and_cache_are_left_alone(apache):
    frame = apache.range(9).cache()
    before = (apache.conf.getAll, apache.catalog.listTables())
    split(frame, suite({"kind": "expression", "name": "e", "sql": "id > (SELECT avg(id) FROM {{ self }})"}))
    assert (apache.conf.getAll, apache.catalog.listTables()) == before
    assert frame.storageLevel.useMemory
    frame.unpersist()


def test_messages_and_records(spark):
    frame = spark.sql("SELECT * FROM VALUES (1, -2.5D, 'n'), (2, 3D, 'n'), (3, 4D, 'n'), (4, -1D, 's') t(id, qty, z)")
    rule = {"kind": "range", "column": "qty", "min": 0, "filter": "z = 'n'", "owner": "sales"}
    (result,) = check(frame, suite(rule, key="id")).rules
    assert (result.name, result.kind, result.passed, result.owner) == ("range_qty", "range", False, "sales")
    assert result.message == "qty is below 0 in 1 of 3 rows (33.33%) [filter: z = 'n']"
    (record,) = result.records
    assert (record.key, record.values) == ({"id": 1}, {"qty": -2.5})
    assert record.message == "Row id=1: qty is below 0 (qty=-2.5) [filter: z = 'n']"


def test_a_rare_violation_behind_common_ones_still_gets_its_records(spark):
    rules = [
        {"kind": "range", "name": "common", "column": "id", "min": 8990},
        {"kind": "range", "name": "rare", "column": "id", "max": 8997},
    ]
    report = check(spark.range(0, 9000, 1, 1), suite(*rules))
    assert counts(report) == [8990, 2]
    assert len(report.rules[0].records) == 10
    assert [record.values for record in report.rules[1].records] == [{"id": 8998}, {"id": 8999}]


def test_records_are_bounded_in_number_and_length(spark):
    frame = spark.range(50).selectExpr("repeat('x', 5000) AS s")
    rule = {"kind": "in_set", "column": "s", "values": ["y"]}
    assert [len(record.values["s"]) for record in check(frame, suite(rule, max_records=3)).rules[0].records] == [
        200
    ] * 3
    assert check(frame, suite(rule, max_records=0)).rules[0].records == []


def test_a_report_is_plain_json_and_reads_back(sail):
    frame = sail.sql("SELECT double('NaN') x, X'00FF' b, timestamp'2026-01-01T00:00:00Z' t")
    rules = [
        {"kind": "range", "column": "x", "min": 0},
        {"kind": "freshness", "column": "t", "max_age": "1h", "action": "warn"},
    ]
    report = check(frame, suite(*rules, key=["b"]), now="2026-01-02T00:00:00Z")
    document = json.loads(report.to_json(), parse_constant=pytest.fail)
    assert Report.from_dict(document) == report
    assert document["format"] == 1
    assert document["rules"][1]["observed"] == "2026-01-01T00:00:00+00:00"
    assert "1 day old" in document["rules"][1]["message"]


def test_split_raises_on_a_halt_and_check_does_not(sail):
    halting = suite({"kind": "range", "name": "big", "column": "id", "min": 5, "action": "halt"})
    assert check(sail.range(9), halting).verdict == "halt"
    with pytest.raises(Halted, match="big: id is below 5 in 5 of 9 rows") as halt:
        split(sail.range(9), halting)
    assert pickle.loads(pickle.dumps(halt.value)).report.verdict == "halt"


@pytest.mark.parametrize("on_empty", ["pass", "warn", "halt"])
def test_on_empty_is_the_least_verdict(sail, on_empty):
    report = check(sail.range(0), suite({"kind": "not_null", "column": "id"}, on_empty=on_empty))
    assert (report.verdict, report.rules[0].message) == (on_empty, "The rule saw no rows")


def test_ambiguous_column_names_are_refused(sail):
    with pytest.raises(SuiteError, match="several columns called 'a'"):
        check(sail.sql("SELECT 1 a, 2 A"), suite({"kind": "not_null", "column": "a"}))


@pytest.mark.parametrize("rare_every", [3, 2500])
def test_a_rare_rule_has_records_beside_a_common_one(apache, tmp_path, rare_every):
    apache.range(5000).write.parquet(str(tmp_path / "rows"))
    rules = [{"kind": "expression", "name": f"r{n}", "sql": f"id % {n} <> 0"} for n in (2, rare_every)]
    common, rare = check(apache.read.parquet(str(tmp_path / "rows")), suite(*rules, max_records=4)).rules
    assert [record.values["id"] % 2 for record in common.records] == [0] * 4
    assert [record.values["id"] % rare_every for record in rare.records] == [0] * min(4, rare.violations)
