"""Plans, reports and policy: what Airflow and the cluster share. Standard library only."""
