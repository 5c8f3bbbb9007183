"""Purges, retention and expired stagings with Delta and Iceberg on Apache Spark."""

import re
from functools import partial

import pytest

from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._job.audits.staging import drop_if_expired
from airflow_dq._job.purging import earlier_purges
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.write import catalog
from tests.helpers import ROOT, gate
from tests.protocol.interruptions import changes_of, kill_before, watching
from tests.retention.quarantines import ANN, IS_ANN, days_ago, files_with, people, purge
from tests.stack.audits import Audited, insert
from tests.stack.lake import has_jar, lake_spark  # noqa: F401

pytestmark = pytest.mark.lake


@pytest.fixture(params=["iceberg", "delta"])
def format(request):
    if not has_jar(f"{request.param}-spark"):
        pytest.skip(f"needs the jar of {request.param}")
    return request.param


def test_a_killed_purge_is_finished_and_the_formats_own_command_erases_the_files(lake_spark, format, tmp_path):  # noqa: F811
    spark, name = lake_spark, f"{'lake.sales' if format == 'iceberg' else 'default'}.purged"
    bad, env = {"table": name, "format": format}, SparkEnvironment(lake_spark)

    def ids():
        env.refresh(name)
        return sorted(row.id for row in spark.table(name).collect())

    with days_ago(100):
        rows = people((2, 0, "ann"), (3, 0, "bob"), (4, 0, "cem"), (5, 0, "max"))
        gate(spark, tmp_path, rows, tmp_path / "out", "append", quarantine=bad)
    with watching(0.05):
        # Around its commit, of which the ledger has not heard the end.
        changes = changes_of(partial(purge, spark, bad, "id = 5"))
        landed = max(n for n, change in enumerate(changes) if change.startswith("overwrite"))
        kill_before(landed + 1, partial(purge, spark, bad, IS_ANN))
        purged = purge(spark, bad, IS_ANN)
    assert ids() == [3, 4]
    assert sum(sum(one.rows.values()) for one in earlier_purges(env, ResolvedLocation("table", name), "")) == 2

    folder = ROOT / catalog.describe(env, name).folder
    assert files_with(ANN, folder) and files_with("email =", folder) == []
    command = re.search(r"you run: (.*)", purged.how_to_erase)[1]
    spark.conf.set("spark.databricks.delta.retentionDurationCheck.enabled", "false")
    spark.conf.set("spark.sql.sources.parallelPartitionDiscovery.parallelism", "1")
    spark.sql(command + " RETAIN 0 HOURS" * (format == "delta")).collect()
    assert [file for file in files_with(ANN, folder) if "_delta_log" not in file] == []

    writing = {"quarantine": bad, "quarantine_retention": "90d", "batch": "thu"}
    assert gate(spark, tmp_path, people((7, 0, "max")), tmp_path / "out", "append", **writing).expired.rows == 2
    assert ids() == [7]


def test_an_expired_staging_is_dropped_without_another_run(lake_spark, format, tmp_path):  # noqa: F811
    table, env = Audited(lake_spark, tmp_path, format), SparkEnvironment(lake_spark)
    table.stage("new")
    table.sql(insert((4, 100, "wed")), table.stage("old", seconds=0.01))
    drop = partial(drop_if_expired, env, ResolvedLocation("table", table.name), work_dir=str(tmp_path))
    assert (drop("dq_audit_old"), drop("dq_audit_new")) == (True, False)
    assert [name.rpartition("_")[2] for name in table.stagings] == ["new"]
    assert table.rows == [(1, 5), (2, 5), (3, 5)]
