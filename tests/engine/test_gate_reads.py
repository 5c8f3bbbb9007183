"""How often a gate reads its rows, as Spark counts them."""

import re
import uuid
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import PublishJob
from airflow_dq._engine.backends import Backend
from airflow_dq._engine.keys import suspects
from airflow_dq._storage.read import csv_validation
from airflow_dq._storage.write.staging import StagingFolder
from tests.helpers import POSITIVE, check_job, destination_of, ids, run, run_check, write_rows

ROWS = 10_000
UNIQUE = {"kind": "unique", "column": "id"}


@contextmanager
def scans(spark):
    """For each format, the records that were read, over ROWS."""
    context, group, found = spark.sparkContext, str(uuid.uuid4()), Counter()
    context.setLocalProperty("spark.jobGroup.id", group)
    try:
        yield found
    finally:
        context.setLocalProperty("spark.jobGroup.id", None)
    context._jsc.sc().listenerBus().waitUntilEmpty()
    tracker, store = context.statusTracker(), context._jsc.sc().statusStore()
    for stage in {stage for job in tracker.getJobIdsForGroup(group) for stage in tracker.getJobInfo(job).stageIds}:
        if records := store.lastStageAttempt(stage).inputRecords():
            graph = context._jvm.org.apache.spark.ui.scope.RDDOperationGraph.makeDotFile(
                store.operationGraphForStage(stage)
            )
            found["text" if re.search("Scan (csv|text)", graph) else "parquet"] += records / ROWS


def gate(spark, here, source, *rules, **keys):
    where = destination_of(here / "out", "append", quarantine=here / "bad")
    checked = run_check(spark, check_job(source, *rules, destination=where, **keys))
    run(spark, PublishJob(checked.decision, where))
    return len(ids(here / "out")), ids(here / "bad")


@pytest.fixture
def as_on_a_cluster(monkeypatch):
    monkeypatch.setattr(Backend, "runs_here", lambda *_: False)


def test_rows_that_an_executor_wrote_to_its_own_disk_are_missed(apache, tmp_path, monkeypatch, as_on_a_cluster):
    write = StagingFolder.write
    monkeypatch.setattr(StagingFolder, "write", lambda *given: lose_a_file(write(*given)))

    def lose_a_file(saved):
        next(Path(saved.folder).rglob("*.parquet")).unlink()
        return replace(saved, files=saved.files - 1)

    with pytest.raises(JobError, match="Some staged rows did not arrive"):
        gate(apache, tmp_path, write_rows(tmp_path / "in.parquet", [(1, 5, "mon"), (2, 0, "mon")]))


def test_key_rules_search_their_keys_once(apache, tmp_path, as_on_a_cluster):
    rows = [(n, n, "mon") for n in range(ROWS - 1)]
    source, known = write_rows(tmp_path / "in.parquet", [*rows, rows[5]]), write_rows(tmp_path / "known", rows[:20])
    rules = [POSITIVE, UNIQUE, {"kind": "not_exists_in", "column": "qty", "reference": "known", "filter": "qty > 18"}]
    with scans(apache) as found:
        assert gate(apache, tmp_path, source, *rules, references={"known": known}) == (ROWS - 3, [0, 5, 19])
    assert 4 <= found["parquet"] < 4.5  # one for each key, the copy and its fingerprint


def test_a_key_that_doubles_after_that_search_is_dropped_too(spark, tmp_path, monkeypatch):
    source, narrowed = write_rows(tmp_path / "in/a.parquet", [(1, 5, "mon"), (900, 5, "mon")]), suspects.narrowed
    changed = write_rows(tmp_path / "a.parquet", [(900, 6, "mon"), (900, 5, "mon")])

    def stale(bound, names, with_digests=False):
        """As if the source had held other rows when its keys were searched."""
        with monkeypatch.context() as patched:
            if with_digests:
                patched.setattr(bound.data, "frame", spark.read.parquet(source.as_uri()))
            return narrowed(bound, names, with_digests)

    monkeypatch.setattr(suspects, "narrowed", stale)
    assert gate(spark, tmp_path, changed, UNIQUE) == (1, [900])


@pytest.mark.parametrize("schema", [{}, {"schema": "id INT"}])
def test_csv_is_read_once_to_validate_it_and_once_to_stage_it(apache, tmp_path, monkeypatch, schema):
    monkeypatch.setattr(csv_validation, "RECORDS_HERE", 0)
    lines = ["id,qty", *(f"{n},{n}" for n in range(1, ROWS)), f"{ROWS},n/a"]  # so qty needs a profile
    (tmp_path / "in.csv").write_text("\n".join(lines))
    source, rule = {"path": str(tmp_path / "in.csv"), **schema}, {"kind": "expression", "name": "r", "sql": "qty > 1"}
    with scans(apache) as found:
        kept, dropped = gate(apache, tmp_path, source, rule)
    assert (kept, sorted(map(int, dropped)), found["text"]) == (ROWS - 2, [1, ROWS], pytest.approx(2, abs=0.01))
