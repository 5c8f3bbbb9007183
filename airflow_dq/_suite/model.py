"""The suite: rules, and what they apply to."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PrivateAttr,
    SerializeAsAny,
    ValidationError,
    model_validator,
)

from airflow_dq._core import fragments
from airflow_dq._core.errors import SuiteError, suggestion
from airflow_dq._core.variable_values import like
from airflow_dq._suite import defaults, document, includes, problems
from airflow_dq._suite.defaults import Defaults
from airflow_dq._suite.includes import Includes
from airflow_dq._suite.location import Location
from airflow_dq._suite.watch import Watch
from airflow_dq.rules._base import KINDS, Model, Rule, load_installed_kinds
from airflow_dq.rules._fields import Consequence, Name, Names, Share, Sql, Variables

MAX_RULES = 5_000
MAX_COMPUTED = 200
MAX_REPAIRS = 200
_Repair = Annotated[str, AfterValidator(fragments.validate_repair)]


def _parse_rule(rule: object) -> object:
    if isinstance(rule, Rule):
        return rule
    if not isinstance(rule, Mapping):
        raise ValueError("expected keys with values, such as {kind: not_null, column: id}")
    kind = str(rule.get("kind", ""))
    if kind not in KINDS:
        failures = "".join(f" {failure}" for failure in load_installed_kinds())
        cause = f"the kind '{kind}' is unknown" if kind else "it has no kind"
        raise ValueError(f"{cause}. {suggestion(kind, KINDS, 'kinds')}{failures}")
    return KINDS[kind].model_validate(dict(rule))


class Suite(Model):
    """A named list of rules. An invalid one raises `SuiteError`, however it is made.

    :param name: The suite's name in reports, the history and the quarantine.
    :param rules: Up to 5,000 rules with different names. Optional with `watch`, `repairs` or `include`.
    :param description: Free text.
    :param defaults: Keys for the rules that do not state their own.
    :param source: The location of the data to check. A task or a command can override it.
    :param references: The locations of other tables that rules compare with, by name. `target` needs no location.
    :param repairs: Up to 200 of the source's columns, each with a Spark SQL expression for its new value. Rules see
        these values, and the target gets them.
    :param computed: Up to 200 extra columns for rules to use, each a name and a Spark SQL expression. They hide
        source columns of the same name from the rules, and are never written.
    :param key: The columns that identify a row, in sample records and in a merge.
    :param max_records: How many sample records the report keeps for each rule, up to 1,000. Their values are cut to
        200 characters. 0 keeps none, and no segments.
    :param max_dropped: If more than this share of the rows would be dropped, the verdict is halt.
    :param on_empty: If the source has no rows, the verdict is at least this.
    :param on_incident: What an incident leads to.
    :param dataset: The data's name in the history. Default: the suite's name.
    :param watch: `all`, or the columns to compare with their own past.
    :param private: Columns whose values appear in no report, log, error or history.
    :param variables: Default values for the suite's variables.
    :param include: Files whose rules the suite shares. Each can be just a path.
    """

    name: Name
    rules: list[Annotated[SerializeAsAny[Rule], BeforeValidator(_parse_rule)]] = []
    description: str | None = None
    defaults: Defaults = Field(default_factory=Defaults)
    source: Location | None = None
    references: dict[Name, Location] = {}
    repairs: dict[Name, _Repair] = Field({}, max_length=MAX_REPAIRS)
    computed: dict[Name, Sql] = Field({}, max_length=MAX_COMPUTED)
    key: Names = []
    max_records: int = Field(10, ge=0, le=1000, strict=True)
    max_dropped: Share | None = None
    on_empty: Consequence = "warn"
    on_incident: Consequence = "warn"
    dataset: Name | None = None
    watch: Watch | None = None
    private: Names = []
    variables: Variables = {}
    include: Includes = Field([], exclude=True)  # empty once the suite is made, whose rules then have the included ones

    _folder: Path | None = PrivateAttr(None)  # of the suite's file
    _file: document.Document | None = PrivateAttr(None)
    _positions: dict[str, int] = PrivateAttr(default_factory=dict)  # of the file's rules, by name

    def __init__(self, /, **data: Any) -> None:
        self._validate_and_set(document.Document(None, data), Path.cwd())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a YAML or JSON file. Relative paths in it are relative to the file."""
        suite = cls._of(document.read(Path(path)), Path(path).parent)
        suite._folder = Path(path).absolute().parent
        return suite

    @classmethod
    def model_validate(cls, obj: Any, **_: Any) -> Self:
        return obj if isinstance(obj, cls) else cls._of(document.Document(None, obj), Path.cwd())

    @classmethod
    def _of(cls, file: document.Document, folder: Path) -> Self:
        suite = cls.__new__(cls)
        suite._validate_and_set(file, folder)
        return suite

    @classmethod
    def model_validate_json(cls, json_data: str | bytes | bytearray, **_: Any) -> Self:
        try:
            return cls.model_validate(json.loads(json_data))
        except (json.JSONDecodeError, RecursionError) as error:
            raise SuiteError(f"The suite is not valid JSON: {error}.") from None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Suite) and dict(self) == dict(other)

    def _validate_and_set(self, file: document.Document, folder: Path) -> None:
        """Pydantic's `__init__`, but raising every problem at once, each with its line if there is a file."""
        file = includes.resolved(file, folder)
        data, problem = file.data, file.problem
        if not isinstance(data, Mapping):
            raise SuiteError(problem((), "expected a suite, with the keys name and rules."))
        found: list[problems.InvalidValue] = []
        if isinstance(data.get("rules"), list | tuple):
            if len(data["rules"]) > MAX_RULES:
                raise SuiteError(problem(("rules",), f"there are over {MAX_RULES:,} rules, which is the limit."))
            if any(str(problems.keys_of(rule).get("kind")) not in KINDS for rule in data["rules"]):
                load_installed_kinds()
            found += problems.across_rules(data)
        if data.get("watch") is None and not data.get("repairs") and data.get("rules", []) in ([], ()):
            cause = "it is empty. List at least one" if "rules" in data else "it is required. Add it"
            found.append(problems.InvalidValue(("rules",), f"{cause}, or write watch: all"))
        try:
            super().__init__(**{str(key): value for key, value in data.items()})
        except ValidationError as error:
            found = [*problems.in_fields(error, data, type(self)), *found]
        if found:
            # The suite's own keys first, in the order they are declared, then rule by rule.
            places: dict[document.Address, int] = {(key,): place for place, key in enumerate(type(self).model_fields)}
            found.sort(key=lambda invalid: places.get(invalid.address[:1], len(places)))
            found.sort(key=lambda invalid: -1 if invalid.rule_position is None else invalid.rule_position)
            raise SuiteError(*(problem(invalid.address, problems.describe(invalid, data)) for invalid in found))
        if file.path or file.included:
            self._file, self._positions = file, {str(rule.name): position for position, rule in enumerate(self.rules)}

    @model_validator(mode="after")
    def _complete_the_rules(self) -> Self:
        for position, rule in enumerate(self.rules):
            given = {
                key: getattr(self.defaults, key) for key in ("owner", "filter") if defaults.applies(key, rule.kind)
            }
            given["name"] = rule.name or problems.name_of(rule)
            if lacking := {key: value for key, value in given.items() if value and getattr(rule, key) is None}:
                self.rules[position] = rule.model_copy(update=lacking)
        return self

    def _with_default_values(self, variables: Mapping[str, object] | None) -> dict[str, object]:
        """A default also sets the type of a run's value."""
        values = {**self.variables, **(variables or {})}
        return values | {name: like(default, values[name], name) for name, default in self.variables.items()}

    def _origin(self, rule: Rule, *inside: str | int) -> str:
        """The "file:line: " that starts a message about a rule or a part of it. It is empty if there is no file."""
        position = self._positions.get(str(rule.name))
        if self._file is None or position is None:
            return ""
        return str(self._file.problem(("rules", position, *inside), ""))

    @property
    def _dropping_rules(self) -> list[str]:
        return [str(rule.name) for rule in self.rules if (rule.action or self.defaults.action) == "drop"]


SuiteArgument = Suite | Mapping[str, Any] | str | os.PathLike[str]


def suite_of(given: SuiteArgument, folder: Path) -> Suite:
    """A file's name, and what a dict includes, are relative to `folder`."""
    if isinstance(given, str | os.PathLike):
        return Suite.load(folder / os.path.expanduser(given))
    return given if isinstance(given, Suite) else Suite._of(document.Document(None, given), folder)


def require_distinct(suites: Iterable[Suite]) -> None:
    """Suites that are checked together are known by their names."""
    for name, count in Counter(suite.name for suite in suites).items():
        if count > 1:
            raise SuiteError(f"{count} of the suites are named '{name}'. Give each a name of its own.")


def files_of(given: Iterable[str | os.PathLike[str]], folder: Path) -> list[Path]:
    """A folder stands for the suites directly in it."""
    found = []
    for path in (folder / os.path.expanduser(name) for name in given):
        files = sorted(path.glob("[!._]*")) if path.is_dir() else []
        suites = [file for file in files if file.suffix.lower() in (".yaml", ".yml", ".json")]
        if path.is_dir() and not suites:
            raise SuiteError(f"The folder {path} has no suite: no file ends in .yaml, .yml or .json.")
        found += suites or [path]
    return list(dict.fromkeys(found))
