"""The user's own job writes to a staging of its table, and the gate publishes what it did."""

import pytest

from airflow_dq._core.errors import JobError, SuiteError
from airflow_dq._engine.backends.spark import applied
from airflow_dq._storage.write.table_commit import CommittingTable
from tests.stack.audits import Audited, insert, merge, overwrite
from tests.stack.lake import has_jar, lake_spark  # noqa: F401

pytestmark = pytest.mark.lake
START = [(1, 5), (2, 5), (3, 5)]


@pytest.fixture(params=["iceberg", "delta"])
def table(request, lake_spark, tmp_path):  # noqa: F811
    if not has_jar(f"{request.param}-spark"):
        pytest.skip(f"needs the jar of {request.param}")
    return Audited(lake_spark, tmp_path, request.param)


@pytest.fixture
def iceberg(lake_spark, tmp_path):  # noqa: F811
    if not has_jar("iceberg-spark"):
        pytest.skip("needs the jar of Iceberg")
    return Audited(lake_spark, tmp_path, "iceberg")


def test_an_append_is_published_once_whatever_runs_again(table):
    job = insert((4, 5, "wed"), (5, 0, "wed"))
    checked = table.judge("d1", job)
    assert (checked.report.verdict, checked.report.rows, table.rows) == ("drop", 2, START)
    table.publish(checked)
    table.publish(checked)
    table.publish(table.check("d1"))
    assert table.load("d1", job) == table.load("by_hand", job) == ("drop", 2)
    assert (table.rows, table.dropped, table.stagings) == ([*START, (4, 5)], [5], [])
    assert table.load("d1", insert((4, 6, "wed"), (5, 6, "wed"))) == ("pass", 2)
    assert (table.rows, table.dropped) == ([*START, (4, 6), (5, 6)], [])


def test_a_dropped_update_leaves_the_old_row_and_a_replay_replaces_that(table):
    job = merge((1, 0, "mon"), (3, 6, "tue"), (4, 5, "wed"))
    assert table.load("d1", job) == table.load("d1", job) == ("drop", 3)
    assert (table.rows, table.dropped) == ([(1, 5), (2, 5), (3, 6), (4, 5)], [1])
    assert table.replay().rows_moved == 1
    assert table.rows == [(1, 0), (2, 5), (3, 6), (4, 5)]


def test_an_overwrite_replaces_its_partitions_and_what_they_had_in_the_quarantine(table):
    assert table.load("d1", overwrite((1, 5, "mon"), (2, 0, "mon"), (4, 5, "mon"))) == ("drop", 3)
    assert (table.rows, table.dropped) == ([(1, 5), (3, 5), (4, 5)], [2])
    assert table.load("d2", overwrite((1, 5, "mon"), (6, 5, "mon"))) == ("pass", 2)
    assert (table.replay().rows_moved, table.rows) == (0, [(1, 5), (3, 5), (6, 5)])


def test_a_halt_keeps_the_staging_and_an_approval_keeps_what_others_wrote_meanwhile(table):
    checked = table.judge("d1", merge((1, 100, "mon")))
    staging = checked.decision.check.audited.staging
    assert (checked.report.verdict, table.rows) == ("halt", START)
    assert table.sql("SELECT qty FROM $table WHERE id = 1", staging)[0][0] == 100
    clashing = table.judge("d2", merge((3, 7, "tue")))
    table.sql(merge((3, 6, "tue"), (9, 5, "mon")))
    table.publish(checked)
    with pytest.raises(SuiteError, match=r"another writer has changed rows with the same keys.*job runs again"):
        table.publish(clashing)
    assert table.rows == [(1, 100), (2, 5), (3, 6), (9, 5)]


def test_on_iceberg_no_row_is_written_again_even_after_another_append(iceberg):
    def files(name):
        return {row[0] for row in iceberg.sql("SELECT _file FROM $table", name)}

    jobs = [[merge((1, 6, "mon")), insert((4, 5, "wed"))], [insert((5, 5, "wed"))], [overwrite((3, 6, "tue"))]]
    for number, job in enumerate(jobs):
        checked = iceberg.judge(f"d{number}", *job)
        staged = files(checked.decision.check.audited.staging)
        if number:
            iceberg.sql(insert((7 + number, 5, "wed")))
        iceberg.publish(checked)
        assert staged <= files(iceberg.name)
    assert iceberg.rows == [(1, 6), (2, 5), (3, 6), (4, 5), (5, 5), (8, 5), (9, 5)]


def test_a_batch_id_names_the_run_and_another_runs_publish_is_not_taken_for_the_jobs(iceberg):
    iceberg.stage("empty")
    for iceberg.batch_id, day, qty in [("a", "d1", 5), ("b", "d2", 5), ("a", "d3", 6)]:
        iceberg.load(day, insert((4, qty, "wed")))
    iceberg.batch_id = None
    assert (iceberg.rows, iceberg.check("empty").report.verdict) == ([*START, (4, 5), (4, 6)], "warn")


def test_a_job_that_writes_nothing_or_elsewhere_or_deletes_most_never_passes(iceberg):
    nothing = iceberg.judge("d1")
    assert (nothing.report.verdict, iceberg.publish(nothing).target_written) == ("warn", False)
    assert "wrote nothing" in nothing.report.escalation
    deleting = iceberg.judge("d2", "DELETE FROM $table WHERE id < 3")
    assert deleting.report.verdict == "halt" and "would lose 2 of its 3 rows" in deleting.report.escalation
    assert iceberg.load("d3", "DELETE FROM $table WHERE id = 1") == ("pass", 0)
    with pytest.raises(SuiteError, match="wrote to the table itself"):
        iceberg.judge("d4", insert((4, 5, "wed")).replace("$table", iceberg.name))
    iceberg.stage("d2", seconds=0.001)
    iceberg.stage("d4")
    assert iceberg.stagings == ["dq_audit_d4"]


def test_the_reference_target_is_the_rest_and_the_whole_table_can_be_judged(iceberg):
    iceberg.rules = [*iceberg.rules, {"kind": "not_exists_in", "column": "id", "reference": "target"}]
    job = [merge((1, 6, "mon")), insert((3, 7, "wed"), (4, 5, "wed"))]
    assert iceberg.load("d1", *job) == ("drop", 3)
    iceberg.rules.pop()
    iceberg.sql(insert((8, 0, "mon")))
    for _ in range(2):
        iceberg.load("d2", insert((5, 5, "wed")), whole=True)
    assert (iceberg.rows, iceberg.dropped) == ([(1, 6), (2, 5), (3, 5), (4, 5), (5, 5)], [3, 8])


def test_a_run_by_hand_that_brings_the_last_batch_and_a_late_row_doubles_nothing(iceberg):
    rows = [(4, 5, "wed"), (5, 0, "wed"), (6, 5, "wed")]
    iceberg.load("d1", insert(*rows))
    with pytest.raises(SuiteError, match="may be a rerun or a new load"):
        iceberg.load("by_hand", insert(rows[0], (7, 5, "wed")))
    iceberg.load("by_hand", insert(*rows, (7, 5, "wed")))
    assert iceberg.load("d1")[0] != "pass"
    assert (iceberg.rows, iceberg.dropped) == ([*START, (4, 5), (6, 5), (7, 5)], [5])


def test_dropped_rows_do_not_empty_the_table(iceberg):
    assert iceberg.load("d1", overwrite((1, 0, "mon"), (2, 0, "mon"), (3, 6, "tue")))[0] == "halt"
    assert iceberg.load("d2", overwrite((1, 0, "mon"), (2, 0, "mon")))[0] == "drop"
    assert (iceberg.rows, iceberg.dropped) == (START, [1, 2])


REPLACING = "CREATE OR REPLACE TABLE $table USING iceberg AS SELECT 4 AS id, 5 AS qty, 'wed' AS day"


def test_a_job_that_replaces_its_branch_is_told_what_to_do(iceberg):
    with pytest.raises(SuiteError, match="Let it use INSERT OVERWRITE"):
        iceberg.judge("d1", REPLACING)
    assert (iceberg.load("d1", insert((4, 5, "wed"))), iceberg.rows) == (("pass", 1), [*START, (4, 5)])


@pytest.mark.parametrize("following", ["the check", "a retry of the first task", "a retry of a later task"])
def test_a_table_that_the_job_replaced_gets_its_rows_back_with_those_of_other_writers(iceberg, following):
    iceberg.stage("d1", by_setting=True)
    iceberg.sql(insert((9, 5, "tue")))
    with applied(iceberg.spark, {"spark.wap.branch": "dq_audit_d1"}):
        iceberg.sql(REPLACING)
    if following == "a retry of the first task":
        iceberg.stage("d1", by_setting=True)
    else:
        with pytest.raises(SuiteError, match=r"Let it use INSERT OVERWRITE.*has put them back"):
            iceberg.check("d1") if following == "the check" else iceberg.stage("d1", task="build")
    assert iceberg.rows == [*START, (9, 5)]
    assert (iceberg.load("d1", insert((4, 5, "wed"))), iceberg.rows) == (("pass", 1), [*START, (4, 5), (9, 5)])


def test_a_replay_does_not_bring_back_a_row_that_a_later_job_deleted(iceberg):
    iceberg.load("d1", merge((1, 0, "mon"), (3, 0, "tue")))
    iceberg.load("d2", "DELETE FROM $table WHERE id = 1")
    iceberg.replay()
    assert iceberg.rows == [(2, 5), (3, 0)]


def test_an_empty_table_gets_its_first_rows(iceberg):
    for job in ([insert((1, 5, "mon"))], [insert((1, 5, "mon")), merge((1, 6, "mon"))]):
        iceberg.sql("DROP TABLE $table")
        iceberg.sql("CREATE TABLE $table (id INT, qty INT, day STRING) USING iceberg")
        assert iceberg.load("d1", *job) == ("pass", 1)
        assert iceberg.rows == [(1, 4 + len(job))]


def test_writes_that_the_setting_diverts_from_another_table_do_not_vanish_in_silence(iceberg, tmp_path):
    other = Audited(iceberg.spark, tmp_path, "iceberg")
    for table, day in ((other, "d0"), (iceberg, "d1")):
        table.stage(day, by_setting=True)
    with applied(iceberg.spark, {"spark.wap.branch": "dq_audit_d1"}):
        for table in (other, iceberg):
            table.sql(insert((4, 5, "wed")))
    with pytest.raises(SuiteError, match=f"also wrote to .*{other.name.rpartition('.')[2]}.*Pass the job"):
        iceberg.check("d1")
    iceberg.stage("d1")
    assert other.stagings == ["dq_audit_d0"]


def test_a_rerun_that_skips_what_is_there_loses_nothing(iceberg):
    def job(*rows):
        return merge(*rows).replace("WHEN MATCHED THEN UPDATE SET * ", "")

    assert iceberg.load("d1", job((4, 5, "wed"), (5, 0, "wed"))) == ("drop", 2)
    assert iceberg.load("d1", job((4, 5, "wed"), (5, 0, "wed"), (6, 5, "wed"))) == ("drop", 3)
    assert iceberg.load("d1", insert((7, 5, "wed"))) == ("pass", 1)
    assert (iceberg.rows, iceberg.dropped) == ([*START, (4, 5), (6, 5), (7, 5)], [5])


def test_a_publish_that_dies_after_its_commit_is_not_repeated(table, monkeypatch):
    checked, commit = table.judge("d1", insert((4, 5, "wed"))), CommittingTable.commit

    def dying(target):
        monkeypatch.setattr(target, "_find_commit", lambda *_: 1 / 0)
        commit(target)

    with monkeypatch.context() as patched, pytest.raises(JobError):
        patched.setattr(CommittingTable, "commit", dying)
        table.publish(checked)
    table.publish(checked)
    assert (table.rows, table.stagings) == ([*START, (4, 5)], [])


def test_each_try_of_a_later_task_starts_from_the_same_rows(table):
    staging = table.stage("d1")
    table.sql(insert((4, 5, "wed")), staging)
    for _ in range(2):
        table.stage("d1", task="second", may_rewind=True)
        table.sql(insert((5, 5, "wed")), staging)
    with pytest.raises(SuiteError, match="cannot be told from the work of the tasks beside it"):
        table.stage("d1", task="second")
    table.publish(table.check("d1"))
    assert table.rows == [*START, (4, 5), (5, 5)]


@pytest.mark.parametrize(
    ("format", "properties"),
    [("iceberg", "'write.merge.mode' = 'merge-on-read'"), ("delta", "'delta.enableDeletionVectors' = 'true'")],
)
def test_a_table_that_notes_deleted_rows_beside_its_files(lake_spark, tmp_path, format, properties):  # noqa: F811
    if not has_jar(f"{format}-spark"):
        pytest.skip(f"needs the jar of {format}")
    table = Audited(lake_spark, tmp_path, format, properties=f"TBLPROPERTIES ({properties})")
    assert table.load("d1", merge((1, 6, "mon"), (3, 0, "tue"))) == ("drop", 2)
    assert table.rows == [(1, 6), (2, 5), (3, 5)]


def test_without_a_key_a_dropped_update_is_refused(lake_spark, tmp_path):  # noqa: F811
    table = Audited(lake_spark, tmp_path, "delta", id="number")
    with pytest.raises(SuiteError, match="Give the suite a key"):
        table.load("d1", merge((1, 0, "mon")).replace("id", "number"))
    assert table.rows == START
