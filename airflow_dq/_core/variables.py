"""Fills in the `{{ name }}` of a suite's values, paths and names. `variables_in_sql` knows their places in SQL."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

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


def replaced(text: str, write: Callable[[str], str | None], keeps_raw: bool) -> str:
    """`write` gives a variable's text by its name, or None to leave it."""

    def written(found: re.Match[str]) -> str:
        if found[2] is None:
            return found[0] if keeps_raw else found[1]
        new = write(found[2])
        return found[0] if new is None else new

    return _RAW_OR_VARIABLE.sub(written, text)


def in_text(
    text: str, variables: Mapping[str, object], escape: Callable[[str], str] = str, partly: bool = False
) -> str:
    """`partly` leaves other variables, and Jinja, for later."""
    if partly:
        return replaced(text, lambda name: escape(as_text(variables[name])) if name in variables else None, True)
    refuse_jinja(text)
    return replaced(text, lambda name: escape(as_text(value_of(name, variables))), False)


def in_name(text: str, variables: Mapping[str, object], partly: bool = False) -> str:
    return in_text(text, variables, _name, partly)


def _name(text: str) -> str:
    if not re.fullmatch(r"[\w.]+", text):
        raise InvalidRule("a variable in the name of a table or column may hold only letters, digits, _ and points")
    return text
