"""What the pages show, and to whom."""

import html
import re
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from airflow_dq._run import Run
from airflow_dq.history import _acceptances, _waivers
from airflow_dq.history._entries import Origin
from tests.helpers import suite
from tests.history.test_store import START
from tests.ui.site import MARKUP, RULES


def views(entry, dag_id="ours", name="shared"):
    series = {"suite": name, "dataset": MARKUP}
    return {
        "/dag": {"dag_id": dag_id or "~"},
        "/run": {"dag_id": dag_id or "~", "run_id": MARKUP},
        "/check": {"id": entry},
        "/suite": series,
        "/rule": series | {"rule": MARKUP},
        "/column": series | {"column": MARKUP},
    }


def actions(entry, waiver=1):
    return {
        "/waive": {"check": entry, "rule": MARKUP, "until": "1d", "reason": MARKUP},
        "/end-waiver": {"waiver": waiver},
        "/accept": {"check": entry, "reason": MARKUP},
        "/undo-acceptance": {"acceptance": 1},
        "/answer": {"request": 1, "choice": "approve", "reason": "r"},
    }


def test_every_route_checks_the_dag(site):
    from airflow_dq._ui.routes import app

    assert {"/", "/scorecard", *views(1), *actions(1)} == set(app.openapi()["paths"])
    for dag_id, status in {"ours": 200, "theirs": 403, None: 403}.items():
        name = f"suite of {dag_id}"
        entry = site.check(bad=30, dag_id=dag_id, name=name)
        waiver = _waivers.waive(site.store, name, "other", until=START + timedelta(9999), reason="r", user="u")
        for path, query in views(entry, dag_id, name).items():
            page = site.get(path, **query)
            assert (page.status_code, "suite of" in page.text) == (status, status == 200), path
        for path, form in actions(entry, waiver.id).items() if status == 403 else []:
            assert site.post(path, **form).status_code == 403, path
    for path in ("/", "/scorecard"):
        assert set(re.findall(r"suite of \w+", site.text(path))) == {"suite of ours"}


def test_a_series_shows_only_the_runs_of_permitted_dags(site):
    for day, dag_id in enumerate(["ours", "theirs"]):
        site.check(day, 30, dag_id)
    for path, query in {"/": {}, **views(1)}.items():
        assert "2026-01-02" not in site.get(path, **query).text, path


def test_a_viewer_sees_no_row_value_and_can_change_nothing(site):
    for day in range(10):
        site.check(day)
    entry = site.check(10, bad=30, median=7777.0)
    waiver = _waivers.waive(site.store, "shared", "other", until=START + timedelta(9999), reason="r", user="u")
    pages = {"/": {}, "/scorecard": {}, **views(entry)}
    for site.role, expected in (("editor", {"/run", "/check", "/column"}), ("viewer", set())):
        for value in ("Row-Value", "7,777"):
            assert {path for path, query in pages.items() if value in site.get(path, **query).text} == expected
    assert [path for path, query in pages.items() if 'method="post"' in site.get(path, **query).text] == []
    assert {site.post(path, **form).status_code for path, form in actions(entry, waiver.id).items()} == {403}
    assert [one.is_in_force for one in _waivers.matching(site.store)] == [True]


def test_a_forged_request_changes_nothing(site):
    from airflow_dq._ui.access import Visitor

    entry = site.check(bad=30)
    of_another = Visitor(SimpleNamespace(get_id=lambda: "another")).token
    for path, form in actions(entry).items():
        for forged in (
            {"token": ""},
            {"token": of_another},
            {"token": "é"},
            {"headers": {"Sec-Fetch-Site": "same-site"}},
        ):
            assert "did not come from this page" in site.post(path, **form, **forged).text
        assert site.get(path, **form).status_code == 405
    assert _waivers.matching(site.store) == []


def test_a_halts_page_leads_with_its_cause_and_shows_no_drop(site):
    text = site.text("/check", id=site.check(bad=30))
    order = ["Halted", "v is NULL in 30 of 100 rows", "Nothing was published", "Next:", "Where the", "Example rows"]
    order += ["Source", "Batch", "Airflow run", "Log"]
    assert sorted(order, key=text.index) == order
    assert not re.search(r"\bdrop\b", text)


def test_a_page_says_when_its_report_has_expired(site):
    entry = site.check(bad=30)
    (site.folder / f"{entry}.json").unlink()
    assert "The full report has expired" in site.text("/check", id=entry)


def test_the_page_of_a_halt_offers_a_waiver_unless_one_covers_it(site):
    entries = [site.check(day, bad=30) for day in (1, 2, 3)]

    def offers():
        return ['action="waive"' in site.get("/check", id=entry).text for entry in entries]

    site.post("/waive", **actions(entries[1])["/waive"])
    assert offers() == [True, False, False]
    assert "for checks since 2026-01-03 00:00 UTC" in site.text("/")
    site.post("/waive", **actions(entries[2])["/waive"], since="2026-01-02")
    assert offers() == [False, False, False]
    assert "Waived by editor" in site.text("/check", id=site.check(1, bad=30))


def test_waiving_ending_and_accepting(site):
    for day in range(10):
        site.check(day)
    entry = site.check(10, bad=30)
    done = site.post("/waive", **actions(entry)["/waive"], back=f"check?id={entry}")
    assert (done.status_code, done.headers["location"]) == (303, f"check?id={entry}")
    assert f"editor, just now: {MARKUP}" in site.text("/")
    assert "Waived by editor" in site.text("/check", id=site.check(11, bad=30))
    assert site.post("/end-waiver", waiver=1, back="//127.0.0.1:1/").headers["location"] == "./"
    assert "Waivers in force" not in site.text("/")
    site.post("/accept", **actions(site.check(12, bad=20))["/accept"])
    assert [one.accepted_by for one in _acceptances.of(site.store, "shared", MARKUP)] == ["editor"]
    log = site.text("/suite", suite="shared", dataset=MARKUP).partition("Decisions")[2]
    assert re.findall(r"editor (\w+)", log) == ["accepted", "ended", "waived"]


def test_nobody_lifts_the_halts_of_a_dag_that_they_may_not_edit(site):
    site.check(bad=30, dag_id="theirs")
    entry = site.check(1, bad=30)
    assert [site.post(path, **actions(entry)[path]).status_code for path in ("/waive", "/accept")] == [303, 403]
    later = [site.store.entries(last=1, id=site.check(2, 30, dag_id))[0].verdict for dag_id in ("ours", "theirs")]
    assert later == ["drop", "halt"]


def test_the_overview_shows_a_backfills_halt_an_error_and_an_overdue_suite(site):
    for day in range(10, 16):
        site.check(day)
        site.store.update(site.check(day, name="late"), ran_at=START + timedelta(day))
    site.check(0, bad=30)
    site.check(16)
    site.store.record_error(Run(suite(*RULES, name="broken")).report_of(None), Origin("k", START, "ours", "r", "t", -1))
    attention = site.text("/").partition("Needs attention")[2].partition("Tables")[0]
    assert re.findall(r"(halted|error|overdue) (shared|broken|late)", attention) == [
        ("halted", "shared"),
        ("error", "broken"),
        ("overdue", "late"),
    ]
    assert "No verdict: broken" in site.text("/run", dag_id="ours", run_id="r")
    assert "error" in site.text("/suite", suite="broken", dataset="broken")


def test_the_scorecard_compares_with_the_period_before(site):
    for day in range(14):
        site.check(day, bad=int(day < 7 or day == 13))
    text = site.text("/scorecard", days=7)
    assert "from 2026-01-08 to 2026-01-14" in text
    assert "Completeness 42.8% ▲ 42.8 points from 0% 6 of 14 results" in text
    assert f"No owner 0% same as before 0% same as before {MARKUP} 85.7% ▲ 85.7" in text


def test_a_rules_chart_has_its_range_its_limit_and_its_values(site):
    for day in range(20):
        site.check(day, bad=3 + day % 2)
    query = views(1)["/rule"]
    text = site.text("/rule", **query, since="2026-01-10", until="2026-01-11")
    assert "halt_above 25%" in text
    assert re.findall(r"(\d%) drop (\S+) \d of 100 rows expected 0% to", text) == [
        ("4%", "2026-01-10"),
        ("3%", "2026-01-11"),
    ]
    for path, query in views(1).items():
        if "suite" in query:
            assert "No check is dated in this range" in site.text(path, **query, since="2030-01-01", until="")


@pytest.mark.parametrize(
    ("path", "query", "status", "cause"),
    [
        ("/nowhere", {}, 404, "no such page"),
        ("/check", {"id": "x"}, 422, "id: "),
        ("/check", {"id": 99}, 403, "does not exist"),
        ("/rule", {"rule": "othr"}, 404, "Did you mean"),
        ("/column", {"column": "absent"}, 404, "absent"),
        ("/suite", {"since": "Monday"}, 400, "is no date"),
        ("/suite", {"until": "9999-12-31"}, 400, "the year"),
        ("/suite", {"since": "2026-02-01", "until": "2026-01-01"}, 400, "ends before"),
    ],
)
def test_an_error_is_a_page(site, path, query, status, cause):
    site.check()
    page = site.get(path, suite="shared", dataset=MARKUP, **query)
    assert (page.status_code, cause in page.text) == (status, True)
    assert ('name="since"' in page.text) == (status == 400)  # so that the dates can be corrected


def test_a_stale_cookie_leads_to_the_login(site, monkeypatch):
    from airflow_dq._ui.routes import app

    monkeypatch.setattr(app, "dependency_overrides", {})
    site.client.cookies.set("_token", "stale")
    assert "auth/login?next=" in site.get("/").text


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"until": "2020-01-01"}, "is past"),
        ({"until": "3 fortnights"}, "is no time"),
        ({"until": "9999-12-31T23:59:59-05:00"}, "is no time"),
        ({"since": "0001-01-01T00:00:00+05:00"}, "is no time"),
        ({"reason": " "}, "is empty"),
    ],
)
def test_a_mistake_keeps_the_form(site, change, cause):
    form = actions(site.check(bad=30))["/waive"] | {"back": "check?id=1"} | change
    page = site.post("/waive", **form)
    assert (page.status_code, cause in page.text, _waivers.matching(site.store)) == (400, True, [])
    kept = {name: html.unescape(value) for name, value in re.findall(r'name="(\w+)" value="([^"]*)"', page.text)}
    assert kept.items() >= {name: str(value) for name, value in form.items()}.items()


def test_the_first_releases_history_opens(site, monkeypatch):
    import shutil

    from airflow_dq._ui.access import Visitor
    from tests.helpers import ROOT

    site.store.file.parent.mkdir(exist_ok=True)
    shutil.copy(ROOT / "tests/released/written/history.db", site.store.file)
    monkeypatch.setattr(Visitor, "_ask", lambda *_: True)
    series = {"suite": "orders", "dataset": "orders"}
    assert ("overdue" in site.text("/")) == (datetime.now(UTC) > datetime(2026, 3, 10, tzinfo=UTC))
    assert "Integrity 0%" in site.text("/scorecard", until="2026-03-08")
    for path, query in {"/suite": series, "/rule": series | {"rule": "is_paid"}, "/check": {"id": 1}}.items():
        assert "is_paid" in site.text(path, **query)


def test_a_halt_of_several_tables_names_the_dags_that_wait_and_holds_back_each_table(site, airflow, tmp_path):
    from tests.airflow.test_several import GATE, write_tables

    write_tables(tmp_path, [(1, 0, 5)], [(10, 1, 5)], [(20, 10, 100)])
    alerting = f"MORE = {{'notifiers': {{'halt': lambda context: print(context['dq_summary'])}}}}\n{GATE}"
    file = airflow.write(alerting, FOLDER=tmp_path)
    waiting = "".join(
        f"{name} = DAG('{name}', schedule=Asset(f'file://{{FOLDER}}/orders'))\n" for name in ("reports", "secret")
    )
    file = file.rename(file.with_name("ours.py"))
    file.write_text(re.sub(r"DAG\('dag_\w+", "DAG('ours", file.read_text()) + f"\n{waiting}")
    run = airflow.test(airflow.load(file))
    assert f"No event is sent for file://{tmp_path}/orders" in run.log
    airflow.store(file)
    site.other_dags = ["reports"]
    for entry in site.store.entries(last=3):
        text = site.text("/check", id=entry.id)
        assert ("loads with items, which halted" in text) == (entry.suite != "items")
        assert "Waiting for these rows: reports ." in text
