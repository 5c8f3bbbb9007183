"""Keeps each check's counts, and finds incidents among them."""

from airflow_dq.history._store import History, HistoryError

__all__ = ["History", "HistoryError"]
