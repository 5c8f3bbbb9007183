"""Executes plans on Spark. It imports only pyspark, and uses only calls that Spark Connect has."""
