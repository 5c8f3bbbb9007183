"""What happens to columns that change between batches. docs/reference/values.md states these results."""

import shutil
from dataclasses import replace

import pytest

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError
from airflow_dq._storage.columns import as_text, casts
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read import quarantines, sources
from airflow_dq._suite.destination import writable
from tests.helpers import POSITIVE, ROOT, checked_job, replay_job, run, session_settings
from tests.servers import PASSWORD

BOTH = "explode(array(1L, -1L)) AS qty"  # a kept row and a dropped one
# For each column: its value in a first batch, and in a second one. None leaves the column out.
DROPPED = {
    "fits": ("1L", "2"),
    "digits": ("'x'", "7L"),
    "fraction": ("1L", "-1.5D"),
    "zeros": ("1L", "'007'"),
    "shape": ("1L", "named_struct('a b', array(1.5BD, NULL))"),
    "flat": ("array(1L)", "'x'"),
    "fields": ("named_struct('a', 1L)", "named_struct('a', 1L, 'b', 2L)"),
    "not_finite": ("1.5D", "double('-inf')"),
    "nul": ("'a'", "concat('a', chr(0))"),
    "moment": ("true", "TIMESTAMP '2026-01-01 10:00:00.000001Z'"),
    "nothing": ("NULL", "5L"),
    "same_map": ("map('a', 1L)", "map('b', 2L)"),
    "gone": ("1L", None),
    "span": (None, "INTERVAL '-1 2:3:4.5' DAY TO SECOND"),
    "pairs": (None, "map(1, X'ff')"),
    "empty": (None, "array()"),
    "odd name, (é)": (None, "7L"),
}


class Load:
    """A target and a quarantine of one kind, which engines may take in turns."""

    def __init__(self, folder, format, credentials=None):
        self.folder, self.format, self.credentials = folder, format, credentials or {}
        self.places = {name: self._place(name) for name in ("kept", "bad")}

    def _place(self, name):
        if self.format == "jdbc":
            return {"jdbc": {"conn_id": "db", "table": name}}
        if self.format == "table":
            return {"table": f"columns_{name}"}
        return {
            "path": str(self.folder / name),
            "format": "parquet" if (name, self.format) == ("bad", "csv") else self.format,
        }

    def job(self, spark, batch, columns, mode="append", **keys):
        writing = {"batch": batch, "quarantine": self.places["bad"], "credentials": self.credentials, **keys}
        return checked_job(spark, self.folder, {"query": f"SELECT {columns}"}, self.places["kept"], mode, **writing)

    def publish(self, spark, *arguments, **keys):
        return run(spark, self.job(spark, *arguments, **keys), self.credentials)

    def quarantine(self, spark, batch, columns):
        job = self.job(spark, batch, columns)
        run(spark, replace(job, destination=replace(job.destination, target=None)), self.credentials)

    def read(self, spark, name):
        location = writable(self.places[name], name, ROOT)
        return sources.read(SparkEnvironment(spark, self.credentials), location).frame


def texts(rows, names):
    """Each value as exact text, which tells any two apart."""
    (row,) = rows.selectExpr(
        *(as_text.encode(f"`{n}`", rows.schema[n].dataType) + f" AS c{i}" for i, n in enumerate(names))
    ).collect()
    return dict(zip(names, row, strict=True))


def assert_quarantine_takes_anything(load, first, second):
    batches = [{name: values[n] for name, values in DROPPED.items() if values[n]} for n in (0, 1)]
    queries = [
        ", ".join(["-1L AS qty", *(f"{value} AS `{name}`" for name, value in batch.items())]) for batch in batches
    ]
    load.quarantine(first, "a", queries[0])
    load.quarantine(second, "b", queries[1].replace("-1L AS qty", "-2L AS qty"))
    load.quarantine(second, "b", queries[1])
    rows = load.read(first, "bad")
    assert len(set(quarantines.layouts(rows).values())) == 2
    for label, batch, query in zip("ab", batches, queries, strict=True):
        restored, original = quarantines.restored(rows.where(f"_dq_batch = '{label}'")), first.sql(f"SELECT {query}")
        assert texts(restored, ["qty", *batch]) == texts(original, ["qty", *batch])
        for name in set(batch) - {"fits", *["fields"] * (load.format == "json")}:
            assert casts.same(restored.schema[name].dataType, original.schema[name].dataType), name
        assert not [name for name in quarantines.data_columns(rows) if name.startswith("_dq_")]


def assert_target_follows_changes(load, first, second):
    is_flat, is_text = load.format in ("csv", "jdbc"), load.format in ("csv", "json")

    def publish(spark, id, columns, nested=None):
        nested = f", {nested} AS s" if nested and not is_flat else ""
        load.publish(spark, f"b{id}", f"{id}L AS id, {columns}, explode(array(1L, -1L)) AS qty{nested}")

    def refuses(cause, *arguments):
        with pytest.raises(JobError, match=cause):
            publish(second, 9, *arguments)

    publish(first, 1, "10 AS n, 'x' AS t", "array(named_struct('a', 1L, 'b', 2L))")
    publish(second, 2, "'y' AS T, 20L AS N", "array(named_struct('B', 4, 'a', 3))")
    publish(first, 3, "30S AS n", "array(named_struct('b', 6L))")
    if not is_text:
        refuses("n must be int", "5000000000L AS n")
    if load.format != "csv":
        refuses("n must be", "DATE '2026-01-01' AS n")
    refuses("n must be|cannot hold", "array(1) AS n")
    if not is_flat and not is_text:
        refuses("s must be", "1 AS n", "array(named_struct('a', 1L, 'c', 2L))")
    takes_new_columns = load.format in ("parquet", "orc", "avro", "json")
    if takes_new_columns:
        publish(second, 4, "'z' AS added, NULL AS nothing")
    else:
        refuses("no column added", "'z' AS added")
    for spark in {first, second}:
        rows = load.read(spark, "kept")
        found = sorted(map(tuple, rows.selectExpr("int(id)", "int(n)", "t").collect()))
        assert found == [(1, 10, "x"), (2, 20, "y"), (3, 30, None), (4, None, None)][: 3 + takes_new_columns]
        if not is_flat:
            nested = rows.where("id < 4").selectExpr("id", "s[0].a AS a", "s[0].b AS b").collect()
            assert sorted(map(tuple, nested)) == [(1, 1, 2), (2, 3, 4), (3, None, 6)]
    assert load.read(first, "bad").count() == len(found)


@pytest.mark.parametrize("format", ["parquet", "json", "delta", "iceberg"])
def test_a_quarantine_takes_any_row(sail, tmp_path, format):
    assert_quarantine_takes_anything(Load(tmp_path, format), sail, sail)


@pytest.mark.parametrize("format", ["parquet", "json", "csv", "delta", "iceberg"])
def test_changed_columns_are_converted_or_refused(sail, tmp_path, format):
    assert_target_follows_changes(Load(tmp_path, format), sail, sail)


def test_engines_take_turns_on_a_quarantine(apache, sail, tmp_path):
    with session_settings(apache, {"spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS"}):
        assert_quarantine_takes_anything(Load(tmp_path, "parquet"), sail, apache)


@pytest.mark.stack
def test_columns_in_postgresql(apache, postgres, psql, tmp_path):
    login = {"db": {"url": f"jdbc:postgresql://127.0.0.1:{postgres}/postgres", "user": "dq", "password": PASSWORD}}
    load = Load(tmp_path, "jdbc", login)
    psql("CREATE TABLE kept (id serial, qty bigint, code varchar(2) NOT NULL)")
    for cause, code in {"at most 2 characters": "'abc'", "NOT NULL on code": "NULL"}.items():
        with pytest.raises(JobError, match=cause):
            load.publish(apache, "a", f"{BOTH}, {code} AS code")
    assert psql("SELECT to_regclass('bad') IS NULL") == ["t"]
    assert_quarantine_takes_anything(load, apache, apache)


@pytest.mark.parametrize("format", ["parquet", "json", "delta"])
def test_a_replay_judges_rows_in_their_own_types(sail, tmp_path, format):
    load = Load(tmp_path, format)
    load.publish(sail, "a", "1L AS id, explode(array(1.5D, -9D)) AS qty, array(1L) AS x")
    load.quarantine(sail, "b", "2L AS id, explode(array(-1L, -9L)) AS qty, CAST(NULL AS INT) AS x")
    load.quarantine(sail, "c", "'3' AS id, explode(array(-1D, -9D)) AS qty, CAST(NULL AS STRING) AS x")
    load.quarantine(sail, "d", "'04' AS id, -9D AS qty, 'x' AS x")
    looser = replay_job([POSITIVE | {"greater_than": -5}], load.places["kept"], load.places["bad"])
    assert run(sail, replace(looser, scratch=str(tmp_path / "scratch"))).rows_moved == 2
    assert sorted(row["id"] for row in load.read(sail, "kept").collect()) == [1, 2, 3]
    stay = [quarantines.restored(load.read(sail, "bad").where(f"_dq_batch = '{batch}'")).head() for batch in "abcd"]
    assert [(row["id"], row["x"]) for row in stay] == [(1, [1]), (2, None), ("3", None), ("04", "x")]


def test_engines_name_partitions_alike(apache, sail, tmp_path):
    values = [("Zürich (a/b)", 1e7), ("a%20b:#?*+", 1.5e-5), (None, float("inf"))]
    rows = ", ".join(f"(1, {sql.literal(text)}, {sql.literal(number)})" for text, number in values)
    load, folders = Load(tmp_path, "parquet"), []
    for batch, spark in enumerate([sail, apache]):
        columns = f"* FROM VALUES {rows} AS t(qty, p, f)"
        load.publish(spark, str(batch), columns, "overwrite_partitions", partition_by=["p", "f"])
        folders.append(sorted(file.parent for file in (tmp_path / "kept").rglob("*.parquet")))
    assert folders[0] == folders[1]
    # As the first release named it on Sail.
    (tmp_path / "kept/p=Zürich (a%2Fb)").rename(tmp_path / "kept/p=Z%C3%BCrich (a%2Fb)")
    for spark in (sail, apache):
        assert {row["p"] for row in load.read(spark, "kept").collect()} == {text for text, _ in values}


def test_files_whose_columns_forbid_null_stay_readable(sail, tmp_path):
    load, columns = Load(tmp_path, "parquet"), "1L AS qty, map('a', 1) AS m, array(1) AS a"
    sail.sql(f"SELECT {columns}, 5 AS old").write.parquet(load.places["kept"]["path"])
    load.publish(sail, "a", f"{columns}, 6 AS new")
    found = {(row["m"]["a"], row["old"], row["new"]) for row in load.read(sail, "kept").collect()}
    assert found == {(1, 5, None), (1, None, 6)}


def test_a_released_delta_table_takes_new_columns_on_sail(sail, tmp_path):
    load = Load(tmp_path, "delta")
    shutil.copytree(ROOT / "tests/released/written/delta/target", tmp_path / "kept")
    load.places["kept"]["options"] = {"mergeSchema": "true"}
    for number in (1, 2):
        load.publish(sail, "a", f"1 AS qty, array({number}) AS added")
    assert [row["added"] for row in load.read(sail, "kept").where("added IS NOT NULL").collect()] == [[2]]
    assert load.read(sail, "kept").count() == 6


def test_sail_refuses_what_would_break_a_delta_table(sail, tmp_path):
    load = Load(tmp_path, "delta")
    with pytest.raises(JobError, match="negative decimals"):
        load.publish(sail, "a", f"{BOTH}, -2.25BD AS p", partition_by="p")
    theirs = sail.sql("SELECT 1L AS qty, 'a b' AS p, array(1) AS a")
    theirs.write.format("delta").partitionBy("p").save(load.places["kept"]["path"])
    with pytest.raises(JobError, match="NOT NULL inside a"):
        load.publish(sail, "a", f"{BOTH}, 'x' AS p, array(1, NULL) AS a")
    assert not (tmp_path / "bad").exists()
    for number in (2, 3):
        load.publish(sail, "a", f"{BOTH}, 'x' AS p, array({number}) AS a")
    assert sorted(row["a"] for row in load.read(sail, "kept").collect()) == [[1], [3]]
    (tmp_path / "kept/p=a%20b").rename(tmp_path / "kept/p=a b")  # as Apache Spark names it
    with pytest.raises(JobError, match="holds a space"):
        load.publish(sail, "b", f"{BOTH}, 'x' AS p, array(1) AS a")
