"""The base of every task that is given a suite."""

from collections.abc import Mapping, Sequence
from typing import Any

from airflow.sdk import Context

from airflow_dq._airflow.spark_task import SparkTask
from airflow_dq._airflow.variables import with_types
from airflow_dq._suite import compiler
from airflow_dq._suite.location import Location
from airflow_dq._suite.model import Suite, SuiteArgument, suite_of


class SuiteTask(SparkTask):
    template_fields: Sequence[str] = ("variables", *SparkTask.template_fields)

    def __init__(self, *, suite: SuiteArgument, variables: Mapping[str, Any] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.suite = suite_of(suite, self._folder)
        self.variables = variables or {}

    def render_template(self, content: Any, context: Context, *arguments: Any, **keywords: Any) -> Any:
        if any(content is getattr(self, name, None) for name in ("source", "references")):
            context = _sparing_variables(context, self.suite, self.variables)
        found = super().render_template(content, context, *arguments, **keywords)
        return with_types(content, found) if content is self.variables else found

    def _rendered(self, stated: Location | None, context: Context, is_overridden: bool) -> Location | None:
        """Of a location that is overridden, only the keys that still apply."""
        if not (stated and is_overridden):
            return stated and rendered(self, stated, self.suite, self.variables, context)
        keys = {key: getattr(stated, key) for key in ("format", "columns", "options", "where", "incremental")}
        context = _sparing_variables(context, self.suite, self.variables)
        return stated.model_copy(update=self.render_template(keys, context))

    def _stated_references(self, overridden: Mapping[str, Any], context: Context) -> dict[str, Location | None]:
        return {name: self._rendered(one, context, name in overridden) for name, one in self.suite.references.items()}


def rendered(task: SparkTask, stated: Location, suite: Suite, variables: object, context: Context) -> Location:
    keys = task.render_template(stated.model_dump(), _sparing_variables(context, suite, variables))
    return compiler.location_of(keys, "location")


def _sparing_variables(context: Context, suite: Suite, variables: object) -> Any:
    """A context in which Jinja leaves a location's variables, so that they are filled in as outside Airflow."""
    names = [*suite.variables, *(variables if isinstance(variables, Mapping) else [])]
    return {**{name: f"{{{{ {name} }}}}" for name in names}, **context}
