"""Options for Spark's JDBC reader and writer, and reading in parallel."""

from __future__ import annotations

from pyspark.sql import DataFrame
from pyspark.sql.types import NumericType

from airflow_dq._core.errors import JobError, suggestion
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._engine.backends import Feature
from airflow_dq._engine.bind.columns import Names
from airflow_dq._storage.environment import SparkEnvironment

# A jar given with --jars is found only when its driver is named.
_DRIVERS = {
    "postgresql": "org.postgresql.Driver",
    "mysql": "com.mysql.cj.jdbc.Driver",
    "mariadb": "org.mariadb.jdbc.Driver",
    "sqlserver": "com.microsoft.sqlserver.jdbc.SQLServerDriver",
    "oracle": "oracle.jdbc.OracleDriver",
}
_OF_PARALLEL_READS = ("partitioncolumn", "numpartitions")
_USUAL_CONNECTIONS = "4"


def options(env: SparkEnvironment, location: ResolvedLocation) -> dict[str, str]:
    env.backend.require(Feature.JDBC)
    given = {**env.credentials.get(location.address, {}), **location.options}
    driver = _DRIVERS.get(given["url"].split(":")[1])
    # Without a fetch size, PostgreSQL's driver loads a whole result into memory.
    defaults = {"fetchsize": "10000", "driver": driver, "customSchema": location.schema}
    return {**{name: value for name, value in defaults.items() if value}, **given}


def read(env: SparkEnvironment, location: ResolvedLocation) -> DataFrame:
    """With partitionColumn, the bounds that Spark wants are found here, and a query is allowed too."""
    given = {name.lower(): value for name, value in location.options.items()}
    chosen = options(env, location)
    if "partitioncolumn" not in given:
        return _load(env, chosen)
    if "query" in chosen:
        chosen["dbtable"] = f"({chosen.pop('query')}) dq_rows"
    if not {"lowerbound", "upperbound"} & given.keys():
        whole = {name: value for name, value in chosen.items() if name.lower() not in _OF_PARALLEL_READS}
        bounds = _bounds(env, whole, given["partitioncolumn"])
        return _load(env, {"numPartitions": _USUAL_CONNECTIONS, **chosen, **bounds} if bounds else whole)
    return _load(env, chosen)


def _load(env: SparkEnvironment, chosen: dict[str, str]) -> DataFrame:
    return env.spark.read.format("jdbc").options(**chosen).load()


def _bounds(env: SparkEnvironment, whole: dict[str, str], name: str) -> dict[str, str]:
    """The database works them out. They only spread the work: Spark reads the rows outside them too."""
    schema = _load(env, whole).schema
    column = Names(schema).get(name)
    if column is None:
        raise JobError(f"partitionColumn: there is no column '{name}'. {suggestion(name, schema.names, 'columns')}")
    mark = "`" if whole["url"].startswith(("jdbc:mysql", "jdbc:mariadb")) else '"'
    quoted = mark + column.name.replace(mark, 2 * mark) + mark
    query = f"(SELECT min({quoted}) AS dq_low, max({quoted}) AS dq_high FROM {whole['dbtable']}) dq_bounds"
    found = _load(env, {**{key: value for key, value in whole.items() if key != "customSchema"}, "dbtable": query})
    low, high = found.selectExpr("CAST(dq_low AS STRING)", "CAST(dq_high AS STRING)").collect()[0]
    if low is None:
        return {}
    is_number = isinstance(column.dataType, NumericType)  # whose bounds Spark takes only as whole numbers
    return {
        "lowerBound": str(int(float(low))) if is_number else low,
        "upperBound": str(int(float(high))) if is_number else high,
    }
