"""Fills in the `{{ name }}` of a suite's values, paths and names. `fragments` does so for a rule's SQL."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

from airflow_dq._core import sql, tokens
from airflow_dq._core.errors import InvalidRule, suggestion
from airflow_dq._core.tokens import PLACEHOLDER

_JINJA = re.compile(r"\{\{\s*[A-Za-z_][^{}]*\}\}|\{%.*%\}")
_RAW = re.compile(r"\{%\s*raw\s*%\}(.*?)\{%\s*endraw\s*%\}", re.DOTALL)
_RAW_OR_VARIABLE = re.compile(f"{_RAW.pattern}|{PLACEHOLDER.pattern}", re.DOTALL)


def verbatim(text: str) -> str:
    """How a suite holds this very text, whatever braces are in it."""
    if not (is_template(text) or _JINJA.search(text)):
        return text
    return "{% raw %}" + text.replace("endraw", "end{% endraw %}{% raw %}raw") + "{% endraw %}"


def is_template(text: str) -> bool:
    return bool(PLACEHOLDER.search(text) or _RAW.search(text))


def value_of(name: str, variables: Mapping[str, object]) -> object:
    if name not in variables:
        hint = suggestion(name, variables, "variables")
        raise InvalidRule(f"the variable '{name}' was not given. Pass it in variables, or with --var. {hint}")
    return variables[name]


def as_text(value: object) -> str:
    if value is None or isinstance(value, (list, tuple, dict)):
        raise InvalidRule(f"a variable in quotes must be text, a number or a date, not {type(value).__name__}")
    return str(value).lower() if isinstance(value, bool) else str(value)


def refuse_jinja(text: str) -> None:
    """It would be taken literally."""
    if found := _JINJA.search(PLACEHOLDER.sub("", _RAW.sub("", text))):
        raise InvalidRule(
            f"{found[0]} is not a variable, and Jinja is not rendered here. Write {{{{ name }}}}, and pass its value "
            "in variables or with --var. If it is plain text, put it between {% raw %} and {% endraw %}"
        )


def in_text(text: str, variables: Mapping[str, object], escape: Callable[[str], str] = str) -> str:
    refuse_jinja(text)
    return _RAW_OR_VARIABLE.sub(
        lambda found: found[1] if found[2] is None else escape(as_text(value_of(found[2], variables))), text
    )


def in_name(text: str, variables: Mapping[str, object]) -> str:
    return in_text(text, variables, _name)


def in_query(query: str, variables: Mapping[str, object], is_spark: bool) -> str:
    """A variable becomes a literal, or where it stands for a name, a name. The rest stays as it is written."""
    refuse_jinja(query)
    escape = _for_spark if is_spark else _for_database
    pieces = []
    for kind, start, end in tokens.spans(query):
        text = query[start:end]
        if kind == "string" and (text[0] == "'" or (is_spark and text[0] == '"')):
            text = in_text(text, variables, escape)
        elif kind in ("string", "quoted") or (kind == "variable" and _is_part_of_name(query, start, end)):
            text = in_name(text, variables)
        elif kind == "variable":
            value = value_of(text[2:-2].strip(), variables)
            is_number = isinstance(value, (int, float)) and not isinstance(value, bool)
            text = sql.literal(value) if is_spark else f"({value})" if is_number else f"'{escape(as_text(value))}'"
        pieces.append(text)
    return "".join(pieces)


def _is_part_of_name(query: str, start: int, end: int) -> bool:
    follows_name = re.search(r"(?i)([\w.]|\b(from|join)\s+)\Z", query[max(start - 100, 0) : start])
    return bool(follows_name or re.match(r"[\w.]", query[end : end + 1]))


def _name(text: str) -> str:
    if not re.fullmatch(r"[\w.]+", text):
        raise InvalidRule("a variable in the name of a table or column may hold only letters, digits, _ and points")
    return text


def _for_spark(text: str) -> str:
    return sql.text(text)[1:-1].replace('"', "\\u0022")


def _for_database(text: str) -> str:
    if "\\" in text:  # which starts an escape in some databases, and not in others
        raise InvalidRule("a variable in a database's query cannot hold a backslash")
    return text.replace("'", "''")
