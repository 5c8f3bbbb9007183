"""Suites inside the user's own Spark job: decorators and streams."""
