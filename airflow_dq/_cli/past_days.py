"""Widens a source that selects one day to all days, for a backfill."""

import re
from collections.abc import Mapping
from datetime import date

from airflow_dq._core import chains, fragments
from airflow_dq._core.errors import InvalidRule, SuiteError
from airflow_dq._core.variable_values import typed
from airflow_dq._suite.model import Suite
from airflow_dq._suite.usage import variables_in

_OF_TIME = re.compile(r"(?i)(^|_)(year|month|week|day|hour|date|time|timestamp|dt|ds|ts|today|yesterday|interval)(_|$)")
_PARTITION = re.compile(r"/([^/=]+)=[^/]*\{\{")


def of_all_days(suite: Suite, by: str, given: Mapping[str, object], has_source: bool) -> tuple[Suite, list[str]]:
    """The suite, and the parts of its source's `where` that it has lost. `has_source` says that another is given."""
    if not (source := suite.source):
        return suite, []
    values = {**suite.variables, **given}

    def is_time(name: str) -> bool:
        return bool(_OF_TIME.search(name)) or (name in values and isinstance(typed(values[name]), date))

    if not has_source and (named := sorted(filter(is_time, variables_in(source.model_copy(update={"where": None}))))):
        raise SuiteError(
            f"The variable '{named[0]}' makes the source one day's. Name the whole table with --source or --table."
        )
    dated = {by.lower().replace("`", ""), *fragments.names(suite.computed.get(by, ""))} - {""}

    def selects_day(part: str) -> bool:
        variables, names = variables_in(part), fragments.names(part)
        is_about_time = not variables or names & dated or any(map(is_time, [*variables, *names]))
        return fragments.varies(part) and bool(is_about_time)

    try:
        parts = chains.conjuncts(source.where) if source.where else []
        left_out = list(filter(selects_day, parts))
    except InvalidRule:  # the compiler explains it
        return suite, []
    where = " AND ".join(part for part in parts if part not in left_out) or None
    return suite.model_copy(update={"source": source.model_copy(update={"where": where})}), left_out


def folder_columns(suite: Suite) -> list[str]:
    """A batch that is read from orders/day={{ day }} lacks the column `day`, which the whole table has."""
    return _PARTITION.findall(suite.source.path or "") if suite.source else []
