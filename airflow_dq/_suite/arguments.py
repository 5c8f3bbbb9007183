"""Writes the variables that an `include` passes into the included file's keys, as if they had been typed there."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from airflow_dq._core import sql, tokens, variables_in_sql
from airflow_dq._core.errors import InvalidRule
from airflow_dq._core.tokens import PLACEHOLDER
from airflow_dq._core.variables import as_text, replaced

_SQL_KEYS = ("sql", "filter", "reference_filter", "order_by", "repairs", "computed", "where")
_COLUMN_KEYS = ("column", "columns", "per", "key", "reference_column", "reference_columns", "private", "watch")
# A run cannot change these, so they take the variables' defaults too.
_NAME_KEYS = ("name", "reference", *_COLUMN_KEYS)
_TEXT_KEYS = ("owner", "description", "action", "on_empty", "on_incident", "max_records")
_IN_BACKTICKS = re.compile(f"`{PLACEHOLDER.pattern}`")


class Arguments:
    """`passed` are written in everywhere, and `defaults` only into names. `spend` hears of each value written.

    `file` is the included file's data, which tells the variables that name a column.
    """

    def __init__(
        self, passed: Mapping[str, Any], defaults: Mapping[str, Any], spend: Callable[[Any], None], file: Any = None
    ) -> None:
        self._passed, self._defaults, self._spend = passed, defaults, spend
        self._columns = set(_column_variables("", file))
        self.fixed: dict[str, Any] = {}  # the defaults that were written in
        self.possible_names: dict[str, str] = {}  # text that was written where a column could be meant

    def filled(self, key: str, value: Any) -> Any:
        if key == "examples":
            return value
        if key in ("references", "source"):
            return self._in_location("path", value, is_spark=not (isinstance(value, dict) and "jdbc" in value))
        if isinstance(value, dict):
            return {self.filled(key, name): self.filled(key, inner) for name, inner in value.items()}
        if isinstance(value, list):
            items = [(item, self.filled(key, item)) for item in value]
            return [one for old, new in items for one in (new if isinstance(new, list) and old != new else [new])]
        if not (isinstance(value, str) and PLACEHOLDER.search(value)):
            return value
        return self._in_sql(value) if key in _SQL_KEYS else self._in_value(key, value)

    def _in_location(self, key: str, value: Any, is_spark: bool) -> Any:
        if isinstance(value, dict):
            return {self.filled("", name): self._in_location(name, inner, is_spark) for name, inner in value.items()}
        if not (isinstance(value, str) and (key == "query" or (key in ("table", "dbtable") and "(" in value))):
            return self.filled(key if key == "where" else "", value)
        handed_on = {name: given for name, given in self._passed.items() if _is_variable(given)}
        others = {name: given for name, given in self._passed.items() if name not in handed_on}
        for name in PLACEHOLDER.findall(value):
            self._spend(others.get(name, ""))
        return self._replaced(variables_in_sql.in_query(value, others, is_spark, partly=True), handed_on, str)

    def _in_value(self, key: str, text: str) -> Any:
        known = self._passed
        if key in (*_NAME_KEYS, *_TEXT_KEYS):
            known = self._for_names(text, key)
        if (alone := PLACEHOLDER.fullmatch(text)) and alone[1] in known:
            self._spend(known[alone[1]])
            return known[alone[1]]
        return self._replaced(text, known, lambda value: (sql.as_pattern if key == "pattern" else str)(as_text(value)))

    def _in_sql(self, text: str) -> str:
        names = self._names_in(text)
        text, passed = variables_in_sql.spread_lists(text, self._passed)
        pieces = []
        for kind, start, end in tokens.spans(text):
            piece = text[start:end]
            if kind == "variable" and piece[2:-2].strip() in names:
                piece = self._replaced(piece, self._for_names(piece), _columns)
            elif kind == "variable":
                piece = self._replaced(piece, passed, _literal)
            elif kind == "string" and passed.keys() & PLACEHOLDER.findall(piece):
                piece = sql.text(self._replaced(tokens.Token(kind, piece).string_value, passed, as_text))
            elif kind == "quoted":
                piece = self._replaced(piece, self._for_names(piece), lambda value: sql.name(as_text(value))[1:-1])
            pieces.append(piece)
        return "".join(pieces)

    def _names_in(self, fragment: str) -> set[str]:
        """The variables without backticks that are columns for certain. Those that may be are noted."""
        known, bare = {**self._defaults, **self._passed}, []
        if (tested := variables_in_sql.NULL_TEST.fullmatch(fragment)) and tested[1] in self._passed:
            return {tested[1]}
        with suppress(InvalidRule):  # which validating the rule reports
            bare = list(variables_in_sql.bare_variables(fragment))
        names = {name for name, _ in bare if name in self._columns} - {name for name, is_text in bare if is_text}
        for name, is_text in bare:
            is_in_doubt = name in self._columns or (name in self._passed and not is_text)
            if is_in_doubt and name not in names and isinstance(known.get(name), str):
                self.possible_names[known[name]] = name
        return names

    def _for_names(self, text: str, key: str = "column") -> dict[str, Any]:
        found = {}
        for name in PLACEHOLDER.findall(text):
            given = self._passed.get(name, f"{{{{ {name} }}}}")
            of_run = given[2:-2].strip() if _is_variable(given) else None
            if of_run is None:
                found[name] = given
            elif of_run in self._defaults:
                found[name] = self._defaults[of_run]
                if key not in ("name", "description"):  # which only label the rule
                    self.fixed[of_run] = found[name]
            elif key in _NAME_KEYS:
                raise InvalidRule(
                    f"the variable '{name}' stands for a name, so it needs a value when the suite is loaded. "
                    "Pass it in the variables of the include"
                )
        return found

    def _replaced(self, text: str, known: Mapping[str, Any], write: Callable[[Any], str]) -> str:
        def written(name: str) -> str | None:
            if name not in known:
                return None
            self._spend(known[name])
            return known[name] if _is_variable(known[name]) else write(known[name])

        return replaced(text, written, keeps_raw=True)


def _is_variable(value: Any) -> bool:
    """Such a value hands on a variable of the run."""
    return isinstance(value, str) and bool(PLACEHOLDER.fullmatch(value))


def _column_variables(key: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict) and key not in _COLUMN_KEYS:
        for name, inner in value.items():
            yield from _column_variables(key if key in ("repairs", "computed") else name, inner)
    elif isinstance(value, dict | list):
        for inner in value:
            yield from _column_variables(key, inner)
    elif isinstance(value, str) and key in (*_COLUMN_KEYS, *_SQL_KEYS):
        yield from _IN_BACKTICKS.findall(f"`{value}`" if key in _COLUMN_KEYS else value)


def _columns(value: Any) -> str:
    names = value if isinstance(value, list) else [value]
    return ", ".join(".".join(map(sql.name, as_text(name).split("."))) for name in names)


def _literal(value: Any) -> str:
    """A decimal as people type it, so that the rule keeps the digest that it had before it was shared."""
    return sql.literal(value).replace("BD", "") if isinstance(value, Decimal) else sql.literal(value)
