import gzip
import random

import pytest

from airflow_dq import Suite
from airflow_dq._authoring import lint, suggesting
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._suite import compiler
from tests import manual
from tests.helpers import ROOT, run_check

ORDERS = """SELECT id AS order_id, concat('SKU-', lpad(CAST(id % 300 AS STRING), 4, '0')) AS sku,
    IF(id = 7, 'pendng', element_at(array('paid', 'pending', 'it\\'s: #1'), CAST(id % 3 + 1 AS INT))) AS status,
    IF(id % 100 = 0, NULL, concat('u', id, '@example.org')) AS email, IF(id % 2 = 0, 'a note', NULL) AS note,
    IF(id = 9, -5, id % 80 + 1) / 2 AS amount, 2026 AS vintage, 'eu' AS region, named_struct('lat', id % 50) AS geo,
    date_add(DATE '2020-01-01', CAST(id % 30 AS INT)) AS placed, DATE '2020-05-01' AS due, map(1, 2) AS `odd name`,
    IF(id % 2 = 0, '4111111111111111', '5555555555554444') AS card
    FROM range(2000)"""


def saved(draft, folder):
    (folder / "suite.yaml").write_text(draft.text())
    assert lint.problems_of(folder / "suite.yaml") == []
    return Suite.load(folder / "suite.yaml")


def checked(spark, suite, source=None):
    assert suite.watch.columns == suite.watch.exclude == []
    rules = suite.model_copy(update={"watch": None})  # which would need a history
    job = compiler.check_job(rules, source=source, references={}, variables={}, now=None, folder=ROOT)
    return run_check(spark, job).report


def test_what_a_careful_engineer_would_propose(spark, tmp_path):
    draft = suggesting.suggest(SparkEnvironment(spark), ResolvedLocation("query", ORDERS), "orders")
    suite = saved(draft, tmp_path)
    rules = {rule.name: rule for rule in suite.rules}
    assert [name for name in rules if not name.startswith("not_null")] == [
        *("schema", "unique_order_id", "range_order_id", "matches_sku", "in_set_status", "has_format_email"),
        *(
            "not_blank_note",
            "range_amount",
            "range_vintage",
            "not_blank_region",
            "range_geo.lat",
            "not_in_future_placed",
            "has_format_card",
        ),
    ]
    assert (suite.key, suite.defaults.action, "not_null_note" in rules) == (["order_id"], "warn", False)
    assert (rules["range_order_id"].max, rules["range_vintage"].max, rules["range_geo.lat"].max) == (None, None, 90)
    assert (rules["range_amount"].min, rules["range_amount"].max) == (0, 100)
    assert rules["in_set_status"].values == ["it's: #1", "paid", "pending"]
    assert rules["matches_sku"].pattern == "[A-Z]{3}[-][0-9]{4}"
    assert {name for name, rule in rules.items() if getattr(rule, "coverage", None)} == {
        *("in_set_status", "not_null_email", "range_amount")
    }
    assert "# 20 of 2,000 rows (1%) do not pass\n  - {kind: not_null, column: email" in draft.text()
    assert checked(spark, suite).verdict == "pass"


@pytest.mark.parametrize("seed", [1, 2])
def test_rules_from_one_half_of_the_flights_pass_on_the_other(sail, tmp_path, seed):
    with gzip.open(ROOT / "example_dags/data/flights.csv.gz", "rt") as file:
        header, *flights = file.readlines()
    random.Random(seed).shuffle(flights)
    for name, half in [("one.csv", flights[::2]), ("other.csv", flights[1::2])]:
        (tmp_path / name).write_text("".join([header, *half]))
    manual.shell("airflow-dq suggest one.csv --engine sail > suite.yaml; airflow-dq lint suite.yaml", tmp_path)
    suite = Suite.load(tmp_path / "suite.yaml")
    assert suite.source.options == {"nullValue": "NA"}
    assert {"in_set_origin", "range_dep_delay", "not_null_dep_time", "matches_dest"} <= {r.name for r in suite.rules}
    assert [rule.message for rule in checked(sail, suite, tmp_path / "other.csv").rules if not rule.passed] == []


@pytest.mark.parametrize("rows", [0, 3])
def test_a_few_rows_are_no_evidence(sail, tmp_path, rows):
    draft = suggesting.suggest(SparkEnvironment(sail), ResolvedLocation("query", f"{ORDERS} LIMIT {rows}"), "orders")
    assert [rule.kind for rule in saved(draft, tmp_path).rules] == ["schema"]
