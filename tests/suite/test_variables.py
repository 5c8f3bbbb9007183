"""`{{ name }}` is filled in, or refused. It is never taken literally."""

from datetime import date
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import pytest

from airflow_dq import Suite, SuiteError
from airflow_dq._suite import compiler
from tests.helpers import destination_of, suite

NOT_NULL = {"kind": "not_null", "column": "a"}


def job(checked, variables, source="in.parquet"):
    return compiler.check_job(
        checked, source=source, references={}, variables=variables, now="2026-03-01", folder=Path("/")
    )


@pytest.mark.parametrize(
    ("kind", "stated", "value", "plain"),
    [
        ("in_set", {"values": ["{{ v }}", "x-{{ v }}"]}, "a", {"values": ["a", "x-a"]}),
        ("in_set", {"values": ["{{ v }}", 3]}, [1, 2], {"values": [1, 2, 3]}),
        ("not_in_set", {"values": "{{ v }}"}, '["a", 1.5]', {"values": ["a", Decimal("1.5")]}),
        ("in_set", {"values": ["{{ v }}"]}, "{{ w }}", None),
        ("range", {"min": "{{ v }}", "max": 9}, "1.5", {"min": 1.5, "max": 9}),
        ("range", {"min": "{{ v }}T06:00:00"}, date(2026, 3, 1), {"min": "2026-03-01T06:00:00"}),
        ("length", {"min": 1, "max": "{{ v }}"}, "12", {"min": 1, "max": 12}),
        ("not_null", {"coverage": "{{ v }}%", "halt_above": "{{v}}"}, 0.5, {"coverage": "0.5%", "halt_above": 0.5}),
        ("not_in_future", {"tolerance": "{{ v }}"}, "5m", {"tolerance": "5m"}),
        ("matches", {"pattern": "{{ v }}.*"}, ".", {"pattern": r"\x{2e}.*"}),
    ],
)
def test_a_rule_with_a_variable_is_the_rule_with_its_value(kind, stated, value, plain):
    templated = suite({"kind": kind, "column": "a", **stated})
    assert Suite.model_validate_json(templated.model_dump_json()) == templated
    (filled,) = job(templated, {"v": value}).plan.rules
    if plain is None:
        assert filled.shape.test.values == [value]
        return
    (expected,) = job(suite({"kind": kind, "column": "a", **plain}), {}).plan.rules
    assert (filled.shape, filled.coverage, filled.halt_above) == (
        expected.shape,
        expected.coverage,
        expected.halt_above,
    )
    with pytest.raises(SuiteError, match="the variable 'v' was not given"):
        job(templated, {})
    with pytest.raises(SuiteError, match="the variable 'v' was not given"):
        compiler.require_names(templated, [], ["w"], None)
    compiler.require_names(templated, [], ["v"], None)


def test_the_values_of_a_variable_share_one_history():
    templated = suite({"kind": "range", "column": "a", "min": "{{ v }}"})
    assert len({job(templated, {"v": v}).plan.rules[0].definition for v in (1, 2)}) == 1


def test_the_shares_of_a_suite():
    templated = suite(NOT_NULL, max_dropped="{{ v }}", defaults={"action": "drop", "coverage": "{{ v }}"})
    plan = job(templated, {"v": "10%"}).plan
    assert plan.max_dropped == plan.rules[0].coverage == Fraction(1, 10)


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        ({"min": "{{ v }}", "max": 1}, 2, "with its variables filled in: no value can be at least 2"),
        ({"min": "{{ v }}"}, "lots", "min: 'lots' is not a number"),
        ({"min": "{{ v }}", "max": 1}, None, "has no value"),
        ({"min": "{{ params.v }}"}, 1, "Jinja is not rendered here"),
        ({"min": 1, "filter": "day = '{{ v | ds }}'"}, 1, "Jinja is not rendered here"),
    ],
)
def test_a_value_that_does_not_fit(keys, value, message):
    with pytest.raises(SuiteError, match=f"rule 'range_a'.*{message}"):
        job(suite({"kind": "range", "column": "a", **keys}), {"v": value})


@pytest.mark.parametrize(
    ("source", "filled"),
    [
        ("in/{{ v }}.csv", "/in/it's.csv"),
        ({"table": "sales.{{ n }}"}, "sales.eu"),
        (
            {"query": "SELECT /*+ hint */ * FROM t_{{ n }} WHERE a = '{{ v }}%' AND b = {{ v }}"},
            r"SELECT /*+ hint */ * FROM t_eu WHERE a = 'it\u0027s%' AND b = 'it\u0027s'",
        ),
        (
            {"jdbc": {"url": "jdbc:x:y", "query": 'SELECT * FROM "{{ n }}" WHERE a = {{ v }}'}},
            """SELECT * FROM "eu" WHERE a = 'it''s'""",
        ),
    ],
)
def test_a_location(source, filled):
    for stated, given in (({"source": source}, None), ({}, source)):
        found = job(suite(NOT_NULL, **stated), {"v": "it's", "n": "eu"}, given).source
        assert found.options.get("query", found.address) == filled
        with pytest.raises(SuiteError, match=r"source: the variable '.' was not given"):
            job(suite(NOT_NULL, **stated), {}, given)


def test_a_variable_cannot_add_sql_to_a_name():
    with pytest.raises(SuiteError, match="may hold only letters"):
        job(suite(NOT_NULL), {"t": "a UNION SELECT 1"}, {"query": "SELECT * FROM {{ t }}"})


def test_where_rows_are_written():
    arguments = {
        "target": "/out/{{ v }}",
        "mode": "overwrite_partitions",
        "batch": "{{ v }}",
        "partitions": {"day": "{{ v }}"},
    }
    found = destination_of(**arguments, variables={"v": "mon"})
    assert (found.target.address, found.batch, found.partitions) == ("/out/mon", "mon", {"day": ["mon"]})
    with pytest.raises(SuiteError, match="the variable 'v' was not given"):
        destination_of(**arguments)
