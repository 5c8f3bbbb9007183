"""The publish of `quality_gates`."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from airflow.sdk import Asset, Context

from airflow_dq import _pipeline
from airflow_dq._airflow import events, reports
from airflow_dq._airflow.work import Order
from airflow_dq._core import policy
from airflow_dq._core.jobs import (
    Published,
    PublishedAll,
    PublishTogether,
    Result,
)
from airflow_dq._core.report import Report
from airflow_dq.operators import _publishing


class PublishAllTask(_publishing.PublishingTask):
    """It returns what `SparkPublishOperator` does, by table."""

    def __init__(self, *, targets: Mapping[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._assets = {name: target for name, target in targets.items() if isinstance(target, Asset)}
        for target in self._assets.values():
            self.outlets = events.with_target(self.outlets, target)

    def _order(self, context: Context) -> Order:
        started = time.time()
        report, document, approval = self._pull_unless_halted(context)
        parts = document[reports.TABLES]
        checked = {name: _publishing.checked(self, context, one, approval) for name, one in parts.items()}
        history = _history_of(checked)
        jobs = [
            _pipeline.publish_job(one, replace(_destination(one), started=started), history) for one in checked.values()
        ]
        if approval:
            report = policy.approved(report, document[reports.DROPPED_IF_APPROVED], approval)
        return Order(PublishTogether([replace(job, work_dir=self._work_root) for job in jobs]), [report, checked])

    def _conclude(self, context: Context, order: Order, result: Result) -> dict[str, Any]:
        (report, checked), answer = order.notes, self._expect(PublishedAll, result, context)
        published = dict(zip(checked, answer.results, strict=False))
        for name, one in published.items():
            _pipeline.record_publish(
                checked[name], _destination(checked[name]), one, _history_of(checked), self.task_id
            )
        if answer.failure:
            if published:
                self.log.error("Published so far: %s. A retry of this task finishes the load.", ", ".join(published))
            raise self._error_of(answer.failure.about(list(checked)[answer.failed]), context)
        self._announce(context, report, checked, published)
        return {
            name: _publishing.told(self, checked[name].report, one, _destination(checked[name]))
            for name, one in published.items()
        }

    def _announce(
        self,
        context: Context,
        report: Report,
        checked: Mapping[str, _pipeline.Checked],
        published: Mapping[str, Published],
    ) -> None:
        written = {name: one for name, one in published.items() if one.target_written}
        unwritten = [asset for name, asset in self._assets.items() if name not in written]
        self.outlets = [outlet for outlet in self.outlets if written and outlet not in unwritten]
        for name, one in written.items():
            self._outputs.append(_publishing.output_of(self, checked[name].report, one, _destination(checked[name])))
            if name in self._assets:
                events.announce(self, context, _publishing.extras(checked[name].report, one), [self._assets[name]])
        events.announce(self, context, events.extras(report))


def _history_of(checked: Mapping[str, _pipeline.Checked]) -> Any:
    from airflow_dq._airflow import monitoring

    return monitoring.configured() if any(one.entry for one in checked.values()) else None


def _destination(checked: _pipeline.Checked) -> Any:
    """As the check has rendered it."""
    return checked.decision.check.destination
