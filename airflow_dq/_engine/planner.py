"""Finds the cheapest SQL that tells whether a row breaks any of many rules."""

from __future__ import annotations

from airflow_dq._core import sql
from airflow_dq._engine.binding import BoundRule


def any_violation(rules: list[BoundRule]) -> str:
    return sql.any_of(rule.violation for rule in rules)
