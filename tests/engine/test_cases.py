"""The acceptance cases: one table, some rules, and the counts or the refusal that they must give."""

from collections import Counter
from pathlib import Path

import pytest
import yaml

from airflow_dq import Suite, SuiteError, check, split
from tests.helpers import session_settings

HERE = Path(__file__).parent
REQUIRED_KEYS = {"name", "table", "rules"}
INPUT_KEYS = {"suite", "references", "variables", "now", "zone", "ansi"}
# A case expects either a report or a refusal. The first key of each list is required, and says which.
REPORT_KEYS = ["counts", "verdict", "observed", "dropped", "says", "private", "ends"]
REFUSAL_KEYS = ["refused", "unsaid"]
ENGINES = ("apache", "sail")


def on_engine(case, engine):
    """The case as it runs on one engine. Keys under the engine's name replace the case's own."""
    own = case.get(engine, {})
    replaced = REPORT_KEYS if "refused" in own else REFUSAL_KEYS if "counts" in own else []
    return {key: value for key, value in case.items() if key not in (*ENGINES, *replaced)} | own


def validated(case):
    """Refuse a case with a key that nothing would read, because its expectation would go untested."""
    for engine in ENGINES:
        keys = on_engine(case, engine).keys()
        expected = REFUSAL_KEYS if "refused" in keys else REPORT_KEYS
        if unknown := keys - REQUIRED_KEYS - INPUT_KEYS - set(expected):
            raise ValueError(f"Case {case.get('name')!r} has keys that would be ignored: {sorted(unknown)}")
        if missing := {*REQUIRED_KEYS, expected[0]} - keys:
            raise ValueError(f"Case {case.get('name')!r} lacks the keys {sorted(missing)}")
    return case


CASES = [validated(case) for file in sorted(HERE.glob("*cases.yaml")) for case in yaml.safe_load(file.read_text())]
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
    if "verdict" in case:
        assert report.verdict == case["verdict"]
    if "observed" in case:
        assert [rule.observed for rule in report.rules] == case["observed"]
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


@pytest.mark.quick
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(spark, case, request):
    case = on_engine(case, request.node.callspec.params["spark"])
    with session_settings(spark, {"spark.sql.session.timeZone": case.get("zone", "UTC")}):
        assert_case(spark, case)


@pytest.mark.parametrize("case", CASTING, ids=lambda case: case["name"])
def test_case_without_ansi(apache, case):
    settings = {"spark.sql.ansi.enabled": "false", "spark.sql.session.timeZone": case.get("zone", "UTC")}
    with session_settings(apache, settings):
        assert_case(apache, on_engine(case, "apache"))


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"counts": [], "verdikt": "halt"}, "ignored: .*verdikt"),
        ({"counts": [], "sail": {"refuse": ["x"]}}, "ignored: .*refuse"),
        ({"counts": [], "unsaid": ["x"]}, "ignored: .*unsaid"),
        ({"refused": ["x"], "verdict": "halt"}, "ignored: .*verdict"),
        ({"verdict": "halt"}, "lacks .*counts"),
    ],
)
def test_a_case_that_would_go_untested_is_refused(keys, complaint):
    with pytest.raises(ValueError, match=complaint):
        validated({"name": "case", "table": "SELECT 1", "rules": [], **keys})
