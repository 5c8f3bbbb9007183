"""A suite that is being written for people to read, with comments."""

import io
import itertools
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.representer import SafeRepresenter

from airflow_dq._core.errors import SuiteError
from airflow_dq._suite import problems
from airflow_dq._suite.model import Suite

Keys = dict[str, Any]
_FIRST_KEYS: Keys = dict.fromkeys(("kind", "name", "column", "columns"))


@dataclass
class Draft:
    keys: Keys  # of the suite, without its rules
    heading: list[str] = field(default_factory=list)
    rules: list[tuple[Keys, str]] = field(default_factory=list)  # each with its comment
    left_out: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._names: set[str] = set()
        self._stated: set[str] = set()

    def add(self, rule: Keys, comment: str = "") -> None:
        """Raise `SuiteError` for a rule that is not valid. One that is there already is passed over."""
        rule = _tidy(rule)
        Suite.model_validate({**self.keys, "rules": [rule]})
        if repr(rule) in self._stated:
            return
        self._stated.add(repr(rule))
        name = str(problems.name_of(rule))
        if name in self._names:
            name = next(free for n in itertools.count(2) if (free := f"{name}_{n}") not in self._names)
            rule = _tidy(rule | {"name": name})
        self._names.add(name)
        self.rules.append((rule, comment))

    def text(self) -> str:
        if not self.rules:
            raise SuiteError(f"No rule could be made for {self.keys['name']}.", *self.left_out)
        lines = [*map(_comment, self.heading), *(f"{key}: {_inline(value)}" for key, value in self.keys.items())]
        lines.append("rules:")
        for rule, comment in self.rules:
            lines += [f"  {_comment(comment)}"] * bool(comment) + [f"  - {_inline(rule)}"]
        if self.left_out:
            lines += ["", "# Not carried over:", *(_comment(f"- {line}") for line in self.left_out)]
        return "\n".join(lines) + "\n"


def _tidy(rule: Keys) -> Keys:
    return {key: value for key, value in (_FIRST_KEYS | rule).items() if value is not None}


def percent(share: Decimal) -> str:
    return f"{(100 * share).normalize():f}%"


def _comment(text: str) -> str:
    return "# " + "".join(character if character.isprintable() else " " for character in text)


class _OneLine(SafeRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def text(self, value: str) -> Any:
        return self.represent_scalar("tag:yaml.org,2002:str", value, style=None if value.isprintable() else '"')

    def decimal(self, value: Decimal) -> Any:
        spelled = f"{value:f}"
        return self.represent_scalar(f"tag:yaml.org,2002:{'float' if '.' in spelled else 'int'}", spelled)


_OneLine.add_representer(str, _OneLine.text)
_OneLine.add_representer(Decimal, _OneLine.decimal)


def _inline(value: Any) -> str:
    yaml, out = YAML(typ="safe", pure=True), io.StringIO()
    yaml.Representer, yaml.default_flow_style, yaml.width = _OneLine, True, 2**30
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.dump({"v": value}, out)
    return out.getvalue().strip().removeprefix("{v: ")[:-1]
