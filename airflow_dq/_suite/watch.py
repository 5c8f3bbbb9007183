"""The suite's key `watch`."""

from collections.abc import Mapping

from pydantic import model_validator

from airflow_dq.rules._base import Model
from airflow_dq.rules._fields import Consequence, Names


class Watch(Model):
    """Which columns are compared with their own past. Without `columns` it is all of them.

    :param columns: Watch only these. A struct includes its fields. A computed column is watched only if it is
        listed.
    :param exclude: Watch all but these.
    :param on_incident: What a change leads to. Default: the suite's `on_incident`.
    """

    columns: Names = []
    exclude: Names = []
    on_incident: Consequence | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand_all(cls, given: object) -> object:
        if given == "all":
            return {}
        if not isinstance(given, Mapping | Watch):
            raise ValueError("expected all, {columns: [...]} or {exclude: [...]}")
        if isinstance(given, Mapping) and given.get("columns") == "all":
            return {key: value for key, value in given.items() if key != "columns"}
        if isinstance(given, Mapping) and given.get("columns") == [] and "exclude" not in given:
            raise ValueError("columns is empty. List at least one, or write watch: all")
        return given
