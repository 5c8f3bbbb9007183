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
        *("amount format", "email quality text", "orders quality custom"),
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
        **dict.fromkeys(("not_null_id", "not_null_status", "not_null_status_warn", "unique_id_status"), (0, "pass")),
        **dict.fromkeys(halting, (1, "halt")),
        "in_set_status": (1, "warn"),
        "expression_amount": (2, "halt"),
    }
    assert subjects(draft) == [
        *("id my_own_test", "id data_type", "status accepted_values", "status unique"),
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


def of_text(tmp_path, text, table=None, adapter=None):
    (tmp_path / "file.yml").write_text(text)
    draft = imported(tmp_path / "file.yml", table, None, adapter)
    return [rule for rule, _ in draft.rules], draft.left_out


@pytest.mark.parametrize(
    ("adapter", "written", "pattern"),
    [
        ("snowflake", r"^\\w+$", r"^\w+$"),
        ("duckdb", r"^\\w+$", r"^\\w+$"),
        (None, r"^\w+$", r"^\w+$"),
        (None, r"^\\w+$", None),
        ("spark", r"^\w+$", None),
    ],
)
def test_a_dbt_pattern_is_read_as_its_warehouse_reads_it(tmp_path, adapter, written, pattern):
    test = f"dbt_expectations.expect_column_values_to_match_regex: {{column_name: a, regex: '{written}'}}"
    rules, left_out = of_text(tmp_path, f"models: [{{name: t, tests: [{test}]}}]", adapter=adapter)
    assert ([rule["pattern"] for rule in rules], len(left_out)) == ([pattern] if pattern else [], pattern is None)


def test_the_versions_of_a_dbt_model(tmp_path):
    text = """models:
- name: t
  latest_version: 2
  columns: [{name: a, tests: [not_null]}, {name: b, tests: [not_null]}]
  versions:
  - {v: 1}
  - {v: 2, columns: [{include: all, exclude: [b]}, {name: c, tests: [unique]}]}
  - {v: 3, columns: [{include: [b]}], tests: [relationships: {column_name: b, to: "ref('u', v=2)", field: id}]}"""
    found = {table: of_text(tmp_path, text, table)[0] for table in (None, "t.v1", "t.v3")}
    columns = {table: [rule["column"] for rule in rules] for table, rules in found.items()}
    assert (columns, found["t.v3"][1]["reference"]) == (
        {None: ["a", "c"], "t.v1": ["a", "b"], "t.v3": ["b", "b"]},
        "u_v2",
    )
    assert [line[:9] for line in of_text(tmp_path, text)[1]] == ["version 1", "version 3"]


def test_a_contracts_scalar_objects_and_stray_service_levels_are_listed(tmp_path):
    rules, left_out = of_text(
        tmp_path,
        """apiVersion: v3.1.0
schema: [{name: t, properties: [{name: a, logicalType: object, physicalType: money}]}]
slaProperties: [{property: latency, value: 1, unit: d, element: other.a}]""",
    )
    assert (rules[0]["columns"], left_out[1]) == ({"a": "any"}, "slaProperties latency: there is no table other")


@pytest.mark.parametrize(
    ("text", "rule", "cause"),
    [
        (
            "checks for t:\n- missing_count(a) < 3\n- anomaly detection for row_count",
            {"kind": "not_null", "column": "a", "max_violations": 2},
            "no kind matches",
        ),
        (
            "dataset: d/t\nchecks: [{row_count: null}, failed_rows: {expression: 'a > \"b\"'}]",
            {"kind": "row_count", "min": 1},
            "double quotes",
        ),
        (
            """{name: t, expectations: [{type: expect_column_values_to_be_unique, kwargs: {column: a, mostly: 1.0}},
            {type: expect_table_row_count_to_equal, kwargs: {value: {$PARAMETER: n}}}]}""",
            {"kind": "unique", "column": "a", "keep": "none"},
            "parameter",
        ),
    ],
)
def test_soda_and_great_expectations(tmp_path, text, rule, cause):
    rules, (reason,) = of_text(tmp_path, text)
    assert (rules, cause in reason) == ([rule], True)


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
