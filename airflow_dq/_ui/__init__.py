"""The pages inside Airflow, and a check saved as a file. They load nothing, and work without their script."""
