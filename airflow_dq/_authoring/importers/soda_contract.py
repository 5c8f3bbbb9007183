"""Reads a data contract of Soda Core 4."""

from collections.abc import Callable
from functools import partial
from typing import Any

from airflow_dq._authoring.draft import Draft, Keys
from airflow_dq._authoring.importers import rules, soda
from airflow_dq._authoring.importers.common import Request, all_of, mappings_under, skip_if_unsupported
from airflow_dq._authoring.importers.soda import Values
from airflow_dq._authoring.importers.thresholds import Allowed
from airflow_dq._authoring.importers.warehouse import Warehouse
from airflow_dq._core.errors import InvalidRule, SuiteError
from airflow_dq._suite.problems import keys_of

_RELATIONS = {"greater_than": ">", "greater_than_or_equal": ">=", "less_than": "<", "less_than_or_equal": "<="}
_COMPARISONS = {"must_be": "=", "must_not_be": "!=", **{f"must_be_{key}": sign for key, sign in _RELATIONS.items()}}
_NO_PART_OF_THE_MEANING = ("name", "qualifier", "attributes", "store_failed_rows", "keys_query", "key_column_mapping")
_MISSING = ("missing_values", "missing_format")
_VALIDITY = (*(key.replace("regex", "format") for key in soda.VALIDITY_KEYS), "valid_reference_data")
_UNITS = {"second": "s", "minute": "m", "hour": "h", "day": "d"}


def read(contract: Keys, request: Request) -> Draft:
    table = _table(contract["dataset"])
    warehouse = Warehouse(request.adapter, table)
    reader = _Reader(contract, request.draft(table[-1], warehouse), warehouse)
    for owner in [*mappings_under(contract, "columns", named=True), contract]:
        column = None if owner is contract else owner
        if not isinstance(owner.get("checks") or [], list):
            raise SuiteError("checks must be a list.")
        for check in owner.get("checks") or []:
            kind, keys = next(iter(check.items())) if isinstance(check, dict) and check else (check, {})
            with skip_if_unsupported(reader.draft, f"{column['name'] if column else reader.draft.keys['name']} {kind}"):
                reader.draft.add_all(reader.rules(str(kind), dict(keys or {}), column))
    if contract.get("reconciliation"):
        reader.draft.left_out.append("reconciliation: write it as reconciles and same_rows rules")
    return reader.draft


def _table(dataset: Any) -> list[str]:
    """The first part names Soda's data source."""
    parts = str(dataset).split("/")
    return parts[1:] or parts


class _Reader:
    def __init__(self, contract: Keys, draft: Draft, warehouse: Warehouse) -> None:
        self._contract, self.draft, self._warehouse = contract, draft, warehouse
        defaults = {name: keys_of(one).get("default") for name, one in keys_of(contract.get("variables")).items()}
        self._sql = partial(soda.sql_of, read=warehouse.condition, draft=draft, variables=defaults)
        self._query = partial(self._sql, read=warehouse.query)

    def rules(self, kind: str, keys: Keys, column: Keys | None) -> list[Keys]:
        """Each step takes the `keys` that it understands. A check with any left over is not imported."""
        if column and "column_expression" in column:
            raise InvalidRule("its column is an expression. Add that to computed, and write the rule on it")
        shared = {"name": keys.get("name")}
        for key in _NO_PART_OF_THE_MEANING:
            keys.pop(key, None)
        if kind == "schema":
            found = [self._schema(keys) | shared]
        else:
            if "query" not in keys:  # which Soda runs as it is written
                conditions = [self._contract.get("filter"), keys.pop("filter", None)]
                shared["filter"] = all_of(self._sql(text) for text in conditions if text)
            threshold = dict(keys.pop("threshold", None) or {})
            rule_for = self._rule(
                kind, keys, column or {}, threshold.pop("metric", None), threshold.pop("unit", "hour")
            )
            found = soda.by_level(_levels(threshold, kind), rule_for, shared)
        if keys:
            raise InvalidRule(f"no rule key matches {', '.join(keys)}")
        return found

    def _rule(self, kind: str, keys: Keys, column: Keys, metric: str | None, unit: str) -> Callable[[Allowed], Keys]:
        if kind == "row_count":
            return rules.row_count
        if kind == "freshness":
            name = keys.pop("column")
            return lambda allowed: rules.freshness(name, soda.max_age(allowed, _UNITS[unit]))
        if kind == "metric":
            if "query" in keys:
                return partial(rules.result_of, "metric", f"SELECT ({self._query(keys.pop('query'))}) AS result")
            return partial(rules.measure, "metric", self._sql(keys.pop("expression")))
        if kind == "failed_rows" and "query" in keys and metric != "percent":
            return partial(soda.failed_rows_query, self._query(keys.pop("query")))
        if kind == "aggregate":
            values, function = _values(keys, column)[0], keys.pop("function")
            if values.stated or function not in soda.STATISTICS:
                raise InvalidRule(
                    "it leaves out missing or invalid values" if values.stated else f"no kind has {function}"
                )
            return partial(rules.statistic, soda.STATISTICS[function], values.column)
        rule = self._row_rule(kind, keys, column)
        return lambda allowed: rule | allowed.as_tolerance(in_percent=metric == "percent")

    def _row_rule(self, kind: str, keys: Keys, column: Keys) -> Keys:
        if kind == "failed_rows":
            return soda.failed_rows(self._sql(keys.pop("expression")))
        if kind == "duplicate" and not column:
            return rules.unique_with_nulls(keys.pop("columns"))
        if kind not in ("missing", "invalid", "duplicate"):
            raise InvalidRule("no kind matches this check")
        values, reference = _values(keys, column)
        if kind == "missing":
            return values.missing_rule()
        if kind == "duplicate":  # its percentage is that of the values which are not missing
            return {"kind": "unique", "column": values.column, "filter": f"NOT ({values.is_missing})"}
        if not reference:
            return values.invalid_rule()
        if values.stated:
            raise InvalidRule("it has valid_reference_data beside other keys on values")
        table = _table(reference["dataset"])
        return {
            "kind": "exists_in",
            "column": values.column,
            "reference": self._warehouse.reference(table, short=table[-1]),
            "reference_columns": [reference["column"]],
        }

    def _schema(self, keys: Keys) -> Keys:
        columns = mappings_under(self._contract, "columns", named=True)
        if any("data_type" in column for column in columns):
            self.draft.left_out.append(
                "schema data_type: it is a warehouse type. Put the Spark type in the schema rule"
            )
        return {
            "kind": "schema",
            "columns": [str(column["name"]) for column in columns],
            "extras": None if keys.pop("allow_extra_columns", False) else "fail",
            "ordered": None if keys.pop("allow_other_column_order", False) else True,
        }


def _values(keys: Keys, column: Keys) -> tuple[Values, Any]:
    """The values, and any reference. A check that states one key of a group inherits none of it from its column."""
    stated: Keys = {}
    for group in (_MISSING, _VALIDITY):
        own = {key: keys.pop(key) for key in group if key in keys}
        stated |= own or {key: column[key] for key in group if key in column}
    reference = stated.pop("valid_reference_data", None)
    stated = {key.replace("format", "regex"): v["regex"] if key.endswith("format") else v for key, v in stated.items()}
    return Values(str(column["name"]), stated), reference


def _levels(threshold: Keys, kind: str) -> dict[str, Allowed]:
    additional = threshold.pop("additional", None)
    levels = {}
    for one in [threshold, *([dict(additional)] if additional else [])]:
        level = "warn" if str(one.pop("level", "fail")).lower() == "warn" else "fail"
        if level in levels:
            raise InvalidRule(f"both of its thresholds have the level {level}")
        levels[level] = _allowed(one) if one else _by_default(kind)
    return levels


def _by_default(kind: str) -> Allowed:
    if kind in ("aggregate", "metric", "freshness"):
        raise InvalidRule("it has no threshold")
    return Allowed.of(">" if kind == "row_count" else "=", 0)


def _allowed(threshold: Keys) -> Allowed:
    if len(threshold) > 1 or "${" in repr(threshold):
        raise InvalidRule("its threshold is not one comparison with a number")
    ((key, value),) = threshold.items()
    if key in _COMPARISONS:
        return Allowed.of(_COMPARISONS[key], value)
    if key not in ("must_be_between", "must_be_not_between"):
        raise InvalidRule(f"no rule key matches {key}")
    bounds = {_RELATIONS[relation]: bound for relation, bound in value.items()}
    if key == "must_be_between":
        return Allowed(bounds)
    # Either bound may be met: below the one, or above the other.
    between = [Allowed.of(relation, bound).opposite.bounds for relation, bound in bounds.items()]
    return Allowed({relation: bound for one in between for relation, bound in one.items()}).opposite
