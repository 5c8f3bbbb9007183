import json
import shutil
from collections import Counter
from dataclasses import replace
from decimal import Decimal
from functools import partial, partialmethod
from unittest.mock import patch

import pyarrow
import pytest
from pyarrow import parquet

from airflow_dq import Suite
from airflow_dq._core.errors import JobError, QuarantineMissing, SourceMissing
from airflow_dq._core.jobs import Replayed
from airflow_dq._launch import settings
from airflow_dq._storage.fs.local_store import LocalStore
from airflow_dq._storage.read import readings
from airflow_dq._storage.write.writer import Writer
from airflow_dq._suite import compiler
from tests import manual
from tests.helpers import (
    FLIGHTS,
    FLIGHTS_KEPT,
    POSITIVE,
    ROOT,
    gate,
    ids,
    publish_job,
    replay_job,
    rows_in,
    run,
    run_check,
    session_settings,
    suite,
    write_rows,
)
from tests.protocol.interruptions import changes_of, kill_before, moments_around, watching
from tests.servers import PASSWORD

ROWS = [(1, 5, "mon"), (2, 0, "mon"), (3, -5, "tue"), (4, 0, "tue"), (4, 0, "tue")]
RELAXED = {**POSITIVE, "greater_than": -1}
UNIQUE = {"kind": "unique", "column": "id"}


class Load:
    """A gate's target and quarantine."""

    def __init__(self, spark, folder, format=None):
        self.spark, self.folder, self.format = spark, folder, format
        self.target, self.quarantine = ({"path": str(folder / name), "format": format} for name in ("out", "bad"))

    def publish(self, rows, *rules, mode="append", **options):
        source = write_rows(self.folder / "in.parquet", rows)
        gate(self.spark, self.folder, source, self.target, mode, *rules, quarantine=self.quarantine, **options)

    def replay(self, *rules, **given):
        return run(self.spark, replay_job(rules, self.target, self.quarantine, **given))

    def read(self, place):
        if self.format is None:
            return rows_in(place["path"])
        return self.spark.read.load(f"file://{place['path']}", self.format).collect()

    @property
    def ids(self):
        return [sorted(row["id"] for row in self.read(place)) for place in (self.target, self.quarantine)]


@pytest.mark.parametrize("format", [None, "delta", "iceberg"])
def test_rows_move_once_and_the_batch_can_run_again(sail, tmp_path, format):
    load = Load(sail, tmp_path, format)
    load.publish(ROWS, partition_by="day")
    load.publish([(5, 0, "mon")], batch="b2")
    assert load.replay(RELAXED, dry_run=True) == Replayed(4, 1, {"positive": 1})
    assert load.ids == [[1], [2, 3, 4, 4, 5]]
    assert [load.replay(RELAXED).rows_moved for _ in range(2)] == [4, 0]
    assert load.ids == [[1, 2, 4, 4, 5], [3]]
    load.publish(ROWS, RELAXED)
    assert load.ids == [[1, 2, 4, 4, 5], [3]]
    load.publish(ROWS)
    assert load.ids == [[1, 5], [2, 3, 4, 4]]
    for least in (-1, -9):
        load.replay({**POSITIVE, "greater_than": least})
    assert (load.ids, load.replay(RELAXED)) == ([[1, 2, 3, 4, 4, 5], []], Replayed())


def test_each_row_is_judged_by_itself_and_keeps_its_current_reasons(spark, tmp_path):
    load = Load(spark, tmp_path)
    load.publish(ROWS)
    (before,) = {row["_dq_at"] for row in rows_in(tmp_path / "bad")}
    rules = [
        {**RELAXED, "coverage": "1%", "halt_above": "1%"},
        {"kind": "in_set", "name": "monday", "column": "day", "values": ["mon"], "action": "halt"},
        {"kind": "range", "column": "id", "min": 9, "action": "warn"},
        {"kind": "row_count", "min": 99, "action": "halt"},
    ]
    assert load.replay(*rules) == Replayed(1, 3, {"monday": 3, "positive": 1})
    staying = rows_in(tmp_path / "bad")
    assert sorted((row["id"], row["_dq_rules"]) for row in staying) == [
        (3, ["positive", "monday"]),
        *[(4, ["monday"])] * 2,
    ]
    assert {(row["_dq_at"], row["_dq_batch"]) for row in staying} == {(before, "b1")}
    assert list(rows_in(tmp_path / "out")[0]) == ["id", "qty", "day"]


def test_a_copy_of_a_key_in_the_target_stays_out(spark, tmp_path):
    load = Load(spark, tmp_path)
    load.publish([(1, 0, "a"), (2, 0, "a"), (3, 0, "a")])
    load.publish([(1, 5, "a"), (2, 0, "b")], batch="b2")
    for moved in (2, 0):
        assert load.replay(RELAXED, {**UNIQUE, "order_by": "qty"}) == Replayed(moved, 2, {"unique_id": 2})
    assert load.ids == [[1, 2, 3], [1, 2]]


def test_a_filter_for_one_run_does_not_release_the_rows_of_others(sail, tmp_path):
    load = Load(sail, tmp_path)
    load.publish(ROWS)
    assert load.replay({**RELAXED, "filter": "day = {{ day }}"}, variables={"day": "sun"}).rows_remaining == 1


def test_other_suites_and_batches_are_left_alone(sail, tmp_path):
    load = Load(sail, tmp_path)
    load.publish([(1, 0, "a")])
    load.publish([(2, 0, "a")], batch="b2")
    assert run(sail, replay_job(suite(RELAXED, name="other"), load.target, load.quarantine)) == Replayed()
    assert (load.replay(RELAXED, batches="b2").rows_moved, load.ids) == (1, [[2], [1]])
    with pytest.raises(JobError, match="in batch 'b3'"):
        load.replay(RELAXED, batches="b3")
    with pytest.raises(JobError, match="Name the one that the gate writes"):
        run(sail, replay_job([RELAXED], tmp_path / "typo", load.quarantine))
    with pytest.raises(JobError, match="not a quarantine"):
        run(sail, replay_job([RELAXED], load.quarantine, load.target))


def test_a_missing_quarantine_differs_from_a_missing_reference(sail, tmp_path):
    load = Load(sail, tmp_path)
    with pytest.raises(QuarantineMissing):
        load.replay(RELAXED)
    load.publish(ROWS)
    known = {"kind": "exists_in", "column": "id", "reference": "known"}
    with pytest.raises(SourceMissing) as missing:
        load.replay(known, references={"known": tmp_path / "bad copy"})
    assert not isinstance(missing.value, QuarantineMissing)


@pytest.mark.parametrize("format", [None, "delta"])
def test_a_replay_that_is_killed_loses_and_duplicates_nothing(sail, tmp_path, format):
    load = Load(sail, tmp_path, format)
    replay = partial(load.replay, RELAXED, UNIQUE)
    with watching(lease=0.05):
        load.publish(ROWS)
        moments = moments_around(changes_of(replay), load.target["path"], load.quarantine["path"])
        for number in moments:
            load.publish(ROWS)
            kill_before(number, replay)
            kept, dropped = load.ids
            assert (len(kept), {*kept, *dropped}) == (len(set(kept)), {1, 2, 3, 4})
            assert dropped in ([2, 3, 4, 4], [3, 4])
            replay()
            assert load.ids == [[1, 2, 4], [3, 4]]
    assert len(moments) >= 3


def kill_before_the_quarantine(replay):
    publish = Writer.publish

    def only_to_the_target(writer, *rows):
        if writer.write.is_quarantine:
            raise KeyboardInterrupt
        publish(writer, *rows)

    with patch.object(Writer, "publish", only_to_the_target), pytest.raises(KeyboardInterrupt):
        replay()


def test_a_killed_replay_is_finished_after_its_rows_were_edited(sail, tmp_path):
    load = Load(sail, tmp_path)
    load.quarantine["format"] = "json"
    load.publish([(1, 5, "mon"), (2, 0, "mon"), (3, -5, "tue")])
    kill_before_the_quarantine(partial(load.replay, RELAXED))
    for file in (tmp_path / "bad").glob("*.json"):
        file.write_text(file.read_text().replace('"qty":-5', '"qty":5'))
    load.replay(RELAXED)
    assert ids(tmp_path / "out") == [1, 2, 3]


@pytest.mark.parametrize("format", [None, "delta"])
def test_a_rerun_ends_a_killed_replay(sail, tmp_path, format):
    load, rows = Load(sail, tmp_path, format), [(1, 5, "mon"), (2, 0, "mon"), (3, 9, "mon")]
    load.publish(rows, batch="b")
    kill_before_the_quarantine(partial(load.replay, RELAXED))
    load.publish(rows, {**POSITIVE, "greater_than": 5}, batch="b")
    load.replay(POSITIVE)  # which leaves just the rows that the killed one found
    assert load.ids == [[1, 3], [2]]
    load.replay(RELAXED)
    assert load.ids == [[1, 2, 3], []]


@pytest.mark.parametrize(
    ("engine", "format", "compaction"),
    [
        ("sail", "parquet", None),
        ("sail", "json", {"compression": "gzip"}),
        ("apache", "parquet", {"partitionBy": "day"}),
    ],
)
def test_a_quarantine_of_many_files_never_shows_a_row_twice_nor_hides_one(
    request, tmp_path, monkeypatch, engine, format, compaction
):
    spark, bad, seen = request.getfixturevalue(engine), tmp_path / "bad", []
    if engine == "apache":  # as in a task, and so that Sail can read its times
        settings = session_settings(spark, {"spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS"})
        request.addfinalizer(partial(settings.__exit__, None, None, None))
        settings.__enter__()
    load = Load(request.getfixturevalue("sail"), tmp_path)
    load.quarantine = {"path": str(bad), "format": format, "options": {"maxRecordsPerFile": "1"}}
    rows = [(1, 5, "mon"), (2, 0, "mon"), (3, -5, "mon"), (3, -5, "tue"), (3, -5, "tue"), (4, -5, "mon")]
    load.publish(rows)
    load.publish([(9, -5, "mon")], batch="other")
    whole = spark.read.load(bad.as_uri(), format)
    if compaction:
        for half in ["id IN (3, 9) AND day = 'mon'", "id IN (2, 4) OR day = 'tue'"]:
            whole.where(half).coalesce(1).write.save((tmp_path / "new").as_uri(), format, "append", **compaction)
        shutil.rmtree(bad)
        (tmp_path / "new").rename(bad)
        for file in bad.glob("*.gz"):
            file.rename(bad / f"part-{file.name}")
    else:
        for file in bad.glob("*.parquet"):
            table = parquet.read_table(file).sort_by("id")
            for number in range(len(table)):
                parquet.write_table(table.slice(number, 1), file.with_name(f"{file.stem}{number}.parquet"))
            file.unlink()

    def found():
        return sorted(pyarrow.dataset.dataset(bad, format=format).to_table()["id"].to_pylist())

    def observed(change, store, *paths):
        change(store, *paths)
        seen.extend([found()] if paths[-1].startswith(f"{bad}/") else [])

    for name in ("move", "delete"):
        monkeypatch.setattr(LocalStore, name, partialmethod(partial(observed, getattr(LocalStore, name))))
    assert run(spark, replay_job([RELAXED], load.target, load.quarantine, batches=["b1"])).rows_moved == 1
    assert set(map(tuple, seen)) == {(2, 3, 3, 3, 4, 9), (3, 3, 3, 4, 9)}
    days = sorted((row.id, row.day) for row in spark.read.load(bad.as_uri(), format).collect())
    assert days == [(3, "mon"), (3, "tue"), (3, "tue"), (4, "mon"), (9, "mon")]

    seen.clear()
    load.publish(rows)
    assert found() == [2, 3, 3, 3, 4, 9]
    assert all(9 in ids and Counter(ids) <= Counter(found()) for ids in seen)


@pytest.mark.stack
def test_postgresql(apache, postgres, psql, tmp_path):
    login = {"db": {"url": f"jdbc:postgresql://127.0.0.1:{postgres}/postgres", "user": "dq", "password": PASSWORD}}
    target, quarantine = ({"jdbc": {"conn_id": "db", "table": name}} for name in ("kept", "bad"))
    source = write_rows(tmp_path / "in.parquet", ROWS)

    def found():
        return ["".join(psql(f"SELECT id FROM {name} ORDER BY id")) for name in ("kept", "bad")]

    gate(apache, tmp_path, source, target, "append", credentials=login, quarantine=quarantine)
    run(apache, replace(replay_job([RELAXED], target, quarantine), scratch=str(tmp_path)), login)
    assert found() == ["1244", "3"]
    gate(apache, tmp_path, source, target, "append", credentials=login, quarantine=quarantine)
    assert found() == ["1", "2344"]


def test_a_json_quarantine_keeps_exact_numbers(apache, spark, tmp_path):
    source = {
        "query": "SELECT * FROM VALUES (1, 1234567890123456789.01BD), (0, 1234567890123456789.02BD) t(qty, price)"
    }
    gate(apache, tmp_path, source, tmp_path / "out", "append", quarantine=tmp_path / "bad.json")
    job = replay_job([RELAXED], tmp_path / "out", tmp_path / "bad.json")
    assert run(spark, job).rows_moved == 1
    assert max(row["price"] for row in rows_in(tmp_path / "out")) == Decimal("1234567890123456789.02")


def test_a_gate_on_one_engine_and_a_replay_on_the_other(apache, sail, tmp_path):
    source = {"query": "SELECT id, id - 1 AS qty, TIMESTAMP '2026-03-01 12:00:00Z' AS at FROM range(3)"}
    gate(apache, tmp_path, source, tmp_path / "old", "append")
    with pytest.raises(JobError, match="INT96"):
        gate(sail, tmp_path, source, tmp_path / "old", "append", batch="b2")

    name = "spark.sql.parquet.outputTimestampType"
    with session_settings(apache, {name: settings.defaults([], {}, False)[name]}):
        for batch, engine in [("b1", apache), ("b2", sail)]:
            gate(engine, tmp_path, source, tmp_path / "out", "append", quarantine=tmp_path / "bad", batch=batch)
    for least, engine in [(-1, sail), (-2, apache)]:
        job = replay_job([{**POSITIVE, "greater_than": least}], tmp_path / "out", tmp_path / "bad")
        assert run(engine, job).rows_moved == 2
    assert apache.read.parquet(str(tmp_path / "out")).select("at").distinct().count() == 1


def test_the_flights_after_four_airports_arrive(sail, tmp_path):
    flights, places = Suite.load(FLIGHTS), (tmp_path / "out", tmp_path / "bad")
    job = compiler.check_job(
        flights, source=None, references={}, variables={}, now=None, folder=ROOT, with_fingerprints=True
    )
    run(sail, publish_job(run_check(sail, job), tmp_path, places[0], "append", quarantine=places[1]))
    header, *known = (ROOT / "example_dags/data/airports.csv").read_text().splitlines()
    late = [code + "," * header.count(",") for code in ("BQN", "PSE", "SJU", "STT")]
    (tmp_path / "airports.csv").write_text("\n".join([header, *known, *late]))
    job = replay_job(flights, *places, references={"airports": tmp_path / "airports.csv"})
    assert [run(sail, job) for _ in range(2)] == [Replayed(n, 1782, {"departed": 1782}) for n in (1268, 0)]
    assert [len(rows_in(place)) for place in places] == [FLIGHTS_KEPT + 1268, 1782]


def test_the_manuals_examples(airflow, tmp_path):
    manual.save_files("replay.md", tmp_path)
    example = manual.blocks("replay.md", "python")[0]
    for path in ("orders.yaml", "quarantine", "silver"):
        example = example.replace(f'"{path}"', json.dumps(str(tmp_path / path)))
    assert airflow.run(example).states == {"replay": "skipped"}

    printed = manual.shell(manual.blocks("replay.md", "sh")[0], tmp_path)
    assert "Suite orders: 2 rows" in printed
    assert "exists_in_customer 2" in printed
    assert (ids(tmp_path / "silver"), ids(tmp_path / "quarantine")) == (["1", "2"], ["3"])

    (tmp_path / "customers.csv").write_text("customer\nc\n")
    assert airflow.run(example).returned("replay") == {"rows_moved": 1, "rows_remaining": 0, "reasons": {}}
    assert manual.shell("airflow-dq quarantine quarantine --engine sail --json", tmp_path) == "[]\n"


def gate_text(spark, folder, text, rule, batch="b1", **location):
    """A gate that is given its source, so that the suite knows nothing of it."""
    (folder / "in.csv").write_text(text)
    source = {"path": folder / "in.csv", "schema": "amount DOUBLE", **location}
    gate(spark, folder, source, folder / "out", "append", rule, quarantine=folder / "bad", batch=batch)


SMALL = {"kind": "range", "name": "small", "column": "amount", "max": 10}


def test_a_replay_reads_each_batchs_text_as_its_gate_did(spark, tmp_path):
    gate_text(spark, tmp_path, "id;amount\n1;2,5\n2;1.500\n3;20,5\n", SMALL, options={"sep": ";", "decimal": ","})
    gate_text(spark, tmp_path, "id,amount\n4,30.5\n", SMALL, batch="b2")
    replayed = run(spark, replay_job([SMALL | {"max": 99}], tmp_path / "out", tmp_path / "bad"))
    assert replayed == Replayed(2, 1, {"small": 1})
    assert sorted(row["amount"] for row in rows_in(tmp_path / "out")) == [2.5, 20.5, 30.5]
    assert [row["amount"] for row in rows_in(tmp_path / "bad")] == ["1.500"]


def test_a_replays_source_says_how_to_read_rows_without_a_note(sail, tmp_path, monkeypatch):
    monkeypatch.setattr(readings, "marked", lambda dropped, *_: dropped)
    options = {"sep": ";", "decimal": ","}
    gate_text(sail, tmp_path, "id;amount\n1;2,5\n2;1.500\n3;20,5\n", SMALL, options=options)
    source = {"path": "long gone.csv", "options": options}
    run(sail, replay_job([SMALL | {"max": 99}], tmp_path / "out", tmp_path / "bad", source=source))
    assert sorted(row["amount"] for row in rows_in(tmp_path / "out")) == [2.5, 20.5]


def test_parquet_of_only_text_is_replayed_as_text(sail, tmp_path):
    # As text, "9" comes after "10".
    parquet.write_table(pyarrow.table({"a": ["1", "9"], "b": ["2", "10"]}), tmp_path / "in.parquet")
    rule = {"kind": "expression", "name": "ordered", "sql": "a < b"}
    gate(sail, tmp_path, tmp_path / "in.parquet", tmp_path / "out", "append", rule, quarantine=tmp_path / "bad")
    assert run(sail, replay_job([rule], tmp_path / "out", tmp_path / "bad")) == Replayed(0, 1, {"ordered": 1})
