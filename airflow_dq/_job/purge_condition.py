"""The user's condition for a purge. Its literals are what is to be forgotten, so no message repeats them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime

from pyspark.sql import DataFrame, types

from airflow_dq._core import fragments, sql, tokens
from airflow_dq._core.errors import InvalidRule
from airflow_dq._core.messages import amount
from airflow_dq._core.tokens import Token, at
from airflow_dq._engine import backends
from airflow_dq._engine.backends import failures
from airflow_dq._engine.bind.columns import PLAIN, TEXT, Names
from airflow_dq._engine.bind.table import Table
from airflow_dq._storage.columns import side_columns
from airflow_dq._storage.read import where
from airflow_dq._storage.write.removal import GOES

_COMPARISONS = ("=", "==", "<=>", "<>", "!=", "<", "<=", ">", ">=")
_EQUALITIES = ("=", "==", "<=>", "in")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


def without_literals(message: str, condition: str, kinds: tuple[str, ...] = ("string", "number")) -> str:
    found = [condition[start:end] for kind, start, end in tokens.spans(condition) if kind in kinds]
    values = {Token("string", text).string_value if text[-1] in "'\"" else text for text in found}
    values |= {text.strip("'\"") for text in found}
    for value in sorted(filter(None, values), key=len, reverse=True):
        message = re.sub(rf"(?i)(?<!\w){re.escape(value)}(?!\w)", "***", message)
    return message


class Condition:
    """It raises `InvalidRule` for one that could choose other rows than were meant."""

    def __init__(self, text: str, now: datetime) -> None:
        fragments.validate(text)
        if fragments.sees_other_rows(text):
            raise InvalidRule("it has a subquery or a window, but may look only at the row itself")
        self._text = fragments.substitute(text, {}, now)
        self._view: dict[str, str] = {}
        self._equal_to: dict[str, list[str]] = {}  # by text column, SQL for the values that are looked for
        self.columns: list[str] = []

    def bind(self, rows: DataFrame) -> None:
        """To all rows of the quarantine. Each batch's values are seen as they were dropped."""
        _refuse_names_in_double_quotes(self._text, Names(rows.schema))
        named = fragments.names(self._text)
        view = {"_dq_at": "CAST(_dq_at AS TIMESTAMP)", **side_columns.as_dropped(rows)}
        self._view = {name: value for name, value in view.items() if name.lower() in named}
        viewed = self._viewed(rows)
        self.columns = [name for name in viewed.columns if name.lower() in named]
        top = tokens.read(self._text)
        for path, key, literals in _comparisons(top, Names(viewed.schema)):
            _reconcile(viewed, path, literals)
            texts = [sql.text(one.string_value) for one in literals if one.kind == "string"]
            column = Names(viewed.schema).get(path[0].identifier)
            if texts and column and isinstance(column.dataType, TEXT) and key in _EQUALITIES:
                self._equal_to.setdefault(column.name, []).extend(texts)
        self._text = tokens.write(top)

    def mark(self, rows: DataFrame, among: str) -> DataFrame:
        """A quarantine keeps a CSV file's numbers as text, so text is read as a rule would read it."""
        viewed = self._viewed(rows)
        viewed = backends.backend_of(rows.sparkSession).for_lambdas(viewed) if "->" in self._text else viewed
        try:
            frame, goes = where.chosen(Table(viewed, from_text=True), self._text, among)
        except where.Unreadable as found:
            raise InvalidRule(
                f"it compares {found.columns} with a number or a time, but in {amount(found.rows, 'row')} that is "
                "other text. To pass over those rows, use try_cast(). To compare text, put the value in quotes"
            ) from None
        stored = (f"{self._stored(name)} AS {sql.name(name)}" for name in rows.columns)
        return frame.selectExpr(*stored, f"{sql.is_true(goes)} AS {GOES}")

    def near_misses(self, staying: DataFrame) -> Iterator[str]:
        """A quarantine has the rows as they came, and badly spelt ones above all."""
        for column, texts in self._equal_to.items():
            value, plain = sql.name(column), ", ".join(f"lower(trim({text}))" for text in texts)
            is_near = f"lower(trim({value})) IN ({plain}) AND {value} NOT IN ({', '.join(texts)})"
            if count := self._viewed(staying).where(is_near).count():
                yield (
                    f"The same {column}, in other letter case or with spaces around it, stays in "
                    f"{amount(count, 'row')}. To remove that too, compare lower(trim({column}))."
                )

    def _stored(self, name: str) -> str:
        return f"_dq_stored_{list(self._view).index(name)}" if name in self._view else sql.name(name)

    def _viewed(self, rows: DataFrame) -> DataFrame:
        stored = (f"{sql.name(name)} AS {self._stored(name)}" for name in rows.columns)
        return rows.selectExpr(*stored, *(f"{value} AS {sql.name(name)}" for name, value in self._view.items()))


def _refuse_names_in_double_quotes(condition: str, columns: Names) -> None:
    """To Spark they are text, so `"email" IS NOT NULL` would choose every row."""
    for token in tokens.flatten(tokens.read(condition)):
        if token.kind == "string" and token.text.startswith('"') and columns.get(token.string_value):
            raise InvalidRule(
                "a column's name is in double quotes. Use backticks for a name, or single quotes for text"
            )


def _comparisons(siblings: list[Token], columns: Names) -> Iterator[tuple[list[Token], str, list[Token]]]:
    """Each column or field, with the word after it and the literals that it is compared with."""
    for first, token in enumerate(siblings):
        yield from _comparisons(token.inner, columns)
        if not (token.identifier and columns.get(token.identifier)) or at(siblings, first - 1).key == ".":
            continue
        end = first + 1
        while at(siblings, end).key == "." and at(siblings, end + 1).identifier:
            end += 2
        operator = end + (at(siblings, end).key == "not")
        key, following = at(siblings, operator).key, at(siblings, operator + 1)
        others = [at(siblings, first - 2)] if at(siblings, first - 1).key in _COMPARISONS else []
        if key in (*_COMPARISONS, "between"):
            others += [following, *[at(siblings, operator + 3)] * (key == "between")]
        elif key == "in":
            others += following.inner
        if literals := [other for other in others if other.kind in ("string", "number")]:
            yield siblings[first:end], at(siblings, end).key, literals


def _reconcile(rows: DataFrame, path: list[Token], literals: list[Token]) -> None:
    """An engine would convert one side by rules of its own, and take what does not convert for NULL."""
    name, value = (".".join(map(spell, (part.identifier for part in path[::2]))) for spell in (str, sql.name))
    try:
        kind = rows.selectExpr(f"{value} AS value").schema[0].dataType
    except failures.SPARK_ERRORS:  # the whole condition fails too, and says why
        return
    texts = [literal for literal in literals if literal.kind == "string"]
    if isinstance(kind, TEXT):
        if len(path) > 1 and len(texts) < len(literals):
            raise InvalidRule(f"{name} holds text, but is compared with a number. Put the value in quotes")
    elif isinstance(kind, types.NumericType):
        for text in texts:
            if not _NUMBER.fullmatch(text.string_value):
                raise InvalidRule(f"{name} holds numbers, but is compared with text that is no number")
            text.kind, text.text, text.spaced = "number", text.string_value, True
    elif isinstance(kind, PLAIN) and texts:
        tests = (f"try_cast({sql.text(text.string_value)} AS {kind.simpleString()}) IS NULL" for text in texts)
        if rows.sparkSession.range(1).selectExpr(f"{sql.any_of(tests)} AS is_lost").collect()[0][0]:
            raise InvalidRule(f"{name} has the type {kind.simpleString()}, but is compared with text that is none")
