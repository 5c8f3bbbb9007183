"""Repairs in a suite's file."""

import pytest

from airflow_dq import Suite
from airflow_dq._authoring import lint
from airflow_dq._core import policy
from airflow_dq._suite import compiler, constraints
from airflow_dq.testing import assert_examples
from tests.helpers import POSITIVE, ROOT, suite


def test_only_a_repair_that_a_rule_reads_is_part_of_its_definition():
    def digests(**repairs):
        stated = suite(POSITIVE, repairs=repairs, computed={"qty": "boxes * 2"})
        (rule,) = compiler.plan_of(stated, [], {}, None).rules
        return {rule.definition, rule.legacy_definition} - {None}

    assert digests(day="trim(day)") == digests()
    assert not digests(boxes="abs(boxes)") & (digests() | digests(boxes="-boxes"))


def test_the_report_of_a_suite_without_repairs_has_no_new_keys():
    assert not {"repairs", "warnings"} & set(
        policy.idle_report(compiler.plan_of(suite(POSITIVE), [], {}, None)).to_dict()
    )


def test_an_included_file_brings_its_repairs(tmp_path):
    (tmp_path / "tidy.yaml").write_text("repairs: {'{{ name }}': 'nullif(`{{ name }}`, {{ none }})', day: trim(day)}")
    (tmp_path / "s.yaml").write_text(
        "name: s\ninclude: [{path: tidy.yaml, variables: {name: note, none: n/a}}]\nrepairs: {day: lower(day)}"
    )
    assert Suite.load(tmp_path / "s.yaml").repairs == {"note": "nullif(`note`, 'n/a')", "day": "lower(day)"}


def test_lint_finds_a_repairs_mistakes(tmp_path):
    (tmp_path / "s.yaml").write_text("name: s\nrepairs:\n  a: lowr(a)\n  b: rand()\n")
    first, second = lint.problems_of(tmp_path / "s.yaml")
    assert (first.line, second.line) == (3, 4)
    assert "Did you mean 'lower'" in first.message and "not deterministic" in second.message


def test_a_constraint_judges_the_tables_values_as_they_are():
    stated = suite(POSITIVE | {"action": "halt"}, repairs={"qty": "abs(qty)"})
    plan = constraints.constraint_job(stated, table="/t", variables={}, dry_run=True, folder=ROOT).plan
    assert (len(plan.rules), plan.repairs) == (1, [])


def test_examples_are_repaired_first(sail):
    repairs = {"qty": "abs(try_cast(qty AS INT))", "day": "trim(day)"}
    assert_examples(suite(POSITIVE | {"examples": {"pass": ["-1"], "fail": ["0"]}}, repairs=repairs), sail)
    with pytest.raises(AssertionError, match="a cast fails in the repair of qty"):
        assert_examples(suite(POSITIVE | {"examples": {"pass": ["many"]}}, repairs=repairs), sail)
