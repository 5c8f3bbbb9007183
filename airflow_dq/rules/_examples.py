"""Rows written beside a rule, which must pass it or fail it."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

MAX_EXAMPLES = 200
_Listed = Annotated[list[Any], Field(max_length=MAX_EXAMPLES)]


class Examples(BaseModel):
    """Each example is a row, a list of rows or, for a rule on one column, a value."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, hide_input_in_errors=True, serialize_by_alias=True
    )

    passing: _Listed = Field([], alias="pass")
    failing: _Listed = Field([], alias="fail")
    references: dict[str, Annotated[list[dict[str, Any]], Field(min_length=1)]] = {}
    variables: dict[str, Any] = {}
    now: Any = None
