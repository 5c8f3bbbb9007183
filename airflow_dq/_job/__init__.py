"""The jobs, as they run beside Spark."""
