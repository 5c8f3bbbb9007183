"""Loads into Delta and Iceberg on Apache Spark."""

from functools import partial

import pytest

from airflow_dq._core.errors import JobError
from tests.loads import tables
from tests.loads.gates import Gate
from tests.loads.weeks import ByColumn, Changes, UnorderedChanges, live_through
from tests.protocol.places import Delta, IcebergTable
from tests.stack.lake import lake_spark  # noqa: F401

pytestmark = pytest.mark.lake
ON_BOTH = ["dropped_and_made_again", "next_gates_source"]  # the rest is the same for every table


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (Delta, "a_delete_outlasts"),
        (IcebergTable, "without_an_order"),
        *((k, n) for k in (Delta, IcebergTable) for n in ON_BOTH),
    ],
)
def test_loads(lake_spark, tmp_path, kind, name):  # noqa: F811
    (test,) = (found for known, found in vars(tables).items() if known.startswith("test_") and name in known)
    test(partial(Gate, lake_spark, tmp_path, kind))


def test_a_replay_into_a_table_that_was_moved_without_its_ledger_stops(lake_spark, tmp_path):  # noqa: F811
    gate = Gate(lake_spark, tmp_path, Delta, **tables.MERGE)
    tables.merge(gate, "mon", "1,5,1,I 1,0,2,U")
    (tmp_path / "elsewhere").mkdir()
    gate.target.path = gate.target.path.rename(tmp_path / "elsewhere/out")
    with pytest.raises(JobError, match="moved without its ledger"):
        gate.replay()


def test_random_weeks(lake_spark, tmp_path):  # noqa: F811
    weeks = [(Changes, IcebergTable), (ByColumn, IcebergTable), (UnorderedChanges, Delta)]
    print(live_through(lake_spark, tmp_path, weeks, steps=9))
