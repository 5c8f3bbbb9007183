"""Which Delta or Iceberg table a location is, how far it has come, and what its commits have changed."""

from __future__ import annotations

import re
from dataclasses import dataclass

from pyspark.sql import DataFrame

from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs import layout
from airflow_dq._storage.read.delta_log import DeltaLog
from airflow_dq._storage.read.iceberg_log import IcebergLog, selector_of
from airflow_dq._storage.write import catalog

_RECENT_COMMITS = 200
# With these, a reader sees something else than the table's newest rows.
_OTHER_VERSION_OPTION = re.compile(r"(?i)branch|tag|.*snapshot-id|.*timestamp|.*asof|readchange.*")


@dataclass(frozen=True)
class Position:
    table: str  # the table's own UUID
    commit: str  # its newest version or its current snapshot. Empty if it has none


@dataclass(frozen=True)
class Changes:
    rewrite: str | None  # names the first commit that may have replaced or updated rows
    added: DataFrame | None  # None unless rows were only added, and those can be read by themselves


def table_id(env: SparkEnvironment, location: ResolvedLocation) -> str:
    """Empty if the location is no Delta or Iceberg table."""
    log = _log_of(env, location)
    return log.table_id() if log else ""


def position(env: SparkEnvironment, location: ResolvedLocation) -> Position | None:
    """None if the location is no Delta or Iceberg table, or names a branch or an older version of one."""
    log = _log_of(env, location)
    if log is None or any(map(_OTHER_VERSION_OPTION.fullmatch, location.options)):
        return None
    if isinstance(log, IcebergLog) and location.kind == "table" and selector_of(env, location.address):
        return None
    return Position(log.table_id(), log.newest())


def since(env: SparkEnvironment, location: ResolvedLocation, after: str, up_to: str) -> Changes:
    """What the commits in (after, up_to] did. The location's `where` and `schema` are left to the caller."""
    log = _log_of(env, location)
    found = log.between(after, up_to) if log else None
    if found is None:
        return Changes(f"the commits since {after or 'the first'}, which are no longer known", None)
    return Changes(*found)


def has_publishes(env: SparkEnvironment, location: ResolvedLocation) -> bool:
    """Whether a Delta or Iceberg table's recent history shows a commit of a gate."""
    log = _log_of(env, location)
    if isinstance(log, DeltaLog):
        return log.described_as("airflow-dq ", str(max(int(log.newest()) - _RECENT_COMMITS, -1))) is not None
    return log is not None and any("airflow-dq.load" in (one.get("summary") or {}) for one in log.snapshots())


def _log_of(env: SparkEnvironment, location: ResolvedLocation) -> DeltaLog | IcebergLog | None:
    format = _format_of(env, location)
    if format == "delta":
        return DeltaLog(env, location)
    return IcebergLog(env, location) if format == "iceberg" else None


def _format_of(env: SparkEnvironment, location: ResolvedLocation) -> str | None:
    address = location.address
    if location.kind == "path":
        may_be_table = layout.format_named(location.format) in (None, *layout.TABLE_FORMATS)
        return layout.table_format(env.store(address), address) if may_be_table else None
    if location.kind != "table" or not re.fullmatch(catalog.TABLE_NAME, address):
        return None
    table = catalog.describe(env, address)
    if table and table.format == "iceberg":
        # Its catalog may have answered from a cache, even for a table that another program has dropped.
        env.refresh(address)
        return "iceberg" if env.spark.catalog.tableExists(address) else None
    return table.format if table else None
