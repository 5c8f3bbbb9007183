"""The base of the check operator and the sensors."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from airflow.sdk import Context

from airflow_dq._airflow.spark_options import as_template
from airflow_dq._airflow.suite_task import SuiteTask, rendered
from airflow_dq._airflow.variables import require_used
from airflow_dq._core.errors import SuiteError
from airflow_dq._core.jobs import OWN_TARGET
from airflow_dq._run import Run
from airflow_dq._suite import compiler


class CheckTask(SuiteTask):
    template_fields: Sequence[str] = ("source", "references", "now", *SuiteTask.template_fields)
    _returns_its_report = True
    _may_be_published = False

    def __init__(
        self,
        *,
        source: Any = None,
        references: Mapping[str, Any] | None = None,
        now: datetime | str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.source = as_template(source, "source")
        self.references = as_template(references or {}, "references")
        self.now = now
        self._refuse_what_cannot_run()

    def _refuse_what_cannot_run(self) -> None:
        """Fail when the DAG is parsed, as far as the arguments are known by then."""
        if self.source is None and self.suite.source is None:
            raise SuiteError(f"Suite '{self.suite.name}' has no source. State one in the suite, or pass one.")
        references = self.references if isinstance(self.references, Mapping) else {}
        locations = {"source": self.source, **{f"reference '{name}'": given for name, given in references.items()}}
        for role, given in locations.items():
            if given is not None and is_literal(given):
                compiler.location_of(given, role)
        if isinstance(self.references, Mapping) and isinstance(self.variables, Mapping):
            now = self.now if is_literal(self.now) and "{" not in str(self.now) else None
            known = {*self.suite.references, *references, *([OWN_TARGET] if self._may_be_published else [])}
            compiler.require_names(self.suite, known, self.variables, now)

    @property
    def reads_own_target(self) -> bool:
        """False while the references are another task's output."""
        return isinstance(self.references, Mapping) and compiler.reads_own_target(self.suite, self.references)

    @property
    def looks_at_target(self) -> bool:
        """As far as that is known when the DAG is parsed."""
        given = self.source.get("incremental") if isinstance(self.source, Mapping) else None
        return self.reads_own_target or bool(given or (self.suite.source and self.suite.source.incremental))

    def _filled_in(self, run: Run, context: Context) -> Run:
        """The run with this task's arguments, and with its suite's templates rendered."""
        require_used(self, [self.suite])
        return replace(
            run,
            suite=rendered(self, run.suite, context, self.source, self.references),
            source=self.source,
            references=self.references,
            variables=self.variables,
            now=compiler.instant(self.now or scheduled_time(context)),
            folder=self._folder,
            work_dir=self._work_root,
        )


def is_literal(value: Any) -> bool:
    """False for what Airflow resolves only at run time, such as another task's output."""
    if isinstance(value, Mapping):
        return all(map(is_literal, value.values()))
    return not hasattr(value, "resolve") and not callable(value)


def scheduled_time(context: Context) -> datetime | None:
    """A backfill judges freshness as of its own day."""
    run = context["dag_run"]
    if run.run_type != "backfill":
        return None
    return run.data_interval_end or run.logical_date or run.run_after
