"""Parquet as pandas and pyarrow write it."""

from datetime import UTC, datetime
from decimal import Decimal

import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_dq._core.errors import JobError
from tests.helpers import check_place, gate, session_settings

ANY_ROWS = {"kind": "row_count", "min": 0, "action": "warn"}
TEN = datetime(2026, 1, 1, 10, 0, 0, 5)


def saved(folder, files):
    for name, columns in files.items():
        (folder / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), folder / "in" / name)
    return str(folder / "in")


def published(spark, folder, source):
    gate(spark, folder, source, folder / "out", "overwrite", ANY_ROWS)
    return pq.read_table(folder / "out").sort_by("id").to_pylist()


def test_nanoseconds_as_pandas_writes_them(spark, tmp_path):
    times = pandas.Series([TEN, datetime(1969, 7, 1, 1), None]).astype("datetime64[ns]")
    frame = pandas.DataFrame({"id": [1, 2, 3], "local": times, "instant": times.dt.tz_localize("UTC")})
    frame.assign(small=pandas.Series([200, 0, 1], dtype="uint8")).to_parquet(tmp_path / "in.parquet")
    settings = {
        "spark.sql.session.timeZone": "America/New_York",
        "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    }
    with session_settings(spark, settings):
        rows = published(spark, tmp_path, tmp_path / "in.parquet")
    assert [row["local"] for row in rows] == [TEN, datetime(1969, 7, 1, 1), None]
    assert (rows[0]["instant"], rows[0]["small"]) == (TEN.replace(tzinfo=UTC), 200)
    assert spark.conf.get("spark.sql.legacy.parquet.nanosAsLong", "false") == "false", "the session may be the user's"


def test_a_time_finer_than_a_microsecond_is_cut_only_on_request(spark, tmp_path):
    source = saved(tmp_path, {"a.parquet": {"id": [1], "t": pa.array([[1500]], pa.list_(pa.timestamp("ns")))}})
    with pytest.raises(JobError, match=r"t has 1 time finer than a microsecond.*array<timestamp_ntz>"):
        check_place(spark, source, ANY_ROWS)
    rows = published(spark, tmp_path, {"path": source, "schema": "t array<timestamp_ntz>"})
    assert rows == [{"t": [datetime(1970, 1, 1, microsecond=1)], "id": 1}]


def test_columns_that_widened_or_changed_their_case(spark, tmp_path):
    old = {"id": pa.array([1], pa.int32()), "price": [Decimal("1.5")], "geo": [{"lat": 1}]}
    new = {"ID": [2**40], "Price": [Decimal("100.25")], "geo": [{"LAT": 0.5, "lon": 2}], "note": ["x"]}
    assert published(spark, tmp_path, saved(tmp_path, {"a.parquet": old, "b.parquet": new})) == [
        {"id": 1, "price": Decimal("1.5"), "geo": {"lat": 1, "lon": None}, "note": None},
        {"id": 2**40, "price": Decimal("100.25"), "geo": {"lat": 0.5, "lon": 2}, "note": "x"},
    ]


@pytest.mark.parametrize(
    ("other", "message"),
    [("x", r"id is bigint in .*a\.parquet, but string in .*b\.parquet"), (0.5, "1 value of id would change as double")],
)
def test_columns_that_no_type_holds(sail, tmp_path, other, message):
    with pytest.raises(JobError, match=message):
        check_place(sail, saved(tmp_path, {"a.parquet": {"id": [2**53 + 1]}, "b.parquet": {"id": [other]}}), ANY_ROWS)


def test_partition_values_and_columns_beside_the_schema_arrive_unchanged(spark, tmp_path):
    files = {
        "store=007/n=1/code=5/a.parquet": {"id": [1], "x": ["n"], "code": ["5"]},
        "store=7/n=20/code=6/a.parquet": {"id": [2], "x": ["m"], "code": ["6"]},
    }
    assert published(spark, tmp_path, {"path": saved(tmp_path, files), "schema": "id INT"}) == [
        {"id": 1, "x": "n", "store": "007", "n": 1, "code": "5"},
        {"id": 2, "x": "m", "store": "7", "n": 20, "code": "6"},
    ]


def test_a_file_of_zero_bytes_is_named(sail, tmp_path):
    source = saved(tmp_path, {"day=1/a.parquet": {"id": [1]}})
    (tmp_path / "in/day=1/b.parquet").touch()
    with pytest.raises(JobError, match=r"day=1/b\.parquet is empty"):
        check_place(sail, source, ANY_ROWS)


def test_categories(spark, tmp_path):
    pandas.DataFrame({"id": [1], "c": pandas.Categorical(["a"])}).to_parquet(tmp_path / "in.parquet")
    assert published(spark, tmp_path, tmp_path / "in.parquet") == [{"id": 1, "c": "a"}]
