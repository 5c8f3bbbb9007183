"""The base of every task that is given a suite."""

from collections.abc import Collection, Mapping, Sequence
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
        if any(content is getattr(self, name, None) for name in ("source", "references", "table")):
            context = sparing_variables(context, self.suite, self.variables)
        found = super().render_template(content, context, *arguments, **keywords)
        return with_types(content, found) if content is self.variables else found


def rendered(
    task: Any,
    suite: Suite,
    context: Context,
    source: Any = None,
    references: Collection[str] = (),
    variables: object = None,
) -> Suite:
    """The suite, with Jinja's values in its locations. Of one that is overridden, only in the keys that still apply."""
    context = sparing_variables(context, suite, variables or task.variables)

    def render(stated: Location, is_overridden: bool) -> Location:
        if not is_overridden:
            return compiler.location_of(task.render_template(stated.model_dump(), context), "location")
        keys = {key: getattr(stated, key) for key in ("format", "columns", "options", "where", "incremental")}
        return stated.model_copy(update=task.render_template(keys, context))

    source = suite.source and render(suite.source, source is not None)
    found = {name: render(stated, name in references) for name, stated in suite.references.items()}
    return suite.model_copy(update={"source": source, "references": found})


def sparing_variables(context: Context, suite: Suite, variables: object) -> Any:
    """A context in which Jinja leaves a location's variables, so that they are filled in as outside Airflow."""
    names = [*suite.variables, *(variables if isinstance(variables, Mapping) else [])]
    return {**{name: f"{{{{ {name} }}}}" for name in names}, **context}
