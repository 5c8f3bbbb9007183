"""airflow-dq explain."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from airflow_dq._cli import places, running, terminal
from airflow_dq._core.jobs import OWN_TARGET, Destination
from airflow_dq._core.plan import Plan
from airflow_dq._suite import compiler, destination, usage
from airflow_dq._suite.model import Suite

if TYPE_CHECKING:
    from airflow_dq._engine.explain import Step

_ON_TEXT = (
    "Text files are read once more to validate them, and once to leave out the conversions that no row needs. "
    "Their values are read like this:"
)


def explain(
    suite_file: terminal.SuiteFile,
    source: terminal.Source = None,
    references: terminal.References = None,
    variables: terminal.Variables = None,
    engine: terminal.Engine = "spark",
    conf: terminal.Conf = None,
    table: places.SourceTable = None,
    target: Annotated[str | None, typer.Option(metavar="PATH", help="The gate's, for the reference target.")] = None,
    target_table: places.TargetTable = None,
) -> None:
    """Show the scans, shuffles and SQL that a check will cost, without running a rule."""
    from airflow_dq._engine import explain
    from airflow_dq._engine.bind.binder import bind
    from airflow_dq._job import checking, discretion, own_target

    suite = Suite.load(suite_file)
    stated = terminal.variables(variables)
    usage.require_used([suite], stated, terminal.pairs(references, "--ref"), source, table, target, target_table)
    values = suite._with_default_values(stated)
    given, kept = places.one_of("source", source, table), places.one_of("target", target, target_table)
    if given is None and suite.source is None:
        plan = compiler.plan_of(suite, [name for rule in suite.rules for name in rule._references], values, None)
        _show(plan, explain.steps(plan, None), "The other rules' SQL depends on the columns' types: pass --source.")
        return
    named = terminal.pairs(references, "--ref")
    # Until there is a target, the gate too gives that reference the source's columns.
    stands_in = kept is None and compiler.reads_own_target(suite, named)
    folder, locations = Path.cwd(), dict[str, object](named)
    if stands_in:
        locations[OWN_TARGET] = compiler.resolve_location(suite, given, suite.source, values, folder, "source")
    writing = Destination(destination.writable(kept, "target", folder, values), "append", "explain") if kept else None
    job = compiler.check_job(
        suite,
        source=given,
        references=locations,
        variables=values,
        now=None,
        folder=folder,
        destination=writing,
    )
    with running.environment_for(engine, conf, job) as env, terminal.progress(f"Opening {job.source}"):

        def look() -> "tuple[list[Step], list[str]]":
            with discretion.keeping_private(job.plan), checking.opened(env, job, rereads=False) as (rows, others):
                bound = bind(job.plan, rows, {**others, **own_target.references(env, job, rows)})
                text = [_ON_TEXT, *(f"   {line}" for line in explain.readings(bound))]
                return explain.steps(job.plan, bound), text if rows.from_text else []

        steps, on_text = running.attempt(env, look)
    assumed = "The reference target is taken to have the source's columns. Pass --target to use its own."
    _show(job.plan, steps, "\n".join(on_text + [assumed] * stands_in))


def _show(plan: Plan, steps: "list[Step]", remark: str) -> None:
    console = terminal.console()
    certain = [step for step in steps if step.is_certain]
    scans, shuffles = sum(len(step.scans) for step in certain), sum(len(step.shuffles) for step in certain)
    console.print(f"Suite {plan.suite}. Rules: {len(plan.rules):,}. Scans: {scans}. Shuffles: {shuffles}.")
    for number, step in enumerate(steps, start=1):
        console.print(f"\n{number}. {step.title}", style="bold")
        lines = [*(f"scan: {scan}" for scan in step.scans), *(f"shuffle: {shuffle}" for shuffle in step.shuffles)]
        for line in [*lines, *(f"SQL, {name}: {text}" for name, text in step.sql.items())]:
            console.print(f"   {line}", soft_wrap=True)
    if remark:
        console.print(f"\n{remark}", soft_wrap=True)
