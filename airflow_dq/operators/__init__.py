"""The operators of which `quality_gate` is made, and those that look after its tables."""

from airflow_dq.operators._check import SparkCheckOperator
from airflow_dq.operators._policy import HaltOperator, PolicyBranchOperator
from airflow_dq.operators._publish import SparkPublishOperator
from airflow_dq.operators._upkeep import DeltaConstraintsOperator, ReplayOperator

__all__ = [
    "DeltaConstraintsOperator",
    "HaltOperator",
    "PolicyBranchOperator",
    "ReplayOperator",
    "SparkCheckOperator",
    "SparkPublishOperator",
]
