from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from airflow.sdk import Context

from airflow_dq._airflow.spark_options import as_template
from airflow_dq._airflow.suite_task import SuiteTask
from airflow_dq._airflow.variables import require_used
from airflow_dq._airflow.work import Order
from airflow_dq._core.jobs import Result, Synced
from airflow_dq._suite.constraints import constraint_job


class DeltaConstraintsOperator(SuiteTask):
    """Brings a Delta table's CHECK constraints in line with the suite's halt rules.

    It returns the constraints `added`, `removed` and `unchanged`, and the rules `left_out` with the reasons.

    :param suite: As for `SparkCheckOperator`, like `variables` and the Spark arguments.
    :param table: The table's path or URI, or `{"table": name}`. (templated)
    :param dry_run: Say what would change, and change nothing.
    """

    template_fields: Sequence[str] = ("table", *SuiteTask.template_fields)
    ui_color = "#fee2e2"

    def __init__(self, *, table: Any, dry_run: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.table = as_template(table, "table")
        self._is_dry_run = dry_run  # dry_run is a method of every operator

    def _order(self, context: Context) -> Order:
        require_used(self, [self.suite])
        job = constraint_job(
            self.suite, table=self.table, variables=self.variables, dry_run=self._is_dry_run, folder=self._folder
        )
        return Order(job)

    def _conclude(self, context: Context, order: Order, result: Result) -> dict[str, Any]:
        from airflow_dq import _display

        synced = self._expect(Synced, result, context)
        self.log.info("%s", "\n".join(_display.synced(synced, order.job.dry_run)))
        return asdict(synced)
