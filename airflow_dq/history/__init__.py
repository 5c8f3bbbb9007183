"""Keeps each check's counts, and finds incidents among them."""

from airflow_dq.history._database import HistoryError
from airflow_dq.history._history import History

__all__ = ["History", "HistoryError"]
