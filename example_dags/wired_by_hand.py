"""The operators wired by hand, with a route for one rule and a handler for a halt."""

import os
from pathlib import Path

from airflow.sdk import DAG, task

from airflow_dq.operators import HaltOperator, PolicyBranchOperator, SparkCheckOperator, SparkPublishOperator

OUTPUT = Path(os.environ.get("DQ_EXAMPLE_OUTPUT", "/tmp/airflow-dq-examples"))
# With neither variable set, jobs run on this machine's Spark.
SPARK = {"conn_id": os.environ.get("DQ_EXAMPLE_CONN_ID"), "engine": os.environ.get("DQ_EXAMPLE_ENGINE")}

with DAG("wired_by_hand", tags=["data quality"]):

    @task
    def tell_the_fleet_team(ti) -> None:
        counts = ti.xcom_pull(task_ids="check", key="anomaly_counts")
        print(counts["plane_known"], "flights were made by planes that are not in the registry")

    @task
    def call_for_help(ti) -> None:
        print("The flights are held back. See", ti.xcom_pull(task_ids="check")["report_path"])

    check = SparkCheckOperator(task_id="check", suite="rules/flights.yaml", **SPARK)
    policy = PolicyBranchOperator(
        task_id="policy",
        check_task_id="check",
        on_pass="publish",
        on_warn="publish",
        on_drop="publish",
        on_halt="call_for_help",
        routes={"plane_known": "tell_the_fleet_team"},
    )
    publish = SparkPublishOperator(
        task_id="publish",
        check_task_id="check",
        target=OUTPUT / "silver/flights_by_month",
        mode="overwrite_partitions",
        partition_by=["year", "month"],
        quarantine=OUTPUT / "quarantine/flights_by_month",
        batch_id="2013-01 and 2013-02",
    )

    check >> policy >> [publish, tell_the_fleet_team()]
    policy >> call_for_help() >> HaltOperator(task_id="halt")
