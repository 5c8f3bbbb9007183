import json
import shutil
from datetime import UTC, date, datetime, timedelta

import pyarrow
import pytest
from pyarrow import parquet

from airflow_dq.history import History
from tests import manual
from tests.helpers import ROOT

FIRST = date(2026, 3, 1)
SUITE = """
name: orders
source: {path: orders}
rules:
  - {kind: range, name: positive, column: qty, min: 1, action: drop, halt_above: LIMIT}
"""


def save(folder, bad, rows=100, skipped=()):
    """`bad` has each day's number of rows with qty 0."""
    table = [
        {"id": n * 1000 + row, "day": FIRST + timedelta(n), "qty": int(row >= count)}
        for n, count in enumerate(bad)
        for row in range(rows)
        if n not in skipped
    ]
    parquet.write_to_dataset(pyarrow.Table.from_pylist(table), folder / "orders", ["day"])


@pytest.fixture
def backtest(cli, tmp_path):
    def run(flags="", suite=SUITE, limit="50%"):
        (tmp_path / "orders.yaml").write_text(suite.replace("LIMIT", limit))
        return cli(f"backtest orders.yaml --by day --engine sail {flags}")

    return run


def periods(done):
    assert done.stdout, done.stderr
    return json.loads(done.stdout)["periods"]


def lines(done):
    return [" ".join(line.split()) for line in done.stdout.splitlines()]


def test_it_shows_each_day_and_a_limit_that_holds_and_writes_nothing(backtest, tmp_path):
    save(tmp_path, [0, 3, 11, 0, 27], rows=70, skipped=[3])
    backtest(limit="10%")
    files = {path: path.stat().st_mtime for path in tmp_path.rglob("*") if path.suffix != ".yaml"}
    done = backtest(limit="10%")
    assert lines(done)[2:] == [
        "2026-03-01 pass 70 0",
        "2026-03-02 drop 70 3 positive: drop 3 (4.29%)",
        "2026-03-03 halt 70 - positive: halt 11 (15.71%)",
        "2026-03-05 halt 70 - positive: halt 27 (38.57%)",
        "",
        "positive halts 2 days. The worst is 2026-03-05: 27 of 70 rows (38.57%). "
        "With halt_above: 39%, it would halt none",
        "Not judged, because the table has no rows then: 2026-03-04",
        "Suite orders on 4 days, 2026-03-01 to 2026-03-05: 1 pass, 1 drop, 2 halt. "
        "3 rows would be dropped, and 140 stopped with their day",
    ]
    assert (done.returncode, backtest(limit="39%").returncode) == (1, 0)
    assert {path: path.stat().st_mtime for path in tmp_path.rglob("*") if path.suffix != ".yaml"} == files


def test_against_shows_what_differs_and_fails_only_for_a_new_halt(backtest, tmp_path):
    save(tmp_path, [0, 3, 20, 60])
    (tmp_path / "elsewhere").mkdir()  # as `git show` would save it
    (tmp_path / "elsewhere/old.yaml").write_text(SUITE.replace("LIMIT", "50%"))
    same = backtest("--against elsewhere/old.yaml")
    assert (same.returncode, lines(same)) == (0, ["Suite orders on 4 days, 2026-03-01 to 2026-03-04: no day differs"])
    tighter = backtest("--against elsewhere/old.yaml --json", limit="10%")
    found = [(one["period"], one["verdict"], one["before"]["verdict"]) for one in periods(tighter)]
    assert (tighter.returncode, found) == (1, [("2026-03-03", "halt", "drop")])
    assert [(one["worst_period"], one["worst_share"]) for one in json.loads(tighter.stdout)["halts"]] == [
        ("2026-03-04", 0.6)
    ]
    looser = backtest("--against elsewhere/old.yaml", limit="70%")
    assert looser.returncode == 0
    assert "2026-03-04 drop, was halt 100 60, was - positive: drop 60 (60%), was halt 60 (60%)" in lines(looser)
    assert lines(looser)[-1].endswith("Rows dropped: 83, was 23. Rows stopped with their day: 0, was 100")


def test_the_comment_keeps_names_as_text_and_fits_a_pull_request(backtest, tmp_path):
    save(tmp_path, [9, *[1] * 59], rows=10)
    done = backtest("--markdown --days 60", SUITE.replace("positive", "'@team|<b>*x*'"))
    assert done.stdout.startswith("**Suite orders on 60 days, 2026-03-01 to 2026-04-29: 59 drop, 1 halt.")
    assert "| 2026-03-01 | halt | 10 | - | @&#8203;team\\|\\<b\\>\\*x\\*: halt 9 (90%) |" in done.stdout
    assert (done.stdout.count("\n| 2026"), "20 other days not shown." in done.stdout) == (40, True)


def test_the_first_day_that_is_shown_has_a_baseline(backtest, tmp_path):
    save(tmp_path, [*[1] * 10, 30])
    (day,) = periods(backtest("--days 1 --json"))
    assert day["incidents"] == ["positive: A violation rate of 30% is far above the usual 1%"]


def test_the_limits_that_it_offers_for_other_halts(backtest, tmp_path):
    save(tmp_path, [0, 12, 31])
    suite = """
    name: orders
    source: {path: orders}
    max_dropped: 10%
    rules:
      - {kind: range, name: soft, column: qty, min: 1, action: drop}
      - {kind: range, name: hard, column: qty, min: 1, action: halt, coverage: 80%}
      - {kind: aggregate, name: total, function: sum, column: qty, min: 90, action: halt}
    """
    assert [halt["message"] for halt in json.loads(backtest("--json", suite).stdout)["halts"]] == [
        "hard halts 1 day. The worst is 2026-03-03: 31 of 100 rows (31%). "
        "With action: warn and halt_above: 31%, it would halt none",
        "total halts 2 days. The worst is 2026-03-03: The sum of qty must be at least 90: the sum is 69. "
        "All days lie between 69 and 100",
        "max_dropped halts 2 days. The worst is 2026-03-03: 31 of 100 rows (31%) dropped. "
        "With max_dropped: 31%, it would halt none",
    ]


def test_a_day_is_judged_at_its_end_and_today_is_left_out(backtest, tmp_path):
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    times = [today - timedelta(hours=hours) for hours in (47, 25, 23, 20, 0)]
    parquet.write_table(pyarrow.table({"day": [*times, None]}), tmp_path / "orders.parquet")
    suite = """
    name: orders
    source: {path: orders.parquet}
    rules: [{kind: not_in_future, column: day, action: halt}, {kind: freshness, column: day, max_age: 6h, action: warn}]
    """
    done = backtest("--json", suite)
    assert [(day["rows"], day["verdict"]) for day in periods(done)] == [(2, "pass"), (2, "warn")]
    assert "1 row left out, without a date in day" in done.stderr


def test_a_suite_for_one_days_folder_with_a_reference_of_that_day(backtest, tmp_path):
    save(tmp_path, [0, 0, 5, 0])
    for day in (1, 3, 4):
        parquet.write_table(pyarrow.table({"qty": [100]}), tmp_path / f"totals_2026-03-0{day}.parquet")
    suite = """
    name: orders
    source: {path: "orders/day={{ day }}"}
    references: {totals: {path: "totals_{{ day }}.parquet"}}
    rules:
      - {kind: reconciles, function: sum, column: qty, reference: totals, action: warn}
      - {kind: schema, columns: {id: integer, qty: integer}, extras: fail, action: halt}
    """
    assert "Name the whole table with --source" in backtest("", suite).stderr
    done = backtest("--source orders --json", suite)
    assert ([day["verdict"] for day in periods(done)], done.returncode) == (["pass", "error", "warn", "pass"], 2)
    assert "totals_2026-03-02.parquet does not exist" in periods(done)[1]["escalation"]


def test_variables_for_the_parts_of_a_date(backtest, tmp_path):
    rows = {"year": [2026] * 3, "month": [2, 3, 3], "dom": [28, 1, 1], "stated": [28, 1, 28]}
    parquet.write_table(pyarrow.table(rows), tmp_path / "orders.parquet")
    suite = """
    name: orders
    source: {path: orders.parquet, where: "year = {{ year }} AND month = {{ month }} AND dom = {{ day }}"}
    computed: {day: "make_date(year, month, dom)"}
    rules: [{kind: expression, name: today, sql: "stated = {{ day }}", action: drop}]
    """
    assert [day["rows_dropped"] for day in periods(backtest("--json", suite))] == [0, 1]
    ranged = suite.replace(
        "year = {{ year }} AND month = {{ month }} AND dom = {{ day }}", "dom IN ({{ ts1 }}, {{ ts2 }})"
    )
    assert "it is not clear what 'ts2' is on each" in backtest("", ranged.replace("{{ day }}", "{{ ts2 }}")).stderr


def test_the_earlier_days_stand_for_the_gates_own_target(backtest, tmp_path):
    days = [FIRST + timedelta(n) for n in (0, 0, 1, 1, 2)]
    parquet.write_table(pyarrow.table({"day": days, "id": [1, 2, 2, 3, 1]}), tmp_path / "orders.parquet")
    suite = """
    name: orders
    source: {path: orders.parquet}
    rules: [{kind: not_exists_in, column: id, reference: target, action: drop}]
    """
    assert [day["rows_dropped"] for day in periods(backtest("--json", suite))] == [0, 1, 1]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("column: qty", "column: qtty", "the source has no column 'qtty'"),
        (
            "kind: range, name: positive, column: qty, min: 1",
            "kind: expression, name: a, sql: 1 / (id - id) > 0",
            "failed",
        ),
        ("rules:", "private: [day]\nrules:", "day is private"),
    ],
)
def test_a_suite_that_cannot_run_passes_no_day(backtest, tmp_path, old, new, cause):
    save(tmp_path, [0] * 5)
    done = backtest("--json", SUITE.replace(old, new))
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


def check(cli, day):
    done = cli(f"check orders.yaml --source orders/day={day} --at {day} --history h.db --engine sail --json")
    return {rule["name"]: (rule["baseline"], rule["incident"]) for rule in json.loads(done.stdout)["rules"]}


def test_after_a_backfill_a_rule_has_its_baseline_on_the_first_day(cli, tmp_path):
    save(tmp_path, [*[2] * 9, 30])
    (tmp_path / "orders.yaml").write_text(SUITE.replace("LIMIT", "50%"))
    for _ in range(2):
        done = cli("backfill orders.yaml --by day --engine sail --history h.db")
        assert done.stdout == "orders on orders: 10 days backfilled, 2026-03-01 to 2026-03-10\n"
    assert json.loads(cli("history --history h.db --json").stdout) == []  # no gate has judged those days
    assert check(cli, "2026-03-10") == {"positive": (0.02, True)}


def test_a_backfill_gives_a_new_or_changed_rule_the_days_that_were_checked_without_it(cli, tmp_path):
    save(tmp_path, [*[2] * 7, 30])
    old = SUITE.replace("LIMIT", "50%")
    (tmp_path / "orders.yaml").write_text(old.replace("min: 1", "min: 0"))
    for day in range(7):
        check(cli, FIRST + timedelta(day))
    before = History(tmp_path / "h.db")._store.entries(last=7, reports=True)
    (tmp_path / "orders.yaml").write_text(
        f"{old}  - {{kind: in_set, name: one, column: qty, values: [1], action: warn}}"
    )
    assert "8 days backfilled" in cli("backfill orders.yaml --by day --engine sail --history h.db").stdout
    assert check(cli, "2026-03-08") == {"positive": (0.02, True), "one": (0.02, True)}
    assert History(tmp_path / "h.db")._store.entries(last=9, reports=True)[:7] == before
    (tmp_path / "orders.yaml").write_text(old.replace("min: 1", "min: 0"))
    assert check(cli, "2026-03-08") == {"positive": (0, False)}


def test_an_old_suite_keeps_its_own_way_to_read_the_table_and_its_own_references(backtest, tmp_path):
    (tmp_path / "in.csv").write_text("day,shop\n2026-03-01,a\n2026-03-01,NA\n2026-03-02,b\n")
    (tmp_path / "shops.csv").write_text("shop\na\nb\n")
    suite = """
    name: orders
    source: {path: in.csv, incremental: day, options: {nullValue: NA}}
    references: {shops: {path: shops.csv}}
    rules: [{kind: exists_in, name: known, column: shop, reference: shops, action: drop}]
    """
    (tmp_path / "main").mkdir()
    (tmp_path / "main/old.yaml").write_text(suite.replace("nullValue: NA", ""))

    def dropped():
        found = periods(backtest("--against main/old.yaml --json", suite))
        return {day["period"]: (day["before"]["rows_dropped"], day["rows_dropped"]) for day in found}

    assert dropped() == {"2026-03-01": (1, 0)}
    (tmp_path / "main/shops.csv").write_text("shop\na\n")
    assert dropped() == {"2026-03-01": (1, 0), "2026-03-02": (1, 0)}


def test_the_cause_of_a_days_error_shows_no_private_value(backtest, tmp_path):
    (tmp_path / "in.csv").write_text("day,card\n2026-03-01,x4111\n2026-03-02,1\n")
    suite = """
    name: orders
    source: {path: in.csv}
    private: [card]
    rules: [{kind: expression, name: e, sql: "CAST(concat(card, '') AS INT) > 0", action: warn}]
    """
    done = backtest("--json", suite)
    assert [day["verdict"] for day in periods(done)] == ["error", "pass"]
    assert "4111" not in done.stdout + done.stderr


def test_what_a_backfill_observed_goes_when_its_column_becomes_private(cli, tmp_path):
    table = {"day": [FIRST], "pay": [7654321]}
    parquet.write_table(pyarrow.table(table), tmp_path / "pay.parquet")
    rule = "{kind: aggregate, function: max, column: pay, min: 0, action: warn}"
    for line, keys in (("backfill s.yaml --by day", ""), ("check s.yaml", "private: [pay], ")):
        (tmp_path / "s.yaml").write_text(f"{{name: s, source: {{path: pay.parquet}}, {keys}rules: [{rule}]}}")
        assert cli(f"{line} --engine sail --history h.db").returncode == 0
        assert (b"7654321" in (tmp_path / "h.db").read_bytes()) == (not keys)


def test_the_manuals_example(cli, tmp_path):
    manual.save_files("backtests.md", tmp_path)
    shutil.copy(ROOT / "example_dags/data/flights.csv.gz", tmp_path)
    first, _, filling = manual.blocks("backtests.md", "sh")
    done, (shown,) = cli(first), manual.blocks("backtests.md", "text")
    assert {" ".join(line.split()) for line in shown.splitlines()} - set(lines(done)) == {"..."}
    assert "59 days backfilled" in cli(filling).stdout


@pytest.mark.parametrize("incremental", ["", ", incremental: id"])
def test_the_suites_own_target_is_not_repaired_again_and_gives_no_baseline_for_what_it_lacks(
    cli, tmp_path, incremental
):
    save(tmp_path, [5] * 8)
    (tmp_path / "orders.yaml").write_text(
        f"""
        name: orders
        source: {{path: orders{incremental}}}
        repairs: {{qty: qty * 10}}
        rules:
          - {{kind: range, name: positive, column: qty, min: 1, action: drop}}
          - {{kind: range, name: small, column: qty, max: 10, action: warn}}
        """
    )
    assert cli("check orders.yaml --target silver --discard --mode append --engine sail").returncode == 0
    done = cli("backtest orders.yaml --by day --source silver --engine sail --json")
    assert {(day["verdict"], day["rows"]) for day in periods(done)} == {("pass", 95)}
    assert "this suite's own target" in done.stderr
    cli("backfill orders.yaml --by day --source silver --engine sail --history h.db")
    assert check(cli, "2026-03-08") == {"positive": (None, False), "small": (0, False)}
    cli("backfill orders.yaml --by day --engine sail --history h.db")
    done = cli("check orders.yaml --source orders/day=2026-03-07 --at 2026-03-09 --history h.db --engine sail --json")
    assert json.loads(done.stdout)["repairs"][0]["baseline"] == 0.95


def test_a_backfill_does_without_the_rules_that_only_a_dag_can_run_and_a_backtest_does_not(cli, backtest, tmp_path):
    save(tmp_path, [1])
    more = """
  - {kind: exists_in, name: known, column: id, reference: ids, action: warn}
  - {kind: range, name: capped, column: qty, max: "{{ cap }}", action: warn}"""
    done = backtest("", SUITE + more)
    assert (done.returncode, "the reference 'ids' was not given" in done.stderr) == (2, True)
    done = cli("backfill orders.yaml --by day --engine sail --history h.db")
    assert (done.returncode, done.stderr.endswith("got no baseline: known, capped\n")) == (0, True)
