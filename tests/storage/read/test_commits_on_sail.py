"""The commits of a Delta or Iceberg table on Sail. tests/stack/test_commits.py has Apache Spark."""

import shutil
from itertools import pairwise

import pytest

from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read import commits
from tests.helpers import gate


@pytest.mark.parametrize("format", ["delta", "iceberg"])
def test_a_table_keeps_its_id_and_its_rewrites_are_named(sail, tmp_path, format):
    env, location = SparkEnvironment(sail), ResolvedLocation("path", str(tmp_path / "out"))

    def publish(id, mode, batch, **more):
        target = {"path": location.address, "format": format}
        gate(sail, tmp_path, {"query": f"SELECT {id} AS id, 5 AS qty"}, target, mode, batch=batch, **more)
        return commits.position(env, location)

    assert commits.position(env, location) is None
    steps = [publish(1, "append", "a"), publish(2, "append", "b"), publish(3, "append", "b")]
    steps += [publish(3, "merge", "c", key="id"), publish(4, "overwrite", "d")]
    assert {step.table for step in steps} == {commits.table_id(env, location)}
    found = [commits.since(env, location, a.commit, b.commit) for a, b in pairwise(steps)]
    assert [bool(changes.rewrite) for changes in found] == [False, True, True, True]

    shutil.rmtree(location.address)
    assert publish(1, "append", "a").table not in ("", steps[0].table)
