"""No shortcut changes a count, and neither does a column's name.

Each case is one random suite on one random table. It runs with every shortcut on awkward names, and again with
none on harmless names. In every other case, the first run stages its rows as for a publish.
DQ_CASES sets how many cases run, and DQ_SEED the first.
"""

import os
import random
from contextlib import ExitStack
from dataclasses import replace

import pytest

from airflow_dq import SuiteError
from benchmarks import shortcuts
from tests.engine import random_suites
from tests.helpers import check_job, run_check, session_settings
from tests.jvm import INTERPRETED

HARMLESS = {role: f"column_{role}" for role in random_suites.TYPES}
AWKWARD = ["id", "n", "end", "case", "order"]
KEYWORDS = ["user", "group", "partition", "window", "over", "desc", "when", "limit", "date", "day", "left", "rows"]
OUR_HELPERS = [
    "packed",
    "_dq_partition",
    "m0",
    "n0",
    "number",
    "sample",
    "total",
    "which",
    "position",
    "raised",
    "tags",
]
OUR_HELPERS += ["hash", "bits", "ours", "ours0", "theirs", "text0", "whole0", "spelling0", "probe", "c0", "t0", "value"]
OUR_HELPERS += ["text", "fix0", "unreadable", "col", "pos"]
FIRST, CASES = int(os.environ.get("DQ_SEED", "0")), int(os.environ.get("DQ_CASES", "0"))


def counts(spark, folder, seed, names, is_staged=False):
    rng = random.Random(seed)
    format = rng.choice(["parquet", "parquet", "parquet", "csv", "csv", "json"])
    rows, partitions = random_suites.rows(rng, format == "csv"), rng.choice(["", "p", "p", "qp"])
    source = {"path": random_suites.save(rows, folder / "in", format, partitions, names)}
    if rng.random() < (0.8 if partitions else 0.3):
        source["where"] = random_suites.named(random_suites.where(rng), names)
    rules = random_suites.named(random_suites.rules(rng), names)
    references = {}
    if any("reference" in rule for rule in rules):
        references["known"] = random_suites.save(random_suites.rows(rng, False), folder / "known", "parquet", "", names)
    print(format, source, *rules, sep="\n")
    try:
        job = check_job(
            source, *rules, references=references, max_records=rng.choice([0, 0, 2]), with_fingerprints=is_staged
        )
        report = run_check(spark, replace(job, work_dir=str(folder))).report
    except SuiteError as error:
        # These are the only refusals that such rows have earned.
        causes = [cause for cause in ("it cannot read", "another format", "cannot be read as") if cause in str(error)]
        assert causes and format == "csv", error
        return causes
    by_rule = [(rule.evaluated, rule.violations, rule.outcome, len(rule.records)) for rule in report.rules]
    return report.rows, report.rows_dropped, by_rule


def assert_same_counts(spark, folder, seed):
    rng = random.Random(f"names {seed}")
    awkward = [*AWKWARD, *rng.sample(KEYWORDS, 2), *rng.sample(OUR_HELPERS, 2)]
    rng.shuffle(awkward)
    with ExitStack() as patches:
        for switch in shortcuts.AT_ANY_SIZE:
            patches.enter_context(switch)
        quick = counts(
            spark, folder / "quick", seed, dict(zip(HARMLESS, awkward, strict=True)), is_staged=seed % 2 == 1
        )
    with shortcuts.without(*shortcuts.SWITCHES):
        assert quick == counts(spark, folder / "plain", seed, HARMLESS)


@pytest.mark.parametrize("seed", range(FIRST, FIRST + (CASES or 6)))
def test_on_apache_spark(apache, tmp_path, seed):
    with session_settings(apache, INTERPRETED | {"spark.sql.shuffle.partitions": "1"} if seed % 10 else {}):
        assert_same_counts(apache, tmp_path, seed)


@pytest.mark.parametrize("seed", range(FIRST, FIRST + (CASES or 30)))
def test_on_sail(sail, tmp_path, seed):
    assert_same_counts(sail, tmp_path, seed)
