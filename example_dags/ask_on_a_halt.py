"""Ask a person when a check halts. This one does: 2.5% of the flights go to airports that the reference lacks.

Open the run's "Data quality" tab, or its required actions, to see why and to approve or reject the batch.
"""

import os
from pathlib import Path

from airflow.sdk import DAG

from airflow_dq import quality_gate

OUTPUT = Path(os.environ.get("DQ_EXAMPLE_OUTPUT", "/tmp/airflow-dq-examples"))
# With neither variable set, jobs run on this machine's Spark.
SPARK = {"conn_id": os.environ.get("DQ_EXAMPLE_CONN_ID"), "engine": os.environ.get("DQ_EXAMPLE_ENGINE")}

with DAG("ask_on_a_halt", tags=["data quality"]):
    quality_gate(
        group_id="routes",
        suite="rules/routes.yaml",
        target=OUTPUT / "silver/routes",
        mode="overwrite",
        quarantine=OUTPUT / "quarantine/routes",
        batch_id="sample",
        approval="4h",
        **SPARK,
    )
