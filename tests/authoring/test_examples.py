from typing import Literal

import pytest

from airflow_dq import Suite, SuiteError, check
from airflow_dq._suite import compiler
from airflow_dq.rules import ValueRule
from airflow_dq.testing import assert_examples
from tests import manual
from tests.helpers import POSITIVE, counts, suite

WRONG = """name: s
defaults: {action: warn}
rules:
  - kind: range
    column: qty
    min: 0
    coverage: 0%
    examples:
      pass: [1, -1]
      fail:
        - -1
        - {qty: 2}
  - {kind: expression, name: e, sql: nope > 0, examples: {pass: [{a: 1}]}}
  - {kind: not_null, column: untested}
"""


def test_the_manuals_examples(tmp_path):
    manual.save_files("rules-as-code.md", tmp_path)
    printed = manual.shell(
        manual.blocks("rules-as-code.md#lint-and-test", "sh")[0] + "pytest -q test_rules.py", tmp_path
    )
    assert "Examples: 6. Wrong: 0." in printed
    assert "1 passed" in printed


def test_wrong_examples_are_listed_with_their_lines(cli, tmp_path):
    (tmp_path / "s.yaml").write_text(WRONG)
    done = cli("test s.yaml --engine sail")
    *faults, total = done.stdout.splitlines()
    assert [line.split(": ")[0:4:3] for line in faults] == [
        ["s.yaml:9", "it fails"],
        ["s.yaml:12", "it passes"],
        ["s.yaml:13", "it cannot run"],
    ]
    assert (done.returncode, total) == (1, "Examples: 5. Wrong: 3. Rules without examples: 1.")


def test_examples_of_every_form(spark):
    rules = [
        {**POSITIVE, "column": "net", "examples": {"pass": [{"gross": 2}], "fail": [{"gross": 1}]}},
        {**POSITIVE, "name": "each", "elements": True, "examples": {"pass": [[1, 2.5]], "fail": [[1, 0], 0]}},
        {"kind": "not_null", "column": "geo.lat", "examples": {"fail": [{"geo": {"lat": None}}]}},
        {"kind": "any_not_null", "columns": ["a", "b"], "examples": {"pass": [{"a": 1}, {"b": "x'"}], "fail": [{}]}},
        {"kind": "row_count", "min": 1, "examples": {"pass": [{"a": 1}], "fail": [[]]}},
        {"kind": "schema", "columns": ["a", "b"], "examples": {"pass": [{"a": 1, "b": 1}], "fail": [{"a": 1}]}},
        {"kind": "not_in_future", "column": "d", "examples": {"now": "2020-01-01", "fail": ["2020-01-02"]}},
        {
            "kind": "exists_in",
            "column": "id",
            "reference": "known",
            "examples": {"references": {"known": [{"id": 1}]}, "pass": [1], "fail": [[1, "x"]]},
        },
    ]
    computed = {"half": "gross / 2", "other": "absent + 1", "net": "half - 0.5"}
    assert_examples(suite(*rules, computed=computed, key=["absent"], defaults={"action": "warn"}), spark)


def test_text_is_read_as_the_sources_is(sail):
    rule = {"kind": "expression", "name": "e", "sql": "a < b", "examples": {"pass": [{"a": "9,5", "b": "10"}]}}
    assert_examples(suite(rule, source={"path": "x.csv", "options": {"decimal": ","}}), sail)
    with pytest.raises(AssertionError, match="example 1 under pass: it fails"):
        assert_examples(suite(rule), sail)


def test_no_examples_is_no_pass_and_examples_are_no_part_of_a_definition(sail):
    with pytest.raises(AssertionError, match="has examples"):
        assert_examples(suite(POSITIVE), sail)
    plans = [compiler.plan_of(suite(rule), [], {}, "2026-03-01") for rule in (POSITIVE, {**POSITIVE, "examples": {}})]
    assert plans[0] == plans[1]


def test_an_installed_packages_kinds_work_in_yaml(tmp_path):
    manual.save_files("rules.md", tmp_path)
    (tmp_path / "shop-1.dist-info").mkdir()
    (tmp_path / "shop-1.dist-info/METADATA").write_text("Name: shop\nVersion: 1\n")
    (tmp_path / "shop-1.dist-info/entry_points.txt").write_text("[airflow_dq.rules]\nshop = shop_rules\n")
    script = (
        "export PYTHONPATH=.; airflow-dq test shop.yaml --engine sail; airflow-dq schema | grep -c '\"multiple_of\"'"
    )
    assert manual.shell(script, tmp_path).splitlines()[0] == "Examples: 7. Wrong: 0. Rules without examples: 0."


class StartsWith(ValueRule):
    kind: Literal["starts_with"] = "starts_with"
    value_type = "string"
    prefix: str

    def condition(self, value):
        return f"startswith({value}, {self.literal(self.prefix)})"


def test_an_own_kind_gets_the_shared_machinery(spark):
    rows = spark.sql("SELECT * FROM VALUES (array('it''s', 'x'), 12), (array('it\\'s'), 21), (NULL, NULL) t(a, n)")
    rules = [
        StartsWith(column="a", prefix="it'", elements=True, filter="n > 12"),
        {"kind": "starts_with", "column": "n", "prefix": "1", "nulls": "fail"},
    ]
    assert counts(check(rows, suite(*rules))) == [0, 2]


def test_a_kinds_name_is_taken_once_and_its_sql_is_vetted():
    with pytest.raises(TypeError, match="belongs to"):

        class Mine(StartsWith):
            kind: Literal["range"] = "range"

    class Lucky(StartsWith):
        kind: Literal["lucky"] = "lucky"

        def condition(self, value):
            return "rand() > 0.5"

    with pytest.raises(SuiteError, match="not deterministic"):
        Suite(name="s", rules=[{"kind": "lucky", "column": "a", "prefix": "", "action": "warn"}])
