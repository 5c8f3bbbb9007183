"""Repaired rows in Delta and Iceberg, on Apache Spark."""

import pytest

from airflow_dq._core.jobs import PublishJob
from tests.helpers import POSITIVE, check_job, destination_of, replay_job, run, run_check, suite, write_rows
from tests.protocol.places import Delta, IcebergTable
from tests.repairs.test_values import LENIENT, OF_TEXT_FILES, STRICT, assert_cases
from tests.stack.lake import lake_spark  # noqa: F401

pytestmark = pytest.mark.lake


@pytest.mark.parametrize("mode", ["append", "merge"])
@pytest.mark.parametrize("kind", [Delta, IcebergTable])
def test_a_table_takes_repaired_rows_a_replay_and_a_rerun(lake_spark, tmp_path, kind, mode):  # noqa: F811
    source = str(write_rows(tmp_path / "in.parquet", [(1, 5, " Mon"), (2, -5, "Tue"), (3, 0, "Wed")]))
    table, quarantine = kind(tmp_path / "out", lake_spark), str(tmp_path / "bad")
    table.create("SELECT 0L AS id, 1L AS qty, 'sun' AS day")

    def gate(**keys):
        to = destination_of(table.location, mode, quarantine=quarantine, key=["id"])
        checked = run_check(lake_spark, check_job(source, POSITIVE, destination=to, **keys))
        run(lake_spark, PublishJob(checked.decision, to, str(tmp_path / "scratch")))

    def rows():
        return sorted((row["id"], row["qty"], row["day"]) for row in table.read())

    gate(key=["id"], repairs={"day": "lower(trim(day))", "qty": "qty * 10"})
    assert rows() == [(0, 1, "sun"), (1, 50, "mon")]
    keys = {"key": ["id"], "repairs": {"day": "lower(trim(day))", "qty": "abs(qty) * 10"}}
    run(lake_spark, replay_job(suite(POSITIVE, **keys), table.location, quarantine))
    assert rows() == [(0, 1, "sun"), (1, 50, "mon"), (2, 50, "tue")]
    gate(**keys)
    assert rows() == [(0, 1, "sun"), (1, 50, "mon"), (2, 50, "tue")]
    assert [row[:3] for row in lake_spark.read.parquet(quarantine).collect()] == [(3, 0, "Wed")]


@pytest.mark.parametrize("is_text", [False, True])
def test_failed_casts_are_counted_on_spark_3(lake_spark, tmp_path, is_text):  # noqa: F811
    if lake_spark.conf.get("spark.sql.ansi.enabled") == "true":
        pytest.skip("needs a Spark whose default is not ANSI mode")
    cases = LENIENT + (OF_TEXT_FILES if is_text else [case for case in STRICT if "::" not in case[0]])
    assert_cases(lake_spark, tmp_path, cases, is_text)
