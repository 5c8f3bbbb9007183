"""What SodaCL and Soda's contracts share: missing and invalid values, variables, and two levels of a threshold."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from sqlglot import exp

from airflow_dq._authoring.draft import Draft, Keys
from airflow_dq._authoring.importers.common import all_of
from airflow_dq._authoring.importers.dialects import literal, parse
from airflow_dq._authoring.importers.thresholds import Allowed
from airflow_dq._authoring.importers.warehouse import SELF
from airflow_dq._core import sql
from airflow_dq._core.errors import InvalidRule
from airflow_dq._suite.problems import name_of

MISSING_KEYS = ("missing_values", "missing_regex")
# For each key, SQL that a valid value meets.
_VALID = {
    "valid_values": "{} IN {}",
    "invalid_values": "{} NOT IN {}",
    "valid_regex": "{} RLIKE {}",
    "invalid_regex": "NOT {} RLIKE {}",
    "valid_min": "{} >= {}",
    "valid_max": "{} <= {}",
    "valid_length": "length({}) = {}",
    "valid_min_length": "length({}) >= {}",
    "valid_max_length": "length({}) <= {}",
}
VALIDITY_KEYS = tuple(_VALID)
STATISTICS = {"avg": "mean", **{name: name for name in ("sum", "min", "max", "min_length", "max_length", "avg_length")}}
_VARIABLE = re.compile(r"\$\{\s*(?:var\.)?([A-Za-z_]\w*)\s*\}")
_STAND_IN = re.compile(r"__dq_(\w+?)_dq__")  # for a variable, while the SQL is read


@dataclass(frozen=True)
class Values:
    """Which of a column's values are missing, and which of the others are invalid."""

    column: str
    stated: Keys = field(default_factory=dict)

    def __post_init__(self) -> None:
        for key, value in self.stated.items():
            if "${" in repr(value):
                raise InvalidRule(f"{key} holds a variable")
            if key.endswith("_values") and (not value or None in value):
                raise InvalidRule(f"{key} is empty or lists null")

    @property
    def is_missing(self) -> str:
        column, tests = sql.name(self.column), {"missing_values": "{} IN {}", "missing_regex": "{} RLIKE {}"}
        return " OR ".join([f"{column} IS NULL", *self._conditions(tests)])

    @property
    def is_valid(self) -> str | None:
        return " AND ".join(self._conditions(_VALID)) or None

    @property
    def has_own_missing(self) -> bool:
        return bool(self.stated.keys() & set(MISSING_KEYS))

    def _conditions(self, tests: Mapping[str, str]) -> list[str]:
        def written(value: Any) -> str:
            return f"({', '.join(map(literal, value))})" if isinstance(value, list) else literal(value)

        stated = [key for key in tests if key in self.stated]
        return [tests[key].format(sql.name(self.column), written(self.stated[key])) for key in stated]

    def missing_rule(self) -> Keys:
        if not self.has_own_missing:
            return {"kind": "not_null", "column": self.column}
        return {"kind": "expression", "name": f"missing_{self.column}", "sql": f"NOT ({self.is_missing})"}

    def invalid_rule(self) -> Keys:
        if not self.is_valid:
            raise InvalidRule("it does not say which values are valid")
        if rule := self._as_one_kind():
            return {"column": self.column, **rule}
        condition = f"{self.is_missing} OR ({self.is_valid})" if self.has_own_missing else self.is_valid
        return {"kind": "expression", "name": f"invalid_{self.column}", "sql": condition, "nulls": "pass"}

    def _as_one_kind(self) -> Keys | None:
        stated = self.stated
        kinds: dict[tuple[str, ...], Callable[[], Keys]] = {
            ("valid_values",): lambda: {"kind": "in_set", "values": stated["valid_values"]},
            ("invalid_values",): lambda: {"kind": "not_in_set", "values": stated["invalid_values"]},
            ("valid_regex",): lambda: {"kind": "matches", "pattern": stated["valid_regex"], "partial": True},
            ("invalid_regex",): lambda: {"kind": "not_contains", "pattern": stated["invalid_regex"]},
            ("valid_length",): lambda: {"kind": "length", **dict.fromkeys(("min", "max"), stated["valid_length"])},
            ("valid_min", "valid_max"): lambda: {"kind": "range", **self._bounds("")},
            ("valid_min_length", "valid_max_length"): lambda: {"kind": "length", **self._bounds("_length")},
        }
        return next((rule() for keys, rule in kinds.items() if stated.keys() <= set(keys)), None)

    def _bounds(self, ending: str) -> Keys:
        return {bound: self.stated.get(f"valid_{bound}{ending}") for bound in ("min", "max")}


def sql_of(text: Any, read: Callable[[str], str], draft: Draft, variables: Mapping[str, Any]) -> str:
    """Soda pastes a variable's value into the SQL. Ours is a literal, which is the same in quotes, or for a number."""
    text = _VARIABLE.sub(r"__dq_\1_dq__", str(text))
    if "${" in text:
        raise InvalidRule("it holds a variable that only Soda has")
    written = read(text)
    names = _STAND_IN.findall(written)
    for name in names:
        if name == "NOW" or not _is_a_value(name, written, isinstance(variables.get(name), int | Decimal)):
            raise InvalidRule(f"Soda pastes its variable {name} into the SQL")
    if defaults := {name: variables[name] for name in names if variables.get(name) is not None}:
        draft.keys["variables"] = draft.keys.get("variables", {}) | defaults
    return _STAND_IN.sub(r"{{ \1 }}", written)


def _is_a_value(name: str, spark_sql: str, is_number: bool) -> bool:
    """Whether the variable stands only in strings, or is a number that stands alone."""
    stand_in, tree = f"__dq_{name}_dq__", parse(spark_sql.replace(SELF, "self"))
    strings = [one.name for one in tree.find_all(exp.Literal) if "{% raw %}" not in one.name]
    alone = [one for one in tree.find_all(exp.Column, exp.Var) if is_number and one.sql() == stand_in]
    return " ".join(strings).count(stand_in) + len(alone) == spark_sql.count(stand_in)


def failed_rows_query(query: str, allowed: Allowed) -> Keys:
    return {"kind": "query", "name": "failed_rows", "sql": query, "max": allowed.most_rows() or None}


def failed_rows(condition: str) -> Keys:
    return {"kind": "expression", "name": "failed_rows", "sql": f"NOT ({condition})", "nulls": "pass"}


def max_age(allowed: Allowed, unit: str) -> str:
    if allowed.is_outside or set(allowed.bounds) - {"<", "<="}:
        raise InvalidRule("a rule can give only the greatest age")
    return f"{min(allowed.bounds.values())}{unit}"


def by_level(levels: Mapping[str, Allowed], rule_for: Callable[[Allowed], Keys], shared: Keys) -> list[Keys]:
    """A rule for each of the levels "fail" and "warn". `shared` has their name, and a filter for those on rows."""
    found = []
    for level in sorted(levels):
        rule = rule_for(levels[level])
        name = shared.get("name") or rule.get("name")
        if level == "warn":
            rule["action"], name = "warn", f"{name or name_of(rule)}_warn" if len(levels) > 1 else name
        condition = all_of([shared.get("filter"), rule.get("filter")])
        found.append(rule | {"name": name and str(name), "filter": condition})
    return found
