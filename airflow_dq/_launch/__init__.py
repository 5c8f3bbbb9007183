"""Starts or reaches the Spark that runs a job."""
