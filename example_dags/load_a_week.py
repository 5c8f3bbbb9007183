"""Load a week of changes to orders: each day's file is merged into one Delta table.

The files hold late rows, deletes and bad rows. Unpause the DAG to load the week. Then backfill a day, and see that
its changes do not undo later ones:

    airflow backfill create --dag-id load_a_week --from-date 2026-03-04 --to-date 2026-03-04 \\
        --reprocess-behavior completed
"""

import os
from datetime import UTC, datetime
from pathlib import Path

from airflow.sdk import DAG, task

from airflow_dq import quality_gate

OUTPUT = Path(os.environ.get("DQ_EXAMPLE_OUTPUT", "/tmp/airflow-dq-examples"))
# Sail, from the extra "sail", has Delta built in. A Spark that the connection names must be set up for Delta.
CONN_ID = os.environ.get("DQ_EXAMPLE_CONN_ID")
SPARK = {"conn_id": CONN_ID, "engine": os.environ.get("DQ_EXAMPLE_ENGINE", None if CONN_ID else "sail")}

with DAG(
    "load_a_week",
    schedule="@daily",
    start_date=datetime(2026, 3, 2, tzinfo=UTC),
    end_date=datetime(2026, 3, 8, tzinfo=UTC),
    catchup=True,
    # A delete leaves no trace, so an earlier day that ran after it would bring the order back.
    max_active_runs=1,
    tags=["data quality"],
):

    @task
    def report(ti) -> None:
        published = ti.xcom_pull(task_ids="orders.publish")
        print(f"Changes: {published['rows_kept']}. Orders replaced or deleted: {published['rows_replaced']}.")

    gate = quality_gate(
        group_id="orders",
        suite="rules/order_changes.yaml",
        source="data/orders/{{ ds }}.csv",
        target={"path": OUTPUT / "silver/orders", "format": "delta"},
        mode="merge",
        merge_order="updated_at",
        delete_when="op = 'D'",
        quarantine=OUTPUT / "quarantine/orders",
        batch_id="{{ ds }}",
        **SPARK,
    )
    gate >> report()
