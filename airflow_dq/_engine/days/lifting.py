"""Makes one rule of the forms that a rule has on each day, so that one scan still serves all days.

The clock and a run's variables reach a rule's SQL as literals. So the forms differ only in those:

    placed > DATE '2026-03-01'
    placed > DATE '2026-03-02'      placed > element_at(array(DATE '2026-03-01', DATE '2026-03-02'), <which day>)
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from airflow_dq._engine.bind.bound import BoundKeyRule, BoundRowRule, BoundRule
from airflow_dq._engine.days.dating import DAY

_Rule = TypeVar("_Rule", bound=BoundRule)
# A name in backticks is no literal, but is matched so that no part of it is taken for one.
_LITERAL = re.compile(
    r"""(`[^`]*`|(?:\b(?i:DATE|TIMESTAMP(?:_NTZ)?) *)?'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|"""
    r"""\b\d+(?:\.\d+)?(?:L|D|BD)?\b)"""
)


class NotAlike(Exception):
    """The forms differ in more than their literals."""


def of_sql(forms: Mapping[int, str]) -> str:
    """SQL that is each form on its day."""
    days, pieces = list(forms), [_LITERAL.split(form) for form in forms.values()]
    if any(one[::2] != pieces[0][::2] for one in pieces):
        raise NotAlike
    return "".join(_by_day(days, same) for same in zip(*pieces))


def _by_day(days: list[int], literals: tuple[str, ...]) -> str:
    if len(set(literals)) == 1:
        return literals[0]
    if literals[0].startswith("`"):
        raise NotAlike
    first, last = min(days), max(days)
    if last - first < 2 * len(days):
        known = dict(zip(days, literals))
        listed = [known.get(day, literals[0]) for day in range(first, last + 1)]
        return f"element_at(array({', '.join(listed)}), {DAY} - ({first}) + 1)"
    position = f"CAST(array_position(array({', '.join(map(str, days))}), {DAY}) AS INT)"
    return f"element_at(array({', '.join(literals)}), {position})"


def of_rule(forms: Mapping[int, _Rule]) -> _Rule:
    """A whole-table rule keeps one day's `check`, so its measures are lifted apart."""
    rule = forms[max(forms)]
    if isinstance(rule, BoundKeyRule) and any(form.plan.shape != rule.plan.shape for form in forms.values()):
        raise NotAlike
    parts = ["scope"] * bool(rule.scope) + ["test"] * isinstance(rule, BoundRowRule)
    lifted: dict[str, Any] = {part: of_sql({day: getattr(form, part) for day, form in forms.items()}) for part in parts}
    return replace(rule, **lifted)
