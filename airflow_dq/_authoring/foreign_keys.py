"""Proposes foreign keys between tables. Small numbers are found in any key, so a name must point there too."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from airflow_dq._authoring.draft import Keys
from airflow_dq._authoring.keys import Key
from airflow_dq._authoring.profiling import Column, Profile
from airflow_dq._authoring.proposals import Choice, Proposal

_SAYS_NOTHING = ("id", "key", "pk", "code", "no", "number", "uuid", "name", "date", "day")
_TABLE_PREFIXES = ("dim", "fact", "fct", "stg", "raw", "tbl")


@dataclass(frozen=True)
class KeyedTable:
    name: str
    profile: Profile
    key: Key | None

    @property
    def noun(self) -> str:
        """What one row is: `dim_categories` gives `category`."""
        words = [word for word in re.findall(r"[a-z0-9]+", self.name.lower()) if word not in _TABLE_PREFIXES]
        return _singular("".join(words))

    def stem(self, column: Column) -> str:
        """Its name without a prefix that all the table's columns share: `l_orderkey` gives `orderkey`."""
        firsts = {other.words[0] for other in self.profile.columns}
        has_prefix = len(firsts) == 1 and len(column.words) > 1 and len(column.words[0]) <= 3
        return "".join(column.words[has_prefix:])


def choices(child: KeyedTable, tables: list[KeyedTable]) -> Iterator[Choice]:
    parents = [table for table in tables if table is not child and table.key]
    for column in child.profile.columns:
        ranked = sorted(((_evidence(child, column, one), one) for one in parents), key=lambda found: -found[0])
        if choice := [_proposal([column], parent) for evidence, parent in ranked[:3] if evidence]:
            yield choice
    own = {child.stem(column): column for column in child.profile.columns}
    for parent in parents:
        assert parent.key
        stems = list(map(parent.stem, parent.key.columns))
        if len(stems) > 1 and set(stems) <= own.keys() and not set(stems) <= set(_SAYS_NOTHING):
            columns = [own[stem] for stem in stems]
            is_own_key = child.key and {column.value.name for column in columns} == set(child.key.names)
            if not is_own_key and all(map(_comparable, columns, parent.key.columns)):
                yield [_proposal(columns, parent)]


def _evidence(child: KeyedTable, column: Column, parent: KeyedTable) -> int:
    """3 if its name has the parent's, 2 if it has the key's, 1 if only its codes suggest it, and else 0."""
    assert parent.key
    key, *more = parent.key.columns
    if more or not column.count or not _comparable(column, key):
        return 0
    ours, theirs, noun = child.stem(column), parent.stem(key), parent.noun
    endings = {"".join(column.words[start:]) for start in range(len(column.words))}
    if noun != child.noun and endings & {noun, noun + theirs, noun + key.words[-1], noun + "key", noun + "id"}:
        return 3
    if child.key and child.key.names == [column.value.name]:  # either table could be the parent
        return 0
    if theirs not in _SAYS_NOTHING and (ours == theirs or theirs in endings):
        return 2
    shared = set(column.sample) & set(key.sample)
    return int(column.holds == "text" and column.distinct >= 3 and any(len(code) >= 3 for code in shared))


def _comparable(ours: Column, theirs: Column) -> bool:
    return ours.holds == theirs.holds != "other"


def _proposal(columns: list[Column], parent: KeyedTable) -> Proposal:
    assert parent.key
    rule: Keys = {"kind": "exists_in", "columns": [column.value.name for column in columns], "reference": parent.name}
    rule["filter"] = " AND ".join(column.filter for column in columns if column.filter) or None
    return Proposal(rule | {"reference_columns": parent.key.names}, f"Refers to the key of {parent.name}")


def _singular(noun: str) -> str:
    for ending, singular in (("ies", "y"), ("sses", "ss"), ("xes", "x"), ("ches", "ch"), ("ss", "ss"), ("s", "")):
        if noun.endswith(ending):
            return noun.removesuffix(ending) + singular
    return noun
