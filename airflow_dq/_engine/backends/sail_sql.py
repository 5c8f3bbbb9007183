"""Where Sail's SQL differs from Apache Spark's: rewrite it, or refuse it by name."""

from __future__ import annotations

import re
from collections.abc import Callable

from airflow_dq._core import sql, tokens
from airflow_dq._core.errors import InvalidRule
from airflow_dq._core.tokens import Token, at
from airflow_dq._engine.backends.dialects import Dialect, let_by_lambda

_REGEX_PART = re.compile(r"\\Q.*?(?:\\E|\Z)|\\[pP]\{\w+\}|\\.|\(\?<?[=!]|\(\?>|\(\?[a-zA-Z-]+[:)]|[*+?}]\+|.", re.S)
_ASCII_CLASSES = {"d": "0-9", "w": "0-9A-Za-z_", "s": r" \t\n\x0B\f\r"}
_POSIX_CLASSES = ("Lower", "Upper", "Alpha", "Digit", "Alnum", "Punct", "Graph", "Print", "Blank", "Space")
_LINE_ENDS = r"\n\r\x{85}\x{2028}\x{2029}"
_REGEX_FUNCTIONS = ("rlike", "regexp", "regexp_like")
_OTHER_REGEX_FUNCTIONS = (
    *("regexp_replace", "regexp_extract", "regexp_extract_all", "regexp_count"),
    *("regexp_instr", "regexp_substr", "split"),
)
_OPERAND_STARTS_AFTER = ("and", "or", "not", "when", "then", "else", ",", "->")


class SailDialect(Dialect):
    def regex(self, java: str, *, whole: bool) -> str:
        return _regex(java, whole=whole)

    def adapt_expression(self, top: list[Token]) -> None:
        _rewrite_patterns(top)
        _expand_in_subqueries(top)

    def adapt_query(self, top: list[Token]) -> None:
        _rewrite_patterns(top)


class TunedSailDialect(SailDialect):
    def let(self, values: dict[str, str], condition: Callable[..., str]) -> str:
        """Sail would take seconds to plan the copies."""
        return let_by_lambda(values, condition)


def _regex(java: str, *, whole: bool = False, extracts: bool = False) -> str:
    """Spell a Java pattern so that Sail's Rust engine matches the same texts."""
    parts: list[str] = _REGEX_PART.findall(java)
    flags = re.fullmatch(r"\(\?([is]+)\)", parts[0]) if parts else None
    active = flags[1] if flags else ""
    translated, class_depth = [], 0
    for position in range(bool(flags), len(parts)):
        part, rest = parts[position], "".join(parts[position + 1 : position + 3])
        class_depth += (part == "[") - (part == "]" and class_depth > 0)
        if part == "$" and not class_depth:
            if not re.match(r"\)*(\||\Z)", rest):
                raise _lacks("a $ inside a pattern")
            # Java's $ also matches before a last line break, without consuming it.
            translated.append(r"\z" if whole or extracts else rf"(?:\r\n|[{_LINE_ENDS}])?\z")
        elif part == "." and not class_depth:
            translated.append("(?s:.)" if "s" in active else f"[^{_LINE_ENDS}]")
        else:
            translated.append(_regex_part(part, in_class=class_depth > 0))
    pattern = "".join(translated)
    if "i" in active and not java.isascii():
        raise _lacks("Java's (?i), which ignores case in ASCII only")
    return f"(?i:{pattern})" if "i" in active else pattern


def _regex_part(part: str, in_class: bool) -> str:
    if part.startswith("\\Q"):
        return "".join(f"\\x{{{ord(character):x}}}" for character in re.sub(r"\\E\Z", "", part[2:]))
    if part[0] == "\\" and part[1:].lower() in _ASCII_CLASSES:
        return f"[{'^' * part[1].isupper()}{_ASCII_CLASSES[part[1].lower()]}]"
    if part[0] == "\\" and part[3:-1] in _POSIX_CLASSES:
        return f"[[:{'^' * (part[1] == 'P')}{part[3:-1].lower()}:]]"
    if part in ("\\<", "\\>"):
        return part[1]
    if in_class:
        return {":": r"\x3A", "~": r"\x7E"}.get(part, part)
    if re.fullmatch(r"\\[0-9GHRVXZbBchkv]|\(\?.+|[*+?}]\+", part):
        raise _lacks(f"Java's meaning of {part} in a pattern")
    return part


def _lacks(what: str) -> InvalidRule:
    return InvalidRule(f"Sail lacks {what}. Write the rule without it, or run it on Apache Spark")


def _rewrite_patterns(top: list[Token]) -> None:
    for siblings, position, caller in tokens.walk(top):
        token, before = siblings[position], at(siblings, position - 1)
        second_argument = before.key == "," and len(tokens.split_at_commas(siblings[:position])) == 2
        is_pattern = before.key in _REGEX_FUNCTIONS or (second_argument and caller in _REGEX_FUNCTIONS)
        extracts = second_argument and caller in _OTHER_REGEX_FUNCTIONS
        if token.kind == "string" and (is_pattern or extracts):
            token.text = sql.text(_regex(token.string_value, extracts=extracts))


def _expand_in_subqueries(siblings: list[Token]) -> None:
    """Sail has `x IN (query)` only in WHERE. Scalar subqueries give the same three-valued answer."""
    position = 0
    while position < len(siblings):
        token = siblings[position]
        if token.is_query and at(siblings, position - 1).key == "in":
            negated = at(siblings, position - 2).key == "not"
            end = position - 1 - negated
            start = _operand_start(siblings, end)
            value = tokens.write(siblings[start:end])
            count = f"SELECT count(*) FROM ({tokens.write(token.inner)}) __dq_list(__dq_item)"
            answer = (
                f"CASE WHEN ({count} WHERE __dq_item = ({value})) > 0 THEN TRUE WHEN ({count}) = 0 THEN FALSE "
                f"WHEN ({value}) IS NULL OR ({count} WHERE __dq_item IS NULL) > 0 THEN NULL ELSE FALSE END"
            )
            expanded = tokens.read(f"{'NOT ' * negated}{answer}")
            siblings[start : position + 1] = [Token("group", spaced=True, inner=expanded)]
            position = start
        elif not token.is_query:
            _expand_in_subqueries(token.inner)
        position += 1


def _operand_start(siblings: list[Token], end: int) -> int:
    open_cases = 0
    for start in range(end, 0, -1):
        key = siblings[start - 1].key
        if not open_cases and key in _OPERAND_STARTS_AFTER:
            return start
        open_cases += (key == "end") - (key == "case")
    return 0
