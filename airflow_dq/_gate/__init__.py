"""The gates: task groups of a check, a branch and a publish."""

from airflow_dq._gate.audit import audit_gate
from airflow_dq._gate.several import quality_gates
from airflow_dq._gate.single import quality_gate

__all__ = ["audit_gate", "quality_gate", "quality_gates"]
