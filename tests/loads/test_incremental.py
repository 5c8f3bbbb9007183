"""Each row of an incremental source is published once, whenever it comes, and whatever is retried or halted."""

import json
import os
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pandas
import pytest

from airflow_dq import Halted, SuiteError
from airflow_dq._core.errors import JobError
from tests.helpers import POSITIVE, ids, session_settings
from tests.history.test_store import url  # noqa: F401
from tests.loads.gates import Gate, day, write_csv
from tests.protocol.interruptions import changes_of, kill_before, moments_around, watching
from tests.protocol.places import Delta, Folder, postgresql

HALTS = [POSITIVE | {"action": "halt"}]


class Raw:
    """A CSV file that a gate reads by its column `at`."""

    def __init__(self, spark, folder, kind=Folder, header="id,qty,at", incremental="at", lookback=None, **arguments):
        self.path, self.header, self.rows = folder / "raw.csv", header, []
        self.source = {"path": self.path, "incremental": incremental, "lookback": lookback}
        self.gate = Gate(spark, folder, kind, source=self.source, **arguments)

    def holds(self, rows):
        self.rows = rows.split()
        write_csv(self.path, [row.replace("_", " ").split(",") for row in self.rows], self.header)

    def add(self, rows):
        self.holds(" ".join([*self.rows, rows]))

    def run(self, number, rows="", **changes):
        """Add the rows, and return how many the run judged."""
        self.add(rows)
        checked = self.gate.check(day(number), **changes)
        if changes.get("publishes", True):
            checked.publish()
        return checked.report.rows


def test_new_rows_a_rerun_a_quiet_day_and_a_backfill(sail, tmp_path):
    raw = Raw(sail, tmp_path)
    assert [raw.run(1, "1,5,1 2,0,2"), raw.run(1, "3,5,3"), raw.run(3), raw.run(4)] == [2, 2, 1, 0]
    assert [raw.run(3, "4,5,4"), raw.run(2, is_backfill=True), raw.run(5)] == [1, 0, 1]
    assert raw.gate.ids == ("1 3 4", "2")


def test_rows_that_tie_come_late_or_follow_a_far_value_are_published_once(spark, tmp_path):
    raw = Raw(spark, tmp_path)
    raw.run(1, "1,5,2026-03-01_10:00 2,0,2099-01-01_00:00")
    raw.gate.history.unlink()
    assert raw.run(2, "3,5,2026-03-01_10:00 4,5,2026-02-01_10:00 5,5,2026-03-02_10:00 1,5,2026-03-01_10:00") == 4
    assert (raw.run(3), raw.gate.ids) == (0, ("1 1 3 4 5", "2"))


MARKS = {
    "whole": lambda n: n,
    "decimal": lambda n: Decimal(n).scaleb(-2),
    "float": lambda n: 1772359200.25 + n,
    "instant": lambda n: datetime(2026, 3, 1, tzinfo=UTC) + timedelta(microseconds=n),
    "time": lambda n: datetime(2026, 3, 1) + timedelta(microseconds=n),
    "date": lambda n: date(2026, 3, 1) + timedelta(n),
    "text": lambda n: f"it's {n:03}",
    "local date": lambda n: f"{date(2025, 12, 22) + timedelta(n):%m/%d/%Y}",
    "skipped hour": lambda n: f"2026-03-08 {datetime(2026, 3, 8, 0, 10) + timedelta(minutes=16 * n):%H:%M:%S}",
}
FORMATS = {"whole": "csv", "float": "json", "local date": "csv", "skipped hour": "csv"}


@pytest.mark.parametrize("kind", MARKS)
def test_each_kind_of_mark(spark, tmp_path, kind):
    (folder := tmp_path / "in").mkdir()
    format, judged = FORMATS.get(kind, "parquet"), []
    gate = Gate(spark, tmp_path, source={"path": folder, "incremental": "at"})
    with session_settings(spark, {"spark.sql.session.timeZone": "America/Denver"}):
        for number, rows in enumerate([{1: 8, 2: 9}, {3: 9, 4: 10, 5: 11}], 1):
            frame = pandas.DataFrame(
                {"id": list(rows), "qty": 5, "at": pandas.array(list(map(MARKS[kind], rows.values())))}
            )
            path = folder / f"{number}.{format}"
            if format == "json":
                path.write_text("\n".join(map(json.dumps, frame.to_dict("records"))))
            else:
                frame.to_csv(path, index=False) if format == "csv" else frame.to_parquet(path, coerce_timestamps="us")
            gate.run(day(number))
            judged.append(gate.check(day(number), publishes=False).report.rows)
    assert gate.ids == ("1 2 3 4 5", "")
    assert judged[1] >= 3, "a check without a target may judge a row again, but skips none"


def test_a_database_with_its_own_collation_and_a_target_there(apache, postgres, psql, tmp_path):
    gate = Gate(apache, tmp_path, postgresql(postgres, psql))
    psql('CREATE TABLE collated (id text COLLATE "en-x-icu", qty int)')
    psql("INSERT INTO collated VALUES ('0X', 5), ('0a', 5)")
    source = {"jdbc": {"conn_id": "db", "table": "collated"}, "incremental": "id"}
    gate.run(day(1), source=source)
    psql("INSERT INTO collated VALUES ('0Z', 5), ('0b', 0)")
    gate.run(day(2), source=source)
    assert gate.ids == ("0X 0Z 0a", "0b")


def test_within_the_lookback_no_older_load_is_read(sail, tmp_path):
    raw = Raw(sail, tmp_path, lookback="2d")
    raw.run(1, "1,5,2026-03-01")
    (first,) = tmp_path.glob(".dq-ledger-out/parts/loaded/*/*")
    raw.run(2, "2,5,2026-03-09")
    first.rename(tmp_path / "hidden")
    assert raw.run(3, "3,5,2026-03-08") == 1
    (tmp_path / "hidden").rename(first)
    assert (raw.run(4, "4,5,2026-03-02"), raw.gate.ids) == (1, ("1 2 3 4", ""))
    raw.source["lookback"] = 5
    raw.gate.refuses("lookback does not fit at, which holds times. Write a duration", day(5))


def test_an_edited_row_is_not_new_and_its_rerun_takes_the_edit(spark, tmp_path):
    raw = Raw(spark, tmp_path)
    raw.run(1, "1,5,1 2,0,2")
    raw.holds("1,6,1 2,7,2 3,5,2")
    assert (raw.run(2), raw.gate.rows()) == (1, ("1:5 3:5", "2:0"))
    assert (raw.run(1), raw.run(3), raw.gate.rows()) == (2, 0, ("1:6 2:7 3:5", ""))


def test_without_a_key_an_edit_cannot_be_told_from_a_new_row(sail, tmp_path):
    raw = Raw(sail, tmp_path, header="code,qty,at")
    raw.run(1, "a,5,1 b,5,1")
    raw.holds("a,6,1 c,5,1")
    raw.gate.refuses("2 rows may be new, or may be edits.*Give the suite a key", day(2))
    assert (raw.run(2, key=["code"]), raw.gate.rows("code", "qty")[0]) == (1, "a:5 b:5 c:5")


def test_two_places_of_one_dataset_never_hide_each_others_rows(sail, tmp_path):
    raw = Raw(sail, tmp_path, incremental="id")
    raw.run(1, "1,5,eu 2,5,eu")
    other = {**raw.source, "path": write_csv(tmp_path / "us.csv", "1,5,us 2,5,us", raw.header)}
    raw.gate.refuses("give this one a dataset of its own", day(1), source=other)
    raw.gate.run(day(1), source=other, dataset="us")
    Gate(sail, tmp_path, name="dev", source=raw.source).run(day(2))
    assert (raw.gate.ids[0], ids(tmp_path / "dev")) == ("1 1 2 2", ["1", "2"])


def test_each_target_has_its_own_mark(apache, tmp_path):
    source = {"path": write_csv(tmp_path / "raw.csv", "1,5 2,5"), "incremental": "id"}
    for name in ("dev", "prod"):
        Gate(apache, tmp_path, name=name, source=source).run(day(1))
    assert ids(tmp_path / "prod") == ["1", "2"]


def test_a_rerun_keeps_the_rows_that_the_source_has_lost(spark, tmp_path):
    raw = Raw(spark, tmp_path)
    raw.run(1, "1,5,1 2,5,2 3,0,3")
    raw.holds("2,5,2 4,5,4")
    assert "no longer has 2 rows" in raw.gate.run(day(1)).remark
    assert raw.gate.ids == ("1 2", "3")
    raw.run(1, allow_empty=True)
    assert raw.gate.ids == ("2", "")


@pytest.mark.parametrize("stated", [None, {"at": "2026-03-01"}])
def test_a_slice_never_replaces_the_partition_of_an_earlier_one(spark, tmp_path, stated):
    raw = Raw(spark, tmp_path, mode="overwrite_partitions", partition_by="at", partitions=stated)
    assert [raw.run(1, "1,5,2026-03-01"), raw.run(2), raw.run(3, "2,5,2026-03-01"), raw.run(1)] == [1, 0, 1, 1]
    assert raw.gate.ids == ("1 2", "")


def test_a_halt_moves_no_mark_and_its_late_approval_publishes_nothing_twice(spark, tmp_path):
    raw = Raw(spark, tmp_path, rules=HALTS)
    raw.add("1,5,2026-03-01 2,0,2099-03-01")
    with pytest.raises(Halted):
        raw.run(1)
    raw.holds("1,5,2026-03-01 2,5,2026-03-01")
    waiting = raw.gate.check(day(1))
    assert raw.run(2, "3,5,2026-03-02") == 3
    with pytest.raises(JobError, match=r"another run has loaded rows.*Clear the check"):
        waiting.publish()
    assert raw.gate.ids == ("1 2 3", "")


def test_rows_that_arrive_after_the_check_wait_and_two_runs_of_the_same_rows_both_succeed(sail, tmp_path):
    raw = Raw(sail, tmp_path)
    raw.add("1,5,1")
    first, second = (raw.gate.check(day(1, hour)) for hour in (0, 9))
    raw.add("2,5,1 3,5,0")
    assert first.publish().batch == second.publish().batch == first.publish().batch
    assert (raw.gate.ids[0], raw.run(2)) == ("1", 2)


@pytest.mark.parametrize("kind", [Folder, Delta])
def test_the_next_run_takes_over_a_publish_that_was_killed(sail, tmp_path, kind):
    def prepared(folder):
        raw = Raw(sail, folder, kind)
        raw.run(1, "1,5,1")
        raw.add("2,5,2 3,0,3")
        return raw, raw.gate.check(day(2)).publish

    with watching(lease=0.2):
        rehearsal, publish = prepared(tmp_path / "rehearsal")
        moments = moments_around(changes_of(publish), rehearsal.gate.target.path)
        for moment in {moments[0], moments[-1]}:
            raw, publish = prepared(tmp_path / str(moment))
            kill_before(moment, publish)
            raw.run(3, "4,5,4")
            raw.run(2)
            assert raw.gate.ids == ("1 2 4", "3")


def test_a_target_that_is_dropped_is_loaded_anew_and_one_with_the_rows_is_not(sail, tmp_path):
    raw = Raw(sail, tmp_path)
    raw.add("1,5,1 2,0,2")
    raw.gate.run(day(1), source=raw.path)
    assert raw.run(2, "3,5,3") == 1, "the gate became incremental"
    raw.gate.target.drop()
    raw.run(2)
    assert raw.gate.ids == ("1 3", "2")


def test_the_files_of_a_reload_may_be_touched_or_archived(sail, tmp_path):
    gate = Gate(sail, tmp_path, source={"path": tmp_path / "raw", "incremental": True})
    first, second = write_csv(tmp_path / "raw/a.csv", "1,5 2,0"), write_csv(tmp_path / "raw/b.csv", "3,5 4,0")
    gate.run(day(1))
    gate.target.drop()
    gate.run(day(2))
    for number, change in enumerate((first.touch, first.unlink, second.unlink), 3):
        change()
        gate.run(day(2))
        gate.run(day(number))
        assert gate.ids == ("1 3", "2 4")


def test_a_check_without_a_target_judges_late_rows_and_takes_none_from_the_gate(sail, tmp_path, url):  # noqa: F811
    raw = Raw(sail, tmp_path)
    raw.gate.history = url
    added = ["1,5,10 2,5,20", "3,5,30", "4,5,30", "5,5,25", ""]
    assert [raw.run(n, rows, publishes=False) for n, rows in enumerate(added, 1)] == [2, 1, 2, 3, 0]
    assert (raw.run(2, publishes=False), raw.run(6)) == (3, 5)


def test_what_cannot_be_sliced_is_refused(sail, tmp_path):
    raw = Raw(sail, tmp_path)
    raw.add("1,5,1 2,5,")
    raw.gate.refuses("at is NULL or unreadable in 1 row", day(1))
    raw.gate.refuses("Use append or merge", day(1), mode="overwrite")
    raw.gate.refuses(
        "needs files, or a Delta or Iceberg table", day(1), source={"query": "SELECT 1 AS qty", "incremental": True}
    )
    with pytest.raises(SuiteError, match="lookback works only with a column"):
        raw.gate.run(day(1), source={**raw.source, "incremental": True, "lookback": "1d"})


def test_new_files_are_read_and_old_ones_are_not_opened(spark, tmp_path):
    gate, folder = Gate(spark, tmp_path, source={"path": tmp_path / "in", "incremental": True}), tmp_path / "in"
    first = write_csv(folder / "day=1/a.csv", "1,5 2,0")
    gate.run(day(1))
    assert gate.check(day(1), publishes=False).report.rows == 2
    status = first.stat()
    first.write_text('"' * status.st_size)
    os.utime(first, ns=(status.st_atime_ns, status.st_mtime_ns))
    write_csv(folder / "day=0/b.csv", "3,5")
    assert gate.check(day(2), publishes=False).report.rows == 1
    gate.run(day(2))
    gate.run(day(3))
    assert gate.rows("id", "day") == ("1:1 3:0", "2:1")


def test_a_file_that_was_rewritten_is_named(sail, tmp_path):
    gate, folder = Gate(sail, tmp_path, source={"path": tmp_path / "in", "incremental": True}), tmp_path / "in"
    write_csv(folder / "a.csv", "1,5 2,0")
    gate.run(day(1))
    write_csv(folder / "a.csv", "1,5 2,7")
    gate.refuses("a.csv has changed since batch", day(2))
    gate.run(day(1))
    (folder / "a.csv").unlink()
    write_csv(folder / "compacted.csv", "1,5 2,7 3,5")
    gate.refuses("a.csv was rewritten or moved.*name a column", day(2))
    gate.run(day(2), source={"path": folder, "incremental": "id"})
    assert gate.rows() == ("1:5 2:7 3:5", "")


def test_a_source_that_is_read_in_another_way_doubles_nothing(sail, tmp_path):
    gate, folder = Gate(sail, tmp_path), tmp_path / "in"
    by_files, by_id = ({"path": folder, "incremental": how} for how in (True, "id"))
    write_csv(folder / "a.csv", "1,5 2,0")
    gate.run(day(1), source=folder)
    write_csv(folder / "b.csv", "3,5")
    gate.run(day(2), source=by_files)
    write_csv(folder / "a.csv", "1,6 2,0")
    gate.refuses("loaded by another batch, so a rerun cannot", day(2), source=by_files)
    write_csv(folder / "c.csv", "4,5")
    gate.run(day(3), source=by_id)
    gate.run(day(4), source=by_id, dataset="renamed")
    assert gate.rows() == ("1:5 3:5 4:5", "2:0")
    gate.refuses("may be a rerun|an incremental gate has loaded", day(5), source=folder)
    gate.refuses("an incremental gate has loaded 3 rows", day(5), source=folder, dataset="renamed")


def test_files_may_be_archived_and_a_command_reruns_a_batch_by_its_id(spark, tmp_path):
    gate, folder = Gate(spark, tmp_path, source={"path": tmp_path / "in", "incremental": True}), tmp_path / "in"
    write_csv(folder / "a.csv", "1,5 2,5")
    batch = gate.run(day(1), is_task=False).batch
    write_csv(folder / "a.csv", "1,5 2,6")
    gate.run(day(2), is_task=False, batch=batch)
    (folder / "a.csv").unlink()
    gate.run(day(3))
    write_csv(folder / "b.csv", "1,5 3,5")
    gate.run(day(4))
    assert gate.rows()[0] == "1:5 1:5 2:6 3:5"
    folder.rename(tmp_path / "moved")
    gate.refuses("b.csv was rewritten or moved", day(5), source={"path": tmp_path / "moved", "incremental": True})


def test_a_row_that_was_corrected_and_loaded_anew_is_not_replayed_too(sail, tmp_path):
    raw = Raw(sail, tmp_path)
    raw.run(1, "1,5,1 2,0,2 3,0,3")
    raw.gate.target.drop()
    raw.holds("1,5,1 2,7,2 3,0,3")
    raw.run(2)
    raw.gate.replay()
    assert raw.gate.rows() == ("1:5 2:7 3:0", "2:0")


def test_the_next_gate_follows_a_folder_whose_batch_is_run_again(spark, tmp_path):
    silver = Gate(spark, tmp_path, source=tmp_path / "{ds}.csv")
    gold = Gate(spark, tmp_path, name="gold", source={"path": tmp_path / "out", "incremental": True})
    for number, rows in enumerate(["1,5", "1,5", "1,5 2,5", "1,5 2,5"], 1):
        write_csv(tmp_path / "2026-03-01.csv", rows)
        silver.run(day(1))
        gold.run(day(number))
    assert (gold.run(day(1)).rows_kept, gold.ids[0]) == (1, "1 2")
    write_csv(tmp_path / "2026-03-01.csv", "3,5")
    silver.run(day(1))
    gold.refuses("was rewritten, and the source no longer has all rows", day(5))


def test_a_gate_in_a_dag_needs_no_history_and_keeps_its_marks_out_of_logs(airflow, tmp_path):
    raw = Raw(None, tmp_path)
    body = 'quality_gate("g", suite=SUITE, source=SOURCE, target=TARGET, mode="append", history=False, **ENGINE)'
    source = {"path": str(raw.path), "incremental": "at", "where": "'{{ dag.dag_id }}' > ''"}
    dag = airflow.load(airflow.write(body, SUITE={"name": "s", "rules": HALTS}, SOURCE=source, TARGET=tmp_path / "out"))
    for number, hour in enumerate((1, 2, 1)):
        raw.add(f"{number},5,Private-Value{number}")
        done = airflow.test(dag, logical_date=day(1, hour))
        assert (done.returned("g.check")["rows"], "Private-Value" in f"{done.log} {done.xcoms}") == (1, False)
    assert ids(tmp_path / "out") == ["0", "1"]
