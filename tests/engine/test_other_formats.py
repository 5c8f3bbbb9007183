"""A whole column in another format gives no verdict, where a rule would drop its rows for that."""

from datetime import date

import pandas
import pytest

from airflow_dq import SuiteError
from airflow_dq._core.errors import JobError
from tests.helpers import check_place, counts

ROWS = "id,price,day,compact,paid,start,end\n" + "".join(
    f'{n},"{price}",0{n}.03.2026,2026030{n},ja,{n},10\n' for n, price in enumerate(["1,5", "2,25", "0,5", "3"], 1)
)
MARCH = [date(2026, 3, n) for n in range(1, 5)]
RULES = [
    ({"kind": "range", "column": "price", "min": 0}, "decimal"),
    ({"kind": "in_set", "column": "price", "values": [1.5, 2.25, 0.5, 3]}, "decimal"),
    ({"kind": "compare", "columns": ["price", "end"], "relation": "<"}, "decimal"),
    ({"kind": "parses_as", "column": "price", "type": "decimal(9,2)"}, "decimal"),
    ({"kind": "expression", "sql": "price > 0"}, "decimal"),
    ({"kind": "range", "column": "day", "min": MARCH[0]}, "dateFormat"),
    ({"kind": "not_in_future", "column": "day"}, "dateFormat"),
    ({"kind": "exists_in", "column": "day", "reference": "days"}, "dateFormat"),
    ({"kind": "parses_as", "column": "day", "format": "yyyy-MM-dd"}, "dateFormat"),
    ({"kind": "range", "column": "compact", "min": MARCH[0]}, "dateFormat"),
    ({"kind": "expression", "sql": "paid = TRUE"}, "in repairs"),
]


@pytest.fixture
def source(tmp_path):
    (tmp_path / "a.csv").write_text(ROWS)
    return {"path": tmp_path / "a.csv"}


def test_each_kind_names_the_option(spark, tmp_path, source):
    pandas.DataFrame({"day": MARCH}).to_parquet(tmp_path / "days.parquet")
    rules = [rule | {"name": f"r{n}"} for n, (rule, _) in enumerate(RULES)]
    with pytest.raises(SuiteError) as raised:
        check_place(spark, source, *rules, references={"days": tmp_path / "days.parquet"})
    for number, (_, option) in enumerate(RULES):
        assert option in next(line for line in str(raised.value).splitlines() if f"'r{number}'" in line)


def test_so_does_a_column_that_the_schema_gives_a_type(spark, source):
    with pytest.raises(SuiteError, match=r"day is in another format.*dateFormat"):
        check_place(spark, source | {"schema": "day DATE"}, {"kind": "not_null", "column": "day"})


def test_and_a_filter_that_would_match_no_day(spark, source):
    rule = {"kind": "range", "column": "id", "min": 9, "filter": "day = '2026-03-01'"}
    with pytest.raises(SuiteError, match="dateFormat"):
        check_place(spark, source, rule)
    assert counts(check_place(spark, source | {"options": {"dateFormat": "dd.MM.yyyy"}}, rule)) == [1]


def test_rows_that_are_merely_bad_are_dropped_and_a_warning_drops_none(spark, source):
    rules = [
        {"kind": "range", "column": "id", "min": 9},
        {"kind": "in_set", "column": "paid", "values": ["yes"]},
        {"kind": "expression", "name": "in_order", "sql": "start < end"},
        {"kind": "range", "column": "price", "min": 0, "action": "warn"},
    ]
    assert counts(check_place(spark, source, *rules)) == [4, 4, 0, 3]


def test_a_day_is_not_compared_with_numbers(spark, tmp_path, source):
    pandas.DataFrame({"compact": [20260301]}).to_parquet(tmp_path / "a.parquet")
    for place in (source, {"path": tmp_path / "a.parquet"}):
        with pytest.raises(SuiteError, match="compact holds numbers"):
            check_place(spark, place | {"where": "compact = '2026-03-01'"})


def test_a_query_reads_a_column_called_end_as_any_other(spark, tmp_path):
    (tmp_path / "b.csv").write_text("order,end\n9,10\n")
    rule = {"kind": "query", "name": "q", "sql": "SELECT * FROM {{ self }} WHERE order > end", "action": "warn"}
    assert counts(check_place(spark, tmp_path / "b.csv", rule)) == [0]


def test_a_column_may_be_called_when(spark, tmp_path):
    (tmp_path / "b.csv").write_text("when\n1\n2\n3\n")
    conditions = ["CASE when WHEN 1 THEN TRUE ELSE FALSE END", "CASE WHEN when > 1 THEN TRUE ELSE FALSE END"]
    rules = [{"kind": "expression", "name": f"r{n}", "sql": text} for n, text in enumerate(conditions)]
    assert counts(check_place(spark, tmp_path / "b.csv", *rules)) == [2, 1]


def test_a_header_among_the_rows_is_no_row(spark, tmp_path):
    (tmp_path / "b.csv").write_text("id,qty\n1,5\nid,qty\n2,5\n")
    with pytest.raises(JobError, match="line 3 repeats the header"):
        check_place(spark, tmp_path / "b.csv")
