"""An imported check counts what its tool would count, or is listed."""

import json
from pathlib import Path

import pytest

from airflow_dq import check
from airflow_dq._authoring.importing import imported
from tests.authoring.test_suggest import saved

ROWS = r"""SELECT * FROM VALUES
    (1, 'Land\u0027s End', 19.99D, 19.99F, named_struct('country', 'NO'), 'NO', 'a', array(0.07D), 1, 'b_c'),
    (2, 'C:\\temp', 0.07D, 1.1F, named_struct('country', 'XX'), 'XX', 'X', array(1.1D, 0.005D), 1, 'c'),
    (3, '{{campaign}}', 0.1D + 0.2D, 1e7F, named_struct('country', 'XX'), 'NO', 'z', NULL, 2, 'b_c'),
    (4, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 2, 'b_c'),
    (5, 'x', -1e25D, 1e-30F, named_struct('country', 'SE'), 'NO', 'a', array(), 2, 'd')
    t(id, place, `Price (EUR)`, single, address, `flat.country`, grade, fees, result, `order`)"""


def draft_of(folder, text, adapter=None):
    (folder / "checks.yml").write_text(text)
    return imported(folder / "checks.yml", None, "halt", adapter)


@pytest.mark.parametrize(
    ("file", "counts"),
    [
        (
            "dbt.yml",
            {
                "quoted": 1,
                "pasted": 3,
                "keyword": 1,
                "apostrophe": 1,
                "alias": 3,
                "nested": 1,
                "clash_1": 0,
                "clash_2": 1,
                "groups": 1,
                "counts": 2,
            },
        ),
        (
            "soda.yml",
            {
                "quoted": 1,
                "configured": 1,
                "pair": 1,
                "braces": 2,
                "in_sql": 1,
                "schemas": 3,
                "joined": 2,
                "cte": 2,
                "shadow": 2,
                "comma": 3,
            },
        ),
        (
            "odcs.yml",
            {"schema": 0, "physical": 0, "backslash": 0, "schemas": 0, "property": 0, "in_set_place": 2, "one_limit": 2}
            | {"multipleOf_Price (EUR)": 1, "multipleOf_single": 1, "multipleOf_id": 3, "multipleOf_fees": 1},
        ),
        (
            "expectations.json",
            {"in_set_address.country": 2, "in_set_flat.country": 1, "not_contains_place": 1}
            | {"unexpected_rows": 1, "unexpected_rows_2": 2},
        ),
    ],
)
def test_names_literals_and_tables(spark, tmp_path, file, counts):
    draft = imported(Path(__file__).parent / "awkward" / file, None, "halt")
    assert [line for line in draft.left_out if not line.startswith("servers")] == []
    other = spark.sql("SELECT * FROM VALUES (1, 1), (2, 2) t(id, result)")
    suite = saved(draft, tmp_path).model_copy(update={"max_records": 0})
    report = check(spark.sql(ROWS), suite, dict.fromkeys(draft.referred, other))
    found = {rule.name: rule.observed if rule.kind == "query" else rule.violations for rule in report.rules}
    assert found == counts


def test_multiples_in_a_text_file(cli, tmp_path):
    contract = (
        "apiVersion: v3.1.0\nschema: [{name: t, properties: [{name: p, logicalTypeOptions: {multipleOf: 0.05}}]}]"
    )
    suite = draft_of(tmp_path, contract).text() + 'source: {path: t.csv, options: {sep: ";", decimal: ","}}\n'
    (tmp_path / "suite.yaml").write_text(suite)
    (tmp_path / "t.csv").write_text("id;p\n1;19,95\n2;-0,15\n3;0\n4;\n5;0,07\n6;free\n7;1000000\n")
    done = cli("check suite.yaml")
    assert (done.returncode, "2 of 7 rows" in done.stdout) == (1, True), done.stdout + done.stderr


def soda_query(folder, table, query, adapter=None):
    checks = {f"checks for {table}": ["row_count > 0", {"failed rows": {"fail query": query}}]}
    draft = draft_of(folder, json.dumps(checks), adapter)
    return draft.left_out[0] if draft.left_out else draft.rules[1][0]["sql"]


@pytest.mark.parametrize(
    ("table", "named", "read"),
    [
        ("orders", "Orders", "{{ self }}"),
        ("orders", "public.orders", "{{ self }}"),
        ("orders", "staging.orders", "staging_orders"),
        ("orders", "orders a, public.orders b", "{{ self }} a, public_orders b"),
        ("prod.orders", "orders", "{{ self }}"),
        ("prod.orders", 'orders a, "prod"."orders" b', "orders a, {{ self }} b"),
        ("prod.orders", "backup.prod.orders", "backup_prod_orders"),
        ("shop.orders", "shop.orders, shop.shop", "{{ self }}, shop_shop"),
        ("orders", "customers orders", "customers orders"),
        ("orders", "orders, target", "{{ self }}, target_2"),
        ("orders", "a.b_c, a_b.c", "a_b_c, a_b_c_2"),
        (
            "orders",
            "orders, (with orders as (select 1) select * from ORDERS) x",
            "{{ self }}, (with orders as (select 1) select * from ORDERS) x",
        ),
        ("orders", "/* from orders */ orders -- it's", "{{ self }}"),
    ],
)
def test_only_the_table_under_test_becomes_self(tmp_path, table, named, read):
    assert soda_query(tmp_path, table, f"select 1 from {named}") == f"select 1 from {read}"


@pytest.mark.parametrize(
    ("adapter", "condition", "expected"),
    [
        (None, r"a = 'C:\temp'", "depends on the warehouse"),
        ("postgres", r"a = 'C:\temp'", r"a = 'C:\\temp'"),
        ("snowflake", r"a = 'C:\\temp'", r"a = 'C:\\temp'"),
        (None, 'a = "paid"', "depends on the warehouse"),
        (None, '"a" = "b"', "`a` = `b`"),
        ("bigquery", 'a = "paid"', "a = 'paid'"),
        ("duckdb", 'a = "paid"', "a = `paid`"),
        ("spark", "a = 'it''s' or b = 1L", r"a = 'it\u0027s' or b = 1L"),
        ("postgres", "a ~ '^x'", "a RLIKE '^x'"),
        ("postgres", "a / b > 1", "drops the remainder"),
        ("postgres", "1.0 * a / b > 1", "1.0 * a / b > 1"),
        ("snowflake", "a rlike 'x'", r"CONCAT('^(?:', 'x', ')\\z')"),
        ("duckdb", r"a like 'x\_'", "escape in Spark"),
        (None, "a::numeric > 0.5", "without a scale"),
        (None, "a ~ '^x'", "cannot be read"),
        (None, "a = 'x", "cannot be read"),
        (None, "${column} > 1", "pastes its variable"),
    ],
)
def test_sql_means_what_it_did_in_its_warehouse_or_is_listed(tmp_path, adapter, condition, expected):
    assert expected in soda_query(tmp_path, "t", f"select 1 from t where {condition}", adapter)


def test_two_tables_never_share_a_reference_nor_two_keys_a_computed_column(tmp_path):
    draft = draft_of(
        tmp_path,
        """models:
- name: t
  tests:
  - relationships: {column_name: a, field: id, to: "ref('shops')"}
  - relationships: {column_name: b, field: id, to: "source('raw', 'shops')"}
  - dbt_utils.unique_combination_of_columns: {combination_of_columns: [a_b, c]}
  - dbt_utils.unique_combination_of_columns: {combination_of_columns: [a, b_c]}""",
    )
    model, source, first, second = saved(draft, tmp_path).rules
    assert (model.reference, source.reference) == ("shops", "raw_shops")
    assert "# The reference raw_shops stands for the table raw.shops." in draft.text()
    assert ["`a_b`" in draft.keys["computed"][rule.columns[0]] for rule in (first, second)] == [True, False]
