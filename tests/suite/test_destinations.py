"""The arguments for merges, stated partitions and the reference `target`, as far as no Spark is needed."""

import json
from dataclasses import replace
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import pytest

from airflow_dq import SuiteError
from airflow_dq._core import wire
from airflow_dq._core.jobs import CheckJob, Merge
from airflow_dq._launch import settings
from airflow_dq._suite import compiler
from airflow_dq._suite.replay import replay_job
from tests.helpers import POSITIVE, ROOT, destination_of, suite, write_rows

IS_NEW = {"kind": "not_exists_in", "column": "id", "reference": "target"}
MERGE, PARTS = {"mode": "merge", "key": ["id"]}, {"mode": "overwrite_partitions"}


def writing(**given):
    return replace(destination_of(**{"target": "/out", "mode": "append", "batch": "b"} | given), discard=True)


def job(rules, destination, source="/in", **references):
    arguments = {"source": source, "references": references, "variables": {}, "now": None}
    return compiler.check_job(rules, **arguments, folder=ROOT, destination=destination)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"mode": "merge"}, "the suite has none"),
        ({"merge_order": "at"}, "merge_order works only with mode merge"),
        ({"delete_when": "gone"}, "delete_when works only with mode merge"),
        (MERGE | {"merge_order": ["a", "b"]}, "takes one column"),
        (MERGE | {"target": {"path": "/out", "format": "Parquet"}}, "/out is a plain folder of parquet"),
        (MERGE | {"delete_when": " "}, "takes a condition"),
        (MERGE | {"delete_when": "op = "}, "delete_when: it ends with ="),
        (MERGE | {"delete_when": "a) OR (b"}, "delete_when: "),
        (MERGE | {"delete_when": "id IN (SELECT id FROM gone)"}, "a subquery or a window"),
        (MERGE | {"delete_when": "rank() OVER (ORDER BY id) > 1"}, "a subquery or a window"),
        (MERGE | {"delete_when": "op = {{ op }}"}, "the variable 'op' was not given"),
        ({"partitions": {"day": "mon"}}, "only with mode overwrite_partitions"),
        (PARTS | {"partitions": {}}, "one or more columns"),
        (PARTS | {"partitions": {"dya": 1}, "partition_by": "day"}, "Did you mean 'day'"),
        (PARTS | {"partitions": {"day": 1, "DAY": 2}}, "twice"),
        (PARTS | {"partitions": {"day": ""}}, "is empty"),
        (PARTS | {"partitions": {"day": []}}, "is empty"),
        (PARTS | {"partitions": {"day": "{{ ds }}"}}, "the variable 'ds' was not given"),
        (PARTS | {"partitions": {"day": [[1]]}}, "is a list"),
    ],
)
def test_mistakes(given, message):
    with pytest.raises(SuiteError, match=message):
        writing(**given)


def test_values_become_text_and_variables_are_filled_in():
    noon = datetime(2026, 3, 1, 12, tzinfo=timezone(timedelta(hours=1)))
    given = {"a": [1, "1", None, True, Decimal("1E+2")], "B": date(2026, 3, 1), "c": (noon, noon.replace(tzinfo=None))}
    assert writing(**PARTS, partitions=given, partition_by=["a", "b", "c"]).partitions == {
        "a": ["1", None, "true", "100"],
        "B": ["2026-03-01"],
        "c": ["2026-03-01 11:00:00+00:00", "2026-03-01 12:00:00"],
    }
    merge = writing(**MERGE, delete_when="op = {{ op }}", variables={"op": "D"}).merge
    assert merge.delete_when.strip() == "op = 'D'"


def test_a_check_looks_at_its_destination_only_if_a_rule_reads_the_gates_target():
    own = job(suite(IS_NEW), destination := writing())
    assert (own.destination, own.references, own.locations[-1]) == (destination, {}, destination.target)
    for other in (job(suite(IS_NEW), destination, target="/x"), job(suite(IS_NEW, references={"target": "/x"}), None)):
        assert (other.needs_destination, other.references["target"].address) == (False, "/x")
    assert (own.needs_destination, job(suite(POSITIVE), destination).needs_destination) == (True, False)
    with pytest.raises(SuiteError, match=r"is the gate's target, and this check has none.*--ref target="):
        job(suite(IS_NEW), None)


def test_a_job_that_the_first_release_wrote_loads():
    document = json.loads(wire.dumps(written := job(suite(POSITIVE), None)))
    del document["value"]["CheckJob"]["destination"], document["value"]["CheckJob"]["work_dir"]
    assert wire.loads(json.dumps(document), CheckJob) == written


def test_a_replays_mode():
    def replay(**given):
        unset = dict.fromkeys(["variables", "now", "batches", "partition_by", "dry_run"])
        rules = suite(IS_NEW, key=["id"])
        return replay_job(rules, quarantine="/bad", target="/out", references={}, folder=ROOT, **unset, **given)

    assert (replay().mode, replay().merge, replay().references) == (None, None, {})
    assert (replay(merge_order="at").mode, replay(merge_order="at").merge) == ("merge", Merge(["id"], "at"))
    for wrong in ({"mode": "overwrite"}, {"mode": "append", "delete_when": "gone"}):
        with pytest.raises(SuiteError, match="merge"):
            replay(**wrong)


def test_a_large_target_that_is_read_is_no_small_job(tmp_path):
    source, target = write_rows(tmp_path / "in.parquet", [(1, 5, "a")]), tmp_path / "out"

    def is_small(rule, **given):
        destination = writing(target=target, **given)
        checking = job(suite(rule), destination, source)
        return "spark.sql.codegen.wholeStage" in settings.defaults(checking, {}, True, destination)

    assert is_small(IS_NEW)
    target.write_bytes(bytes(settings.SMALL_BYTES))
    assert [is_small(POSITIVE), is_small(IS_NEW), is_small(POSITIVE, **MERGE)] == [True, False, False]
