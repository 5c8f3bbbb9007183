"""The shortcuts for large sources give what the long way gives."""

import gzip
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_dq._core.errors import JobError
from airflow_dq._engine.bind import profiles
from airflow_dq._engine.bind.conversions import TextFormat
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs import layout
from airflow_dq._storage.fs.stores import HadoopStore, LocalStore
from airflow_dq._storage.read import csv_validation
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
