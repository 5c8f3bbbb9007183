"""airflow-dq backfill."""

from airflow_dq._cli import history, past_days, places, running, terminal
from airflow_dq._core.messages import amount, some
from airflow_dq._suite import compiler, usage
from airflow_dq._suite.model import Suite
from airflow_dq._suite.past_days import PastDays


def backfill(
    suite_file: terminal.SuiteFile,
    by: past_days.By,
    source: terminal.Source = None,
    table: places.SourceTable = None,
    url: history.Url = None,
    dataset: terminal.Dataset = None,
    days: past_days.Days = 90,
    delay: past_days.Delay = None,
    references: terminal.References = None,
    variables: terminal.Variables = None,
    engine: terminal.Engine = "spark",
    conf: terminal.Conf = None,
) -> None:
    """Fill the history from a table's past days, so that the very next batch has baselines."""
    from airflow_dq.history import _backfills

    suite = compiler.with_dataset(Suite.load(suite_file), dataset)
    values, named = terminal.variables(variables), terminal.pairs(references, "--ref")
    usage.require_used([suite], values, named, source, table)
    stated = PastDays(suite, by, places.one_of("source", source, table), named, values, delay).without_unknowns()
    check, store = stated.job.check, history.store_at(url)
    store.require_reachable()  # before Spark is started
    with running.environment_for(engine, conf, check) as env:
        found = past_days.measure(env, stated.job, days)
    measured = [day for day in found.days if not day.error]
    stored, plan = _backfills.store(store, measured, found.is_published), check.plan
    span = f"{measured[0].at:%Y-%m-%d} to {measured[-1].at:%Y-%m-%d}"
    lines = [f"{plan.suite} on {plan.dataset}: {amount(stored, 'day')} backfilled, {span}"]
    lines += [f"{amount(len(measured) - stored, 'day')} left as checked before"] * (stored < len(measured))
    terminal.console().print("\n".join([*lines, *past_days.notes(stated, found)]), soft_wrap=True)
    if lacking := [str(rule.name) for rule in suite.rules if rule not in stated.suite.rules]:
        terminal.warn(f"These rules need a --ref or a --var, and got no baseline: {some(lacking, 10)}")
    for day in found.days:
        if day.error:
            terminal.warn(f"{day.day} was left out, because it reaches no verdict: {day.error}")
