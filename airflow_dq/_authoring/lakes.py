"""Lists the tables of a folder, of a catalog's schema or of a database, each under a name for its suite."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError, SourceMissing, SuiteError
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._engine.backends import failures
from airflow_dq._storage import jdbc
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs import layout
from airflow_dq._storage.fs.stores import Store, is_hidden

MAX_TABLES = 500
_PART_OF_A_TABLE = re.compile(r"part[-_.]?\d|data_\d+\.|.*=|\d+_\d+$")
_TABLES_OF_A_DATABASE = (
    "SELECT table_schema AS dq_schema, table_name AS dq_table FROM information_schema.tables "
    "WHERE table_type = 'BASE TABLE' AND table_schema "
)


def name_of_file(path: str) -> str:
    """`data/daily orders.csv.gz` gives `daily_orders`."""
    return _plain(path.rpartition("/")[2].partition(".")[0])


def in_folder(env: SparkEnvironment, folder: ResolvedLocation) -> dict[str, ResolvedLocation]:
    """Each data file and each folder in it is a table, unless they are the parts of one."""
    store, path = env.store(folder.address), folder.address
    names = _entries(store, path) or [""]
    found = [replace(folder, address=f"{path}/{name}".removesuffix("/")) for name in names]
    return _named([(name_of_file(one.address), one.address.rpartition("/")[2], one) for one in found], path)


def holds_several(env: SparkEnvironment, path: str) -> bool:
    with suppress(OSError, JobError, *failures.SPARK_ERRORS):  # reading it says what is wrong
        return len(_entries(env.store(path), path)) > 1
    return False


def _entries(store: Store, path: str) -> list[str]:
    """The names in a folder that look like tables of their own."""
    if store.kind(path) != "folder" or layout.table_format(store, path):
        return []
    names = store.names(path)
    if "_SUCCESS" in names or any(map(_PART_OF_A_TABLE.match, names)):
        return []
    return sorted(
        name for name, is_folder in names.items() if not is_hidden(name) and (is_folder or layout.format_of(name))
    )


def in_schema(env: SparkEnvironment, schema: ResolvedLocation) -> dict[str, ResolvedLocation]:
    quoted = ".".join(sql.name(part.strip("`")) for part in re.findall(r"`[^`]+`|[^.]+", schema.address))
    if not env.spark.catalog.databaseExists(quoted):
        raise SourceMissing(f"The catalog has no schema {schema.address}.")
    listed = env.spark.sql(f"SHOW TABLES IN {quoted}").collect()
    names = sorted(row["tableName"] for row in listed if not row["isTemporary"])
    found = [(name, name, replace(schema, address=f"{schema.address}.{_quoted(name, '`')}")) for name in names]
    return _named(found, f"The schema {schema.address}")


def in_database(env: SparkEnvironment, database: ResolvedLocation) -> dict[str, ResolvedLocation]:
    """Of PostgreSQL, MySQL, MariaDB or SQL Server, which all have an information_schema."""
    is_mysql = jdbc.options(env, database)["url"].startswith(("jdbc:mysql", "jdbc:mariadb"))
    schemas = "= database()" if is_mysql else "NOT IN ('information_schema', 'pg_catalog', 'sys')"
    options = {name: value for name, value in database.options.items() if name != "dbtable"}
    listed = jdbc.read(env, replace(database, options=options | {"query": _TABLES_OF_A_DATABASE + schemas}))
    found = []
    for schema, name in sorted(listed.collect()):
        table = ".".join(_quoted(part, "`" if is_mysql else '"') for part in (schema, name))
        found.append((name, f"{schema}_{name}", replace(database, options=options | {"dbtable": table})))
    return _named(found, "The database")


def _quoted(name: str, mark: str) -> str:
    return name if re.fullmatch("[a-z_][a-z0-9_]*", name) else mark + name.replace(mark, 2 * mark) + mark


def _plain(name: str) -> str:
    return re.sub(r"\W+", "_", name) or "table"


def _named(tables: list[tuple[str, str, ResolvedLocation]], owner: str) -> dict[str, ResolvedLocation]:
    """Each table has a short name, and a longer one for where the short ones clash."""
    if not tables:
        raise SourceMissing(f"{owner} has no tables.")
    if len(tables) > MAX_TABLES:
        raise SuiteError(f"{owner} has over {MAX_TABLES} tables, which is the limit.")
    uses, named = Counter(_plain(short).lower() for short, _, _ in tables), dict[str, ResolvedLocation]()
    for short, long, location in tables:
        name = _plain(short if uses[_plain(short).lower()] == 1 else long)
        while name.lower() in map(str.lower, named):
            name += "_"
        named[name] = location
    return named
