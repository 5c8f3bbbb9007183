"""Records a check that reached no verdict, so that its suite does not stay green."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from airflow_dq._core.errors import InvalidRule, JobError, SuiteError
from airflow_dq._core.report import ERROR, Report, RuleResult
from airflow_dq._core.variables import in_text
from airflow_dq._suite.model import Suite

if TYPE_CHECKING:
    from airflow_dq.history._entries import Origin
    from airflow_dq.history._store import HistoryStore


@contextmanager
def recorded(
    history: "HistoryStore | None",
    suite: Suite,
    variables: Mapping[str, object] | None,
    origin: "Origin | None",
    on_error: Callable[[Report], object] = lambda report: None,
) -> Iterator[None]:
    """Each way in puts this around compiling and checking."""
    try:
        yield
    except Exception as error:
        report = report_of(suite, variables, error)
        on_error(report)
        if history and origin:
            with suppress(JobError):  # the first error is the one to raise
                history.record_error(report, origin)
        raise


@contextmanager
def contained(
    history: "HistoryStore | None",
    suite: Suite,
    variables: Mapping[str, object] | None,
    origin: "Origin | None",
    reports: dict[str, Report],
    say: Callable[[str], object],
) -> Iterator[None]:
    """As `recorded`, for one of several suites: its error goes into `reports`, and does not stop the others."""
    try:
        with recorded(history, suite, variables, origin):
            yield
    except (SuiteError, JobError, OSError) as error:
        reports[suite.name] = report_of(suite, variables, error)
        say(f"Suite '{suite.name}' reached no verdict: {error}")


def report_of(suite: Suite, variables: Mapping[str, object] | None, error: object) -> Report:
    """Its `escalation` is the cause. Only our own errors are sure to hold no row value and no secret."""
    kind = f" with {type(error).__name__}" if isinstance(error, BaseException) else ""
    cause = str(error) if isinstance(error, SuiteError | JobError) else f"The check failed{kind}. See its log."
    dataset = suite.name
    with suppress(InvalidRule):
        values = suite._with_default_values(variables if isinstance(variables, Mapping) else None)
        dataset = in_text(suite.dataset or suite.name, values)
    rules = [
        RuleResult(
            *(str(rule.name), rule.kind, str(rule.action or suite.defaults.action), 0, 0, False, ERROR),
            message="The rule could not run",
            description=rule.description,
            owner=rule.owner,
            dimension=rule._dimension,
        )
        for rule in suite.rules
    ]
    return Report(suite.name, 0, 0, ERROR, rules, "", "", cause, dataset)
