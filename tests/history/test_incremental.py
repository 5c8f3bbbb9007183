"""Each row of an incremental source is published once, whatever is retried, halted or run out of order."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace

import pandas
import pytest

from airflow_dq import Halted, SuiteError, _pipeline
from airflow_dq._core.errors import JobError
from airflow_dq._suite import compiler
from airflow_dq.history import History
from airflow_dq.history._entries import Origin
from tests.helpers import POSITIVE, ROOT, destination_of, ids, run, suite
from tests.history.test_store import START, url  # noqa: F401


class Table:
    def __init__(self, spark, folder, url, format="parquet"):  # noqa: F811
        self.folder, self.format, self.store, self.files = folder, format, History(url)._store, 0
        self.runner = SimpleNamespace(measure=lambda job: run(spark, job), publish=lambda job: run(spark, job))
        self.source = {"path": folder / "in", "incremental": "at"}
        (folder / "in").mkdir()

    def add(self, *numbers, qty=1, at=lambda number: number):
        rows = pandas.DataFrame({"id": numbers, "qty": qty, "at": pandas.array([at(n) for n in numbers])})
        self.files += 1
        path = self.folder / f"in/{self.files}.{self.format}"
        rows.to_csv(path, index=False) if self.format == "csv" else rows.to_parquet(path, coerce_timestamps="us")

    def check(self, hour, publishes=True, runner=None, batch=None):
        at = START + timedelta(hours=hour)
        arguments = {"source": self.source, "references": {}, "variables": {}, "now": at, "folder": ROOT}
        job = compiler.check_job(suite(POSITIVE | {"action": "halt"}), **arguments, with_fingerprints=publishes)
        job = replace(job, may_be_approved=True)
        return _pipeline.check(runner or self.runner, job, self.store, Origin(str(hour), at, batch=batch))

    def publish(self, checked, batch, mode="append"):
        _pipeline.publish(self.runner, checked, destination_of(self.folder / "out", mode, str(batch)), self.store)

    def gate(self, hour):
        checked = self.check(hour)
        self.publish(checked, hour)
        return checked.report.rows

    @property
    def published(self):
        return ids(self.folder / "out")


@pytest.fixture
def table(sail, tmp_path):
    return Table(sail, tmp_path, tmp_path / "h.db")


def test_new_rows_a_retry_a_quiet_hour_and_a_backfill(sail, tmp_path, url):  # noqa: F811
    table = Table(sail, tmp_path, url)
    table.add(1, 2)
    assert table.gate(1) == 2
    table.add(3)
    assert [table.gate(hour) for hour in (1, 3, 4)] == [2, 1, 0]
    table.add(4, 5)
    assert [table.gate(hour) for hour in (3, 2, 4, 5)] == [1, 0, 0, 2]
    assert table.published == [1, 2, 3, 4, 5]


MARKS = {
    "whole": lambda n: n,
    "decimal": lambda n: Decimal(n).scaleb(-2),
    "instant": lambda n: datetime(2026, 3, 1, tzinfo=UTC) + timedelta(microseconds=n),
    "time": lambda n: datetime(2026, 3, 1) + timedelta(microseconds=n),
    "date": lambda n: date(2026, 3, 1) + timedelta(n),
    "text": lambda n: f"it's {n:03}",
}


@pytest.mark.parametrize("format", ["parquet", "csv"])
@pytest.mark.parametrize("kind", MARKS)
def test_each_kind_of_mark_is_exact(spark, tmp_path, kind, format):
    table = Table(spark, tmp_path, tmp_path / "h.db", format)
    table.add(8, 9, at=MARKS[kind])
    assert table.check(1, publishes=False).report.rows == 2
    table.add(9, 10, 11, 12, at=MARKS[kind])
    assert table.check(2, publishes=False).report.rows == 3


def test_a_late_row_is_seen_by_a_rerun_of_its_slice_and_by_no_later_check(table):
    table.add(1, 5)
    table.gate(1)
    table.add(3, 6)
    assert (table.gate(2), table.published) == (1, [1, 5, 6])
    assert (table.gate(1), table.published) == (3, [1, 3, 5, 6])


def test_rows_that_arrive_between_check_and_publish_wait_for_the_next(table):
    table.add(1)
    checked = table.check(1)
    table.add(2)
    table.publish(checked, 1)
    assert (table.published, table.gate(2)) == ([1], 1)


def test_a_halt_does_not_move_the_mark(table):
    table.add(1)
    table.gate(1)
    table.add(2, qty=0)
    halted = table.check(2)
    table.add(3)
    with pytest.raises(Halted, match="1 of 2 rows"):
        table.gate(3)
    table.files = 1
    table.add(2)
    assert [table.gate(4), table.gate(2), table.gate(3)] == [2, 0, 0]
    approved = _pipeline.Checked(replace(halted.report, verdict="warn"), halted.decision.if_approved, halted.entry)
    with pytest.raises(JobError, match="taken over"):
        table.publish(approved, 2)
    assert table.published == [1, 2, 3]


def test_published_rows_stay_published_when_their_rerun_halts(table):
    table.add(1)
    table.gate(1)
    table.files = 0
    table.add(1, qty=0)
    assert table.check(1).report.verdict == "halt"
    assert table.gate(2) == 0


def test_the_next_slice_waits_for_an_unfinished_publish(table):
    table.add(1)
    table.check(1)
    table.add(2)
    with pytest.raises(JobError, match="have not been published"):
        table.check(2)
    assert [table.gate(1), table.gate(2)] == [1, 1]


def test_of_two_checks_at_once_one_gets_the_rows(table):
    def overtaken(job):
        table.gate(1)
        return table.runner.measure(job)

    table.add(1)
    with pytest.raises(JobError, match="another check took"):
        table.check(2, runner=SimpleNamespace(measure=overtaken))
    assert (table.gate(2), table.published) == (0, [1])


def test_a_check_that_does_not_publish_takes_no_rows_from_the_gate(table):
    table.add(1)
    assert [table.check(1, publishes=False).report.rows, table.gate(2)] == [1, 1]


def test_no_batch_id_or_mode_loses_or_doubles_rows(table):
    table.add(1)
    table.gate(1)
    with pytest.raises(SuiteError, match="these rows are batch '1'"):
        table.publish(table.check(1), "another")
    assert table.check(7, batch="1").report.rows == 1
    table.add(2)
    checked = table.check(2)
    for batch, mode, cause in ((1, "append", "holds earlier rows"), (2, "overwrite", "Use append or merge")):
        with pytest.raises(SuiteError, match=cause):
            table.publish(checked, batch, mode)
    assert table.published == [1]


def test_what_cannot_be_sliced_is_refused(table):
    table.add(1, 2, at=lambda number: None if number == 2 else number)
    with pytest.raises(JobError, match="at is NULL in 1 row"):
        table.gate(1)
    table.source["where"] = "at IS NOT NULL"
    table.gate(1)
    table.source["incremental"] = "id"
    with pytest.raises(SuiteError, match="marks of dataset 'test' are values of at"):
        table.gate(2)
    table.store = None
    with pytest.raises(SuiteError, match="no history in which to keep its mark"):
        table.gate(2)


def test_earlier_partitions_are_not_opened(spark, tmp_path):
    table = Table(spark, tmp_path, tmp_path / "h.db")
    for hour in (9, 10):
        (tmp_path / f"in/at={hour}").mkdir()
        pandas.DataFrame({"id": [hour], "qty": [1]}).to_parquet(tmp_path / f"in/at={hour}/a.parquet")
        assert table.gate(hour) == 1
        (tmp_path / f"in/at={hour}/a.parquet").write_text("damaged")
    assert table.published == [9, 10]


def test_a_gate_in_a_dag_keeps_its_marks_out_of_logs(airflow, tmp_path):
    table = Table(None, tmp_path, airflow.history._store.url)
    body = 'quality_gate("g", suite=SUITE, source=SOURCE, target=TARGET, mode="append", engine="sail")'
    source = {"path": str(tmp_path / "in"), "incremental": "at", "where": "'{{ ds }}' > '2000'"}
    rules = {"name": "s", "rules": [POSITIVE | {"action": "halt"}]}
    dag = airflow.load(airflow.write(body, SUITE=rules, SOURCE=source, TARGET=tmp_path / "out"))
    for number, hour in enumerate((1, 2, 1)):
        table.add(number, at=lambda number: f"Private-Value {number}")
        done = airflow.test(dag, logical_date=START + timedelta(hours=hour))
        assert (done.returned("g.check")["rows"], "Private-Value" in f"{done.log} {done.xcoms}") == (1, False)
    assert table.published == [0, 1]
