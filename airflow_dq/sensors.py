"""Sensors that wait, with Spark jobs, until data is ready."""

from datetime import timedelta
from typing import Any

from airflow.sdk import BaseSensorOperator, Context, PokeReturnValue

from airflow_dq._airflow.check_task import CheckTask
from airflow_dq._airflow.spark_task import briefly
from airflow_dq._core.errors import JobError, SourceMissing, SuiteError

__all__ = ["FreshnessSensor", "QualitySensor"]


class QualitySensor(BaseSensorOperator, CheckTask):
    """Waits until a suite's verdict is pass. A source that does not exist yet means "not yet".

    It takes the arguments of `SparkCheckOperator` and of any sensor. Each poke pushes the XCom
    `anomaly_counts`, and the last returns the report.

    :param allow_warn: Stop waiting on the verdict warn too.
    """

    template_fields = CheckTask.template_fields

    def __init__(
        self,
        *,
        allow_warn: bool = False,
        mode: str = "reschedule",
        poke_interval: timedelta | float = 300,
        **kwargs: Any,
    ) -> None:
        super().__init__(mode=mode, poke_interval=poke_interval, **kwargs)
        self.allow_warn = allow_warn

    def poke(self, context: Context) -> PokeReturnValue:
        try:
            report = self._check(context, max_records=0).report
        except SourceMissing as missing:
            self.log.info("Not yet: %s", missing)
            return PokeReturnValue(False)
        except (SuiteError, JobError) as error:
            # soft_fail would turn an AirflowFailException into a skip, and hide the broken suite.
            raise (error if self.soft_fail else briefly(error)) from None
        is_ready = report.verdict == "pass" or (self.allow_warn and report.verdict == "warn" and report.rows > 0)
        return PokeReturnValue(is_ready, report.to_dict(records=False))


class FreshnessSensor(QualitySensor):
    """Waits until the newest value of a column is at most `max_age` old.

    :param source: A path, URI or location. (templated)
    :param column: A date or timestamp column.
    :param max_age: Such as `90m`, `2h`, `1d` or a timedelta.
    :param timezone: The zone of dates and of timestamps that state none.
    :param filter: A Spark SQL condition that selects the rows to look at.
    """

    def __init__(
        self,
        *,
        source: Any,
        column: str,
        max_age: str | timedelta,
        timezone: str = "UTC",
        filter: str | None = None,
        **kwargs: Any,
    ) -> None:
        rule = {
            "kind": "freshness",
            "column": column,
            "max_age": max_age,
            "timezone": timezone,
            "filter": filter,
        }
        suite = {"name": "freshness", "rules": [{**rule, "action": "halt"}]}
        super().__init__(suite=suite, source=source, **kwargs)
