import pytest

from airflow_dq import split
from airflow_dq._suite import compiler
from tests.helpers import POSITIVE, suite

# Three bad rows of ten: one in the shop a, and two in b.
ROWS = "SELECT IF(id IN (0, 5, 6), 0, 1) AS qty, IF(id < 5, 'a', 'b') AS shop FROM range(10)"


@pytest.mark.parametrize(
    ("keys", "dropped"),
    [
        ({"max_violations": 3}, 0),
        ({"max_violations": 2}, 3),
        ({"max_violations": 0, "coverage": "50%"}, 3),
        ({"max_violations": 3, "coverage": "80%"}, 3),
        ({"max_violations": "{{ most }}"}, 0),
        ({"max_violations": 1, "per": "shop"}, 2),
    ],
)
def test_a_rule_passes_within_both_of_its_limits(spark, keys, dropped):
    rules = suite(POSITIVE | keys, defaults={"action": "drop", "coverage": "99%"}, variables={"most": 0})
    result = split(spark.sql(ROWS), rules, variables={"most": "3"})
    assert (result.report.rows_dropped, result.dropped.count(), result.kept.count()) == (dropped, dropped, 10 - dropped)
    assert result.report.rules[0].message.endswith("within max_violations (3)") == (not dropped)


def plan(rule):
    return compiler.plan_of(suite(rule), [], {}, None).rules[0]


def test_it_is_no_part_of_the_history():
    assert plan(POSITIVE).definition == plan(POSITIVE | {"max_violations": 5}).definition
