"""Finds the types that hold every value of some JSON records unchanged.

They are those that Apache Spark infers, except where it would lose something: it rounds an integer beside a fraction,
leaves out a field that is always {}, and takes `Email` for `email`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from pyspark.sql import types

from airflow_dq._core.errors import JobError
from airflow_dq._engine.bind.columns import FLOATS, NESTED, Names

MAX_FIELDS = 20_000  # of one object, over all records
MAX_SCREENED_PLACES = 1000  # a pattern for more could overflow an executor's stack
SURE_DIGITS = 15  # a double holds every number that has no more


def shown(key: str) -> str:
    """For messages. A key that is more than words, such as an address or a number, may be data."""
    return key if re.fullmatch(r"(?:[^\W\d]| ){1,40}\d{0,2}", key) else "*"


class Number(str):
    """A JSON number, as it is written."""

    __slots__ = ()


@dataclass
class Place:
    """What the records hold at one place, such as their top or `order.lines[].price`."""

    name: str  # for messages
    found_at: str  # the file and line
    declared: types.DataType | None = None
    kinds: set[type] = field(default_factory=set)
    fields: dict[str, Place] = field(default_factory=dict)
    element: Place | None = None
    neighbours: set[tuple[str, str]] = field(default_factory=set)  # its keys, each with one that followed it
    # Of its numbers:
    whole_digits: int = 1
    scale: int = 0
    has_fractions: bool = False
    has_exponents: bool = False
    fit_doubles: bool = True
    fit_longs: bool = True
    has_printed_doubles: bool = False  # with many digits or an exponent
    has_long_fractions: bool = False  # which a double would change

    def note(self, value: Any, where: str) -> None:
        kind = type(value)
        self.kinds.add(kind)
        if kind is Number:
            self._note_number(value)
        elif kind is dict and isinstance(self.declared, (types.StructType, type(None))):
            for key, inner in value.items():
                (self.fields.get(key) or self._new_field(key, where)).note(inner, where)
            if len(self.fields) <= MAX_SCREENED_PLACES:
                self.neighbours.update(zip(value, list(value)[1:]))
        elif kind is list and isinstance(self.declared, (types.ArrayType, type(None))):
            self.element = self.element or Place(f"{self.name}[]", where, getattr(self.declared, "elementType", None))
            for inner in value:
                self.element.note(inner, where)

    def _new_field(self, key: str, where: str) -> Place:
        name = f"{self.name}.{shown(key)}" if self.name else shown(key)
        if len(self.fields) == MAX_FIELDS:
            raise JobError(
                f"{where}: {self.name or 'the records'} has over {MAX_FIELDS:,} different keys, which is the limit. "
                "If they are data, give the field a map type in schema."
            )
        stated = Names(self.declared).get(key) if isinstance(self.declared, types.StructType) else None
        self.fields[key] = Place(name, where, stated.dataType if stated else None)
        return self.fields[key]

    def _note_number(self, text: str) -> None:
        whole, point, fraction = text.lstrip("-").partition(".")
        has_exponent = "e" in text or "E" in text
        if point or has_exponent:
            self.has_fractions = True
            self.has_exponents |= has_exponent
            if has_exponent or len(text) > SURE_DIGITS:
                is_double = _is_a_printed_double(text)
                self.has_printed_doubles |= is_double
                self.has_long_fractions |= not is_double
                self.fit_doubles &= not self.has_long_fractions
        elif len(whole) > SURE_DIGITS:
            self.fit_doubles &= abs(Decimal(text)) <= 2**53
            self.fit_longs &= -(2**63) <= Decimal(text) < 2**63
        self.whole_digits = max(self.whole_digits, len(whole))
        self.scale = max(self.scale, len(fraction.rstrip("0")))

    def walk(self) -> Iterator[Place]:
        yield self
        for place in self._inner:
            yield from place.walk()

    @property
    def is_decimal(self) -> bool:
        """Whether its type depends on how many digits its numbers have."""
        fits = self.fit_doubles if self.has_fractions else self.fit_longs
        return isinstance(self.declared, types.DecimalType) or not fits

    def decimals(self) -> list[str]:
        return [place.name for place in self.walk() if place.is_decimal]

    @property
    def has_keys_that_differ_in_case(self) -> bool:
        return any(len(set(map(str.lower, place.fields))) < len(place.fields) for place in self.walk())

    @property
    def is_regular(self) -> bool:
        """Whether nothing in it holds objects or arrays in some records and something else in others."""
        is_mixed = len(self.kinds - {type(None)}) > 1 and bool(self.kinds & {dict, list})
        return not is_mixed and all(place.is_regular for place in self._inner)

    @property
    def has_delicate_numbers(self) -> bool:
        """Whether it has numbers that change if they pass through a double."""
        return self.has_fractions or not self.fit_longs or any(place.has_delicate_numbers for place in self._inner)

    def long_fractions_as_text(self, kind: types.DataType) -> Iterator[str]:
        """The names of the places whose long fractions become text, if this one is read as `kind`."""
        if isinstance(kind, types.StringType) and self.has_long_fractions:
            yield self.name
        columns = Names(kind) if isinstance(kind, types.StructType) else None
        for key, place in self.fields.items():
            column = columns and columns.get(key)
            is_rounded_anyway = isinstance(place.declared, FLOATS)
            if not is_rounded_anyway:
                yield from place.long_fractions_as_text(column.dataType if column else kind)
        if self.element:
            yield from self.element.long_fractions_as_text(getattr(kind, "elementType", kind))

    @property
    def _inner(self) -> list[Place]:
        return [*self.fields.values(), *filter(None, [self.element])]

    def type(self) -> types.DataType:
        kinds, declared = self.kinds - {type(None)}, self.declared
        if isinstance(declared, types.StructType) or (declared is None and kinds == {dict}):
            struct = self.struct()
            return struct if struct.fields else types.MapType(types.StringType(), types.StringType())
        if self.element and (declared or kinds == {list}):
            return types.ArrayType(self.element.type())
        if declared:
            self._refuse_rounding(declared)
            return declared
        if kinds == {Number}:
            return self._number_type()
        return types.BooleanType() if kinds == {bool} else types.StringType()

    def struct(self, reads_declared_as_text: bool = False) -> types.StructType:
        """With `reads_declared_as_text`, a value of the wrong type can be a violation, and is not a crash."""
        places: dict[str, tuple[str, Place]] = {}
        for key, place in self.fields.items():
            first = places.setdefault(key.lower(), (key, place))[1]
            if first is not place:
                raise JobError(
                    f"{place.found_at}: the key '{place.name}' differs only in case from '{first.name}' "
                    f"({first.found_at}), and Spark would lose one of them. Spell them alike, or rename one."
                )
        known = dict(sorted(places.values(), key=lambda pair: pair[0]))
        for column in self.declared if isinstance(self.declared, types.StructType) else []:
            if column.name.lower() not in places:
                known[column.name] = Place(column.name, "", column.dataType)
        columns = []
        for key, place in known.items():
            is_text = reads_declared_as_text and place.declared and not isinstance(place.declared, NESTED)
            columns.append(types.StructField(key, types.StringType() if is_text else place.type()))
        if isinstance(self.declared, types.StructType) and not reads_declared_as_text:
            order = {name.lower(): position for position, name in enumerate(self.declared.names)}
            columns.sort(key=lambda column: order.get(column.name.lower(), len(order)))
        return types.StructType(columns)

    def _number_type(self) -> types.DataType:
        if not self.has_fractions and self.fit_longs:
            return types.LongType()
        if self.has_fractions and self.fit_doubles:
            return types.DoubleType()
        if self.has_exponents or self.whole_digits + self.scale > 38:
            return types.StringType()
        return types.DecimalType(max(self.whole_digits + self.scale, 20), self.scale)

    def _refuse_rounding(self, declared: types.DataType) -> None:
        is_too_fine = isinstance(declared, types.DecimalType) and not self.has_exponents and self.scale > declared.scale
        if is_too_fine or (isinstance(declared, types.DoubleType) and not self.fit_doubles):
            raise JobError(
                f"{self.name} has numbers that {declared.simpleString()} would round. Give it another type in schema."
            )


def _is_a_printed_double(text: str) -> bool:
    """Programs print a double with the fewest digits that identify it, or with 17."""
    number = float(text)
    return repr(number) == text or (
        len(text) < 400 and Decimal(text) in (Decimal(repr(number)), Decimal(f"{number:.17g}"))
    )
