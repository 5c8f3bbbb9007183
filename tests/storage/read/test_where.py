"""A location's where selects rows exactly, and what it rules out is not read."""

from datetime import date

import pandas
import pytest

from airflow_dq import SuiteError
from airflow_dq._core.chains import conjuncts
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read import sources
from airflow_dq._suite import compiler
from tests.helpers import POSITIVE, ROOT, check_job, check_place, gate, rows_in, run_check, session_settings
from tests.servers import PASSWORD

DAYS = ["2026-03-01", "2026-03-02", "2026-03-03"]


def partitioned(folder, format, broken=()):
    """Each day has the quantities 0, 5 and 10."""
    for number, day in enumerate(DAYS):
        (folder / f"day={day}").mkdir(parents=True)
        rows, path = (
            pandas.DataFrame({"id": [10 * number + n for n in range(3)], "qty": [0, 5, 10]}),
            folder / f"day={day}/a.{format}",
        )
        {"csv": rows.to_csv, "parquet": rows.to_parquet}[format](path, index=False)
        if day in broken:
            path.write_text('"neither CSV\nnor Parquet')
    return folder


def read(spark, path, where, **variables):
    location = compiler.location_of({"path": path, "where": where}, "source")
    resolved = compiler.resolved(location, variables, ROOT, "source", compiler.instant("2026-03-03T12:00"))
    return sources.read(SparkEnvironment(spark), resolved).frame


@pytest.mark.parametrize("format", ["parquet", "csv"])
@pytest.mark.parametrize(
    ("where", "broken", "ids"),
    [
        ("day = {{ day }}", ["2026-03-01", "2026-03-03"], [10, 11, 12]),
        ("qty > 5 AND day BETWEEN '2026-03-01' AND '2026-03-02'", ["2026-03-03"], [2, 12]),
        ("day = date_sub(current_date(), 2) OR qty > 9", [], [0, 1, 2, 12, 22]),
        ("day > '2027-01-01'", ["2026-03-01"], []),
    ],
)
def test_other_partitions_are_not_opened_and_the_column_stays(spark, tmp_path, format, where, broken, ids):
    frame = read(spark, partitioned(tmp_path, format, broken), where, day="2026-03-02")
    assert (sorted(int(row["id"]) for row in frame.collect()), frame.columns) == (ids, ["id", "qty", "day"])


def test_a_partition_column_has_one_type_whatever_is_selected(spark, tmp_path):
    for shop in ("7", "x"):
        (tmp_path / f"shop={shop}").mkdir()
        pandas.DataFrame({"id": [1]}).to_parquet(tmp_path / f"shop={shop}/a.parquet")
    assert [row["shop"] for row in read(spark, tmp_path, "shop = '7'").collect()] == ["7"]


def test_it_reaches_the_parquet_reader(apache, tmp_path):
    plan = read(apache, partitioned(tmp_path, "parquet"), "qty > 5")._jdf.queryExecution().toString()
    assert "GreaterThan(qty,5)" in plan


def test_a_gate_publishes_the_selected_rows(spark, tmp_path):
    source = {"path": partitioned(tmp_path / "in", "parquet"), "where": "day = '2026-03-02'"}
    gate(spark, tmp_path, source, tmp_path / "out", "append", quarantine=tmp_path / "bad")
    assert sorted((row["id"], row["day"]) for row in rows_in(tmp_path / "out")) == [
        (n, date(2026, 3, 2)) for n in (11, 12)
    ]


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("absent = 1", "absent"),
        ("qty = {{ absent }}", "absent"),
        ("qty = 1; DROP TABLE t", "where"),
        ("qty > (SELECT avg(qty) FROM {{ self }})", "subquery"),
    ],
)
def test_a_wrong_condition_is_named(spark, tmp_path, where, cause):
    with pytest.raises(SuiteError, match=cause):
        check_place(spark, {"path": partitioned(tmp_path, "parquet"), "where": where})


@pytest.mark.parametrize(
    ("condition", "parts"),
    [
        ("(a AND b BETWEEN 1 AND 2 AND (c OR d))", ["a", "b BETWEEN 1 AND 2", "(c OR d)"]),
        ("a AND b OR c", ["a AND b OR c"]),
        ("CASE WHEN a AND b THEN d END AND NOT e", ["CASE WHEN a AND b THEN d END", "NOT e"]),
        ("a AND window.end > 5 OR b", ["a AND window.end > 5 OR b"]),
        ("CASE WHEN end AND a AND b THEN c END", ["CASE WHEN end AND a AND b THEN c END"]),
    ],
)
def test_conjuncts(condition, parts):
    assert [part.strip() for part in conjuncts(condition)] == parts


@pytest.fixture
def orders(apache, postgres, psql):
    """Checks a table of PostgreSQL, and returns the report with the queries that fetched its rows."""
    psql(
        "CREATE TABLE orders AS SELECT n AS id, n % 5 AS qty, 'shop' || n % 5 AS shop, 'x' AS note, n AS \"Odd Name\" "
        "FROM generate_series(1, 1000) n"
    )
    psql("ALTER DATABASE postgres SET log_statement = 'all'")
    login = {"db": {"url": f"jdbc:postgresql://127.0.0.1:{postgres}/postgres", "user": "dq", "password": PASSWORD}}

    def check(*rules, jdbc=None, **keys):
        start = len("\n".join(psql("SELECT pg_read_file('../log')")))
        source = {"jdbc": {"conn_id": "db", **(jdbc or {"table": "orders"})}, **keys}
        report = run_check(apache, check_job(source, *rules, with_fingerprints=False), login).report
        logged = psql(f"SELECT pg_read_file(current_setting('data_directory') || '/../log', {start}, 1000000)")
        return report, [line for line in logged if "FROM" in line and "orders" in line and "1=0" not in line]

    yield check
    psql("ALTER DATABASE postgres RESET log_statement")


def test_jdbc_fetches_only_the_needed_columns_and_rows(orders):
    report, (query,) = orders(POSITIVE, {"kind": "unique", "column": "id"}, where="id > 900")
    assert (report.rows, [rule.violations for rule in report.rules]) == (100, [20, 0])
    assert ('"shop"' in query, '"note"' in query, '"id" > 900' in query) == (False, False, True)


def test_a_halt_still_finds_its_segments_in_the_other_columns(orders):
    report, _ = orders(POSITIVE | {"action": "halt"}, {"kind": "unique", "column": "id"})
    assert report.rules[0].segments[0].value == "shop0"


@pytest.mark.parametrize("jdbc", [{"table": "orders"}, {"query": "SELECT * FROM orders"}])
def test_jdbc_reads_in_parallel_between_bounds_that_it_finds(orders, jdbc):
    options = {"partitionColumn": "odd name", "numPartitions": 3}
    report, queries = orders(POSITIVE, {"kind": "unique", "column": "id"}, jdbc=jdbc, options=options)
    assert (report.rows, sum('WHERE "Odd Name"' in query for query in queries)) == (1000, 3)


def rows_chosen(spark, source, where):
    return check_place(spark, {**source, "where": where}).rows


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_a_column_of_the_files_rules_out_no_partition_whatever_it_is_called(spark, tmp_path, format):
    for day in DAYS:
        (tmp_path / f"day={day}").mkdir()
        rows = pandas.DataFrame({"qty": [1, 2], "id": [1, 2], "n": [5, 5], "user": ["ann", "bo"], "end": [1, 9]})
        getattr(rows, f"to_{format}")(tmp_path / f"day={day}/a.{format}", index=False)
    expected = {"id > 0 AND n = 5 AND user = 'ann'": 3, "day = '2026-03-01' AND end > 5 OR qty < end": 3}
    assert {where: rows_chosen(spark, {"path": tmp_path}, where) for where in expected} == expected


def test_a_value_that_it_cannot_read_is_an_error_unless_the_row_is_ruled_out(spark, tmp_path):
    (tmp_path / "a.csv").write_text("qty,day,shop\n1,2026-03-01,a\n2,2026-03-01,a\nn/a,01.03.2026,b\n")
    source = {"path": tmp_path / "a.csv"}
    for where, cause in {
        "day >= DATE '2026-03-01'": "cannot read day in 1 row.*dateFormat",
        "day = '2026-03-01'": "cannot read day in 1 row.*dateFormat",
        "if(qty > 0, 'in', 'out') = 'in'": "cannot read qty in 1 row.*nullValue",
    }.items():
        with pytest.raises(SuiteError, match=cause):
            rows_chosen(spark, source, where)
    expected = {"qty <> 'n/a' AND qty > 1": 1, "qty > 0 AND shop = 'a'": 2, "shop = 'b' OR qty > 1": 2}
    assert {where: rows_chosen(spark, source, where) for where in expected} == expected
    assert rows_chosen(spark, source | {"options": {"dateFormat": "dd.MM.yyyy"}}, "day = '2026-03-01'") == 3


def test_so_is_text_that_spark_would_take_for_null_outside_ansi_mode(apache, tmp_path):
    pandas.DataFrame({"qty": [1, 2], "day": ["2026-03-01", "01.03.2026"]}).to_parquet(tmp_path / "a.parquet")
    with session_settings(apache, {"spark.sql.ansi.enabled": "false"}):
        with pytest.raises(SuiteError, match="cannot read day in 1 row"):
            rows_chosen(apache, {"path": tmp_path}, "day >= DATE '2026-03-01'")
        assert rows_chosen(apache, {"path": tmp_path}, "qty = 1 AND day >= DATE '2026-03-01'") == 1
