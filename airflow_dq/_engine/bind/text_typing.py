"""Gives types to a text file's values inside the user's SQL, so that `qty <= cap` compares numbers.

The rows themselves stay text. A value's type comes from the schema, or else from the SQL around it, or else from the
values that it is compared with in its own row. So each condition becomes a CASE, with a branch for each way to read
them:

    CASE WHEN <both are integers> THEN <as BIGINT> WHEN <both are dates> THEN <as DATE> ... END

A column's profile only leaves out the branches that no row takes. A window or subquery is the exception. It needs one
type for all rows: that of the column's numbers or times, if it has any.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from pyspark.sql import types

from airflow_dq._core import sql, tokens
from airflow_dq._core.errors import InvalidRule
from airflow_dq._core.tokens import Token
from airflow_dq._engine.bind import clauses, conversions, equality, hints, mentions, text_values
from airflow_dq._engine.bind.columns import TIMES
from airflow_dq._engine.bind.conversions import TextFormat
from airflow_dq._engine.bind.mentions import Mention
from airflow_dq._engine.bind.profiles import Profile

PROFILED = ("number", "time", "day", "sort", "open")  # the usages that need a column's profile
CONDITIONS = ("condition", "filter", "where")  # the roles of a fragment that gives TRUE or FALSE
_ROW_BY_ROW = ("where", "repair")  # the roles that answer for each value which they cannot read
_MAX_MIXTURES = 32
_MAX_LENGTH = 1_000_000
_FEW_MENTIONS = 16  # in a fragment with more, each conversion is computed once, in a column of its own
_LONG_CONDITION = 5000
_PLAIN_WORDS = {",", "and", "not", "is", "distinct", "from", "null", "case", "when", "then", "else", "end", "over"}
_FIXED_TYPES = {"whole": types.IntegerType(), "boolean": types.BooleanType()}
_DESCRIPTIONS = {
    **dict.fromkeys(("text", "day", "item"), "as text"),
    "number": "as a number",
    "whole": "as an integer",
    "time": "as a time",
    "boolean": "as a boolean",
    "group": "as text in which 5.0 equals 5",
    **dict.fromkeys(("open", "sort"), "by each value: as a number, a time or text"),
}
_Families = dict[str, str]  # for each open column, "number", "time" or "text"


@dataclass(frozen=True)
class TextColumns:
    """What is known of a dataset's columns."""

    text_format: TextFormat
    kinds: Mapping[str, types.DataType]  # of all, with the type that the schema declares
    declared: Mapping[str, types.DataType]
    profile: Callable[[Mention], Profile]
    type_of: Callable[[str], types.DataType | None]  # the type of some SQL, or None if the engine refuses it
    hoist: Callable[[list[str]], list[str]]  # computes SQL in columns of its own
    share: Callable[[str], str]  # the same, for SQL without a window or subquery that must never be repeated


class Typing:
    """Rewrites one fragment. Its `role` is one of CONDITIONS, "value", "repair" or "order"."""

    def __init__(self, top: list[Token], found: list[Mention], columns: TextColumns, role: str) -> None:
        self._columns, self._format, self._role = columns, columns.text_format, role
        self._mentions = {id(mention.tokens[0]): mention for mention in found}
        self._texts = {key: f"try_cast({tokens.write(m.tokens)} AS STRING)" for key, m in self._mentions.items()}
        # A fragment that also reads the column as text, as in `qty = 'n/a' OR qty > 0`, handles the rest itself.
        # A where must still account for each value that it leaves out, and a repair for each that it loses.
        self._handled = {m.column for m in found if m.usage in ("text", "item") and role not in _ROW_BY_ROW}
        self.unconvertible: list[str] = []  # the conditions under which a value cannot be read
        self.readings: list[str] = []
        self.has_numbers = False
        self._has_window = any(token.key == "over" for token in tokens.flatten(top))
        self._shares = len(found) > _FEW_MENTIONS
        self._shared: dict[str, str] = {}
        self._has_lambda = any(token.key == "->" for token in tokens.flatten(top))
        if found:
            clauses.mark(top)
            top[:] = self._rewritten(top, is_condition=role in CONDITIONS)

    def _rewritten(self, clause: list[Token], is_condition: bool) -> list[Token]:
        own = list(self._own_tokens(clause))
        found = [self._mentions[id(token)] for token in own if id(token) in self._mentions]
        keys = {token.key for token in own}
        is_bare = self._only_picks_and_compares(clause)
        for mention in found:
            mention.usage = self._usage(mention, clause, keys, is_bare, is_condition)
        undecided = [mention for mention in found if not self._convert_if_stated(mention)]
        if not undecided:
            return clause
        sees_other_rows = "over" in keys or any(token.is_query for token in own)
        if sees_other_rows or (self._role == "order" and not is_condition):
            for mention in undecided:
                self._convert_as_column(mention)
            return clause
        # Only a function that we do not know can take text beside a number.
        functions = {token.caller for token in own if any(id(inner) in self._mentions for inner in token.inner)}
        calls_others = any(name.isidentifier() and not mentions.is_known(name) for name in functions)
        mixtures = self._mixtures(undecided, is_bare or calls_others, bool(keys & mentions.SIGNS) or calls_others)
        return [Token("sql", self._by_row(clause, undecided, mixtures, keys, is_condition, is_bare), spaced=True)]

    def _own_tokens(self, clause: list[Token]) -> Iterator[Token]:
        """The tokens at any depth. Those of inner conditions are left out, and are rewritten on the way."""
        for token in clause:
            if token.caller == clauses.CONDITION:
                token.inner = self._inner_condition(token.inner)
            else:
                yield token
                yield from self._own_tokens(token.inner)

    def _inner_condition(self, clause: list[Token]) -> list[Token]:
        """Each branch of the clause around it holds a copy, so nested conditions would double with each level."""
        flat = list(tokens.flatten(clause))
        is_nested = any(token.caller == clauses.CONDITION for token in flat)
        stands_alone = not (self._has_lambda or self._has_window or any(token.is_query for token in flat))
        rewritten = self._rewritten(clause, is_condition=True)
        if is_nested and stands_alone and len(written := tokens.write(rewritten)) > _LONG_CONDITION:
            return [Token("sql", self._columns.share(written), spaced=True)]
        return rewritten

    def _once(self, mention: Mention, converted: str) -> str:
        if not self._shares or mention.in_subquery:
            return converted
        if converted not in self._shared:
            self._shared[converted] = self._columns.share(converted)
        return self._shared[converted]

    def _only_picks_and_compares(self, clause: list[Token]) -> bool:
        """Whether it would be valid with text for each of its columns."""
        words = {*_PLAIN_WORDS, *mentions.EQUALS, *mentions.ORDERS, *mentions.PICKING, *mentions.EXTREMES}
        for position, token in enumerate(clause):
            is_opaque = token.caller in (clauses.CONDITION, "over") or mentions.gives_text(token.caller)
            if token.kind == "group":
                inner = token.inner[:1] if token.caller in ("lag", "lead") else token.inner
                is_plain = is_opaque or self._only_picks_and_compares(inner)
            elif id(token) in self._mentions:
                is_plain = self._mentions[id(token)].column not in self._columns.declared
            else:
                is_called = tokens.at(clause, position + 1).kind == "group"
                is_plain = (
                    token.kind == "string" or token.key in words or (is_called and mentions.gives_text(token.key))
                )
            if not is_plain:
                return False
        return True

    def _usage(self, mention: Mention, clause: list[Token], keys: set[str], is_bare: bool, is_condition: bool) -> str:
        """What the whole condition adds to the tokens next to the mention."""
        if mention.usage == "day" and (self._format.date_format or self._format.timestamp_format):
            return "time"
        if mention.usage != "open":
            return mention.usage
        if len(clause) == 1 and clause[0] is mention.tokens[0] and (is_condition or self._role == "order"):
            return "boolean" if is_condition else "sort"
        partner = self._columns.kinds.get(mention.partner or "")
        for family, usage in ((types.NumericType, "number"), (TIMES, "time"), (types.BooleanType, "boolean")):
            if isinstance(partner, family):
                return usage
        needs_type = is_condition or keys & {*mentions.SIGNS, *mentions.PRODUCTS, *mentions.EXTREMES}
        if self._role == "repair" and not needs_type:  # or a function that we do not know would get 7 for 007
            return "text"
        if is_bare and not keys & {*mentions.ORDERS, *mentions.EXTREMES} and self._role != "order":
            has_other_text = any(t.kind == "string" or mentions.gives_text(t.caller) for t in tokens.flatten(clause))
            return "group" if is_condition and not has_other_text else "text"
        return "group" if partner and mention.in_subquery and not mention.is_ordered else "open"

    def _convert_if_stated(self, mention: Mention) -> bool:
        """Convert a mention whose reading needs no look at a value."""
        declared, usage, text = self._columns.declared.get(mention.column), mention.usage, self._text(mention)
        if usage == "null":
            return True
        is_declared = declared is not None and usage not in ("text", "item")
        how = f"as {declared.simpleString()}, by the schema" if declared and is_declared else _DESCRIPTIONS[usage]
        self.readings.append(f"{mention.column} {how}")
        if kind := (declared if is_declared else _FIXED_TYPES.get(usage)):
            self._convert(mention, kind)
        elif usage == "day":
            self._keep_as_day(mention)
        elif usage == "group":
            self._put(mention, self._once(mention, equality.canonical(text, self._format)))
        elif usage in PROFILED:
            return False
        return True

    def _keep_as_day(self, mention: Mention) -> None:
        """It stays text, so a date in another format would equal no day."""
        text = self._text(mention)
        self._require_readable(mention, ("time",))
        _replace(mention, text_values.with_hyphens(text))
        profile = self._columns.profile(mention)
        if mention.is_beside_text and profile.numbers == profile.values > 0:
            raise InvalidRule(f"{mention.column} holds numbers, which equal no day. {hints.COMPACT_DATES}")
        if self._role == "where" and profile.times < profile.values:
            # A word such as `latest` is plainly another value. Digits may be this very day.
            is_day = conversions.matches(text, f"{conversions.DAY}.*")
            self.unconvertible.append(sql.is_true(f"NOT {is_day} AND {text} RLIKE '([0-9][^0-9]*){{4}}'"))

    def _require_readable(self, mention: Mention, wanted: tuple[str, ...]) -> None:
        if self._role not in _ROW_BY_ROW:  # a where may rule out the rows in another format
            _require_readable(mention.column, self._columns.profile(mention), wanted, self._role == "filter")

    def _text(self, mention: Mention) -> str:
        return self._texts[id(mention.tokens[0])]

    def _put(self, mention: Mention, converted: str) -> None:
        """Not every engine can plan a window over conditions, so beside one a conversion gets a column of its own."""
        is_hoisted = self._has_window and not mention.in_subquery
        _replace(mention, self._columns.hoist([converted])[0] if is_hoisted else converted)

    def _convert(self, mention: Mention, kind: types.DataType) -> None:
        text = self._text(mention)
        converted = conversions.typed(text, kind, self._format, any_number=mention.column not in self._columns.declared)
        converted = self._once(mention, converted)
        self._put(mention, converted)
        if not mention.in_subquery and mention.column not in self._handled:
            self.unconvertible.append(f"({text} IS NOT NULL AND {converted} IS NULL)")

    def _convert_as_column(self, mention: Mention) -> None:
        profile = self._columns.profile(mention)
        if mention.usage == "sort" and max(profile.numbers, profile.times) < profile.values:
            _require_readable(mention.column, profile, ("number", "time"), is_filter=True)
            self._put(mention, text_values.sort_key(self._text(mention), self._format))
        elif kind := column_type(mention.column, mention.usage, profile, self._role == "filter"):
            self._convert(mention, kind)

    def _mixtures(self, found: list[Mention], takes_text: bool, mixes: bool) -> list[_Families]:
        """The ways in which the open columns of one row may be read together."""
        allowed = ("number", "time", "text") if takes_text else ("number", "time")
        choices = {}
        for mention in found:
            profile, wanted = self._columns.profile(mention), _wanted(mention.usage)
            self._require_readable(mention, wanted)
            if len(wanted) > 1:
                choices[mention.column] = [family for family in allowed if profile.count(family)]
        if mixes and math.prod(len(present) or 2 for present in choices.values()) <= _MAX_MIXTURES:
            each = (present or allowed for present in choices.values())
            return [dict(zip(choices, mixture)) for mixture in itertools.product(*each)]
        present = [family for family in allowed if any(family in own for own in choices.values())]
        return [dict.fromkeys(choices, family) for family in present or (allowed if choices else allowed[:1])]

    def _by_row(
        self,
        clause: list[Token],
        found: list[Mention],
        mixtures: list[_Families],
        keys: set[str],
        is_condition: bool,
        is_bare: bool,
    ) -> str:
        multiplies = bool(keys & mentions.PRODUCTS)
        # A clause of numbers alone, or of bare columns, is valid unless the user must hear that it is not.
        is_tried = not is_bare and (len(mixtures) > 1 or bool({*mixtures[0].values()} - {"number"}))
        ladders = [self._branches(clause, found, families, multiplies, is_tried) for families in mixtures]
        as_numbers = dict.fromkeys(mixtures[0], "number")
        ladders = list(filter(None, ladders)) or [self._branches(clause, found, as_numbers, multiplies, False)]
        if not any(mention.column in self._handled for mention in found):
            self.unconvertible.append(f"NOT {sql.any_of(applies for ladder in ladders for applies in ladder)}")
        branches = {applies: result for ladder in ladders for applies, result in ladder.items()}
        if sum(map(len, branches.values())) > _MAX_LENGTH:
            raise InvalidRule("it nests too many comparisons of a text file's columns. Give them a type in schema")
        if is_condition:
            # AND TRUE makes the engine refuse what is not a condition.
            return sql.first_that_applies({applies: f"{result} AND TRUE" for applies, result in branches.items()})
        result = "CAST({} AS STRING)" if is_bare or len(ladders) > 1 else "{}"
        return (
            f"CASE {' '.join(f'WHEN {applies} THEN {result.format(value)}' for applies, value in branches.items())} END"
        )

    def _branches(
        self, clause: list[Token], found: list[Mention], families: _Families, multiplies: bool, is_tried: bool
    ) -> dict[str, str]:
        """The clause in each type that these families need, by the condition under which a row takes it."""
        family_of = [families[m.column] if len(_wanted(m.usage)) > 1 else m.usage for m in found]

        def profiles(family: str) -> list[Profile]:
            return [self._columns.profile(m) for m, own in zip(found, family_of) if own == family]

        self.has_numbers |= "number" in family_of
        number_types = text_values.number_types(profiles("number"), multiplies)
        if "time" in families.values() and "number" in families.values():  # as in day + n
            number_types.insert(0, types.IntegerType())
        branches = {}
        for number, time in itertools.product(number_types, text_values.time_types(profiles("time"))):
            applies = []
            for mention, family in zip(found, family_of):
                kind = {"number": number, "time": time}.get(family, types.StringType())
                text, profile = self._text(mention), self._columns.profile(mention)
                reading = text_values.plain_reading(text, kind, profile) or text_values.reading(
                    text, kind, self._format
                )
                applies.append(self._once(mention, f"{self._text(mention)} IS NULL OR {reading.applies}"))
                _replace(mention, self._once(mention, reading.value))
            if not is_tried or self._is_valid(clause):
                branches[sql.all_of(applies)] = f"({tokens.write(clause)})"
        return branches

    def _is_valid(self, clause: list[Token]) -> bool:
        """Whether the engine takes it, and it compares no number with a time, as Sail would."""
        sides = [
            tokens.write(list(side)) for is_operator, side in itertools.groupby(clause, _is_operator) if not is_operator
        ]
        is_cut = tokens.at(clause, 0).key != "case"
        parts = ", ".join(f"'p{n}', ({part})" for n, part in enumerate([tokens.write(clause), *sides * is_cut]))
        found = self._columns.type_of(f"named_struct({parts})")
        if not isinstance(found, types.StructType):
            return False
        return not all(
            any(isinstance(part.dataType, family) for part in found) for family in (types.NumericType, TIMES)
        )


def column_type(column: str, usage: str, profile: Profile, is_filter: bool = False) -> types.DataType | None:
    """One type for all of a column's values. None leaves it text."""
    wanted = _wanted(usage)
    _require_readable(column, profile, wanted, is_filter)
    present = wanted if len(wanted) == 1 else [family for family in wanted if profile.count(family)]
    if len(present) > 1:
        raise InvalidRule(f"{column} holds both numbers and times. Say which it should hold, in the source's schema")
    return profile.type_of(present[0]) if present else None


def _wanted(usage: str) -> tuple[str, ...]:
    return (usage,) if usage in ("number", "time") else ("number", "time")


def _require_readable(column: str, profile: Profile, wanted: tuple[str, ...], is_filter: bool) -> None:
    """Refuse a column in another format. A filter is stricter, because it leaves out what it cannot read."""
    readable = sum(map(profile.count, wanted))
    for family in wanted:
        hinted = profile.hinted[family]
        if 2 * hinted > profile.values and (hinted > readable if is_filter else not readable):
            which = "most values" if readable else "the whole column"
            raise InvalidRule(
                f"{column} cannot be compared: {which} cannot be read as {family}s{profile.fixes[family]}"
            )


def _is_operator(token: Token) -> bool:
    return token.key in (*mentions.EQUALS, *mentions.ORDERS, "and", "not", "is", "distinct", "from")


def _replace(mention: Mention, text: str) -> None:
    for token in mention.tokens:
        token.kind, token.text = "sql", ""
    mention.tokens[0].text, mention.tokens[0].spaced = text, True
