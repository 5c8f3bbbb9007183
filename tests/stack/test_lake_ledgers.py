"""A catalog's table has one ledger, whoever publishes to it and whatever they may reach."""

from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from airflow_dq._core.errors import JobError
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs.local_store import LocalStore
from airflow_dq._storage.write import catalog
from tests.helpers import checked_job, run
from tests.stack.lake import COLUMNS, Load, lake_spark  # noqa: F401

pytestmark = pytest.mark.lake


class Table(Load):
    """Another program made it, so only its ledger knows which rows are a batch's."""

    def __init__(self, spark, folder, database, format):
        super().__init__(spark, folder, database)
        self.sql(f"CREATE TABLE $table ({COLUMNS}) USING {format}")
        self.files = Path(catalog.describe(SparkEnvironment(spark), self.name).folder)
        self.inside, self.beside = self.files / ".dq-ledger", self.files.with_name(f".dq-ledger-{self.files.name}")

    def load(self, qty, work_dir="work", name=None):
        source = {"query": f"SELECT 1L AS id, {qty}L AS qty, 'mon' AS day"}
        job = checked_job(self.spark, self.folder, source, {"table": name or self.name}, "append")
        run(self.spark, replace(job, work_dir=str(self.folder / work_dir)))
        return [row["qty"] for row in self.sql("SELECT qty FROM $table")]


@contextmanager
def denied(monkeypatch, is_denied):
    """To the job's own file access. Spark still reaches the table, as with credentials that a catalog hands out."""

    def guarded(original):
        def call(store, path, *more):
            if is_denied(Path(path)):
                raise PermissionError(13, "Permission denied", path)
            return original(store, path, *more)

        return call

    with monkeypatch.context() as patch:
        for name in ("kind", "children", "write"):
            patch.setattr(LocalStore, name, guarded(getattr(LocalStore, name)))
        yield


def test_a_grant_for_one_table_suffices_and_its_namespace_can_be_dropped(lake_spark, tmp_path, monkeypatch):  # noqa: F811
    table = Table(lake_spark, tmp_path, "lake.granted", "iceberg")
    with denied(
        monkeypatch,
        lambda path: table.files.parent in (path, *path.parents) and table.files not in (path, *path.parents),
    ):
        assert table.load(5) == [5]
    assert table.load(6, work_dir="another") == [6]
    table.sql("DROP TABLE $table")
    new = Load(lake_spark, tmp_path, "lake.granted")
    new.publish("(1, 5, 'mon')", "append")
    assert new.sql("SHOW NAMESPACES IN lake.granted") == []
    new.sql("DROP TABLE $table")
    new.sql("DROP NAMESPACE lake.granted")


def test_a_ledger_beside_its_table_as_in_release_0_1_moves_inside(lake_spark, tmp_path, monkeypatch):  # noqa: F811
    table = Table(lake_spark, tmp_path, "lake.db", "iceberg")
    table.load(5)
    table.inside.rename(table.beside)
    with denied(monkeypatch, lambda path: path == table.beside), pytest.raises(JobError, match=f"Move {table.beside}"):
        table.load(6)
    assert (table.load(6), table.beside.exists()) == ([6], False)
    assert table.load(7) == [7]


def test_a_table_out_of_reach_names_its_ledger_for_all(lake_spark, tmp_path, monkeypatch):  # noqa: F811
    table = Table(lake_spark, tmp_path, "default", "delta")
    with denied(monkeypatch, lambda path: path == table.files):
        table.load(5)
        assert table.load(6, work_dir="another", name=f"spark_catalog.{table.name}") == [6]
    assert (table.load(7, work_dir="a third"), table.inside.exists()) == ([7], False)


def test_a_job_that_cannot_reach_the_ledger_starts_no_second_one(lake_spark, tmp_path, monkeypatch):  # noqa: F811
    table = Table(lake_spark, tmp_path, "lake.db", "iceberg")
    table.load(5)
    with denied(monkeypatch, lambda path: path == table.files):
        with pytest.raises(JobError, match="cannot reach its ledger") as refusal:
            table.load(6)
        table.sql(str(refusal.value).partition("If it is lost, run ")[2].rstrip("."))
        assert table.load(5) == [5, 5]
