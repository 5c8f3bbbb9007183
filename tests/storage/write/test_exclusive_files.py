"""A store creates a file only if its name is free."""

import errno
import os
import sys

import pytest

from airflow_dq._core.errors import JobError
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs.arrow_store import ArrowStore
from airflow_dq._storage.fs.local_store import LocalStore
from airflow_dq._storage.write.iceberg_metadata import IcebergMetadata
from tests.helpers import gate


def assert_first_one_wins(store, folder):
    assert [store.create(f"{folder}/v1.json", content) for content in (b"first", b"second")] == [True, False]
    with store.open(f"{folder}/v1.json") as file:
        assert file.read() == b"first"
    assert list(store.names(folder)) == ["v1.json"]


@pytest.mark.parametrize("has_links", [True, False])
def test_on_a_disk(tmp_path, monkeypatch, has_links):
    def refuse(*_):
        raise OSError(errno.EPERM, "no links")

    if not has_links:
        monkeypatch.setattr(os, "link", refuse)
    assert_first_one_wins(LocalStore(), str(tmp_path))


def test_through_hadoop(apache, tmp_path):
    assert_first_one_wins(SparkEnvironment(apache).store(tmp_path.as_uri()), tmp_path.as_uri())


def test_on_s3_without_a_jvm(s3, monkeypatch):
    for name, value in s3[0].items():
        monkeypatch.setenv(name, value)
    store = ArrowStore("s3://lake")
    assert_first_one_wins(store, "s3://lake/exclusive")
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(JobError, match="Install a current s3fs"):
        store.create("s3://lake/exclusive/v2.json", b"")


@pytest.mark.parametrize("moment", ["before", "after"])
def test_the_iceberg_fence_keeps_a_commit_that_races_it(sail, tmp_path, moment):
    table = str(tmp_path / "out")
    gate(sail, tmp_path, {"query": "SELECT 1 AS id, 5 AS qty"}, {"path": table, "format": "iceberg"}, "overwrite")
    rivals = {moment: sail.sql("SELECT 2 AS id, 5 AS qty").write.format("iceberg").mode("append")}

    class Racing(LocalStore):
        def create(self, path, content):
            if "before" in rivals:
                rivals.pop("before").save(f"file://{table}")
            return super().create(path, content)

        def move(self, source, destination):
            if "after" in rivals:
                rivals.pop("after").save(f"file://{table}")
            super().move(source, destination)

    IcebergMetadata(Racing(), table).skip_a_column_id()
    assert sorted(row["id"] for row in sail.read.load(f"file://{table}", "iceberg").collect()) == [1, 2]
    assert IcebergMetadata(LocalStore(), table).content["last-column-id"] == 3
