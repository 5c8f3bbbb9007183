"""The sequences of test_sequences.py, on an Apache Spark with the jars of Delta and Iceberg."""

from importlib.util import find_spec

import pytest

from airflow_dq._storage.write.iceberg_commits import Branches
from tests.protocol.driver import run_sequences
from tests.protocol.fences import stall_and_retry
from tests.protocol.places import Delta, IcebergTable
from tests.stack.lake import VERSION, has_jar, lake_spark  # noqa: F401

pytestmark = pytest.mark.lake


def test_delta(request, tmp_path, say):
    """Sail takes turns with Apache Spark, in a Python that has it."""
    engines = {"apache": request.getfixturevalue("lake_spark")}
    if find_spec("pysail"):
        engines["sail"] = request.getfixturevalue("sail")
    say(run_sequences(engines, tmp_path, Delta, steps=5))


def test_iceberg(request, tmp_path, say):
    if not has_jar("iceberg-spark"):
        pytest.skip(f"needs Iceberg, which has no build for Spark {VERSION}")
    say(run_sequences({"apache": request.getfixturevalue("lake_spark")}, tmp_path, IcebergTable, steps=3))


@pytest.mark.parametrize(("format", "has_branches"), [("delta", False), ("iceberg", True), ("iceberg", False)])
def test_an_append_that_has_started_is_fenced_off(request, tmp_path, monkeypatch, format, has_branches):
    if not has_jar(f"{format}-spark"):
        pytest.skip(f"needs the jar of {format} for Spark {VERSION}")
    spark = request.getfixturevalue("lake_spark")
    if not has_branches:
        monkeypatch.setattr(Branches, "create", lambda *_: False)
    assert stall_and_retry(spark, tmp_path, format, "append", monkeypatch, has_started=True) == [1, 3]
