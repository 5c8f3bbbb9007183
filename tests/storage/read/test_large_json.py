"""The executors' validation of JSON gives what the driver's parser gives."""

import gzip
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyspark.sql import types

from airflow_dq._core.errors import JobError
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs import layout
from airflow_dq._storage.read import json_screening, json_validation
from airflow_dq._storage.read.json_types import Place
from tests.helpers import POSITIVE, check_place

SOUND = [
    *("null", "true", "0", "-7", "123456", "1.5", "-0.250", "1.123456", "NaN", "1e3", "0.30000000000000004"),
    *("0.30000000000000005", "9007199254740992", "9007199254740993", "9223372036854775807", "9223372036854775808"),
    *('"a"', '"\\"\\u00e9\\ud83d\\uDE00"', '"Zoë\ufffd"', "[]", "[1, 2.5]", '[{"x":1},{}]', "{}", '{ "y" : 1, "x":2 }'),
]
BROKEN = ["01", "1.", "+1", "tru", '"a', '"\t"', '"\\x"', '"\\U00e9"', '"\\ud83d"', "[1,]", "[1 2]", '{"x":1,}', "1} {"]
BROKEN += ['{"x":1,"x":2}', '{"x":1,"X":2}', '1,"a":1']
RECORDS = [*(f'{{"a": {value}}}' for value in SOUND + BROKEN), "", " ", "3", '[{"a":1},{"a":2}]', '{"b":1,"a":1}']


def validated(spark, path, records_here):
    env = SparkEnvironment(spark)
    listing = layout.listing(env.store(str(path)), str(path))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_validation, "RECORDS_HERE", records_here)
        empty = json_validation.JsonFindings(Place("", "", types.StructType()))
        return json_validation.validate(env, listing, "UTF-8", False, empty)


def outcome(spark, path, records_here):
    try:
        found = validated(spark, path, records_here)
        inexact = [place.name for place in found.top.walk() if place.has_long_fractions]
        return found.records, found.has_arrays, found.top.struct(), found.top.is_regular, inexact
    except JobError as error:
        return str(error)


@settings(max_examples=40)
@given(st.lists(st.sampled_from(SOUND), min_size=1, max_size=3), st.lists(st.sampled_from(RECORDS), max_size=2))
def test_the_executors_agree_with_the_parser(apache, tmp_path, first, later):
    lines = [*(f'{{"a":{value}}}' for value in first), *later]
    (tmp_path / "a.json").write_text("\n".join([*lines, lines[0]]))
    assert outcome(apache, tmp_path / "a.json", len(first)) == outcome(apache, tmp_path / "a.json", 1000)


def test_no_broken_line_is_confirmed(apache, tmp_path):
    (tmp_path / "a.json").write_text("\n".join(f'{{"a":{value}}}' for value in SOUND))
    top = validated(apache, tmp_path / "a.json", 1000).top
    broken = [value for value in BROKEN if "X" not in value]
    (tmp_path / "b.json").write_bytes("\n".join(f'{{"a":{value}}}' for value in broken).encode() + b'\n{"a":"\xe9"}')
    screened = json_screening.screen(SparkEnvironment(apache), [str(tmp_path / "b.json")], top)
    assert (screened.records, len(screened.others)) == (0, len(broken) + 1)


@pytest.mark.parametrize(
    ("first", "later", "kind"),
    [
        ("1", ["123456789012345.5", "0.123456789", "9007199254740993"], "decimal(25,9)"),
        ("0.5", ["0.123456789", "9007199254740993"], "decimal(25,9)"),
        ("0.30000000000000004", ["0.30000000000000005"], "decimal(20,17)"),
        ("9007199254740993", ["9223372036854775807"], "bigint"),
        ("9007199254740993", ["9223372036854775808"], "decimal(20,0)"),
    ],
)
def test_a_late_number_widens_its_column(apache, tmp_path, first, later, kind):
    (tmp_path / "a.json").write_text("\n".join(f'{{"a":{value}}}' for value in [first, *later]))
    assert validated(apache, tmp_path / "a.json", 1).top.struct().simpleString() == f"struct<a:{kind}>"


def test_the_driver_parses_few_lines_of_sound_files_and_names_a_bad_one(apache, tmp_path, monkeypatch):
    drawn = random.Random(1)

    def record(number):
        lines = [{"price": drawn.random(), "tags": ["é😀"] * drawn.randrange(3)} for _ in range(drawn.randrange(4))]
        optional = {f"é{n}": n for n in range(20) if drawn.random() < 0.5}
        late = {"late": True} if number > 5000 else {}
        return json.dumps({"id": 10**15 + number, "qty": number % 10, **optional, "lines": lines, **late}) + "\n"

    (tmp_path / "a b.json").write_text("\ufeff" + "".join(map(record, range(5000))))
    (tmp_path / "b.json.gz").write_bytes(gzip.compress("".join(map(record, range(5000, 10_000))).encode()))
    found = validated(apache, tmp_path, 200)
    assert (found.records, found.top.struct()) == (10_000, validated(apache, tmp_path, 10**6).top.struct())
    assert found.parsed < 300 + json_screening.MAX_OTHERS
    monkeypatch.setattr(json_validation, "RECORDS_HERE", 200)
    assert check_place(apache, tmp_path, POSITIVE).rules[0].violations == 1000
    (tmp_path / "c.json").write_text(record(1) + '{"id": 1} {"id": 2}\n')
    with pytest.raises(JobError, match=r"c\.json, line 2: malformed JSON"):
        check_place(apache, tmp_path, POSITIVE)
