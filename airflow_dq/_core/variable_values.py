"""The type of a variable's value, which the command and Jinja can only give as text."""

from __future__ import annotations

import ast
import json
import re
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal

from airflow_dq._core.errors import InvalidRule

# Digits after a leading zero stay text: 01234 is a postcode, not 1234.
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]{0,307})(\.[0-9]*)?|(\.[0-9]+))([eE][-+]?[0-9]{1,4})?")
_BOOLEANS = {spell(str(value)): value for value in (True, False) for spell in (str, str.lower, str.upper)}
_PLAIN_LIST = re.compile(r"\[[^\[\](){}'\"]*\]")
_DATE_FROM_JINJA = re.compile(r"datetime\.date\((\d+), (\d+), (\d+)\)")
_WRITE_A_LIST = 'Write a list as ["a", "b"]'


class Written(str):
    """Text that stands for a value. A path takes the text, so that month=03 keeps its zero. SQL takes the value."""

    value: object
    fault: str | None = None  # why it cannot be a value
    has_default = False  # which has set its type

    @classmethod
    def of(cls, text: str, value: object, fault: str | None = None) -> Written:
        made = cls(text)
        made.value, made.fault = value, fault
        return made


def scalar_of(text: str) -> object:
    """What text without quotes means in a suite: a boolean, a number, a date, a time, or else itself."""
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    if number := _NUMBER.fullmatch(text):
        return Decimal(text) if any(number.groups()) else int(text)
    with suppress(ValueError):
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            return date.fromisoformat(text)
        if re.match(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d", text):
            return datetime.fromisoformat(text)
    return text


def written(text: str) -> Written:
    """Text from the command or a template means what it would as a default."""
    found = _list_in(text)
    return Written.of(text, scalar_of(str(text)) if found is None else found)


def typed(value: object) -> object:
    if isinstance(value, Written):
        if value.fault:
            raise InvalidRule(value.fault)
        return typed(value.value)
    if isinstance(value, (list, tuple)):
        return [typed(member) for member in value]
    # A suite's 1.5 is a decimal. Spark's decimals hold 38 digits, and a float has up to 17.
    return Decimal(str(value)) if isinstance(value, float) and (value == 0 or 1e-20 < abs(value) < 1e20) else value


def like(default: object, value: object, name: str) -> object:
    """A run's value in the type of the variable's default."""
    if isinstance(default, list):
        return _like_list(default, value, name)
    if isinstance(default, str):
        if isinstance(value, bool):
            return str(value).lower()
        return str(value) if isinstance(value, (str, int, float, Decimal, date)) else value
    if not isinstance(value, str):
        return value
    text = value.strip()
    found = int(text) if re.fullmatch("[0-9]{1,38}", text) else scalar_of(text)
    if _kind(found) == _kind(default):
        made = Written.of(value, found)
        made.has_default = True
        return made
    if (several := _list_in(text)) is not None:
        return _like_list([default], several, name)
    fault = f"the variable '{name}' must be {_kind(default)}, as its default is. For text, put the default in quotes"
    return Written.of(value, value, fault)


def _like_list(default: list[object], value: object, name: str) -> object:
    if isinstance(value, str):
        found = _list_in(value)
        if found is None and (_looks_like_several(value) or not value.strip()):
            return Written.of(value, value, f"the variable '{name}' must be a list, as its default is. {_WRITE_A_LIST}")
        value = [value] if found is None else found
    if not isinstance(value, (list, tuple)):
        value = [value]
    return [like(default[0], one, name) for one in value] if len(set(map(_kind, default))) == 1 else value


def _kind(value: object) -> str:
    if isinstance(value, bool):
        return "true or false"
    return "a number" if isinstance(value, (int, Decimal)) else "a date or time" if isinstance(value, date) else "text"


def members(value: object, name: str, stands_alone: bool) -> list[object] | None:
    """Where a list may stand, its members. None for one value. `stands_alone` if no other member is beside it."""
    value = typed(value)
    if not isinstance(value, str):
        return value if isinstance(value, list) else None
    found = _list_in(value)
    if found is None and stands_alone and _looks_like_several(value):
        raise InvalidRule(f"the variable '{name}' stands for a list, but is one piece of text. {_WRITE_A_LIST}")
    if found is None or (len(found) == 1 and _PLAIN_LIST.fullmatch(value) and isinstance(typed(found[0]), str)):
        return None  # such as [deleted]
    return [typed(member) for member in found]


def _looks_like_several(text: str) -> bool:
    return "," in text or text.lstrip().startswith(("['", '["', "('"))


def _list_in(text: str) -> list[object] | None:
    """A list as a suite, JSON or Jinja writes it."""
    text = text.strip()
    if not text.startswith(("[", "(")):
        return None
    plain = _DATE_FROM_JINJA.sub(lambda day: "{:0>4}-{:0>2}-{:0>2}".format(*day.groups()), text)
    if _PLAIN_LIST.fullmatch(plain):
        words = [word.strip() for word in plain[1:-1].split(",") if word.strip()]
        return None if {"null", "None"} & set(words) else [Written.of(word, scalar_of(word)) for word in words]
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            found = parse(text)
            if isinstance(found, (list, tuple)) and all(isinstance(one, (str, int, float)) for one in found):
                return list(found)
    return None
