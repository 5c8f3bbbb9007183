"""What the commits of a Delta or Iceberg table have changed, on Apache Spark."""

import shutil

import pytest

from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read import commits
from tests.stack.lake import Load, has_jar, lake_spark  # noqa: F401

pytestmark = pytest.mark.lake


class Table(Load):
    def __init__(self, spark, folder, format):
        super().__init__(spark, folder, "default" if format == "delta" else "lake.sales", format)
        self.env, self.format = SparkEnvironment(spark), format
        self.by_name = ResolvedLocation("table", self.name)

    def create(self):
        self.sql(f"CREATE TABLE $table (id BIGINT, day STRING, qty BIGINT) USING {self.format} PARTITIONED BY (day)")
        folder = next(row[1] for row in self.sql("DESCRIBE EXTENDED $table") if row[0] == "Location")
        self.by_path = ResolvedLocation("path", "/" + folder.removeprefix("file:").lstrip("/"))

    def after(self, *statements):
        for statement in statements:
            self.sql(statement)
        return commits.position(self.env, self.by_path).commit

    def since(self, after, up_to, location=None):
        found = commits.since(self.env, location or self.by_name, after, up_to)
        return found.rewrite, found.added and sorted(map(tuple, found.added.collect()))


@pytest.fixture(params=["delta", "iceberg"])
def table(request, tmp_path):
    if not has_jar(f"{request.param}-spark"):
        pytest.skip(f"needs {request.param}")
    return Table(request.getfixturevalue("lake_spark"), tmp_path, request.param)


def test_a_table_has_one_id_until_it_is_dropped(table, tmp_path):
    env = table.env
    assert (commits.position(env, table.by_name), commits.table_id(env, table.by_name)) == (None, "")
    table.create()
    first = commits.position(env, table.by_name)
    assert first == commits.position(env, table.by_path)
    table.publish("(1, 5, 'mon')", "overwrite", options={"overwriteSchema": "true"})
    assert commits.table_id(env, table.by_name) == first.table != ""
    assert commits.position(env, table.by_name).commit != first.commit

    # Another program moves the table away, behind the catalog's cache.
    moved = shutil.move(table.by_path.address, str(tmp_path / "moved"))
    assert commits.table_id(env, ResolvedLocation("path", moved)) == first.table
    if table.format == "iceberg":
        assert commits.table_id(env, table.by_name) == ""
    table.sql("DROP TABLE IF EXISTS $table")
    table.create()
    assert commits.table_id(env, table.by_name) not in ("", first.table)


def test_appends_are_read_alone_and_rewrites_are_named(table):
    table.create()
    empty = table.after()
    first = table.after("INSERT INTO $table VALUES (1, 'a b/%[1]', 5), (2, 'a b/%[1]', 5), (3, NULL, 5)")
    old = [(1, "a b/%[1]", 5), (2, "a b/%[1]", 5), (3, None, 5)]
    assert table.since(empty, first) == (None, old)
    assert table.since(first, first) == (None, [])

    compact = {
        "delta": "OPTIMIZE $table",
        "iceberg": "CALL lake.system.rewrite_data_files(table => '$table', options => map('rewrite-all', 'true'))",
    }
    second = table.after("INSERT INTO $table VALUES (4, NULL, 5)", compact[table.format])
    deleted = table.after("ALTER TABLE $table ADD COLUMNS (note STRING)", "DELETE FROM $table WHERE id = 1")
    updated = table.after("MERGE INTO $table USING (SELECT 3 AS k) ON id = k WHEN MATCHED THEN UPDATE SET qty = 6")
    for location in (table.by_name, table.by_path):
        assert table.since(first, second, location) == (None, [(4, None, 5, None)])
    assert table.since(first, deleted) == (None, None)
    named = f"version {updated} (MERGE)" if table.format == "delta" else f"snapshot {updated} (overwrite)"
    assert table.since(first, updated) == (named, None)
    assert "no longer known" in table.since(updated, first)[0]


def test_a_session_without_a_driver_reads_the_log_through_spark(table, monkeypatch):
    table.create()
    first, second = (table.after(f"INSERT INTO $table VALUES ({id}, 'mon', 5)") for id in (1, 2))
    expected = commits.position(table.env, table.by_path)
    for capability in ("has_driver", "sees_same_files"):
        monkeypatch.setattr(type(table.env.backend), capability, False)
    assert commits.position(table.env, table.by_name) == expected
    assert table.since(first, second) == (None, [(2, "mon", 5)])


def test_a_gates_appends_are_appends_and_its_changed_rerun_is_not(table):
    table.publish("(1, 5, 'mon')", "append")
    first = commits.position(table.env, table.by_name).commit
    table.publish("(2, 5, 'mon')", "append", batch="b2")
    second = commits.position(table.env, table.by_name).commit
    table.publish("(3, 5, 'mon')", "append", batch="b2")
    rewrite, added = table.since(first, second)
    assert (rewrite, [row[0] for row in added]) == (None, [2])
    assert table.since(first, commits.position(table.env, table.by_name).commit)[0]
