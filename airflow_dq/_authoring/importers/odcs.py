"""Reads a contract of the Open Data Contract Standard, version 3."""

import math
import re
from decimal import Decimal
from typing import Any

from airflow_dq._authoring.draft import Draft, Keys
from airflow_dq._authoring.importers.common import Request, choose_table, mappings_under, on_self, skip_if_unsupported
from airflow_dq._authoring.importers.thresholds import Allowed
from airflow_dq._core import sql
from airflow_dq._core.errors import InvalidRule, SuiteError

_TYPES = {name: name for name in ("string", "integer", "number", "boolean", "date", "timestamp", "array", "map")}
_TYPES |= {"object": "struct"}
_FORMATS = {"email": "email", "uuid": "uuid", "uri": "url", "url": "url", "ipv4": "ipv4", "ipv6": "ipv6"}
_RANGE_KEYS = {"minimum": "min", "maximum": "max", "exclusiveMinimum": "greater_than", "exclusiveMaximum": "less_than"}
_LENGTH_KEYS = {"minLength": "min", "maxLength": "max", "minItems": "min", "maxItems": "max"}
_OPERATORS = {"mustBe": "=", "mustNotBe": "<>", "mustBeGreaterThan": ">", "mustBeGreaterOrEqualTo": ">="}
_OPERATORS |= {"mustBeLessThan": "<", "mustBeLessOrEqualTo": "<="}
_ACTIONS = dict.fromkeys(("error", "critical", "fatal", "high"), "halt") | dict.fromkeys(("warning", "info"), "warn")
_DIMENSIONS = {"completeness": "completeness", "uniqueness": "uniqueness", "timeliness": "freshness"}
_DIMENSIONS |= {"conformity": "validity", "accuracy": "validity", "consistency": "integrity"}
_HOURS = {"h": 1, "hr": 1, "hour": 1, "d": 24, "day": 24, "w": 168, "week": 168, "y": 8760, "yr": 8760, "year": 8760}


def read(contract: Keys, request: Request) -> Draft:
    if not str(contract.get("apiVersion")).startswith("v3"):
        raise SuiteError(f"The contract has apiVersion {contract.get('apiVersion')}, and only v3 is read.")
    return _Contract(contract, request.table, request.action or "warn").read()


class _Contract:
    def __init__(self, contract: Keys, table: str | None, action: str) -> None:
        self.contract = contract
        self.tables = {str(entry["name"]): entry for entry in mappings_under(contract, "schema", named=True)}
        self.table = choose_table(self.tables, table)
        self.draft = Draft({"name": str(self.table["name"]), "defaults": {"action": action}})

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
        inside = nesting if nesting.get("elements") else {"filter": f"{_column_sql(column)} IS NOT NULL"}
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
                rule = _option_rule(option, options, column, prop.get("logicalType"))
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
                rules = self._quality_rules(check, column)
                common = {
                    "name": str(name) if name else rules[0].get("name"),
                    "action": _ACTIONS.get(str(check.get("severity")).lower()),
                    "description": check.get("description"),
                    "dimension": _DIMENSIONS.get(str(check.get("dimension")).lower()),
                }
                if rules[0]["kind"] not in ("query", "row_count"):
                    common |= nesting | self._allowed_violations(check)
                for rule in rules:
                    self.draft.add({**rule, **common})

    def _relationship_rule(self, relationship: Keys, column: str | None) -> Keys:
        ours = [column] if column else [self._resolve(end)[1] for end in _as_list(relationship["from"])]
        tables, theirs = zip(*map(self._resolve, _as_list(relationship["to"])), strict=True)
        return {"kind": "exists_in", "columns": ours, "reference": tables[0], "reference_columns": list(theirs)}

    def _resolve(self, reference: str) -> tuple[str, str]:
        """The table and column of `orders.id`, or of `schema/<id>/properties/<id>`."""
        by_id = re.fullmatch(r"/?schema/([^/]+)/properties/([^/]+)", reference)
        by_name = re.fullmatch(r"([^./#]+)\.([^/#]+)", reference)
        for name, table in self.tables.items():
            for prop in mappings_under(table, "properties", named=True):
                names_match = by_name and by_name.groups() == (name, prop["name"])
                ids_match = by_id and by_id.groups() == (table.get("id"), prop.get("id"))
                if names_match or ids_match:
                    return name, _column(prop)
        if not by_name:
            raise InvalidRule(f"{reference} is not in this contract")
        return by_name[1], by_name[2]

    def _quality_rules(self, check: Keys, column: str | None) -> list[Keys]:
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
            return [{"kind": "unique", "columns": [column] if column else arguments["properties"]}]
        return [{"column": column, **rule} for rule in _value_rules(metric, arguments)]

    def _allowed_violations(self, check: Keys) -> Keys:
        """The rule keys for how many rows may be bad."""
        limits = {operator: value for operator, value in check.items() if operator.startswith("must")}
        if limits.get("mustBe") or limits.keys() - {"mustBe", "mustBeLessThan", "mustBeLessOrEqualTo"}:
            raise InvalidRule("it requires some rows to be bad, and a rule can only limit how many are")
        if not limits:
            return {}
        operator = min(limits, key=limits.__getitem__)
        return Allowed.of(_OPERATORS[operator], limits[operator]).as_tolerance(check.get("unit") == "percent")

    def _query_rule(self, check: Keys, column: str | None) -> Keys:
        """The contract's query gives one number. Ours returns a row if that number is not as it must be."""
        query = re.sub(r"\$?\{(object|table|model)\}", "{{ self }}", check["query"].strip().rstrip(";"))
        for own_name in {self.table["name"], self.table.get("physicalName", self.table["name"])}:
            query = on_self(query, str(own_name))
        if column:
            query = re.sub(r"\$?\{(property|column|field)\}", lambda _: _column_sql(column), query)
        statement = f"SELECT * FROM (SELECT ({query}) AS result) WHERE NOT coalesce({_result_condition(check)}, FALSE)"
        return {"kind": "query", "name": f"sql_{column or self.table['name']}", "sql": statement}

    def _add_service_level(self, level: Keys) -> None:
        if level.get("property") not in ("latency", "ly", "freshness"):
            raise InvalidRule("it cannot be checked on the table's rows")
        elements = str(level.get("element") or self.contract["slaDefaultElement"])
        for table, column in map(self._resolve, re.split(r"\s*,\s*", elements)):
            if table not in (self.table["name"], self.table.get("physicalName")):
                if not any(table in (name, other.get("physicalName")) for name, other in self.tables.items()):
                    self.draft.left_out.append(f"slaProperties {level['property']}: there is no table {table}")
                continue
            unit = str(level["unit"]).lower().removesuffix("s")
            if unit not in _HOURS:
                raise InvalidRule(f"the unit {level['unit']} is not known")
            hours = Decimal(level["value"]) * _HOURS[unit]
            self.draft.add({"kind": "freshness", "column": column, "max_age": f"{hours}h"})


def _result_condition(check: Keys) -> str:
    conditions = [f"result {symbol} {sql.literal(check[name])}" for name, symbol in _OPERATORS.items() if name in check]
    for name, negation in (("mustBeBetween", ""), ("mustNotBeBetween", "NOT ")):
        if name in check:
            lower, upper = map(sql.literal, check[name])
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


def _option_rule(option: str, options: Keys, column: str, logical_type: object) -> Keys | None:
    """The rule for one of the logicalTypeOptions, or None if it asks for nothing."""
    value = options[option]
    if option in ("minimum", "maximum"):
        # In version 3.0, exclusiveMinimum is a flag on minimum.
        exclusive = f"exclusive{option.capitalize()}"
        key = _RANGE_KEYS[exclusive if options.get(exclusive) is True else option]
        return {"kind": "range", "name": f"{option}_{column}", key: value}
    if option in ("exclusiveMinimum", "exclusiveMaximum"):
        key = _RANGE_KEYS[option]
        return None if isinstance(value, bool) else {"kind": "range", "name": f"{key}_{column}", key: value}
    if option in _LENGTH_KEYS:
        key = _LENGTH_KEYS[option]
        return {"kind": "length", "name": f"{key}_length_{column}", key: value}
    if option == "pattern":
        return {"kind": "matches", "pattern": value, "partial": True}
    if option == "format" and logical_type == "string" and value in _FORMATS:
        return {"kind": "has_format", "format": _FORMATS[value]}
    if option == "multipleOf":
        condition = f"{_column_sql(column)} % {sql.literal(value)} = 0"
    elif option == "uniqueItems":
        condition = f"array_size(array_distinct({_column_sql(column)})) = array_size({_column_sql(column)})"
    else:
        raise InvalidRule(f"no kind matches {value}")
    if not value:
        return None
    return {"kind": "expression", "name": f"{option}_{column}", "sql": condition, "nulls": "pass"}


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


def _column_sql(column: str) -> str:
    return ".".join(map(sql.name, column.split(".")))


def _as_list(value: Any) -> list[str]:
    return value if isinstance(value, list) else [value]
