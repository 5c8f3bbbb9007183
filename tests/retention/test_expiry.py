"""quarantine_retention."""

import json
from datetime import timedelta
from functools import partial

import pytest

from airflow_dq import SuiteError, expect_or_drop, expectations
from airflow_dq._core.jobs import Invocation, PublishJob
from airflow_dq._job import rehearsal
from airflow_dq.history import History, _quarantines
from tests.helpers import check_job, checked_job, destination_of, gate, ids, run, run_check, write_rows
from tests.loads.gates import Gate, day, write_csv
from tests.protocol.interruptions import changes_of, kill_before, watching
from tests.protocol.places import Folder
from tests.retention.quarantines import ANN, days_ago, files_with, fill, ids_in, people, place


def test_old_rows_go_without_spark_even_if_the_batch_drops_nothing(spark, tmp_path):
    bad = tmp_path / "q/bad"
    with days_ago(100):
        fill(spark, tmp_path, bad)
    writing = {"quarantine": bad, "quarantine_retention": "90d"}
    job = checked_job(spark, tmp_path, people((7, 5, "max")), tmp_path / "out", "append", **writing)
    assert ids(bad) == [2, 3, 4, 5], "a check removes nothing"
    assert rehearsal.perform(job).expired.rows == 4
    assert (ids(tmp_path / "out"), ids(bad), files_with(ANN, tmp_path / "q")) == ([1, 6, 7], [], [])
    assert spark.read.parquet(str(bad)).count() == 0 and not list(tmp_path.rglob(".dq-staging*"))


@pytest.mark.parametrize("format", ["json", "delta", "iceberg"])
def test_each_kind_of_quarantine(sail, tmp_path, format):
    bad = place(tmp_path, format)
    publish = partial(gate, sail, tmp_path, target=tmp_path / "out", mode="append", quarantine=bad)
    for days, number in [(100, 1), (80, 2)]:
        with days_ago(days):
            publish(source=people((number, 0, "ann")), batch=f"b{number}")
    for retention, removed, left in [("90d", 1, [2, 3]), ("90d", 0, [2, 3]), (timedelta(days=7), 1, [3])]:
        published = publish(source=people((3, 0, "max")), batch="b3", quarantine_retention=retention)
        assert (published.expired.rows, ids_in(sail, bad)) == (removed, left)
    of_a_new_target = publish(
        source=people((4, 0, "kim")), target=tmp_path / "new", mode=None, quarantine_retention="1s"
    )
    assert (of_a_new_target.expired.rows, ids_in(sail, bad)) == (0, [3, 4])


def test_a_gate_removes_only_its_own_rows_and_goes_by_the_clock(sail, cli, tmp_path):
    shared = Folder(tmp_path / "bad", sail)
    gates = [
        Gate(sail, tmp_path, name=name, quarantine=shared, source=write_csv(tmp_path / f"{n}.csv", f"{n},0"), **more)
        for n, (name, more) in enumerate([("eu", {}), ("us", {}), ("eu", {"dataset": "returns"})], 1)
    ]
    (tmp_path / "s.yaml").write_text("name: shop\nrules: [{kind: expression, name: never, sql: 'FALSE', action: drop}]")
    check = "check s.yaml --quarantine bad --engine sail --source"
    with days_ago(100):
        for number, one in enumerate(gates):
            one.run(day(number + 10))
        cli(check, write_csv(tmp_path / "4.csv", "4,0"), "--target", "shop/2026-03-01")
    shared.compact()
    backfill = write_csv(tmp_path / "5.csv", "5,0")
    assert gates[0].run(day(-900), source=backfill, is_backfill=True, quarantine_retention="90d").expired.rows == 1
    assert ids(shared.path) == ["2", "3", "4", "5"]
    sizes = _quarantines.sizes(History(gates[0].history)._store, "test", "test", [None])
    assert sizes[str(shared.path)].rows == 2

    done = cli(
        check, write_csv(tmp_path / "6.csv", "6,0"), "--target", "shop/2026-03-02", "--quarantine-retention", "90d"
    )
    assert done.stdout.endswith(f"1 row older than 90d removed from {shared.path}\n"), "a target for each day"
    # An empty source leaves the target as it was.
    empty = write_csv(tmp_path / "empty.csv", "")
    assert gates[1].run(day(20), source=empty, quarantine_retention="90d").expired.rows == 1
    assert ids(shared.path) == ["3", "5", "6"]


def test_the_datasets_of_one_task_each_have_their_own_retention(sail, tmp_path):
    def publish(number, dataset, **more):
        task = Invocation(f"dag/publish/{number}", day(number), f"b{number}", is_task=True, is_mapped=True)
        to = destination_of(tmp_path / dataset, "append", None, tmp_path / "bad", run=task, **more)
        checked = run_check(sail, check_job(people((number, 0, "ann")), destination=to, dataset=dataset))
        return run(sail, PublishJob(checked.decision, to, str(tmp_path / "scratch")))

    with days_ago(100):
        publish(1, "eu_2026-03-01", quarantine_retention="30d")
        publish(2, "us_2026-03-01")
        publish(4, "one_off", quarantine_retention="30d")
    publish(3, "eu_2026-03-02", quarantine_retention="30d")
    assert ids(tmp_path / "bad") == [2, 3]


def test_a_second_gate_of_one_target_keeps_its_rows_and_a_renamed_one_does_not(sail, tmp_path):
    def publish(number, dag, **more):
        task = Invocation(f"{dag}/publish/{number}", day(number), f"b{number}", is_task=True)
        to = destination_of(tmp_path / "out", "append", f"b{number}", tmp_path / "bad", run=task, **more)
        checked = run_check(sail, check_job(people((number, 0, "ann")), destination=to))
        return run(sail, PublishJob(checked.decision, to, str(tmp_path / "scratch")))

    with days_ago(100):
        publish(1, "for_a_year", quarantine_retention="365d")
        publish(2, "for_ever")
        publish(3, "old_name", quarantine_retention="30d")
    assert ids(tmp_path / "bad") == [1, 2, 3]
    publish(4, "new_name", quarantine_retention="30d")
    assert ids(tmp_path / "bad") == [1, 2, 4]


def test_a_run_with_nothing_to_expire_reads_no_quarantined_row(sail, tmp_path):
    publish = partial(gate, sail, tmp_path, target=tmp_path / "out", mode="append", quarantine=tmp_path / "bad")
    for number in (1, 2, 3):
        assert not publish(
            source=people((number, 0, "ann")), batch=f"b{number}", quarantine_retention="9d"
        ).expired.rows
        if number == 2:
            min((tmp_path / "bad").glob("*.parquet"), key=lambda file: file.stat().st_mtime_ns).write_text("damaged")


@pytest.mark.stack
def test_a_kill_at_any_step_loses_no_fresh_row(sail, tmp_path):
    def start(folder):
        with days_ago(100):
            gate(sail, folder, people((1, 0, "ann")), folder / "out", "append", quarantine=folder / "bad", batch="old")
        writing = {"quarantine": folder / "bad", "quarantine_retention": "90d"}
        source = people((2, 0, "bob"), (3, 5, "kim"))
        return partial(run, sail, checked_job(sail, folder, source, folder / "out", "append", **writing))

    with watching(0.05):
        for number in range(len(changes_of(start(tmp_path / "trial")))):
            publish = start(folder := tmp_path / str(number))
            kill_before(number, publish)
            publish()
            assert (ids(folder / "out"), ids(folder / "bad")) == ([3], [2]), number


def test_a_decorated_function(sail, tmp_path):
    @expectations(quarantine=tmp_path / "bad", quarantine_retention="90d")
    @expect_or_drop("positive", "qty > 0")
    def orders(number):
        return sail.sql(people((number, 0, "ann"))["query"])

    with days_ago(100):
        orders(1)
    orders(2)
    assert ids(tmp_path / "bad") == [2]
    with pytest.raises(SuiteError, match="there is no quarantine"):
        expectations(quarantine_retention="90d")


GATE = """
writing = {"mode": "append", "quarantine": BAD, "quarantine_retention": "90d"}
quality_gate(suite=SUITE, source=SOURCE, target=OUT, **writing, **ENGINE)
"""
SUITE = {"name": "test", "rules": [{"kind": "range", "column": "qty", "greater_than": 0, "action": "drop"}]}


def test_a_gate_says_how_many_and_a_halt_removes_none(airflow, sail, tmp_path):
    with days_ago(100):
        fill(sail, tmp_path, tmp_path / "bad")
    source = write_rows(tmp_path / "in.parquet", [(7, 0, "mon")])
    names = {"SOURCE": source, "OUT": tmp_path / "out", "BAD": tmp_path / "bad"}
    halting = json.loads(json.dumps(SUITE).replace("drop", "halt"))
    assert (airflow.run(GATE, SUITE=halting, **names).state, ids(tmp_path / "bad")) == ("failed", [2, 3, 4, 5])
    run = airflow.run(GATE, SUITE=SUITE, **names)
    assert (run.returned("quality_gate.publish")["rows_expired"], ids(tmp_path / "bad")) == (4, [7])
    assert "4 rows older than 90d removed" in run.log


@pytest.mark.stack
def test_several_tables(airflow, sail, tmp_path):
    with days_ago(100):
        fill(sail, tmp_path, tmp_path / "bad")
    table = {"suite": SUITE, "mode": "append", "source": str(write_rows(tmp_path / "in.parquet", [(7, 0, "mon")]))}
    tables = {
        "orders": {**table, "target": str(tmp_path / "out"), "quarantine": str(tmp_path / "bad"), "dataset": "test"},
        "copies": {**table, "target": str(tmp_path / "copies"), "discard": True},
    }
    body = "from airflow_dq import quality_gates\nquality_gates('g', TABLES, quarantine_retention='90d', **ENGINE)"
    told = airflow.run(body, TABLES=tables).returned("g.publish")
    assert (told["orders"]["rows_expired"], "rows_expired" in told["copies"], ids(tmp_path / "bad")) == (4, False, [7])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("discard=True, quarantine_retention='90d'", "there is no quarantine"),
        ("quarantine='/bad', quarantine_retention='0d'", "quarantine_retention: 0"),
        ("quarantine='/bad', quarantine_retention=90", "quarantine_retention: 90 is not a duration"),
    ],
)
def test_nonsense_is_refused_when_the_dag_is_parsed(airflow, arguments, cause):
    body = f"quality_gate(suite=SUITE, source='/in', target='/out', mode='append', {arguments})"
    assert cause in airflow.parse_error(body, SUITE=SUITE)
