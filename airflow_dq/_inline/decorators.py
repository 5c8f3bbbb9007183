"""Expectations on a function that returns a DataFrame. Declaring them imports no pyspark."""

import functools
import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow_dq._core.errors import SuiteError
from airflow_dq._core.totals import Totals
from airflow_dq._suite import addresses, destination, usage
from airflow_dq._suite.model import Suite, SuiteArgument, suite_of

if TYPE_CHECKING:
    from airflow_dq.history import History

Function = Callable[..., Any]
Decorator = Callable[[Function], Any]


@dataclass(frozen=True)
class _Declared:
    """What the decorators on one function have said so far."""

    function: Function
    rules: list[dict[str, Any]] = field(default_factory=list)
    base: Suite | None = None
    name: str | None = None
    batch_id: str | Callable[..., str] | None = None
    options: dict[str, Any] = field(default_factory=dict)

    def suite(self) -> Suite:
        name = self.name or (self.base.name if self.base else self.function.__name__)
        if self.base is None:
            return Suite.model_validate({"name": name, "rules": self.rules})
        suite = Suite.model_validate({**dict(self.base), "name": name, "rules": [*self.base.rules, *self.rules]})
        suite._folder, suite._file, suite._positions = self.base._folder, self.base._file, self.base._positions
        return suite


def _stacked(change: Callable[[_Declared], _Declared]) -> Decorator:
    def decorate(function: Function) -> Function:
        # Another decorator in between copies the attributes of what it wraps, and must still be called.
        owner, below = getattr(function, "_expectations", (None, None))
        declared = change(below if below and owner is function else _Declared(function))
        suite = declared.suite() if declared.rules or declared.base else None

        @functools.wraps(declared.function)
        def checked(*args: Any, **kwargs: Any) -> Any:
            return _call(checked, declared, suite or declared.suite(), args, kwargs)

        vars(checked).update(_expectations=(checked, declared), suite=suite, report=None, dropped=None)
        return checked

    return decorate


def _call(checked: Any, declared: _Declared, suite: Suite, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    from pyspark.sql import DataFrame

    from airflow_dq._inline.gate import InlineGate, Options
    from airflow_dq._inline.streams import Stream

    checked.report = checked.dropped = None
    rows = declared.function(*args, **kwargs)
    if not isinstance(rows, DataFrame):
        raise TypeError(
            f"{checked.__name__}() has expectations, but returned a {type(rows).__name__}, not a DataFrame."
        )
    options = Options(**declared.options)
    if rows.isStreaming:
        arguments = "@expectations(quarantine=...) and split_stream(..., discard=True)"
        return Stream(rows, suite, options, arguments, on_report=functools.partial(setattr, checked, "report"))
    usage.require_used([suite], options.variables, options.references, options.quarantine, options.dataset)
    gate = InlineGate(suite, options)
    batch = declared.batch_id(*args, **kwargs) if callable(declared.batch_id) else declared.batch_id
    if not batch:
        batch = gate.task.next_batch(suite.name) if gate.task else destination.new_batch("call")
    is_the_task = bool(gate.task and gate.task.is_running(checked))

    def on_verdict(totals: Totals) -> None:
        checked.report = totals.report
        if gate.task:
            gate.task.tell(totals, rows_removed=not is_the_task)

    result = gate.apply(rows, batch, on_verdict)
    checked.dropped = result.dropped
    # A task's return value goes to XCom, which rows must not.
    return result.report.to_dict(records=False) if is_the_task else result.kept


def _expect(action: str, conditions: Mapping[str, str], keys: Mapping[str, Any]) -> Decorator:
    if not isinstance(conditions, Mapping) or not conditions:
        raise SuiteError('Expectations are names with conditions, such as {"has_id": "id IS NOT NULL"}.')
    rules = [{**keys, "kind": "expression", "name": n, "sql": sql, "action": action} for n, sql in conditions.items()]
    return _stacked(lambda below: replace(below, rules=[*rules, *below.rules]))


def expect(name: str, sql: str, **keys: Any) -> Decorator:
    """Warn of the rows for which `sql` is not TRUE, and keep them. `keys` are rule keys, such as `coverage`."""
    return _expect("warn", {name: sql}, keys)


def expect_or_drop(name: str, sql: str, **keys: Any) -> Decorator:
    """Drop the rows for which `sql` is not TRUE."""
    return _expect("drop", {name: sql}, keys)


def expect_or_fail(name: str, sql: str, **keys: Any) -> Decorator:
    """Raise `Halted` if `sql` is not TRUE for some row."""
    return _expect("halt", {name: sql}, keys)


def expect_all(conditions: Mapping[str, str], **keys: Any) -> Decorator:
    """`expect` for each name and condition."""
    return _expect("warn", conditions, keys)


def expect_all_or_drop(conditions: Mapping[str, str], **keys: Any) -> Decorator:
    """`expect_or_drop` for each name and condition."""
    return _expect("drop", conditions, keys)


def expect_all_or_fail(conditions: Mapping[str, str], **keys: Any) -> Decorator:
    """`expect_or_fail` for each name and condition."""
    return _expect("halt", conditions, keys)


def expectations(
    suite: SuiteArgument | None = None,
    *,
    name: str | None = None,
    quarantine: Any = None,
    batch_id: str | Callable[..., str] | None = None,
    references: Mapping[str, Any] | None = None,
    variables: Mapping[str, object] | None = None,
    history: "History | bool | None" = None,
    dataset: str | None = None,
    work_dir: str | os.PathLike[str] | None = None,
    quarantine_retention: str | timedelta | None = None,
) -> Decorator:
    """Settings for all of a function's expectations, and a suite whose rules join them.

    :param suite: A `Suite`, its keys as a dict, or a file relative to the function's file.
    :param name: The suite's name. Default: that of `suite`, or else the function's.
    :param quarantine: A location for the dropped rows. Without one, they are only in the function's `dropped`.
    :param references: DataFrames or locations, by name.
    :param batch_id: Calling with the same one again replaces its quarantined rows. It may be a function of the
        call's arguments. Default: the Airflow task and its run, or else a new one for each call.
    :param history: Default: Airflow's inside a task, and otherwise none. `False` turns it off.
    :param work_dir: A folder that all executors reach. Only a quarantine without a path needs it.
    :param quarantine_retention: How long rows stay in the quarantine, such as "90d". Default: for ever.
    """
    if callable(suite):
        raise SuiteError("Write @expectations(...) with brackets.")
    destination.retention_of(quarantine_retention, quarantine)
    options = {"quarantine": quarantine, "references": references, "variables": variables}
    options |= {
        "history": history,
        "dataset": dataset,
        "work_dir": work_dir,
        "quarantine_retention": quarantine_retention,
    }
    options |= {
        role: addresses.without_assets(options[role], role) for role in ("quarantine", "references", "work_dir")
    }

    def change(below: _Declared) -> _Declared:
        if below.options:
            raise SuiteError(f"{below.function.__name__}() has @expectations twice. Keep one.")
        folder = Path(inspect.getfile(inspect.unwrap(below.function))).absolute().parent
        base = None if suite is None else suite_of(suite, folder)
        return replace(below, base=base, name=name, batch_id=batch_id, options=options)

    return _stacked(change)
