"""JSON states no columns and no types, so one day's batch tells little about the next."""

import json
import os

import pytest

from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._storage import files
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs.local_store import LocalStore
from airflow_dq._storage.read import sources
from tests.helpers import POSITIVE, check_place, counts, gate, ids, rows_in
from tests.servers import PASSWORD

HAS_ID = {"kind": "not_null", "column": "id"}
MONDAY = {"id": 1, "day": "a", "refund": None, "n": None, "price": 5, "tags": [], "extra": {}, "to": {"zip": None}}
TUESDAY = {"id": 2, "day": "b", "refund": {"x": 5}, "n": 7, "price": 2.5, "tags": [1], "extra": {"x": [1]}}
TUESDAY["to"] = {"zip": [1.5], "city": "Ulm"}


def publish(spark, folder, batch, records, target, mode="append", rule=HAS_ID, schema=None, **writing):
    (folder / f"{batch}.json").write_text("\n".join(map(json.dumps, records)) or "[]")
    source = {"path": str(folder / f"{batch}.json"), "schema": schema}
    return gate(spark, folder, source, target, mode, rule, batch=batch, **writing)


def stored(spark, target, *columns):
    location = ResolvedLocation("table" if isinstance(target, str) else "path", str(target))
    rows = sources.read(SparkEnvironment(spark), location).frame.orderBy("id").select(*columns).collect()
    return [list(row.asDict(recursive=True).values()) for row in rows]


@pytest.mark.parametrize("schema", [None, "price DOUBLE"])
def test_a_quiet_day_has_no_rows_and_rules_on_the_whole_table_still_run(spark, tmp_path, schema):
    (tmp_path / "a.json").write_text("[ ]\n")
    rules = [
        {"kind": "expression", "name": "nested", "sql": "size(tags) > to.zip", "per": "day"},
        {"kind": "unique", "columns": ["id"]},
        {"kind": "query", "name": "few", "sql": "SELECT * FROM {{ self }} s WHERE s.qty > 5", "action": "halt"},
        {"kind": "schema", "columns": {"id": "bigint"}, "action": "halt"},
    ]
    source = {"path": str(tmp_path), "schema": schema, "where": "id > 0"}
    report = check_place(spark, source, *rules, on_empty="pass", key=["id"], private=["to"])
    assert (report.verdict, report.rows) == ("pass", 0)
    assert check_place(spark, source, POSITIVE, {"kind": "row_count", "min": 1, "action": "halt"}).verdict == "halt"


def test_a_quiet_day_keeps_a_references_values_private(sail, tmp_path):
    (tmp_path / "a.json").write_text("[]")
    (tmp_path / "b.json").write_text('{"pay": 98765}')
    rule = {"kind": "reconciles", "function": "max", "column": "pay", "reference": "all", "action": "warn"}
    report = check_place(sail, tmp_path / "a.json", rule, references={"all": str(tmp_path / "b.json")}, private=["pay"])
    assert (report.rules[0].passed, "98765" in repr(report)) == (False, False)


def test_a_quiet_day_among_others(spark, tmp_path):
    for day, content in enumerate(['{"qty": -1}', "[]"]):
        (tmp_path / f"day={day}").mkdir()
        (tmp_path / f"day={day}/a.json").write_text(content)
    assert counts(check_place(spark, tmp_path)) == [1]
    assert check_place(spark, {"path": str(tmp_path), "where": "day = 1"}).rows == 0


def test_a_quiet_day_removes_rows_only_if_that_is_allowed(spark, tmp_path):
    target = tmp_path / "out"
    assert not publish(spark, tmp_path, "sun", [], target).target_written
    publish(spark, tmp_path, "mon", [{"id": 1}], target)
    publish(spark, tmp_path, "mon", [], target, "overwrite")
    assert ids(target) == [1]
    publish(spark, tmp_path, "mon", [], target, allow_empty=True, quarantine=tmp_path / "bad")
    assert ids(target) == []


def test_a_folder_takes_the_types_that_later_values_show(spark, tmp_path):
    target, by_day = tmp_path / "out", {"partition_by": ["day"]}
    publish(spark, tmp_path, "mon", [MONDAY], target, **by_day)
    publish(spark, tmp_path, "tue", [TUESDAY], target, **by_day)
    assert rows_in(target) == [{**MONDAY, "extra": {"x": None}, "to": {"zip": None, "city": None}}, TUESDAY]
    publish(spark, tmp_path, "mon", [{**MONDAY, "id": 3}], target, **by_day)
    assert ids(target) == [2, 3]


def test_files_that_change_their_types_keep_their_names_and_age(spark, tmp_path):
    """By those, a stream that follows the folder knows which rows it has had."""
    target = tmp_path / "out"
    publish(spark, tmp_path, "sun", [{"id": 0, "price": 1}], target)
    publish(spark, tmp_path, "mon", [{"id": n, "price": n} for n in range(1, 20_000)], target)
    before = list(target.glob("*.parquet"))
    for file in before:
        os.utime(file, (0, 86400))
    publish(spark, tmp_path, "tue", [{"id": -1, "price": 0.5}], target)
    assert all(file.stat().st_mtime < 86410 for file in before)
    assert sorted((row["id"], row["price"]) for row in rows_in(target)) == [
        (-1, 0.5),
        (0, 1),
        *((n, n) for n in range(1, 20_000)),
    ]


def test_a_kill_while_files_change_their_types_shows_no_row_twice(sail, tmp_path, monkeypatch):
    target, replace = tmp_path / "out", LocalStore.replace
    for number in (1, 2):
        publish(sail, tmp_path, f"b{number}", [{"id": number, "price": number}], target)

    def replace_and_die(*arguments):
        replace(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as dying, pytest.raises(KeyboardInterrupt):
        dying.setattr(LocalStore, "replace", replace_and_die)
        publish(sail, tmp_path, "b3", [{"id": 3, "price": 0.5}], target)
    assert stored(sail, target, "price") == [[1], [2]]
    publish(sail, tmp_path, "b3", [{"id": 3, "price": 0.5}], target)
    assert sorted(row["price"] for row in rows_in(target)) == [0.5, 1, 2]


def test_a_file_whose_copy_does_not_appear_is_not_taken_for_empty(sail, tmp_path, monkeypatch):
    target, save = tmp_path / "out", files.save
    publish(sail, tmp_path, "b1", [{"id": 1, "price": 1}], target)

    def save_out_of_sight(env, rows, folder, *how):
        save(env, rows, folder, *how)
        if "/copies/" in folder:
            LocalStore().delete(folder)

    monkeypatch.setattr(files, "save", save_out_of_sight)
    with pytest.raises(JobError, match="does not hold one copy of each"):
        publish(sail, tmp_path, "b2", [{"id": 2, "price": 0.5}], target)
    assert stored(sail, target, "price") == [[1]]


def test_a_new_key_rewrites_no_file(spark, tmp_path):
    target, batches = tmp_path / "out", [{"zip": 1}, {"city": "Ulm"}, {"zip": 3}]
    publish(spark, tmp_path, "b0", [{"id": 0, "to": batches[0], "all": [batches[0]]}], target)
    first = {file: file.read_bytes() for file in target.glob("*.parquet")}
    for number in (1, 2, 0):
        assert all(file.read_bytes() == content for file, content in first.items())
        publish(
            spark, tmp_path, f"b{number}", [{"id": number, "to": batches[number], "all": [batches[number]]}], target
        )
    whole = [{"zip": None, "city": None} | to for to in batches]
    assert stored(spark, target, "to", "all") == [[to, [to]] for to in whole]


@pytest.mark.parametrize(("engine", "format"), [("apache", "parquet"), ("sail", "parquet"), ("sail", "delta")])
def test_the_next_gate_follows_a_folders_types(request, tmp_path, engine, format):
    spark, silver, gold = request.getfixturevalue(engine), tmp_path / "silver", tmp_path / "gold"
    price = 2.5 if format == "parquet" else 2  # a table's types stay
    for batch, record in [("mon", {"id": 1, "n": None, "price": 5}), ("tue", {"id": 2, "n": 7, "price": price})]:
        publish(spark, tmp_path, batch, [record], silver)
        source = {"path": str(silver), "incremental": True}
        gate(spark, tmp_path, source, {"path": str(gold), "format": format}, "append", HAS_ID, batch=batch)
    assert stored(spark, gold, "n", "price") == [[None, 5], [7, price]]


def test_a_stored_value_keeps_its_type(sail, tmp_path):
    target = tmp_path / "out"
    publish(sail, tmp_path, "mon", [{"id": 1, "code": "5", "big": 2**53 + 1}], target)
    publish(sail, tmp_path, "tue", [{"id": 2, "code": 6}], target)
    assert stored(sail, target, "code") == [["5"], ["6"]]
    with pytest.raises(JobError, match=r"big must be bigint .* unless schema states them"):
        publish(sail, tmp_path, "wed", [{"id": 3, "big": 0.5}], target)


def test_a_json_folder_takes_an_object_where_it_had_null(spark, tmp_path):
    for batch, record in (("mon", MONDAY), ("tue", TUESDAY)):
        publish(spark, tmp_path, batch, [record], tmp_path / "out.json")
    assert stored(spark, tmp_path / "out.json", "refund", "price", "tags") == [[None, 5, []], [{"x": 5}, 2.5, [1]]]


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_a_delta_table_gets_a_field_with_its_first_value(sail, tmp_path, mode):
    target, writing = {"path": str(tmp_path / "out"), "format": "delta"}, {"key": "id", "schema": "id BIGINT"}
    publish(sail, tmp_path, "sun", [], target, mode, **writing)
    for batch, refund in enumerate([None, None, {"x": 5}, None]):
        publish(sail, tmp_path, f"b{batch}", [{"id": batch, "refund": refund}], target, mode, **writing)
    publish(sail, tmp_path, "b1", [], target, mode, key="id", allow_empty=True)
    assert [row for row in stored(sail, tmp_path / "out", "id", "refund") if row[0] != 1] == [
        [0, None],
        [2, {"x": 5}],
        [3, None],
    ]
    with pytest.raises(JobError, match="has no column other"):
        publish(sail, tmp_path, "new", [{"id": 9, "other": 1}], target, mode, **writing)


def test_a_catalog_table_gets_a_field_with_its_first_value(apache, tmp_path):
    for batch, refund in enumerate([None, {"x": 5}]):
        publish(apache, tmp_path, f"b{batch}", [{"id": batch, "refund": refund}], {"table": "json_refunds"})
    assert stored(apache, "json_refunds", "refund") == [[None], [{"x": 5}]]
    apache.sql("DROP TABLE json_refunds")


@pytest.mark.stack
@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_postgresql_gets_a_field_with_its_first_value(apache, postgres, psql, tmp_path, mode):
    login = {"db": {"url": f"jdbc:postgresql://127.0.0.1:{postgres}/postgres", "user": "dq", "password": PASSWORD}}
    target = {"jdbc": {"conn_id": "db", "table": f"refunds_{mode}"}}
    for batch, refund in enumerate([None, 2.5]):
        publish(apache, tmp_path, f"b{batch}", [{"id": batch, "refund": refund}], target, mode, credentials=login)
    assert psql(f"SELECT refund * 2 FROM refunds_{mode} WHERE id = 1") == ["5"]


@pytest.mark.parametrize("incremental", ["true", "id"])
def test_an_incremental_source_may_start_with_a_quiet_day(cli, tmp_path, incremental):
    (tmp_path / "in").mkdir()
    suite = {"name": "feed", "source": {"path": "in", "incremental": incremental == "true" or "id"}, "rules": [HAS_ID]}
    (tmp_path / "feed.yaml").write_text(json.dumps({**suite, "defaults": {"action": "halt"}, "watch": "all"}))
    for day, (content, rows) in enumerate([("[]", "0 rows"), ('{"id": 1}', "1 row"), ("[]", "0 rows")]):
        (tmp_path / f"in/{day}.json").write_text(content)
        run = cli("check feed.yaml --history sqlite:///history.db --engine sail")
        assert (run.returncode, f"({rows})" in run.stdout) == (0, True), run.stderr
