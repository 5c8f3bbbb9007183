"""Takes one expression of the user's apart by a single level: into branches, arguments or operands."""

from __future__ import annotations

from typing import NamedTuple

from airflow_dq._core import tokens
from airflow_dq._core.tokens import Token, at
from airflow_dq._engine.bind import clauses, mentions

Part = list[Token]
COALESCING = ("coalesce", "nvl", "ifnull")
_TEXT_OPERATORS = {"||", "like", "ilike", "rlike", "regexp", "escape"}
_OPERATORS = {*mentions.EQUALS, *mentions.ORDERS, *mentions.SIGNS, *mentions.PRODUCTS, *_TEXT_OPERATORS}
_OPERATORS |= {"&", "|", "^", "~", "and", "not", "is", "distinct", "from"}
_BETWEEN_ARGUMENTS = {",", "from", "for", "placing", "both", "leading", "trailing"}  # as in trim(BOTH 'x' FROM s)


class Branch(NamedTuple):
    condition: Part | None  # None for the ELSE
    result: Part


def bare(part: Part) -> Part:
    """Without brackets around it, and with brackets around each CASE inside it."""
    while len(part) == 1 and part[0].kind == "group":
        part = part[0].inner
    part = list(part)
    clauses.bracket_cases(part)
    return part


def called(part: Part) -> str:
    """The function, if the part is one call."""
    return part[0].key if len(part) == 2 and part[0].kind == "word" and part[1].kind == "group" else ""


def arguments(call: Part) -> list[Part]:
    """Without the type of a cast."""
    inner, name = list(call[1].inner), call[0].key
    clauses.bracket_cases(inner)
    if name in ("cast", "try_cast"):
        return cut(inner, {"as"})[:1]
    if name == "position":
        return cut(inner, {",", "in"})
    return cut(inner, _BETWEEN_ARGUMENTS if name in ("trim", "extract", "substr", "substring", "overlay") else {","})


def is_cast(part: Part) -> bool:
    return called(part) in ("cast", "try_cast") or (len(operands(part)) == 1 and len(cut(part, {"::"})) > 1)


def branches(part: Part) -> list[Branch]:
    """Those of a CASE, or of a function that is short for one. Anything else has none."""
    if at(part, 0).key == "case":
        return _of_case(part[1:-1])
    name = called(part)
    given = arguments(part) if name else []
    if name in ("if", "iff", "nvl2") and len(given) == 3:
        condition = joined(given[0], "IS NOT NULL") if name == "nvl2" else given[0]
        return [Branch(condition, given[1]), Branch(None, given[2])]
    if name == "nullif" and len(given) == 2:
        return [Branch(joined(given[0], "=", given[1]), tokens.read("NULL")), Branch(None, given[0])]
    return []


def _of_case(inner: Part) -> list[Branch]:
    pieces: list[Part] = [[]]
    has_else = False
    for token in inner:
        has_else |= token.key == "else"
        if token.key in ("when", "then", "else"):
            pieces.append([])
        else:
            pieces[-1].append(token)
    subject, *rest = pieces
    found = [Branch(joined(subject, "=", when) if subject else when, then) for when, then in zip(rest[::2], rest[1::2])]
    return [*found, Branch(None, rest[-1])] if has_else else found


def joined(left: Part, operator: str, right: Part | None = None) -> Part:
    def operand(part: Part) -> str:
        is_simple = len(part) == 1 or (len(part) == 2 and part[1].kind == "number")  # as -1 is
        return tokens.write(part) if is_simple else f"({tokens.write(part)})"

    return tokens.read(f"{operand(left)} {operator} {operand(right) if right else ''}")


def sides(part: Part, operator: str) -> list[Part]:
    """What AND or OR joins. The AND of a BETWEEN joins nothing."""
    found: list[Part] = [[]]
    is_in_between = False
    for token in part:
        if token.key == operator and not is_in_between:
            found.append([])
        else:
            found[-1].append(token)
        is_in_between = token.key == "between" or (is_in_between and token.key != "and")
    return found


def operands(part: Part) -> list[Part]:
    """Of a calculation or comparison, with each item of an IN."""
    found = []
    for operand in cut(part, _OPERATORS):
        is_list = len(operand) == 1 and len(items := cut(operand[0].inner, {","})) > 1
        found += items if is_list else [operand]
    return found


def only_matches_text(part: Part) -> bool:
    """Whether all that it does is to match one operand with literal text, or to join them."""
    others = [operand for operand in operands(part) if [token.kind for token in bare(operand)] != ["string"]]
    operators = {token.key for token in part} & _OPERATORS
    return len(others) == 1 and operators <= {*mentions.EQUALS, *_TEXT_OPERATORS, "not"}


def cut(part: Part, separators: set[str]) -> list[Part]:
    """It does not cut between square brackets, and leaves out empty pieces."""
    pieces: list[Part] = [[]]
    depth = 0
    for token in part:
        depth += (token.key == "[") - (token.key == "]")
        if token.key in separators and not depth:
            pieces.append([])
        else:
            pieces[-1].append(token)
    return list(filter(None, pieces))
