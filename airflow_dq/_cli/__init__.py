"""The airflow-dq command."""
