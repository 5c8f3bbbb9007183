"""Whole-table rules: one class for each shape."""

from __future__ import annotations

from airflow_dq._core import shapes
from airflow_dq._engine.tables import aggregates, contents, differences, queries, times
from airflow_dq._engine.tables.base import TableCheck

CHECKS: dict[type, type[TableCheck]] = {
    shapes.Bounded: aggregates.BoundedCheck,
    shapes.Reconciled: aggregates.ReconciledCheck,
    shapes.Layout: contents.LayoutCheck,
    shapes.Required: contents.RequiredCheck,
    shapes.Difference: differences.DifferenceCheck,
    shapes.Offenders: queries.OffendersCheck,
    shapes.Newest: times.NewestCheck,
    shapes.Periods: times.PeriodsCheck,
}
