"""Times each shortcut against the plain way, in turn in one session. The tests use the same switches."""

import argparse
import logging
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

from pyspark.sql import SparkSession

from airflow_dq import Suite
from airflow_dq._core import chains
from airflow_dq._engine.backends import dialects
from airflow_dq._engine.backends import spark as backend
from airflow_dq._engine.bind import numbers, profiles, text_typing, text_values
from airflow_dq._engine.keys import suspects
from airflow_dq._engine.scan import counting, planner, row_rules
from airflow_dq._job.checking import check
from airflow_dq._launch import settings
from airflow_dq._launch.sessions import session
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read import csv_spellings, csv_validation, json_validation, selection
from airflow_dq._suite import compiler
from benchmarks import overheads, workloads


def _unguarded(**fields: object) -> counting.Scan:
    return counting.Scan(**fields | {"guard": "TRUE"})


def _every(kinds: object) -> object:
    """As for a column of which nothing is known."""
    unknown = profiles.Profile(1, 1, 0, 1, 99, 99, 1, 0, 0, {}, {})
    return lambda _, *more: kinds([unknown], *more)


# For each shortcut, the patches that turn it off.
SWITCHES = {
    "partitions": [(selection, "files", lambda env, listing, *_, **__: listing)],
    "guard": [(row_rules, "Scan", _unguarded)],
    "merged ranges": [(planner, "merged", list)],
    "pushed filter": [(planner, "prefilter", lambda *_: None)],
    "decimal bounds": [(dialects.TunedDialect, "decimal", dialects.Dialect.decimal)],
    "flat patterns": [(dialects.java_patterns, "flattened", str)],
    "flat chains": [(chains, "balance", lambda top: None)],
    "unfused code": [(backend, "MAX_FUSED_LENGTH", 10**9)],
    "suspect keys": [(suspects, "narrowed", lambda bound, names: bound)],
    "CSV screening": [(csv_validation, "RECORDS_HERE", 10**12)],
    "JSON screening": [(json_validation, "RECORDS_HERE", 10**12)],
    "noted spellings": [(csv_spellings, "_MAX_VALUES", 0)],
    "plain spellings": [
        (csv_spellings, "_MAX_VALUES", 0),
        (text_values, "plain_reading", lambda *_: None),
        (profiles, "_spelling", lambda *_: "0"),
        (numbers, "is_short", lambda number: False),
        (text_values, "number_types", _every(text_values.number_types)),
        (text_values, "time_types", _every(text_values.time_types)),
    ],
}
# These make a small table take the shortcuts of a large one.
AT_ANY_SIZE = [
    patch.object(planner, "LARGE_BYTES", 0),
    patch.object(chains, "_MAX_LINKS", 2),
    patch.object(backend, "MAX_FUSED_LENGTH", 200),
    patch.object(suspects, "HOT_COPIES", 10),
    patch.object(text_typing, "_FEW_MENTIONS", 3),
    patch.object(csv_validation, "RECORDS_HERE", 0),
    patch.object(json_validation, "RECORDS_HERE", 1),
]
_CHECK = """
from airflow_dq._cli.commands import app
from airflow_dq._launch import settings
settings.SMALL_BYTES = {}
app(["check", "small.yaml", "--source", "orders.csv"])
"""


@contextmanager
def without(*names: str) -> Iterator[None]:
    with ExitStack() as patches:
        for name in names:
            for switch in SWITCHES[name]:
                patches.enter_context(patch.object(*switch))
        yield


def _workloads(spark: SparkSession) -> dict[str, tuple[dict, list[dict], list[str]]]:
    """For each, its source, its rules, and the shortcuts that are timed on it."""
    folder = workloads.tables(1)
    dirty, rules = spark.read.parquet(str(folder / "dirty")), workloads.ROW_RULES

    def as_text(format: str, rows: int, days: int = 1) -> str:
        place = workloads.DATA / f"{rows}_rows_of_{days}_days_as_{format}"
        if not (place / "_SUCCESS").exists():
            some = dirty.limit(rows).selectExpr("*", f"l_orderkey % {days} AS day").coalesce(1)
            some.write.partitionBy("day").save(str(place), format, "overwrite", header=True)
        return str(place)

    simple = [rule for rule in rules if rule["kind"] in ("not_null", "range")]
    unique = workloads.KEY_RULES[:1]
    repeated = [{"kind": "matches", "column": "l_comment", "pattern": r"(\w|\s|[-.,;:!?])*"}]
    return {
        "rows": ({"path": folder / "dirty"}, rules, ["decimal bounds"]),
        "simple": ({"path": folder / "clean"}, simple, ["pushed filter"]),
        "wide": ({"path": folder / "dirty"}, workloads.WIDE_RULES, ["merged ranges"]),
        "mixed": ({"path": folder / "dirty"}, workloads.WIDE_RULES + rules, ["guard", "unfused code"]),
        "unique": ({"path": folder / "dirty"}, unique, ["suspect keys"]),
        "pattern": ({"path": folder / "dirty", "where": "l_orderkey < 10e5"}, repeated, ["flat patterns"]),
        "csv": ({"path": as_text("csv", 900_000)}, rules, ["CSV screening", "noted spellings"]),
        "small": ({"path": as_text("csv", 90_000)}, rules, ["plain spellings"]),
        "json": ({"path": as_text("json", 240_000)}, rules, ["JSON screening"]),
        "where": ({"path": as_text("csv", 300_000, 30), "where": "day = 7"}, rules, ["partitions"]),
    }


def race(spark: SparkSession, name: str, source: dict, rules: list[dict], switches: list[str], rounds: int) -> None:
    suite = Suite.model_validate({"name": name, "defaults": {"action": "warn"}, "rules": rules})
    arguments = {"references": {}, "variables": {}, "now": None, "with_fingerprints": False}
    job = compiler.check_job(suite, source=source, folder=workloads.HERE, **arguments)
    totals, counts = dict.fromkeys(["", *switches], 0.0), set()
    for number in range(rounds + 1):  # the first warms up
        for switch in totals:
            started = time.perf_counter()
            with without(*filter(None, [switch])):
                counts.add(tuple(rule.violations for rule in check(SparkEnvironment(spark), job).rules.values()))
            totals[switch] += (time.perf_counter() - started) * bool(number)
    if len(counts) > 1:
        raise SystemExit(f"{name}: a shortcut changes the counts: {counts}")
    for switch in switches:
        _show(name, switch, totals[""], totals[switch])


def race_starts(rounds: int) -> None:
    """The settings for a small file take effect as the JVM starts, so each check is a process."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "dags")
        overheads.write_files(folder)
        totals = {"with": 0.0, "without": 0.0}
        for way in [*totals] * rounds:
            limit = settings.SMALL_BYTES if way == "with" else 0
            started = time.perf_counter()
            subprocess.run([sys.executable, "-c", _CHECK.format(limit)], cwd=folder, check=True, capture_output=True)
            totals[way] += time.perf_counter() - started
    _show("start", "small files", totals["with"], totals["without"])


def _show(workload: str, shortcut: str, quick: float, plain: float) -> None:
    print(f"{workload:<9}{shortcut:<17}{quick:6.1f} s with {plain:6.1f} s without {1 - quick / plain:5.0%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of workloads, or start. Default: all")
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    logging.disable(logging.ERROR)
    if "start" in given.names or not given.names:
        race_starts(given.rounds)
    conf = {"spark.master": "local[2]", "spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"}
    with session("spark", conf | {"spark.ui.showConsoleProgress": "false"}) as spark:
        for name, work in _workloads(spark).items():
            if name in given.names or not given.names:
                race(spark, name, *work, given.rounds)


if __name__ == "__main__":
    main()
