"""What a job needs from Airflow connections."""

import json
from collections.abc import Iterable
from importlib import util
from typing import Any
from urllib.parse import quote

from airflow_dq._core import secrets
from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import Credentials, ResolvedLocation

_URLS = {
    "postgres": "jdbc:postgresql://{server}/{database}",
    "mysql": "jdbc:mysql://{server}/{database}",
    "mssql": "jdbc:sqlserver://{server};databaseName={database}",
    "oracle": "jdbc:oracle:thin:@//{server}/{database}",
}
# These extras speak to Airflow's hook. All others are for the database's client.
_OF_HOOK = {
    *("iam", "redshift", "redshift-serverless", "cluster-identifier", "workgroup-name", "aws_conn_id", "azure_conn_id"),
    *("cursor", "client", "driver_path", "placeholder", "sqlalchemy_scheme", "sqlalchemy_query", "service_name"),
}
# Where JDBC's names are others. Its drivers ignore a name that they do not know.
_IN_JDBC = {
    "driver_class": "driver",
    "application_name": "ApplicationName",
    "channel_binding": "channelBinding",
    "gssencmode": "gssEncMode",
}


def get(conn_id: str) -> Any:
    if util.find_spec("airflow") is None:
        raise JobError(
            f"'{conn_id}' names an Airflow connection, but this Python has no Airflow. Give the database as "
            "jdbc: {url: ...}, or read it yourself and pass the DataFrame."
        )
    from airflow_dq._compat import AirflowNotFoundException, get_connection

    try:
        return get_connection(conn_id)
    except AirflowNotFoundException:
        raise JobError(f"The Airflow connection '{conn_id}' does not exist. Create it, or correct its id.") from None


def credentials(locations: Iterable[ResolvedLocation]) -> Credentials:
    return {
        location.address: _jdbc_options(location)
        for location in locations
        if location.kind == "jdbc" and not location.address.startswith("jdbc:")
    }


def _jdbc_options(location: ResolvedLocation) -> dict[str, str]:
    connection = get(location.address)
    host, (user, password, port) = connection.host or "", login_of(connection)
    server = f"{host}:{port}" if port else host
    database = connection.extra_dejson.get("service_name") or connection.schema or ""
    template = _URLS.get(connection.conn_type, "")
    url = host if host.startswith("jdbc:") else template.format(server=server, database=database)
    if not url and "url" not in location.options:
        raise JobError(
            f"The connection '{location.address}' is of type {connection.conn_type}. Use one of "
            f"{', '.join(_URLS)}, or put a jdbc: URL in its host."
        )
    options = {_IN_JDBC.get(name, name): value for name, value in client_options(connection).items()}
    if connection.conn_type == "postgres" and "connect_timeout" in options:  # other drivers count milliseconds
        options["connectTimeout"] = options.pop("connect_timeout")
    return options | {name: value for name, value in {"url": url, "user": user, "password": password}.items() if value}


def login_of(connection: Any) -> tuple[str | None, str | None, int | None]:
    """The user, the password and the port. With the extra `iam`, Airflow's hook fetches a token."""
    if not connection.extra_dejson.get("iam"):
        return connection.login, connection.password, connection.port
    try:
        hook = connection.get_hook()
        login, token, port = hook.get_iam_token(connection)
    except Exception as error:  # each cloud's client has errors of its own
        raise JobError(
            f"The connection '{connection.conn_id}' has the extra iam, but Airflow's hook gave no token "
            f"({type(error).__name__}). Install that database's provider and that cloud's, and check their connection."
        ) from None
    return login, token, port


def client_options(connection: Any) -> dict[str, str]:
    extras = {name: value for name, value in connection.extra_dejson.items() if name not in _OF_HOOK}
    texts = {name: value if isinstance(value, str) else json.dumps(value) for name, value in extras.items()}
    return {name: text for name, text in texts.items() if text not in ("", "null")}


def connect_url(connection: Any) -> tuple[str, list[str]]:
    """The URL of a spark_connect connection, and the secrets in it. The Spark provider's drops most extras."""
    from airflow.providers.apache.spark.hooks.spark_connect import SparkConnectHook

    url = SparkConnectHook(connection.conn_id).get_connection_url()
    extras = client_options(connection)
    more = "".join(f";{name}={quote(value, safe='')}" for name, value in extras.items() if f";{name}=" not in url)
    return url + more, [connection.password or "", *secret_values(extras).values()]


def secret_values(settings: dict[str, Any]) -> dict[str, str]:
    return {
        name: str(value)
        for name, value in settings.items()
        if (secrets.is_secret(name) and ".secretKeyRef." not in name) or secrets.holds_secret(str(value))
    }


def public_values(settings: dict[str, Any]) -> dict[str, str]:
    hidden = secret_values(settings)
    return {name: str(value) for name, value in settings.items() if name not in hidden}
