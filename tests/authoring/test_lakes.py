"""suggest for many tables. tests/peers has it on TPC-H and on the flights."""

import pytest

from airflow_dq import Suite
from airflow_dq._authoring import date_formats, lakes, suggesting
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._storage.environment import SparkEnvironment
from tests.authoring.test_suggest import saved
from tests.servers import PASSWORD

# Every number here is also an id of the other table, but only shop_id refers to one.
SHOPS = "SELECT n AS id, n % 3 + 1 AS floors FROM {} WHERE n <= 30"
SALES = "SELECT n AS id, n % 30 + 1 AS shop_id, n % 7 + 1 AS weekday FROM {}"


def foreign_keys(env, tables, folder):
    studied = [suggesting.studied(env, location, name) for name, location in tables.items()]
    found = {}
    for one in studied:
        suggesting.add_foreign_keys(one, studied)
        suite = saved(one.draft, folder)
        found[one.name] = suite.key, [(*r.columns, r.reference) for r in suite.rules if r.kind == "exists_in"]
    return found, suite


def test_a_schema_of_the_catalog(apache, tmp_path):
    apache.sql("CREATE SCHEMA lake")
    for name, query in {"shops": SHOPS, "sales": SALES}.items():
        apache.sql(f"CREATE TABLE lake.{name} USING parquet AS {query.format('range(1, 61) t(n)')}")
    env = SparkEnvironment(apache)
    found, shops = foreign_keys(env, lakes.in_schema(env, ResolvedLocation("table", "lake")), tmp_path)
    assert found == {"sales": (["id"], [("shop_id", "shops")]), "shops": (["id"], [])}
    assert shops.source.table == "lake.shops"


def test_a_database(apache, postgres, psql, tmp_path):
    for name, query in {'"Shops"': SHOPS, "sales": SALES}.items():
        psql(f"CREATE TABLE {name} AS {query.format('generate_series(1, 60) n')}")
    login = {"url": f"jdbc:postgresql://127.0.0.1:{postgres}/postgres", "user": "dq", "password": PASSWORD}
    env = SparkEnvironment(apache, {"db": login})
    found, sales = foreign_keys(env, lakes.in_database(env, ResolvedLocation("jdbc", "db")), tmp_path)
    assert found == {"sales": (["id"], [("shop_id", "Shops")]), "Shops": (["id"], [])}
    assert (sales.references["Shops"].jdbc.conn_id, sales.references["Shops"].jdbc.table) == ("db", 'public."Shops"')


def test_a_folder_with_a_broken_table_and_a_second_run(cli, tmp_path):
    (tmp_path / "lake/days").mkdir(parents=True)
    rows = [f"{n // 4},{n % 4},{n % 28 + 1:02}/03/2026" for n in range(200)]
    (tmp_path / "lake/days/part-0.csv").write_text("\n".join(["order_id,line,placed", *rows]))
    (tmp_path / "lake/broken.csv").write_text("a,b\n1,2\n3\n")
    (tmp_path / "lake/README.md").touch()
    first, second = (cli("suggest lake --output suites --engine sail") for _ in range(2))
    assert (first.returncode, "broken.csv, line 3" in first.stderr) == (2, True)
    assert (second.returncode, "days.yaml exists" in second.stderr) == (2, True)
    suite = Suite.load(tmp_path / "suites/days.yaml")
    assert (suite.key, suite.rules[-1].format) == (["order_id", "line"], "dd/MM/yyyy")


@pytest.mark.parametrize(
    ("texts", "formats"),
    [
        (["01/02/2026", "13/02/2026"], ["dd/MM/yyyy"]),
        (["01/02/2026", "03/02/2026"], ["dd/MM/yyyy", "MM/dd/yyyy"]),
        (["1/2/2026 9:05", "12/31/2026 17:00"], ["M/d/yyyy H:mm"]),
        (["31.12.25", "01.01.26"], ["dd.MM.yy"]),
        (["05-Mar-2026"], ["dd-MMM-yyyy"]),
        (["March 5, 2026", "June 15, 2026"], ["MMMM d, yyyy"]),
        (["20260301"], ["yyyyMMdd"]),
        (["2026-03-01", "12345678", "1.2.3", "25-989-741-2988"], []),
    ],
)
def test_date_formats(texts, formats):
    assert date_formats.of(texts) == formats
