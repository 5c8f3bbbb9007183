"""Measures all row rules and repairs in one scan, which also computes the simple aggregates and the fingerprint."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from airflow_dq._core import sql
from airflow_dq._core.measurements import Drops, RepairMeasurement, RuleMeasurement
from airflow_dq._engine.bind.bound import BoundRepair, BoundRowRule, BoundRule, BoundSuite, Counts
from airflow_dq._engine.keys import suspects
from airflow_dq._engine.scan import fingerprint, groups, planner, records
from airflow_dq._engine.scan.counting import Measure, Scan, Tally
from airflow_dq._engine.scan.flags import Flag
from airflow_dq._engine.tables import measuring

# The scan counts the rows for each combination of tracked rules, and there can be two to this power of those.
_MAX_TRACKED = 8


@dataclass(frozen=True)
class RowScan:
    """What the scan found."""

    bound: BoundSuite
    flags: list[Flag]  # one for each row rule, and then one for each repair in which a cast may fail
    tally: Tally

    @property
    def aggregates(self) -> dict[Measure, Any]:
        return self.tally.measures

    def evaluated(self, rule: BoundRule) -> int:
        return int(self.aggregates[_in_scope(rule)] or 0) if rule.scope else self.tally.rows

    def fingerprint(self) -> int:
        return int(self.aggregates[fingerprint.measure(self.bound.data.originals)] or 0)

    def measurements(self) -> dict[str, RuleMeasurement]:
        return {rule.name: self.measurement(rule, self.tally, n) for n, rule in enumerate(self.bound.row_rules)}

    def measurement(self, rule: BoundRowRule, tally: Tally, flag_number: int) -> RuleMeasurement:
        samples = tally.samples.get(flag_number, [])
        counts = Counts(self.evaluated(rule), tally.counts.get(flag_number, 0))
        return RuleMeasurement(
            evaluated=counts.evaluated,
            violations=counts.violations,
            records=records.of(rule, self.bound.key, samples),
            groups=groups.of_row_rule(self.bound, rule) if rule.per else None,
            hint=records.hint(rule, samples, counts),
        )

    def repairs(self) -> dict[str, RepairMeasurement]:
        bound, found = self.bound, {}
        flag_numbers = {repair.column: n for n, repair in enumerate(_fallible(bound), start=len(bound.row_rules))}
        for repair in bound.repairs:
            number = flag_numbers.get(repair.column, -1)
            found[repair.plan.column] = RepairMeasurement(
                rows_changed=int(self.aggregates[_changed(repair)] or 0),
                failed_casts=self.tally.counts.get(number, 0),
                records=records.of_failed_casts(repair, bound.key, self.tally.samples.get(number, [])),
            )
        return found

    def rows_dropped(self, drops: Drops) -> int:
        """How many rows the row rules among `drops` drop. It scans again only if the first scan cannot tell."""
        rules = self.bound.row_rules
        dropping = {number for number, rule in enumerate(rules) if rule.name in drops}
        counted_too_many = any(
            flag.drops and self.tally.counts.get(number) and number not in dropping
            for number, flag in enumerate(self.flags)
        )
        if counted_too_many or groups.spares_some(self.bound, rules, drops):
            return self.bound.data.frame.where(sql.is_true(drop_condition(self.bound, drops))).count()
        return sum(rows for overlap, rows in self.tally.overlaps.items() if overlap.drops or overlap.tracked & dropping)


def measure(bound: BoundSuite, certain: Collection[str], possible: Collection[str], with_fingerprint: bool) -> RowScan:
    """Run the scan. It counts the rows that break the `certain` rules, or any mix of the `possible` ones, too."""
    scan = planned(bound, certain, possible, with_fingerprint)
    tally = scan.run()
    bound.data.table.require_all_rows(tally.rows)
    return RowScan(bound, scan.flags, tally)


def planned(
    bound: BoundSuite, certain: Collection[str] = (), possible: Collection[str] = (), with_fingerprint: bool = False
) -> Scan:
    rules = bound.row_rules
    tracked = [rule.name for rule in rules if rule.name in possible][:_MAX_TRACKED]
    assumed = {*certain, *possible}.difference(tracked)
    flags = [
        Flag(rule.violation, [*bound.key, *rule.values], drops=rule.name in assumed, tracked=rule.name in tracked)
        for rule in rules
    ]
    measures = [_in_scope(rule) for rule in [*rules, *bound.key_rules, *bound.table_rules] if rule.scope]
    measures += suspects.digests(bound)
    for table_rule in bound.table_rules:
        measures += measuring.shared_measures(table_rule).values()
    if with_fingerprint:
        # Unless the rows are staged, in the same scan as the counts, so that both describe the same rows.
        measures.append(fingerprint.measure(bound.data.originals))
    guard = planner.guard(bound.data, rules)
    if bound.repairs:  # they are counted in every row, so no filter saves anything
        failures = [Flag(str(repair.failed), [*bound.key, *repair.values]) for repair in _fallible(bound)]
        flags += failures
        measures += map(_changed, bound.repairs)
        guard, prefilter = sql.any_of([guard, *(flag.sql for flag in failures)]), None
    else:
        prefilter = (
            planner.among_staged(bound.data, rules) if with_fingerprint else planner.prefilter(bound.data, rules)
        )
    return Scan(
        frame=bound.data.frame,
        flags=flags,
        guard=guard,
        measures=list(dict.fromkeys(measures)),
        max_samples=bound.plan.max_records,
        prefilter=prefilter,
    )


def drop_condition(bound: BoundSuite, drops: Drops) -> str:
    """TRUE for the rows that the row rules among `drops` drop."""
    return planner.any_violation(groups.as_dropping(bound, bound.row_rules, drops))


def _fallible(bound: BoundSuite) -> list[BoundRepair]:
    return [repair for repair in bound.repairs if repair.failed]


def _changed(repair: BoundRepair) -> Measure:
    return Measure(f"count_if({repair.changed})")


def _in_scope(rule: BoundRule) -> Measure:
    return Measure(f"count_if({rule.scope})")
