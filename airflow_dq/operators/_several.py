"""The check of `quality_gates`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from datetime import datetime
from functools import partial
from typing import Any

from airflow.sdk import Context

from airflow_dq import _pipeline
from airflow_dq._airflow import alerts, bundles, lineage, reports, workers
from airflow_dq._airflow.check_task import is_literal, scheduled_time
from airflow_dq._airflow.spark_options import as_template
from airflow_dq._airflow.spark_task import SparkTask, TaskRunner, after_last_try
from airflow_dq._airflow.suite_task import rendered, sparing_variables
from airflow_dq._airflow.variables import with_types
from airflow_dq._airflow.work import Order
from airflow_dq._core import combined
from airflow_dq._core.errors import JobError, SuiteError, suggestion
from airflow_dq._core.jobs import OWN_TARGET, CheckTogether, Failure, Measured, Result
from airflow_dq._core.measurements import Measurements
from airflow_dq._core.report import Report
from airflow_dq._run import Run
from airflow_dq._suite import compiler, siblings, usage
from airflow_dq._suite.destination import TEMPLATED, WriteOptions
from airflow_dq._suite.model import Suite, suite_of
from airflow_dq.operators import _publishing
from airflow_dq.operators._check import SparkCheckOperator, document_of, history_of, lineage_of

_WRITING = [option.name for option in fields(WriteOptions)]
_READING = ["source", "references", "variables", "dataset"]


class CheckAllTask(SparkTask):
    """It returns one report for all tables, which has each table's own under `tables`."""

    template_fields: Sequence[str] = ("tables", "variables", "now", *SparkTask.template_fields)
    operator_extra_links = SparkCheckOperator.operator_extra_links
    ui_color = "#dbeafe"
    _returns_its_report = True

    def __init__(
        self,
        *,
        tables: Mapping[str, Mapping[str, Any]],
        variables: Mapping[str, Any] | None = None,
        now: datetime | str | None = None,
        history: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not tables:
            raise SuiteError("tables is empty. Give each table's name, with its suite, source, target and mode.")
        self.variables, self.now, self.history = variables or {}, now, history
        for name, table in tables.items():
            _require_known_keys(name, table)
        suites = {name: suite_of(table["suite"], self._folder) for name, table in tables.items()}
        self._suites = {name: suites[name] for name in siblings.in_order(suites)}
        self.tables = {
            name: {k: as_template(v, k) for k, v in tables[name].items() if k != "suite"} for name in self._suites
        }
        for name, suite in self._suites.items():
            if sum(other.name == suite.name for other in suites.values()) > 1:  # so that each has its own history
                self.tables[name].setdefault("dataset", name)
            try:
                self._refuse_what_cannot_run(suite, self.tables[name])
            except SuiteError as error:
                raise SuiteError(f"Table '{name}': {error}") from None
        self._lineage: dict[str, lineage.CheckedDataset] = {}
        self._errors: dict[str, Report] = {}
        self._cause: Exception | None = None
        self.on_failure_callback = [*self.on_failure_callback, after_last_try]

    def _refuse_what_cannot_run(self, suite: Suite, table: Mapping[str, Any]) -> None:
        options, references = _options(table), table.get("references") or {}
        _publishing.refuse_what_cannot_run(options, self._folder)
        _publishing.require_fitting_suite(options, suite, self._variables_of(table))
        if table.get("source") is None and suite.source is None:
            raise SuiteError(f"Suite '{suite.name}' has no source. State one in the suite, or pass one.")
        if not self.history:
            _pipeline.require_no_need_of_history(suite.name, suite)
        for name in siblings.parents(suite, self._suites):
            if name in references:
                raise SuiteError(f"The reference '{name}' is the table of that name in this gate. Remove its location.")
        if is_literal(references) and is_literal(table.get("variables")) and isinstance(self.variables, Mapping):
            known = {*suite.references, *references, *self._suites, OWN_TARGET}
            compiler.require_names(suite, known, self._variables_of(table), None)

    def _variables_of(self, table: Mapping[str, Any]) -> dict[str, Any]:
        stated = (self.variables, table.get("variables"))
        return {name: value for some in stated if isinstance(some, Mapping) for name, value in some.items()}

    def render_template(self, content: Any, context: Context, *arguments: Any, **keywords: Any) -> Any:
        def render(value: Any, within: Any = context) -> Any:
            return SparkTask.render_template(self, value, within, *arguments, **keywords)

        if content is not self.tables:
            return with_types(content, render(content)) if content is self.variables else render(content)
        tables = {}
        for name, table in content.items():
            sparing = sparing_variables(context, self._suites[name], self._variables_of(table))
            tables[name] = {
                **table,
                **{key: render(table[key], sparing) for key in (*_READING, *TEMPLATED) if key in table},
            }
            tables[name]["variables"] = with_types(table.get("variables"), render(table.get("variables")))
        return tables

    def _order(self, context: Context) -> Order:
        runs = self._runs(context)
        jobs = {name: siblings.sparing_deletes(run.job, runs) for name, run in runs.items()}
        prepared = {
            name: _pipeline.prepare(replace(jobs[name], is_one_of_several=True), run.history, run.origin)
            for name, run in runs.items()
        }
        return Order(CheckTogether({name: one.job for name, one in prepared.items()}), prepared)

    def _conclude(self, context: Context, order: Order, result: Result) -> dict[str, Any]:
        runs = {name: self._bare_run(name, context) for name in order.notes}
        checked = self._judge_all(runs, order.notes, self._expect(Measured, result, context), context)
        self._lineage = {name: lineage_of(self, one) for name, one in checked.items()}
        report = combined.report_of(self._name, {name: one.report for name, one in checked.items()})
        documents = {name: document_of(self, runs[name], one, context) for name, one in checked.items()}
        reports.push_counts(context["ti"], report)
        path = f"{self._work(context).keep({'report.json': report.to_json()})}/report.json"
        document = {**report.to_dict(records=False), "report_path": path, reports.TABLES: documents}
        if report.verdict == "halt" and self._may_be_approved:
            decisions = [one.decision.if_approved or one.decision for one in checked.values()]
            document[reports.DROPPED_IF_APPROVED] = sum(decision.rows_dropped for decision in decisions)
            for name, one in checked.items():
                documents[name][reports.STAGING] = one.decision.staging
        return document

    @property
    def _name(self) -> str:
        return str(self.task_group.group_id if self.task_group else self.task_id)

    @property
    def _may_be_approved(self) -> bool:
        return bool(reports.followers(self, "_asks_for_approval"))

    def _bare_run(self, name: str, context: Context) -> Run:
        """Enough to record an error."""
        table = self.tables[name]
        suite = compiler.with_dataset(self._suites[name], table.get("dataset"))
        return Run(suite, variables=self._variables_of(table), **history_of(self, context))

    def _runs(self, context: Context) -> dict[str, Run]:
        now = compiler.instant(self.now or scheduled_time(context))
        runs: dict[str, Run] = {}
        usage.require_used(list(self._suites.values()), self.variables, {}, list(self.tables.values()))
        for name, table in self.tables.items():
            run = self._bare_run(name, context)
            with run.recording_errors(partial(self._errors.__setitem__, name)):
                own = table.get("references") or {}
                usage.require_used([run.suite], table.get("variables") or {}, own, [table])
                parents = {parent: _as_reference(runs[parent]) for parent in siblings.parents(run.suite, runs)}
                writing = _options(table).destination(
                    self._folder, run.suite.key, run.values, now, reports.invocation(context)
                )
                bundles.require_lasting("target", writing.target, self._folder, context)
                bundles.require_lasting("quarantine", writing.quarantine, self._folder, context)
                runs[name] = replace(
                    run,
                    suite=rendered(self, run.suite, context, table.get("source"), [*own, *parents], run.variables),
                    source=table.get("source"),
                    references={**own, **parents},
                    now=now,
                    folder=self._folder,
                    destination=writing,
                    is_published_later=True,
                    work_dir=self._work_root,
                    may_be_approved=self._may_be_approved,
                )
                workers.require_for_check(self, run.suite, runs[name].job)
        _require_own_targets(runs)
        return runs

    def _judge_all(
        self, runs: Mapping[str, Run], prepared: Mapping[str, _pipeline.Prepared], answer: Measured, context: Context
    ) -> dict[str, _pipeline.Checked]:
        results, checked, runner = dict(zip(runs, answer.results, strict=False)), {}, TaskRunner(self, context)
        try:
            for name, result in results.items():
                if isinstance(result, Failure):
                    with runs[name].recording_errors(partial(self._errors.__setitem__, name)):
                        raise self._error_of(result.about(name), context)
            for name, measured in results.items():
                assert isinstance(measured, Measurements)
                checked[name] = _pipeline.conclude(
                    runner, prepared[name], measured, runs[name].history, runs[name].origin
                )
            return checked
        finally:
            halts = any(one.report.verdict == "halt" for one in checked.values()) and not self._may_be_approved
            for result in results.values() if halts or len(checked) < len(runs) else []:
                if isinstance(result, Measurements) and result.staging:
                    runner.discard(result.staging)

    def get_openlineage_facets_on_complete(self, task_instance: Any) -> Any:
        checked = [(self._suites[name], one) for name, one in self._lineage.items()]
        return lineage.operator_lineage(checked) if checked else None

    def _on_error(self, context: Context, error: Exception) -> None:
        self._cause = error

    def _after_last_try(self, context: Any) -> None:
        """One alert, and an error in the history of each table that has no verdict yet."""
        if self._lineage:
            return
        error = next(iter(self._errors.values()), None)
        cause = JobError(str(error.escalation)) if error else self._cause or context.get("exception")
        alerts.notify_of_error(error or Run(next(iter(self._suites.values()))).report_of(cause), context)
        with suppress(JobError, SuiteError):
            for run in (self._bare_run(name, context) for name in self.tables if name not in self._errors):
                run.record_error(run.report_of(cause))


def _require_known_keys(name: str, table: Mapping[str, Any]) -> None:
    known = ["suite", *_READING, *_WRITING]
    for key in table.keys() - known:
        raise SuiteError(f"Table '{name}' has the unknown key '{key}'. {suggestion(key, known, 'keys')}")
    for key in ("suite", "target"):
        if table.get(key) is None:
            raise SuiteError(f"Table '{name}' has no {key}.")


def _require_own_targets(runs: Mapping[str, Run]) -> None:
    seen: dict[str, str] = {}
    for name, run in runs.items():
        target = str(run.destination and run.destination.target)
        if seen.setdefault(target, name) != name:
            raise SuiteError(f"Tables '{seen[target]}' and '{name}' have the same target. Give each its own.")


def _options(table: Mapping[str, Any]) -> WriteOptions:
    return WriteOptions(**{key: table[key] for key in _WRITING if key in table})


def _as_reference(parent: Run) -> Any:
    """What a publish reads if it must split its rows anew. By then, the parent has committed."""
    assert parent.destination and parent.destination.target, "each table has one"
    target = parent.destination.target
    return replace(target, inherited_options=list(target.options))
