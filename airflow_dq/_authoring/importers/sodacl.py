"""Reads the checks of a SodaCL file, as Soda Core 3 evaluates them."""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any

from airflow_dq._authoring.draft import Draft, Keys
from airflow_dq._authoring.importers import rules, soda
from airflow_dq._authoring.importers.common import (
    Request,
    all_of,
    choose_table,
    skip_if_unsupported,
)
from airflow_dq._authoring.importers.dialects import column_name, parts_of
from airflow_dq._authoring.importers.soda import Values
from airflow_dq._authoring.importers.thresholds import Allowed
from airflow_dq._authoring.importers.warehouse import Warehouse
from airflow_dq._core.errors import InvalidRule, SuiteError

_QUOTED = r'"[^"]*"|`[^`]*`'
_NAME = rf"(?:{_QUOTED}|[\w.$-])+"
_SECTION = re.compile(rf"(checks for|configurations for|filter) ({_NAME})(?: \[([^\]]+)\])?")
_METRIC = re.compile(
    rf"(?P<metric>\w+)(?:\((?P<columns>(?:{_QUOTED}|[^)\"`])*)\))?(?: (?P<threshold>(?:[<>=!]|between|not ).*))?"
)
_REFERENCE = re.compile(rf"values in \(?(.+?)\)? must (not )?exist in ({_NAME}) \(?(.+?)\)?")
_NUMBER = r"([+-]?[\d.]+) ?%?"
_NO_PART_OF_THE_MEANING = ("name", "identity", "attributes", "samples limit", "samples columns", "collect failed rows")
_PERCENT_STEP = Decimal("0.01")  # to which Soda rounds a percentage
_SECONDS = {"d": 86400, "h": 3600, "m": 60}


def is_sodacl(document: Keys) -> bool:
    return any(key.startswith(("checks for ", "for each ")) for key in document)


def read(document: Keys, request: Request) -> Draft:
    sections = {key: found for key in document if (found := _SECTION.fullmatch(key))}
    tables = {
        _table(found[2]): {"parts": parts_of(found[2])} for found in sections.values() if found[1] == "checks for"
    }
    parts = choose_table(tables, request.table)["parts"]
    table, warehouse = ".".join(parts), Warehouse(request.adapter, parts)
    own = [(found[1], found[3], document[key]) for key, found in sections.items() if _table(found[2]) == table]
    settings = {(kind, partition): content for kind, partition, content in own}
    reader = _Reader(request.draft(table, warehouse), warehouse, settings, document.get("variables") or {})
    for kind, partition, checks in own:
        if kind == "checks for":
            if not isinstance(checks or [], list):
                raise SuiteError(f"checks for {table} must be a list.")
            for check in checks or []:
                line, keys = next(iter(check.items())) if isinstance(check, dict) and check else (check, {})
                with skip_if_unsupported(reader.draft, str(line)):
                    words = re.findall(rf"(?:{_QUOTED}|\S)+", str(line))
                    reader.draft.add_all(reader.rules(" ".join(words), dict(keys or {}), partition))
    for key in document.keys() - sections.keys() - {"variables"}:
        reader.draft.left_out.append(f"{key}: only the sections 'checks for' are read")
    return reader.draft


def _table(written: str) -> str:
    try:
        return ".".join(parts_of(written))
    except InvalidRule:
        raise SuiteError(f"{written} is not the name of a table.") from None


def _columns(listed: str) -> list[str]:
    return [column_name(one.strip()) for one in re.findall(rf"(?:{_QUOTED}|[^,])+", listed) if one.strip()]


class _Reader:
    def __init__(
        self, draft: Draft, warehouse: Warehouse, sections: dict[tuple[str, str | None], Any], variables: Keys
    ) -> None:
        self.draft, self._warehouse, self._sections = draft, warehouse, sections
        self._sql = partial(soda.sql_of, read=warehouse.condition, draft=draft, variables=variables)
        self._query = partial(self._sql, read=warehouse.query)

    def rules(self, line: str, keys: Keys, partition: str | None) -> list[Keys]:
        """Each step takes the `keys` that it understands. A check with any left over is not imported."""
        name = keys.get("name")
        for key in _NO_PART_OF_THE_MEANING:
            keys.pop(key, None)
        has_query = any(key.endswith(" query") for key in keys)  # which Soda runs as it is written
        conditions = [partition and not has_query and self._sections["filter", partition]["where"]]
        conditions.append(None if has_query else keys.pop("filter", None))
        shared = {"name": name, "filter": all_of(self._sql(text) for text in conditions if text)}
        found = self._schema(keys, name) if line == "schema" else soda.by_level(*self._check(line, keys), shared)
        if keys:
            raise InvalidRule(f"no rule key matches {', '.join(keys)}")
        return found

    def _check(self, line: str, keys: Keys) -> tuple[dict[str, Allowed], Callable[[Allowed], Keys]]:
        none = Allowed.of("=", 0)
        if line == "failed rows":
            if "fail query" in keys:
                return _levels(None, keys, none), partial(soda.failed_rows_query, self._query(keys.pop("fail query")))
            return _levels(None, keys, none), _counting(soda.failed_rows(self._sql(keys.pop("fail condition"))))
        if found := _REFERENCE.fullmatch(line):
            return {"fail": none}, _counting(_reference(self._warehouse, *found.groups()))
        if found := re.fullmatch(rf"row_count same as ({_NAME})", line):
            return {"fail": none}, lambda _: {
                "kind": "reconciles",
                "function": "count",
                "reference": self._warehouse.reference(parts_of(found[1])),
            }
        if fresh := re.fullmatch(rf"freshness\(({_NAME})\)(?: (.*))?", line):
            return _levels(fresh[2], keys), lambda allowed: rules.freshness(
                column_name(fresh[1]), soda.max_age(allowed, "s")
            )
        metric = _METRIC.fullmatch(line)
        if not metric:
            raise InvalidRule("no kind matches this check")
        columns = _columns(metric["columns"] or "")
        return _levels(metric["threshold"], keys), self._metric(metric["metric"], columns, keys)

    def _metric(self, metric: str, columns: list[str], keys: Keys) -> Callable[[Allowed], Keys]:
        if f"{metric} expression" in keys:
            return partial(rules.measure, metric, self._sql(keys.pop(f"{metric} expression")))
        if f"{metric} query" in keys:
            return partial(rules.result_of, metric, f"SELECT ({self._query(keys.pop(f'{metric} query'))}) AS result")
        if metric == "row_count":
            return rules.row_count
        if metric == "duplicate_count":
            return partial(_duplicates, columns)
        if metric not in soda.STATISTICS and not re.fullmatch("(missing|invalid)_(count|percent)", metric):
            raise InvalidRule(f"no kind matches the metric {metric}")
        (column,) = columns
        values = self._values(column, keys)
        if metric in soda.STATISTICS:
            if values.stated:
                raise InvalidRule("it leaves out missing or invalid values")
            return partial(rules.statistic, soda.STATISTICS[metric], column)
        rule = values.missing_rule() if metric.startswith("missing") else values.invalid_rule()
        return _counting(rule, in_percent=metric.endswith("percent"))

    def _values(self, column: str, keys: Keys) -> Values:
        configured = self._sections.get(("configurations for", None)) or {}
        split = [(*key.split(" for ", 1), value) for key, value in configured.items() if " for " in key]
        stated = {key: value for key, name, value in split if ".".join(parts_of(name)) == column}
        known = [key.replace("_", " ") for key in (*soda.MISSING_KEYS, *soda.VALIDITY_KEYS)]
        own = {key: keys.pop(key) for key in known if key in keys}
        if unknown := (stated.keys() - set(known)) | (stated.keys() & own.keys()):
            raise InvalidRule(f"its column's configuration has {min(unknown)}")
        if formats := [key for key in keys if key.endswith(" format")]:
            raise InvalidRule(f"{formats[0]} names a pattern of Soda's. Use has_format, parses_as or matches")
        return Values(column, {key.replace(" ", "_"): value for key, value in (stated | own).items()})

    def _schema(self, keys: Keys, name: str | None) -> list[Keys]:
        found = []
        for level in ("fail", "warn"):
            for test, columns in (keys.pop(level, None) or {}).items():
                if test != "when required column missing":
                    self.draft.left_out.append(f"schema {test}: no kind matches it")
                    continue
                action = "warn" if level == "warn" else None
                found.append({"kind": "schema", "name": name, "columns": list(map(str, columns)), "action": action})
        return found


def _levels(threshold: str | None, keys: Keys, default: Allowed | None = None) -> dict[str, Allowed]:
    """A threshold in the check's line says what passes. Under `warn` and `fail`, it says what does not."""
    if threshold:
        return {"fail": _threshold(threshold)}
    alerts = {level: str(keys.pop(level)).removeprefix("when ") for level in ("fail", "warn") if level in keys}
    if alerts:
        return {level: _threshold(text).opposite for level, text in alerts.items()}
    if default is None:
        raise InvalidRule("it has no threshold")
    return {"fail": default}


def _threshold(text: str) -> Allowed:
    if found := re.fullmatch(rf"(<=|>=|!=|<>|[<>=]) ?{_NUMBER}", text):
        return Allowed.of(found[1], Decimal(found[2]))
    if found := re.fullmatch(r"(<=?|>=?) ?((?:\d+[dhm])+)", text):
        return Allowed.of(found[1], sum(int(n) * _SECONDS[unit] for n, unit in re.findall(r"(\d+)(\w)", found[2])))
    if found := re.fullmatch(rf"(not )?between ([(\[])?{_NUMBER} and {_NUMBER}([)\]])?", text):
        within = Allowed.between(Decimal(found[3]), Decimal(found[4]), found[2] == "(", found[5] == ")")
        return within.opposite if found[1] else within
    raise InvalidRule(f"the threshold {text} is not a number or a range")


def _counting(rule: Keys, in_percent: bool = False) -> Callable[[Allowed], Keys]:
    return lambda allowed: rule | allowed.as_tolerance(in_percent, _PERCENT_STEP)


def _duplicates(columns: list[str], allowed: Allowed) -> Keys:
    """Soda counts the keys that have copies, and leaves out a key with a NULL."""
    if not allowed.most_rows():
        return {"kind": "unique", "columns": columns}
    query = rules.repeated_keys(columns, rules.all_present(columns))
    return {"kind": "query", "name": "_".join(["unique", *columns]), "sql": query, "max": allowed.most_rows()}


def _reference(warehouse: Warehouse, ours: str, negation: str | None, table: str, theirs: str) -> Keys:
    columns = _columns(ours)
    rule = {
        "columns": columns,
        "reference": warehouse.reference(parts_of(table)),
        "reference_columns": _columns(theirs),
    }
    if negation:
        return {"kind": "not_exists_in", **rule}
    # A key that is NULL in part matches nothing, and Soda counts it.
    return {
        "kind": "exists_in",
        **rule,
        **({"nulls": "fail", "filter": rules.any_present(columns)} if columns[1:] else {}),
    }
