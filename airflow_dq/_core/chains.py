"""Rewrites a long chain of AND or OR as a shallow tree, because engines recurse once for each link."""

from __future__ import annotations

from airflow_dq._core import tokens
from airflow_dq._core.tokens import Token

_MAX_LINKS = 16
_OPERATORS = {"+", "-", "*", "/", "%", "div", "||", "&", "|", "^", "::", "not", "!", "~", "=", "<", ">"}
# No link is moved across one of these.
_BOUNDARIES = {
    *(",", "->", "when", "then", "else", "as", "[", "]", "select", "from", "where", "group", "having", "order"),
    *("limit", "on", "join", "inner", "left", "right", "full", "cross", "union", "except", "intersect", "qualify"),
    *("window", "asc", "desc", "by", "distinct", "case", "end"),
}


def conjuncts(condition: str) -> list[str]:
    """Conditions that AND joins at the top, each of which every chosen row meets.

    A column may be called `case` or `end`. So any OR keeps the whole together, and nothing is cut between
    the first CASE and the last END.
    """
    top = tokens.read(condition)
    while len(top) == 1 and top[0].kind == "group":
        top = top[0].inner
    keys = [token.key for token in top]
    if "or" in keys:
        return [condition]
    first = min((n for n, key in enumerate(keys) if key in ("case", "[")), default=len(keys))
    last = max((n for n, key in enumerate(keys) if key in ("end", "]")), default=0)
    parts: list[list[Token]] = [[]]
    open_betweens = 0
    for position, token in enumerate(top):
        if token.key == "and" and not (open_betweens or first < position < last):
            parts.append([])
            continue
        open_betweens = max(open_betweens + (token.key == "between") - (token.key == "and"), 0)
        parts[-1].append(token)
    return [tokens.write(part) for part in parts]


def balance(siblings: list[Token]) -> None:
    """In place, and at any depth."""
    for token in siblings:
        if token.inner:
            balance(token.inner)
    if sum(token.key in ("and", "or") for token in siblings) <= _MAX_LINKS:
        return
    for position, token in enumerate(siblings[1:]):
        token.spaced |= siblings[position].key in ("and", "or")
    for operator, weaker in (("and", {"or"}), ("or", set[str]())):
        siblings[:] = _balanced(siblings, operator, _BOUNDARIES | weaker)


def _balanced(siblings: list[Token], operator: str, boundaries: set[str]) -> list[Token]:
    """Only what stands between two operators is moved, so nothing needs to know where a chain begins or ends."""
    result: list[Token] = []
    links: list[list[Token]] = [[]]
    open_betweens = 0

    def close() -> None:
        first, *rest = links
        if len(rest) > _MAX_LINKS:
            rest = [_tree(rest[:-1], operator), rest[-1]]
        result.extend([*first, *(token for link in rest for token in (_word(operator), *link))])
        links[:] = [[]]

    for position, token in enumerate(siblings):
        is_called = position + 1 < len(siblings) and siblings[position + 1].kind == "group"
        is_function = token.key in ("left", "right") and is_called
        if token.key == "between" or (token.key == "and" and open_betweens):
            open_betweens += 1 if token.key == "between" else -1
        elif token.key == operator:
            links.append([])
            continue
        links[-1].append(token)
        if token.key in boundaries and not is_function:
            close()
    close()
    return result


def _tree(links: list[list[Token]], operator: str) -> list[Token]:
    """A wide tree, because Spark's parser reads the inside of each bracket once more."""
    if len(links) > _MAX_LINKS:
        links = [_tree(links[start : start + _MAX_LINKS], operator) for start in range(0, len(links), _MAX_LINKS)]
        return _tree(links, operator)
    joined = [token for link in links for token in (_word(operator), *link)]
    return links[0] if len(links) == 1 else [Token("group", spaced=True, inner=joined[1:])]


def _word(operator: str) -> Token:
    return Token("word", operator.upper(), spaced=True)


def longest_calculation(siblings: list[Token]) -> int:
    """The most operators such as + in one chain, counting those around its brackets. It cannot be rebalanced."""
    longest = operators = inner = 0
    for token in siblings:
        if token.key in _BOUNDARIES or token.key in ("and", "or"):
            operators = inner = 0
        operators += token.key in _OPERATORS
        inner = max(inner, longest_calculation(token.inner))
        longest = max(longest, operators + inner)
    return longest
