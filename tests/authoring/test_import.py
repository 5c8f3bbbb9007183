import subprocess
from pathlib import Path

import pytest

from airflow_dq import SuiteError, check
from airflow_dq._authoring.importing import imported
from tests.authoring.test_suggest import saved
from tests.helpers import BIN

HERE = Path(__file__).parent
ORDERS = """SELECT *, TIMESTAMP '2026-03-01 00:00:00Z' AS at FROM VALUES
    (1, 2.5, 'x@a.org', 'paid', 'a', array('ab'), named_struct('lat', 1)),
    (2, 0.0, '', 'NO', 'a', array('ab', 'ab'), NULL),
    (2, 100.2, 'long@b.org', 'lost', 'z', array('a'), named_struct('lat', NULL))
    t(id, amount, email, status, customer, tags, geo)"""


def outcomes(spark, draft, folder):
    references = {"customers": spark.sql("SELECT 'a' AS code")}
    report = check(spark.sql(ORDERS), saved(draft, folder), references, now="2026-03-04")
    return {rule.name: (rule.violations, rule.outcome) for rule in report.rules}


def subjects(draft):
    return [line.split(":")[0] for line in draft.left_out]


def test_a_contract(spark, tmp_path):
    draft = imported(HERE / "contract.yaml", "orders", None)
    clean = ("schema", "not_null_id", "unique_email")
    once = ("unique_id", "greater_than_amount", "maximum_amount", "multipleOf_amount", "mean", "has_format_email")
    once += ("max_length_email", "exists_in_customer", "uniqueItems_tags", "min_length_tags", "not_null_geo.lat")
    assert outcomes(spark, draft, tmp_path) == {
        **dict.fromkeys(clean, (0, "pass")),
        **dict.fromkeys([*once, "row_count", "freshness_at"], (1, "warn")),
        "matches_email": (2, "warn"),
        "not_in_set_email": (1, "pass"),
        "in_set_status": (1, "halt"),
    }
    assert subjects(draft) == [
        *("amount format", "email quality duplicateValues", "email quality text", "orders quality custom"),
        *("orders quality duplicateValues", "slaProperties retention"),
    ]


def test_a_contract_of_version_3_0(tmp_path):
    (tmp_path / "c.yaml").write_text(
        """apiVersion: v3.0.2\nschema:\n- name: t\n  properties:
  - {name: a, logicalType: date, logicalTypeOptions: {minimum: "2020-01-01", exclusiveMinimum: true}}
  - {name: b, quality: [{rule: validValues, validValues: [1]}, {rule: duplicateCount, mustBeGreaterThan: 1}]}"""
    )
    draft = imported(tmp_path / "c.yaml", None, "halt")
    schema, bounded, listed = saved(draft, tmp_path).rules
    assert (schema.columns["a"], str(bounded.greater_than), listed.values) == ("any", "2020-01-01", [1])
    assert (draft.keys["defaults"], subjects(draft)) == ({"action": "halt"}, ["b quality duplicateCount"])


def test_a_dbt_model_and_source(sail, tmp_path):
    draft = imported(HERE / "schema.yml", "orders", None)
    halting = (
        "unique_id",
        "exists_in_customer",
        "range_amount",
        "aggregate_amount",
        "small",
        "reconciles",
        "unique_id_2",
    )
    assert outcomes(sail, draft, tmp_path) == {
        **dict.fromkeys(("not_null_id", "not_null_status", "unique_id_status"), (0, "pass")),
        **dict.fromkeys(halting, (1, "halt")),
        "in_set_status": (1, "warn"),
        "expression_amount": (2, "halt"),
    }
    assert subjects(draft) == [
        *("id my_own_test", "id data_type", "status not_null", "status accepted_values", "status unique"),
        *("amount dbt_expectations.expect_column_values_to_match_regex", "orders unique"),
    ]
    assert outcomes(sail, imported(HERE / "schema.yml", "shop.events", None), tmp_path) == {
        "freshness_warn_after": (1, "warn"),
        "freshness_error_after": (0, "pass"),
    }


def test_the_command_prints_the_suite_and_lists_the_rest():
    command = [BIN / "airflow-dq", "import", HERE / "schema.yml", "--table", "orders"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == imported(HERE / "schema.yml", "orders", None).text()
    assert "--ref: customers." in done.stdout
    assert "Not carried over: id my_own_test: no kind matches this test" in done.stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("name: a suite", "neither"),
        ("apiVersion: v2.2.2", "only v3"),
        ("apiVersion: v3.0.0", "no table"),
        ("models: [{name: a}, {name: b}]", "--table: a, b"),
        ("models: [{name: a, columns: {b: 1}}]", "columns must be a list"),
        ("models: [{name: a, tests: [{accepted_values: 5}, {}]}]", "documented form"),
    ],
)
def test_refusals(tmp_path, content, cause):
    (tmp_path / "file.yml").write_text(content)
    with pytest.raises(SuiteError, match=cause):
        imported(tmp_path / "file.yml", None, None).text()
