"""A heading that a CSV file has twice does not say which column a suite means."""

from __future__ import annotations

from collections.abc import Mapping

from airflow_dq._core import fragments, headings
from airflow_dq._core.errors import SuiteError
from airflow_dq._core.plan import Plan


def refuse_in(plan: Plan, repeated: Mapping[str, str]) -> None:
    """`repeated` has the name of the second column for each such heading."""
    named = headings.stated_by(plan).union(
        *(rule.mentioned_names for rule in plan.rules), *map(fragments.names, plan.column_sql)
    )
    named |= {repair.column.lower() for repair in plan.repairs}
    for first, second in repeated.items():
        if first.lower() in named and second.lower() not in named:
            raise SuiteError(
                f"The source has several columns called '{first}', and the second is read as '{second}'. "
                f'To mean the first alone, state it in the source\'s schema, as in "`{first}` STRING".'
            )
