"""Sources have the names that OpenLineage's conventions give them, so that they join other tools' lineage."""

import json
from types import SimpleNamespace

import pytest

from airflow_dq._airflow import lineage
from tests.helpers import POSITIVE, check_job, run_check, suite, write_rows

HIVE = {"spark.hadoop.hive.metastore.uris": "thrift://meta:9083,thrift://spare:9083"}
ICEBERG = {"spark.sql.catalog.lake.uri": "thrift://ice:9083"}


def names(source, folder=None, conf=None):
    report = SimpleNamespace(dataset="own name")
    return [" ".join(name) for name in lineage.names_of(check_job(source).source, folder, conf or {}, report)]


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/landing/orders", "file /landing/orders"),
        ("s3a://lake/orders/", "s3://lake orders"),
        ("gs://lake/orders", "gs://lake orders"),
        ("hdfs://namenode:8020/orders", "hdfs://namenode:8020 /orders"),
        ("abfss://lake@account.dfs.core.windows.net/orders", "abfss://lake@account.dfs.core.windows.net orders"),
    ],
)
def test_paths(path, name):
    assert names(path) == [name]


@pytest.mark.parametrize(
    ("url", "table", "name"),
    [
        ("postgresql://DB/shop", "Orders", "postgres://db:5432 shop.public.orders"),
        ("postgresql://db:6432/shop?currentSchema=sales", '"Orders"', "postgres://db:6432 shop.sales.Orders"),
        ("postgresql://db/shop", "sales.orders", "postgres://db:5432 shop.sales.orders"),
        ("mysql://db/shop", "orders", "mysql://db:3306 shop.orders"),
        ("mariadb://db/shop", "`other`.orders", "mysql://db:3306 other.orders"),
        ("sqlserver://db;databaseName=shop", "[Orders]", "mssql://db:1433 shop.dbo.Orders"),
        ("oracle:thin:@//db/shop", "sales.orders", "oracle://db:1521 shop.SALES.ORDERS"),
        ("oracle:thin:@db:1522:sid", "sales.orders", "oracle://db:1522 sid.SALES.ORDERS"),
        ("postgresql://db/shop", "(SELECT 1 AS qty) q", "airflow-dq own name"),
        ("h2:mem:shop", "orders", "airflow-dq own name"),
    ],
)
def test_databases(url, table, name):
    assert names({"jdbc": {"url": f"jdbc:{url}", "table": table}}) == [name]


def test_a_connection_gives_its_server_and_no_login(airflow_database, monkeypatch):
    connection = {"conn_type": "postgres", "host": "db", "schema": "shop", "login": "me", "password": "hunter2"}
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", json.dumps(connection))
    assert names({"jdbc": {"conn_id": "shop", "table": "orders"}}) == ["postgres://db:5432 shop.public.orders"]


@pytest.mark.parametrize(
    ("table", "folder", "conf", "expected"),
    [
        ("Sales.Orders", "s3a://lake/orders", HIVE, ["s3://lake orders", "hive://meta:9083 sales.orders"]),
        ("orders", None, HIVE, ["hive://meta:9083 default.orders"]),
        ("lake.sales.orders", "/orders", HIVE | ICEBERG, ["file /orders", "hive://ice:9083 sales.orders"]),
        ("other.sales.orders", "file:/orders", HIVE | ICEBERG, ["file /orders"]),
        ("a_view", None, {}, ["airflow-dq a_view"]),
    ],
)
def test_tables(table, folder, conf, expected):
    assert names({"table": table}, folder, conf) == expected


def test_a_job_tells_where_a_table_keeps_its_files(spark, tmp_path):
    folder = write_rows(tmp_path / "orders/part-0.parquet", [(1, 0, "mon")]).parent
    spark.sql(f"CREATE TABLE traced (qty BIGINT, Location STRING) USING parquet LOCATION 'file://{folder}'")
    spark.sql("SELECT 1 AS qty").createOrReplaceTempView("untraced")
    try:
        table, view = (run_check(spark, check_job({"table": name})) for name in ("traced", "untraced"))
    finally:
        spark.sql("DROP TABLE traced")
    assert (names({"table": "traced"}, table.table_folder), view.table_folder) == ([f"file {folder}"], None)
    both = lineage.names_of(table.decision.check.source, table.table_folder, HIVE, table.report)
    (dataset,) = lineage.operator_lineage([(suite(POSITIVE), lineage.CheckedDataset(both, table.report))]).inputs
    (link,) = dataset.facets["symlinks"].identifiers
    assert (link.namespace, link.name, link.type) == ("hive://meta:9083", "default.traced", "TABLE")


def test_the_operator_reports_its_source(airflow, tmp_path):
    body = """
    def save(context, result):
        (found,) = context["task"].get_openlineage_facets_on_complete(context["ti"]).inputs
        (asserted,) = found.facets["dataQualityAssertions"].assertions
        context["ti"].xcom_push("lineage", [found.namespace, found.name, asserted.column, asserted.success])
    SparkCheckOperator(task_id="check", suite=SUITE, source=SOURCE, post_execute=save, **ENGINE)
    """
    source = write_rows(tmp_path / "in.parquet", [(1, 0, "mon")])
    run = airflow.run(body, SUITE={"name": "s", "rules": [POSITIVE | {"action": "warn"}]}, SOURCE=source)
    assert run.xcoms["check", "lineage"] == ["file", str(source), "qty", False]


def test_a_publish_reports_its_target(airflow, tmp_path):
    body = """
    def save(context, result):
        for found in context["task"].get_openlineage_facets_on_complete(context["ti"]).outputs:
            context["ti"].xcom_push("lineage", [found.name, found.outputFacets["outputStatistics"].rowCount])
    quality_gate("g", suite=SUITE, source=SOURCE, target=TARGET, mode="append", discard=True,
                 post_execute=save, **ENGINE)
    """
    source = write_rows(tmp_path / "in.parquet", [(1, 0, "mon"), (2, 5, "mon")])
    rules = [POSITIVE | {"action": "drop"}]
    run = airflow.run(body, SUITE={"name": "s", "rules": rules}, SOURCE=source, TARGET=tmp_path / "out")
    assert run.xcoms["g.publish", "lineage"] == [str(tmp_path / "out"), 1]
