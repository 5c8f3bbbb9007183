"""Checks the arguments of mode merge."""

from collections.abc import Mapping, Sequence
from datetime import date

from airflow_dq._core import fragments
from airflow_dq._core.errors import InvalidRule, SuiteError
from airflow_dq._core.jobs import Merge, ResolvedLocation
from airflow_dq._suite.compiler import instant

_PLAIN_FORMATS = ("parquet", "parq", "pq", "orc", "avro", "json", "jsonl", "ndjson", "csv", "tsv", "txt", "text")


def require_arguments(mode: str | None, merge_order: object, delete_when: object) -> None:
    """What is wrong whatever the suite and the target."""
    for name, given in {"merge_order": merge_order, "delete_when": delete_when}.items():
        if given is None:
            continue
        if mode != "merge":
            raise SuiteError(f"{name} works only with mode merge. Set that mode, or remove {name}.")
        if not isinstance(given, str) or not given.strip():
            example = "one column, such as updated_at" if name == "merge_order" else "a condition, such as op = 'D'"
            raise SuiteError(f"{name} takes {example}, not {given!r}.")
    if isinstance(merge_order, str) and "{{" in merge_order:
        raise SuiteError(f"merge_order is not a template. Name the column in place of {merge_order!r}.")
    if isinstance(delete_when, str):
        try:
            if fragments.sees_other_rows(delete_when):
                raise InvalidRule("it has a subquery or a window. Write a condition on the row alone, such as op = 'D'")
            fragments.validate(delete_when)
        except InvalidRule as cause:
            raise SuiteError(f"delete_when: {cause}") from None


def require_key(key: Sequence[str]) -> None:
    if not key:
        raise SuiteError("Mode merge matches rows by the suite's key, and the suite has none. Add one: key: [id].")


def require_table(target: ResolvedLocation) -> None:
    """Without a stated format, only the job can see what the target is."""
    if target.kind != "jdbc" and target.format in _PLAIN_FORMATS:
        raise SuiteError(
            f"Mode merge needs a Delta, Iceberg or PostgreSQL table, but {target} is a plain folder of "
            f"{target.format} files. Use the format delta or iceberg, or another mode."
        )


def condition(delete_when: str | None, variables: Mapping[str, object] | None, now: date | str | None) -> str | None:
    """With the run's variables and time filled in, as in a rule."""
    try:
        return delete_when and fragments.substitute(delete_when, variables or {}, instant(now))
    except InvalidRule as cause:
        raise SuiteError(f"delete_when: {cause}") from None


def merge_of(
    mode: str | None,
    target: ResolvedLocation,
    key: Sequence[str],
    merge_order: str | None,
    delete_when: str | None,
    variables: Mapping[str, object] | None,
    now: date | str | None,
) -> Merge | None:
    require_arguments(mode, merge_order, delete_when)
    if mode != "merge":
        return None
    require_key(key)
    require_table(target)
    return Merge(list(key), merge_order and merge_order.strip(), condition(delete_when, variables, now))
