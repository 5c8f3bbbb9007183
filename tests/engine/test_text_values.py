"""How a text file's value is read depends on the rule and on its own row, and never on the other rows."""

import pytest

from airflow_dq._core.errors import SuiteError
from tests.helpers import check_place, counts

ROWS = {
    1: "9,10",
    2: "10,9",
    3: "lots,5",
    4: "apple,pear",
    5: "2026/1/5,2026-01-10",
    6: "0.10,0.1",
    7: "5,2026-01-10",
    8: "01.03.2026,28.02.2026",
    9: "9007199254740993,9007199254740992",
}
# Each condition, and the rows that meet it.
CONDITIONS = {
    "a <= b": {1, 4, 5, 6},
    "a = b": {6},
    "a + 1 <= b": {1, 5},
    "a * 3 = b + 0.2": {6},
    "year(a) = 2026 AND a = '2026-1-5'": {5},
    "b >= '2026-01-02'": {5, 7},
    "a >= 'b'": {3},
    "CASE WHEN a > 9.5 THEN a ELSE b END BETWEEN 1 AND 10": {1, 2},
    "twice > b": {1, 2, 6, 9},
    "greatest(a, b) = 10": {1, 2},
}


def saved(folder, lines, header="id,a,b"):
    (folder / "in.csv").write_text("\n".join([header, *lines]) + "\n")
    return folder / "in.csv"


def meeting(spark, source):
    rules = [{"kind": "expression", "name": sql, "sql": sql, "action": "warn"} for sql in CONDITIONS]
    report = check_place(spark, source, *rules, key=["id"], computed={"twice": "a * 2"}, max_records=100)
    return {rule.name: set(ROWS) - {int(record.key["id"]) for record in rule.records} for rule in report.rules}


@pytest.mark.parametrize(
    ("engine", "others"),
    [
        ("sail", "1,2"),
        ("sail", "x,y"),
        ("sail", "2026-01-01,2026-01-02 10:00"),
        pytest.param("apache", "1e9,x", marks=pytest.mark.stack),
    ],
)
def test_other_rows_change_no_result(request, tmp_path, engine, others):
    source = saved(tmp_path, [f"{id},{row}" for id, row in ROWS.items()] + [f"0,{others}"] * 30)
    assert meeting(request.getfixturevalue(engine), source) == CONDITIONS


def test_sql_that_sees_other_rows(spark, tmp_path):
    source = saved(tmp_path, ["1,9,k", "2,10,k", "3,n/a,k", "4,n/a,7", "5,n/a,7"])
    rules = [
        {"kind": "unique", "column": "b", "order_by": "a desc, id"},
        {"kind": "expression", "name": "top", "sql": "a >= (SELECT max(a) FROM {{ self }})"},
        {"kind": "expression", "name": "same", "sql": "b = lag(b) OVER (ORDER BY id)", "nulls": "pass"},
        {"kind": "query", "name": "q", "sql": "SELECT * FROM {{ self }} WHERE a < id", "action": "warn"},
        {"kind": "aggregate", "function": "max", "column": "a", "max": 10, "filter": "id < 3", "action": "warn"},
    ]
    report = check_place(spark, source, *rules, key=["id"])
    assert [{record.key["id"] for record in rule.records} for rule in report.rules[:3]] == [{*"135"}, {*"1345"}, {"4"}]
    assert "a value is not of its type in 3 rows" in report.rules[3].message
    assert report.rules[4].observed == 10


@pytest.mark.parametrize(
    ("values", "bound", "fix"),
    [
        (["46082", "46083"], "2026-01-01", "serial numbers"),
        (["12 kg", "9 kg"], 0, "unit or currency"),
        (["$5.00", "$7"], 0, "unit or currency"),
        (['"1,234.50"', '"12,000.00"'], 0, "thousands separators"),
    ],
)
def test_a_whole_column_that_cannot_be_read_is_named(sail, tmp_path, values, bound, fix):
    source = saved(tmp_path, values, header="a")
    rules = [{"kind": "range", "column": "a", "min": bound, "action": "warn"}]
    rules.append({"kind": "aggregate", "function": "min", "column": "a", "min": bound, "action": "warn"})
    by_row, by_table = check_place(sail, source, *rules).rules
    assert "The whole column cannot be read" in by_row.message
    assert fix in by_row.message
    assert fix in by_table.message
    with pytest.raises(SuiteError, match=f"in another format.*{fix}"):
        check_place(sail, source, rules[0] | {"action": "drop"})
    with pytest.raises(SuiteError, match=f"the whole column cannot be read.*{fix}"):
        check_place(sail, source, {"kind": "not_null", "column": "a", "filter": f"a > {bound!r}"})


def test_schema_treats_json_as_csv(sail, tmp_path):
    (tmp_path / "in.json").write_text('{"n": 1, "a": 20, "big": 1e10, "half": 0.5}\n')
    columns = {"n": "int", "a": "double", "big": "decimal(11,0)", "half": "string"}
    rules = [{"kind": "schema", "name": "all", "columns": columns, "ordered": True, "action": "warn"}]
    rules.append({"kind": "schema", "name": "half", "columns": {"half": "int"}, "action": "warn"})
    for source in (tmp_path / "in.json", saved(tmp_path, ["1,20,1e10,0.5"], header="n,a,big,half")):
        assert counts(check_place(sail, source, *rules)) == [0, 1]


def test_keys_and_windows_on_declared_columns(spark, tmp_path):
    source = {
        "path": str(saved(tmp_path, ["1,1.50,2", "2,15e-1,10", "3,1.505,1"])),
        "schema": "a DECIMAL(5,2), b DOUBLE",
    }
    rules = [{"kind": "unique", "column": "a", "order_by": "b desc"}]
    rules.append({"kind": "expression", "name": "first", "sql": "rank() OVER (PARTITION BY a ORDER BY b) = 1"})
    report = check_place(spark, source, *rules, key=["id"])
    assert [{record.key["id"] for record in rule.records} for rule in report.rules] == [{"1", "3"}, {"2", "3"}]


@pytest.mark.parametrize(
    ("rows", "rule", "cause"),
    [
        ("ok ,1", {"kind": "in_set", "column": "a", "values": ["ok"]}, "white space around them"),
        ("ok ,1", {"kind": "matches", "column": "a", "pattern": "ok"}, "white space around them"),
        ("OK,1", {"kind": "in_set", "column": "a", "values": ["ok"]}, "only in letter case"),
        ("e\u0301,1", {"kind": "in_set", "column": "a", "values": ["\u00e9"]}, "Unicode NFD"),
        ("\uff4f\uff4b,1", {"kind": "in_set", "column": "a", "values": ["ok"]}, "full-width letters"),
        ("\uff4f\uff4b,1", {"kind": "matches", "column": "a", "pattern": "ok"}, "full-width letters"),
        ("o\u200bk,1", {"kind": "in_set", "column": "a", "values": ["ok"]}, "invisible character"),
        ("ok.,1", {"kind": "in_set", "column": "a", "values": ["ok"]}, "full stop"),
        ("No.,1", {"kind": "matches", "column": "a", "pattern": "ok"}, None),
        ("ok,(5)", {"kind": "expression", "name": "e", "sql": "b < 9"}, "in brackets"),
        ("ok,\u22125", {"kind": "range", "column": "b", "max": 9}, "typographic minus"),
        ("ok,\uff15", {"kind": "range", "column": "b", "max": 9}, "full-width"),
        ("Total,10", {"kind": "range", "column": "b", "max": 9}, "row of totals"),
        ("Total,10", {"kind": "row_count", "max": 2, "action": "warn"}, "row of totals"),
        ("no ,1", {"kind": "in_set", "column": "a", "values": ["ok"]}, None),
        ("Totally,10", {"kind": "range", "column": "b", "max": 9}, None),
    ],
)
def test_a_row_that_only_looks_right_is_explained(sail, tmp_path, rows, rule, cause):
    (tmp_path / "in.csv").write_text(f"a,b\nok,4\nok,6\n{rows}\n", encoding="utf-8")
    message = check_place(sail, tmp_path / "in.csv", rule).rules[0].message
    assert cause in message if cause else message.endswith("1 of 3 rows (33.33%)")


def test_a_row_of_units_is_named(sail, tmp_path):
    (tmp_path / "in.csv").write_text("a,b\n,kg\nok,4\nok,6\n")
    assert (
        "row of units" in check_place(sail, tmp_path / "in.csv", {"kind": "not_null", "column": "a"}).rules[0].message
    )


def test_no_share_of_zero_reaches_a_tiny_number(sail, tmp_path):
    (tmp_path / "in.csv").write_text("a,b\n-1e-400,0\n1e-400,0\n0,1e-400\n0,0\n1.001e-400,1e-400\n")
    rule = {"kind": "compare", "columns": ["a", "b"], "relation": "=", "tolerance": "1%"}
    assert check_place(sail, tmp_path / "in.csv", rule).rules[0].violations == 3
