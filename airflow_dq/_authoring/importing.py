"""Turns another tool's checks into a suite."""

from collections.abc import Callable
from pathlib import Path

from airflow_dq._authoring.draft import Draft, Keys
from airflow_dq._authoring.importers import dbt, great_expectations, odcs, soda_contract, sodacl
from airflow_dq._authoring.importers.common import Request
from airflow_dq._core.errors import Problem, SuiteError
from airflow_dq._suite import document
from airflow_dq._suite.model import Suite


def imported(path: Path, table: str | None, action: str | None, adapter: str | None = None) -> Draft:
    data = document.read(path).data
    read = _reader_of(data) if isinstance(data, dict) else None
    if read is None:
        raise SuiteError(
            f"{path} is neither an ODCS contract (with apiVersion), a dbt file (with models or sources), SodaCL (with "
            "checks for), a Soda contract (with dataset) nor a Great Expectations suite (with expectations)."
        )
    try:
        draft = read(data, Request(table, action, adapter))
    except SuiteError as error:
        raise SuiteError(*(Problem(message, str(path)) for message in error.problems)) from None
    draft.heading.append(f"Imported from {path.name}.")
    references = _references(draft)
    if references:
        draft.heading.append(f"Add these to references, or pass them with --ref: {', '.join(references)}.")
    for name in references:
        if draft.referred.get(name, name) != name:
            draft.heading.append(f"The reference {name} stands for the table {draft.referred[name]}.")
    return draft


def _reader_of(data: Keys) -> Callable[[Keys, Request], Draft] | None:
    if "apiVersion" in data:
        return odcs.read
    if "expectations" in data:
        return great_expectations.read
    if "dataset" in data and data.keys() & {"columns", "checks"}:
        return soda_contract.read
    if sodacl.is_sodacl(data):
        return sodacl.read
    return dbt.read if data.keys() & set(dbt.SECTIONS) and "dataContractSpecification" not in data else None


def _references(draft: Draft) -> list[str]:
    if not draft.rules:
        return []
    suite = Suite.model_validate({**draft.keys, "rules": [rule for rule, _ in draft.rules]})
    return list(dict.fromkeys(name for rule in suite.rules for name in rule._references))
