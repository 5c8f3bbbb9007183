"""airflow-dq import, lint, schema and test."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from airflow_dq._cli import running, terminal
from airflow_dq._core.errors import SuiteError
from airflow_dq._suite.model import Suite, files_of

_EXIT_PROBLEMS_FOUND = 1
SuiteFiles = Annotated[list[Path], typer.Argument(metavar="SUITE...", help="Suites, or folders of them.")]


def import_(
    file: Annotated[Path, typer.Argument(help="Of dbt, Soda or Great Expectations, or an ODCS v3 contract.")],
    table: Annotated[str | None, typer.Option(metavar="NAME", help="Which one, if the file has several.")] = None,
    action: Annotated[
        str | None, typer.Option(help="warn or halt, where a check states none. Default: halt; for ODCS, warn.")
    ] = None,
    adapter: Annotated[
        str | None, typer.Option(metavar="NAME", help="The warehouse for which the checks' SQL was written.")
    ] = None,
) -> None:
    """Print another tool's checks as a suite, and list what could not be carried over."""
    from airflow_dq._authoring import importing
    from airflow_dq._authoring.importers.dialects import ADAPTERS

    if action not in (None, "warn", "halt"):
        raise SuiteError(f"--action takes warn or halt, not '{action}'.")
    if adapter not in (None, *ADAPTERS):
        raise SuiteError(f"--adapter takes one of {', '.join(ADAPTERS)}, not '{adapter}'.")
    draft = importing.imported(file, table, action, adapter)
    terminal.print_file(draft.text())
    for line in draft.left_out:
        print(f"Not carried over: {line}", file=sys.stderr)


def lint(
    suite_files: SuiteFiles,
    functions: Annotated[
        list[str] | None, typer.Option("--function", metavar="NAME", help="A SQL function that your sessions add.")
    ] = None,
) -> None:
    """Report each problem with its file and line, without Spark. Exits 1 if there is any."""
    from airflow_dq._authoring.lint import problems_of, without_included

    suite_files = without_included(files_of(suite_files, Path()))
    found = list(dict.fromkeys(problem for file in suite_files for problem in problems_of(file, functions or [])))
    for problem in found:
        print(problem)
    print(f"Suites: {len(suite_files):,}. Problems: {len(found):,}.")
    raise typer.Exit(_EXIT_PROBLEMS_FOUND if found else 0)


def schema() -> None:
    """Print the JSON Schema of suite files, for completion in editors."""
    from airflow_dq._authoring import json_schema

    print(json.dumps(json_schema.of_suites(), indent=2))


def test(suite_files: SuiteFiles, engine: terminal.Engine = "spark", conf: terminal.Conf = None) -> None:
    """Run the examples beside the rules. Exits 1 if one passes that should fail, or the reverse."""
    from airflow_dq._authoring import example_runner, examples
    from airflow_dq._authoring.lint import without_included

    suites = [Suite.load(file) for file in without_included(files_of(suite_files, Path()))]
    rules = [rule for suite in suites for rule in suite.rules]
    untested = [rule for rule in rules if not examples.of(rule)]
    if len(untested) == len(rules):
        raise SuiteError("No rule has examples. Add some, as in examples: {pass: [5], fail: [-1]}.")
    with running.environment_for(engine, conf, []) as env, terminal.progress("Running examples"):
        results = running.attempt(env, lambda: [each for suite in suites for each in example_runner.run(env, suite)])
    wrong = [f"{result.label}: {result.fault}" for result in results if result.fault]
    total = f"Examples: {len(results):,}. Wrong: {len(wrong):,}. Rules without examples: {len(untested):,}."
    print("\n".join([*wrong, total]))
    raise typer.Exit(_EXIT_PROBLEMS_FOUND if wrong else 0)
