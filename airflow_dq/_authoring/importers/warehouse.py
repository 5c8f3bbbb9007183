"""Where imported checks ran: its tables become the dataset under test or references, in rules and in their SQL."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import count

from sqlglot import exp
from sqlglot.optimizer.scope import traverse_scope

from airflow_dq._authoring import lint
from airflow_dq._authoring.importers import dialects
from airflow_dq._core import sql
from airflow_dq._core.errors import InvalidRule

SELF = "{{ self }}"
_DEFAULT_SCHEMAS = ("dbo", "default", "main", "public")
_Path = tuple[str, ...]  # a table's catalog, schema and name, as far as they are stated, in lower case
_Edit = tuple[Sequence[exp.Expr], str]  # the parts of a name, and what replaces them


class Warehouse:
    def __init__(
        self, adapter: str | None, table: Sequence[str], other_name: str | None = None, in_default_schema: bool = False
    ) -> None:
        """`table` is the one under test, which queries may also call by its `other_name`."""
        self.adapter, self.table, self._own = adapter, table, _path(table)
        self._other_name, self._in_default_schema = other_name and other_name.lower(), in_default_schema
        self.references: dict[str, str] = {}  # the table that each stands for

    def reference(self, table: Sequence[str], short: str | None = None, avoid: Collection[str] = ()) -> str:
        """Two tables never share a name. `target` would be the gate's own target."""
        written = ".".join(table)
        for name in _names_for(table, short):
            if name.lower() not in ("target", *avoid):
                name = next((known for known in self.references if known.lower() == name.lower()), name)
                if self.references.setdefault(name, written).lower() == written.lower():
                    return name
        raise AssertionError("the names never end")

    def condition(self, text: str) -> str:
        """An expression on the table's rows, in which orders.id is the column id."""
        text = dialects.to_spark(text, self.adapter)
        edits: list[_Edit] = []
        for column in dialects.parse(text).find_all(exp.Column):
            path = _path(part.name for part in column.parts[:-1])
            if self._own[-1] in path and not column.find_ancestor(exp.Select):
                length = path.index(self._own[-1]) + 1
                if length == 1 or self._is_own(path[:length]):
                    edits.append((column.parts[: length + 1], sql.name(column.parts[length].name)))
        return _runnable(_edited(text, edits))

    def query(self, text: str, default_adapter: str | None = None) -> str:
        text = dialects.to_spark(text, self.adapter or default_adapter)
        tree = dialects.parse(text)
        for identifier in tree.find_all(exp.Identifier):  # in lower case, as Spark compares them
            identifier.meta["written"] = identifier.name
            identifier.set("this", identifier.name.lower())
        tables, ctes = _real_tables(tree), {cte.alias for cte in tree.find_all(exp.CTE)}
        own = self._own_among({_path_of(table) for table in tables})
        edits: list[_Edit] = []
        for table in tables:
            written = [part.meta["written"] for part in table.parts]
            name = SELF if _path_of(table) in own else self.reference(written, avoid=ctes)
            edits += _renamed(table, name, tables)
        return _runnable(_edited(text, edits))

    def _is_own(self, path: _Path) -> bool:
        """Surely so: it states no more than we know, and leaves no doubt about the schema."""
        return self._own[-len(path) :] == path and (len(path) >= min(len(self._own), 2) or self._in_default_schema)

    def _own_among(self, paths: set[_Path]) -> set[_Path]:
        """A name that leaves the schema open is the table under test only if no other name in the query could be."""
        if sure := set(filter(self._is_own, paths)):
            return sure
        schemas = [(), self._own[-2:-1]] if self._own[1:] else [(), *((name,) for name in _DEFAULT_SCHEMAS)]
        likely = {path for path in paths if path[-1] in (self._own[-1], self._other_name) and path[:-1] in schemas}
        return likely if len(likely) == 1 else set()


def _names_for(table: Sequence[str], short: str | None) -> Iterator[str]:
    long = re.sub(r"\W", "_", "_".join(table))
    yield from filter(None, (short, long))
    yield from (f"{long}_{number}" for number in count(2))


def _path(parts: Iterable[str]) -> _Path:
    return tuple(part.lower() for part in parts)


def _path_of(table: exp.Table) -> _Path:
    return _path(part.name for part in table.parts)


def _real_tables(tree: exp.Expr) -> list[exp.Table]:
    """Without functions, and without the names that a WITH defines where they are used."""
    local = {
        id(table)
        for scope in traverse_scope(tree.unnest())
        for table in scope.tables
        if not table.db and table.name in scope.cte_sources
    }
    named = [table for table in tree.find_all(exp.Table, bfs=False) if isinstance(table.this, exp.Identifier)]
    labels = {table.alias_or_name for table in named if table.alias or not table.db}
    if nested := [table for table in named if table.db in labels - {table.alias}]:
        raise InvalidRule(f"it reads {nested[0].db}.{nested[0].name}, which may be a table or an array")
    return [table for table in named if id(table) not in local]


def _renamed(table: exp.Table, name: str, tables: list[exp.Table]) -> list[_Edit]:
    """Columns such as orders.id and shop.orders.id still find the table, by an alias."""
    written = name if name == SELF or not name[0].isdigit() else sql.name(name)
    select, path = table.parent_select, _path_of(table)
    if table.alias or select is None:
        return [(table.parts, written)]
    has_namesake = any(
        one is not table and one.parent_select is select and one.alias_or_name == table.name for one in tables
    )
    alias = sql.name("_".join(path) if has_namesake else table.name)
    edits: list[_Edit] = []
    if len(path) > 1:
        for column in select.find_all(exp.Column):
            for length in range(2, len(path) + 1):
                if _path(part.name for part in column.parts[:-1])[:length] == path[-length:]:
                    edits.append((column.parts[:length], alias))
    is_used = edits or any(column.parts[0].name == table.name for column in select.find_all(exp.Column))
    return [(table.parts, f"{written} {alias}" if is_used else written), *edits]


def _edited(text: str, edits: list[_Edit]) -> str:
    spans = {(parts[0].meta["start"] - 1, parts[-1].meta["end"]): new for parts, new in edits}
    for (start, end), new in sorted(spans.items(), reverse=True):
        text = text[:start] + new + text[end:]
    return text


def _runnable(text: str) -> str:
    if problem := lint.sql_problem(text):
        raise InvalidRule(problem.split(". ")[0])
    return text
