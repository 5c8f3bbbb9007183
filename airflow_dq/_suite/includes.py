"""Resolves `include`: gives one document with every rule, which still knows the file and line of each."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, ValidationError, model_validator

from airflow_dq._core.errors import InvalidRule, SuiteError
from airflow_dq._suite import defaults, document, problems
from airflow_dq._suite.arguments import Arguments
from airflow_dq._suite.defaults import Defaults
from airflow_dq._suite.document import MAX_BYTES, MAX_NODES, Address, Document
from airflow_dq._suite.location import absolute
from airflow_dq.rules._base import Model, load_installed_kinds
from airflow_dq.rules._fields import Name, Names, Variables

MAX_INCLUDES = 500
MAX_DEPTH = 10
# What an included suite says of its own table stays behind.
_OF_ONE_TABLE = "name description source key max_records max_dropped on_empty on_incident dataset watch".split()  # noqa: SIM905
_BY_NAME = ("computed", "references", "variables")


class Include(Model):
    """A file of rules, or a suite, with values for its variables."""

    path: Name
    variables: Variables = {}

    @model_validator(mode="before")
    @classmethod
    def _accept_a_path(cls, data: Any) -> Any:
        return {"path": os.fspath(data)} if isinstance(data, str | os.PathLike) else data


Includes = Annotated[
    list[Include],
    BeforeValidator(
        lambda given: [given] if isinstance(given, str | os.PathLike) else given,
        json_schema_input_type=list[Include | str] | str,
    ),
]


class _Shared(Model):
    """The keys that are merged. Their entries are validated later, with the suite."""

    include: Includes = []
    variables: Variables = {}
    defaults: dict[str, Any] = {}
    rules: list[Any] = []
    computed: dict[str, Any] = {}
    references: dict[str, Any] = {}
    private: Names = []


class _Entry(NamedTuple):
    value: Any
    file: Document
    address: Address


@dataclass
class _Contents:
    rules: list[_Entry] = field(default_factory=list)
    named: dict[tuple[str, str], list[_Entry]] = field(default_factory=dict)  # by key and name; several if they clash
    private: list[str] = field(default_factory=list)

    def add(self, other: "_Contents") -> None:
        """What two files include alike comes once."""
        known = {repr(entry.value) for entry in self.rules}
        self.rules += [entry for entry in other.rules if repr(entry.value) not in known]
        for name, entries in other.named.items():
            earlier = self.named.setdefault(name, [])
            earlier += [entry for entry in entries if all(entry.value != one.value for one in earlier)]
        self.private += other.private

    def override(self, own: "_Contents") -> None:
        """A file's own rule takes the place of the included ones with its name."""
        waiting = {name: entry for entry in own.rules[::-1] if (name := problems.name_of(entry.value))}
        replaced, rules = set(waiting), []
        for entry in self.rules:
            name = problems.name_of(entry.value)
            if name not in replaced or name in waiting:
                rules.append(waiting.pop(str(name), entry))
        placed = set(map(id, rules))
        self.rules = rules + [entry for entry in own.rules if id(entry) not in placed]
        self.named |= own.named
        self.private += own.private


def resolved(file: Document, folder: Path) -> Document:
    """`folder` is what the suite's own includes are relative to."""
    if not (isinstance(file.data, Mapping) and file.data.get("include")):
        return file
    load_installed_kinds()  # the names of their rules follow from them
    own = {key: value for key, value in file.data.items() if key in _Shared.model_fields and key != "defaults"}
    reader = _Reader(file)
    shared = _validated(_Shared, own, file)
    contents = reader.included(file, shared, folder, [file.path.resolve()] if file.path else [], {}, shared.variables)
    contents.override(_entries(file, shared, ("rules",)))

    data = {**file.data, "include": [], "private": list(dict.fromkeys(contents.private))}
    data |= {"rules": [entry.value for entry in contents.rules], **{key: {} for key in _BY_NAME}}
    places: dict[Address, _Entry] = {("rules", n): entry for n, entry in enumerate(contents.rules)}
    for (key, name), (entry, *others) in contents.named.items():
        if others:
            cause = f"{key}: '{name}' is something else in {entry.file.path}. State it in the suite, or rename one."
            raise SuiteError(others[0].file.problem(others[0].address, cause))
        data[key][name], places[key, name] = entry.value, entry
    borrowed = {address: (entry.file, entry.address) for address, entry in places.items()}
    return replace(file, data=data, borrowed=borrowed, included=reader.paths)


class _Reader:
    """Reads the files of one suite, which share its limits."""

    def __init__(self, suite: Document) -> None:
        self.paths: list[Path] = []
        self._nodes, self._bytes = suite.nodes, suite.size

    def included(
        self,
        file: Document,
        shared: _Shared,
        folder: Path,
        chain: list[Path],
        passed: Mapping[str, Any],
        inherited: Mapping[str, Any],
    ) -> _Contents:
        """`chain` leads to this file, which was `passed` variables, and has `inherited` defaults for others."""
        contents, arguments = _Contents(), Arguments(passed, {}, self._spend)
        for position, include in enumerate(shared.include):
            path = Path(os.path.normpath(folder / os.path.expanduser(include.path)))
            try:
                inner = self._read(path, chain)
                handed_on = {**passed, **arguments.filled("variables", include.variables)}
            except InvalidRule as cause:
                raise SuiteError(file.problem(("include", position), f"include: {cause}.")) from None
            contents.add(self._contents(inner, path.parent, [*chain, path.resolve()], handed_on, inherited))
        return contents

    def _read(self, path: Path, chain: list[Path]) -> Document:
        if not os.path.isfile(path):
            raise InvalidRule(f"there is no file {path}. Write its path from the folder of the file that includes it")
        if path.resolve() in chain:
            names = [step.name for step in chain[chain.index(path.resolve()) :]]
            raise InvalidRule(f"the files form a cycle: {' includes '.join([*names, path.name])}")
        if len(chain) > MAX_DEPTH:
            raise InvalidRule(f"includes are nested more than {MAX_DEPTH} deep, which is the limit")
        if len(self.paths) == MAX_INCLUDES:
            raise InvalidRule(f"the suite has over {MAX_INCLUDES} includes, which is the limit")
        file = document.read(path)
        self.paths.append(path.resolve())
        self._count(file.nodes, file.size)
        return file

    def _spend(self, value: Any) -> None:
        values = value if isinstance(value, list) else [value]
        self._count(len(values), sum(len(str(one)) for one in values))

    def _count(self, nodes: int, size: int) -> None:
        self._nodes, self._bytes = self._nodes + nodes, self._bytes + size
        if self._nodes > MAX_NODES or self._bytes > MAX_BYTES:
            limit = f"{MAX_NODES:,} values" if self._nodes > MAX_NODES else f"{MAX_BYTES:,} bytes"
            raise InvalidRule(f"with what it includes, the suite has over {limit}, which is the limit")

    def _contents(
        self, file: Document, folder: Path, chain: list[Path], passed: Mapping[str, Any], inherited: Mapping[str, Any]
    ) -> _Contents:
        data = {"rules": file.data} if isinstance(file.data, list) else file.data
        if not isinstance(data, dict):
            raise SuiteError(file.problem((), "expected a list of rules, or a suite."))
        shared = _validated(_Shared, {key: value for key, value in data.items() if key not in _OF_ONE_TABLE}, file)
        inherited = {**shared.variables, **inherited}
        contents = self.included(file, shared, folder, chain, passed, inherited)
        arguments = Arguments(passed, inherited, self._spend)

        def filled(key: str, entry: _Entry) -> _Entry:
            try:
                if key == "rules" and isinstance(entry.value, dict):
                    return entry._replace(value={name: arguments.filled(name, v) for name, v in entry.value.items()})
                value = arguments.filled(key, entry.value)
            except InvalidRule as cause:
                raise SuiteError(file.problem(entry.address, f"{cause}.")) from None
            return entry._replace(value=_from_folder(value, folder) if key == "references" else value)

        own = _entries(file, shared, () if isinstance(file.data, list) else ("rules",))
        own.rules = [filled("rules", entry) for entry in own.rules]
        own.named = {
            (key, name): [filled(key, entry)]
            for (key, name), (entry,) in own.named.items()
            if not (key == "variables" and name in passed)
        }
        contents.override(own)
        stated = filled("rules", _Entry(shared.defaults, file, ("defaults",))).value
        _validated(Defaults, stated, file, "defaults")
        contents.rules = [entry._replace(value=_with_defaults(entry.value, stated)) for entry in contents.rules]
        return contents


def _entries(file: Document, shared: _Shared, of_rules: Address) -> _Contents:
    rules = [_Entry(rule, file, (*of_rules, position)) for position, rule in enumerate(shared.rules)]
    named = {
        (key, name): [_Entry(value, file, (key, name))]
        for key in _BY_NAME
        for name, value in getattr(shared, key).items()
    }
    return _Contents(rules, named, list(shared.private))


def _validated(model: Any, data: Mapping[str, Any], file: Document, *under: str) -> Any:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        found = [one._replace(address=(*under, *one.address)) for one in problems.in_fields(error, data, model)]
        raise SuiteError(*(file.problem(one.address, problems.describe(one, data)) for one in found)) from None


def _with_defaults(rule: Any, stated: Mapping[str, Any]) -> Any:
    if not isinstance(rule, dict):
        return rule
    own = {key for key, value in rule.items() if value is not None}
    own |= {"coverage"} if "max_violations" in own else set()
    kind = str(rule.get("kind"))
    return rule | {key: value for key, value in stated.items() if key not in own and defaults.applies(key, kind)}


def _from_folder(location: Any, folder: Path) -> Any:
    """A reference's path is relative to the file that states it. One that starts with a variable may be a URI."""
    if isinstance(location, dict) and "path" in location:
        return {**location, "path": _from_folder(location["path"], folder)}
    return absolute(location, folder) if isinstance(location, str) and not location.startswith("{{") else location
