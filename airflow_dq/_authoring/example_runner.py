"""Runs a suite's examples through the engine."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from airflow_dq._authoring import examples
from airflow_dq._core.errors import InvalidRule, SuiteError
from airflow_dq._engine.bind.binder import bind
from airflow_dq._engine.bind.table import Table
from airflow_dq._job.checking import report_without_history
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read import text_files
from airflow_dq._suite import compiler, definitions, usage
from airflow_dq._suite.location import Location
from airflow_dq._suite.model import Suite
from airflow_dq.rules._base import Rule


@dataclass(frozen=True)
class ExampleResult:
    label: str
    fault: str | None


def run(env: SparkEnvironment, suite: Suite) -> Iterator[ExampleResult]:
    for rule in suite.rules:
        for example in examples.of(rule):
            origin = suite._origin(rule, "examples", *example.address)
            label = f"{origin}rule '{rule.name}': example {example.position + 1} under {example.address[0]}"
            try:
                yield ExampleResult(label, _fault(env, suite, rule, example))
            except (SuiteError, InvalidRule) as error:
                yield ExampleResult(label, "it cannot run: " + str(error).split(f"rule '{rule.name}': ", 1)[-1])


def _fault(env: SparkEnvironment, suite: Suite, rule: Rule, example: examples.Example) -> str | None:
    assert rule.examples
    usage.require_used([suite], rule.examples.variables, {})
    references = {
        name: _table(env, examples.select(rows, []), suite.references.get(name))
        for name, rows in rule.examples.references.items()
    }
    table = _table(env, examples.table(rule, example), suite.source)
    alone = compiler.without_variables(suite).model_copy(
        update={"rules": [rule], "repairs": {}, "computed": {}, "key": []}
    )
    plan = compiler.plan_of(alone, references, rule.examples.variables, rule.examples.now)
    # Only the repairs and computed columns that the rule uses, so that its examples need not hold the others' inputs.
    used = {
        "repairs": definitions.repairs_of(plan.rules[0], suite.computed, suite.repairs),
        "computed": definitions.computed_columns_of(plan.rules[0], suite.computed),
    }
    alone = alone.model_copy(update=used)
    plan = compiler.plan_of(alone, references, rule.examples.variables, rule.examples.now)
    report = report_without_history(bind(replace(plan, max_records=0), table, references))
    (result,) = report.rules
    if example.must_pass and (failed := next((one for one in report.repairs if one.failed_casts), None)):
        return f"a cast fails in the {failed.name}, and gives NULL"
    if bool(result.violations) != example.must_pass:
        return None
    return f"it {'fails' if result.violations else 'passes'}: {result.message}"


def _table(env: SparkEnvironment, query: str, stands_for: Location | None) -> Table:
    """Text in an example is read as that of the file for which it stands."""
    frame = env.spark.sql(query)
    location = stands_for._resolved(Path()) if stands_for else None
    return text_files.as_read_from(env, location, frame) if location and text_files.is_text(location) else Table(frame)
