"""Options for Spark's JDBC reader and writer."""

from __future__ import annotations

from airflow_dq._core.jobs import Place
from airflow_dq._storage.site import Site

# A jar given with --jars is found only when its driver is named.
_DRIVERS = {
    "postgresql": "org.postgresql.Driver",
    "mysql": "com.mysql.cj.jdbc.Driver",
    "mariadb": "org.mariadb.jdbc.Driver",
    "sqlserver": "com.microsoft.sqlserver.jdbc.SQLServerDriver",
    "oracle": "oracle.jdbc.OracleDriver",
}


def options(site: Site, place: Place) -> dict[str, str]:
    site.refuse_on_sail("JDBC")
    given = {**site.credentials.get(place.address, {}), **place.options}
    driver = _DRIVERS.get(given["url"].split(":")[1])
    # Without a fetch size, PostgreSQL's driver loads a whole result into memory.
    defaults = {"fetchsize": "10000", "driver": driver, "customSchema": place.schema}
    return {**{name: value for name, value in defaults.items() if value}, **given}
