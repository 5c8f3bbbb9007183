"""Quirks of exported files: the clean file's result or, where that is ambiguous, the cause and the option."""

import pyarrow
import pytest
from pyarrow import parquet

from airflow_dq._core.errors import JobError, SuiteError
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read import csv_validation, sources
from tests.helpers import check_place, counts

CLEAN = [{"id": "1", "item": "bolt, M5"}, {"id": "2", "item": None}]
CSV = {
    "records end in a separator": ('id,item\n1,"bolt, M5",\n2,,\n', {}, CLEAN),
    "all lines do": ("id;item;\r\n1;bolt, M5;\r\n2;;\r\n", {}, CLEAN),
    "only the header does": ('id,item,\n1,"bolt, M5"\n2,\n', {}, CLEAN),
    "spaces after separators": ('\ufeff"id", "item", \r\n1, "bolt, M5", \r\n\r\n2, , \r\n', {}, CLEAN),
    "no space before a quote": ('id, item\n1,"bolt, M5"\n2, \n', {}, CLEAN),
    "spaces that stay": ("id, n\n1, 2\n", {"ignoreLeadingWhiteSpace": "false"}, [{"id": "1", "n": " 2"}]),
    "spaces in quotes": ('id,n\n 1, " a ""b"""\n', {"ignoreLeadingWhiteSpace": "true"}, [{"id": "1", "n": ' a "b"'}]),
    "a comma in quotes": ('id;"net, EUR"\n1;"2,5"\n', {}, [{"id": "1", "net, EUR": "2,5"}]),
    "a stated separator": ("id;net, EUR\n1;2,5\n", {"sep": ";"}, [{"id": "1", "net, EUR": "2,5"}]),
    "unnamed and repeated headings": (
        ",a,A,a_2,\n1,2,3,4,5\n",
        {},
        [{"_c0": "1", "a": "2", "A_3": "3", "a_2": "4", "_c4": "5"}],
    ),
    "a header that looks like a title": ("id,\na,b\n", {"skipRows": "0"}, [{"id": "a", "_c1": "b"}]),
    "no quotes": ('id,n\n"1,2"\n', {"quote": ""}, [{"id": '"1', "n": '2"'}]),
    "no escape": ('id,n\n"a""b",2\n', {"escape": ""}, [{"id": 'a"b', "n": "2"}]),
    "options": (
        "#note\nid|n\n'a|\\'b'|- \n",
        {"comment": "#", "quote": "'", "escape": "\\", "nullValue": "-", "ignoreTrailingWhiteSpace": "true"},
        [{"id": "a|'b", "n": None}],
    ),
}
REFUSED = {
    "a.csv": [
        ("Nr;Ort;Preis, netto\n1;Ulm;2,5\n", {}, 'split at "," or ";". Set the option sep'),
        ("Nr;Ort;Preis, netto\n1;Ulm;2,5;\n", {}, "Set the option sep"),
        ("1;Ulm;2,5\n", {"header": "false"}, "Set the option sep"),
        ("id,name,note\n1,Ann,\n2,Ulm, John,\n", {}, "line 3: the record has 4 fields, not 3"),
        ("id,name\n1,Ann,\n2,John,Ulm\n", {}, "line 3: the record has 3 fields, not 2"),
        ("id,name\n1,Ulm,\n", {"proofread": "false"}, "Remove the option proofread"),
        ("id,\nUlm,b\n", {}, "If it is the header, set skipRows: 0"),
        ("id||n\n1||2\n", {"sep": "||"}, "Sail lacks .* sep of several characters"),
        ("id\n1~2\n", {"lineSep": "~"}, "lineSep must be a line end"),
        ("id\n1\n", {"sep": ",", "delimiter": ";"}, "mean the same"),
        ('id\n"Ulm\n2"\n', {"multiLine": "false"}, "Remove the option multiLine"),
    ],
    "a.json": [
        ('{"id": 1}', {"multiLines": "true"}, "Did you mean 'multiLine'"),
        ('{"id": 1}', {"sep": ";"}, "JSON option 'sep' is unknown"),
        ('{"id": 1}', {"allowComments": "true"}, "needs proofread: false"),
        ('{"id": 1}', {"primitivesAsString": "true"}, "Sail lacks .* primitivesAsString"),
        ('{"to": {"a@Ulm.de": 1, "A@Ulm.de": 2}}', {}, r"'to\.\*' differs only in case"),
    ],
}


def read(spark, path, schema=None, **options):
    table = sources.read(SparkEnvironment(spark), ResolvedLocation("path", str(path), options=options, schema=schema))
    return sorted((row.asDict() for row in table.frame.collect()), key=str)


@pytest.mark.parametrize("variant", CSV)
def test_a_csv_is_read_as_it_was_meant(spark, tmp_path, variant):
    content, options, expected = CSV[variant]
    (tmp_path / "a.csv").write_bytes(content.encode())
    assert read(spark, tmp_path / "a.csv", **options) == expected


@pytest.mark.parametrize(("name", "case"), [(name, case) for name, cases in REFUSED.items() for case in cases])
def test_what_is_ambiguous_or_would_be_ignored_is_refused(sail, tmp_path, name, case):
    content, options, message = case
    (tmp_path / name).write_text(content)
    with pytest.raises(JobError, match=message) as refusal:
        read(sail, tmp_path / name, **options)
    assert "Ulm" not in str(refusal.value)


def test_large_files_may_differ_in_their_last_separators(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(csv_validation, "RECORDS_HERE", 0)
    (tmp_path / "a.csv").write_text("id,qty\n" + "1,0\n" * 40)
    (tmp_path / "b.csv").write_text("id,qty\n" + "2,5,\n" * 40)
    (tmp_path / "c.csv").write_text("id,qty,\n" + "3,5,\n" * 40 + "4,-1,late\n")
    report = check_place(spark, tmp_path, {"kind": "not_null", "column": "_c2"})
    assert (report.rows, counts(report)) == (121, [120])


def test_a_schema_names_the_columns_before_a_last_separator(sail, tmp_path):
    (tmp_path / "a.csv").write_text("1,bolt,\n")
    assert read(sail, tmp_path, "id INT, item STRING", header="false") == [{"id": "1", "item": "bolt"}]


def test_a_rule_says_which_of_two_like_headings_it_means(spark, tmp_path):
    (tmp_path / "a.csv").write_text("qty,qty\n1,-2\n")
    with pytest.raises(SuiteError, match=r"several columns called 'qty'.*'qty_2'.*schema"):
        check_place(spark, tmp_path)
    assert counts(check_place(spark, {"path": str(tmp_path), "schema": "qty INT"})) == [0]
    assert counts(check_place(spark, tmp_path, {"kind": "range", "column": "qty_2", "min": 0})) == [1]


@pytest.mark.parametrize("path", ["_b.csv", ".b.csv", "_b.parquet", "*.csv", "_*", ""])
def test_data_that_spark_would_skip_is_refused(sail, tmp_path, path):
    for name in ("a.csv", "_b.csv", ".b.csv"):
        (tmp_path / name).write_text("id\n1\n")
    parquet.write_table(pyarrow.table({"id": [1]}), tmp_path / "_b.parquet")
    with pytest.raises(JobError, match=r"[_.]b\.\w+ is hidden .* underscore or a dot"):
        read(sail, tmp_path / path, "id INT")


def test_bookkeeping_stays_ignored_and_a_pattern_leaves_other_files_out(spark, tmp_path):
    folder = tmp_path / "_landing"
    (folder / "_temporary").mkdir(parents=True)
    for name in ("_SUCCESS", "._a.json", ".b.json.crc", "_manifest.json", "_temporary/b.json", "_notes.md"):
        (folder / name).write_text("not JSON")
    (folder / "a.json").write_text('{"id": 1}')
    assert read(spark, folder) == [{"id": 1}]
    (folder / "_b.json").write_text("not JSON")
    assert read(spark, folder / "[!_.]*.json*") == read(spark, folder, pathGlobFilter="[!_.]*.json*") == [{"id": 1}]
