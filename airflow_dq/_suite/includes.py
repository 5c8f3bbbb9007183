"""Resolves `include`: gives one document with every rule, which still knows the file and line of each."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, ValidationError, model_validator

from airflow_dq._core.errors import InvalidRule, SuiteError, suggestion
from airflow_dq._suite import defaults, definitions, document, problems, usage
from airflow_dq._suite.arguments import Arguments
from airflow_dq._suite.defaults import Defaults
from airflow_dq._suite.document import MAX_BYTES, MAX_NODES, Address, Document
from airflow_dq._suite.location import absolute
from airflow_dq.rules._base import KINDS, Model, Rule, load_installed_kinds
from airflow_dq.rules._fields import Name, Names, Variables

MAX_INCLUDES = 500
MAX_DEPTH = 10
_SETTINGS = ("key", "max_records", "max_dropped", "on_empty", "on_incident", "watch")
# A file with a name is the suite of another table, and these say which. A file without one shares them too.
_OF_ONE_TABLE = ("source", "dataset")
_BY_NAME = ("repairs", "computed", "references", "variables")


class Include(Model):
    """A file of rules, or a suite, with values for its variables.

    :param path: The file, relative to the one that includes it.
    :param variables: Values that are written into its rules when the suite is loaded.
    """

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
    repairs: dict[str, Any] = {}
    computed: dict[str, Any] = {}
    references: dict[str, Any] = {}
    private: Names = []


class _Entry(NamedTuple):
    value: Any
    file: Document
    address: Address
    possible_names: Mapping[str, str] = {}  # as `Arguments` notes them


@dataclass
class _Contents:
    rules: list[_Entry] = field(default_factory=list)
    # By address, such as ("computed", "total") or ("watch",). Several if they clash.
    named: dict[tuple[str, ...], list[_Entry]] = field(default_factory=dict)
    private: list[str] = field(default_factory=list)
    variables: set[str] = field(default_factory=set)  # that the files use or declare

    def add(self, other: "_Contents") -> None:
        """What two files include alike comes once."""
        known = {repr(entry.value) for entry in self.rules}
        self.rules += [entry for entry in other.rules if repr(entry.value) not in known]
        for name, entries in other.named.items():
            earlier = self.named.setdefault(name, [])
            earlier += [entry for entry in entries if all(entry.value != one.value for one in earlier)]
        self.private += other.private
        self.variables |= other.variables

    def override(self, own: "_Contents") -> None:
        """A file's own rule takes the place of the included ones with its name."""
        waiting = {name: entry for entry in own.rules[::-1] if (name := problems.name_of(entry.value))}
        included = [_apart_from(waiting.get(str(problems.name_of(entry.value))), entry) for entry in self.rules]
        replaced, rules = set(waiting), []
        for entry in included:
            name = problems.name_of(entry.value)
            if name not in replaced or name in waiting:
                rules.append(waiting.pop(str(name), entry))
        placed = set(map(id, rules))
        self.rules = rules + [entry for entry in own.rules if id(entry) not in placed]
        self.named |= own.named
        self.private += own.private


def _apart_from(own: _Entry | None, included: _Entry) -> _Entry:
    """Two rules that count different things have one default name only by chance, so both run."""
    if own is None or problems.keys_of(own.value).get("name") or _counted(own.value) == _counted(included.value):
        return included
    assert included.file.path
    name = f"{problems.name_of(included.value)}_{included.file.path.stem}"
    return included._replace(value={**included.value, "name": name})


def _counted(rule: Any) -> str | None:
    """None for a rule that is not valid, which loading the suite reports."""
    with suppress(KeyError, ValidationError):
        return definitions.digest(rule if isinstance(rule, Rule) else KINDS[rule["kind"]].model_validate(rule), {})
    return None


def resolved(file: Document, folder: Path) -> Document:
    """`folder` is what the suite's own includes are relative to."""
    if not (isinstance(file.data, Mapping) and file.data.get("include")):
        return file
    load_installed_kinds()  # the names of their rules follow from them
    own = {key: value for key, value in file.data.items() if key in _Shared.model_fields and key != "defaults"}
    reader = _Reader(file)
    shared = _validated(_Shared, own, file)
    contents = reader.included(file, shared, folder, [file.path.resolve()] if file.path else [], {}, shared.variables)
    contents.override(_entries(file, shared, ("rules",), (*_SETTINGS, *_OF_ONE_TABLE)))

    data = {**file.data, "include": [], "private": list(dict.fromkeys(contents.private))}
    data |= {"rules": [entry.value for entry in contents.rules], **{key: {} for key in _BY_NAME}}
    places: dict[Address, _Entry] = {("rules", n): entry for n, entry in enumerate(contents.rules)}
    for address, (entry, *others) in contents.named.items():
        key, name = address[0], address[-1]
        if others:
            cause = f"{key}: '{name}' is something else in {entry.file.path}. State it in the suite, or rename one."
            if key not in _BY_NAME:
                cause = f"{key}: it is something else in {entry.file.path}. State it in the suite."
            raise SuiteError(others[0].file.problem(others[0].address, cause))
        (data[key] if key in _BY_NAME else data)[name], places[address] = entry.value, entry
    borrowed = {address: (entry.file, entry.address) for address, entry in places.items()}
    in_doubt = {
        text: str(entry.file.problem(entry.address, f"the variable '{name}'"))
        for entry in places.values()
        for text, name in entry.possible_names.items()
    }
    file = replace(file, data=data, borrowed=borrowed, included=reader.paths, possible_names=in_doubt)
    return replace(file, fixed=reader.fixed, included_variables=contents.variables)


class _Reader:
    """Reads the files of one suite, which share its limits."""

    def __init__(self, suite: Document) -> None:
        self.paths: list[Path] = []
        self.fixed: dict[str, Any] = {}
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
            found = self._contents(inner, path.parent, [*chain, path.resolve()], handed_on, inherited)
            for name in (name for name in include.variables if name not in found.variables):
                hint = suggestion(name, sorted(found.variables), "variables")
                unused = f"include: {path.name} does not use the variable '{name}'. {hint}"
                raise SuiteError(file.problem(("include", position, "variables", name), unused))
            contents.add(found)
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
        apart = ("name", "description", *_SETTINGS, *_OF_ONE_TABLE)
        shared = _validated(_Shared, {key: value for key, value in data.items() if key not in apart}, file)
        inherited = {**shared.variables, **inherited}
        contents = self.included(file, shared, folder, chain, passed, inherited)
        contents.variables |= usage.variables_in(data) | set(shared.variables)
        arguments = Arguments(passed, inherited, self._spend, data)

        def filled(key: str, entry: _Entry) -> _Entry:
            arguments.possible_names = {}
            try:
                if key == "rules" and isinstance(entry.value, dict):
                    value = {name: arguments.filled(name, inner) for name, inner in entry.value.items()}
                else:
                    value = arguments.filled(key, entry.value)
            except InvalidRule as cause:
                raise SuiteError(file.problem(entry.address, f"{cause}.")) from None
            value = _from_folder(value, folder) if key in ("references", "source") else value
            return entry._replace(value=value, possible_names=arguments.possible_names)

        def address_of(entry: _Entry) -> tuple[str, ...]:
            key, *name = map(str, entry.address)
            return key, *map(str, filled("name", entry._replace(value=name)).value)

        settings = _SETTINGS if "name" in data else (*_SETTINGS, *_OF_ONE_TABLE)
        own = _entries(file, shared, () if isinstance(file.data, list) else ("rules",), settings)
        own.rules = [filled("rules", entry) for entry in own.rules]
        own.private = filled("private", _Entry(own.private, file, ("private",))).value
        own.named = {
            address_of(entry): [filled(address[0], entry)]
            for address, (entry,) in own.named.items()
            if not (address[0] == "variables" and address[1] in passed)
        }
        contents.override(own)
        stated = filled("rules", _Entry(shared.defaults, file, ("defaults",)))
        _validated(Defaults, stated.value, file, "defaults")
        contents.rules = [_with_defaults(entry, stated) for entry in contents.rules]
        self.fixed |= arguments.fixed
        return contents


def _entries(file: Document, shared: _Shared, of_rules: Address, settings: tuple[str, ...]) -> _Contents:
    rules = [_Entry(rule, file, (*of_rules, position)) for position, rule in enumerate(shared.rules)]
    values: dict[tuple[str, ...], Any] = {
        (key,): value for key, value in problems.keys_of(file.data).items() if key in settings
    }
    values |= {(key, name): value for key in _BY_NAME for name, value in getattr(shared, key).items()}
    named = {address: [_Entry(value, file, address)] for address, value in values.items()}
    return _Contents(rules, named, list(shared.private))


def _validated(model: Any, data: Mapping[str, Any], file: Document, *under: str) -> Any:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        found = [one._replace(address=(*under, *one.address)) for one in problems.in_fields(error, data, model)]
        raise SuiteError(*(file.problem(one.address, problems.describe(one, data)) for one in found)) from None


def _with_defaults(entry: _Entry, stated: _Entry) -> _Entry:
    rule = entry.value
    if not isinstance(rule, dict):
        return entry
    own = {key for key, value in rule.items() if value is not None}
    own |= {"coverage"} if "max_violations" in own else set()
    kind = str(rule.get("kind"))
    added = {key: value for key, value in stated.value.items() if key not in own and defaults.applies(key, kind)}
    in_filter = stated.possible_names if "filter" in added else {}
    return entry._replace(value=rule | added, possible_names={**entry.possible_names, **in_filter})


def _from_folder(location: Any, folder: Path) -> Any:
    """A reference's path is relative to the file that states it. One that starts with a variable may be a URI."""
    if isinstance(location, dict) and "path" in location:
        return {**location, "path": _from_folder(location["path"], folder)}
    return absolute(location, folder) if isinstance(location, str) and not location.startswith("{{") else location
