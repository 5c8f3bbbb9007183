"""What each engine makes of each type, and how a large batch is sampled."""

import json
from datetime import UTC, datetime

import pytest

from airflow_dq import SuiteError
from airflow_dq._core.profile import LEVELS
from tests.helpers import check_job, run, suite

NOW = datetime(2026, 3, 2, tzinfo=UTC)
MEDIAN, DAY = LEVELS.index(0.5), 86_400


def profile(spark, source, **keys):
    return run(spark, check_job(source, now=NOW, with_fingerprints=False, **{"watch": "all", **keys})).profile


def saved(folder, frame):
    frame.write.parquet(str(folder))
    return str(folder)


def test_every_type(spark, tmp_path):
    columns = [
        "id - 2 AS qty",
        "CAST(id / 4 AS DECIMAL(9, 2)) AS price",
        "IF(id = 0, CAST('NaN' AS DOUBLE), 1e300) AS huge",
        "IF(id < 2, ' ', concat('NL-', id)) AS `a.b'c`",
        "CAST(id AS STRING) AS digits",
        "'2026-03-01T01:00:00+01:00' AS written",
        "DATE '2026-02-28' AS day",
        "20260227 AS day_key",
        "TIMESTAMP '2026-03-01 23:00:00' AS instant",
        "TIMESTAMP_NTZ '2026-03-01 22:00:00' AS local",
        "id < 3 AS flag",
        "IF(id = 0, NULL, named_struct('city', 'Ulm', 'geo', named_struct('lat', id))) AS address",
        "IF(id = 0, NULL, array(1, 2)) AS items",
        "map('a', 1) AS tags",
        "CAST('abc' AS BINARY) AS raw",
        "concat(repeat('é', 5000), ' ') AS essay",
    ]
    found = profile(spark, saved(tmp_path / "in", spark.range(11).selectExpr(*columns)))
    of = found.columns
    assert (found.rows, found.schema["address"], found.schema["address.geo.lat"]) == (11, "struct", "bigint")
    assert (of["qty"].counts["zero"], of["qty"].counts["negative"], of["qty"].distinct) == (1, 2, 11)
    medians = {name: column.numbers[MEDIAN] for name, column in of.items() if column.numbers}
    assert medians == {"qty": 3, "price": 1.25, "huge": 1e300, "digits": 5, "address.geo.lat": 5}
    lags = {name: column.lags[MEDIAN] for name, column in of.items() if column.lags}
    assert lags == {"written": DAY, "day": 2 * DAY, "day_key": 3 * DAY, "instant": 3600, "local": 7200}
    assert (of["huge"].counts["nan"], of["a.b'c"].counts["blank"], of["a.b'c"].shapes) == (1, 2, {"A-9": 9})
    assert (of["flag"].values, of["address.city"].values) == ({"true": 3, "false": 8}, {"Ulm": 10})
    assert [of[name].counts["null"] for name in ("address", "address.city", "items")] == [1, 1, 1]
    assert [of[name].lengths[MEDIAN] for name in ("items", "tags", "raw", "essay")] == [2, 1, 3, 5001]
    assert (of["essay"].counts["padded"], of["essay"].counts["non_ascii"]) == (11, 11)


def test_a_csv_files_numbers_and_dates_follow_its_options(spark, tmp_path):
    (tmp_path / "in.csv").write_text("qty;day\n1,5;01.03.2026\n")
    options = {"sep": ";", "decimal": ",", "dateFormat": "dd.MM.yyyy"}
    of = profile(spark, {"path": str(tmp_path / "in.csv"), "options": options}).columns
    assert (of["qty"].numbers[MEDIAN], of["day"].lags[MEDIAN]) == (1.5, DAY)


def test_a_large_batch_has_a_small_profile_whatever_its_order(spark, tmp_path):
    rows = spark.range(60_000).selectExpr("id AS qty", "IF(id % 10 = 0, NULL, repeat(md5(CAST(id AS STRING)), 9)) AS s")
    found = profile(spark, saved(tmp_path / "sorted", rows))
    assert found == profile(spark, saved(tmp_path / "shuffled", rows.repartition(3).orderBy("s")))
    assert found.rows == pytest.approx(5000, rel=0.05)
    assert found.columns["s"].counts["null"] / found.rows == pytest.approx(0.1, abs=0.015)
    assert found.columns["qty"].numbers[MEDIAN] == pytest.approx(30_000, rel=0.05)
    assert len(json.dumps(found.to_dict())) < 5000


def test_rows_that_repeat_are_sampled_in_proportion(spark, tmp_path):
    rows = spark.range(60_000).selectExpr("CASE WHEN id % 10 = 0 THEN NULL WHEN id % 10 = 1 THEN 0 ELSE id END AS qty")
    found = profile(spark, saved(tmp_path / "in", rows))
    assert found.rows == pytest.approx(5000, rel=0.05)
    assert [found.columns["qty"].counts[name] for name in ("null", "zero")] == [pytest.approx(500, abs=1)] * 2


@pytest.mark.parametrize("size", [2_000, 40_000])
def test_repeated_rows_and_segments(spark, tmp_path, size):
    """A tenth of the rows come again as they were, and another tenth with a new id and load time."""
    rows = spark.range(size * 6 // 5).selectExpr("id AS n", f"id % {size} AS original")
    columns = [
        f"IF(n < {size * 11 // 10}, original, n) AS id",
        f"timestamp_seconds(IF(n < {size * 11 // 10}, 0, 60)) AS loaded_at",
        "original * IF(original % 4 = 0, 100, 1) AS qty",
        "CAST(original % 4 AS DOUBLE) AS shop_code",
        "IF(original % 2 = 0, 'zqv', 'other') AS secret",
        "IF(original % 4 = 1, NULL, md5(CAST(original AS STRING))) AS note",
    ]
    found = profile(spark, saved(tmp_path / "in", rows.selectExpr(*columns)), private=["secret"])
    repeats = [found.columns["*"].counts[name] / found.rows for name in ("repeated", "nearly_repeated")]
    assert repeats == pytest.approx([0.1 / 1.1, 0.2], abs=0.02)
    large, small = (found.columns["qty"].segment("shop_code", code) for code in "01")
    assert large.median / small.median == pytest.approx(100, rel=0.2)
    empty = found.columns["note"].segment("shop_code", "1")
    assert empty.missing == empty.rows == pytest.approx(found.rows / 4, rel=0.1)
    assert "zqv" not in json.dumps(found.to_dict())


@pytest.mark.parametrize(
    ("watch", "watched"),
    [
        ({"columns": ["ADDRESS"]}, ["address", "address.city", "address.zip"]),
        ({"columns": ["address.zip", "twice"]}, ["address.zip", "twice"]),
        ({"exclude": ["address.city"]}, ["qty", "address", "address.zip"]),
    ],
)
def test_choosing_columns(sail, tmp_path, watch, watched):
    rows = sail.sql("SELECT 1 AS qty, named_struct('city', 'Ulm', 'zip', 7) AS address, 'b1' AS _dq_batch")
    found = profile(sail, saved(tmp_path / "in", rows), watch=watch, computed={"twice": "2 * qty"})
    assert list(found.columns) == [*watched, "*"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [({"watch": "some"}, "expected all"), ({"watch": {"columns": []}}, "columns is empty"), ({}, "watch")],
)
def test_a_suite_that_watches_nothing_and_has_no_rules(keys, cause):
    with pytest.raises((SuiteError, ValueError), match=cause):
        suite(**keys)
