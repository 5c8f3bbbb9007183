"""What all importers share."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from airflow_dq._authoring import lint
from airflow_dq._authoring.draft import Draft, Keys
from airflow_dq._core import sql, tokens
from airflow_dq._core.errors import InvalidRule, SuiteError, suggestion


@dataclass(frozen=True)
class Request:
    table: str | None = None
    action: str | None = None  # for a check that fails, where the file does not say that it only warns
    adapter: str | None = None  # dbt's

    def draft(self, name: str) -> Draft:
        """The other tools have nothing against an empty table, unless a check has."""
        return Draft({"name": name, "defaults": {"action": self.action or "halt"}, "on_empty": "pass"})


def literal(value: Any) -> str:
    return f"{value:f}" if isinstance(value, Decimal) else sql.literal(value)


def all_of(conditions: Iterable[str | None]) -> str | None:
    stated = list(dict.fromkeys(filter(None, conditions)))
    return " AND ".join(f"({condition})" if stated[1:] else condition for condition in stated) or None


def column_name(column: str) -> str:
    """The tools paste a column's name into their SQL, so it may be in quotes, or be an expression."""
    if quoted := re.fullmatch(r'"([^"]+)"|`([^`]+)`|\[([^\]]+)\]', column):
        return str(quoted[quoted.lastindex or 0])
    if re.search(r"[(|:*+/']", column):
        raise InvalidRule(f"{column} is SQL, not a column. Add it to computed, and write the rule on that")
    return column


def spark_sql(text: str) -> str:
    """SQL that was written for a warehouse, unless Spark is known to refuse it or to read it otherwise."""
    if any(kind == "string" and text[start] == '"' for kind, start, _ in tokens.spans(text)):
        raise InvalidRule("its SQL has double quotes, which make a name in some warehouses and text in Spark")
    if problem := lint.sql_problem(text):
        raise InvalidRule(problem.split(". ")[0])
    return text


def mappings_under(node: Mapping[str, Any], key: str, *, named: bool = False) -> list[Keys]:
    """The mappings listed under a key. With `named`, each must have a name."""
    listed = node.get(key) or []
    if not isinstance(listed, list) or not all(isinstance(item, dict) for item in listed):
        raise SuiteError(f"{key} must be a list of keys with values.")
    if named and not all(item.get("name") is not None for item in listed):
        raise SuiteError(f"Each entry of {key} needs a name.")
    return listed


def choose_table(tables: Mapping[str, Keys], name: str | None) -> Keys:
    if not tables:
        raise SuiteError("The file describes no table.")
    if name is None and len(tables) > 1:
        raise SuiteError(
            f"The file describes several tables, and a suite is for one. Choose one with --table: {', '.join(tables)}."
        )
    if name is not None and name not in tables:
        raise SuiteError(f"The file has no table '{name}'. {suggestion(name, tables, 'tables')}")
    return tables[name or next(iter(tables))]


@contextmanager
def skip_if_unsupported(draft: Draft, label: str) -> Iterator[None]:
    """If importing one check fails, list it under `label` with the reason, and go on with the others."""
    try:
        yield
    except InvalidRule as cause:
        draft.left_out.append(f"{label}: {cause}")
    except SuiteError as error:
        draft.left_out.append(f"{label}: {' '.join(error.problems)}")
    except KeyError as missing:
        draft.left_out.append(f"{label}: it lacks {missing}")
    except (TypeError, ValueError, AttributeError, ArithmeticError, IndexError):
        draft.left_out.append(f"{label}: its arguments do not have the documented form")


def on_self(query: str, table: str) -> str:
    """The query, reading `{{ self }}` where it named the table, and ready to stand in brackets."""
    name = re.escape(table)
    alias = f" {sql.name(table)}" if re.search(rf"(?i)\b{name}`?\.[\w`*]", query) else ""  # as in orders.id
    named = rf"(?i)\b((?:from|join)\s+)(?:[\w`]+\.)*`?{name}`?(?![\w.])"
    return re.sub(named, lambda found: f"{found[1]}{{{{ self }}}}{alias}", query) + "\n" * ("--" in query)
