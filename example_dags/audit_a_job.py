"""Audit a job that writes its own Delta table. Readers never see the 70 planes whose year is unknown.

It needs a Spark connection, such as spark_default with the host local[2]. The package is the one for Spark 4.2.
"""

import os
from pathlib import Path

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG

from airflow_dq import audit_gate

HERE = Path(__file__).parent
OUTPUT = Path(os.environ.get("DQ_EXAMPLE_OUTPUT", "/tmp/airflow-dq-examples"))
TABLE = f"delta.`{OUTPUT}/lake/planes`"
SPARK = {
    "conn_id": os.environ.get("DQ_EXAMPLE_CONN_ID", "spark_default"),
    "packages": "io.delta:delta-spark_4.2_2.13:4.4.1",
    "conf": {
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    },
}


def job(task_id: str, *arguments: str) -> SparkSubmitOperator:
    application = f"{HERE}/jobs/merge_planes.py"
    return SparkSubmitOperator(task_id=task_id, application=application, application_args=list(arguments), **SPARK)


with DAG("audit_a_job", tags=["data quality"]):
    gate = audit_gate(
        "planes",
        suite="rules/planes.yaml",
        table=TABLE,
        write=lambda staging: job("merge", staging.table, f"{HERE}/data/planes.csv"),
        quarantine=OUTPUT / "quarantine/planes",
        **SPARK,
    )
    job("create", TABLE) >> gate
