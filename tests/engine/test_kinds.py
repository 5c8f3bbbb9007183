"""Every kind on both engines: passing, failing, NULL, no rows and a wrong type."""

from pathlib import Path

import pytest
import yaml

from airflow_dq import SuiteError, check, split
from airflow_dq.rules._base import ColumnRule, RowRule
from tests.helpers import BUILT_IN, counts, suite

CASES = yaml.safe_load(Path(__file__).with_name("kinds.yaml").read_text())
each_kind = pytest.mark.parametrize("kind", CASES)


def rule_of(kind, name="r", **keys):
    on_x = {"column": "x"} if BUILT_IN[kind].model_fields.keys() & {"column", "columns"} else {}
    stated = CASES[kind].get("rule", {})
    action = "drop" if issubclass(BUILT_IN[kind], RowRule) else "warn"
    return {"kind": kind, "name": name, "action": action, **({} if "columns" in stated else on_x), **stated, **keys}


def table(spark, **parts):
    rows = [f"('{part}', {'NULL' if x is None else x})" for part, values in parts.items() for x in values]
    return spark.sql(f"SELECT *, 5 AS y, CAST(NULL AS INT) AS nothing FROM VALUES {', '.join(rows)} t(part, x)")


def judged(call, rows, *rules):
    other = rows.sparkSession.sql("SELECT * FROM VALUES 1, 2 t(x)")
    return call(rows, suite(*rules, max_records=2), {"other": other}, now="2026-03-01T12:00:00Z")


def test_each_kind_has_cases():
    assert set(CASES) == set(BUILT_IN)


@each_kind
def test_passing_failing_and_null(spark, kind):
    case = CASES[kind]
    parts = {"pass": case["pass"], "fail": case["fail"], "null": [None]}
    rules = [rule_of(kind, part, filter=f"part = '{part}'") for part in parts]
    rules[1] |= case.get("failing_rule", {})
    result = judged(split, table(spark, **parts), *rules)
    is_row_rule, nulls = issubclass(BUILT_IN[kind], RowRule), int(case.get("null") == "fail")
    assert counts(result.report) == [0, len(case["fail"]) if is_row_rule else 1, nulls]
    assert [rule.evaluated for rule in result.report.rules] == list(map(len, parts.values()))
    assert result.report.rows_dropped == result.dropped.count() == is_row_rule * (len(case["fail"]) + nulls)


@each_kind
def test_no_rows(spark, kind):
    (result,) = judged(check, table(spark, some=CASES[kind]["pass"]).where("FALSE"), rule_of(kind)).rules
    assert (result.evaluated, result.passed) == (0, CASES[kind].get("empty") != "fail")


@each_kind
def test_a_wrong_type(spark, kind):
    rows = table(spark, some=[1]).selectExpr(f"{CASES[kind].get('wrong', 'map(1, 2)')} AS x", "y", "nothing")
    if "any_type" in CASES[kind]:
        assert counts(judged(check, rows, rule_of(kind))) == [CASES[kind]["any_type"]]
    else:
        with pytest.raises(SuiteError, match="rule 'r'"):
            judged(check, rows, rule_of(kind))


@pytest.mark.parametrize("kind", [k for k in CASES if issubclass(BUILT_IN[k], ColumnRule) and k != "unique"])
def test_elements_and_nulls(spark, kind):
    good, bad = (CASES[kind][part][0] for part in ("pass", "fail"))
    bad = "NULL" if bad is None else bad
    arrays = [f"array({good}, {good})", f"array({good}, {bad})", f"slice(array({good}), 1, 0)", f"array({good}, NULL)"]
    settings = ["fail"] if "not_null" in kind else ["pass", "fail"]
    rules = [rule_of(kind, nulls, elements=True, nulls=nulls) for nulls in settings]
    assert counts(judged(check, table(spark, some=[*arrays, None]), *rules)) == [1, 3][-len(settings) :]


def test_lambdas_in_table_rules_on_parquet(spark, tmp_path):
    spark.sql("SELECT id, array(id) AS ids FROM range(3)").write.parquet((tmp_path / "rows").as_uri())
    rows, large = spark.read.parquet((tmp_path / "rows").as_uri()), "exists(ids, n -> n > 1)"
    query = {"kind": "query", "name": "q", "sql": f"SELECT id FROM {{{{ self }}}} WHERE {large}"}
    for rule, found in [(query, 1), ({"kind": "same_rows", "reference": "r", "reference_filter": large}, 2)]:
        assert check(rows, suite({**rule, "action": "warn"}), {"r": rows}).rules[0].observed == found
