"""airflow-dq suggest, import, lint, schema and test."""

import json
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from airflow_dq._cli import running, terminal
from airflow_dq._core.errors import SuiteError
from airflow_dq._suite import compiler
from airflow_dq._suite.model import Suite

_EXIT_PROBLEMS_FOUND = 1
SuiteFiles = Annotated[list[Path], typer.Argument(metavar="SUITE...", help="YAML or JSON suites.")]


def suggest(
    source: Annotated[str, typer.Argument(help="A path or URI, or with --table a table's name.")],
    table: Annotated[bool, typer.Option("--table", help="SOURCE is a table of the catalog.")] = False,
    format: Annotated[str | None, typer.Option(help="Default: that of the files.")] = None,
    options: Annotated[
        list[str] | None, typer.Option("--option", metavar="NAME=VALUE", help="A reader option, such as sep=;")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The suite's name. Default: the source's.")] = None,
    engine: terminal.Engine = "spark",
    conf: terminal.Conf = None,
) -> None:
    """Profile a table, and print a suite that holds on it, with the evidence for each rule."""
    from airflow_dq._authoring import suggesting

    given = {"table" if table else "path": source, "format": format, "options": terminal.pairs(options, "--option")}
    location = compiler.resolved(compiler.location_of(given, "source"), {}, Path.cwd(), "source")
    name = name or (source if table else _name_of_file(location.address))
    with running.environment_for(engine, conf, [location]) as env, terminal.progress(f"Profiling {location}"):
        draft = running.attempt(env, lambda: suggesting.suggest(env, location, name))
    print(draft.text(), end="")


def _name_of_file(path: str) -> str:
    """`data/daily orders.csv.gz` gives `daily_orders`."""
    stem = Path(path).name.partition(".")[0]
    return re.sub(r"\W+", "_", stem) or "table"


def import_(
    file: Annotated[Path, typer.Argument(help="An ODCS v3 contract, or a dbt file such as schema.yml.")],
    table: Annotated[str | None, typer.Option(metavar="NAME", help="Which one, if the file has several.")] = None,
    action: Annotated[
        str | None, typer.Option(help="warn or halt, where a check states none. Default: halt for dbt, else warn.")
    ] = None,
) -> None:
    """Print another tool's checks as a suite, and list what could not be carried over."""
    from airflow_dq._authoring import importing

    if action not in (None, "warn", "halt"):
        raise SuiteError(f"--action takes warn or halt, not '{action}'.")
    draft = importing.imported(file, table, action)
    print(draft.text(), end="")
    for line in draft.left_out:
        print(f"Not carried over: {line}", file=sys.stderr)


def lint(
    suite_files: SuiteFiles,
    functions: Annotated[
        list[str] | None, typer.Option("--function", metavar="NAME", help="A SQL function that your sessions add.")
    ] = None,
) -> None:
    """Report each problem with its file and line, without Spark. Exits 1 if there is any."""
    from airflow_dq._authoring.lint import problems_of

    found = [problem for file in suite_files for problem in problems_of(file, functions or [])]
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

    suites = [Suite.load(file) for file in suite_files]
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
