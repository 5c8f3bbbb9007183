"""What a location states is applied or refused, also when another location overrides it."""

import os
from dataclasses import replace
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from airflow_dq import Suite
from airflow_dq._core.errors import JobError
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read import reader_options, sources
from airflow_dq._suite import compiler


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in/old").mkdir(parents=True)
    pyarrow.parquet.write_table(pyarrow.table({"id": [1, 2]}), tmp_path / "in/a.parquet")
    pyarrow.parquet.write_table(pyarrow.table({"id": [3]}), tmp_path / "in/old/b.parquet")
    return tmp_path / "in"


def location(given, stated=None):
    suite = Suite(name="s", watch="all", source=stated)
    return compiler.resolve_location(suite, given, suite.source, {}, Path("/"), "source")


def ids(spark, given, stated=None):
    return sorted(row.id for row in sources.read(SparkEnvironment(spark), location(given, stated)).frame.collect())


def test_an_option_of_files_is_applied_or_refused(spark, folder, request):
    assert ids(spark, {"path": folder, "options": {"PathGlobFilter": "a*", "mergeSchema": True}}) == [1, 2]
    for name, value in {
        "pathGlobFiltr": "a*",
        "versionAsOf": 0,
        "nullValue": "NA",
        "recursiveFileLookup": False,
    }.items():
        with pytest.raises(JobError, match=name):
            ids(spark, {"path": folder, "options": {name: value}})
    later = {"path": folder, "options": {"modifiedAfter": "2001-01-01T00:00:00"}}
    os.utime(folder / "a.parquet", (0, 0))
    if request.node.callspec.params["spark"] == "sail":
        with pytest.raises(JobError, match=r"Sail lacks .* modifiedAfter"):
            ids(spark, later)
    else:
        assert ids(spark, later) == [3]


def test_a_table_or_query_has_its_schema_and_no_option_that_nothing_reads(spark):
    spark.sql("SELECT '7' AS id").createOrReplaceTempView("option_less")
    for place in ({"table": "option_less"}, {"query": "SELECT * FROM option_less"}):
        assert ids(spark, {**place, "schema": "id INT"}) == [7]
        with pytest.raises(JobError, match="no option 'versionAsOf'"):
            ids(spark, {**place, "options": {"versionAsOf": 0}})


@pytest.mark.parametrize(
    ("format", "options", "error"),
    [
        ("delta", {"readChangeFeed": True, "startingVersion": 1}, "Sail lacks Delta's change feed"),
        ("delta", {"versionAsOff": 1}, "Did you mean 'versionAsOf'"),
        ("delta", {"snapshot-id": 1}, "no option 'snapshot-id'"),
        ("delta", {"pathGlobFilter": "a*"}, "no option 'pathGlobFilter'"),
        ("iceberg", {"as-of-timestamp": 1}, "Sail lacks"),
        ("iceberg", {"start-snapshot-id": 1}, "Sail lacks"),
        ("json", {"timestampAsOf": "2026-03-01"}, "It is for Delta or Iceberg"),
        ("jdbc", {"partitionColum": "id"}, "Did you mean 'partitionColumn'"),
    ],
)
def test_an_option_that_sail_would_ignore(sail, format, options, error):
    with pytest.raises(JobError, match=error):
        reader_options.checked(SparkEnvironment(sail), location({"path": "t", "options": options}), format)


def test_apache_spark_takes_a_version_of_changes_only_with_the_change_feed(apache):
    env, stated = SparkEnvironment(apache), {"startingVersion": "1", "readChangeFeed": "true"}
    assert reader_options.checked(env, location({"path": "t", "options": stated}), "delta").options == stated
    with pytest.raises(JobError, match="only with readChangeFeed"):
        reader_options.checked(env, replace(location("t"), options={"startingVersion": "1"}), "delta")


def test_an_override_keeps_what_selects_rows_and_drops_only_what_is_for_another_format(spark, folder):
    assert ids(spark, folder, {"table": "raw.orders", "format": "delta", "where": "id > 1"}) == [2, 3]
    assert ids(spark, folder, {"path": "in.csv", "options": {"sep": ";", "decimal": ","}}) == [1, 2, 3]
    assert ids(spark, {"query": "SELECT * FROM range(3)"}, {"path": "in.csv", "where": "id > 1"}) == [2]
    with pytest.raises(JobError, match="'versionAsOf', which the suite states"):
        ids(spark, folder, {"table": "raw.orders", "options": {"versionAsOf": 3}})


def test_an_override_of_any_kind_keeps_where_and_incremental():
    stated = {"jdbc": {"conn_id": "db", "table": "t"}, "options": {"fetchsize": 5}, "where": "a", "incremental": "id"}
    for given in ("in.csv", {"table": "t"}, {"jdbc": {"conn_id": "other", "query": "SELECT 1"}}):
        found = location(given, {**stated, "lookback": 3})
        assert (found.where, found.incremental, found.lookback) == ("a", "id", "3")
        assert ("fetchsize" in found.options) == (found.kind == "jdbc")
    found = location({"table": "t", "where": "TRUE", "incremental": False}, stated)
    assert (found.where, found.incremental) == ("TRUE", None)
    known = {"kind": "exists_in", "column": "id", "reference": "known", "action": "warn"}
    suite = Suite(name="s", rules=[known], references={"known": {"table": "t", "where": "active"}})
    job = compiler.check_job(suite, source="a", references={"known": "b"}, variables={}, now=None, folder=Path("/"))
    assert job.references["known"].where == "active"
