"""The rules for an ODCS property's logicalTypeOptions."""

from decimal import Decimal

from airflow_dq._authoring.draft import Keys
from airflow_dq._authoring.importers.dialects import literal
from airflow_dq._core import sql
from airflow_dq._core.errors import InvalidRule

_FORMATS = {"email": "email", "uuid": "uuid", "uri": "url", "url": "url", "ipv4": "ipv4", "ipv6": "ipv6"}
_RANGE_KEYS = {"minimum": "min", "maximum": "max", "exclusiveMinimum": "greater_than", "exclusiveMaximum": "less_than"}
_LENGTH_KEYS = {"minLength": "min", "maxLength": "max", "minItems": "min", "maxItems": "max"}
_DECIMALS = 18


def rule_for(option: str, options: Keys, column: str, logical_type: object, of_items: bool) -> Keys | None:
    """The rule for one of the logicalTypeOptions, or None if it asks for nothing."""
    value = options[option]
    if option in ("minimum", "maximum"):
        # In version 3.0, exclusiveMinimum is a flag on minimum.
        exclusive = f"exclusive{option.capitalize()}"
        key = _RANGE_KEYS[exclusive if options.get(exclusive) is True else option]
        return {"kind": "range", "name": f"{option}_{column}", key: value}
    if option in ("exclusiveMinimum", "exclusiveMaximum"):
        key = _RANGE_KEYS[option]
        return None if isinstance(value, bool) else {"kind": "range", "name": f"{key}_{column}", key: value}
    if option in _LENGTH_KEYS:
        key = _LENGTH_KEYS[option]
        return {"kind": "length", "name": f"{key}_length_{column}", key: value}
    if option == "pattern":
        return {"kind": "matches", "pattern": value, "partial": True}
    if option == "format" and logical_type == "string" and value in _FORMATS:
        return {"kind": "has_format", "format": _FORMATS[value]}
    if option not in ("multipleOf", "uniqueItems"):
        raise InvalidRule(f"no kind matches {value}")
    if not value:
        return None
    tested = "item" if of_items else sql.name(column)
    if option == "multipleOf":
        condition = _is_multiple(tested, Decimal(value))
    else:
        condition = f"array_size(array_distinct({tested})) = array_size({tested})"
    if of_items:
        condition = f"forall({sql.name(column)}, item -> {condition})"
    return {"kind": "expression", "name": f"{option}_{column}", "sql": condition, "nulls": "pass"}


def _is_multiple(number: str, step: Decimal) -> str:
    """By the digits that a float prints: in binary, 19.99 is no multiple of 0.01."""
    if step.scaleb(_DECIMALS) % 1:
        raise InvalidRule(f"it has over {_DECIMALS} decimals")
    # abs makes a number of a text file's value. The cast gives NULL for NaN and from 1e20, and 0 for the tiniest.
    digits = f"try_cast(CAST(abs({number}) AS STRING) AS DECIMAL(38, {_DECIMALS}))"
    huge = f"{number} % {literal(step)} = 0" + (f" OR {number} % 1 = 0" if step < 1 and 1 % step == 0 else "")
    return f"{number} = 0 OR coalesce({digits} > 0 AND {digits} % {literal(step)} = 0, {huge})"
