"""Finds a batch's rows by their values, in a table that has no _dq_batch. Of equal rows, any one stands for another."""

from __future__ import annotations

from collections.abc import Collection

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._engine import backends
from airflow_dq._engine.bind.table import Table
from airflow_dq._storage import matching
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.ledger.loads import Loads
from airflow_dq._storage.ledger.parts import Parts, parts_of
from airflow_dq._storage.write import regions, written
from airflow_dq._storage.write.partitions import SqlDialect
from airflow_dq._storage.write.written import Written

MARKS = ["__dq_suite", "__dq_batch"]
_HASH, _COPIES = "__dq_hash", "__dq_copies"
_MOST_BOUNDS = 8
# For each type, SQL that makes a value a number, and SQL that makes the number a value again.
_AS_NUMBER = {
    types.IntegralType: ("CAST({} AS BIGINT)", "{}L"),
    types.DateType: ("unix_date({})", "date_from_unix_date({})"),
    types.TimestampType: ("unix_micros({})", "timestamp_micros({}L)"),
}


def hashes_of_rows(env: SparkEnvironment, loads: Loads) -> Parts:
    return parts_of(env, loads.entries, "appended", {"content": "BIGINT", "copies": "BIGINT"})


def hashes_of_keys(env: SparkEnvironment, loads: Loads) -> Parts:
    return parts_of(env, loads.entries, "merged", {"key_hash": "STRING", "number": "BIGINT"})


def key_hash(schema: types.StructType, key: list[str]) -> str:
    """SQL for a hash that ledgers store."""
    texts = [matching.as_text(sql.name(name), schema[name].dataType) for name in sorted(key, key=str.lower)]
    parts = ", ".join(f"CAST(length({text}) AS STRING), ':', {text}" for text in texts)
    return f"left(sha2(concat({parts}), 256), 32)"


def counted(rows: DataFrame, columns: Collection[str]) -> DataFrame:
    """How many `copies` there are of each `content`."""
    hashed = rows.selectExpr(f"{matching.row_hash(rows, columns)} AS content")
    return backends.aggregate(hashed, ["content"], ["count(*) AS copies"])


def picked(table: DataFrame, columns: Collection[str], counts: DataFrame) -> DataFrame:
    """So many rows of each content. Those with values in the other columns come last: another program wrote them."""
    filled = [f"CAST({sql.name(name)} IS NOT NULL AS INT)" for name in table.columns if name not in columns]
    rows = table.selectExpr("*", f"{matching.row_hash(table, columns)} AS {_HASH}")
    rows = rows.join(counts.selectExpr(f"content AS {_HASH}", f"copies AS {_COPIES}"), _HASH)
    number = f"row_number() OVER (PARTITION BY {_HASH} ORDER BY {', '.join([*filled, _HASH])})"
    return rows.selectExpr("*", f"{number} <= {_COPIES} AS __dq_is_picked").where("__dq_is_picked").select(*_all(table))


def without(rows: DataFrame, others: list[DataFrame]) -> DataFrame:
    """As `matching.without`, for a few of many rows. Only those that have an equal are shuffled."""
    for other in others:
        alike, rest = matching.split(Table(rows), other, ())
        rows = rest.union(matching.without(Table(alike), [other]))
    return rows


def near(rows: DataFrame) -> str:
    """A condition that these rows meet, by which a table can skip most of its files."""
    ways = {c.name: way for c in rows.schema for kind, way in _AS_NUMBER.items() if isinstance(c.dataType, kind)}
    names = list(ways)[:_MOST_BOUNDS]
    numbers = [ways[name][0].format(sql.name(name)) for name in names]
    ranges = [f"array(min({number}), max({number}), count(*) - count({number}))" for number in numbers]
    found = rows.selectExpr(*(f"{one} AS n{n}" for n, one in enumerate(ranges))).collect()[0] if names else []
    return sql.all_of(
        f"{sql.name(name)} BETWEEN {ways[name][1].format(least)} AND {ways[name][1].format(most)}"
        for name, (least, most, nulls) in zip(names, found)
        if least is not None and not nulls
    )


def not_overwritten(loads: Loads, commit: Written, schema: types.StructType) -> str:
    later = [region for region in written.overwrites_after(loads, commit) if region.fits(schema)]
    return regions.is_not(regions.any_of(later, schema, SqlDialect()))


def with_marks(env: SparkEnvironment, loads: Loads, rows: DataFrame, commits: list[Written]) -> DataFrame:
    """The rows with `MARKS`, which name the last of these commits that merged each one's key, if any did."""
    merges = [one for one in commits if one.key and set(one.key) <= set(rows.columns)]
    merges = [one for one in merges if one.key == merges[-1].key]
    if not merges:
        return rows.selectExpr("*", *(f"CAST(NULL AS STRING) AS {name}" for name in MARKS))
    keys = hashes_of_keys(env, loads).read(one.part for one in merges).selectExpr(f"key_hash AS {_HASH}", "number")
    last = backends.aggregate(keys, [_HASH], ["max(number) AS __dq_number"])
    listed = ", ".join(f"({m.number}L, {m.overwrites}, {sql.text(m.suite)}, {sql.text(m.label)})" for m in merges)
    names = env.spark.sql(f"SELECT * FROM VALUES {listed} AS t(__dq_number, __dq_after, {', '.join(MARKS)})")
    hashed = rows.selectExpr("*", f"{key_hash(rows.schema, merges[-1].key)} AS {_HASH}")
    holds = sql.any_of(
        f"__dq_after = {after} AND {not_overwritten(loads, one, rows.schema)}"
        for after, one in {one.overwrites: one for one in merges}.items()
    )
    marks = (f"IF({holds}, {name}, NULL) AS {name}" for name in MARKS)
    return hashed.join(last.join(names, "__dq_number"), _HASH, "left").selectExpr(*_all(rows), *marks)


def merged_by(env: SparkEnvironment, loads: Loads, rows: DataFrame, merges: list[Written]) -> DataFrame:
    """Those of the rows that one of these merges was the last to write."""
    marked = with_marks(env, loads, rows, written.since(loads, min(one.number for one in merges)))
    tests = (f"{MARKS[0]} = {sql.text(one.suite)} AND {MARKS[1]} = {sql.text(one.label)}" for one in merges)
    return marked.where(sql.any_of(tests)).select(*_all(rows))


def _all(rows: DataFrame) -> list[str]:
    return list(map(sql.name, rows.columns))
