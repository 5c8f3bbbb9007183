"""Merges, stated partitions and the reference `target` in DAGs."""

import textwrap
from datetime import UTC, datetime

import pyarrow
import pytest
from pyarrow import parquet

from tests.helpers import POSITIVE, ids, write_rows

IS_NEW = {"kind": "not_exists_in", "column": "id", "reference": "target", "action": "drop"}
SUITE = {"name": "s", "key": ["id"], "rules": [IS_NEW]}
PLAIN = {"name": "s", "rules": [POSITIVE | {"action": "warn"}]}
BY_HAND = """
def check(source="in", **given):
    return SparkCheckOperator(task_id="check", suite=SUITE, source=source, **given)
def publish(name="publish", target="out", mode="append", **given):
    return SparkPublishOperator(task_id=name, check_task_id="check", target=target, mode=mode, discard=True, **given)
def gate(suite=SUITE, target="out", **given):
    return quality_gate(suite=suite, source="in", target=target, **given)
@task
def name():
    return "out"
"""


def test_a_mapped_check_knows_its_publishers_batch(airflow, tmp_path):
    """If it did not, the second run would drop the rows of the first, and so remove them."""
    sources = [str(write_rows(tmp_path / f"{n}.parquet", [(n, 5, "a"), (9, 5, "a")])) for n in (1, 2)]
    body = """
    where = task(lambda: HERE + "/out", task_id="where")()
    @task_group
    def each(source):
        check = SparkCheckOperator(task_id="check", suite=SUITE, source=source, **ENGINE)
        where >> check >> SparkPublishOperator(task_id="publish", check_task_id="check", target=where, mode="append",
                                               quarantine=HERE + "/bad")
    each.expand(source=SOURCES)
    """
    dag = airflow.load(airflow.write(body, SUITE=SUITE, SOURCES=sources, HERE=tmp_path))
    for is_first in (True, False):
        run = airflow.test(dag, logical_date=datetime(2026, 3, 1, tzinfo=UTC))
        assert (run.state, ids(tmp_path / "out"), ids(tmp_path / "bad")) == ("success", [1, 2, 9], [9])
        # At first both checks come before both publishes.
        assert ("The publish dropped 1 row, and the check 0" in run.log) == is_first


def test_partitions_are_rendered_and_their_values_stay_out_of_the_log(airflow, tmp_path):
    old = pyarrow.table({"id": [1, 2, 3], "qty": [5] * 3, "day": ["Private"] * 3})
    parquet.write_to_dataset(old, tmp_path / "out", partition_cols=["day"])
    write_rows(tmp_path / "in.parquet", [(3, 5, "Private")])
    body = """
    quality_gate("g", suite=SUITE, source=HERE + "/in.parquet", target=Asset(HERE + "/out"), discard=True, **ENGINE,
                 mode="overwrite_partitions", partitions={"day": ["{{ 'etavirP' | reverse }}", None]},
                 batch_id="{{ ti.task_id }} {{ task.task_id }} {{ task_instance_key_str }}",
                 post_execute=lambda context, _: print([context["outlet_events"][a].extra for a in context["outlets"]]))
    """
    run = airflow.run(body, datetime(2026, 3, 1, tzinfo=UTC), SUITE=SUITE, HERE=tmp_path)
    assert (run.state, ids(tmp_path / "out"), run.returned("g.publish")["rows_replaced"]) == ("success", [3], 3)
    assert "A partition shrinks by more than half, from 3 rows to 1" in run.log
    assert "'rows_replaced': 3}]" in run.log
    assert "Private" not in run.log + str(run.xcoms)


def test_a_merge_and_a_replay_fill_in_their_variables(airflow, sail, tmp_path):
    write_rows(tmp_path / "in.parquet", [(1, 5, "a"), (1, 6, "gone"), (2, 5, "a"), (3, 0, "a"), (4, 0, "gone")])
    body = """
    both = dict(target={"path": HERE + "/out", "format": "delta"}, quarantine=HERE + "/bad", merge_order="qty",
                delete_when="day = {{ mark }}", variables={"mark": "{{ 'GONE' | lower }}"}, **ENGINE)
    gate = quality_gate("g", suite=STRICT, source=HERE + "/in.parquet", mode="merge", **both)
    gate >> ReplayOperator(task_id="replay", suite=LENIENT, **both)
    """
    strict, lenient = (SUITE | {"rules": [POSITIVE | {"action": action}]} for action in ("drop", "warn"))
    run = airflow.run(body, STRICT=strict, LENIENT=lenient, HERE=tmp_path, ENGINE={"engine": "sail"})
    assert (run.state, run.returned("replay")["rows_moved"]) == ("success", 2)
    assert sorted(row.id for row in sail.read.format("delta").load(str(tmp_path / "out")).collect()) == [2, 3]


def test_a_publish_refuses_a_check_that_assumed_another_batch(airflow, tmp_path):
    body = """
    check(SOURCE, **ENGINE) >> task(lambda: "b", task_id="late")() >> publish(
        target=SOURCE + ".out", batch_id="{{ ti.xcom_pull(task_ids='late') }}")
    """
    source = write_rows(tmp_path / "in.parquet", [(1, 5, "a")])
    run = airflow.run(BY_HAND + textwrap.dedent(body), SUITE=SUITE, SOURCE=source)
    assert (run.states["publish"], list(tmp_path.iterdir())) == ("failed", [source])
    assert "for another batch than this task has" in run.log


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("gate(PLAIN, mode='merge')", "the suite has none"),
        ("gate(PLAIN, mode='append', delete_when='gone')", "only with mode merge"),
        ("gate(mode='merge', discard=True, delete_when='op = {{ ds }}')", "the variable 'ds' was not given"),
        ("gate(mode='merge', target={'path': '{{ ds }}', 'format': 'csv'})", "plain folder of csv"),
        ("gate(mode='append', partitions=name())", "only with mode overwrite_partitions"),
        ("gate(mode='overwrite_partitions', partitions={'a': name(), 'b': ''})", "a value for 'b' is empty"),
        ("gate(mode='overwrite_partitions', partitions={'a': '{{ ds }}'}, partition_by='b')", "not in partition_by"),
        ("gate(target=None, report_only=True)", "has no target, but a rule has the reference 'target'"),
        ("check()", "no SparkPublishOperator follows it"),
        ("check() >> [publish('a'), publish('b')]", "several tasks publish its rows: 'a', 'b'"),
        ("check() >> publish(target=name())", "the target of 'publish' comes from 'name'"),
        (
            "check() >> task_group(group_id='g')(lambda to: publish(target=to)).expand(to=['a'])",
            "one mapped task group",
        ),
        ("QualitySensor(task_id='s', suite=SUITE, source='in')", "is the gate's target"),
        (
            "ReplayOperator(task_id='r', suite=PLAIN, quarantine='q', target='t', merge_order='at')",
            "the suite has none",
        ),
    ],
)
def test_mistakes_fail_when_the_dag_is_parsed(airflow, body, message):
    assert message in airflow.parse_error(BY_HAND + body, SUITE=SUITE, PLAIN=PLAIN)


def test_a_gate_checks_after_the_task_that_names_its_target(airflow):
    dag = airflow.load(airflow.write(BY_HAND + "gate(target=name(), mode='append', discard=True)", SUITE=SUITE))
    assert dag.get_task("quality_gate.check").upstream_task_ids == {"name"}
