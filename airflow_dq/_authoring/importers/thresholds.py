"""The values that a check allows a number to have, as the keys of a rule."""

import math
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from airflow_dq._authoring.draft import Keys, percent
from airflow_dq._authoring.importers.dialects import literal
from airflow_dq._core.errors import InvalidRule

_OPPOSITE = {">=": "<", ">": "<=", "<=": ">", "<": ">="}
_RULE_KEYS = {">=": "min", ">": "greater_than", "<=": "max", "<": "less_than"}
# A coverage includes its bound. This excludes it, and is less than one row of any table.
_A_HAIR = Decimal("1e-12")


@dataclass(frozen=True)
class Allowed:
    """Within all `bounds`, such as {">=": 0, "<": 5}, or with `is_outside` not within them."""

    bounds: dict[str, Any]
    is_outside: bool = False

    @classmethod
    def of(cls, relation: str, value: Any) -> "Allowed":
        if relation in _OPPOSITE:
            return cls({relation: value})
        return cls({">=": value, "<=": value}, is_outside=relation != "=")

    @classmethod
    def between(cls, low: Any, high: Any, excludes_low: bool = False, excludes_high: bool = False) -> "Allowed":
        """None is no bound."""
        bounds = {">" if excludes_low else ">=": low, "<" if excludes_high else "<=": high}
        if low is None and high is None:
            raise InvalidRule("it has no bound")
        return cls({relation: bound for relation, bound in bounds.items() if bound is not None})

    @property
    def opposite(self) -> "Allowed":
        if len(self.bounds) == 1 and not self.is_outside:
            return Allowed({_OPPOSITE[relation]: bound for relation, bound in self.bounds.items()})
        return Allowed(self.bounds, not self.is_outside)

    def includes_zero(self) -> bool:
        holds = {">=": lambda b: b <= 0, ">": lambda b: b < 0, "<=": lambda b: b >= 0, "<": lambda b: b > 0}
        return all(holds[relation](bound) for relation, bound in self.bounds.items()) != self.is_outside

    def condition(self, value: str) -> str:
        if self.bounds.keys() == {">=", "<="} and self.bounds[">="] == self.bounds["<="]:
            return f"{value} {'<>' if self.is_outside else '='} {literal(self.bounds['<='])}"
        within = " AND ".join(f"{value} {relation} {literal(bound)}" for relation, bound in self.bounds.items())
        return f"NOT ({within})" if self.is_outside else within

    def as_bounds(self) -> Keys:
        return {_RULE_KEYS[relation]: bound for relation, bound in self.bounds.items()}

    def as_count_bounds(self) -> Keys:
        """The least and the greatest whole number."""
        whole = {">=": math.ceil, ">": lambda b: math.floor(b) + 1, "<=": math.floor, "<": lambda b: math.ceil(b) - 1}
        found = {"min" if ">" in relation else "max": whole[relation](bound) for relation, bound in self.bounds.items()}
        return found | ({"min": 0} if found.get("min", 0) < 0 else {})

    def most_rows(self) -> int:
        return int(self._upper_bound().as_count_bounds()["max"])

    def as_tolerance(self, in_percent: bool = False, rounded_to: Decimal | None = None) -> Keys:
        """For a number or percentage of bad rows. `rounded_to` is the step to which the tool rounds a percentage."""
        if not in_percent:
            return {"max_violations": self.most_rows() or None}
        ((relation, bound),) = self._upper_bound().bounds.items()
        most = Decimal(bound) - (_A_HAIR if relation == "<" else 0)
        if rounded_to:
            most = math.floor(most / rounded_to) * rounded_to + rounded_to / 2
        return {"coverage": percent(max(1 - most / 100, Decimal(0))) if most else None}

    def _upper_bound(self) -> "Allowed":
        upper = {relation: bound for relation, bound in self.bounds.items() if "<" in relation}
        if self.is_outside or not upper or not self.includes_zero():
            raise InvalidRule("its threshold requires some bad rows, and a rule can only limit how many there are")
        return Allowed(upper)
