"""The Spark settings with which our own sessions start. The user's conf overrides each of them."""

import os
from collections.abc import Mapping

from airflow_dq._core.jobs import CheckJob, Destination, Job, PublishJob, ResolvedLocation

SMALL_BYTES = 2_000_000
# Spark's log quotes a row whenever a task fails on one.
_QUIET = {"spark.log.level": "OFF", "spark.ui.showConsoleProgress": "false"}
# With fewer, Spark sorts all rows to put those that may be dropped into files of their own.
_STAGING = {"spark.sql.maxConcurrentOutputFileWriters": "3"}
_LOCAL = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    # Or a pattern that overflows a task's stack ends the driver too, and nothing can say which rule it was.
    "spark.executor.killOnFatalError.depth": "0",
    "spark.sql.shuffle.partitions": str(4 * (os.cpu_count() or 1)),
}
# On a small file, compiling code, planning stages and a collector for large heaps take longer than they save.
_SMALL = {
    "spark.driver.defaultJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+NeverActAsServerClassMachine",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.shuffle.partitions": "1",
}


def defaults(
    job: Job | list[ResolvedLocation], conf: Mapping[str, object], is_local: bool, writing: Destination | None = None
) -> dict[str, str]:
    """`writing` is where the same session will publish what the job checks."""
    locations, settings = locations_of(job, writing), _QUIET | _STAGING
    if is_local:
        settings |= _LOCAL | (_SMALL if _is_small(_read_by(job, writing)) else {})
    # Spark's default catalog starts empty and ends with the job, and a table written there with it.
    kinds = {location.kind for location in locations}
    names_a_metastore = any("hive.metastore" in name or "javax.jdo" in name for name in conf)
    if "table" in kinds or ("query" in kinds and names_a_metastore):
        settings["spark.sql.catalogImplementation"] = "hive"
    else:
        # Only Hive wants Spark's default, INT96. Other readers take that for a time without a zone.
        settings["spark.sql.parquet.outputTimestampType"] = "TIMESTAMP_MICROS"
    return settings


def locations_of(job: Job | list[ResolvedLocation], writing: Destination | None = None) -> list[ResolvedLocation]:
    return [*(job if isinstance(job, list) else job.locations), *(writing.locations if writing else [])]


def _read_by(job: Job | list[ResolvedLocation], writing: Destination | None) -> list[ResolvedLocation]:
    """A merge and the reference `target` read the target too, once there is one."""
    if isinstance(job, PublishJob):
        return _read_by(job.decision.check, job.destination)
    if not isinstance(job, CheckJob):
        return locations_of(job)
    destination = writing or job.destination
    if (
        destination
        and (destination.merge or job.needs_destination)
        and destination.target
        and not _is_new(destination.target)
    ):
        return [*job.inputs, destination.target]
    return job.inputs


def _is_new(location: ResolvedLocation) -> bool:
    return location.kind == "path" and location.address.startswith("/") and not os.path.exists(location.address)


def _is_small(locations: list[ResolvedLocation]) -> bool:
    size = 0
    for location in locations:
        if location.kind != "path" or not os.path.exists(location.address):
            return False
        inside = (os.path.join(folder, name) for folder, _, names in os.walk(location.address) for name in names)
        for file in [location.address] if os.path.isfile(location.address) else inside:
            size += os.path.getsize(file) if os.path.exists(file) else 0
            if size > SMALL_BYTES:
                return False
    return True
