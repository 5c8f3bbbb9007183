"""airflow-dq suggest."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from airflow_dq._cli import running, terminal
from airflow_dq._core.errors import JobError, SuiteError
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._core.messages import amount
from airflow_dq._suite import compiler

if TYPE_CHECKING:
    from airflow_dq._storage.environment import SparkEnvironment


def suggest(
    source: Annotated[str, typer.Argument(help="A path or URI, or a name as the options below say.")],
    table: Annotated[bool, typer.Option("--table", help="SOURCE is a table of the catalog.")] = False,
    format: Annotated[str | None, typer.Option(help="Default: that of the files.")] = None,
    options: Annotated[
        list[str] | None, typer.Option("--option", metavar="NAME=VALUE", help="A reader option, such as sep=;")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The suite's name. Default: the source's.")] = None,
    engine: terminal.Engine = "spark",
    conf: terminal.Conf = None,
    output: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", file_okay=False, help="Write a suite there for each table of SOURCE."),
    ] = None,
    schema: Annotated[bool, typer.Option("--schema", help="SOURCE is a schema of the catalog.")] = False,
    database: Annotated[
        bool, typer.Option("--database", help="SOURCE is a JDBC URL or an Airflow connection.")
    ] = False,
) -> None:
    """Profile a table and print a suite that holds on it, with the evidence. With --output, do so for many."""
    from airflow_dq._authoring import lakes, suggesting

    database = database or source.startswith("jdbc:")
    if table + schema + database > 1:
        raise SuiteError("Pass one of --table, --schema and --database.")
    if (schema or database) and output is None:
        raise SuiteError("Each table gets a suite of its own. Name a folder for them with --output.")
    if output and (table or name):
        raise SuiteError("--table and --name are for one suite, and --output is for several. Pass one of them.")
    given: dict[str, Any] = {"format": format, "options": terminal.pairs(options, "--option")}
    if database:
        address = "url" if source.startswith("jdbc:") else "conn_id"
        given["jdbc"] = {address: source, "table": "information_schema.tables"}
    else:
        given["table" if table or schema else "path"] = source
    location = compiler.resolved(compiler.location_of(given, "source"), {}, Path.cwd(), "source")
    with running.environment_for(engine, conf, [location]) as env:
        if output:
            listed = lakes.in_database if database else lakes.in_schema if schema else lakes.in_folder
            raise typer.Exit(_write_suites(env, running.attempt(env, lambda: listed(env, location)), output))
        if not table and lakes.holds_several(env, location.address):
            terminal.warn("The folder is read as one table. If it holds several, add --output FOLDER.")
        name = name or (source if table else lakes.name_of_file(location.address))
        with terminal.progress(f"Profiling {location}"):
            draft = running.attempt(env, lambda: suggesting.suggest(env, location, name))
    terminal.print_file(draft.text())


def _write_suites(env: "SparkEnvironment", tables: dict[str, ResolvedLocation], output: Path) -> int:
    """Return the exit code. A table that cannot be read does not stop the others."""
    from airflow_dq._authoring import suggesting

    files = {name: output / f"{name}.yaml" for name in tables}
    if taken := [file for file in files.values() if file.exists()]:
        raise SuiteError(f"{taken[0]} exists, and is not overwritten. Choose another --output.")
    output.mkdir(parents=True, exist_ok=True)
    suggested, code = [], 0

    def attempt(name: str, step: str, work: Callable[[], None]) -> None:
        nonlocal code
        try:
            with terminal.progress(f"{step} {name}"):
                running.attempt(env, work)
        except (SuiteError, JobError) as error:
            terminal.complain(f"{name}: {error}")
            code = terminal.NO_VERDICT

    def profile(name: str) -> None:
        suggested.append(suggesting.studied(env, tables[name], name))

    for name in tables:
        attempt(name, "Profiling", partial(profile, name))
    for one in suggested:
        attempt(one.name, "Finding the foreign keys of", partial(suggesting.add_foreign_keys, one, suggested))
        files[one.name].write_text(one.draft.text(), encoding="utf-8")
        key = f", key {', '.join(one.draft.keys['key'])}" if "key" in one.draft.keys else ""
        parents = f", refers to {', '.join(one.draft.keys['references'])}" if "references" in one.draft.keys else ""
        print(f"{files[one.name]}: {amount(len(one.draft.rules), 'rule')}{key}{parents}")
    return code
