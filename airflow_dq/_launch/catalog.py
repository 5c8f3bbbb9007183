"""Turns on Spark's Hive catalog for the jobs that need it."""

from collections.abc import Iterable, Mapping

from airflow_dq._core.jobs import Place


def conf_for(places: Iterable[Place], conf: Mapping[str, object]) -> dict[str, str]:
    """Spark's default catalog starts empty and ends with the job, and a table written there with it."""
    kinds = {place.kind for place in places}
    names_a_metastore = any("hive.metastore" in name or "javax.jdo" in name for name in conf)
    needs_hive = "table" in kinds or ("query" in kinds and names_a_metastore)
    return {"spark.sql.catalogImplementation": "hive"} if needs_hive else {}
