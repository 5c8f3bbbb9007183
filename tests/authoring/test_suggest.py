import csv
import gzip
import itertools
import os
import random
from datetime import datetime, timedelta

import pyarrow.parquet as pq
import pytest

from airflow_dq import Suite
from airflow_dq._authoring import lint, suggesting
from airflow_dq._authoring.draft import Draft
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
    assert suite.private == ["email", "card"]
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


@pytest.mark.parametrize("seed", [1, "by month"])
def test_rules_from_one_half_of_the_flights_pass_on_the_other(sail, tmp_path, seed):
    with gzip.open(ROOT / "example_dags/data/flights.csv.gz", "rt") as file:
        header, *flights = file.readlines()
    random.Random(seed).shuffle(flights)
    months = [[flight for flight in flights if flight.split(",")[1] == month] for month in "12"]
    for name, half in zip(
        ["one.csv", "other.csv"], [flights[::2], flights[1::2]] if seed == 1 else months, strict=True
    ):
        assert len(half) > 20_000
        (tmp_path / name).write_text("".join([header, *half]))
    manual.shell("airflow-dq suggest one.csv --engine sail > suite.yaml; airflow-dq lint suite.yaml", tmp_path)
    suite = Suite.load(tmp_path / "suite.yaml")
    assert suite.source.options == {}
    assert {"in_set_origin", "range_dep_delay", "not_in_set_dep_time", "matches_dest"} <= {r.name for r in suite.rules}
    assert [rule.message for rule in checked(sail, suite, tmp_path / "other.csv").rules if not rule.passed] == []


def test_a_draft_names_the_option_for_decimal_commas(sail, tmp_path):
    (tmp_path / "a.csv").write_text("id;price\n1;2,5\n2;3\n")
    for options, is_named in [({}, True), ({"decimal": ","}, False)]:
        location = ResolvedLocation("path", str(tmp_path / "a.csv"), options=options)
        assert ("--option decimal=," in suggesting.suggest(SparkEnvironment(sail), location, "a").text()) == is_named


@pytest.mark.parametrize("rows", [0, 3])
def test_a_few_rows_are_no_evidence(sail, tmp_path, rows):
    draft = suggesting.suggest(SparkEnvironment(sail), ResolvedLocation("query", f"{ORDERS} LIMIT {rows}"), "orders")
    assert [rule.kind for rule in saved(draft, tmp_path).rules] == ["schema"]


def month_of_sales(folder, seed, month):
    """The same shop, a month apart. What its columns hold changes as it would by itself."""
    chance, start, rows = random.Random(f"{seed} {month}"), datetime(2025, month, 1), []
    count = chance.randrange(300, 400) * (month - 3)
    for n, second in enumerate(sorted(chance.randrange(28 * 86400) for _ in range(count))):
        at = start + timedelta(seconds=second)
        age = (at - datetime(2025, 5, 1)).days
        row = {
            "at": at.isoformat(),
            "customer_id": chance.randrange(10**6),
            "invoice": f"A-{month:02}-{n + 100 + 800 * (month - 5)}",
            "written": f"{at:%B} {at.day}, {at.year}",
            "label": f"{at:%B}".upper() + chance.choice(["_A", "_B"]),
            "build": f"{month}.{chance.randrange(3)}",
            "offer": ["tulip", "picnic", "beach", "kite", "grill"][age // 15],
            "visits_so_far": 50 + age**2,
            "stock": 400 - 10 * age,
            "returns": int(chance.random() < 0.03) + int(month > 5 and n == 0) * 2,
            "region": chance.choice(["NA", "EMEA", "APAC"]),
            "score": "NA" if chance.random() < 0.02 else chance.randrange(7),
        }
        rows.append(row)
    if seed % 2:
        chance.shuffle(rows)
    with open(folder / f"{month}.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, list(row))
        writer.writeheader()
        writer.writerows(rows)
    return folder / f"{month}.csv"


@pytest.mark.parametrize("seed", range(2 + int(os.environ.get("DQ_EXTRA_SEEDS", 0))))
def test_rules_from_may_hold_in_june(sail, tmp_path, seed):
    may, june = (month_of_sales(tmp_path, seed, month) for month in (5, 6))
    suite = saved(suggesting.suggest(SparkEnvironment(sail), ResolvedLocation("path", str(may)), "sales"), tmp_path)
    assert {"in_set_region", "range_score", "not_in_set_score", "matches_invoice"} <= {r.name for r in suite.rules}
    assert [rule.message for rule in checked(sail, suite, june).rules if not rule.passed] == []
    assert suite.key == []


@pytest.mark.parametrize("engine", ["spark", "sail"])
def test_a_draft_takes_any_text_and_publishes_it_as_it_is(cli, tmp_path, engine):
    texts = ["NA", "{{campaign.name}}", "{{ day }}", "{% raw %}", "it's", 'a "b"', "C:\\", "${x}", " no ", "=", "a\nb"]
    names = ["id", "{{ what }}", "it's `a.b` (%)", "id_2"]
    rows = [[str(n), texts[n % len(texts)], "NA" if n % 50 == 0 else f"{n % 7}.50", ""] for n in range(220)]
    with open(tmp_path / "odd.csv", "w", newline="") as file:
        csv.writer(file).writerows([[*names[:-1], "id"], *rows])
    drafted = cli(f"suggest odd.csv --engine {engine}")
    (tmp_path / "suite.yaml").write_text(drafted.stdout.replace("watch: all\n", ""))
    assert [f"kind: {kind}," in drafted.stdout for kind in ("in_set", "range")] == [True, True], drafted.stderr
    done = cli(f"check suite.yaml --target out --engine {engine}")
    assert (done.returncode, "WARN" in done.stdout.upper()) == (0, False), done.stdout + done.stderr
    published = [row for file in (tmp_path / "out").rglob("*.parquet") for row in pq.read_table(file).to_pylist()]
    assert sorted([row[name] or "" for name in names] for row in published) == sorted(rows)


def test_any_punctuation_comes_back_from_a_draft(tmp_path):
    signs = "?:-#&*!|>%@`,[]{ '\"a"
    values = ["".join(three) for three in itertools.product(signs, ["", *signs], ["", "?", ":", "a", " "])]
    values = sorted({value for value in values if "{{" not in value})
    draft = Draft({"name": "a"})
    draft.add({"kind": "in_set", "column": "a", "values": values, "action": "warn"})
    assert saved(draft, tmp_path).rules[0].values == values
