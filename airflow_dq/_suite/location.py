"""How a suite, an operator or the command line says where rows are."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import unquote

from pydantic import BeforeValidator, ConfigDict, Field, StrictBool, field_validator, model_validator

from airflow_dq._core import secrets, sql, variables
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._core.variables_in_sql import in_query
from airflow_dq._suite import addresses
from airflow_dq.rules._base import Model
from airflow_dq.rules._fields import duration_of

_KINDS = ("path", "table", "query", "jdbc")
_OF_ONE_DATABASE = ("url", "driver", "dbtable", "query")
_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")
# A name with a colon is a login and its password. It stays in the address, which is then refused.
_CONNECTION = re.compile(r"(?P<scheme>s3[an]?|gc?s|abfss?|wasbs?|adl|hdfs|file)://(?P<conn_id>[^/@:]+)@(?P<host>[^/]*)")
_AZURE = ("abfs", "abfss", "wasb", "wasbs")
NAME_THE_ACCOUNT = "Spark needs the storage account: write abfss://container@account.dfs.core.windows.net/path"
Text = Annotated[str, Field(min_length=1)]


def _option_text(value: Any) -> Any:
    if value is None or isinstance(value, dict | list):
        raise ValueError("an option's value must be text, a number or a boolean. Put it in quotes")
    return str(value).lower() if isinstance(value, bool) else str(value)


def _path_text(value: Any) -> Any:
    value = addresses.of_asset(value)
    # Airflow's ObjectStoragePath is not path-like, but str() gives its URI.
    return str(value) if isinstance(value, os.PathLike) or hasattr(value, "protocol") else value


def _lookback(value: Any) -> str | None:
    """A number, or a number of seconds and an s."""
    if value is None:
        return None
    if re.fullmatch(r"\d{1,28}(\.\d{1,9})?", str(value)):
        return str(value)
    try:
        return f"{duration_of(value).total_seconds():f}s"
    except ValueError:
        raise ValueError(f"write a duration such as 2h, or for a column of numbers a number, and not {value}") from None


class Jdbc(Model):
    """A table or a query in a database.

    :param conn_id: The Airflow connection that has the address and the login.
    :param url: A JDBC URL without a password.
    :param table: The table's name.
    :param query: A query in the database's own SQL, in place of `table`.
    """

    conn_id: Text | None = None
    url: Text | None = None
    table: Text | None = None
    query: Text | None = None

    @model_validator(mode="before")
    @classmethod
    def _accept_an_address(cls, data: Any) -> Any:
        if isinstance(data, str):
            return {"url" if data.startswith("jdbc:") else "conn_id": data}
        return data

    @model_validator(mode="after")
    def _has_an_address(self) -> Self:
        if not (self.conn_id or self.url):
            raise ValueError("jdbc needs a conn_id (an Airflow connection) or a url without a password")
        return self


class Location(Model):
    """A path or URI, a catalog table, a SQL query, or a table or query behind JDBC.

    :param path: A file, a folder, a pattern or a URI. A location that is only text is a path.
    :param table: The name of a catalog table.
    :param query: A Spark SQL query.
    :param jdbc: A table or a query in a database.
    :param format: Such as `csv` or `delta`. Default: what the files' names or the folder show, or else Parquet.
    :param options: Options for the reader or the writer.
    :param schema: Types for some of the columns, such as `qty INT, day DATE`. The other columns keep theirs.
    :param where: A Spark SQL condition without subqueries. Only the rows for which it is TRUE are read.
    :param incremental: Read only new rows: by this column, or with `true` by new files or commits.
    :param lookback: How late rows often are, as a duration such as `2d` or a number. It needs a column in
        `incremental`.
    """

    model_config = ConfigDict(serialize_by_alias=True)

    path: Annotated[Text | None, BeforeValidator(_path_text)] = None
    table: Text | None = None
    query: Text | None = None
    jdbc: Jdbc | None = None
    format: Text | None = None
    options: dict[str, Annotated[str, BeforeValidator(_option_text)]] = {}
    columns: Text | None = Field(None, alias="schema")
    where: Text | None = None
    incremental: StrictBool | Text | None = None
    lookback: Annotated[str | None, BeforeValidator(_lookback)] = None

    @model_validator(mode="before")
    @classmethod
    def _accept_a_path(cls, data: Any) -> Any:
        return {"path": data} if isinstance(_path_text(data), str) else data

    @field_validator("columns", mode="before")
    @classmethod
    def _accept_a_mapping(cls, schema: Any) -> Any:
        if isinstance(schema, dict):
            return ", ".join(f"{sql.name(str(name))} {type_name}" for name, type_name in schema.items())
        return schema

    @model_validator(mode="after")
    def _names_one_location(self) -> Self:
        given = [kind for kind in _KINDS if getattr(self, kind)]
        if len(given) != 1:
            raise ValueError(f"give exactly one of {', '.join(_KINDS)}. Found: {', '.join(given) or 'none'}")
        if self.lookback and not isinstance(self.incremental, str):
            raise ValueError("lookback works only with a column in incremental")
        if self.path:
            addresses.require_file_system(self.path)
        if self.path and lacks_azure_account(self.path):
            raise ValueError(NAME_THE_ACCOUNT)
        location = self._resolved(Path())
        if location.kind == "jdbc" and ("dbtable" in location.options) == ("query" in location.options):
            raise ValueError("jdbc needs either table or query")
        has_secret_option = any(secrets.is_secret(name) for name in self.options)
        has_secret_text = any(secrets.holds_secret(text) for text in [location.address, *location.options.values()])
        if has_secret_option or has_secret_text:
            raise ValueError(
                "it holds a password or token, which would show in logs. Put that in an Airflow "
                "connection (jdbc: {conn_id: ...}) or in the Spark conf"
            )
        return self

    def _resolved(self, folder: Path) -> ResolvedLocation:
        """The location as a job reads it. A relative path is relative to `folder`."""
        options = dict(self.options)
        kind = next(kind for kind in _KINDS if getattr(self, kind))
        if self.jdbc:
            named = {"url": self.jdbc.url, "dbtable": self.jdbc.table, "query": self.jdbc.query}
            options |= {option: value for option, value in named.items() if value}
            address = self.jdbc.conn_id or options["url"]
        elif self.path:
            address = absolute(for_spark(self.path), folder)
        else:
            address = getattr(self, kind)
        selecting = (self.where, self.incremental or None, self.lookback)
        return ResolvedLocation(kind, address, self.format and self.format.lower(), options, self.columns, *selecting)

    def _filled(self, given: Mapping[str, object]) -> dict[str, Any]:
        """Its keys, with the variables' values."""

        def filled(key: str, value: Any) -> Any:
            if isinstance(value, dict):
                return {name: filled(name, inner) for name, inner in value.items()}
            if isinstance(value, bool) or (key == "where" and value is self.where):  # the compiler fills that in as SQL
                return value
            is_table = key in ("table", "dbtable")
            if key == "query" or (is_table and "(" in value):  # a database's table can be a query in brackets
                return in_query(value, given, is_spark=not self.jdbc)
            return variables.in_name(value, given) if is_table else variables.in_text(value, given)

        return {key: filled(key, value) for key, value in self.model_dump(exclude_none=True).items()}

    def _overriding(self, stated: "Location | None") -> "Location":
        """A location given in place of the suite's own keeps all else that the suite states of it."""
        if not stated:
            return self
        # A database's options are for its driver, and some name what is read.
        options = {name: value for name, value in stated.options.items() if name.lower() not in _OF_ONE_DATABASE}
        merged = {
            "format": self.format or (stated.format if self.path and stated.path else None),
            "columns": self.columns or stated.columns,
            "options": ({} if stated.jdbc and not self.jdbc else options) | self.options,
            "where": self.where or stated.where,
            "incremental": stated.incremental if self.incremental is None else self.incremental,
            "lookback": stated.lookback if self.incremental is None else self.lookback,
        }
        return self.model_copy(update=merged)


def absolute(path: str, folder: Path) -> str:
    if path.startswith("file:"):
        path = unquote(re.sub(r"^file:(//(localhost)?)?", "", path))
    elif _URI.match(path):
        return path.rstrip("/")
    return os.path.abspath(folder / os.path.expanduser(path))


def connection_in(address: str) -> str | None:
    """The Airflow connection in an address such as s3://conn_id@bucket, as an ObjectStoragePath writes it."""
    found = _CONNECTION.match(address)
    if not found:
        return None
    # In Hadoop's container@account.dfs.core.windows.net, only a further name before that is a connection.
    is_container = found["scheme"] in _AZURE and "@" not in found["host"] and re.search("[.:]", found["host"])
    return None if is_container else found["conn_id"]


def for_spark(address: str) -> str:
    """Without its Airflow connection, and with the scheme that Hadoop knows."""
    if conn_id := connection_in(address):
        address = address.replace(f"{conn_id}@", "", 1)
    return re.sub("^gcs://", "gs://", address)


def lacks_azure_account(address: str) -> bool:
    """Airflow's abfs://conn_id@container leaves the account to the connection, which Spark does not have."""
    return bool(address.partition(":")[0] in _AZURE and connection_in(address) and address.split("/")[2].count("@") < 2)
