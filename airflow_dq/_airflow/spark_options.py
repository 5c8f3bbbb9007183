"""A task's arguments that say where and how Spark runs."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from airflow_dq._launch import connections
from airflow_dq._suite.addresses import without_assets

# The Spark provider's arguments that are passed on to it.
SUBMIT_OPTIONS = (
    *("conf", "packages", "exclude_packages", "repositories", "jars", "driver_class_path", "files", "py_files"),
    *("archives", "driver_memory", "executor_memory", "executor_cores", "num_executors", "total_executor_cores"),
    *("env_vars", "spark_binary", "properties_file", "deploy_mode", "yarn_queue", "name", "verbose", "keytab"),
    *("principal", "proxy_user", "use_krb5ccache", "status_poll_interval", "post_submit_commands"),
    *("track_driver_via_k8s_api", "yarn_track_via_rm_api", "yarn_rm_auth", "openlineage_inject_parent_job_info"),
    *("openlineage_inject_transport_info",),
)


class SparkOptions:
    """Holds the options so that Jinja renders them, while Airflow shows them without their secrets."""

    template_fields: ClassVar[Sequence[str]] = ("values",)

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = {name: value for name, value in values.items() if value is not None}

    def secrets(self, option: str) -> dict[str, str]:
        value = self.values.get(option)
        return connections.secret_values(value) if isinstance(value, dict) else {}

    @property
    def hidden(self) -> list[str]:
        return [value for option in ("conf", "env_vars") for value in self.secrets(option).values()]

    def serialize(self) -> dict[str, Any]:
        shown: dict[str, Any] = {}
        for name, value in self.values.items():
            if isinstance(value, dict):
                shown[name] = {key: "***" if key in self.secrets(name) else str(v) for key, v in value.items()}
            else:
                shown[name] = type(value).__name__ if name == "yarn_rm_auth" else str(value)
        return shown

    def __repr__(self) -> str:
        return repr(self.serialize())


def argument_of(task: Any, name: str) -> Any:
    """An argument of another task in the DAG, before Jinja. None if it has no such one, or is mapped over it."""
    return (task.partial_kwargs if task.is_mapped else vars(task)).get(name)


@dataclass(frozen=True)
class Engine:
    """Where and how a task runs Spark. Its options may hold secrets, so it is read from the DAG and never stored."""

    conn_id: str | None
    name: str | None
    submit: Callable[..., Any] | None
    options: Mapping[str, Any] = field(compare=False, repr=False)

    @classmethod
    def of(cls, task: Any) -> "Engine":
        held = argument_of(task, "spark_options")  # which a mapped task has not gathered yet
        options = held or SparkOptions({name: argument_of(task, name) for name in SUBMIT_OPTIONS})
        return cls(
            argument_of(task, "conn_id"), argument_of(task, "engine"), argument_of(task, "submit"), options.values
        )

    def follows(self, check: "Engine") -> bool:
        """Whether a publish with this engine runs on the check's, whose options it then inherits."""
        return self == check or not (self.conn_id or self.name or self.submit)


def as_template(value: Any, role: str = "location") -> Any:
    """A path object or an Asset as text, so that Jinja renders it and Airflow can store it."""
    value = without_assets(value, role)
    if isinstance(value, dict):
        return {key: as_template(item) for key, item in value.items()}
    return str(value) if isinstance(value, os.PathLike) or type(value).__name__ == "ObjectStoragePath" else value
