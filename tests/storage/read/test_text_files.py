"""CSV and JSON as people save them: the clean file's result, or a message that names the cause."""

import gzip
import json

import pytest

from airflow_dq._core.errors import JobError, SourceMissing
from tests.helpers import POSITIVE, check_place, counts, gate, rows_in

CLEAN = 'id,zip,qty,cap,note\n1,01234,9,10,"say ""hi"", ok"\n2,99999,lots,5,\n3,00001,12,11,Zoë\n'
KEPT = [{"id": "1", "zip": "01234", "qty": "9", "cap": "10", "note": 'say "hi", ok'}]
RULES = [POSITIVE, {"kind": "expression", "name": "fits", "sql": "qty <= cap"}]
SEMICOLONS = 'id;zip;qty;cap;note\n1;01234;9;10;"say ""hi"", ok"\n2;99999;lots;5;\n3;00001;12;11;Zoë\n'

SAME = {
    "clean": (CLEAN.encode(), {}),
    "byte-order mark and CRLF": (CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), {}),
    "empty rows and no last line end": (CLEAN.replace("\n2,", "\n\n,,,,\n2,").rstrip().encode(), {}),
    "semicolons below a sep= line": (f"sep=;\n{SEMICOLONS}".encode(), {}),
    "title": (f"Orders of March\n\n{CLEAN}".encode(), {"skipRows": 2}),
}
REFUSED = {
    "title and semicolons": (f"Orders of March\n{SEMICOLONS}".encode(), "set the option skipRows: 1"),
    "title": (f"Orders of March\n{CLEAN}".encode(), "set the option skipRows: 1"),
    "padded title": (f"Orders of March,,,,\n{CLEAN}".encode(), "set the option skipRows: 1"),
    "windows-1252": (CLEAN.encode("cp1252"), "Set the option encoding"),
    "UTF-16": (CLEAN.encode("utf-16"), "Set the option encoding"),
    "short record": (f"{CLEAN}4,1,2\n".encode(), "line 5: the record has 3 fields, not 5"),
    "long record": (f"{CLEAN}4,1,2,3,4,5\n".encode(), "line 5: the record has 6 fields, not 5"),
    "unclosed quote": (f'{CLEAN}4,1,2,3,"a\n5,1,2,3,b\n'.encode(), "line 5: a quote is never closed"),
}


def saved(folder, content, name="orders.csv", **keys):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return {"path": str(folder / name), **keys}


def published(spark, folder, source, *rules):
    gate(spark, folder, source, folder / "kept", "overwrite", *rules, quarantine=folder / "dropped")
    return [sorted(rows_in(folder / name), key=lambda row: row["id"]) for name in ("kept", "dropped")]


@pytest.mark.parametrize("variant", SAME)
def test_a_csv_gives_the_clean_files_rows(spark, tmp_path, variant):
    content, options = SAME[variant]
    kept, dropped = published(spark, tmp_path, saved(tmp_path, content, options=options), *RULES)
    assert kept == KEPT
    assert [(row["qty"], row["note"], row["_dq_rules"]) for row in dropped] == [
        ("lots", None, ["positive", "fits"]),
        ("12", "Zoë", ["fits"]),
    ]


@pytest.mark.parametrize("variant", REFUSED)
def test_a_csv_that_would_be_misread_is_refused(sail, tmp_path, variant):
    content, message = REFUSED[variant]
    with pytest.raises(JobError) as refusal:
        check_place(sail, saved(tmp_path, content), *RULES)
    assert message in str(refusal.value)
    assert "01234" not in str(refusal.value)


@pytest.mark.parametrize("encoding", ["windows-1252", "UTF-16"])
def test_another_encoding(apache, sail, tmp_path, encoding):
    source = saved(tmp_path, CLEAN.encode(encoding), options={"encoding": encoding})
    report = check_place(apache, source, {"kind": "in_set", "column": "note", "values": ["Zoë"]})
    assert (report.rows, counts(report)) == (3, [1])
    with pytest.raises(JobError, match="Sail lacks encodings"):
        check_place(sail, source)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_line_breaks_in_quotes_stay(spark, tmp_path, line_end):
    source = saved(tmp_path, f'id,qty,note{line_end}1,1,"a{line_end}b\\"{line_end}2,1, c {line_end}')
    assert [row["note"] for row in published(spark, tmp_path, source)[0]] == [f"a{line_end}b\\", " c "]


def test_a_compressed_csv(spark, tmp_path):
    assert counts(check_place(spark, saved(tmp_path, gzip.compress(CLEAN.encode()), "o.csv.gz"), *RULES)) == [1, 2]


def test_a_schema_types_the_kept_rows_and_the_quarantine_keeps_the_text(spark, tmp_path):
    kept, dropped = published(spark, tmp_path, saved(tmp_path, CLEAN, schema="id INT, qty INT"), *RULES)
    assert (kept[0]["id"], kept[0]["qty"], kept[0]["zip"], dropped[0]["qty"]) == (1, 9, "01234", "lots")


def test_a_kept_value_that_does_not_fit_the_schema_is_never_lost(sail, tmp_path):
    source = saved(tmp_path, CLEAN, schema="qty INT")
    with pytest.raises(JobError, match=r"qty must be int .* 1 of its values do not fit"):
        published(sail, tmp_path, source, {"kind": "not_null", "column": "id"})
    assert not (tmp_path / "kept").exists()


def test_local_numbers_and_dates(spark, tmp_path):
    content = "id;qty;day\n1;1,5;31.01.2026\n2;-0,5;01.03.2026\n"
    rules = [{**rule, "action": "warn"} for rule in (POSITIVE, {"kind": "range", "column": "day", "min": "2026-02-01"})]
    unset = check_place(spark, saved(tmp_path, content, options={"sep": ";"}), *rules)
    assert "decimal" in unset.rules[0].message
    assert "dateFormat" in unset.rules[1].message
    options = {"sep": ";", "decimal": ",", "dateFormat": "dd.MM.yyyy"}
    assert counts(check_place(spark, saved(tmp_path, content, options=options), *rules)) == [1, 1]


def test_a_thousands_comma_is_named(sail, tmp_path):
    report = check_place(sail, saved(tmp_path, 'qty,cap\n1,"2,000.5"\n1,5\n1,5\n'), RULES[1])
    assert "Some numbers hold a comma" in report.rules[0].message


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        (SEMICOLONS, 5),
        ("id\tnote\n1\ta,b\n", 2),
        ("id;n\n1,5;2,5\n", 2),
        ("id\na;b\nc;d\n", 1),
        ("id,a|b\n1,x|y\n2,z\n", 2),
    ],
)
def test_the_separator_is_found(sail, tmp_path, content, columns):
    only_id = {"kind": "schema", "columns": ["id"], "extras": "fail", "action": "warn"}
    assert check_place(sail, saved(tmp_path, content), only_id).rules[0].observed == columns - 1


def test_header_case_and_a_header_alone(sail, tmp_path):
    assert counts(check_place(sail, saved(tmp_path, "ID, QTY\n1,0\n"))) == [1]
    assert check_place(sail, saved(tmp_path, "id,qty\n")).verdict == "warn"
    with pytest.raises(SourceMissing, match="no header and no rows"):
        check_place(sail, saved(tmp_path, ""))


def test_files_with_different_headers_are_refused(sail, tmp_path):
    saved(tmp_path, "id,qty\n1,2\n", "a.csv")
    saved(tmp_path, "qty,id\n1,2\n", "b.csv")
    with pytest.raises(JobError, match=r"b\.csv has a different header"):
        check_place(sail, tmp_path)


@pytest.mark.parametrize(("options", "message"), [({"mode": "DROPMALFORMED"}, "never skipped"), ({"sepp": 1}, "'sep'")])
def test_options_that_would_hide_a_fault(sail, tmp_path, options, message):
    with pytest.raises(JobError, match=message):
        check_place(sail, saved(tmp_path, CLEAN, options=options))


def test_csv_is_written_back_as_it_was_read(spark, tmp_path):
    source = saved(tmp_path, 'id,qty,note\n01,1," a ""b"",\nc\\"\n')
    gate(spark, tmp_path, source, tmp_path / "out.csv", "overwrite")
    (file,) = (tmp_path / "out.csv").glob("*.csv")
    assert file.read_text() == 'id,qty,note\n01,1," a ""b"",\nc\\"\n'


RECORDS = [{"id": 1, "qty": 5, "zip": "01234"}, {"id": 2, "qty": "lots"}, {"id": 3, "qty": -1, "late": True}]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def test_json_with_a_byte_order_mark(spark, tmp_path):
    assert counts(check_place(spark, saved(tmp_path, LINES.encode("utf-8-sig"), "orders.jsonl"))) == [2]


def test_odd_json_fields(spark, tmp_path):
    source = saved(tmp_path, '{"id": 1, "qty": 1, "a b": {"c.d": [1]}, "value": 2, "none": null}', "orders.jsonl")
    assert published(spark, tmp_path, source)[0] == [{"id": 1, "qty": 1, "a b": {"c.d": [1]}, "value": 2, "none": None}]


@pytest.mark.parametrize("content", [LINES, LINES.replace("\n", "\r\n\r\n")], ids=["clean", "windows"])
def test_json_lines(spark, tmp_path, content):
    kept, dropped = published(spark, tmp_path, saved(tmp_path, content, "orders.jsonl"))
    assert [(row["id"], row["zip"]) for row in kept] == [(1, "01234")]
    assert [(row["qty"], row["late"]) for row in dropped] == [("lots", None), ("-1", True)]


def test_one_json_document(apache, tmp_path):
    source = saved(tmp_path, json.dumps(RECORDS, indent=2), "orders.json")
    with pytest.raises(JobError, match="set the option multiLine: true"):
        check_place(apache, source)
    assert counts(check_place(apache, {**source, "options": {"multiLine": True}})) == [2]


@pytest.mark.parametrize("line", ['{"id": 4', '{"id": 4} {"id": 5}', "7", '{"id": 4, "id": 5}'])
def test_a_malformed_json_line_is_named(sail, tmp_path, line):
    with pytest.raises(JobError, match=r"orders\.jsonl, line 4"):
        check_place(sail, saved(tmp_path, LINES + line, "orders.jsonl"))
