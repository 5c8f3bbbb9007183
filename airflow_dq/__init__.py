"""A data-quality gate for Airflow and Spark."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow_dq._core.errors import SuiteError
    from airflow_dq._core.report import Halted
    from airflow_dq._gate import audit_gate, quality_gate, quality_gates
    from airflow_dq._inline.api import check, split
    from airflow_dq._inline.decorators import (
        expect,
        expect_all,
        expect_all_or_drop,
        expect_all_or_fail,
        expect_or_drop,
        expect_or_fail,
        expectations,
    )
    from airflow_dq._inline.streams import split_stream
    from airflow_dq._suite.model import Suite

__all__ = [
    "Halted",
    "Suite",
    "SuiteError",
    "audit_gate",
    "check",
    "expect",
    "expect_all",
    "expect_all_or_drop",
    "expect_all_or_fail",
    "expect_or_drop",
    "expect_or_fail",
    "expectations",
    "quality_gate",
    "quality_gates",
    "split",
    "split_stream",
]

# Loaded on first use: a cluster has no Airflow or pydantic, and parsing a DAG must not load pyspark.
_HOMES = {
    "Halted": "_core.report",
    "Suite": "_suite.model",
    "SuiteError": "_core.errors",
    "audit_gate": "_gate",
    "check": "_inline.api",
    "quality_gate": "_gate",
    "quality_gates": "_gate",
    "split": "_inline.api",
    "split_stream": "_inline.streams",
    **{name: "_inline.decorators" for name in __all__ if name.startswith("expect")},
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> "list[str]":
    return __all__
