"""A generated suite, written out as YAML with comments for people to review."""

import io
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.representer import SafeRepresenter

from airflow_dq._core.errors import SuiteError
from airflow_dq._core.variables import verbatim
from airflow_dq._suite import problems
from airflow_dq._suite.model import Suite

Keys = dict[str, Any]
_FIRST_KEYS: Keys = dict.fromkeys(("kind", "name", "column", "columns"))


@dataclass
class Draft:
    keys: Keys  # of the suite, without its rules
    heading: list[str] = field(default_factory=list)
    rules: list[tuple[Keys, str]] = field(default_factory=list)  # each with its comment
    left_out: list[str] = field(default_factory=list)  # what could not become a rule, and why
    referred: dict[str, str] = field(default_factory=dict)  # the other tool's table that each reference stands for

    def __post_init__(self) -> None:
        self._names: set[str] = set()
        self._added: set[str] = set()

    def add(self, rule: Keys, comment: str = "") -> None:
        """Raise `SuiteError` for a rule that is not valid. One that was already added is ignored."""
        self.add_all([rule], comment)

    def add_all(self, rules: list[Keys], comment: str = "") -> None:
        """Add all or none. With `computed`, a rule's column is that SQL. Its values are the data's, never variables."""
        keys, tidy = dict(self.keys), [_tidy(without_variables(rule)) for rule in rules]
        for rule in tidy:
            if computed := rule.pop("computed", None):
                known = keys.get("computed", {})
                while known.get(rule["column"], computed) != computed:
                    rule["column"] += "_"
                keys["computed"] = known | {rule["column"]: computed}
            Suite.model_validate({**keys, "rules": [rule]})
        self.keys = keys
        for rule in tidy:
            self._append(rule, comment)

    def _append(self, rule: Keys, comment: str) -> None:
        if repr(rule) in self._added:
            return
        self._added.add(repr(rule))
        name = str(problems.name_of(rule))
        if name in self._names:
            name = self._numbered(name)
            rule = _tidy(rule | {"name": name})
        self._names.add(name)
        self.rules.append((rule, comment))

    def _numbered(self, name: str) -> str:
        number = 2
        while f"{name}_{number}" in self._names:
            number += 1
        return f"{name}_{number}"

    def text(self) -> str:
        if not self.rules:
            raise SuiteError(f"No rule could be made for {self.keys['name']}.", *self.left_out)
        lines = [_comment(line) for line in self.heading]
        lines += [f"{key}: {_inline(value)}" for key, value in self.keys.items()]
        lines.append("rules:")
        for rule, comment in self.rules:
            if comment:
                lines.append(f"  {_comment(comment)}")
            lines.append(f"  - {_inline(rule)}")
        if self.left_out:
            lines += ["", "# Not carried over:", *(_comment(f"- {line}") for line in self.left_out)]
        return "\n".join(lines) + "\n"


def without_variables(rule: Keys) -> Keys:
    """The rule, with braces in its values and its pattern as mere text."""

    def as_text(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(as_text, value))
        return verbatim(value) if isinstance(value, str) else value

    return rule | {key: as_text(rule[key]) for key in ("values", "pattern") if key in rule}


def _tidy(rule: Keys) -> Keys:
    """Put the keys in their usual order, and remove those without a value."""
    return {key: value for key, value in (_FIRST_KEYS | rule).items() if value is not None}


def percent(share: Decimal) -> str:
    return f"{(100 * share).normalize():f}%"


def _comment(text: str) -> str:
    return "# " + "".join(character if character.isprintable() else " " for character in text)


class _OneLine(SafeRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def text(self, value: str) -> Any:
        # The writer would leave out the quotes of ??? and :x, which its own reader needs between brackets.
        style = '"' if not value.isprintable() else "'" if value.startswith(("?", ":")) else None
        return self.represent_scalar("tag:yaml.org,2002:str", value, style=style)

    def decimal(self, value: Decimal) -> Any:
        digits = f"{value:f}"
        tag = "float" if "." in digits else "int"
        return self.represent_scalar(f"tag:yaml.org,2002:{tag}", digits)


_OneLine.add_representer(str, _OneLine.text)
_OneLine.add_representer(Decimal, _OneLine.decimal)


def _inline(value: Any) -> str:
    yaml, out = YAML(typ="safe", pure=True), io.StringIO()
    yaml.Representer = _OneLine
    yaml.default_flow_style = True
    yaml.width = 2**30
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    # Inside a mapping, a bare value gets the quotes that it needs and no end-of-document marker.
    yaml.dump({"v": value}, out)
    return out.getvalue().strip().removeprefix("{v: ").removesuffix("}")
