"""Reads the tests, constraints and freshness of a dbt properties file, such as schema.yml."""

import re
from typing import Any

from airflow_dq._authoring.draft import Draft, Keys
from airflow_dq._authoring.importers import dbt_tests, rules
from airflow_dq._authoring.importers.common import (
    Request,
    all_of,
    choose_table,
    mappings_under,
    skip_if_unsupported,
)
from airflow_dq._authoring.importers.dbt_tests import FAILURES, ROWS, TESTS, Arguments
from airflow_dq._authoring.importers.dialects import column_name
from airflow_dq._authoring.importers.thresholds import Allowed
from airflow_dq._authoring.importers.warehouse import Warehouse
from airflow_dq._core import sql
from airflow_dq._core.errors import InvalidRule, SuiteError
from airflow_dq._suite.problems import keys_of, name_of

_TABLE_SECTIONS = ("models", "seeds", "snapshots")
SECTIONS = (*_TABLE_SECTIONS, "sources")
_NOT_ARGUMENTS = {"name", "test_name", "description", "config", "arguments", "column_name", "tags", "meta", "enabled"}
_NOT_ARGUMENTS |= {"severity", "where", "error_if", "warn_if", "limit", "store_failures", "store_failures_as"}


def read(document: Keys, request: Request) -> Draft:
    tables = _tables(document)
    versions = {f"{name}.v{one['v']}": (name, one) for name, table in tables.items() for one in _versions(table)}
    name, version = versions.get(str(request.table), (request.table, None))
    table = choose_table(tables, name)
    name = str(table["name"]) + (f"_v{version['v']}" if version else "")
    if _versions(table):
        version = version or _latest(table)
        table = _as_of(table, version) | {"identifier": f"{table['name']}_v{version['v']}"}
    stored_as = _with_config(version or table).get("alias") or table.get("identifier") or table["name"]
    warehouse = Warehouse(request.adapter, [str(stored_as)])
    draft = request.draft(name, warehouse)
    for other in _versions(table):
        if other is not version:
            draft.left_out.append(f"version {other['v']}: import it with --table {table['name']}.v{other['v']}")
    for column in mappings_under(table, "columns", named=True):
        is_quoted = dbt_tests.is_true(column.get("quote", keys_of(table.get("quoting")).get("column")))
        _add_checks(draft, column, sql.name(str(column["name"])) if is_quoted else str(column["name"]), warehouse)
    _add_checks(draft, table, None, warehouse)
    for key, action in (("warn_after", "warn"), ("error_after", None)):
        with skip_if_unsupported(draft, f"{table['name']} freshness {key}"):
            _add_freshness(draft, table, key, action, warehouse)
    return draft


def _tables(document: Keys) -> dict[str, Keys]:
    """By name, which for a source's table is `source.table`."""
    tables = {}
    for section in _TABLE_SECTIONS:
        for table in mappings_under(document, section, named=True):
            tables[str(table["name"])] = _with_config(table)
    for source in map(_with_config, mappings_under(document, "sources", named=True)):
        for table in map(_with_config, mappings_under(source, "tables", named=True)):
            table = {"loaded_at_field": None if "loaded_at_query" in table else source.get("loaded_at_field"), **table}
            table["quoting"] = {**keys_of(source.get("quoting")), **keys_of(table.get("quoting"))}
            # A table inherits each key of its source's freshness that it does not state. Null switches it off.
            own, inherited = table.get("freshness", {}), source.get("freshness")
            if isinstance(own, dict) and isinstance(inherited, dict):
                table["freshness"] = inherited | own
            tables[f"{source['name']}.{table['name']}"] = table
    return tables


def _with_config(owner: Keys) -> Keys:
    config = owner.get("config")
    return owner | config if isinstance(config, dict) else owner


def _versions(model: Keys) -> list[Keys]:
    versions = mappings_under(model, "versions")
    if not all("v" in version for version in versions):
        raise SuiteError(f"Each version of {model['name']} needs its v.")
    return versions


def _latest(model: Keys) -> Keys:
    def order(version: Keys) -> tuple[bool, float, str]:
        name = str(version["v"])
        number = float(name) if re.fullmatch(r"\d+(\.\d+)?", name) else 0
        return name == str(model.get("latest_version")), number, name

    return max(_versions(model), key=order)


def _as_of(model: Keys, version: Keys) -> Keys:
    """A version has the model's columns that it includes, and its own. Its tests replace the model's."""
    stated = mappings_under(version, "columns")
    choice = next((entry for entry in stated if "name" not in entry), {})
    included, excluded = choice.get("include", "all"), choice.get("exclude") or []
    columns = [
        column
        for column in mappings_under(model, "columns", named=True)
        if (included in ("all", "*") or column["name"] in included) and column["name"] not in excluded
    ]
    replaced = {"tests": None, "data_tests": None} if version.keys() & {"tests", "data_tests"} else {}
    return model | replaced | version | {"columns": columns + [entry for entry in stated if "name" in entry]}


def _add_checks(draft: Draft, owner: Keys, column: str | None, warehouse: Warehouse) -> None:
    """`owner` describes that column, as dbt pastes it into SQL, or if there is none, the table."""
    subject = owner["name"]
    for key in ("data_tests", "tests"):
        tests = owner.get(key) or []
        if not isinstance(tests, list):
            raise SuiteError(f"{key} of {subject} must be a list.")
        for test in tests:
            name, given = _name_and_keys(test)
            with skip_if_unsupported(draft, f"{subject} {name}"):
                draft.add_all(_test_rules(str(name), given or {}, column, warehouse))
    for constraint in mappings_under(owner, "constraints"):
        with skip_if_unsupported(draft, f"{subject} constraint {constraint.get('type')}"):
            draft.add(_constraint_rule(constraint, column and column_name(column), warehouse))
    if owner.get("data_type"):
        draft.left_out.append(f"{subject} data_type: it is a warehouse type. Put the Spark type in a schema rule")


def _name_and_keys(test: Any) -> tuple[Any, Any]:
    """A test is written as `unique`, as `{unique: {...}}` or as `{test_name: unique, ...}`."""
    if not isinstance(test, dict) or not test:
        return test, {}
    if "test_name" in test:
        return test["test_name"], test
    return next(iter(test.items()))


def _test_rules(test: str, given: Keys, column: str | None, warehouse: Warehouse) -> list[Keys]:
    settings = _with_config(given)
    if not dbt_tests.is_true(settings.get("enabled", True)):
        raise InvalidRule("it is disabled")
    if re.search(r"\{[{%]|\b(env_)?var\(", repr({**settings, "description": ""})):
        raise InvalidRule("it holds Jinja, which only dbt can render")
    package, _, name = test.rpartition(".")
    is_known = ("dbt_expectations",) if name.startswith("expect_") else ("dbt", "dbt_utils")
    if name not in TESTS or package not in ("", *is_known):
        raise InvalidRule("no kind matches this test")
    stated = {key: value for key, value in given.items() if key not in _NOT_ARGUMENTS} | (given.get("arguments") or {})
    arguments = Arguments(stated, stated.get("column_name", given.get("column_name", column)), warehouse)
    arguments.take("column_name", None)
    conditions = [settings.get("where"), arguments.take("row_condition", None), arguments.take("condition", None)]
    rule = TESTS[name](arguments)
    if arguments.left or "fail_calc" in settings:
        raise InvalidRule(f"no rule key matches {', '.join(arguments.left) or 'fail_calc'}")
    rule["filter"] = all_of([*(warehouse.condition(text) for text in conditions if text), rule.get("filter")])
    rule |= {"name": given.get("name") or rule.get("name"), "description": given.get("description")}
    return _by_severity(rule, settings)


def _by_severity(rule: Keys, settings: Keys) -> list[Keys]:
    """dbt fails a test by error_if, and else warns by warn_if. Each is "!= 0" unless it is stated."""
    warns_above, fails_above = (_most_failures(settings, key) for key in ("warn_if", "error_if"))
    if str(settings.get("severity")).lower() == "warn":
        return [_tolerating(rule, warns_above) | {"action": "warn"}]
    found = [_tolerating(rule, fails_above)]
    if warns_above < fails_above:
        found.append(_tolerating(rule, warns_above) | {"name": f"{name_of(rule)}_warn", "action": "warn"})
    return found


def _most_failures(settings: Keys, key: str) -> int:
    stated = str(settings.get(key, ">0")).replace(" ", "")
    found = re.fullmatch(r"(>=?)(\d+)", ">0" if stated in ("!=0", "<>0") else stated)
    if not found:
        raise InvalidRule(f"{key} {stated} is not a limit such as >10")
    most = Allowed.of(found[1], int(found[2])).opposite.most_rows()
    if settings.get("limit") is not None and settings["limit"] <= most:
        raise InvalidRule(f"its limit keeps it from ever meeting {key}")
    return most


def _tolerating(rule: Keys, most: int) -> Keys:
    failures, rule = rule.get(FAILURES), {key: value for key, value in rule.items() if key != FAILURES}
    if not most:
        return rule
    if failures is None:
        raise InvalidRule("its threshold counts the rows of the test's own query, which no rule has")
    if failures == ROWS:
        return rule | {"max_violations": most}
    shared = {key: rule[key] for key in ("filter", "description")}
    return {"kind": "query", "name": name_of(rule), "sql": failures, "max": most, **shared}


def _constraint_rule(constraint: Keys, column: str | None, warehouse: Warehouse) -> Keys:
    kind = constraint["type"]
    if kind == "check":
        name = constraint.get("name") or f"check_{column or 'row'}"
        return {
            "kind": "expression",
            "name": name,
            "sql": warehouse.condition(constraint["expression"]),
            "nulls": "pass",
        }
    if kind not in ("foreign_key", "primary_key", "not_null", "unique"):
        raise InvalidRule("no kind matches this constraint")
    columns = [column] if column else list(map(column_name, constraint["columns"]))
    if kind == "foreign_key":
        reference, theirs = dbt_tests.reference(constraint["to"], warehouse), map(column_name, constraint["to_columns"])
        return {"kind": "exists_in", "columns": columns, "reference": reference, "reference_columns": list(theirs)}
    if kind == "primary_key":
        return {"kind": "unique", "columns": columns, "nulls": "fail"}
    return {"kind": kind, "columns": columns}


def _add_freshness(draft: Draft, table: Keys, key: str, action: str | None, warehouse: Warehouse) -> None:
    freshness = table.get("freshness") or {}
    limit = freshness.get(key)
    if not limit or limit.get("count") is None:
        return
    if not table.get("loaded_at_field"):
        raise InvalidRule("it has no loaded_at_field")
    rule = rules.freshness(column_name(table["loaded_at_field"]), dbt_tests.age(limit["count"], limit["period"]))
    condition = freshness.get("filter") and warehouse.condition(freshness["filter"])
    draft.add(rule | {"name": f"freshness_{key}", "filter": condition, "action": action})
