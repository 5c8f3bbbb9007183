"""The tables and rules that every contender is given."""

import subprocess
import sys
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession
from ruamel.yaml import YAML

from airflow_dq import Suite, check
from airflow_dq.history import History

HERE = Path(__file__).parent
DATA = HERE.parent / ".bench"
ROW_RULES = YAML(typ="safe").load(HERE / "rows.yaml")["rules"]
KEY_RULES = [
    {"kind": "unique", "columns": ["l_orderkey", "l_linenumber"]},
    {"kind": "exists_in", "column": "l_orderkey", "reference": "orders", "reference_columns": ["o_orderkey"]},
]
WIDE_RULES = [
    {"kind": "range", "name": f"{column}_{least}", "column": column, "min": least, "max": 10**9}
    for column in ("l_partkey", "l_suppkey", "l_orderkey")
    for least in range(1, 101)
]
WATCH = Suite.model_validate({"name": "bench", "watch": "all"})
_MANY_COLUMNS = 500


@dataclass(frozen=True)
class Workload:
    table: DataFrame
    orders: DataFrame
    rules: list[dict]
    writes: bool = False
    history: History | None = None  # with one, every column is watched

    @property
    def row_rules(self) -> list[dict]:
        return [rule for rule in self.rules if rule not in KEY_RULES]


def tables(scale: int) -> Path:
    folder = DATA / f"scale{scale}"
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, HERE / "make_data.py", folder, str(scale)], check=True)
        (folder / "ready").touch()
    return folder


def _derived(spark: SparkSession, name: str, make) -> DataFrame:
    folder = DATA / name
    if not (folder / "_SUCCESS").exists():
        make().write.parquet(str(folder), mode="overwrite")
    return spark.read.parquet(str(folder))


def _many(spark: SparkSession) -> tuple[DataFrame, list[dict]]:
    """A million rows of 500 columns, in which one value in 100,000 is NULL and one is negative."""
    value = (
        "CASE pmod(hash(id, {n}), 100000) WHEN 0 THEN NULL WHEN 1 THEN -1 ELSE pmod(hash({n}, id), 1000) END AS c{n}"
    )
    columns = [value.format(n=n) for n in range(_MANY_COLUMNS)]
    table = _derived(spark, "many", lambda: spark.range(0, 10**6, 1, 8).selectExpr(*columns))
    kinds = [{"kind": "not_null"}, {"kind": "range", "min": 0, "max": 1000}]
    return table, [{**kind, "column": column} for column in table.columns for kind in kinds]


def _history(table: DataFrame) -> History:
    """A month of checks on parts of the table, so that the time includes judging a profile against its past."""
    (DATA / "history.db").unlink(missing_ok=True)
    history, some = History(DATA / "history.db"), table.where("l_orderkey % 50 = 1").cache()
    for days in range(30, 0, -1):
        part = some.where(f"pmod(hash(l_orderkey, l_linenumber), 30) = {days - 1}")
        check(part, WATCH, history=history, now=datetime.now(UTC) - timedelta(days))
    some.unpersist()
    return history


def load(spark: SparkSession, name: str, scale: int) -> Workload:
    folder = tables(scale)
    dirty, orders = (spark.read.parquet(str(folder / table)) for table in ("dirty", "orders.parquet"))

    def half(column: str, value: str) -> DataFrame:
        changed = f"IF(l_suppkey % 2 = 0, {value}, {column}) AS {column}"
        return dirty.selectExpr(*(changed if other == column else other for other in dirty.columns))

    if name == "simple":
        rules = [rule for rule in ROW_RULES if rule["kind"] in ("not_null", "range")]
        return Workload(spark.read.parquet(str(folder / "clean")), orders, rules)
    if name == "many":
        table, rules = _many(spark)
        return Workload(table, orders, rules)
    if name == "watch":
        return Workload(dirty, orders, [], history=_history(dirty))
    if name == "half-bad":
        return Workload(half("l_quantity", "-l_quantity"), orders, ROW_RULES, writes=True)
    if name == "no-hot-key":
        return Workload(dirty, orders, ROW_RULES + KEY_RULES, writes=True)
    if name == "hot-key":
        table = half("l_orderkey", "1").selectExpr("*", "IF(l_orderkey = 1, 1, l_linenumber) AS line")
        table = table.drop("l_linenumber").withColumnRenamed("line", "l_linenumber")
        return Workload(table, orders, ROW_RULES + KEY_RULES, writes=True)
    rules = {"rows": ROW_RULES, "split": ROW_RULES, "keys": ROW_RULES + KEY_RULES, "wide": WIDE_RULES}[name]
    return Workload(dirty, orders, rules, writes=name == "split")
