"""Binds a plan to the data's real columns and types, or lists everything that does not fit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from pyspark.sql import types

from airflow_dq._core import headings, sql
from airflow_dq._core.errors import InvalidRule, SuiteError
from airflow_dq._core.plan import Plan, RulePlan, is_private
from airflow_dq._core.shapes import Compared, Condition, Holds, Lookup, Not, Pattern, Uniqueness, Values, WholeTable
from airflow_dq._engine import tables
from airflow_dq._engine.backends import backend_of, failures, java_patterns
from airflow_dq._engine.backends.dialects import Dialect
from airflow_dq._engine.bind import key_types, repeated_headings, value_tests
from airflow_dq._engine.bind.bound import (
    BoundCondition,
    BoundKeyRule,
    BoundRepair,
    BoundRowRule,
    BoundRule,
    BoundSuite,
    BoundTableRule,
)
from airflow_dq._engine.bind.columns import NESTED, Value
from airflow_dq._engine.bind.dataset import Dataset, Fragment, Rewrite
from airflow_dq._engine.bind.repairs import Repair
from airflow_dq._engine.bind.table import Table
from airflow_dq._engine.tables.base import CheckContext

_LONG_SQL = 10_000
_OF_AGGREGATES = ("MISSING_GROUP_BY", "NESTED_AGGREGATE", "cannot be nested", 'No field named "#')  # or Sail's words
_NEEDS_SUBQUERY = "an aggregate needs a subquery, such as (SELECT avg(price) FROM {{ self }})."
_NO_AGGREGATE_IN_REPAIR = "it has an aggregate, but a repair sees one row at a time. Do that in the source's query."


@dataclass(frozen=True)
class _Use:
    """One of the user's fragments, which Spark is asked to validate."""

    owner: str
    fragment: Fragment
    is_condition: bool


def bind(plan: Plan, table: Table, references: Mapping[str, Table], dialect: Dialect | None = None) -> BoundSuite:
    spark = table.frame.sparkSession
    if backend_of(spark).setting(spark, "spark.sql.parser.escapedStringLiterals") == "true":
        raise SuiteError("Rules cannot be quoted under spark.sql.parser.escapedStringLiterals. Set it to false.")
    repeated_headings.refuse_in(plan, table.repeated)
    data = Dataset(table, dialect=dialect, private=plan.private, stated=headings.stated_by(plan))
    if plan.uses_lambdas or _has_tolerances(plan) or _names_nested_columns(plan, data):
        data.frame = data.backend.for_lambdas(data.frame)
        references = {
            name: replace(other, frame=data.backend.for_lambdas(other.frame)) for name, other in references.items()
        }
    return _Binder(plan, data, references).bind()


def _has_tolerances(plan: Plan) -> bool:
    """Comparing within one takes lambdas."""
    tests = (rule.shape.test for rule in plan.rules if isinstance(rule.shape, Values))
    return any(isinstance(test, Compared) and test.tolerance.amount for test in tests)


def _names_nested_columns(plan: Plan, data: Dataset) -> bool:
    """Comparing such values takes lambdas."""
    for name in {name for rule in plan.rules for name in (*rule.shape.column_names(), *rule.per)}:
        with suppress(InvalidRule):
            if isinstance(data.value(name).type, NESTED):
                return True
    return False


class _Binder:
    def __init__(self, plan: Plan, data: Dataset, references: Mapping[str, Table]) -> None:
        self.plan = plan
        self.data = data
        self.references = {name: Dataset(table, f"reference '{name}'") for name, table in references.items()}
        self.problems: list[str] = []
        self.uses: list[_Use] = []
        self.user_sql: list[tuple[str, str]] = []
        self.readings: dict[str, list[str]] = {}
        # The rules whose filter, or test, is long or holds a subquery or window, and so needs a column of its own.
        self.hoisted_filters: set[str] = set()
        self.hoisted_tests: set[str] = set()

    def bind(self) -> BoundSuite:
        frames = (data.table.frame for data in (self.data, *self.references.values()))
        self.problems += self.plan.names_taken_for_text(name for frame in frames for name in frame.columns)
        repairs = self._repair() if self.plan.repairs else []
        for name, text in self.plan.computed.items():
            self._compute(name, text)
        key = self._values(self.plan.key, "key")
        self.data.study(text for rule in self.plan.rules for text in rule.fragments)
        rules = list(filter(None, map(self._rule, self.plan.rules)))
        self._ask_spark(self.uses)
        self._compile_patterns(rules)
        if self.problems:
            raise SuiteError(*dict.fromkeys(self.problems))
        rules = self._hoist_tests(self._hoist_filters(rules))
        return BoundSuite(
            self.plan,
            self.data,
            key,
            row_rules=[rule for rule in rules if isinstance(rule, BoundRowRule) and not isinstance(rule, BoundKeyRule)],
            key_rules=[rule for rule in rules if isinstance(rule, BoundKeyRule)],
            table_rules=[rule for rule in rules if isinstance(rule, BoundTableRule)],
            user_sql=self.user_sql,
            readings=self.readings,
            references={name: data.table for name, data in self.references.items()},
            repairs=self._with_originals(repairs),
        )

    @contextmanager
    def _collecting_problems_of(self, owner: str) -> Iterator[None]:
        try:
            yield
        except InvalidRule as cause:
            self.problems.append(f"{owner}: {cause}" + ("" if str(cause).endswith((".", "?")) else "."))

    def _repair(self) -> list[BoundRepair]:
        rewrites: dict[str, Rewrite] = {}
        found = []
        for plan in self.plan.repairs:
            with self._collecting_problems_of(plan.label):
                repair = Repair(plan, self.data)
                if repair.column.name in rewrites:
                    raise InvalidRule("another repair has the same column. Join them in one")
                fragment = repair.fragment()
                try:
                    (kind,) = self._analyse([_Use(plan.label, fragment, is_condition=False)])
                except failures.SPARK_ERRORS as error:
                    raise InvalidRule(_explain(error, _NO_AGGREGATE_IN_REPAIR)) from None
                rewrite, bound = repair.rewrite(fragment, kind)
                rewrites[rewrite.name] = rewrite
                found.append(bound)
                self.user_sql.append((plan.label, f"array({bound.changed}, {bound.failed or 'FALSE'})"))
        if self.problems:  # the rules would show false ones
            raise SuiteError(*self.problems)
        self.data.rewrite(list(rewrites.values()))
        return found

    def _with_originals(self, repairs: list[BoundRepair]) -> list[BoundRepair]:
        """Once no more columns are renamed."""
        originals = {
            value.name: replace(value, is_private=is_private(value.name, self.plan.private))
            for value in (self.data.originals if repairs else [])
        }
        return [replace(repair, values=[originals[value.name] for value in repair.values]) for repair in repairs]

    def _compute(self, name: str, text: str) -> None:
        owner = f"computed column '{name}'"
        # A stand-in lets the rules on a broken column show their own problems, and no false ones.
        fragment = Fragment("NULL", [], None, False)
        kind: types.DataType = types.NullType()
        with self._collecting_problems_of(owner):
            wanted = self.data.fragment(text, "value")
            try:
                fragment, (kind,) = wanted, self._analyse([_Use(owner, wanted, is_condition=False)])
            except failures.SPARK_ERRORS as error:
                self.problems.append(f"{owner}: {_explain(error)}")
        self.data.compute(name, fragment, kind)
        self._note_readings(owner, fragment.readings)
        self.user_sql.append((owner, sql.name(name)))

    def _note_readings(self, owner: str, readings: list[str]) -> None:
        if readings:
            self.readings[owner] = readings

    def _values(self, columns: list[str], owner: str, data: Dataset | None = None) -> list[Value]:
        values = []
        for column in columns:
            with self._collecting_problems_of(owner):
                values.append((data or self.data).value(column))
        return values

    def _fragment(self, text: str, plan: RulePlan, part: str) -> Fragment:
        fragment = self.data.fragment(text, {"filter": "filter", "order_by": "order"}.get(part, "condition"))
        self._note_readings(f"rule '{plan.name}', {part}", fragment.readings)
        self.uses.append(_Use(f"{plan.label}: {part}", fragment, is_condition=part != "order_by"))
        return fragment

    def _rule(self, plan: RulePlan) -> BoundRule | None:
        """None if the rule has a problem, which is then on the list."""
        per = self._values(plan.per, f"{plan.label}: per")
        rule, shape = BoundRule(plan, self._scope(plan), per), plan.shape
        with self._collecting_problems_of(plan.label):
            if isinstance(shape, Condition):
                return self._condition(rule, shape)
            if isinstance(shape, Values):
                return self._value_test(rule, shape)
            if isinstance(shape, Uniqueness):
                return self._uniqueness(rule, shape)
            if isinstance(shape, Lookup):
                return self._lookup(rule, shape)
            assert isinstance(shape, WholeTable)
            check = tables.check_for(shape, CheckContext(plan, self.data, self.references, self.plan.now))
            return BoundTableRule(plan, rule.scope, per, check)
        return None

    def _scope(self, plan: RulePlan) -> str | None:
        with self._collecting_problems_of(plan.label):
            if plan.filter:
                fragment = self._fragment(plan.filter, plan, "filter")
                self.user_sql.append((f"{plan.label}: filter", fragment.sql))
                if fragment.needs_own_column or self._is_long(fragment):
                    self.hoisted_filters.add(plan.name)
                return fragment.sql
        return None

    def _is_long(self, fragment: Fragment) -> bool:
        """Conversions make a text file's SQL long, and a scan would have it parsed several times."""
        return self.data.table.from_text and len(fragment.sql) > _LONG_SQL

    def _value_test(self, rule: BoundRule, shape: Values) -> BoundRowRule | None:
        label, dialect = rule.plan.label, self.data.dialect
        values = self._values(shape.columns, label)
        if len(values) < len(shape.columns):
            return None
        bound = BoundRowRule(
            rule.plan, rule.scope, rule.per, dialect, values, value_tests.violation(shape, values, dialect)
        )
        if isinstance(shape.test, Holds):
            self.uses.append(_Use(label, Fragment(bound.test, [], None, False), is_condition=True))
        test = shape.test.test if isinstance(shape.test, Not) else shape.test
        if isinstance(test, Holds) or (isinstance(test, Pattern) and java_patterns.may_overflow(test.regex)):
            self.user_sql.append((label, bound.violation))
        return bound

    def _condition(self, rule: BoundRule, shape: Condition) -> BoundRowRule:
        fragment = self._fragment(shape.sql, rule.plan, "sql")
        holds = sql.is_true(fragment.sql) if shape.nulls_fail else fragment.sql
        test = sql.any_of(filter(None, [fragment.unconvertible, f"NOT {holds}"]))
        dialect, unconvertible = self.data.dialect, fragment.unconvertible
        bound = BoundCondition(rule.plan, rule.scope, rule.per, dialect, fragment.values, test, unconvertible)
        self.user_sql.append((f"{rule.plan.label}: sql", bound.violation))
        if fragment.needs_own_column or self._is_long(fragment):
            self.hoisted_tests.add(rule.name)
        return bound

    def _uniqueness(self, rule: BoundRule, shape: Uniqueness) -> BoundKeyRule:
        values, order_by = self._values(shape.columns, rule.plan.label), []
        for term in shape.order_by:
            fragment = self._fragment(term.sql, rule.plan, "order_by")
            if fragment.needs_own_column:
                raise InvalidRule("order_by cannot hold a subquery or window. Move that to computed")
            order_by.append(replace(term, sql=fragment.sql))
            self.user_sql.append((f"{rule.plan.label}: order_by", fragment.sql))
        key, test = key_types.own_key(values, shape, rule.per), key_types.incomplete(values, shape)
        return BoundKeyRule(rule.plan, rule.scope, rule.per, self.data.dialect, values, test, key, order_by)

    def _lookup(self, rule: BoundRule, shape: Lookup) -> BoundKeyRule | None:
        reference = self.references[shape.reference]
        if not shape.wanted and reference.table.staying is not None:  # a row that is replaced blocks no key
            reference = Dataset(replace(reference.table, frame=reference.table.staying), reference.owner)
        ours = self._values(shape.columns, rule.plan.label)
        theirs = self._values(shape.reference_columns, rule.plan.label, reference)
        if min(len(ours), len(theirs)) < len(shape.columns):
            return None
        if not shape.wanted:  # a violating row holds one of the reference's values
            hidden = [is_private(value.name, self.plan.private) for value in theirs]
            ours = [replace(value, is_private=value.is_private or hides) for value, hides in zip(ours, hidden)]
        key, test = key_types.shared_key(ours, theirs, reference.frame, shape), key_types.incomplete(ours, shape)
        return BoundKeyRule(rule.plan, rule.scope, rule.per, self.data.dialect, ours, test, key, order_by=[])

    def _ask_spark(self, uses: list[_Use]) -> None:
        for use, error in failures.culprits(uses, self._analyse):
            self.problems.append(f"{use.owner}: {_explain(error)}")

    def _analyse(self, uses: list[_Use]) -> list[types.DataType]:
        """Return the type of each."""
        probes = [f"{use.fragment.sql} AS __dq_probe{n}" for n, use in enumerate(uses)]
        sketch = self.data.sketch([use.fragment for use in uses])
        fields = self.data.with_columns(probes, sketch).schema.fields[-len(uses) :]
        # Inside an aggregate, Spark refuses whatever is not deterministic, the session's UDFs too.
        plain = dict.fromkeys(use.fragment.sql for use in uses if not use.fragment.needs_own_column)
        counts = (f"count({text}) AS n{n}" for n, text in enumerate(plain))
        _ = sketch.selectExpr("count(*)", *counts).schema
        for use, found in zip(uses, fields):
            if use.is_condition and not isinstance(found.dataType, types.BooleanType):
                kind = found.dataType.simpleString()
                self.problems.append(f"{use.owner}: it gives {kind}, not TRUE or FALSE. Add a comparison.")
        return [found.dataType for found in fields]

    def _compile_patterns(self, rules: list[BoundRule]) -> None:
        """An engine compiles a pattern only when a row reaches it, so a broken one could pass no rows."""
        probes = []
        for rule in rules:
            shape = rule.plan.shape
            if isinstance(shape, Values) and (probe := value_tests.pattern_probe(shape.test, self.data.dialect)):
                probes.append((rule, probe))
        for (rule, _), error in failures.culprits(probes, self._run_probes):
            self.problems.append(f"{rule.plan.label}: the pattern is not valid: {failures.in_analysis(error)}.")

    def _run_probes(self, probes: list[tuple[BoundRule, str]]) -> None:
        selected = ", ".join(f"{probe} AS p{n}" for n, (_, probe) in enumerate(probes))
        self.data.frame.sparkSession.sql(f"SELECT {selected} FROM VALUES ('') probe(text)").collect()

    def _hoist_filters(self, rules: list[BoundRule]) -> list[BoundRule]:
        columns = self._hoist({rule.name: str(rule.scope) for rule in rules if rule.name in self.hoisted_filters})
        return [replace(rule, scope=columns[rule.name]) if rule.name in columns else rule for rule in rules]

    def _hoist_tests(self, rules: list[BoundRule]) -> list[BoundRule]:
        hoisted = [rule for rule in rules if isinstance(rule, BoundRowRule) and rule.name in self.hoisted_tests]
        columns = self._hoist({rule.name: rule.violation for rule in hoisted})
        changed = {rule.name: replace(rule, test=columns[rule.name]) for rule in hoisted}
        return [changed.get(rule.name, rule) for rule in rules]

    def _hoist(self, expressions: dict[str, str]) -> dict[str, str]:
        return dict(zip(expressions, self.data.hoist(list(expressions.values()))))


def _explain(error: Exception, of_aggregate: str = _NEEDS_SUBQUERY) -> str:
    message = failures.in_analysis(error)
    if "NONDETERMINISTIC" in message:
        return "it is not deterministic, so rows could be judged differently each time."
    if any(words in message for words in _OF_AGGREGATES):
        return of_aggregate
    if "UNRESOLVED_ROUTINE" in message or "unknown function" in message:
        return f"{message.split(' on search path')[0]}. Use a function of Spark SQL."
    return f"{message}."
