"""audit_gate in real DAG runs on Apache Spark."""

import itertools
import os
import threading
from contextlib import contextmanager, nullcontext

import pytest

from airflow_dq._airflow.spark_task import SparkTask
from airflow_dq._core.jobs import with_scratch
from airflow_dq._job import runner
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.write.table_commit import CommittingTable
from tests.airflow.test_approval import answering
from tests.stack.audits import HALTS, Audited, insert, merge, overwrite
from tests.stack.lake import has_jar, lake_spark, rest_catalog  # noqa: F401

SUITE = {
    "name": "orders",
    "rules": [{"kind": "range", "name": "positive", "column": "qty", "min": 1, "action": "drop"}, HALTS],
}
GATE = """
from pyspark.sql import SparkSession
from airflow_dq import audit_gate

@task(retries=1, retry_delay=timedelta(0))
def build(table, conf, ti=None):
    spark = SparkSession.builder.getOrCreate()
    for name, value in conf.items():
        spark.conf.set(name, value)
    try:
        spark.sql(JOB.replace("$table", table))
    finally:
        for name in conf:
            spark.conf.unset(name)
    assert ti.try_number > 1, "it dies after its commit"
    spark.sql(OTHER_JOB)

write = lambda staging: build(NAME, staging.conf) if BY_SETTING else build(staging.table, {})
audit_gate("g", suite=SUITE, table=NAME, write=write, quarantine=f"{HERE}/bad", **MORE) >> step("report")
"""


@pytest.fixture(scope="module")
def database(lake_spark, tmp_path_factory):  # noqa: F811
    """Iceberg's REST catalog where this Spark has Iceberg, and otherwise none, for Delta."""
    if not has_jar("iceberg-spark"):
        yield ""
        return
    with rest_catalog(lake_spark, tmp_path_factory.mktemp("rest"), "audits"):
        yield "audits.sales"


@pytest.fixture
def spark(lake_spark, monkeypatch):  # noqa: F811
    """The gate's jobs run in this session, which saves a start of Spark for each."""
    environment = SparkEnvironment(lake_spark)
    monkeypatch.setattr(
        SparkTask,
        "_launch",
        lambda _, context, job, logins, folder: runner.run(environment, with_scratch(job, folder.uri)),
    )
    return lake_spark


@pytest.fixture
def dying_publish(monkeypatch):
    """The first commit to the table lands, and its task dies before it learns that."""
    commit, died = CommittingTable.commit, []

    def dying(target):
        if not died:
            died.append(target)
            monkeypatch.setattr(target, "_find_commit", lambda *_: 1 / 0)
        commit(target)

    monkeypatch.setattr(CommittingTable, "commit", dying)


@contextmanager
def polling(table):
    """Yields each qty that a reader has seen."""
    seen, done = set(), threading.Event()
    reader = table.spark.newSession()
    for name, value in table.sql("SET"):
        if name.startswith("spark.sql.catalog.audits"):
            reader.conf.set(name, value)

    def poll():
        while not done.wait(1):
            reader.catalog.refreshTable(table.name)
            seen.update(row[0] for row in reader.sql(f"SELECT qty FROM {table.name}").collect())

    thread = threading.Thread(target=poll)
    thread.start()
    try:
        yield seen
    finally:
        done.set()
        thread.join()


# Each job is given the qty of its two rows. The table starts with the ids 1 and 2 on mon, and 3 on tue, all of qty 5.
JOBS = {
    "append": (lambda a, b: insert((4, a, "wed"), (5, b, "wed")), (4, 5), {1: 5, 2: 5, 3: 5}),
    "overwrite": (lambda a, b: overwrite((1, a, "mon"), (4, b, "mon")), (1, 4), {3: 5}),
    "merge": (lambda a, b: merge((4, a, "wed"), (1, b, "mon")), (4, 1), {1: 5, 2: 5, 3: 5}),
}
QUANTITIES = {"pass": (6, 7), "drop": (6, 0), "halt": (100, 0), "approved": (100, 0)}
CASES = [("append", "drop"), ("overwrite", "halt"), ("merge", "approved")]
if os.environ.get("DQ_ALL_AUDITS"):
    CASES = list(itertools.product(JOBS, QUANTITIES))


@pytest.mark.lake
@pytest.mark.parametrize(("job", "outcome"), CASES)
def test_a_job_is_audited_through_retries_beside_another_writer(
    airflow, spark, database, dying_publish, tmp_path, job, outcome
):
    table = Audited(spark, tmp_path, "iceberg" if database else "delta", database)
    (statement, ids, untouched), quantities = JOBS[job], QUANTITIES[outcome]
    names = {"SUITE": SUITE, "NAME": table.name, "HERE": tmp_path, "BY_SETTING": bool(database)}
    names |= {"JOB": statement(*quantities), "OTHER_JOB": insert((9, 5, "sun")).replace("$table", table.name)}
    more = {"retries": 1, "retry_delay": 0, **({"approval": "1h"} if outcome == "approved" else {})}
    with answering(True) if outcome == "approved" else nullcontext(), polling(table) as seen:
        run = airflow.run(GATE, MORE=more, **names)
    if outcome == "halt":
        assert (run.state, run.states["report"]) == ("failed", "upstream_failed")
        assert (table.rows, seen) == ([(1, 5), (2, 5), (3, 5), (9, 5)], {5})
        staging = run.xcoms["g.stage", "table"]
        assert f"can be queried as {staging} until" in run.log
        assert table.sql("SELECT max(qty) FROM $table", staging)[0][0] == 100
        return
    written = dict(zip(ids, quantities, strict=True))
    assert (run.state, run.tries["g.build"], run.tries["g.publish"]) == ("success", 2, 2)
    assert table.rows == sorted({**untouched, **{id: qty for id, qty in written.items() if qty}, 9: 5}.items())
    assert (table.dropped, table.stagings) == ([id for id, qty in written.items() if not qty], [])
    assert 5 in seen and 0 not in seen


def test_a_job_that_is_not_given_the_staging_is_refused_when_the_dag_is_parsed(airflow):
    gate = "from airflow_dq import audit_gate\naudit_gate(suite=SUITE, table='a.b', write=lambda _: step('job'))"
    assert "uses neither staging.table nor staging.conf" in airflow.parse_error(gate, SUITE=SUITE)
