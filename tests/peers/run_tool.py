"""Runs one tool on each scenario, in that tool's own environment: python run_tool.py TOOL CHECKS TABLES.

It writes each check's outcome to outcomes.json: pass, warn, fail, or none where the tool reaches none.
"""

import json
import os
import shutil
import sys
from pathlib import Path

os.environ |= {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "GX_ANALYTICS_ENABLED": "false"}
os.environ |= {"SODA_CORE_TELEMETRY_ENABLED": "false", "TZ": "UTC"}
TABLES = ("orders", "earlier", "customers")


def database(scenario, path=":memory:"):
    import duckdb

    connection = duckdb.connect(path)
    for table in TABLES:
        connection.execute(f"CREATE OR REPLACE TABLE {table} AS FROM '{scenario}/{table}.parquet'")
    return connection


def dbt(checks, scenarios):
    """DQ_DBT_PACKAGES lists folders with dbt_utils and dbt_expectations. Without them, their tests are left out."""
    import yaml
    from dbt.cli.main import dbtRunner

    stated, packages = yaml.safe_load(checks.read_text()), os.environ.get("DQ_DBT_PACKAGES", "").split()
    for folder in packages:
        shutil.copytree(Path(folder, "macros"), Path("dbt_packages", Path(folder).name, "macros"))
        Path("dbt_packages", Path(folder).name, "dbt_project.yml").write_text(f"name: {Path(folder).name}")
    (orders,) = stated["sources"][0]["tables"]
    for owner in [] if packages else [orders, *orders["columns"]]:
        owner["data_tests"] = [test for test in owner["data_tests"] if "." not in next(iter(test))]
    stated["sources"][0]["tables"] += [{"name": "earlier", "freshness": None}, {"name": "customers", "freshness": None}]
    Path("models").mkdir()
    Path("models/schema.yml").write_text(yaml.safe_dump(stated))
    Path("dbt_project.yml").write_text("{name: shop, profile: shop}")
    Path("profiles.yml").write_text("shop: {target: it, outputs: {it: {type: duckdb, path: shop.duckdb}}}")
    runner = dbtRunner(dbtRunner().invoke(["parse", "--quiet"]).result)
    for scenario in scenarios:
        database(scenario, "shop.duckdb").close()
        tests = runner.invoke(["test", "--quiet", "--no-write-json"])
        assert tests.result, tests.exception
        assert not [one.message for one in tests.result if one.status == "error"]
        (fresh,) = runner.invoke(["source", "freshness", "--quiet"]).result
        found = {one.node.name: str(one.status) for one in tests.result}
        yield found | {"freshness": {"error": "fail", "runtime error": "none"}.get(fresh.status, str(fresh.status))}


def sodacl(checks, scenarios):
    from soda.common.config_helper import ConfigHelper

    ConfigHelper.get_instance().upsert_value("send_anonymous_usage_stats", False)
    from soda.scan import Scan

    for scenario in scenarios:
        scan = Scan()
        scan.add_duckdb_connection(database(scenario))
        scan.set_data_source_name("duckdb")
        scan.add_sodacl_yaml_str(checks.read_text())
        scan.execute()
        yield {check.name: check.outcome.value if check.outcome else "none" for check in scan._checks}


def soda_contract(checks, scenarios):
    from soda_core.common.yaml import ContractYamlSource
    from soda_core.contracts.contract_verification import ContractVerificationSession
    from soda_duckdb import DuckDBDataSource

    outcomes = {"PASSED": "pass", "WARN": "warn", "FAILED": "fail", "NOT_EVALUATED": "none"}
    for scenario in scenarios:
        source = DuckDBDataSource.from_existing_cursor(database(scenario), name="shop")
        session = ContractVerificationSession.execute(
            [ContractYamlSource.from_str(checks.read_text())], data_source_impls=[source]
        )
        (result,) = session.contract_verification_results
        assert result.check_results, session.get_logs_str()
        yield {found.check.name: outcomes[found.outcome.name] for found in result.check_results}


def great_expectations(checks, scenarios):
    """It saves the suite itself, as suite.json, so that the import reads what the tool writes."""
    import great_expectations as gx
    from pyspark.sql import SparkSession

    conf = {"spark.ui.enabled": "false", "spark.sql.shuffle.partitions": "1", "spark.driver.host": "127.0.0.1"}
    conf |= {"spark.sql.adaptive.enabled": "false", "spark.sql.codegen.wholeStage": "false"}
    conf |= {"spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1", "spark.sql.codegen.factoryMode": "NO_CODEGEN"}
    spark = SparkSession.builder.master("local[1]").config(map=conf).getOrCreate()
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}
    namespace = {**vars(gx.expectations), "Column": gx.expectations.row_conditions.Column}
    lines = [line for line in checks.read_text().splitlines() if not line.startswith("#")]
    suite = gx.ExpectationSuite("orders")
    for number, line in enumerate(lines):
        expectation = eval(line, namespace)
        expectation.description = f"c{number}"
        suite.add_expectation(expectation)
    Path("suite.json").write_text(json.dumps(suite.to_json_dict()))
    batches = (
        context.data_sources.add_spark("shop").add_dataframe_asset("orders").add_batch_definition_whole_dataframe("all")
    )
    for scenario in scenarios:
        batch = batches.get_batch({"dataframe": spark.read.parquet(f"{scenario}/orders.parquet")})
        found = {}
        for result in batch.validate(suite).results:
            stated = result.expectation_config
            failure = "fail" if stated.severity == "critical" else "warn"
            has_raised = "'raised_exception': True" in repr(result.exception_info)
            found[stated.description] = "none" if has_raised else "pass" if result.success else failure
        yield found


if __name__ == "__main__":
    tool, checks, tables = sys.argv[1:]
    scenarios = sorted(Path(tables).iterdir())
    found = zip((scenario.name for scenario in scenarios), globals()[tool](Path(checks), scenarios), strict=True)
    Path("outcomes.json").write_text(json.dumps(dict(found)))
