"""Checks where, and how, a gate is told to write."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any

from airflow_dq._core.errors import SuiteError
from airflow_dq._core.jobs import MODES, Destination, Invocation, ResolvedLocation
from airflow_dq._core.variables import in_text
from airflow_dq._suite import addresses
from airflow_dq._suite.compiler import location_of, naming, resolved
from airflow_dq._suite.merging import merge_of
from airflow_dq._suite.model import Suite
from airflow_dq._suite.partitions import partitions_of
from airflow_dq.rules._fields import duration_of

CALLER = object()  # as a target: the caller takes the kept rows itself
# The options that Airflow renders. They say which rows are the batch's own, are loaded already, or will be replaced.
TEMPLATED = ("target", "quarantine", "batch_id", "partitions")


def require_mode(mode: object) -> None:
    if mode not in MODES:
        found = "it is missing" if mode is None else f"{mode!r} is none of them"
        raise SuiteError(f"mode must be one of {', '.join(MODES)}, and {found}.")


def require_home_for_dropped_rows(suite: Suite, has_quarantine: bool, discard: bool, arguments: str) -> None:
    if has_quarantine and discard:
        raise SuiteError(f"Dropped rows cannot be both quarantined and discarded. Pass only one of {arguments}.")
    if suite._dropping_rules and not (has_quarantine or discard):
        raise SuiteError(
            f"Rule '{suite._dropping_rules[0]}' of suite '{suite.name}' can drop rows, and they have nowhere "
            f"to go. Pass one of {arguments}."
        )


def retention_of(retention: str | timedelta | None, quarantine: Any) -> float | None:
    """In seconds."""
    if retention is None:
        return None
    if quarantine is None:
        raise SuiteError("quarantine_retention says how long quarantined rows stay, but there is no quarantine.")
    try:
        return duration_of(retention).total_seconds()
    except ValueError as cause:
        raise SuiteError(f"quarantine_retention: {cause}.") from None


@dataclass(frozen=True)
class WriteOptions:
    """As the user gives them. `SparkPublishOperator` explains each."""

    target: Any = None
    mode: str | None = None
    partition_by: str | Sequence[str] | None = None
    quarantine: Any = None
    discard: bool = False
    batch_id: Any = None
    allow_empty: bool = False
    merge_order: str | None = None
    delete_when: str | None = None
    partitions: Mapping[str, Any] | None = None
    mark_rows: bool = False
    quarantine_retention: str | timedelta | None = None

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "WriteOptions":
        """From among other arguments."""
        return cls(**{option.name: arguments[option.name] for option in fields(cls)})

    @property
    def given(self) -> list[str]:
        return [option.name for option in fields(self) if getattr(self, option.name) is not option.default]

    def destination(
        self,
        folder: Path,
        key: Sequence[str] = (),
        variables: Mapping[str, object] | None = None,
        now: date | str | None = None,
        run: Invocation | None = None,
    ) -> Destination:
        """`key` is the suite's. `variables` and `now` are the check's, and fill in the options."""
        variables, mode, partition_by = variables or {}, self.mode or "create", listed(self.partition_by)
        with naming("batch"):
            batch = None if self.batch_id is None else in_text(str(self.batch_id), variables)
        with naming("partitions"):
            partitions = _filled(self.partitions, variables)
        if batch is not None and not batch.strip():
            raise SuiteError("The batch id is empty. Leave it out, or give each batch its own.")
        target = None if self.target is CALLER else writable(self.target, "target", folder, variables)
        return Destination(
            target=target,
            mode=mode,
            batch=batch or "",
            quarantine=None if self.quarantine is None else writable(self.quarantine, "quarantine", folder, variables),
            partition_by=partition_by,
            allow_empty=self.allow_empty,
            discard=self.discard,
            partitions=partitions_of(mode, partitions, partition_by),
            merge=merge_of(mode, target, key, self.merge_order, self.delete_when, variables, now) if target else None,
            mark_rows=self.mark_rows,
            run=run,
            quarantine_retention=retention_of(self.quarantine_retention, self.quarantine),
        )


def _filled(value: Any, variables: Mapping[str, object]) -> Any:
    if isinstance(value, Mapping):
        return {name: _filled(inner, variables) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_filled(inner, variables) for inner in value]
    return in_text(value, variables) if isinstance(value, str) else value


def listed(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or [])


def new_batch(origin: str) -> str:
    return f"{origin}/{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}/{uuid.uuid4().hex[:8]}"


def writable(given: Any, role: str, folder: Path, variables: Mapping[str, object] | None = None) -> ResolvedLocation:
    """Without `variables`, templates are left for Airflow to render."""
    stated = location_of(given, role)
    location = resolved(stated, variables, folder, role)
    if stated.path:
        path = stated.path if variables is None else in_text(stated.path, variables)
        addresses.require_no_table_name(path, location.address, role)
    if location.kind == "query" or "query" in location.options or location.schema or location.where:
        stray = "where" if location.where else "a query or schema"
        raise SuiteError(f"{role}: {stray} describes what is read. Give a path or a table alone.")
    if role == "quarantine" and (location.format or location.address).lower().endswith(("csv", "tsv")):
        raise SuiteError("quarantine: CSV cannot hold the list of rules that a row broke. Use Parquet or JSON.")
    return location
