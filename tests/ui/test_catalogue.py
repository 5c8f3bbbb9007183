"""Finding a table in the overview, and the scorecard's periods and links."""

import html
import re

import pytest

from tests.history.gates import Gate


@pytest.fixture
def tables(site):
    site.other_dags = ["theirs"]
    Gate(site.store, "Orders").run(0, strict=1)
    Gate(site.store, "items").run(0)
    Gate(site.store, "planes", dag_id="theirs", owner="fleet").run(0)
    Gate(site.store, "routes", dag_id="theirs", owner="fleet").run(0, fails=True)

    def listed(address="/", **query):
        page = site.client.get(address, params=query or None).text.partition("<h2>Tables")[2]
        return re.findall(r'<td class="name"><a href="suite[^"]*">(\w+)', page)

    return listed


def links(page):
    found = re.findall(r'<a [^>]*?href="([^"]*)"[^>]*>(.*?)</a>', page.text, re.S)
    return {" ".join(re.sub("<[^>]*>", " ", text).split()): "/" + html.unescape(address) for address, text in found}


def test_search_filters_and_order_are_in_the_address(tables):
    assert tables() == ["Orders", "routes", "items", "planes"]
    assert tables(sort="-name") == ["routes", "planes", "Orders", "items"]
    assert tables(sort="-load")[:2] == ["planes", "items"]
    assert (tables(q="ORD"), tables(q="silver fleet"), tables(q="nothing")) == (["Orders"], ["planes"], [])
    assert tables(owner="fleet") == tables(dag_id="theirs") == tables("/dag", dag_id="theirs") == ["routes", "planes"]
    assert (tables(state="attention"), tables(state="fine", owner="sales")) == (["Orders", "routes"], ["items"])


def test_a_tile_counts_the_tables_that_its_link_lists(site, tables):
    tiles = {text: to for text, to in links(site.get("/", owner="fleet")).items() if re.match(r"\d+ [A-Z]", text)}
    assert {"2 Tables", "0 Halted", "1 Not published", "1 Fine"} < set(tiles)
    assert [len(tables(address)) for address in tiles.values()] == [int(text.split()[0]) for text in tiles]


def test_a_long_catalogue_has_pages(site, tables, monkeypatch):
    monkeypatch.setattr("airflow_dq._ui.overview.PER_PAGE", 3)
    assert tables(links(site.get("/", sort="name"))["Next"]) == tables(page=99, sort="name") == ["routes"]


def test_the_scorecard_compares_calendar_months_and_leads_to_the_rule(site):
    gate = Gate(site.store)
    for day in (30, 31, 40, 58):
        gate.run(day, strict=int(day == 40))
    Gate(site.store, "new", owner="fleet").run(45)
    text = site.text("/scorecard", month="2026-02")
    assert "in February 2026, against January 2026" in text
    assert "sales 83.3% ▼ 16.7 points from 100%, in only 1 day" in text
    assert "fleet 100% no earlier data" in text
    by_rule = site.client.get(links(site.get("/scorecard", month="2026-02"))["sales"])
    assert "1 of 3 checks" in by_rule.text
    assert "same as before" in by_rule.text
    rule = site.client.get(links(by_rule)["strict"])
    assert links(rule)["orders"].endswith("since=2026-02-01&until=2026-02-28")
    assert "Other failures (1)" in links(rule)


def test_a_rules_page_tells_incidents_from_other_failures(site):
    gate = Gate(site.store).runs(range(10))
    gate.run(10, strict=1)
    gate.run(11, strict=500)
    rule = {"suite": "orders", "dataset": "orders", "rule": "strict"}
    listed = [site.text("/rule", **rule, only=only).partition("Checked for")[2] for only in ("incidents", "failures")]
    assert [re.findall(r"2026-\S+", text) for text in listed] == [["2026-01-12"], ["2026-01-11"]]
    assert '<span class="key spot halt">halt' in site.get("/rule", **rule).text


def test_a_freshness_rules_chart_shows_the_age(site, sail, monkeypatch):
    from airflow_dq import check
    from airflow_dq._ui.access import Visitor
    from airflow_dq.history import History
    from tests.helpers import suite

    monkeypatch.setattr(Visitor, "_ask", lambda *_: True)
    rule = {"kind": "freshness", "name": "fresh", "column": "at", "max_age": "1d", "action": "warn"}
    rows = sail.sql("SELECT TIMESTAMP '2026-03-01 00:00:00Z' AS at")
    check(rows, suite(rule), history=History(site.store.file), now="2026-03-06T00:00:00Z")
    text = site.text("/rule", suite="test", dataset="test", rule="fresh")
    assert re.search("5 days old.*Age of the newest value, in hours.* 120 warn", text)
