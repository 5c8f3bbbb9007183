"""Within the stated limits, a rule gives a verdict or an error that names it."""

import re

import pytest

from airflow_dq import SuiteError, check
from airflow_dq._core import chains, tokens
from airflow_dq._engine.backends import java_patterns
from tests.helpers import check_place, counts, gate, ids, suite, write_rows


@pytest.mark.parametrize(("engine", "terms"), [("sail", 1000), ("apache", 100)])
def test_a_long_chain_of_conditions(request, engine, terms):
    spark = request.getfixturevalue(engine)
    either = " OR ".join(f"id BETWEEN {n} AND {n} AND id <> 5" for n in range(1, terms))
    assert counts(check(spark.range(8), suite({"kind": "expression", "name": "e", "sql": either}))) == [2]


def test_a_sum_that_is_too_long_is_named(spark):
    with pytest.raises(SuiteError, match=r"rule 'e'.*limit"):
        check(spark.range(8), suite({"kind": "expression", "name": "e", "sql": "+".join(["id"] * 20_000) + " > 0"}))


@pytest.mark.parametrize(
    "condition",
    [
        "{0} OR x AND y",
        "NOT {0}",
        "CASE WHEN {0} THEN a OR b ELSE {0} END OR c",
        "f(a, {0}, b -> {0})",
        "a IS DISTINCT FROM b OR {0}",
    ],
)
def test_balancing_only_adds_brackets(condition):
    written = condition.format(" OR ".join(f"v = {n} AND w BETWEEN 1 AND 2" for n in range(40)))
    top = tokens.read(written)
    chains.balance(top)
    assert re.sub("[()]", "", tokens.write(top)) == re.sub("[()]", "", written)
    brackets = [token for token in tokens.flatten(top) if token.kind == "group" and token.caller != "f"]
    assert brackets
    assert all(re.fullmatch(r"\(*v = .* AND 2\)*", tokens.write(group.inner)) for group in brackets)


@pytest.mark.parametrize(("engine", "length"), [("sail", 200), ("apache", 40)])
def test_a_chain_of_computed_columns_that_each_use_the_last_twice(request, tmp_path, engine, length):
    computed = {f"c{n}": f"greatest(c{n - 1}, c{n - 1} + 1)" if n else "qty + 1" for n in range(length)}
    rule = {"kind": "range", "column": f"c{length - 1}", "min": length + 1}
    source = write_rows(tmp_path / "in.parquet", [(1, 1, "mon"), (2, 0, "mon")])
    assert counts(check_place(request.getfixturevalue(engine), source, rule, computed=computed)) == [1]


def test_a_repeated_choice_on_a_long_text(spark):
    rows = spark.sql("SELECT repeat('word ', 3000) AS v UNION ALL SELECT concat(repeat('word ', 3000), '!')")
    rules = [{"kind": "matches", "column": "v", "pattern": r"(\w|\s)*"}]
    rules.append({"kind": "expression", "name": "e", "sql": r"v RLIKE '^(?:[a-z]|-| )+$'"})
    assert counts(check(rows, suite(*rules))) == [1, 1]


@pytest.mark.parametrize(
    "pattern", [r"(ab|c)*", r"(a|b)", r"\(a|b\)*", r"[(a|b)*]", r"(a|b)*\1", r"\Q(a|b)*\E", r"(?s)(.|a)*"]
)
def test_other_patterns_stay_as_they_are(pattern):
    assert java_patterns.flattened(pattern) == pattern


def nested(levels):
    condition = "a > 1"
    for _ in range(levels):
        condition = f"IF({condition}, b, a) > 2.5"
    return condition


@pytest.mark.parametrize(
    "condition",
    [
        " OR ".join(f"a = {n}" for n in range(2, 300)),
        f"CASE {' '.join(f'WHEN a = {n} THEN {n}' for n in range(300))} END > 1",
        nested(20),
    ],
    ids=["or", "when", "nested"],
)
def test_long_conditions_on_a_text_file_count_and_split_alike(spark, tmp_path, condition):
    (tmp_path / "in.csv").write_text("id,a,b\n1,1,2\n2,5,7.5\n3,x,9\n")
    rule = {"kind": "expression", "name": "e", "sql": condition}
    gate(spark, tmp_path, tmp_path / "in.csv", tmp_path / "out", "overwrite", rule, quarantine=tmp_path / "bad")
    assert (ids(tmp_path / "out"), ids(tmp_path / "bad")) == (["2"], ["1", "3"])


def test_a_chain_of_fractions_computed_from_text(sail, tmp_path):
    (tmp_path / "in.csv").write_text("a\n0.1\n0.2\n")
    computed = {f"c{n}": f"c{n - 1} + 0.1" if n else "a + 0.1" for n in range(100)}
    rule = {"kind": "expression", "name": "e", "sql": "c99 = 10.1"}
    assert counts(check_place(sail, tmp_path / "in.csv", rule, computed=computed)) == [1]
