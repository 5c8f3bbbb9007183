"""Tells a path from the name of something else, so that no table's or asset's name becomes a folder."""

import os
import re
from collections.abc import Mapping
from typing import Any

from airflow_dq._core.errors import SuiteError

_SCHEME = re.compile(r"([A-Za-z][\w+.-]+):(?=/)|(jdbc|urn|arn|x-[\w+.-]+):", re.IGNORECASE)
# A cluster may add file systems, so a path may have any scheme but these. An Asset needs one of _FILE_SYSTEMS.
_NO_FILES = re.compile(
    r"(postgres(ql)?|mysql|mariadb|mssql|sqlserver|oracle|sqlite|duckdb|db2|teradata|vertica|clickhouse|mongodb"
    r"|redshift|snowflake|bigquery|databricks|athena|glue|hive|trino|presto|iceberg|delta|kafka|jdbc|urn|arn)(\+.*)?"
    r"|x-.*|.*_.*"
)
_FILE_SYSTEMS = re.compile(
    r"s3[an]?|gc?s|abfss?|wasbs?|adl|s?(web)?hdfs|viewfs|dbfs|oss|cosn?|obs|oci|swift|ofs|o3fs|alluxio|lakefs"
)
_LOCAL_FILE = re.compile(r"(file:(//(localhost)?)?)?/(?!/)")
_DOTTED_NAME = re.compile(r"([\w$:-]+|`[^`]+`)(\.([^\W\d][\w$@-]*|`[^`]+`))+")
_ICEBERG_SELECTOR = re.compile(r"#(branch|tag|snapshot_id|at_timestamp)_[^/]*$")
_FORMAT_SUFFIX = re.compile(
    r".*\.(parquet|parq|pq|orc|avro|csv|tsv|txt|json|jsonl|ndjson)(\.(gz|bz2|zst|lz4|snappy))?|[^.]+\.(delta|iceberg)",
    re.IGNORECASE,
)
_NAME_A_TABLE = "Name a table as {'table': 'db.name'}, or one in a database as {'jdbc': {'conn_id': ..., 'table': ...}}"


def is_asset(value: Any) -> bool:
    """Also an alias, a reference or a condition. Airflow is not imported, because suites load without it."""
    return any(kind.__name__ == "BaseAsset" for kind in type(value).__mro__)


def of_asset(value: Any) -> Any:
    """An Asset's URI, and any other value as it is. Raise `ValueError` for an asset that has no path."""
    if not is_asset(value):
        return value
    way_on = f"Give a path or a location here, and the asset in inlets or outlets. {_NAME_A_TABLE}"
    if not hasattr(value, "__fspath__"):
        raise ValueError(f"an {type(value).__name__} does not say where rows are. {way_on}")
    uri = value.uri
    if "?" in uri or not (_LOCAL_FILE.match(uri) or _FILE_SYSTEMS.fullmatch(_scheme(uri))):
        raise ValueError(f"the URI of the asset '{value.name}' is no absolute path on a file system. {way_on}")
    return uri


def without_assets(value: Any, role: str) -> Any:
    """A location, or a dict of them, with each Asset's URI in its place."""
    if isinstance(value, Mapping):
        return {key: without_assets(inner, role) for key, inner in value.items()}
    try:
        return of_asset(value)
    except ValueError as cause:
        raise SuiteError(f"{role}: {cause}") from None


def require_file_system(path: str) -> None:
    if _NO_FILES.fullmatch(scheme := _scheme(path)):
        raise ValueError(f"an address that starts with {scheme}: is no path on a file system. {_NAME_A_TABLE}")


def require_no_table_name(path: str, address: str, role: str) -> None:
    """Refuse to make a folder called silver.orders. `address` is where the path leads."""
    if os.path.isdir(address):
        return
    if _ICEBERG_SELECTOR.search(path):
        raise SuiteError(f"{role}: {path} names a part of an Iceberg table. Name a branch as db.table.branch_name")
    if _DOTTED_NAME.fullmatch(path) and not _FORMAT_SUFFIX.fullmatch(path):
        flag = "--table" if role == "table" else f"--{role}-table"
        raise SuiteError(
            f"{role}: '{path}' looks like a table's name, but is given as a path. For the table, write "
            f"{{'table': '{path}'}}, or {flag} in a command. For a folder, write ./{path}"
        )


def _scheme(address: str) -> str:
    found = _SCHEME.match(address)
    return (found[1] or found[2]).lower() if found else ""
