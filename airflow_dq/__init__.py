"""A data-quality gate for Airflow and Spark."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow_dq._api import check, split
    from airflow_dq._core.errors import Halted, SuiteError
    from airflow_dq._gate import quality_gate
    from airflow_dq._suite.model import Suite

__all__ = ["Halted", "Suite", "SuiteError", "check", "quality_gate", "split"]

# Loaded on first use: a cluster has no Airflow or pydantic, and parsing a DAG must not load pyspark.
_HOMES = {
    "Halted": "_core.errors",
    "Suite": "_suite.model",
    "SuiteError": "_core.errors",
    "check": "_api",
    "quality_gate": "_gate",
    "split": "_api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> "list[str]":
    return __all__
