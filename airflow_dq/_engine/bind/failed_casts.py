"""Writes the SQL that is TRUE where a cast inside a repair got a value and gave NULL.

Any function or operator may cast its input, and outside ANSI mode it gives NULL if it cannot. So each is suspected,
except those whose very purpose is to give NULL. A part counts only in the rows that reach it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from pyspark.sql import types

from airflow_dq._core import sql, tokens
from airflow_dq._core.errors import InvalidRule
from airflow_dq._core.tokens import at
from airflow_dq._engine.backends import Feature
from airflow_dq._engine.bind import mentions, sql_parts
from airflow_dq._engine.bind.columns import NESTED
from airflow_dq._engine.bind.repair_values import RepairValues
from airflow_dq._engine.bind.sql_parts import Part

# Their NULL says that there is no such item.
_LOOKING_UP = {
    *("get", "element_at", "try_element_at", "elt", "decode", "nullifzero", "array_min", "array_max"),
    *("get_json_object", "regexp_substr", "parse_url", "variant_get"),
}
_CORRUPT = "_corrupt_record"
_TESTING = ("isnull", "isnotnull")
# For each function with a lambda: one that calls it on the same items, and what makes an array of the results.
_MAPPING = {
    **dict.fromkeys(("transform", "filter", "exists", "forall"), ("transform", "")),
    **dict.fromkeys(("transform_keys", "transform_values", "map_filter"), ("transform_values", "map_values")),
    "zip_with": ("zip_with", ""),
    "map_zip_with": ("map_zip_with", "map_values"),
}


def condition(values: RepairValues, repair: Part) -> str | None:
    """None if nothing in the repair can fail."""
    return _Failures(values).of(repair)


@dataclass(frozen=True)
class _Failures:
    values: RepairValues
    parameters: frozenset[str] = frozenset()  # of the lambdas around a part

    def of(self, part: Part) -> str | None:
        part = sql_parts.bare(part)
        if len(part) < 2 or not self._inputs(part):
            return None
        if branches := sql_parts.branches(part):
            return self._in_turn([(when, self.of(when or []), self.of(then)) for when, then in branches])
        for operator in ("or", "and"):
            if len(sides := sql_parts.sides(part, operator)) > 1:
                deciding = (side if operator == "or" else tokens.read(f"NOT ({tokens.write(side)})") for side in sides)
                return self._in_turn([(decides, self.of(side), None) for decides, side in zip(deciding, sides)])
        if part[0].key == "not":
            return self.of(part[1:])
        if part[-1].key == "null" and "is" in (token.key for token in part[-3:]):
            return None  # it asks whether the cast works
        if (operands := sql_parts.operands(part)) != [part]:
            return self._in_step(part, operands, may_fail=not sql_parts.only_matches_text(part))
        if len(pieces := sql_parts.cut(part, {"::"})) > 1:
            return self._in_cast(part, part[: -len(pieces[-1]) - 1])
        if sql_parts.called(part):
            return self._in_call(part)
        if at(part, len(part) - 3).key == "." and part[-1].inner:  # as in db.function(s)
            return self._in_step(part, sql_parts.cut(part[-1].inner, {","}))
        # As in split(s, ',')[0].
        calls = (part[n - bool(at(part, n - 1).identifier) : n + 1] for n, token in enumerate(part) if token.inner)
        return _any(map(self.of, calls))

    def _inputs(self, part: Part) -> set[str]:
        """The columns and parameters that it names."""
        found = mentions.find(
            part, lambda token: token.identifier.lower() if self._is_input(token.identifier.lower()) else None
        )
        return {mention.column for mention in found}

    def _is_input(self, name: str) -> bool:
        return name in self.parameters or self.values.data.has_column(name)

    def _in_turn(self, steps: list[tuple[Part | None, str | None, str | None]]) -> str | None:
        """Each step has the condition that makes it the last, a failure before that is known, and one after."""
        while steps and not any(steps[-1][1:]):
            steps.pop()
        cases: dict[str, str] = {}
        for is_last, before, after in steps:
            if before:
                cases.setdefault(before, "TRUE")
            cases.setdefault(self.values.holds(is_last) if is_last else "TRUE", after or "FALSE")
        return sql.first_that_applies(cases, otherwise="FALSE") if cases else None

    def _in_call(self, call: Part) -> str | None:
        name, given = call[0].key, sql_parts.arguments(call)
        if name in _TESTING:
            return None
        if name in sql_parts.COALESCING:
            return self._in_coalesce(given)
        if sql_parts.is_cast(call):
            return self._in_cast(call, given[0])
        if any(token.key == "->" for token in call[1].inner):
            return self._in_lambda(name, given)
        if name in ("try_divide", "try_mod"):  # which give NULL for 0 on purpose
            is_by_zero = tokens.read(f"try_cast({tokens.write(given[-1])} AS DOUBLE) = 0")
            return self._in_turn([(is_by_zero, None, None), (None, self._in_step(call, given), None)])
        if name in ("from_json", "from_csv"):
            return _any([self._in_step(call, given), self._in_fields(name, given)])
        only_edits_text = mentions.gives_text(name) and not any(map(self._inputs, given[1:]))
        return self._in_step(call, given, may_fail=not (only_edits_text or name in _LOOKING_UP))

    def _in_fields(self, parser: str, given: list[Part]) -> str | None:
        """It puts NULL in each field that it cannot read, and tells of that only in a field of a certain name."""
        schema = given[1][0].string_value.strip() if given[1][0].kind == "string" else ""
        if struct := re.fullmatch(r"(?is)struct\s*(<.*)>", schema):
            schema = f"struct{struct[1]}, {_CORRUPT}: STRING>"
        elif re.match(r"(\w+|`.*`)[\s:]+\w", schema):
            schema += f", {_CORRUPT} STRING"
        else:  # an array or a map is NULL as a whole
            return None
        self.values.data.backend.require(Feature.UNREAD_FIELDS)
        arguments = [self.values.of(given[0]), sql.text(schema), *map(tokens.write, given[2:])]
        # Asked for that field alone, Spark would parse no other.
        return f"""contains(to_json({parser}({", ".join(arguments)})), '"{_CORRUPT}":')"""

    def _in_coalesce(self, given: list[Part]) -> str | None:
        """Nothing is lost if a later argument reads the same column, as when it tries another format."""
        steps: list[tuple[Part | None, str | None, str | None]] = []
        for position, argument in enumerate(given):
            failed = self.of(argument)
            retries = [later for later in given[position + 1 :] if self._inputs(later) & self._inputs(argument)]
            if failed and retries:
                is_lost = f"coalesce({', '.join(self._mark(one) for one in [argument, *retries])}) IS NULL"
                failed = sql.first_that_applies({failed: is_lost}, otherwise="FALSE")
            steps.append((tokens.read(f"({tokens.write(argument)}) IS NOT NULL"), failed, None))
        return self._in_turn(steps)

    def _mark(self, part: Part) -> str:
        return f"IF({self.values.of(part)} IS NULL, NULL, 1)"

    def _in_lambda(self, name: str, given: list[Part]) -> str | None:
        collections = [argument for argument in given if len(sql_parts.cut(argument, {"->"})) == 1]
        found = list(map(self.of, collections))
        for function in (argument for argument in given if argument not in collections):
            head, *body = function
            names = {token.identifier.lower() for token in head.inner or [head]} - {""}
            if failed := replace(self, parameters=self.parameters | names).of(body[1:]):
                if name not in _MAPPING:
                    if any(token.key in ("cast", "try_cast", "::") for token in tokens.flatten(body)):
                        raise InvalidRule(f"a cast that fails inside {name}() cannot be counted. Cast in transform()")
                    continue
                mapping, to_array = _MAPPING[name]
                inputs = ", ".join(map(self.values.of, collections))
                found.append(
                    f"array_contains({to_array}({mapping}({inputs}, {tokens.write([head])} -> {failed})), TRUE)"
                )
        return _any(found)

    def _in_cast(self, cast: Part, operand: Part) -> str | None:
        failed = self._in_step(cast, [operand])
        if not any(token.kind == "type" for token in tokens.flatten(cast)):
            return failed
        before, after = self.values.of(operand), self.values.of(cast)
        old, new = map(self.values.data.type_of, (before, after))
        return _any([failed, _lost_inside(before, after, old, new)])

    def _in_step(self, step: Part, inputs: list[Part], may_fail: bool = True) -> str | None:
        """One call or calculation, and all that is inside it."""
        found = [*map(self.of, inputs), self.values.fragment(tokens.write(step)).unconvertible]
        if may_fail:
            present = [f"{self.values.of(one)} IS NOT NULL" for one in inputs if self._inputs(one)]
            found.append(sql.all_of([*present, f"{self.values.of(step)} IS NULL"]))
        return _any(found)


def _lost_inside(
    before: str, after: str, old: types.DataType | None, new: types.DataType | None, depth: int = 0
) -> str | None:
    """A cast of an array, map or struct puts NULL in place of the items that it cannot read."""
    if type(old) is not type(new) or not isinstance(old, NESTED):
        return None

    def lost(one: str, other: str, *kinds: types.DataType) -> str:
        inside = _lost_inside(one, other, kinds[0], kinds[1], depth + 1)
        return sql.any_of(filter(None, [f"{one} IS NOT NULL AND {other} IS NULL", inside]))

    if isinstance(old, types.StructType) and isinstance(new, types.StructType):
        return _any(
            lost(f"{before}.{sql.name(a.name)}", f"{after}.{sql.name(b.name)}", a.dataType, b.dataType)
            for a, b in zip(old, new)
        )
    if isinstance(old, types.MapType) and isinstance(new, types.MapType):
        before, after = f"map_values({before})", f"map_values({after})"
        old, new = types.ArrayType(old.valueType), types.ArrayType(new.valueType)
    assert isinstance(old, types.ArrayType) and isinstance(new, types.ArrayType)
    item, index = f"__dq_item{depth}", f"__dq_index{depth}"
    is_lost = lost(item, f"get({after}, {index})", old.elementType, new.elementType)
    return f"array_contains(transform({before}, ({item}, {index}) -> {is_lost}), TRUE)"


def _any(conditions: Iterable[str | None]) -> str | None:
    found = list(filter(None, conditions))
    return sql.any_of(found) if found else None
