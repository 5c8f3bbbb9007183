"""The acceptance cases: one table, some rules, and the counts or the refusal that they must give."""

from collections import Counter
from pathlib import Path

import pytest
import yaml

from airflow_dq import Suite, SuiteError, check, split
from tests.helpers import session_settings

HERE = Path(__file__).parent
CASES = [case for file in sorted(HERE.glob("*cases.yaml")) for case in yaml.safe_load(file.read_text())]
# Casts are what ANSI mode changes.
CASTING = [case for case in CASES if case.get("ansi") or case["name"].startswith(("text that", "comparisons", "NaN"))]


def assert_case(spark, case):
    table = spark.sql(case["table"])
    table.createOrReplaceTempView("orders")
    arguments = {
        "references": {name: spark.sql(query) for name, query in case.get("references", {}).items()},
        "variables": case.get("variables"),
        "now": case.get("now"),
    }
    spec = {"name": "case", "defaults": {"action": "drop"}, "rules": case["rules"], **case.get("suite", {})}
    if "refused" in case:
        with pytest.raises(SuiteError) as refusal:
            check(table, Suite.model_validate(spec), **arguments)
        assert [word for word in case["refused"] if word.lower() not in str(refusal.value).lower()] == []
        assert [word for word in case.get("unsaid", []) if word in str(refusal.value)] == []
        return
    result = split(table, Suite.model_validate(spec), **arguments) if "dropped" in case else None
    report = result.report if result else check(table, Suite.model_validate(spec), **arguments)
    assert [[rule.evaluated, rule.violations, rule.outcome] for rule in report.rules] == case["counts"]
    assert report.verdict == case.get("verdict", report.verdict)
    assert [rule.observed for rule in report.rules] == case.get("observed", [rule.observed for rule in report.rules])
    assert [words for words in case.get("says", []) if words not in report.to_json()] == []
    assert [words for words in case.get("private", []) if words in str(report.to_dict(records=False))] == []
    if "ends" in case:
        assert report.rules[0].message.endswith(case["ends"])
        assert report.rules[0].records[0].message.endswith(case["ends"])
    if result:
        dropped = result.dropped.drop("_dq_rules").collect()
        assert sorted(row["id"] for row in dropped) == case["dropped"]
        assert report.rows_dropped == len(dropped)
        assert result.kept.dtypes == table.dtypes
        assert Counter(map(repr, result.kept.collect() + dropped)) == Counter(map(repr, table.collect()))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(spark, case, request):
    case = {**case, **case.get(request.node.callspec.params["spark"], {})}
    with session_settings(spark, {"spark.sql.session.timeZone": case.get("zone", "UTC")}):
        assert_case(spark, case)


@pytest.mark.parametrize("case", CASTING, ids=lambda case: case["name"])
def test_case_without_ansi(apache, case):
    settings = {"spark.sql.ansi.enabled": "false", "spark.sql.session.timeZone": case.get("zone", "UTC")}
    with session_settings(apache, settings):
        assert_case(apache, case)
