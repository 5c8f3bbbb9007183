"""Reads a contract of the Open Data Contract Standard, version 3."""

import math
import re
from decimal import Decimal
from typing import Any

from airflow_dq._authoring.draft import Draft, Keys
from airflow_dq._authoring.importers import dialects, odcs_options
from airflow_dq._authoring.importers.common import Request, choose_table, mappings_under, skip_if_unsupported
from airflow_dq._authoring.importers.dialects import literal
from airflow_dq._authoring.importers.thresholds import Allowed
from airflow_dq._authoring.importers.warehouse import Warehouse
from airflow_dq._core import sql
from airflow_dq._core.errors import InvalidRule, SuiteError

_TYPES = {name: name for name in ("string", "integer", "number", "boolean", "date", "timestamp", "array", "map")}
_TYPES |= {"object": "struct"}
_OPERATORS = {"mustBe": "=", "mustNotBe": "<>", "mustBeGreaterThan": ">", "mustBeGreaterOrEqualTo": ">="}
_OPERATORS |= {"mustBeLessThan": "<", "mustBeLessOrEqualTo": "<="}
_ACTIONS = dict.fromkeys(("error", "critical", "fatal", "high"), "halt") | dict.fromkeys(("warning", "info"), "warn")
_DIMENSIONS = {"completeness": "completeness", "uniqueness": "uniqueness", "timeliness": "freshness"}
_DIMENSIONS |= {"conformity": "validity", "accuracy": "validity", "consistency": "integrity"}
_ADAPTERS = {name: name for name in dialects.ADAPTERS} | {"postgresql": "postgres"}
_SERVER_KEYS = (("catalog", "database", "project"), ("schema", "dataset"))
_PLACEHOLDER = re.compile(r"""(["`]?)\$?\{(?:(object|table|model)|property|column|field)\}\1""")
_HOURS = {"h": 1, "hr": 1, "hour": 1, "d": 24, "day": 24, "w": 168, "week": 168, "y": 8760, "yr": 8760, "year": 8760}


def read(contract: Keys, request: Request) -> Draft:
    if not str(contract.get("apiVersion")).startswith("v3"):
        raise SuiteError(f"The contract has apiVersion {contract.get('apiVersion')}, and only v3 is read.")
    return _Contract(contract, request).read()


class _Contract:
    def __init__(self, contract: Keys, request: Request) -> None:
        self.contract = contract
        self.tables = {str(entry["name"]): entry for entry in mappings_under(contract, "schema", named=True)}
        self.table = choose_table(self.tables, request.table)
        name, server = str(self.table["name"]), _common_server(contract)
        is_free = not any(_physical(other).lower() == name.lower() for other in self.tables.values())
        self.warehouse = Warehouse(
            request.adapter or _ADAPTERS.get(str(server.get("type"))),
            _in_schema(self.table, server),
            other_name=name if is_free else None,
            in_default_schema="." not in _physical(self.table),
        )
        keys = {"name": name, "defaults": {"action": request.action or "warn"}}
        self.draft = Draft(keys, referred=self.warehouse.references)

    def read(self) -> Draft:
        properties = mappings_under(self.table, "properties", named=True)
        if properties:
            self.draft.add({"kind": "schema", "columns": {_column(prop): self._type(prop) for prop in properties}})
        self._add_primary_key(properties)
        for prop in properties:
            self._add_property(prop, _column(prop), {})
        self._add_checks(self.table, None, {})
        for level in mappings_under(self.contract, "slaProperties"):
            with skip_if_unsupported(self.draft, f"slaProperties {level.get('property')}"):
                self._add_service_level(level)
        if self.contract.get("servers"):
            self.draft.left_out.append("servers: add a source to the suite yourself")
        return self.draft

    def _type(self, prop: Keys) -> str:
        logical = prop.get("logicalType")
        # Version 3.0 has one logical type for dates and timestamps.
        if logical == "date" and str(self.contract["apiVersion"]).startswith("v3.0"):
            physical = str(prop.get("physicalType")).lower()
            if physical == "date":
                return "date"
            return "timestamp" if "time" in physical else "any"
        # Some contracts call any column an object whose type they do not know, such as money or xml.
        if logical == "object" and not prop.get("properties") and "struct" not in str(prop.get("physicalType")).lower():
            self.draft.left_out.append(f"{_column(prop)} logicalType: an object without properties may have any type")
            return "any"
        if logical and str(logical) not in _TYPES:
            self.draft.left_out.append(f"{_column(prop)} logicalType: there is no type {logical}")
        return _TYPES.get(str(logical), "any")

    def _add_primary_key(self, properties: list[Keys]) -> None:
        parts = [prop for prop in properties if prop.get("primaryKey")]
        parts.sort(key=lambda prop: prop.get("primaryKeyPosition") or 0)
        key = [_column(prop) for prop in parts]
        if key:
            self.draft.keys["key"] = key
            self.draft.add({"kind": "unique", "columns": key, "nulls": "fail"}, "The primary key")

    def _add_property(self, prop: Keys, column: str, nesting: Keys) -> None:
        """`nesting` has the keys that rules on a nested property need: `elements`, or a `filter` on its parent."""
        on_column = {"column": column, **nesting}
        if prop.get("required"):
            with skip_if_unsupported(self.draft, f"{column} required"):
                self.draft.add({"kind": "not_null", **on_column})
        if prop.get("unique"):
            with skip_if_unsupported(self.draft, f"{column} unique"):
                if nesting.get("elements"):
                    raise InvalidRule("unique does not compare an array's elements across rows")
                if self.draft.keys.get("key") != [column]:
                    self.draft.add({"kind": "unique", **on_column})
        with skip_if_unsupported(self.draft, f"{column} logicalTypeOptions"):
            self._add_options(prop, column, on_column)
        if prop.get("enum"):
            with skip_if_unsupported(self.draft, f"{column} enum"):
                values = [item["value"] if isinstance(item, dict) else item for item in prop["enum"]]
                self.draft.add({"kind": "in_set", **on_column, "values": values})
        self._add_checks(prop, column, nesting)
        inside = nesting if nesting.get("elements") else {"filter": f"{sql.name(column)} IS NOT NULL"}
        for inner in mappings_under(prop, "properties", named=True):
            self._add_property(inner, f"{column}.{_column(inner)}", inside)
        if isinstance(prop.get("items"), dict):
            self._add_property(prop["items"], column, {**inside, "elements": True})
        if prop.get("map"):
            self.draft.left_out.append(f"{column} map: no kind checks the entries of a map")

    def _add_options(self, prop: Keys, column: str, on_column: Keys) -> None:
        options = dict(prop.get("logicalTypeOptions") or {})
        for option in options:
            with skip_if_unsupported(self.draft, f"{column} {option}"):
                rule = odcs_options.rule_for(option, options, column, prop.get("logicalType"), "elements" in on_column)
                if rule:
                    self.draft.add(rule if rule["kind"] == "expression" else {**rule, **on_column})

    def _add_checks(self, owner: Keys, column: str | None, nesting: Keys) -> None:
        """`owner` describes that column or, if there is none, the table."""
        subject = column or self.table["name"]
        for relationship in mappings_under(owner, "relationships"):
            with skip_if_unsupported(self.draft, f"{subject} relationship"):
                self.draft.add({**self._relationship_rule(relationship, column), **nesting})
        for check in mappings_under(owner, "quality"):
            name = check.get("id") or check.get("name")
            label = f"{subject} quality {name or check.get('metric') or check.get('rule') or check.get('type')}"
            with skip_if_unsupported(self.draft, label):
                rules = self._quality_rules(check, column, "elements" in nesting)
                common = {
                    "name": str(name) if name else rules[0].get("name"),
                    "action": _ACTIONS.get(str(check.get("severity")).lower()),
                    "description": check.get("description"),
                    "dimension": _DIMENSIONS.get(str(check.get("dimension")).lower()),
                }
                if rules[0]["kind"] not in ("query", "row_count"):
                    common |= nesting | self._allowed_violations(check)
                if rules[0]["kind"] == "expression":  # whose SQL tests the elements
                    common.pop("elements", None)
                for rule in rules:
                    self.draft.add({**rule, **common})

    def _relationship_rule(self, relationship: Keys, column: str | None) -> Keys:
        own = str(self.table["name"])
        table, ours = (own, [column]) if column else self._end(relationship["from"])
        if table != own:
            raise InvalidRule(f"it starts from the table {table}")
        table, theirs = self._end(relationship["to"])
        reference = self.warehouse.reference([_physical(self.tables.get(table, {"name": table}))], short=table)
        return {"kind": "exists_in", "columns": ours, "reference": reference, "reference_columns": theirs}

    def _end(self, references: str | list[str]) -> tuple[str, list[str]]:
        tables, columns = zip(*map(self._resolve, _as_list(references)), strict=True)
        if len(set(tables)) > 1:
            raise InvalidRule("one of its ends is in several tables")
        return tables[0], list(columns)

    def _resolve(self, reference: str) -> tuple[str, str]:
        """The table and column of `orders.id`, or of `schema/<id>/properties/<id>`."""
        if by_id := re.fullmatch(r"/?schema/([^/]+)/properties/([^/]+)", reference):
            for name, table in self.tables.items():
                for prop in mappings_under(table, "properties", named=True):
                    if by_id.groups() == (table.get("id"), prop.get("id")):
                        return name, _column(prop)
        by_name = re.fullmatch(r"([^./#]+)\.([^/#]+)", reference)
        if not by_name:
            raise InvalidRule(f"{reference} is not in this contract")
        known = [
            *((name, name) for name in self.tables),
            *((_physical(one), name) for name, one in self.tables.items()),
        ]
        for written, name in known:
            if reference.startswith(f"{written}."):
                return name, _stored_as(self.tables[name], reference.removeprefix(f"{written}."))
        return by_name[1], by_name[2]

    def _quality_rules(self, check: Keys, column: str | None, of_items: bool) -> list[Keys]:
        check_type, metric = check.get("type", "library"), check.get("metric") or check.get("rule")
        arguments = {**check, **(check.get("arguments") or {})}
        if check_type == "sql":
            return [self._query_rule(check, column)]
        if check_type == "text":
            raise InvalidRule("it is a description, not a check that can run")
        if check_type != "library":
            raise InvalidRule(f"it is written for {check.get('engine', check_type)}")
        if metric == "rowCount":
            return [{"kind": "row_count", **_count_bounds(check)}]
        if metric in ("duplicateValues", "duplicateCount"):
            columns = [column] if column else [_stored_as(self.table, name) for name in arguments["properties"]]
            return [{"kind": "unique", "columns": columns}]
        rules = _value_rules(metric, arguments)
        if rules[1:] and column and any(self._allowed_violations(check).values()):
            return [_listed_and_matching(column, rules[0]["values"], rules[1]["pattern"], of_items)]
        return [{"column": column, **rule} for rule in rules]

    def _allowed_violations(self, check: Keys) -> Keys:
        """The rule keys for how many rows may be bad."""
        limits = {operator: value for operator, value in check.items() if operator.startswith("must")}
        if limits.get("mustBe") or limits.keys() - {"mustBe", "mustBeLessThan", "mustBeLessOrEqualTo"}:
            raise InvalidRule("it requires some rows to be bad, and a rule can only limit how many are")
        if not limits:
            return {}
        operator = min(limits, key=lambda name: (limits[name], name != "mustBeLessThan"))
        return Allowed.of(_OPERATORS[operator], limits[operator]).as_tolerance(check.get("unit") == "percent")

    def _query_rule(self, check: Keys, column: str | None) -> Keys:
        """The contract's query gives one number. Ours returns a row if that number is not as it must be."""

        def name_for(placeholder: re.Match[str]) -> str:
            adapter = self.warehouse.adapter
            if placeholder[2]:
                is_qualified = placeholder.string[: placeholder.start()].endswith(".")
                parts = self.warehouse.table[-1:] if is_qualified else self.warehouse.table
                return ".".join(dialects.quoted(part, adapter) for part in parts)
            if not column:
                raise InvalidRule(f"it has {placeholder[0]}, but belongs to no property")
            return dialects.quoted(column, adapter)

        query = self.warehouse.query(_PLACEHOLDER.sub(name_for, check["query"]))
        statement = f"SELECT * FROM (SELECT ({query}) AS result) WHERE NOT coalesce({_result_condition(check)}, FALSE)"
        return {"kind": "query", "name": f"sql_{column or self.table['name']}", "sql": statement}

    def _add_service_level(self, level: Keys) -> None:
        if level.get("property") not in ("latency", "ly", "freshness"):
            raise InvalidRule("it cannot be checked on the table's rows")
        elements = str(level.get("element") or self.contract["slaDefaultElement"])
        for table, column in map(self._resolve, re.split(r"\s*,\s*", elements)):
            if table != self.table["name"]:
                if table not in self.tables:
                    self.draft.left_out.append(f"slaProperties {level['property']}: there is no table {table}")
                continue
            unit = str(level["unit"]).lower().removesuffix("s")
            if unit not in _HOURS:
                raise InvalidRule(f"the unit {level['unit']} is not known")
            hours = Decimal(level["value"]) * _HOURS[unit]
            self.draft.add({"kind": "freshness", "column": column, "max_age": f"{hours}h"})


def _result_condition(check: Keys) -> str:
    conditions = [f"result {symbol} {literal(check[name])}" for name, symbol in _OPERATORS.items() if name in check]
    for name, negation in (("mustBeBetween", ""), ("mustNotBeBetween", "NOT ")):
        if name in check:
            lower, upper = map(literal, check[name])
            conditions.append(f"{negation}(result > {lower} AND result < {upper})")
    if not conditions:
        raise InvalidRule("it has no operator, such as mustBe")
    return " AND ".join(sorted(conditions))


def _value_rules(metric: object, arguments: Keys) -> list[Keys]:
    """The rules, without their column, for a metric of missing or invalid values."""
    if metric in ("nullValues", "nullCount", "nullCheck"):
        return [{"kind": "not_null"}]
    if metric == "missingValues":
        missing = arguments.get("missingValues", [None])
        values = [value for value in missing if value is not None]
        nulls = "fail" if None in missing else None
        return [{"kind": "not_in_set", "values": values, "nulls": nulls} if values else {"kind": "not_null"}]
    if metric not in ("invalidValues", "validValues"):
        raise InvalidRule(f"no kind matches the metric {metric}")
    rules: list[Keys] = []
    if "validValues" in arguments or "pattern" not in arguments:
        rules.append({"kind": "in_set", "values": [value for value in arguments["validValues"] if value is not None]})
    if "pattern" in arguments:
        rules.append({"kind": "matches", "pattern": arguments["pattern"], "partial": True})
    return rules


def _listed_and_matching(column: str, values: list[Any], pattern: str, of_items: bool) -> Keys:
    """One rule, because a limit counts the rows that break either test."""
    value = "item" if of_items else sql.name(column)
    valid = f"{value} IN ({', '.join(map(literal, values))}) AND CAST({value} AS STRING) RLIKE {literal(pattern)}"
    condition = f"forall({sql.name(column)}, item -> {valid})" if of_items else valid
    return {"kind": "expression", "name": f"invalid_{column}", "sql": condition, "nulls": "pass"}


def _count_bounds(check: Keys) -> Keys:
    """The least and greatest count that the operators allow. The standard's mustBeBetween leaves out its ends."""
    if check.keys() & {"mustNotBe", "mustNotBeBetween"} and check.get("mustNotBe") != 0:
        raise InvalidRule("a rule can give a count a minimum and a maximum, but cannot exclude counts between them")
    lower, upper = [], []
    for operator in ("mustBe", "mustBeGreaterOrEqualTo"):
        if check.get(operator) is not None:
            lower.append(math.ceil(check[operator]))
    for operator in ("mustBe", "mustBeLessOrEqualTo"):
        if check.get(operator) is not None:
            upper.append(math.floor(check[operator]))
    above, below = check.get("mustBeBetween", (check.get("mustBeGreaterThan"), check.get("mustBeLessThan")))
    if above is not None:
        lower.append(math.floor(above) + 1)
    if below is not None:
        upper.append(math.ceil(below) - 1)
    if "mustNotBe" in check:  # which is 0 here
        lower.append(1)
    return {"min": max(lower, default=None), "max": min(upper, default=None)}


def _column(prop: Keys) -> str:
    return str(prop.get("physicalName") or prop["name"])


def _physical(table: Keys) -> str:
    return str(table.get("physicalName") or table["name"])


def _common_server(contract: Keys) -> Keys:
    """The keys on which all the contract's servers agree."""
    first, *others = mappings_under(contract, "servers") or [{}]
    return {key: value for key, value in first.items() if all(other.get(key) == value for other in others)}


def _in_schema(table: Keys, server: Keys) -> list[str]:
    """The table's catalog, schema and name, as far as the contract states them."""
    try:
        parts = dialects.parts_of(_physical(table))
    except InvalidRule:  # a name with one quote or bracket
        parts = [_physical(table)]
    for keys in reversed(_SERVER_KEYS[: max(3 - len(parts), 0)]):
        stated = [str(server[key]) for key in keys if server.get(key)]
        if not stated:
            break
        parts.insert(0, stated[0])
    return parts


def _stored_as(owner: Keys, path: str) -> str:
    """The column of a property such as address.country, by its physical names. Any other path is one already."""
    for prop in mappings_under(owner, "properties", named=True):
        if path == prop["name"]:
            return _column(prop)
        if path.startswith(f"{prop['name']}."):
            return f"{_column(prop)}.{_stored_as(prop, path.removeprefix(prop['name'] + '.'))}"
    return path


def _as_list(value: Any) -> list[str]:
    return value if isinstance(value, list) else [value]
