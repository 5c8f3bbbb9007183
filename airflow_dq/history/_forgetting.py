"""Removes what the history stored of a column before it became private."""

import json
import re
from collections.abc import Collection
from dataclasses import asdict
from typing import Any

import sqlalchemy as sa

from airflow_dq._core import privacy
from airflow_dq._core.plan import Plan, is_among, is_private
from airflow_dq._core.profile import BatchProfile
from airflow_dq._core.report import Change
from airflow_dq.history import _slices
from airflow_dq.history._entries import Point
from airflow_dq.history._events import FAILED
from airflow_dq.history._schema import CHECKS, EVENTS
from airflow_dq.history._store import HistoryStore, private_marker

_KINDS_WITH_FIGURES = ("aggregate", "reconciles", "freshness", "no_gaps")
_LISTED_NAMES = re.compile(r" ?(Known columns:|Did you mean one of the following\?|No such struct field) .*")
_PARTS = [
    CHECKS.c[name]
    for name in ("counts", "backfilled", "document", "changes", "group_rows", "profile", "error", "private")
]


def private_values(store: HistoryStore, plan: Plan) -> None:
    """In all datasets of the suite. An entry notes which columns it lacks, so it is rewritten only once."""
    own = CHECKS.c.suite == plan.suite
    with store.transaction() as connection:
        markers = connection.execute(sa.select(CHECKS.c.private).where(own).distinct()).scalars().all()
        stale = [one for one in markers if not all(is_among(name, json.loads(one or "[]")) for name in plan.private)]
        chosen = [CHECKS.c.private.is_(None) if one is None else CHECKS.c.private == one for one in stale]
        entries = connection.execute(sa.select(CHECKS.c.id).where(own, sa.or_(sa.false(), *chosen))).scalars().all()
    has_changed = _slices.forget_marks(store, plan) | bool(entries and _forget_in_causes(store, plan))
    for start in range(0, len(entries), 100):  # other tasks may write in between
        with store.erasing() as connection:
            for number in entries[start : start + 100]:
                query = sa.select(*_PARTS).where(CHECKS.c.id == number).with_for_update()
                if stored := connection.execute(query).first():
                    parts = _cleaned(stored, plan)
                    has_changed |= any(part != getattr(stored, name) for name, part in parts.items())
                    parts["private"] = private_marker([*json.loads(stored.private or "[]"), *plan.private])
                    parts["report_path"] = None  # through it the pages would show the old records and segments
                    connection.execute(sa.update(CHECKS).where(CHECKS.c.id == number).values(parts))
    if has_changed:
        store.compact()


def _forget_in_causes(store: HistoryStore, plan: Plan) -> bool:
    """Of failed publishes. Return whether any had to change."""
    failures = sa.select(EVENTS.c.id, EVENTS.c.cause).where(EVENTS.c.suite == plan.suite, EVENTS.c.kind == FAILED)
    with store.erasing() as connection:
        causes = [(number, cause, _error(cause, plan.private)) for number, cause in connection.execute(failures)]
        changed = {number: cleaned for number, cause, cleaned in causes if cleaned != cause}
        for number, cleaned in changed.items():
            connection.execute(sa.update(EVENTS).where(EVENTS.c.id == number).values(cause=cleaned))
    return bool(changed)


def _error(message: str, private: Collection[str]) -> str:
    return privacy.in_message(_LISTED_NAMES.sub("", message), private)


def _cleaned(stored: Any, plan: Plan) -> dict[str, Any]:
    private = plan.private
    counts, document = _without_figures(stored.counts, stored.document, plan)
    told = [Change(**change) for change in stored.changes or []]
    changes = [_change(change, private) for change in told]
    if document.get("watch") and changes != told:
        labels = ", ".join(change.label for change in changes)
        was_cause = document.get("escalation") == document["watch"]["message"]
        document["watch"] = {**document["watch"], "message": f"Changed: {labels}"}
        document["changes"] = [{"column": change.column, "measure": change.measure} for change in changes]
        document["escalation"] = document["watch"]["message"] if was_cause else document.get("escalation")
    error = stored.error and _error(stored.error, private)
    group_rows = {
        grouping: {**found, "keys": {} if _has_private_keys(found["keys"], private) else found["keys"]}
        for grouping, found in (stored.group_rows or {}).items()
    }
    return {
        "counts": counts,
        "backfilled": stored.backfilled and _without_observed(stored.backfilled, plan),
        "document": {**document, "escalation": error} if error else document,
        "error": error,
        "changes": stored.changes if changes == told else [asdict(change) for change in changes],
        "group_rows": group_rows or None,
        "profile": stored.profile and BatchProfile.from_dict(stored.profile).without_values_of(private).to_dict(),
    }


def _without_figures(
    counts: dict[str, list[Any]], document: dict[str, Any], plan: Plan
) -> tuple[dict[str, list[Any]], dict[str, Any]]:
    """An entry does not say which columns a rule read. So a figure stays only if today's suite vouches for its rule."""
    counts, rules, known = dict(counts), [], _harmless(plan)
    for rule in document["rules"]:
        point = Point(*counts[rule["name"]]) if rule["name"] in counts else None
        if point and rule["kind"] in _KINDS_WITH_FIGURES and point.definition not in known:
            problem = "" if rule["passed"] else rule["message"].partition(": ")[0]
            rule = {**rule, "message": f"{problem}: what was found is private" if problem else "The rule passes"}
            if rule["kind"] != "no_gaps":  # which observes a count
                incident = privacy.incident_message(rule["incident"]) if rule.get("incident_message") else None
                rule |= {"observed": None, "baseline": None, "incident_message": incident}
                magnitude = point.magnitude or privacy.magnitude(point.observed)
                counts[rule["name"]] = point._replace(observed=None, baseline=None, magnitude=magnitude).stored
        elif rule["kind"] == "schema":  # it may quote a type
            rule = {**rule, "message": privacy.in_message(rule["message"], plan.private)}
        rules.append(rule)
    return counts, {**document, "rules": rules}


def _without_observed(backfilled: dict[str, list[Any]], plan: Plan) -> dict[str, list[Any]]:
    points, known = {name: Point(*stored) for name, stored in backfilled.items()}, _harmless(plan)
    return {name: one.stored for name, one in points.items() if one.observed is None or one.definition in known}


def _harmless(plan: Plan) -> set[str | None]:
    """The definitions of the rules whose figures show no private value."""
    rules = [rule for rule in plan.rules if not privacy.has_private_figure(rule, plan.private)]
    return {digest for rule in rules for digest in (rule.definition, rule.legacy_definition)}


def _change(change: Change, private: Collection[str]) -> Change:
    if not (is_private(change.column, private) or (change.segment and is_private(change.segment["column"], private))):
        return change
    hidden = Change(privacy.field_name(change.column, private), change.measure)
    return Change(hidden.column, hidden.measure, message=f"{hidden.label} changed")


def _has_private_keys(keys: dict[str, dict[str, Any]], private: Collection[str]) -> bool:
    return any(is_private(column, private) for column in next(iter(keys.values()), {}))
