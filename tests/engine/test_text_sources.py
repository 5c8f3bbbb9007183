"""The catalogue on CSV files, whose columns have no types."""

import operator
from fractions import Fraction

from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_dq import check
from tests.helpers import check_place, counts, suite

CSV = "id;qty;cap;day;zip\n1;9,5;10;01.03.2026;01234\n2;10,0;10;03.03.2026;1234\n3;x;10;;\n"
OPTIONS = {"sep": ";", "decimal": ",", "dateFormat": "dd.MM.yyyy"}
RELATIONS = {"<=": operator.le, "<": operator.lt}


def test_text_is_read_in_the_files_spelling(spark, tmp_path):
    (tmp_path / "in.csv").write_text(CSV)
    source = {"path": str(tmp_path / "in.csv"), "options": OPTIONS}
    expected = [
        ({"kind": "compare", "columns": ["qty", "cap"], "relation": "<="}, 1, None),
        ({"kind": "compare", "columns": ["qty", "cap"], "relation": "="}, 2, None),
        ({"kind": "parses_as", "column": "qty", "type": "number"}, 1, None),
        ({"kind": "not_in_future", "column": "day"}, 1, None),
        ({"kind": "schema", "columns": {"id": "int", "qty": "number", "day": "date", "zip": "string"}}, 1, 1),
        ({"kind": "aggregate", "function": "sum", "column": "qty", "max": 20, "filter": "id < 3"}, 0, 19.5),
        (
            {"kind": "aggregate", "function": "min", "column": "day", "min": "2026-03-01"},
            0,
            "2026-03-01T00:00:00+00:00",
        ),
        ({"kind": "no_gaps", "column": "day", "every": "1d"}, 1, 1),
        ({"kind": "has_values", "column": "qty", "values": [10, 11]}, 1, 1),
        ({"kind": "query", "sql": "SELECT id FROM {{ self }} WHERE id < cap AND zip <> '1234'"}, 1, 1),
        ({"kind": "same_rows", "reference": "same", "key": "id"}, 0, 0),
        ({"kind": "query", "sql": "SELECT * FROM same WHERE id > cap"}, 0, 0),
    ]
    rules = [{**rule, "name": str(n), "action": "warn"} for n, (rule, _, _) in enumerate(expected)]
    report = check_place(spark, source, *rules, references={"same": source}, now="2026-03-02")
    assert [(rule.violations, rule.observed) for rule in report.rules] == [case[1:] for case in expected]


def test_a_value_that_is_not_of_its_declared_type_fails_a_table_rule(sail, tmp_path):
    (tmp_path / "in.csv").write_text(CSV)
    rules = [
        {"kind": "query", "name": "q", "sql": "SELECT * FROM {{ self }} WHERE qty < 0", "action": "warn"},
        {"kind": "aggregate", "function": "mean", "column": "qty", "min": 0, "action": "warn"},
    ]
    source = {"path": str(tmp_path / "in.csv"), "options": OPTIONS, "schema": "qty DOUBLE"}
    assert counts(check_place(sail, source, *rules)) == [1, 1]


@settings(max_examples=8)
@given(st.lists(st.tuples(st.integers(-(10**6), 10**6), st.integers(-3, 3)), min_size=20, max_size=20))
def test_compare_agrees_with_exact_arithmetic_in_every_type(sail, pairs):
    rows = [(f"{(cents + step) / 100:.2f}", f"{cents / 100:.2f}") for cents, step in pairs]
    casts = [
        f"CAST({name} AS {kind}) AS {name}{n}"
        for name in "ab"
        for n, kind in enumerate(["STRING", "DOUBLE", "DECIMAL(9, 2)"])
    ]
    table = sail.createDataFrame(rows, "a STRING, b STRING").selectExpr(*casts)
    tried = [(relation, [f"a{n}", f"b{(n + 1) % 3}"]) for relation in RELATIONS for n in range(3)]
    rules = [{"kind": "compare", "name": str(t), "relation": t[0], "columns": t[1], "tolerance": 0.02} for t in tried]
    assert counts(check(table, suite(*rules))) == [
        sum(not RELATIONS[relation](Fraction(a) - Fraction(b), Fraction("0.02")) for a, b in rows)
        for relation, _ in tried
    ]
