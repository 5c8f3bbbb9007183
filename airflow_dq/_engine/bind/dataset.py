"""The rows as rules see them: the source with its repairs, its computed columns, and the user's SQL made runnable."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from pyspark.sql import DataFrame, types

from airflow_dq._core import chains, fragments, headings, sql, tokens
from airflow_dq._core.errors import InvalidRule, SuiteError
from airflow_dq._core.plan import is_private
from airflow_dq._core.tokens import Token
from airflow_dq._engine import backends
from airflow_dq._engine.backends import failures
from airflow_dq._engine.backends.dialects import Dialect
from airflow_dq._engine.bind import conversions, keywords, mentions, nested_names, profiles, text_typing
from airflow_dq._engine.bind.columns import TEXT, Names, Value, path_sql
from airflow_dq._engine.bind.mentions import Mention
from airflow_dq._engine.bind.profiles import Profile
from airflow_dq._engine.bind.spellings import Spelling
from airflow_dq._engine.bind.table import Table
from airflow_dq._engine.bind.text_typing import TextColumns, Typing

_PRIVATE = "__dq_"
ASIDE = f"{_PRIVATE}aside"
_MAX_WEIGHT = 40
_FEW_COMPUTED = 10
_MAX_REREADINGS = 10  # each takes a scan, so further down a chain a computed number keeps its type
_SELF = "\0"  # stands for the dataset until the query is made; `sql.text` never writes it


@dataclass(frozen=True)
class Fragment:
    sql: str
    values: list[Value]  # the columns that it names outside subqueries
    unconvertible: str | None
    needs_own_column: bool  # subqueries and windows cannot stand everywhere
    readings: list[str] = field(default_factory=list)  # how it reads a text file's columns, in words
    has_text_numbers: bool = False


class Rewrite(NamedTuple):
    """New values for one of the source's columns."""

    name: str
    helper: str  # the column that has them
    type: types.DataType
    is_cast: bool  # so that they are meant to have this very type


class Dataset:
    def __init__(
        self,
        table: Table,
        owner: str = "the source",
        dialect: Dialect | None = None,
        private: Collection[str] = (),
        stated: Collection[str] = (),
    ) -> None:
        """`stated` are the columns that the suite names. One of them shows that a file's header is not a row."""
        self.given = table
        self.table = table  # as it is published, with its repairs
        self.private = private
        self.owner = owner
        self.frame = table.sorted.frame if table.sorted else table.with_helpers or table.frame
        self.backend = backends.backend_of(table.frame.sparkSession)
        self.dialect = dialect or self.backend.dialect
        schema = table.frame.schema
        _refuse_unusable_names(schema.names, owner)
        # SQL for each of the source's own columns, which outputs keep even where one is shadowed.
        self.source = [Value(f.name, sql.name(f.name), f.dataType, table.text_format) for f in schema.fields]
        self.hidden: list[str] = []  # those of them that are shadowed
        self._before_repair: dict[str, Value] = {}
        self._names = Names(schema)
        self._lists_names = headings.are_confirmed(table.written_order, stated)
        self._declared = dict(table.declared)
        self._unconvertible: dict[str, str] = {}
        self._profiles: dict[str, Profile] = {}
        self._spellings = dict(table.spellings)
        self._numbers_from_text: dict[str, int] = {}  # by how many steps each is computed from text
        self._weights: dict[str, int] = {}  # the words of each computed column, with those of its columns copied in
        self._helpers = 0
        self._shared: dict[str, str] = {}  # the SQL of helper columns that the frame does not have yet

    @property
    def originals(self) -> list[Value]:
        """As `source`, before the repairs."""
        return [self._before_repair.get(value.name, value) for value in self.source]

    def has_column(self, name: str) -> bool:
        return self._names.get(name) is not None

    def value(self, name: str) -> Value:
        found = self._value(name)
        return replace(found, is_private=True) if is_private(found.name, self.private) else found

    def _value(self, name: str) -> Value:
        path, kind = self._names.resolve(name, self.owner, self._lists_names)
        column, text_format = path_sql(path), self.table.text_format
        if path[0] in self._declared:
            kind = self._declared[path[0]]
            typed = conversions.typed(column, kind, text_format)
            return Value(path[0], typed, kind, text_format, column, _unconvertible(column, typed))
        value = Value(".".join(path), column, kind, text_format, None, self._unconvertible.get(path[0]))
        return replace(value, from_text=self.table.from_text, spelling=self._spellings.get(path[0]))

    def with_columns(self, expressions: Iterable[str], frame: DataFrame | None = None) -> DataFrame:
        """The frame with more columns, whose SQL may name the dataset itself."""
        frame, selected = self.frame if frame is None else frame, ["*", *expressions]
        if not any(_SELF in expression for expression in selected):
            return frame.selectExpr(*selected)
        query = ", ".join(selected).replace("{", "{{").replace("}", "}}").replace(_SELF, "{rows}")
        # Spark makes a view of `rows` and drops it, which would uncache a frame with the same plan.
        return frame.sparkSession.sql(f"SELECT {query} FROM {{rows}}", rows=frame.where("TRUE"))

    def sketch(self, wanted: list[Fragment]) -> DataFrame:
        """A frame on which to validate these fragments. After many computed columns, the real one is slow."""
        if len(self._weights) < _FEW_COMPUTED or any(f.needs_own_column or _PRIVATE in f.sql for f in wanted):
            return self.frame
        text = " ".join(fragment.sql for fragment in wanted).lower().replace("``", "`")
        columns = [column for name, column in self._names.exact.items() if name.lower() in text]
        nulls = (self.backend.expr("NULL").cast(column.dataType).alias(column.name) for column in columns)
        return self.frame.sparkSession.range(0).select(self.backend.expr(f"id AS {_PRIVATE}0"), *nulls)

    def hoist(self, expressions: list[str]) -> list[str]:
        """Compute expressions once, in columns of their own, and return their names."""
        self._add_shared()
        names = [self._helper() for _ in expressions]
        if expressions:
            self.frame = self.with_columns(f"{body} AS {name}" for body, name in zip(expressions, names))
        return names

    def _share(self, expression: str) -> str:
        """Name a column for SQL that is too long to repeat. Such columns are added together, when one is needed."""
        if _PRIVATE in expression:
            self._add_shared()
        name = self._helper()
        self._shared[name] = expression
        return name

    def _add_shared(self) -> None:
        if self._shared:
            shared, self._shared = self._shared, {}
            self.frame = _with_generated(self.frame, shared)

    def rewrite(self, rewrites: list[Rewrite]) -> None:
        """Put these values in their columns' places, before any column is computed."""
        new = {one.name: one for one in rewrites}
        self._before_repair = {v.name: replace(v, sql=self._helper()) for v in self.source if v.name in new}
        self.source = [replace(v, type=new[v.name].type) if v.name in new else v for v in self.source]
        columns = [f"{new[v.name].helper} AS {v.sql}" if v.name in new else v.sql for v in self.source]
        others = [name for name in self.frame.columns if name.startswith(_PRIVATE)]
        before = [f"{sql.name(name)} AS {value.sql}" for name, value in self._before_repair.items()]
        self.frame = self.frame.selectExpr(*columns, *others, *before)
        for one in rewrites:
            self._profiles.pop(one.name, None)
            self._spellings.pop(one.name, None)
            if one.is_cast or not isinstance(one.type, TEXT):  # other text is still read as the schema says
                self._declared.pop(one.name, None)
        texts = [one.name for one in rewrites if one.is_cast and isinstance(one.type, TEXT)]
        texts += [name for name in self.table.declared_text if name not in new or isinstance(new[name].type, TEXT)]
        rows = self.frame.selectExpr(*(value.sql for value in self.source))
        self.table = replace(self.table, frame=rows, declared=dict(self._declared), declared_text=texts)
        self._names = Names(rows.schema)

    def compute(self, name: str, fragment: Fragment, kind: types.DataType) -> None:
        """Add a computed column, whose type is `kind`."""
        added = {sql.name(name): fragment.sql}
        if shadowed := self._names.get(name):
            added = {self._helper(): fragment.sql}
        if fragment.unconvertible:
            added[self._helper()] = fragment.unconvertible
        result, *unconvertible = added
        self._add(added, fragment)
        if shadowed:
            self._hide(shadowed.name)
            self.frame = self.frame.withColumnRenamed(result, name)
        kept = [column for column in self._names.exact.values() if column is not shadowed]
        self._names = Names(types.StructType([*kept, types.StructField(name, kind)]))
        self._weights[name] = self._weights.pop(result)
        if unconvertible:
            self._unconvertible[name] = unconvertible[0]
        steps = 1 + max((self._numbers_from_text.get(value.name, 0) for value in fragment.values), default=0)
        if fragment.has_text_numbers and isinstance(kind, types.FractionalType) and steps <= _MAX_REREADINGS:
            self._numbers_from_text[name] = steps

    def _add(self, columns: dict[str, str], fragment: Fragment) -> None:
        """An optimizer copies a column's SQL to each use, which can double with each step of a chain."""
        words = re.findall(r"\w+", " ".join(columns.values()).lower())
        weights = {name.lower(): weight for name, weight in self._weights.items()}
        weight = sum(weights.get(word, 1) for word in words)
        is_heavy = weight > max(_MAX_WEIGHT, 2 * len(words)) and not fragment.needs_own_column
        if is_heavy:
            self.frame = _with_generated(self.frame, columns)
        else:
            self.frame = self.with_columns(f"{body} AS {name}" for name, body in columns.items())
        self._weights.update(dict.fromkeys(columns, 1 if is_heavy else weight))

    def _hide(self, name: str) -> None:
        hidden = self._helper()
        self.hidden += [value.name for value in self.source if value.sql == sql.name(name)]
        self.frame = self.frame.withColumnRenamed(name, hidden)
        self.source = [
            Value(v.name, hidden, v.type, v.text_format) if v.sql == sql.name(name) else v for v in self.source
        ]
        for known in (self._declared, self._unconvertible, self._profiles, self._spellings, self._numbers_from_text):
            known.pop(name, None)

    def _helper(self) -> str:
        self._helpers += 1
        return f"{_PRIVATE}{self._helpers}"

    @property
    def values(self) -> list[Value]:
        """All that rules can name: the source's columns and the computed ones."""
        return [self.value(sql.name(name)) for name in self._names.exact]

    def with_clear_names(self, text: str) -> str:
        """The user's SQL, with backticks around a column such as `end`, and around each part of a nested name."""
        top = tokens.read(nested_names.as_paths(text, self._names))
        keywords.quote_columns(top, self._column)
        return tokens.write(top)

    def study(self, texts: Iterable[str], role: str = "condition") -> None:
        """Profile the text columns that these fragments compare, in one scan."""
        if self.table.from_text:
            self.profiles(column for text in texts for column in self.columns_to_profile(text, role))

    def columns_to_profile(self, text: str, role: str = "condition") -> list[str]:
        text = self.with_clear_names(text)
        is_by_row = _is_by_row(text, role)
        return [
            mention.column
            for mention in self._text_mentions(tokens.read(text))
            if mention.usage in text_typing.PROFILED and mention.column not in self._declared
            if not self._sufficient_spelling(mention, is_by_row)
        ]

    def _sufficient_spelling(self, mention: Mention, is_by_row: bool) -> Spelling | None:
        """A spelling can stand for a profile, unless the column is misread: the error needs the real counts."""
        spelling = self._spellings.get(mention.column)
        usage = "time" if mention.usage == "day" else mention.usage
        return spelling if is_by_row and spelling and usage in ("open", spelling.family) else None

    def _profile(self, mention: Mention, is_by_row: bool) -> Profile:
        spelling = self._sufficient_spelling(mention, is_by_row)
        return profiles.of_spelling(spelling) if spelling else self.profiles([mention.column])[mention.column]

    def profiles(self, columns: Iterable[str]) -> dict[str, Profile]:
        """The profiles of these text columns, and of all that were asked for before."""
        unknown = [name for name in dict.fromkeys(columns) if name not in self._profiles and name not in self._declared]
        texts = [f"try_cast({sql.name(name)} AS STRING)" for name in unknown]
        self._profiles.update(zip(unknown, profiles.of(self.frame, texts, self.table.text_format)))
        return self._profiles

    def fragment(self, text: str, role: str = "condition") -> Fragment:
        """`Typing` lists the roles."""
        text = self.with_clear_names(text)
        top = tokens.read(text)
        named = [m.column for m in mentions.find(top, self._column) if not m.in_subquery]
        values = [self.value(column) for column in dict.fromkeys(named)]
        conditions = [self._unconvertible[column] for column in named if column in self._unconvertible]
        self.dialect.adapt_expression(top)
        readings, has_text_numbers = [], False
        if self.table.from_text:
            if role != "repair":  # which reads fewer of its columns by their values
                self.study([text], role)
            typing = self._typing(top, role, _is_by_row(text, role))
            self._add_shared()
            conditions += typing.unconvertible
            readings, has_text_numbers = list(dict.fromkeys(typing.readings)), typing.has_numbers
        elif role == "where":
            self._refuse_days_beside_numbers(top)
            conditions += filter(None, map(_lost_by_engine, self._text_mentions(top)))
        chains.balance(top)
        for token in tokens.flatten(top):
            if token.kind == "self":
                token.text, token.spaced = f"{_SELF} ", True
        unconvertible = sql.any_of(conditions) if conditions else None
        written = f"({tokens.write(top)})"
        return Fragment(written, values, unconvertible, fragments.sees_other_rows(text), readings, has_text_numbers)

    def _refuse_days_beside_numbers(self, top: list[Token]) -> None:
        """Outside ANSI mode, the engine would choose no row."""
        for mention in mentions.find(top, self._column):
            is_number = isinstance(self._names.exact[mention.column].dataType, types.NumericType)
            if is_number and mention.usage in ("day", "time") and mention.is_beside_text:
                raise InvalidRule(f"{mention.column} holds numbers, which equal no day. Write the day as 20260301")

    def _typing(self, top: list[Token], role: str, is_by_row: bool) -> Typing:
        kinds = {name: column.dataType for name, column in self._names.exact.items()} | self._declared
        profile = partial(self._profile, is_by_row=is_by_row)
        known = TextColumns(
            self.table.text_format, kinds, self._declared, profile, self.type_of, self.hoist, self._share
        )
        return Typing(top, self._text_mentions(top), known, role)

    def _text_mentions(self, top: list[Token]) -> list[Mention]:
        """A number that was computed from text is read anew, so that its type too depends on its own row alone."""
        found = []
        for mention in mentions.find(top, self._column):
            if mention.column in self._numbers_from_text and mention.usage in ("number", "open"):
                found.append(replace(mention, usage="number"))
            elif isinstance(self._names.exact[mention.column].dataType, TEXT):
                found.append(mention)
        return found

    def type_of(self, expression: str) -> types.DataType | None:
        """None if the engine refuses it."""
        self._add_shared()
        try:
            return self.frame.selectExpr(f"{expression} AS probe").schema[0].dataType
        except failures.SPARK_ERRORS:
            return None

    def _column(self, token: Token) -> str | None:
        found = self._names.get(token.identifier)
        return found.name if found and token.identifier else None


def _is_by_row(text: str, role: str) -> bool:
    """Whether profiles only choose its branches. Elsewhere they choose a type, which must fit the values closely."""
    return role in text_typing.CONDITIONS and not fragments.sees_other_rows(text)


def _lost_by_engine(mention: Mention) -> str | None:
    """TRUE for text that the engine cannot convert for a comparison. Outside ANSI mode, it would take it for NULL."""
    kind = {"number": "DOUBLE", "time": "TIMESTAMP", "day": "TIMESTAMP"}.get(mention.usage)
    if not kind or mention.is_beside_text or mention.caller.startswith("try_"):
        return None
    text = sql.name(mention.column)
    return _unconvertible(text, f"try_cast({text} AS {kind})")


def _with_generated(frame: DataFrame, columns: dict[str, str]) -> DataFrame:
    """Add columns by a generator, through which no optimizer copies their SQL."""
    fields = ", ".join(f"'c{number}', {body}" for number, body in enumerate(columns.values()))
    return frame.selectExpr("*", f"inline(array(named_struct({fields}))) AS ({', '.join(columns)})")


def _unconvertible(text: str, typed: str) -> str:
    return f"({text} IS NOT NULL AND {typed} IS NULL)"


def _refuse_unusable_names(names: list[str], owner: str) -> None:
    uses = Counter(name.lower() for name in names)
    for name in names:
        if uses[name.lower()] > 1:
            raise SuiteError(f"{owner.capitalize()} has several columns called '{name}'. Rename all but one.")
        if name.startswith(_PRIVATE):
            raise SuiteError(f"{owner.capitalize()} has a column '{name}', but {_PRIVATE} is reserved. Rename it.")
