"""The job of `backtest` and `backfill`: it measures a table's past days, each as a check of that day would.

Most rules are counted for all days at once. One that sees a batch as a whole, such as a query, takes a real check
of each day.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import date

from airflow_dq._core import fragments, policy
from airflow_dq._core.backtests import Backtested, BacktestJob, PastDay
from airflow_dq._core.errors import SourceMissing, SuiteError
from airflow_dq._core.jobs import OWN_TARGET, CheckJob
from airflow_dq._core.measurements import Measurements
from airflow_dq._core.plan import Plan, RulePlan
from airflow_dq._core.profile import BatchProfile
from airflow_dq._engine.backends import failures
from airflow_dq._engine.bind.binder import bind
from airflow_dq._engine.bind.bound import BoundSuite
from airflow_dq._engine.bind.table import Table
from airflow_dq._engine.days import counting, dating
from airflow_dq._engine.scan import groups
from airflow_dq._engine.watch import profiling
from airflow_dq._job import caching, checking, dated_source, discretion, repairing
from airflow_dq._job.dated_source import DatedSource
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read import sources

_ENOUGH_ERRORS = 3  # if the newest days all fail, the suite is at fault and not a day
_NOTHING = Measurements(0, 0, {})


def backtest(env: SparkEnvironment, job: BacktestJob, wanted: int | Collection[date]) -> Backtested:
    """`wanted` says how many of the last days with rows, or which."""
    source = dated_source.read(env, job)
    days = list(source.rows)
    days = days[-wanted:] if isinstance(wanted, int) else [day for day in days if dating.date_of(day) in wanted]
    if not days:
        return Backtested([], source.undated, [], source.is_published)
    checks = {day: job.on_day(dating.date_of(day)) for day in days}
    if source.is_published:  # so it has been repaired already
        checks = {day: replace(check, plan=replace(check.plan, repairs=[])) for day, check in checks.items()}
    steady = {
        name: location
        for name, location in job.check.references.items()
        if all(check.references[name] == location for check in checks.values())
    }
    plan = checks[days[-1]].plan
    by_batch = _columns_by_batch(plan, [check.plan for check in checks.values()])
    apart = {rule.name for rule in plan.rules if _needs_a_batch(rule, job, steady, by_batch)}
    is_costly = caching.is_costly(job.check.source, source.source) or bool(apart)
    opening = checking.opened(env, CheckJob(plan, job.check.source, steady), True, source.source, is_staged=True)
    choosing = source.on(days, caching.of_source(plan), caches=is_costly and env.backend.can_cache)
    with opening as (_, references), choosing as chosen:
        return _Backtest(env, job, chosen, references, checks).run(apart, by_batch)


def _columns_by_batch(plan: Plan, on_each_day: list[Plan]) -> set[str]:
    """In lower case, the repaired and computed columns whose value depends on a row's batch."""
    found = {repair.column.lower() for repair in plan.repairs if any(repair not in one.repairs for one in on_each_day)}
    for name, text in plan.computed.items():
        varies = any(one.computed[name] != text for one in on_each_day)
        if varies or fragments.sees_other_rows(text) or found & fragments.names(text):
            found.add(name.lower())
    return found


def _needs_a_batch(rule: RulePlan, job: BacktestJob, steady: Collection[str], by_batch: set[str]) -> bool:
    if rule.mentioned_names & by_batch or any(map(fragments.sees_other_rows, rule.fragments)):
        return True
    if not rule.judges_table:
        return any(name not in steady for name in rule.references)
    return bool(rule.references or rule.shape.other_sql() or (rule.name in job.varying and rule.shape.cost()))


@dataclass(frozen=True)
class _Backtest:
    env: SparkEnvironment
    job: BacktestJob
    source: DatedSource
    references: Mapping[str, Table]  # those that are the same on each day
    checks: dict[int, CheckJob]

    @property
    def _plan(self) -> Plan:
        return self.checks[max(self.checks)].plan

    def run(self, apart: set[str], by_batch: set[str]) -> Backtested:
        """`apart` are the rules that need a batch, and `by_batch` the columns."""
        plan, every = self._plan, {rule.name for rule in self._plan.rules}
        bound = bind(_only(plan, every - apart), self.source.all_days(), self.references)
        discretion.require_private_columns(bound)
        try:
            together, doubtful = self._together(bound)
        except (counting.TooManyGroups, *failures.SPARK_ERRORS):  # real checks find the days on which SQL throws
            together, doubtful = {}, set()
        listed = {name.lower() for name in plan.watch.columns} if plan.watch else set()
        columns_vary = bool(by_batch & (listed | {repair.column.lower() for repair in plan.repairs}))
        profiles = self._profiles(bound) if plan.watch and not columns_vary else {}
        left = every - set(next(iter(together.values()), _NOTHING).rules)
        days: list[PastDay] = []
        for day in reversed(self.checks):
            measured = replace(together.get(day, _NOTHING), rows=self.source.rows[day], profile=profiles.get(day))
            try:
                if left or day in doubtful or columns_vary or not together:
                    with discretion.keeping_private(plan):
                        measured = self._completed(measured, day, every if day in doubtful else left)
                days.append(self._past_day(day, measured))
            except (SuiteError, SourceMissing) as error:
                cause = " ".join(failures.lines_of(error))
                days.append(self._past_day(day, replace(_NOTHING, rows=measured.rows), cause))
                if len(days) == min(_ENOUGH_ERRORS, len(self.checks)) and all(one.error for one in days):
                    raise
        one_by_one = [rule.name for rule in plan.rules if rule.name in left]
        return Backtested(days[::-1], self.source.undated, one_by_one, self.source.is_published)

    def _past_day(self, day: int, measured: Measurements, error: str | None = None) -> PastDay:
        when = dating.date_of(day)
        profile = measured.profile and replace(measured.profile, backfilled_by=self.source.by)
        return PastDay(when, self.job.at(when), self.checks[day].plan, replace(measured, profile=profile), error)

    def _together(self, bound: BoundSuite) -> tuple[dict[int, Measurements], set[int]]:
        """The numbers of the rules that allow it. And the days that need a real check of all rules."""
        names = self.job.varying.intersection(rule.name for rule in bound.plan.rules)
        plans = [{rule.name: rule for rule in check.plan.rules} for check in self.checks.values()] if names else []
        suite = counting.for_all_days(bound, list(self.checks), {name: [one[name] for one in plans] for name in names})
        counted = {rule.name for rule in suite.rules}
        dropping = set().union(*policy.possible_drops(self._plan))
        if dropping - counted:  # a row that several rules drop counts once, so they stay together
            suite = suite.only(counted - dropping)
        counts = counting.counted(suite)
        drops = {day: policy.drops(self.checks[day].plan, found.rules) for day, found in counts.items()}
        dropped, doubtful = counting.dropped(suite, counts, drops)
        found = {
            day: Measurements(
                rows=self.source.rows[day],
                rows_dropped=dropped.get(day, 0),
                rules=one.rules,
                group_rows=groups.for_history(one.bound, one.rules),
                repairs=one.repairs,
                hidden=bound.data.hidden,
            )
            for day, one in counts.items()
        }
        return found, doubtful

    def _profiles(self, bound: BoundSuite) -> dict[int, BatchProfile]:
        rows = {day: self.source.rows[day] for day in self.checks}
        times = {day: self.job.at(dating.date_of(day)) for day in self.checks}
        return profiling.of_parts(bound.data, bound.plan, dating.DAY, rows, times)

    def _completed(self, together: Measurements, day: int, rules: Collection[str]) -> Measurements:
        """With the numbers of a real check of these rules, and with its profile if there is none yet."""
        check = self.checks[day]
        plan = replace(_only(check.plan, rules), watch=None if together.profile else check.plan.watch)
        references = dict(self.references)
        for name in set(plan.references) - set(references):
            if name == OWN_TARGET and check.reads_own_target:
                references[name] = repairing.applied(plan.repairs, self.source.before(day))
            else:
                references[name] = sources.read(self.env, check.references[name])
        alone = checking.measure_batch(bind(plan, self.source.one_day(day), references), check)[0]
        later = self.job.at(dating.date_of(day)) - plan.now
        return replace(
            alone,
            rows_dropped=max(together.rows_dropped, alone.rows_dropped),  # either has all the rules that drop, or none
            rules=together.rules | alone.rules,
            profile=alone.profile.later_by(later) if alone.profile else together.profile,
            group_rows=together.group_rows | alone.group_rows,
        )


def _only(plan: Plan, rules: Collection[str]) -> Plan:
    return replace(plan, rules=[rule for rule in plan.rules if rule.name in rules])
