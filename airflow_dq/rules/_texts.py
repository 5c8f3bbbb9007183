"""Rules on how a value is written."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from airflow_dq._core import shapes, sql
from airflow_dq._core.date_formats import DateFormat
from airflow_dq._core.shapes import VALUE
from airflow_dq.rules import _formats, _wording
from airflow_dq.rules._base import ColumnRule, OnOneColumn, Run
from airflow_dq.rules._fields import OR_VARIABLE, PlainType
from airflow_dq.rules._parts import HasCountLimits

Pattern = Annotated[str, Field(min_length=1, max_length=100_000), OR_VARIABLE]
_VISIBLE = r"[^\s\x{85}\x{A0}\x{1680}\x{2000}-\x{200B}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000}\x{FEFF}]"
_FORMAT_NAMES = {
    "email": "email address",
    "url": "URL",
    "uuid": "UUID",
    "ip": "IP address",
    "ipv4": "IPv4 address",
    "ipv6": "IPv6 address",
    "card_number": "card number",
}


class NotBlank(ColumnRule):
    """Every listed column holds more than white space."""

    _nulls_by_default: ClassVar[str] = "fail"
    _default_dimension: ClassVar[str] = "completeness"
    kind: Literal["not_blank"] = "not_blank"

    def _shape(self, run: Run) -> shapes.Shape:
        return self._values(shapes.Pattern(_VISIBLE, partial=True))

    def _problem(self) -> str:
        return self._describe(_wording.joined(self.columns, "or"), "is blank")


class Length(HasCountLimits, OnOneColumn, ColumnRule):
    """The number of characters in the text, or of elements in the array, is inside the bounds."""

    kind: Literal["length"] = "length"

    def _shape(self, run: Run) -> shapes.Shape:
        return self._values(shapes.Length(self._limits))

    def _problem(self) -> str:
        length = _wording.violating(self._limits, _wording.with_commas, differs="other than")
        return self._describe(self.column, f"has a length {length}")


class Matches(OnOneColumn, ColumnRule):
    """The whole value matches a pattern.

    :param pattern: A Java regular expression.
    :param partial: Let any part of the value match.
    """

    kind: Literal["matches"] = "matches"
    pattern: Pattern
    partial: bool = False

    def _shape(self, run: Run) -> shapes.Shape:
        return self._values(shapes.Pattern(self.pattern, self.partial))

    def _problem(self) -> str:
        verb = "contain" if self.partial else "match"
        return self._describe(self.column, f"does not {verb} the pattern {self.pattern}")


class NotContains(OnOneColumn, ColumnRule):
    """No part of the value matches a pattern.

    :param pattern: A Java regular expression.
    """

    kind: Literal["not_contains"] = "not_contains"
    pattern: Pattern

    def _shape(self, run: Run) -> shapes.Shape:
        return self._values(shapes.Not(shapes.Pattern(self.pattern, partial=True)))

    def _problem(self) -> str:
        return self._describe(self.column, f"contains the pattern {self.pattern}")


class HasFormat(OnOneColumn, ColumnRule):
    """The value has a well-known format.

    An `email` can have letters of any script, but no invisible characters and no punctuation outside ASCII. A `url`
    needs a scheme and a host. A `card_number` has 12 to 19 digits with a correct check digit, and may have spaces or
    hyphens.

    :param format: The format's name.
    """

    kind: Literal["has_format"] = "has_format"
    format: Literal["email", "url", "uuid", "ip", "ipv4", "ipv6", "card_number"]

    def _shape(self, run: Run) -> shapes.Shape:
        pattern = _formats.NAMED[self.format]
        if self.format == "card_number":
            return self._values(_matches_and(pattern, f"luhn_check(regexp_replace({VALUE}, '[ -]', ''))"))
        return self._values(shapes.Pattern(pattern, partial=False, forbidden=_formats.FORBIDDEN.get(self.format)))

    def _problem(self) -> str:
        return self._describe(self.column, f"is not a valid {_FORMAT_NAMES[self.format]}")


class ParsesAs(OnOneColumn, ColumnRule):
    """The text converts to a type without loss, or is a real date or time in a format.

    :param type: Such as `int` or `decimal(9,2)`.
    :param format: Such as `dd.MM.yyyy`. It can hold punctuation, quoted `'text'`, and the fields `yyyy yy MMMM MMM
        MM M dd d HH H hh h a mm m ss s SSS SSSSSS XXX Z`.
    """

    kind: Literal["parses_as"] = "parses_as"
    type: PlainType | None = None
    format: Annotated[str, Field(min_length=1, max_length=100)] | None = None

    @field_validator("format")
    @classmethod
    def _is_a_date_format(cls, format: str | None) -> str | None:
        if format:
            DateFormat(format)
            if "mm" in format and "h" not in format.lower():
                raise ValueError("mm means minutes. Write MM for the month")
        return format

    @model_validator(mode="after")
    def _says_what_to_parse(self) -> Self:
        if not (self.type or self.format):
            raise ValueError("it needs a type, such as int, or a format, such as dd.MM.yyyy. Add one")
        if self.format and not (self.type or "date").startswith(("date", "timestamp")):
            raise ValueError(f"format is for dates and timestamps, but type is {self.type}. Remove one of them")
        return self

    def _shape(self, run: Run) -> shapes.Shape:
        if not self.format:
            return self._values(shapes.Holds(self.type))
        return self._values(shapes.Holds("string", f"{DateFormat(self.format).parsed(VALUE)} IS NOT NULL"))

    def _problem(self) -> str:
        if not self.format:
            return self._describe(self.column, f"cannot be read as {self.type}")
        noun = "time" if "H" in self.format or "h" in self.format else "date"
        return self._describe(self.column, f"is not a valid {noun} in the format {self.format}")


def _matches_and(pattern: str, condition: str) -> shapes.Holds:
    """The condition is evaluated only for text that matches the pattern."""
    whole = sql.text(rf"\A(?:{pattern})\z")
    return shapes.Holds("string", f"IF({VALUE} RLIKE {whole}, {condition}, FALSE)")
