"""A publish to Delta or Iceberg is green only if the table took it."""

from contextlib import contextmanager

import pytest

from airflow_dq._core.errors import JobError
from airflow_dq._storage.write.iceberg import IcebergTarget
from tests.stack.lake import COLUMNS, Load, has_jar, lake_spark  # noqa: F401

pytestmark = pytest.mark.lake
ROWS = "(2, 5, 'mon'), (3, 0, 'mon')"
NO_ROWS = {"query": "SELECT 1 AS id, 5 AS qty, 'mon' AS day WHERE FALSE"}


def load_of(request, folder, format):
    if not has_jar(f"{format}-spark"):
        pytest.skip(f"needs {format}")
    return Load(request.getfixturevalue("lake_spark"), folder, "default" if format == "delta" else "lake.sales", format)


@pytest.fixture
def iceberg(request, tmp_path):
    return load_of(request, tmp_path, "iceberg")


@pytest.fixture
def delta(request, tmp_path):
    return load_of(request, tmp_path, "delta")


@contextmanager
def setting(load, settings):
    for name, value in settings.items():
        load.spark.conf.set(name, value)
    try:
        yield
    finally:
        for name in settings:
            load.spark.conf.unset(name)


def test_iceberg_that_would_put_the_rows_aside_is_refused(iceberg):
    catalog = {"": "org.apache.iceberg.spark.SparkCatalog", ".type": "hadoop", ".warehouse": iceberg.folder.as_uri()}
    catalog[".table-default.write.wap.enabled"] = "true"
    with setting(iceberg, {"spark.wap.id": "a", **{f"spark.sql.catalog.audited{k}": v for k, v in catalog.items()}}):
        Load(iceberg.spark, iceberg.folder, "audited.sales").refuses("Remove that setting", ROWS, "append")
    iceberg.sql(f"CREATE TABLE $table ({COLUMNS}) USING iceberg")
    with setting(iceberg, {"spark.wap.id": "a"}):  # without the property, it has no effect
        iceberg.publish("(1, 5, 'mon')", "overwrite")
    iceberg.sql("ALTER TABLE $table SET TBLPROPERTIES ('write.wap.enabled' = 'true')")
    for name in ("spark.wap.id", "spark.wap.branch"):
        with setting(iceberg, {name: "a"}):
            iceberg.refuses(name, ROWS, "overwrite")
    assert iceberg.kept == [1]


def test_old_rows_do_not_confirm_a_commit_that_iceberg_put_aside(iceberg, monkeypatch):
    monkeypatch.setattr(IcebergTarget, "_refuse_staging", lambda self: None)
    iceberg.quarantine = None
    iceberg.publish("(1, 5, 'mon')", "append")
    iceberg.sql("ALTER TABLE $table SET TBLPROPERTIES ('write.wap.enabled' = 'true')")
    for rows, mode, more in [
        ("(2, 5, 'mon')", "overwrite", {}),
        ("(2, 5, 'mon')", "append", {}),
        (NO_ROWS, "overwrite", {"allow_empty": True}),
        ("(1, 5, 'gone')", "merge", {"key": "id", "delete_when": "day = 'gone'", "batch": "b2"}),
    ]:
        with setting(iceberg, {"spark.wap.id": "a"}), pytest.raises(JobError, match="raised no error"):
            iceberg.publish(rows, mode, **more)
    assert iceberg.kept == [1]


def test_a_branch_does_not_become_a_table_inside_its_table(iceberg):
    iceberg.sql(f"CREATE TABLE $table ({COLUMNS}) USING iceberg")
    iceberg.sql("INSERT INTO $table VALUES (1, 5, 'mon')")
    iceberg.sql("ALTER TABLE $table CREATE BRANCH audit")
    for part in (".branch_audit", ".branch_absent", ".audit", "_absent.branch_audit"):
        iceberg.target = {"table": iceberg.name + part}
        with pytest.raises(JobError, match="names a branch or another part"):
            iceberg.publish(ROWS, "overwrite")
    iceberg.target = {"table": "lake.sales.branch_offices"}
    iceberg.publish(ROWS, "overwrite")


def test_a_delta_commit_has_its_own_transaction_and_says_whose_it_is(delta):
    once = {"txnAppId": "load", "txnVersion": "1"}
    delta.refuses("the option txnAppId", ROWS, "overwrite", options=once)
    with setting(delta, {f"spark.databricks.delta.write.{name}": value for name, value in once.items()}):
        delta.refuses("the setting spark.databricks.delta.write.txnAppId", ROWS, "append")

    delta.quarantine = None
    for mode, own in [("overwrite", {"userMetadata": '{"job": 7}'}), ("overwrite", {})]:
        delta.publish("(1, 5, 'mon')", mode, options=own)
    described = [row["userMetadata"] for row in delta.sql("DESCRIBE HISTORY $table")]
    assert (described[1], described[0].split()[:3]) == ('{"job": 7}', ["airflow-dq", "test", "b1"])
    assert [name for name, _ in delta.sql("SHOW TBLPROPERTIES $table") if not name.startswith("delta.")] == []
    for _ in range(2):  # the second has nothing to change
        delta.publish(NO_ROWS, "overwrite", allow_empty=True)
    assert delta.kept == []
