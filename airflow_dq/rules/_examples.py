"""Rows written beside a rule, which must pass it or fail it."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from airflow_dq.rules._docstrings import describe_keys

MAX_EXAMPLES = 200
_Listed = Annotated[list[Any], Field(max_length=MAX_EXAMPLES)]


class Examples(BaseModel):
    """Each example is a row, a list of rows or, for a rule on one column, a value.

    :param pass: Up to 200 examples that must have no violation, each of up to 200 rows.
    :param fail: Up to 200 examples that must have one.
    :param references: A list of rows for each reference that the rule uses.
    :param variables: Values for the rule's variables.
    :param now: The time of the check.
    """

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        hide_input_in_errors=True,
        serialize_by_alias=True,
        json_schema_extra=describe_keys,
    )

    passing: _Listed = Field([], alias="pass")
    failing: _Listed = Field([], alias="fail")
    references: dict[str, Annotated[list[dict[str, Any]], Field(min_length=1)]] = {}
    variables: dict[str, Any] = {}
    now: Any = None
