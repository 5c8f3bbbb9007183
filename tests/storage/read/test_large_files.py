"""The shortcuts for large sources give what the long way gives."""

import calendar
import gzip
import re
from dataclasses import replace
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_dq._core.errors import JobError
from airflow_dq._engine.bind import profiles, spellings
from airflow_dq._engine.bind.conversions import TextFormat
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs import layout
from airflow_dq._storage.fs.hadoop_store import HadoopStore
from airflow_dq._storage.fs.local_store import LocalStore
from airflow_dq._storage.read import csv_spellings, csv_validation
from airflow_dq._storage.read.csv_dialect import CsvDialect
from tests.helpers import POSITIVE, check_place

HEAD = b"id,qty,note\n" + b"1,5,a\n" * 40
FIELDS = [b"", b" ", b"1", b"Total", b'""', b'" "', b'"a,b"', b'"a""b"', b'""""', b'a"b', "Zoë\ufffd".encode()]
BROKEN = [b'"a', b'"a"b', b'"a\nb"', b"\xe9", b'"a\\"b"', b"a,b"]
LINES = st.lists(st.lists(st.sampled_from(FIELDS * 3 + BROKEN), min_size=3, max_size=3) | st.just([]), max_size=4)


def validated(spark, path, dialect, records_here):
    env = SparkEnvironment(spark)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv_validation, "RECORDS_HERE", records_here)
        try:
            found = csv_validation.validate(env, layout.listing(env.store(str(path)), str(path)), dialect, False)
        except JobError as error:
            return str(error)
    return found.rows, found.has_blank_rows, found.has_quoted_line_breaks, found.remarks - {""}


@settings(max_examples=40)
@given(
    LINES, st.sampled_from([b"\n", b"\r\n"]), st.sampled_from([{}, {"escape": "\\"}, {"quote": ""}, {"header": False}])
)
def test_the_executors_agree_with_the_parser(apache, tmp_path, lines, end, options):
    (tmp_path / "a.csv").write_bytes(HEAD + end.join(b",".join(fields) for fields in lines))
    here, there = (validated(apache, tmp_path / "a.csv", CsvDialect(**options), most) for most in (1000, 0))
    assert here == there


def test_the_driver_parses_only_the_heads_of_sound_files_and_names_a_bad_line(apache, tmp_path, monkeypatch):
    monkeypatch.setattr(csv_validation, "RECORDS_HERE", 0)
    (tmp_path / "a b.csv").write_bytes(b"\xef\xbb\xbf" + HEAD + b'2,0,"x,y"\n' * 500 + b",,\n")
    (tmp_path / "b.csv.gz").write_bytes(gzip.compress(HEAD + b"3,1,\n" * 500))
    env = SparkEnvironment(apache)
    found = csv_validation.validate(env, layout.listing(LocalStore(), str(tmp_path)), CsvDialect(), False)
    assert (found.rows, found.parsed) == (1080, 60)
    assert check_place(apache, tmp_path, POSITIVE).rules[0].violations == 500
    (tmp_path / "c.csv").write_bytes(HEAD + b"4,1\n")
    with pytest.raises(JobError, match=r"c\.csv, line 42: the record has 2 fields"):
        check_place(apache, tmp_path, POSITIVE)


@pytest.mark.parametrize(
    "values",
    [
        ["0", "-0", "0.50", "-0.000001", "123456789", "-12345.678", None],
        ["46082", "79999.5", "80000", "-1234", "9999", "0123", "1e3", "1234567890", "1,5"],
        ["2026-03-01", "2026-02-30", "2026-3-1", "0001-01-01", "2026-03-01 12:00", "1234-", "01.03.2026", "true"],
    ],
)
def test_plain_values_have_the_profile_that_the_patterns_give(spark, monkeypatch, values):
    frame = spark.createDataFrame([values], ", ".join(f"c{n} STRING" for n in range(len(values))))
    quick = profiles.of(frame, frame.columns, TextFormat())
    monkeypatch.setattr(profiles, "_spelling", lambda *_: "0")
    assert [replace(one, plain_numbers=0, plain_dates=0) for one in quick] == profiles.of(
        frame, frame.columns, TextFormat()
    )
    assert any(one.plain_numbers or one.plain_dates for one in quick)


def test_hadoop_lists_many_folders_as_the_disk_does(apache, tmp_path):
    for number in range(40):
        (tmp_path / f"day={number}").mkdir()
        (tmp_path / f"day={number}/a; isDirectory=true; ë {{}}.csv").write_text("x" * number)
    (tmp_path / "_hidden").mkdir()
    (tmp_path / "_hidden/a").touch()
    store = HadoopStore(apache._jvm, apache._jsc.hadoopConfiguration(), f"file://{tmp_path}")
    found = list(store.files(f"file://{tmp_path}"))
    assert (found, len(found)) == (list(LocalStore().files(str(tmp_path))), 40)
    assert [len(store.empty_files(f"file://{tmp_path}/day={number}")) for number in (0, 1)] == [1, 0]


def test_the_plain_spelling_of_dates_knows_the_calendar():
    pattern = re.compile(spellings.DATE.pattern)
    days = [(2026, month, day) for month in range(14) for day in range(33)]
    for year, month, day in [*days, *((year, 2, 29) for year in range(1000, 10000))]:
        exists = 1 <= month <= 12 and 1 <= day <= calendar.monthrange(year, month)[1]
        assert bool(pattern.fullmatch(f"{year}-{month:02}-{day:02}")) == exists, (year, month, day)


@pytest.mark.parametrize("records_here", [0, 1000])
@pytest.mark.parametrize(
    ("header", "last", "expected"),
    [
        ("a,b,c,d,e", '"7",-0.5,"2024-02-29",,"x,1"', {0: "INTEGER", 1: "NUMBER", 2: "DATE"}),
        ("a,b,c,d,e", '07,"",2026-02-29,x,1', {1: "NUMBER"}),
        ("a,b,c,d,e", "1234567890,1e3,,x,1", {2: "DATE"}),
        # These headers are spelled like their columns, so one line that is not must be a record.
        ("2025,,c,d,e", "n/a, 1,2026-03-01,x,1", {2: "DATE"}),
    ],
)
def test_a_column_keeps_its_spelling_only_if_its_last_value_does(
    apache, tmp_path, monkeypatch, records_here, header, last, expected
):
    monkeypatch.setattr(csv_validation, "RECORDS_HERE", records_here)
    (tmp_path / "a.csv").write_text("\n".join([header, *["1,2.50,2026-03-01,,text"] * 300, last]))
    listing = layout.listing(LocalStore(), str(tmp_path))
    found = csv_validation.validate(SparkEnvironment(apache), listing, CsvDialect(), False)
    assert found.spellings.found() == {position: getattr(spellings, name) for position, name in expected.items()}
    assert found.rows == 301


def test_plain_columns_are_not_profiled_and_count_as_they_would_be(spark, tmp_path, monkeypatch):
    rows = ["1,0.1,2026-03-01,2026-02-28", "-0,999999999.000001,2026-03-01,", "10,9.5,2024-02-29,2024-03-01", ",-0.0,,"]
    (tmp_path / "a.csv").write_text("\n".join(["n,x,day,before", *rows]))
    rules = [
        {"kind": "range", "column": "x", "min": 0, "max": 999999999},
        {"kind": "range", "column": "n", "greater_than": 0},
        {"kind": "range", "column": "day", "min": date(2026, 3, 1)},
        *({"kind": "expression", "name": f"e{n}", "sql": sql} for n, sql in enumerate(["n > x", "n * x < 95"])),
        {"kind": "expression", "name": "later", "sql": "day > before", "filter": "x >= 0.1"},
    ]
    with monkeypatch.context() as patch:
        patch.setattr(profiles, "_spelling", None)
        quick = [rule.violations for rule in check_place(spark, tmp_path, *rules).rules]
    monkeypatch.setattr(csv_spellings, "_MAX_VALUES", 0)
    assert quick == [rule.violations for rule in check_place(spark, tmp_path, *rules).rules] == [1, 1, 1, 2, 2, 2]
