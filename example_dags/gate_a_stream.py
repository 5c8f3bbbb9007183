"""Gate a stream: each run takes the files that have landed since the last one, and then stops."""

import gzip
import os
from pathlib import Path

from airflow.sdk import DAG, task

from airflow_dq import split_stream
from airflow_dq.operators import PolicyBranchOperator

OUTPUT = Path(os.environ.get("DQ_EXAMPLE_OUTPUT", "/tmp/airflow-dq-examples"))
LANDING = OUTPUT / "landing/stream"
SUITE = {
    "name": "flight_stream",
    "rules": [
        {"kind": "not_null", "name": "departed", "column": "dep_time", "action": "drop"},
        {"kind": "in_set", "column": "origin", "values": ["EWR", "JFK", "LGA"], "action": "halt"},
    ],
}

with DAG("gate_a_stream", max_active_runs=1, tags=["data quality"]):

    @task
    def land() -> str:
        """Stands for whatever delivers the files."""
        with gzip.open(Path(__file__).parent / "data/flights.csv.gz", "rt") as source:
            header, *flights = source.readlines()[:2001]
        LANDING.mkdir(parents=True, exist_ok=True)
        for start in (0, 1000):
            (LANDING / f"{start}.csv").write_text("".join([header, *flights[start : start + 1000]]))
        return ", ".join(f"{column} STRING" for column in header.strip().split(","))

    # Without a connection the Spark provider starts Spark in the task.
    @task.pyspark(config_kwargs={"spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"})
    def ingest(schema, spark) -> None:
        flights = spark.readStream.option("maxFilesPerTrigger", 1).csv(
            str(LANDING), schema, header=True, nullValue="NA"
        )
        stream = split_stream(flights, SUITE, quarantine=OUTPUT / "quarantine/stream")
        stream.run(OUTPUT / "silver/stream", checkpoint=OUTPUT / "checkpoints/stream")

    @task
    def tell_operations(ti) -> None:
        print("Cancelled:", ti.xcom_pull(task_ids="ingest", key="anomaly_counts")["departed"])

    policy = PolicyBranchOperator(task_id="policy", check_task_id="ingest", routes={"departed": "tell_operations"})
    ingest(land()) >> policy >> tell_operations()
