"""Watch as users meet it: through checks, the commands and a DAG."""

import json
import shutil

import pyarrow
import pytest
from pyarrow import parquet

from airflow_dq import Halted, SuiteError, check, split
from airflow_dq._ui import measures
from airflow_dq.history import History
from tests import manual
from tests.helpers import suite
from tests.watch.orders import at, changed, changed_where, frame, orders, without

WATCH = suite(watch="all")
HALTING = suite(watch={"on_incident": "halt"})


def in_cents(day):
    return changed(orders(day), "amount", lambda v: v * 100)


def command(line, folder):
    return manual.shell(f"airflow-dq {line} --history history.db", folder)


@pytest.fixture(scope="module")
def learnt(sail, tmp_path_factory):
    file = tmp_path_factory.mktemp("watch") / "history.db"
    reports = [check(frame(sail, orders(day)), WATCH, history=History(file), now=at(day)) for day in range(30)]
    assert {report.verdict for report in reports} == {"pass"}
    assert reports[3].watch.message == "Watch has too little history to judge values: 3 of 7 earlier runs"
    return file


@pytest.fixture
def history(learnt, tmp_path):
    return History(shutil.copy(learnt, tmp_path))


def test_what_no_rule_foresaw(spark, history):
    def first_change(columns):
        report = check(frame(spark, columns), WATCH, history=history, now=at(30))
        assert report.verdict == ("warn" if report.changes else "pass")
        return report.changes and report.changes[0]

    today = orders(30)
    cents = first_change(changed(today, "amount", lambda v: v / 100))
    assert (cents.measure, cents.value / cents.usual) == ("median", pytest.approx(0.01, rel=0.15))
    assert cents.message == f"amount: the median fell from {cents.usual:.2f} to {cents.value:.2f}, about a hundredth"
    assert first_change(changed(today, "amount", lambda v: 0.0)).message.endswith("zeros rose from 0% to 100%")
    assert first_change(without(today, "games")).message.startswith("category: 'games' is gone")
    assert first_change(today | {"ssn": today["load"]}).message == "ssn: the column is new, of type string"
    assert first_change(changed(today, "id", str)).message == "id: the type changed from bigint to string"
    assert not first_change(today)


def test_a_creep_is_found_before_6_percent(sail, history):
    for day, percent in enumerate((2.5, 3, 3.5, 4, 4.5, 5, 5.5), 30):
        report = check(frame(sail, orders(day, nulls=percent / 100)), WATCH, history=history, now=at(day))
        if report.changes:
            break
    assert [change.label for change in report.changes] == ["email (null_share)"]


def test_watch_without_a_history_is_an_error(sail):
    with pytest.raises(SuiteError, match="no history to compare them with"):
        check(frame(sail, orders(0)), WATCH)


@pytest.mark.parametrize("keys", [{"watch": {"columns": ["amuont"]}}, {"watch": "all", "private": ["amuont"]}])
def test_a_misspelt_column_is_an_error(sail, history, keys):
    with pytest.raises(SuiteError, match="Did you mean 'amount'"):
        check(frame(sail, orders(30)), suite(**keys), history=history, now=at(30))


def test_halts_go_on_until_someone_accepts_the_change(sail, history, tmp_path):
    def verdict(day, columns):
        return check(frame(sail, columns), HALTING, history=history, now=at(day)).verdict

    assert {verdict(day, in_cents(day)) for day in range(30, 46)} == {"halt"}
    with pytest.raises(Halted, match=r"amount \(median\)"):
        split(frame(sail, in_cents(46)), HALTING, history=history, now=at(46))
    told = command("accept test --user billing --reason 'cents now'", tmp_path)
    assert "billing accepted the changes since 2026-02-04 02:00 UTC" in told
    assert "Run the halted batches again" in told
    assert [verdict(day, in_cents(day)) for day in (30, 46, 47, 48)] == ["pass"] * 4
    assert verdict(49, orders(49)) == "halt"
    assert "cents now" in command("history test", tmp_path)


def test_one_accepted_check_is_enough_and_accepts_nothing_else(sail, history, tmp_path):
    check(frame(sail, in_cents(30)), HALTING, history=history, now=at(30))
    command("accept test --since 2026-02-04", tmp_path)
    report = check(frame(sail, without(in_cents(31), "games")), HALTING, history=history, now=at(31))
    assert {change.column for change in report.changes} == {"category"}


def save_days(file, days):
    tables = [pyarrow.table(orders(day) | {"day": [at(day).date()] * len(orders(day)["id"])}) for day in days]
    parquet.write_table(pyarrow.concat_tables(tables), file)


@pytest.mark.parametrize("engine", ["sail", pytest.param("spark", marks=pytest.mark.stack)])
def test_after_a_backfill_the_first_batch_is_judged(sail, tmp_path, engine):
    (tmp_path / "test.yaml").write_text("{name: test, watch: all}")
    save_days(tmp_path / "past.parquet", range(30))
    told = command(f"backfill test.yaml --source past.parquet --by day --days 21 --engine {engine}", tmp_path)
    assert told == "test on test: 21 days backfilled, 2026-01-14 to 2026-02-03\n"
    history = History(tmp_path / "history.db")
    assert [entry.rows for entry in history._store.entries(last=4)] == [300, 300, 600, 600]
    for columns, expected in ((in_cents(30), {"amount"}), (orders(30), set())):
        report = check(frame(sail, columns | {"day": [at(30).date()] * 600}), WATCH, history=history, now=at(30))
        assert ({change.column for change in report.changes}, report.volume.baseline) == (expected, 600)


@pytest.mark.parametrize(
    ("source", "more"),
    [
        ("""{path: past, where: "day = {{ day }} AND category <> 'toys'"}""", ""),
        ("""{path: past, where: "day = {{ run }} AND category <> {{ out }}"}""", "--var run=2026-01-07 --var out=toys"),
        ("""{path: "past/day={{ day }}", where: "category <> 'toys'"}""", "--source past"),
    ],
)
def test_a_backfill_of_a_suite_that_selects_one_day(cli, tmp_path, source, more):
    (tmp_path / "test.yaml").write_text(f"{{name: test, watch: all, source: {source}}}")
    save_days(tmp_path / "all.parquet", range(3))
    parquet.write_to_dataset(parquet.read_table(tmp_path / "all.parquet"), tmp_path / "past", ["day"])
    done = cli(f"backfill test.yaml --by day --engine sail --history h.db {more}")
    assert "3 days backfilled" in done.stdout, done.stderr
    store = History(tmp_path / "h.db")._store
    ((_, profile),) = store.profiles(store.entries(last=1))
    assert set(profile.columns["amount"].segments["category"]) == {"books", "games", "garden", "music"}
    assert ("day" in profile.schema) == ("--source" not in more)


def test_a_column_that_becomes_private_no_longer_names_segments(sail, history):
    in_games = changed_where(orders(30), "games", "amount", lambda v: v * 100)
    report = check(frame(sail, in_games), WATCH, history=history, now=at(30))
    assert report.changes[0].message.startswith("where category = games, the median of amount rose")
    assert "games" not in f"{report.to_dict(records=False)} {report.incidents()} {report.causes('warn')}"
    check(frame(sail, orders(31)), suite(watch="all", private=["category"]), history=history, now=at(31))
    assert b"games" not in history._store.file.read_bytes()


def test_a_backfill_by_a_column_without_dates(cli, tmp_path):
    (tmp_path / "test.yaml").write_text("{name: test, watch: all}")
    save_days(tmp_path / "past.parquet", [0])
    done = cli("backfill test.yaml --source past.parquet --by category --engine sail --history h.db")
    assert (done.returncode, "no row has a date before today in category" in done.stderr) == (2, True)


def test_a_change_halts_a_gate_and_its_values_stay_out_of_logs_and_xcom(airflow, learnt, tmp_path):
    airflow.history._store.file.parent.mkdir(exist_ok=True)
    shutil.copy(learnt, airflow.history._store.file)
    parquet.write_table(pyarrow.table(without(orders(30), "games")), tmp_path / "in.parquet")
    body = """
    def tell(context):
        open(f"{HERE}/told.txt", "w").write(context["dq_summary"])

    quality_gate("g", suite={"name": "test", "watch": {"on_incident": "halt"}}, source=f"{HERE}/in.parquet",
                 target=f"{HERE}/out", mode="append", engine="sail", notifiers={"incident": tell})
    """
    run = airflow.run(body, at(30), HERE=tmp_path)
    assert (run.states["g.halt"], (tmp_path / "out").exists()) == ("failed", False)
    assert run.returned("g.check")["changes"] == [{"column": "category", "measure": "frequent_value"}]
    told = (tmp_path / "told.txt").read_text()
    assert all("category (frequent_value)" in text for text in (told, run.log))
    assert "games" not in f"{told} {run.log} {run.xcoms}"
    with open(run.returned("g.check")["report_path"]) as full:
        assert "'games' is gone" in json.load(full)["changes"][0]["message"]


def test_the_charts_of_a_segment_and_of_whole_rows(sail, history):
    today = changed_where(orders(30), "games", "email", lambda v: None)
    check(
        frame(sail, {name: values + values[:90] for name, values in today.items()}), WATCH, history=history, now=at(30)
    )
    entries = history._store.entries(last=31, reports=True)

    def titles(column, shows_values):
        profiles = {
            number: measures.Profiled(profile.rows, profile.columns[column], len(profile.columns), "")
            for number, profile in history._store.profiles(entries)
        }
        changes = [(entries[-1], change) for change in entries[-1].report.changes if change.column == column]
        return [
            chart.title for chart in measures.of_column(entries[:25], entries[25:], profiles, changes, shows_values)
        ]

    assert titles("*", False) == ["Share of rows that occur more than once"]
    assert set(titles("email", True)) - set(titles("email", False)) == {
        "Share of missing values where category = games"
    }
