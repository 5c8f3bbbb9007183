"""The digest of what a rule counts. Histories hold it, so it must stay the same from release to release."""

import hashlib
import json
from collections.abc import Mapping

from airflow_dq._core import fragments
from airflow_dq._core.plan import RulePlan
from airflow_dq.rules._base import RowRule, Rule

_NO_PART_OF_THE_COUNT = {
    *("name", "action", "coverage", "halt_above", "on_incident"),
    *("description", "owner", "examples", "dimension"),
}


def computed_columns_of(rule: RulePlan, computed: Mapping[str, str]) -> dict[str, str]:
    """The computed columns that the rule uses, directly or through others, in the suite's order."""
    if not computed:
        return {}
    names, used = rule.mentioned_names, {}
    for name, fragment in reversed(list(computed.items())):
        if name.lower() in names:
            used[name] = fragment
            names |= fragments.names(fragment)
    return dict(reversed(used.items()))


def repairs_of(rule: RulePlan, computed: Mapping[str, str], repairs: Mapping[str, str]) -> dict[str, str]:
    """The repairs of the columns that the rule reads, directly or through computed ones."""
    if not repairs:
        return {}
    names = rule.mentioned_names.union(*map(fragments.names, computed_columns_of(rule, computed).values()))
    return {name: fragment for name, fragment in repairs.items() if name.lower().replace("`", "") in names}


def digest(rule: Rule, used: Mapping[str, str], repairs: Mapping[str, str] | None = None) -> str:
    lines = [f"{name} = {fragment}" for name, fragment in used.items()]
    repaired = sorted(f"repair {name.lower()} = {fragment}" for name, fragment in (repairs or {}).items())
    return _hash("\n".join([_keys(rule), *reversed(lines), *repaired]))


def repair_digest(fragment: str) -> str:
    return _hash(fragment.strip())


def legacy_digest(rule: Rule, computed: Mapping[str, str]) -> str:
    """The first release took a computed column for used if its name was any part of the rule: `id` of `paid`."""
    text = _keys(rule)
    for name, fragment in reversed(list(computed.items())):
        if name.lower() in text.lower():
            text += f"\n{name} = {fragment}"
    return _hash(text)


def _keys(rule: Rule) -> str:
    left_out = _NO_PART_OF_THE_COUNT | ({"max_violations"} if isinstance(rule, RowRule) else set())
    keys = rule.model_dump(mode="json", exclude_defaults=True, exclude=left_out)
    return json.dumps([rule.kind, keys], sort_keys=True, ensure_ascii=False)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
