"""Reads SQL, names and values as a warehouse writes them, and gives them as a suite holds them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from typing import Any, ClassVar

import sqlglot
from sqlglot import ErrorLevel, TokenType, exp
from sqlglot.dialects.spark import Spark
from sqlglot.errors import SqlglotError, TokenError
from sqlglot.tokenizer_core import Token
from sqlglot.tokens import Tokenizer

from airflow_dq._core import sql
from airflow_dq._core.errors import InvalidRule
from airflow_dq._core.variables import verbatim

ADAPTERS = ("bigquery", "databricks", "duckdb", "postgres", "redshift", "snowflake", "spark", "trino")
_SPARKS = ("databricks", "spark")
_LIKE_WITHOUT_ESCAPE = ("duckdb", "snowflake", "trino")
_STRINGS = (TokenType.STRING, TokenType.RAW_STRING)
_NAME_IT = "depends on the warehouse. Name that with --adapter"


class _Standard(Tokenizer):
    IDENTIFIERS = ['"', "`"]
    COMMANDS: ClassVar[set[TokenType]] = set()  # a column may be called show


class _Names(_Standard):
    IDENTIFIERS = ['"', "`", ("[", "]")]


class _Spark(Spark.Tokenizer):
    STRING_ESCAPES = ["\\", "'", '"']  # 'it''s' has an apostrophe, as everywhere in a suite
    NUMERIC_LITERALS: ClassVar[dict[str, str]] = {}
    COMMANDS: ClassVar[set[TokenType]] = set()


class NoValue(InvalidRule):
    """The SQL is more than a literal."""


def literal(value: Any) -> str:
    if isinstance(value, str):
        return sql.text(verbatim(value))
    return f"{value:f}" if isinstance(value, Decimal) else sql.literal(value)


def to_spark(text: str, adapter: str | None) -> str:
    """Spark SQL without comments. That of an unknown warehouse is copied, but for its strings and quoted names."""
    with _reading():
        if adapter in _SPARKS:
            return _requoted(text, _Spark("spark").tokenize(text))
        if adapter:
            text = _translated(text, adapter)
        written = to_spark(text, "spark") if adapter else _of_any_warehouse(text)
    for cast in parse(written).find_all(exp.Cast):
        if cast.to.is_type("decimal") and not cast.to.expressions:
            raise InvalidRule("it casts to a decimal without a scale, which in Spark has no fraction")
    return written


def parse(spark_sql: str) -> exp.Expr:
    """In brackets, so that no first word is taken for a command. The tree's positions are therefore one too high."""
    with _reading():
        return sqlglot.parse_one(f"({spark_sql})", read="spark")


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (SqlglotError, RecursionError) as error:
        cause = re.split(r"\. Line \d|\n", str(error))[0]
        raise InvalidRule(f"its SQL cannot be read as Spark's ({cause}). Check it, and --adapter") from None


def _translated(text: str, adapter: str) -> str:
    tree = sqlglot.parse_one(text.strip().rstrip(";"), read=adapter)
    for node in tree.walk():
        if isinstance(node, exp.Div) and node.args.get("typed") and not _has_fraction(node):
            raise InvalidRule(f"/ drops the remainder of integers in {adapter}, and not in Spark")
        if isinstance(node, exp.RegexpLike) and node.args.get("full_match"):
            node.set("expression", exp.func("concat", *map(exp.convert, ("^(?:", node.expression, r")\z"))))
        is_like = isinstance(node, exp.Like | exp.ILike) and not isinstance(node.parent, exp.Escape)
        if is_like and adapter in _LIKE_WITHOUT_ESCAPE and "\\" in node.expression.name:
            raise InvalidRule(f"\\ in LIKE is an escape in Spark, and not in {adapter}")
    return tree.sql("spark", comments=False, unsupported_level=ErrorLevel.RAISE)


def _has_fraction(division: exp.Div) -> bool:
    is_cast = any(cast.to.is_type(*exp.DataType.REAL_TYPES) for cast in division.find_all(exp.Cast))
    return is_cast or any(one.is_number and not one.is_int for one in division.find_all(exp.Literal))


def _of_any_warehouse(text: str) -> str:
    tokens = _Standard().tokenize(text)
    if any(token.token_type in _STRINGS and "\\" in token.text for token in tokens):
        raise InvalidRule(f"what \\ in its SQL means {_NAME_IT}")
    if _in_double_quotes(text, tokens) and not has_names_in_double_quotes(text):
        raise InvalidRule(f"whether the double quotes in its SQL make a name or text {_NAME_IT}")
    return _requoted(text, tokens)


def has_names_in_double_quotes(text: str) -> bool:
    """They make text in Spark and BigQuery. But nobody compares text with a value, as in "price" > 0."""
    with suppress(TokenError, InvalidRule):
        tokens = _Standard().tokenize(text)
        doubled, tree = _in_double_quotes(text, tokens), parse(_requoted(text, tokens))
        return any(name.quoted and name.name in doubled and _is_no_text(name) for name in tree.find_all(exp.Identifier))
    return False


def _in_double_quotes(text: str, tokens: list[Token]) -> set[str]:
    return {token.text for token in tokens if token.token_type is TokenType.IDENTIFIER and text[token.start] == '"'}


def _is_no_text(name: exp.Identifier) -> bool:
    column = name.parent
    if not isinstance(column, exp.Column) or column.table:
        return True
    if isinstance(column.parent, exp.Alias | exp.Cast | exp.DPipe | exp.Interval | exp.TsOrDsToDate):
        return False
    return column.arg_key == "this" or isinstance(column.parent, exp.Select | exp.Distinct | exp.Group)


def _requoted(text: str, tokens: list[Token]) -> str:
    pieces, end = [], 0
    for token in tokens:
        if token.start > end:  # white space or a comment
            pieces.append(" ")
        if token.token_type in _STRINGS:
            pieces.append(literal(token.text))
        elif token.token_type is TokenType.IDENTIFIER:
            pieces.append(sql.name(token.text))
        else:
            pieces.append(text[max(token.start, end) : token.end + 1])
        end = token.end + 1
    return "".join(pieces).strip().rstrip("; ")


def value_of(text: str, adapter: str | None) -> Any:
    """The text, number or boolean that this SQL is."""
    with _reading():
        reader = _Spark("spark") if adapter in _SPARKS else sqlglot.Dialect.get_or_raise(adapter).tokenizer()
        tokens = reader.tokenize(text)
    kinds = [token.token_type for token in tokens]
    if kinds == [TokenType.STRING]:
        if adapter is None and "\\" in text:
            raise InvalidRule(f"what \\ in {text} means {_NAME_IT}")
        return tokens[0].text
    if kinds in ([TokenType.NUMBER], [TokenType.DASH, TokenType.NUMBER]):
        return Decimal("".join(token.text for token in tokens))
    if kinds in ([TokenType.TRUE], [TokenType.FALSE]):
        return kinds == [TokenType.TRUE]
    raise NoValue(f"{text} is SQL, and not a plain value")


def quoted(name: str, adapter: str | None) -> str:
    """The name, to paste into that warehouse's SQL."""
    return exp.to_identifier(name, quoted=name.upper() in _Spark.KEYWORDS or None).sql(adapter or "spark")


def parts_of(name: str) -> list[str]:
    """Of a name such as sales."Price (EUR)", without their quotes."""
    if not set(name) & set('"`['):
        return name.split(".")
    with _reading():
        tokens = _Names().tokenize(name)
    points = [token.token_type is TokenType.DOT for token in tokens]
    if points != [False, True] * (len(tokens) // 2) + [False]:
        raise InvalidRule(f"{name} is SQL, not a name. Add it to computed, and write the rule on that")
    return [token.text for token in tokens[::2]]


def column_name(column: str) -> str:
    """The tools paste a column's name into their SQL, so it may be in quotes, or be an expression."""
    if not set(column) & set('"`[') and set(column) & set("(|:*+/'"):
        raise InvalidRule(f"{column} is SQL, not a column. Add it to computed, and write the rule on that")
    return ".".join(parts_of(column))
