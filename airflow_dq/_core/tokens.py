"""Reads a SQL fragment as tokens nested by brackets.

This is not a parser: Spark decides what is valid. Tokens are enough to tell code from quotes and
comments, and rewriting them leaves the rest of the user's SQL as it was written.

    round(price, 2) > {{ floor }}  -- a comment

is read as

    word `round`, group [word `price`, symbol `,`, number `2`], symbol `>`, variable `{{ floor }}`
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from airflow_dq._core.errors import InvalidRule

MAX_NESTING = 50
PLACEHOLDER = re.compile(r"\{\{\s*([A-Za-z_]\w*)\s*\}\}")
_SELF_NAMES = ("self", "_qualytics_self")
_COMPLEX_TYPES = ("array", "map", "struct")
_TOKEN = re.compile(
    r"""(?P<space>(?:\s|--[^\r\n]*|/\*.*?\*/)+)
      | (?P<string>[rR]'[^']*'|[rR]"[^"]*"|'(?:[^'\\]|\\.|'')*'|"(?:[^"\\]|\\.|"")*")
      | (?P<quoted>`(?:[^`]|``)*`)
      | (?P<variable>\{\{\s*[A-Za-z_]\w*\s*\}\})
      | (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?(?i:BD|[LSYDF])?(?!\w))
      | (?P<word>\w+)
      | (?P<symbol><=>|<=|>=|<>|!=|==|\|\||->|::|/\*|.)""",
    re.VERBOSE | re.DOTALL,
)
# A quote or comment that is closed is read as a whole, so one of these on its own is unclosed.
_OPENERS = ("'", '"', "`", "/*")
_ESCAPE = r"\\(?:u(?P<hex4>[0-9a-fA-F]{4})|U(?P<hex8>[0-9a-fA-F]{8})|(?P<octal>[01][0-7]{2})|(?P<character>.))"
_ESCAPED = {"0": "\0", "b": "\b", "n": "\n", "r": "\r", "t": "\t", "Z": "\x1a", "%": "\\%", "_": "\\_"}


@dataclass
class Token:
    """One piece of SQL. Its `kind` is one of these:

    word      price, AND, round
    quoted    `unit price`
    string    'abc'
    number    1.5
    symbol    >=
    variable  {{ day }}
    self      {{ self }}, the dataset under test
    type      any word or symbol of a type such as map<string, int>
    sql       text that a rewrite has put in place of other tokens
    group     a pair of round brackets, with the tokens between them in `inner`
    """

    kind: str
    text: str = ""
    spaced: bool = False  # whether white space or a comment comes before it
    inner: list[Token] = field(default_factory=list)
    caller: str = ""  # the word before a group

    @property
    def key(self) -> str:
        """The keyword or operator in lower case. It is empty for other tokens."""
        return self.text.lower() if self.kind in ("word", "symbol") else ""

    @property
    def identifier(self) -> str:
        """The name without its backticks. It is empty for a token that cannot be a name."""
        if self.kind == "quoted":
            return self.text[1:-1].replace("``", "`")
        return self.text if self.kind == "word" else ""

    @property
    def variable_name(self) -> str:
        return self.text[2:-2].strip()

    @property
    def is_query(self) -> bool:
        """Whether this is a subquery: (SELECT ...), (FROM t ...) or (TABLE t), but not trim(FROM s)."""
        if len(self.inner) > 1 and self.inner[0].key in ("from", "table") and self.caller != "trim":
            return self.inner[1].kind in ("word", "quoted", "self", "group")
        return any(token.key == "select" for token in self.inner)

    @property
    def string_value(self) -> str:
        """The text that Spark reads from this string literal."""
        is_raw = self.text[0] in "rR"
        if is_raw:
            return self.text[2:-1]
        doubled_quote = self.text[0] * 2
        decoded = re.sub(f"{_ESCAPE}|{doubled_quote}", _unescape, self.text[1:-1], flags=re.DOTALL)
        # Two escapes can be the halves of one character, which this joins.
        return decoded.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


NOTHING = Token("symbol")  # what `at` finds before the first token and after the last


def _unescape(match: re.Match[str]) -> str:
    if match["character"]:
        return _ESCAPED.get(match["character"], match["character"])
    if match["octal"]:
        return chr(int(match["octal"], 8))
    hex_digits = match["hex4"] or match["hex8"]
    if hex_digits:
        return chr(int(hex_digits, 16))
    doubled_quote = match[0]
    return doubled_quote[0]


def read(fragment: str) -> list[Token]:
    """Return the top-level tokens, without comments."""
    top: list[Token] = []
    levels = [top]  # the top level, then the content of each bracket that is still open
    spaced = False
    for match in _TOKEN.finditer(fragment):
        kind, text, character = str(match.lastgroup), match[0], match.start() + 1
        current = levels[-1]
        if text in _OPENERS:
            raise InvalidRule(f"the {text} at character {character} is never closed")
        if text == "(":
            if len(levels) > MAX_NESTING:
                raise InvalidRule(f"brackets are nested more than {MAX_NESTING} deep, which is the limit")
            group = Token("group", spaced=spaced, caller=current[-1].key if current else "")
            current.append(group)
            levels.append(group.inner)
        elif text == ")":
            if current is top:
                raise InvalidRule(f"the ) at character {character} closes nothing")
            _mark_types(levels.pop())
        elif kind != "space":
            token = Token(kind, text, spaced)
            if kind == "variable" and token.variable_name in _SELF_NAMES:
                token.kind = "self"
            current.append(token)
        spaced = kind == "space"
    if len(levels) > 1:
        raise InvalidRule("a ( is never closed")
    _mark_types(top)
    return top


def spans(text: str) -> Iterator[tuple[str, int, int]]:
    """The kind, start and end of each token, and of the space and comments between them."""
    return ((str(match.lastgroup), *match.span()) for match in _TOKEN.finditer(text))


def _mark_types(siblings: list[Token]) -> None:
    """In `x::map<string, date>`, < and > are not comparisons, the comma ends nothing and `date` is not a column."""
    for start, token in enumerate(siblings):
        is_cast_target = token.key in _COMPLEX_TYPES and at(siblings, start - 1).key in ("::", "as")
        if is_cast_target and at(siblings, start + 1).key in ("<", "<>"):
            for part in siblings[start : _end_of_type(siblings, start)]:
                # Variables and strings keep their kind, so that they are still filled in.
                if part.kind in ("word", "quoted", "symbol"):
                    part.kind = "type"


def _end_of_type(siblings: list[Token], start: int) -> int:
    """The position after the > that closes the type. `struct<>` opens and closes with one token."""
    depth = 0
    for position in range(start + 1, len(siblings)):
        symbol = siblings[position].key
        if symbol == "<":
            depth += 1
        elif symbol in (">", ">="):
            depth -= 1
        if depth == 0:
            # In `x::array<int>=y`, the closing > and the comparison are one token, which stays an operator.
            return position if symbol == ">=" else position + 1
    raise InvalidRule(f"the < after {siblings[start].text} is never closed. End the type with >")


def write(tokens: list[Token]) -> str:
    """The SQL again, with one space wherever it had white space or a comment."""
    pieces = []
    for token in tokens:
        if token.spaced:
            pieces.append(" ")
        pieces.append(f"({write(token.inner)})" if token.kind == "group" else token.text)
    return "".join(pieces).strip()


def at(tokens: list[Token], position: int) -> Token:
    return tokens[position] if 0 <= position < len(tokens) else NOTHING


def walk(tokens: list[Token], caller: str = "") -> Iterator[tuple[list[Token], int, str]]:
    """Yield each token at any depth as (its siblings, its position, the word before the brackets around it).

    For `abs(x)` that is ([abs, (x)], 0, ""), then ([abs, (x)], 1, ""), then ([x], 0, "abs").
    """
    for position, token in enumerate(tokens):
        yield tokens, position, caller
        if token.inner:
            yield from walk(token.inner, at(tokens, position - 1).key)


def flatten(tokens: list[Token]) -> Iterator[Token]:
    """Yield each token at any depth, for callers that do not look at its neighbours."""
    for siblings, position, _ in walk(tokens):
        yield siblings[position]


def split_at_commas(tokens: list[Token]) -> list[list[Token]]:
    parts: list[list[Token]] = [[]]
    for token in tokens:
        if token.key == ",":
            parts.append([])
        else:
            parts[-1].append(token)
    return parts
