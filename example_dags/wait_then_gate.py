"""Wait until the flights are fresh, then gate them."""

import os
from datetime import timedelta
from pathlib import Path

from airflow.sdk import DAG

from airflow_dq import quality_gate
from airflow_dq.sensors import FreshnessSensor

OUTPUT = Path(os.environ.get("DQ_EXAMPLE_OUTPUT", "/tmp/airflow-dq-examples"))
# With neither variable set, jobs run on this machine's Spark.
SPARK = {"conn_id": os.environ.get("DQ_EXAMPLE_CONN_ID"), "engine": os.environ.get("DQ_EXAMPLE_ENGINE")}

with DAG("wait_then_gate", tags=["data quality"]):
    wait = FreshnessSensor(
        task_id="wait_for_flights",
        source="data/flights.csv.gz",
        column="time_hour",
        max_age="6h",
        now="2013-03-01T06:00:00Z",  # the sample ends here; leave this out for live data
        poke_interval=timedelta(minutes=10),
        timeout=timedelta(hours=6),
        **SPARK,
    )
    wait >> quality_gate(
        group_id="flights",
        suite="rules/flights.yaml",
        target=OUTPUT / "silver/latest_flights",
        mode="overwrite",
        quarantine=OUTPUT / "quarantine/latest_flights",
        batch_id="latest",
        **SPARK,
    )
