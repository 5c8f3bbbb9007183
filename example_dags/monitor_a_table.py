"""Monitor a table each day. Without a target, a gate only reads."""

import os
from datetime import UTC, datetime

from airflow.sdk import DAG

from airflow_dq import quality_gate

# With neither variable set, jobs run on this machine's Spark.
SPARK = {"conn_id": os.environ.get("DQ_EXAMPLE_CONN_ID"), "engine": os.environ.get("DQ_EXAMPLE_ENGINE")}
# The sample ends with February 2013, and a run that is started by hand may have no date.
DAY = "{{ ds if ds is defined and ds < '2013-03' else '2013-02-28' }}"

with DAG(
    "monitor_a_table",
    schedule="@daily",
    start_date=datetime(2013, 1, 1, tzinfo=UTC),
    tags=["data quality"],
):
    quality_gate(
        group_id="flights",
        suite="rules/flights_monitor.yaml",
        variables={"day": DAY},
        now=f"{DAY}T23:00:00Z",
        **SPARK,
    )
