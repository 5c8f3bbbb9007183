"""The operators of which `quality_gate` is made."""

from airflow_dq.operators._check import SparkCheckOperator
from airflow_dq.operators._policy import HaltOperator, PolicyBranchOperator
from airflow_dq.operators._publish import SparkPublishOperator

__all__ = ["HaltOperator", "PolicyBranchOperator", "SparkCheckOperator", "SparkPublishOperator"]
