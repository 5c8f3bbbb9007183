"""An option that chooses a version of a catalog's table is applied or refused."""

import pytest

from airflow_dq._core.errors import JobError
from tests.helpers import check_place
from tests.stack.lake import VERSION, has_jar, lake_spark  # noqa: F401

pytestmark = pytest.mark.lake


def rows(spark, table, options):
    source = {"table": table, "options": options}
    return check_place(spark, source, {"kind": "row_count", "min": 0, "action": "warn"}).rows


def with_two_commits(spark, table, format):
    if not has_jar(f"{format}-spark"):
        pytest.skip(f"needs {format}")
    for count in (1, 2):
        spark.range(count).write.format(format).mode("append").saveAsTable(table)
    return table


def test_delta(lake_spark):  # noqa: F811
    table = with_two_commits(lake_spark, "default.versions", "delta")
    assert rows(lake_spark, table, {"versionAsOf": 0}) == 1
    with pytest.raises(JobError, match="Did you mean 'versionAsOf'"):
        rows(lake_spark, table, {"versionAsOff": 0})


def test_iceberg(lake_spark):  # noqa: F811
    table = with_two_commits(lake_spark, "lake.sales.versions", "iceberg")
    first = lake_spark.sql(f"SELECT snapshot_id FROM {table}.snapshots WHERE parent_id IS NULL").first()[0]
    assert rows(lake_spark, table, {"snapshot-id": first}) == 1
    if VERSION == "3.5":
        with pytest.raises(JobError, match="Use the option snapshot-id"):
            rows(lake_spark, table, {"versionAsOf": first})
    else:
        assert rows(lake_spark, table, {"versionAsOf": first}) == 1
