"""The check and publish jobs, as they run beside Spark."""
