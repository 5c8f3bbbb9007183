"""What is published is what the source holds, as readers other than Spark see both.

DQ_RANDOM_FILES sets how many files of each format each engine gets.
"""

import csv
import json
import os
import random
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_dq._core.errors import JobError
from tests.helpers import check_place, gate

ANY_ROWS = {"kind": "row_count", "min": 0, "action": "warn"}
TEXTS = [
    "007",
    "1e3",
    " a ",
    'say "hi"',
    "a,b;c|d",
    "two\nlines",
    "back\\slash\\",
    "Zoë 😀",
    "NaN",
    "null",
    '": 1.5, "',
]
JSON_NUMBERS = [
    ["0", "-1", str(2**53 + 1), str(-(2**63))],
    ["1", str(2**64), "9" * 38],
    ["0.1", "3", "1e-7", "1.7976931348623157e308", "0.30000000000000004", "123456.78901234567"],
    [str(2**53 + 1), "1.5", "0.1234567890123456789012"],
    ["9" * 50, "1e400", "0.5"],
]
ARROW = {
    pa.int8(): [-128, 127],
    pa.uint32(): [2**32 - 1, 0],
    pa.uint64(): [2**64 - 1, 1],
    pa.int64(): [2**63 - 1, -(2**63)],
    pa.float32(): [0.1, float("inf")],
    pa.float64(): [5e-324, -1.7e308],
    pa.decimal128(38, 10): [Decimal("9" * 28 + "." + "9" * 10), Decimal("-1e-10")],
    pa.large_string(): [*TEXTS, ""],
    pa.binary(): [b"\0\xff", b""],
    pa.date32(): [date(1969, 12, 31), date(9999, 12, 31)],
    pa.timestamp("ns"): [datetime(1969, 12, 31, 23, 59, 59, 999999), datetime(2026, 3, 8, 2, 30)],
    pa.timestamp("ms"): [datetime(2026, 3, 1, 0, 0, 0, 1000)],
    pa.list_(pa.int32()): [[], [1, None]],
    pa.map_(pa.string(), pa.float64()): [[], [("a", 0.5), ("A", None)]],
    pa.struct({"a b": pa.string(), "n": pa.int16()}): [{"a b": None, "n": 1}],
}


def published(spark, folder, source):
    gate(spark, folder, source, folder / "out", "overwrite", ANY_ROWS)
    return sorted(pq.read_table(folder / "out").to_pylist(), key=lambda row: int(row["id"]))


def json_writer(draw, depth=0):
    """A function that gives the JSON text of one field's values."""
    kind = draw.choice(["number", "number", "text", "empty", *(["object", "array"] if depth < 2 else [])])
    if kind == "object":
        fields = {name: json_writer(draw, depth + 1) for name in draw.sample(["a", "B", "c.d", "e f"], 2)}
        return lambda: "{" + ", ".join(f'"{name}": {write()}' for name, write in fields.items()) + "}"
    if kind == "array":
        write = json_writer(draw, depth + 1)
        return lambda: f"[{', '.join(write() for _ in range(draw.randrange(3)))}]"
    texts = {"number": draw.choice(JSON_NUMBERS), "text": list(map(json.dumps, TEXTS)), "empty": ["{}"]}[kind]
    return lambda: draw.choice([*texts, "null"])


def is_same(written, read):
    if isinstance(written, Decimal):
        return read is not None and Decimal(str(read)) == written
    if isinstance(written, dict):
        return (
            read is not None
            and dict(read).keys() == written.keys()
            and all(is_same(written[k], read[k]) for k in written)
        )
    if isinstance(written, list):
        return len(read) == len(written) and all(map(is_same, written, read))
    return read == written


def try_json(spark, folder, draw):
    fields = {f"f{n}": json_writer(draw) for n in range(8)}
    lines = [
        ", ".join([f'"id": {id}', *(f'"{name}": {write()}' for name, write in fields.items())]) for id in range(12)
    ]
    (folder / "in.jsonl").write_text("".join(f"{{{line}}}\n" for line in lines))
    written = [json.loads(f"{{{line}}}", parse_int=Decimal, parse_float=Decimal) for line in lines]
    rows = zip(written, published(spark, folder, folder / "in.jsonl"), strict=True)
    assert [(row[name], read[name]) for row, read in rows for name in row if not is_same(row[name], read[name])] == []


def try_csv(spark, folder, draw):
    rows = [{"id": str(id), **{name: draw.choice([*TEXTS, None]) for name in ("a", "b c", "D")}} for id in range(12)]
    with (folder / "in.csv").open("w", newline="", encoding=draw.choice(["utf-8", "utf-8-sig"])) as file:
        quoting = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        writer = csv.DictWriter(file, rows[0], delimiter=draw.choice(",;\t|"), quoting=quoting, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    assert published(spark, folder, folder / "in.csv") == rows


def try_parquet(spark, folder, draw):
    columns = {
        str(kind): pa.array(draw.choices([*ARROW[kind], None], k=12), kind) for kind in draw.sample(list(ARROW), 6)
    }
    table = pa.table({"id": range(12), **columns})
    (folder / "in").mkdir()
    for start in (0, 6):
        pq.write_table(table.slice(start, 6), folder / f"in/{start}.parquet")
    assert published(spark, folder, folder / "in") == table.to_pylist()


FILES = int(os.environ.get("DQ_RANDOM_FILES", "0"))
SEEDS = [(engine, f"{engine} {n}") for engine, count in {"sail": 3, "apache": 1}.items() for n in range(FILES or count)]


@pytest.mark.parametrize("attempt", [try_json, try_csv, try_parquet])
@pytest.mark.parametrize(("engine", "seed"), SEEDS)
def test_a_random_file(request, tmp_path, engine, seed, attempt):
    attempt(request.getfixturevalue(engine), tmp_path, random.Random(seed))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"Email": "a"}\n{"email": "b"}', "line 2: the key 'email' differs only in case from 'Email'"),
        ('{"a": [{"x": 1, "X": 2}]}', r"the key 'a\[\].X' differs only in case"),
        ('{"a": "\\ud83d"}', "line 1: 'a' holds half of a character"),
        ('{"a": ' * 41 + "1" + "}" * 41, "a is nested over 25 deep, which is the limit on Sail"),
        ('{"a": ' * 200 + "1" + "}" * 200, "line 1: a is nested over 100 deep"),
    ],
    ids=["case", "nested case", "surrogate", "deep for Sail", "too deep"],
)
def test_json_that_would_change_is_refused(sail, tmp_path, content, message):
    (tmp_path / "in.json").write_text(content)
    with pytest.raises(JobError, match=message):
        check_place(sail, tmp_path / "in.json", ANY_ROWS)


def test_a_json_schema_keeps_the_fields_that_it_does_not_name(sail, tmp_path):
    (tmp_path / "in.json").write_text('{"id": 1, "geo": {"lat": 1, "lon": 2.5}, "tags": {"a": 1, "A": 2}}')
    source = {"path": str(tmp_path / "in.json"), "schema": "geo struct<lat: double>, tags map<string, int>"}
    assert published(sail, tmp_path, source) == [{"id": 1, "geo": {"lat": 1, "lon": 2.5}, "tags": [("a", 1), ("A", 2)]}]


@pytest.mark.parametrize(
    ("days", "expected"), [(["{}", '{"n": 1}'], [{"n": None}, {"n": 1}]), (['{"n": 1}', "{}"], [{"n": 1}, {"n": None}])]
)
def test_an_object_that_is_empty_on_one_day_only(spark, tmp_path, days, expected):
    for id, meta in enumerate(days):
        (tmp_path / "in.json").write_text(f'{{"id": {id}, "meta": {meta}}}')
        gate(spark, tmp_path, tmp_path / "in.json", tmp_path / "out", "append", ANY_ROWS, batch=str(id))
    assert pq.read_table(tmp_path / "out").sort_by("id")["meta"].to_pylist() == expected


@pytest.mark.parametrize("options", [{}, {"encoding": "windows-1252", "multiLine": "true"}], ids=["utf8", "other"])
def test_a_long_fraction_arrives_or_is_refused(apache, tmp_path, options):
    (tmp_path / "in.json").write_text('{"id": 1, "price": 0.1234567890123456789012}')
    source = {"path": str(tmp_path / "in.json"), "options": options}
    exact = Decimal("0.1234567890123456789012")
    assert published(apache, tmp_path, source)[0]["price"] == exact
    source["schema"] = "price DECIMAL(30, 25)"
    if options or apache.version.startswith("3."):
        with pytest.raises(JobError, match="price has numbers with more digits than a double holds"):
            published(apache, tmp_path, source)
    else:
        assert published(apache, tmp_path, source)[0]["price"] == exact
