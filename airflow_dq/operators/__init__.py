"""The operators of which `quality_gate` is made, and those that look after its tables."""

from airflow_dq.operators._check import SparkCheckOperator
from airflow_dq.operators._constraints import DeltaConstraintsOperator
from airflow_dq.operators._monitor import SparkMonitorOperator
from airflow_dq.operators._policy import HaltOperator, PolicyBranchOperator
from airflow_dq.operators._publish import SparkPublishOperator
from airflow_dq.operators._replay import ReplayOperator

__all__ = [
    "DeltaConstraintsOperator",
    "HaltOperator",
    "PolicyBranchOperator",
    "ReplayOperator",
    "SparkCheckOperator",
    "SparkMonitorOperator",
    "SparkPublishOperator",
]
