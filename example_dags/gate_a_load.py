"""Gate a load: extract a day of flights, keep the good rows, and quarantine the rest.

Trigger it with the day, or the logical date, 2013-02-08 to see a blizzard halt it.
"""

import csv
import gzip
import os
from datetime import date
from pathlib import Path

from airflow.sdk import DAG, Param, task

from airflow_dq import quality_gate

OUTPUT = Path(os.environ.get("DQ_EXAMPLE_OUTPUT", "/tmp/airflow-dq-examples"))
# With neither variable set, jobs run on this machine's Spark.
SPARK = {"conn_id": os.environ.get("DQ_EXAMPLE_CONN_ID"), "engine": os.environ.get("DQ_EXAMPLE_ENGINE")}
# One value names the data, the batch and the check's date. The sample has only January and February 2013.
DAY = "{{ params.day or (ds if ds is defined and '2013' < ds < '2013-03' else '2013-01-15') }}"

with DAG("gate_a_load", params={"day": Param(None, type=["null", "string"], format="date")}, tags=["data quality"]):

    @task
    def extract(day: str) -> str:
        landed = OUTPUT / "landing" / f"{day}.csv"
        landed.parent.mkdir(parents=True, exist_ok=True)
        with gzip.open(Path(__file__).parent / "data/flights.csv.gz", "rt") as source, landed.open("w") as out:
            header, *flights = csv.reader(source)
            csv.writer(out).writerows([header, *(row for row in flights if str(date(*map(int, row[:3]))) == day)])
        return str(landed)

    @task
    def load(ti) -> None:
        print("Loading", ti.xcom_pull(task_ids="flights.publish")["rows_kept"], "checked flights")

    gate = quality_gate(
        group_id="flights",
        suite="rules/flights.yaml",
        source=extract(DAY),
        now=DAY,
        target=OUTPUT / "silver/flights",
        mode="append",
        quarantine=OUTPUT / "quarantine/flights",
        batch_id=DAY,
        **SPARK,
    )
    gate >> load()
