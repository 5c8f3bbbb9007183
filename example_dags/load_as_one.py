"""Load planes and flights as one. A plane that is dropped takes its flights into the quarantine."""

import os
from pathlib import Path

from airflow.sdk import DAG

from airflow_dq import quality_gates

OUTPUT = Path(os.environ.get("DQ_EXAMPLE_OUTPUT", "/tmp/airflow-dq-examples"))
# With neither variable set, jobs run on this machine's Spark.
SPARK = {"conn_id": os.environ.get("DQ_EXAMPLE_CONN_ID"), "engine": os.environ.get("DQ_EXAMPLE_ENGINE")}
# The reference "planes" has no location: it is the table of that name, as it will be after this load.
FLIGHTS = {
    "name": "fleet_flights",
    "rules": [{"kind": "exists_in", "column": "tailnum", "reference": "planes", "action": "drop"}],
}


def table(name: str, suite: object, file: str) -> dict:
    return {
        "suite": suite,
        "source": {"path": f"data/{file}", "options": {"nullValue": "NA"}},
        "target": OUTPUT / "fleet" / name,
        "quarantine": OUTPUT / "quarantine/fleet" / name,
        "mode": "overwrite",
    }


with DAG("load_as_one", tags=["data quality"]):
    quality_gates(
        "fleet",
        {
            "planes": table("planes", "rules/planes.yaml", "planes.csv"),
            "flights": table("flights", FLIGHTS, "flights.csv.gz"),
        },
        **SPARK,
    )
