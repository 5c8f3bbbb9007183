"""Turns a suite for one day's batch into a job for a table of many days."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

from airflow_dq._core import chains, fragments
from airflow_dq._core.backtests import BacktestJob
from airflow_dq._core.errors import InvalidRule, SuiteError
from airflow_dq._core.jobs import OWN_TARGET, CheckJob
from airflow_dq._core.plan import Plan
from airflow_dq._core.variable_values import Written, typed, written
from airflow_dq._suite import compiler
from airflow_dq._suite.model import Suite
from airflow_dq._suite.usage import variables_in

_OF_TIME = re.compile(r"(?i)(^|_)(year|month|week|day|hour|date|time|timestamp|dt|ds|ts|today|yesterday|interval)(_|$)")
_NAMES_A_DAY = re.compile(r"(?i)((run|batch|load|logical|execution)_)?(day|date|dt|ds)(_nodash)?")
_PARTITION = re.compile(r"/([^/=]+)=[^/]*\{\{")
_FAR = timedelta(days=400)  # two days so far apart differ in year, month and day


@dataclass(frozen=True)
class PastDays:
    """`source` and `references` are given in place of the suite's own."""

    suite: Suite
    by: str
    source: Any
    references: Mapping[str, Any]
    variables: Mapping[str, object]
    delay_hours: float | None

    @cached_property
    def job(self) -> BacktestJob:
        suite = self._of_all_days
        today = datetime.now(UTC).date()
        check, other = self._check(suite, today), self._check(suite, today - _FAR)
        moving = {name for name, location in check.references.items() if location != other.references[name]}
        pairs = list(zip(check.plan.rules, other.plan.rules, strict=True))
        varying = {rule.name for rule, later in pairs if rule != later}
        chosen = varying | {rule.name for rule in check.plan.rules if moving.intersection(rule.references)}
        narrower = suite.model_copy(update={"rules": [rule for rule in suite.rules if rule.name in chosen]})

        def on_day(day: date) -> CheckJob:
            own = self._check(narrower, day)
            rules = {rule.name: rule for rule in [*check.plan.rules, *own.plan.rules]}
            plan = replace(own.plan, rules=list(rules.values()), dataset=check.plan.dataset)
            return replace(check, plan=plan, references=check.references | own.references)

        absent = _PARTITION.findall(suite.source.path or "") if suite.source else []  # as of orders/day={{ day }}
        return BacktestJob(
            check, on_day, varying, self.by, _only_for(self.by, check.plan), self.delay_hours or 0, absent
        )

    @cached_property
    def left_out(self) -> list[str]:
        """The parts of the source's `where` that select one day."""
        return list(filter(self._selects_day, self._conditions))

    @cached_property
    def formats(self) -> dict[str, str]:
        """The variables that name the day, and that the rules or references use. Each has a format of `strftime`."""
        source = self.suite.source
        selecting = variables_in(self.left_out) | set(filter(self._is_time, variables_in(source and source.path)))
        used = variables_in([self._of_all_days.model_copy(update={"source": None}), self.references])
        unset = {name for name in used - self._values.keys() if _NAMES_A_DAY.fullmatch(name)}
        names = sorted(selecting | unset)
        parts = {"year": "%Y", "month": "%m", "day": "%d"} if {"year", "month"} <= set(names) else {}
        days = [name for name in names if name not in parts]
        for name in used.intersection(days):
            if len(days) > 1 and not _NAMES_A_DAY.fullmatch(name):
                raise SuiteError(
                    f"The variables {', '.join(days)} select the day, and it is not clear what '{name}' is on each. "
                    "Let the rules use one variable, such as day, and compute the rest from it."
                )
        whole = {name: "%Y%m%d" if name.lower().endswith("_nodash") else "%Y-%m-%d" for name in days}
        return {name: form for name, form in (parts | whole).items() if name in used}

    def without_unknowns(self) -> "PastDays":
        """Without the rules whose reference or variable only a DAG may give, if anything is left then."""
        known = {*self.suite.references, *self.references, OWN_TARGET}, {*self._values, *self.formats}
        rules = [one for one in self.suite.rules if set(one._references) <= known[0] and variables_in(one) <= known[1]]
        return (
            replace(self, suite=self.suite.model_copy(update={"rules": rules})) if rules or self.suite.watch else self
        )

    @property
    def _values(self) -> dict[str, object]:
        return {**self.suite.variables, **self.variables}

    def _check(self, suite: Suite, day: date) -> CheckJob:
        values = {**self.variables, **{name: _on(day, form) for name, form in self.formats.items()}}
        hours = 24 if self.delay_hours is None else self.delay_hours  # a day's rows are all there only at its end
        now = datetime.combine(day, time(), UTC) + timedelta(hours=hours)
        # The job takes the earlier days for the gate's own target, so any location will do for compiling.
        own = {OWN_TARGET: "target"} if compiler.reads_own_target(self.suite, self.references) else {}
        given = {**self.references, **own}
        check = compiler.check_job(
            suite, source=self.source, references=given, variables=values, now=now, folder=Path.cwd()
        )
        return replace(check, references={name: at for name, at in check.references.items() if name not in own})

    @cached_property
    def _of_all_days(self) -> Suite:
        if not (source := self.suite.source):
            return self.suite
        named = sorted(filter(self._is_time, variables_in(source.model_copy(update={"where": None}))))
        if named and self.source is None:
            raise SuiteError(
                f"The variable '{named[0]}' makes the source one day's. Name the whole table with --source or --table."
            )
        if not self.left_out:
            return self.suite
        where = " AND ".join(part for part in self._conditions if part not in self.left_out) or None
        return self.suite.model_copy(update={"source": source.model_copy(update={"where": where})})

    @cached_property
    def _conditions(self) -> list[str]:
        try:
            return chains.conjuncts(self.suite.source.where) if self.suite.source and self.suite.source.where else []
        except InvalidRule:  # the compiler explains it
            return []

    def _selects_day(self, part: str) -> bool:
        dated = {self.by.lower().replace("`", ""), *fragments.names(self.suite.computed.get(self.by, ""))} - {""}
        variables, names = variables_in(part), fragments.names(part)
        is_about_time = not variables or names & dated or any(map(self._is_time, [*variables, *names]))
        return fragments.varies(part) and bool(is_about_time)

    def _is_time(self, name: str) -> bool:
        return bool(_OF_TIME.search(name)) or (name in self._values and isinstance(typed(self._values[name]), date))


def _on(day: date, form: str) -> object:
    """As `--var` would give it. A path keeps the zero of month=03, and SQL takes the number."""
    text = day.strftime(form)
    return written(text) if len(text) > 2 else Written.of(text, int(text))


def _only_for(column: str, plan: Plan) -> Plan:
    """With nothing but the repairs and computed columns that make this column."""
    wanted, computed = {column.lower().replace("`", "").split(".")[0]}, []
    for name, text in reversed(plan.computed.items()):
        if name.lower() in wanted:
            wanted |= fragments.names(text)
            computed.append((name, text))
    repairs = [repair for repair in plan.repairs if repair.column.lower() in wanted]
    return replace(plan, rules=[], key=[], watch=None, computed=dict(reversed(computed)), repairs=repairs)
