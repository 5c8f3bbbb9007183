"""A CSV file that comes without its header gets a row's values as its columns' names. Those must not be shown.

`headings` are the names that a text file gave itself. Other sources have none.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from difflib import get_close_matches

from airflow_dq._core.plan import Plan
from airflow_dq._core.shapes import WholeTable

# An address, a number or a date, or a code with many digits. Years head the columns of many tables.
_VALUE = re.compile(r"\S@\S|://|\d{5}|^(?!(19|20)\d\d$)[\W\d]*\d[\W\d]*$|^\d{4}-\d\d-\d\d")
_WHY_NOT_LISTED = "See whether the file's first line is its header, and which columns that has."


def stated_by(plan: Plan) -> set[str]:
    """In lower case, the source's columns that the suite names outside SQL."""
    names = [*plan.key, *plan.private, *(plan.watch.columns if plan.watch else [])]
    for rule in plan.rules:
        names += [*rule.shape.column_names(), *rule.per]
        if isinstance(rule.shape, WholeTable) and rule.shape.check == "schema":
            names += rule.shape.arguments["columns"]
    return {name.lower().replace("`", "") for name in names} - {name.lower() for name in plan.computed}


def are_confirmed(headings: Collection[str], stated: Iterable[str]) -> bool:
    """Whether they are surely names, because someone else knows one of them too."""
    known = {part for name in map(str.lower, stated) for part in (name, name.split(".")[0])}
    return not headings or any(heading.lower() in known for heading in headings)


def doubtful(headings: Collection[str], columns: Iterable[str], plan: Plan) -> list[str]:
    """The headings, if the suite names none of them, and misses a column or they look like a row."""
    stated = stated_by(plan)
    if are_confirmed(headings, stated):
        return []
    columns = list(columns)
    misses_one = any(not are_confirmed(columns, [name]) for name in stated)
    return list(headings) if misses_one or any(map(_VALUE.search, headings)) else []


def by_position(name: str, headings: list[str]) -> str:
    """What to call a column, or a field of one, whose heading may be a value."""
    for number, heading in enumerate(headings, start=1):
        if name == heading or name.startswith(f"{heading}."):
            return f"column {number}{name[len(heading) :]}"
    return name


def is_position(name: str) -> bool:
    return bool(re.match(r"column \d", name))


def misspelt(wrong: str, known: Iterable[str]) -> str | None:
    """The one that is so like the user's own word that showing it shows nothing new."""
    spellings = {name.lower(): name for name in known}
    swapped = [name for name in spellings if sorted(name) == sorted(wrong.lower())]
    return next((spellings[name] for name in get_close_matches(wrong.lower(), spellings, 1, 0.8) + swapped), None)


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """For an error about a missing column, in place of a list of the known ones."""
    nearest = misspelt(wrong, known)
    return f"Did you mean '{nearest}'?" if nearest else _WHY_NOT_LISTED
