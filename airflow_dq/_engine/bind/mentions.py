"""Finds the columns that a user's SQL names, and what the SQL around each says about its type."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Optional

from airflow_dq._core.tokens import NOTHING, Token, at, split_at_commas
from airflow_dq._engine.bind import conversions

EQUALS = {"=", "==", "<>", "!=", "<=>", "in"}
ORDERS = {"<", "<=", ">", ">=", "between"}
SIGNS = {"+", "-"}  # which dates have too
PRODUCTS = {"*", "/", "%", "div"}
_BITWISE = {"&", "|", "^", "~"}
_TIME_TYPES = {"date", "timestamp", "timestamp_ntz", "timestamp_ltz"}
_TEXT_OPERATORS = {"like", "ilike", "rlike", "regexp", "||", "::", "collate"}
_RESERVED = {"and", "or", "not", "case", "when", "then", "else", "end", "select", "from", "where", "in", "is"}
_RESERVED |= {"order", "group", "by", "as", "on", "null", "true", "false", "desc", "asc", "over", "interval"}
# The starts of the names of functions that take text, or any type.
_TEXT_FUNCTIONS = (
    *("regexp", "rlike", "like", "ilike", "substr", "concat", "split", "to_", "try_to_", "from_json", "get_json"),
    *("cast", "try_cast", "string", "length", "len", "char", "octet", "lower", "upper", "lcase", "ucase", "trim"),
    *("ltrim", "rtrim", "btrim", "lpad", "rpad", "left", "right", "replace", "translate", "instr", "locate"),
    *("position", "contains", "startswith", "endswith", "levenshtein", "soundex", "initcap", "reverse", "luhn_check"),
    *("md5", "sha", "crc32", "hash", "xxhash64", "ascii", "overlay", "using", "count", "isnull", "isnotnull"),
    *("find_in_set", "parse_url", "encode", "base64", "unbase64", "mask"),
)
_GIVING_TEXT = (
    *("lower", "upper", "lcase", "ucase", "trim", "ltrim", "rtrim", "btrim", "lpad", "rpad", "left", "right"),
    *("substr", "concat", "replace", "translate", "regexp_replace", "regexp_extract", "initcap", "split_part", "md5"),
)
# Functions whose first argument can be a unit, as `day` is in datediff(day, a, b).
_UNIT_FIRST = {"extract", "timestampdiff", "timestampadd", "dateadd", "datediff", "date_add", "date_diff"}
# These return one of their arguments.
PICKING = {"coalesce", "nvl", "ifnull", "nullif", "if", "lag", "lead", "first", "last", "first_value", "last_value"}
EXTREMES = {"greatest", "least", "min", "max"}
# The usage of each argument. The last stands for all that follow.
_ARGUMENTS = {
    name: usages.split()
    for usages, names in {
        "time": "year quarter month day dayofmonth dayofweek dayofyear weekday weekofyear hour minute second last_day "
        "datediff date_diff timestampdiff months_between unix_date unix_seconds unix_millis unix_micros extract",
        "time text": "trunc date_format next_day from_utc_timestamp to_utc_timestamp",
        "text time": "date_trunc date_part datepart",
        "time whole": "date_add date_sub dateadd add_months",
        "number": "abs floor ceil ceiling sqrt cbrt exp ln log log2 log10 pow power mod pmod sign signum isnan nanvl "
        "sin cos tan radians degrees try_divide try_multiply sum avg mean median stddev stddev_pop stddev_samp "
        "variance var_pop var_samp percentile percentile_approx corr",
        "number whole": "round bround",
        "whole": "make_date shiftleft shiftright bit_count",
    }.items()
    for name in names.split()
}
_TO_TIME = {"date", "timestamp", "to_date", "to_timestamp", "try_to_timestamp", "unix_timestamp"}

ColumnOf = Callable[[Token], Optional[str]]  # the column that a token names, if any


@dataclass
class Mention:
    """One occurrence of a column in the user's SQL. Its `usage` is one of these:

    text     zip LIKE '0%'
    day      day = '2026-03-01', which is text, whether the file has 2026-03-01 or 2026/03/01
    null     qty IS NULL
    number   qty > 0
    whole    the n of date_add(day, n)
    time     year(day)
    boolean  paid = TRUE
    item     SELECT qty
    group    PARTITION BY shop
    sort     ORDER BY day
    open     a <= b, or anything else that leaves the type to the values
    """

    column: str
    usage: str
    tokens: list[Token]  # three in `t.qty`
    in_subquery: bool
    partner: str | None = None  # the column that it is compared with
    is_ordered: bool = False  # whether that is by <, and not by =
    is_beside_text: bool = False  # whether it is compared with a string
    caller: str = ""  # the function that it is given to


def find(siblings: list[Token], column_of: ColumnOf, caller: str = "", in_subquery: bool = False) -> Iterator[Mention]:
    """`caller` is the function whose arguments `siblings` are."""
    place = _Place(siblings, caller, column_of)
    in_reach = column_of
    for position, token in enumerate(siblings):
        before = at(siblings, position - 1)
        if at(siblings, position + 1).key == "->":
            in_reach = _without(token.inner or [token], column_of)
        elif token.key == ",":
            in_reach = column_of
        yield from find(token.inner, in_reach, before.key, in_subquery or token.is_query)
        place.pass_over(token)
        column = in_reach(token)
        if column is None or _is_syntax(siblings, position, caller):
            continue
        # In a subquery, `t.qty` is a column of the table t. Elsewhere it is a field of the struct t.
        is_qualified = before.key == "."
        if is_qualified and not in_subquery:
            continue
        first = position - 2 if is_qualified else position
        usage, partner = place.usage(first, position)
        is_ordered = bool({at(siblings, first - 1).key, at(siblings, position + 1).key} & ORDERS)
        own, is_beside_text = siblings[first : position + 1], _is_beside_text(siblings, first, position)
        yield Mention(column, usage, own, in_subquery, partner, is_ordered, is_beside_text, caller)


def _without(parameters: list[Token], column_of: ColumnOf) -> ColumnOf:
    """In `n -> n > 0`, n is no column, even if there is one of that name."""
    hidden = {token.identifier.lower() for token in parameters}
    return lambda token: None if token.identifier.lower() in hidden else column_of(token)


def _is_beside_text(siblings: list[Token], first: int, last: int) -> bool:
    right = at(siblings, last + 2 + (at(siblings, last + 1).key == "not"))
    is_left = at(siblings, first - 2).kind == "string" and at(siblings, first - 3).key not in _TIME_TYPES
    is_compared_with_left = at(siblings, first - 1).key in EQUALS | ORDERS
    return at(right.inner or [right], 0).kind == "string" or (is_left and is_compared_with_left)


def _is_syntax(siblings: list[Token], position: int, caller: str) -> bool:
    """Whether the word means something else here, although a column has its name."""
    before, token, after = at(siblings, position - 1), siblings[position], at(siblings, position + 1)
    if position == 0 and caller in _UNIT_FIRST and (after.key == "from" or len(split_at_commas(siblings)) == 3):
        return True
    return (
        token.key in _RESERVED
        or after.kind == "group"  # year(x)
        or after.kind == "string"  # date '2026-03-01'
        or before.kind in ("number", "string")  # interval 1 day
        or before.key in ("as", "::")  # x::date
    )


def gives_text(function: str) -> bool:
    return function.startswith(_GIVING_TEXT)


def is_known(function: str) -> bool:
    """Whether its arguments' usages are. A keyword before brackets counts as such a function."""
    is_keyword = function in {*_RESERVED, *ORDERS, *PRODUCTS}
    return (
        is_keyword or function in {*_ARGUMENTS, *PICKING, *EXTREMES, *_TO_TIME} or function.startswith(_TEXT_FUNCTIONS)
    )


class _Place:
    """A list of tokens, read from left to right."""

    def __init__(self, siblings: list[Token], caller: str, column_of: ColumnOf) -> None:
        self._siblings, self._caller, self._column_of = siblings, caller, column_of
        items = split_at_commas(siblings)
        self._arguments = len(items)
        self._literals = {item[0].kind for item in items if len(item) == 1}
        self._argument, self._clause = 0, ""

    def pass_over(self, token: Token) -> None:
        self._argument += token.key == ","
        if token.key in ("select", "group", "partition", "order"):
            self._clause = token.key

    def usage(self, first: int, last: int) -> tuple[str, str | None]:
        """The `usage` and `partner` of the mention from `first` to `last`."""
        siblings = self._siblings
        if at(siblings, last + 1).key == "not":  # as in NOT LIKE and NOT IN
            last += 1
        before, after = at(siblings, first - 1), at(siblings, last + 1)
        following = (at(siblings, last + 2).key, at(siblings, last + 3).key)
        neighbours = {before.key, after.key}
        if after.key in ("::", "as") and following[0] in _TIME_TYPES and self._clause != "select":
            return "day", None
        if after.key in (".", "[") or neighbours & _TEXT_OPERATORS:
            return "text", None
        if neighbours & (PRODUCTS | _BITWISE):
            return ("number" if neighbours & PRODUCTS else "whole"), None
        if neighbours & SIGNS:
            return ("time" if after.key in SIGNS and following[0] == "interval" else "open"), None
        if after.key == "is" and "null" in following:
            return "null", None
        if after.key == "is" and {"true", "false"} & set(following):
            return "boolean", None
        if after.key in EQUALS | ORDERS or (before.key == "case" and after.key == "when"):
            return self._in_comparison(last + 1, step=1)
        if before.key in EQUALS | ORDERS:
            return self._in_comparison(first - 1, step=-1)
        starts_item = before is NOTHING or before.key in (",", "select", "distinct", "by", "from")
        if starts_item and self._clause in ("partition", "order"):
            return ("sort" if self._clause == "order" else "group"), None
        if starts_item and (after is NOTHING or after.key in (",", "as", "from", "having", "order")):
            return self._as_argument(), None
        return "open", None

    def _as_argument(self) -> str:
        caller, position = self._caller, self._argument
        if self._clause:
            return "item"
        if caller in _UNIT_FIRST and self._arguments == 3 and "add" in caller:
            return "whole" if position == 1 else "time"
        if caller in _ARGUMENTS:
            return _ARGUMENTS[caller][min(position, len(_ARGUMENTS[caller]) - 1)]
        if caller in _TO_TIME and self._arguments == 1:
            return "day"
        if caller == "if" and position == 0:
            return "boolean"
        if caller.startswith(_TEXT_FUNCTIONS) or caller in _TO_TIME or "string" in self._literals:
            return "text"
        is_picked = caller in (*PICKING, *EXTREMES) and caller not in ("lag", "lead")
        return "number" if is_picked and "number" in self._literals else "open"

    def _in_comparison(self, operator: int, step: int) -> tuple[str, str | None]:
        """The other side of the operator decides. `step` leads there."""
        siblings, position = self._siblings, operator + step
        if step > 0 and at(siblings, position + 1).key == ".":  # skip the t of `t.qty`
            position += 2
        other, before_other = at(siblings, position), at(siblings, position - 1)
        if before_other.key == "in" and other.is_query:
            return "item", None
        literal = other.inner[-1] if before_other.key == "in" and step > 0 and other.inner else other
        cast = at(siblings, position + (step > 0))
        is_time_literal = at(siblings, position - (step < 0)).key in _TIME_TYPES and cast.kind == "string"
        if is_time_literal or (cast.caller == "cast" and cast.inner and cast.inner[-1].key in _TIME_TYPES):
            return "time", None
        if at(siblings, position + step).key in SIGNS | PRODUCTS:
            return "open", None
        if literal.kind == "number" or literal.key == "-":
            return "number", None
        if literal.key in ("true", "false"):
            return "boolean", None
        if literal.kind == "string":
            return _beside_text(literal.string_value, is_ordered=siblings[operator].key in ORDERS), None
        return "open", self._column_of(other)


def _beside_text(literal: str, is_ordered: bool) -> str:
    if re.match(conversions.DAY, literal) and "/" not in literal:
        return "time" if is_ordered else "day"
    return "number" if is_ordered and re.fullmatch(conversions.NUMBER, literal) else "text"
