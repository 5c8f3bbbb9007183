"""What all importers share."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from airflow_dq._authoring.draft import Draft, Keys
from airflow_dq._authoring.importers.warehouse import Warehouse
from airflow_dq._core.errors import InvalidRule, SuiteError, suggestion


@dataclass(frozen=True)
class Request:
    table: str | None = None
    action: str | None = None  # for a check that fails, where the file does not say that it only warns
    adapter: str | None = None  # the warehouse for which the SQL was written

    def draft(self, name: str, warehouse: Warehouse) -> Draft:
        """The other tools have nothing against an empty table, unless a check has."""
        keys = {"name": name, "defaults": {"action": self.action or "halt"}, "on_empty": "pass"}
        return Draft(keys, referred=warehouse.references)


def all_of(conditions: Iterable[str | None]) -> str | None:
    stated = list(dict.fromkeys(filter(None, conditions)))
    return " AND ".join(f"({condition})" if stated[1:] else condition for condition in stated) or None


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
