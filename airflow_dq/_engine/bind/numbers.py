"""SQL that orders numbers of any two types exactly.

A float means the digits that it is printed with, so the FLOAT 19.99 equals the DECIMAL 19.99. One that fits a BIGINT
and has no fraction means exactly that integer.

Doubles decide wherever they differ, because rounding never swaps two numbers. Only where they are equal are the
digits compared, as a sort key: text that sorts as the numbers do.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

from pyspark.sql import types

from airflow_dq._core import sql
from airflow_dq._engine.bind import conversions
from airflow_dq._engine.bind.columns import FLOATS, TEXT, Value

INFINITY = sql.literal(math.inf)
MAX_PRECISION = 38
_DIGITS = {"tinyint": 3, "smallint": 5, "int": 10, "bigint": 19}
_SURE_DIGITS = 15  # two numbers that have no more are never the same double
# A sort key is the sign, the exponent plus this, and the significand. A negative number's digits are reversed.
_BIAS = 5000
_NEGATIVE, _ZERO, _POSITIVE = "012"
_UPWARDS, _DOWNWARDS = "0123456789", "9876543210"


@dataclass(frozen=True)
class Number:
    """SQL for the forms of one number."""

    double: str  # the nearest; NULL for NaN, and for text that is no number
    text: str  # its digits, wherever it is a finite number
    is_short: str  # TRUE only if no other short number has the same double
    is_float: bool = False
    known_key: str | None = None

    @classmethod
    def of(cls, value: Value) -> Number:
        if isinstance(value.type, TEXT):
            clean = conversions.cleaned(value.sql, value.text_format)
            is_short = conversions.matches(clean, f"[+-]?[0-9.]{{1,{_SURE_DIGITS}}}")
            return cls(f"({conversions.double(value.sql, value.text_format)} + 0)", clean, is_short)
        if isinstance(value.type, FLOATS):
            return cls(f"IF(isnan({value.sql}), NULL, {as_double(value)})", _printed(value), "TRUE", is_float=True)
        is_short = "TRUE" if decimal_type(value.type).precision <= _SURE_DIGITS else "FALSE"
        if isinstance(value.type, types.LongType):
            is_short = f"{value.sql} BETWEEN -{10**_SURE_DIGITS} AND {10**_SURE_DIGITS}"
        return cls(as_double(value), f"try_cast({value.sql} AS STRING)", is_short)

    @classmethod
    def constant(cls, number: int | Decimal) -> Number:
        plain = f"{Decimal(number):f}"
        short = sql.literal(is_short(number))
        return cls(sql.literal(float(number) + 0), sql.text(plain), short, known_key=sql.text(key_of(number)))

    @property
    def key(self) -> str:
        """The sort key, wherever it is a finite number."""
        if self.known_key:
            return self.known_key
        figures = conversions.significand(self.text)
        size = f"concat(CAST({_BIAS} + {conversions.exponent(self.text)} AS STRING), {figures})"
        return (
            f"CASE WHEN {figures} = '' THEN '{_ZERO}' WHEN {self.text} LIKE '-%' "
            f"THEN concat('{_NEGATIVE}', translate({size}, '{_UPWARDS}', '{_DOWNWARDS}'), '~') "
            f"ELSE concat('{_POSITIVE}', {size}) END"
        )


def is_short(number: int | Decimal) -> bool:
    return len(f"{Decimal(number):f}") <= _SURE_DIGITS


def key_of_text(text: str, text_format: conversions.TextFormat) -> str:
    """The sort key, or NULL for text that is no number."""
    number = Number.of(Value("", text, types.StringType(), text_format))
    return f"IF({conversions.is_number(number.text)}, {number.key}, NULL)"


def key_of(number: int | Decimal) -> str:
    exact = Decimal(number)
    if not exact:
        return _ZERO
    size = f"{_BIAS + exact.adjusted() + 1}{''.join(map(str, exact.as_tuple().digits)).strip('0')}"
    return _POSITIVE + size if exact > 0 else f"{_NEGATIVE}{size.translate(str.maketrans(_UPWARDS, _DOWNWARDS))}~"


def from_key(key: str) -> Fraction:
    if key == _ZERO:
        return Fraction(0)
    is_negative = key[0] == _NEGATIVE
    size = key[1:-1].translate(str.maketrans(_UPWARDS, _DOWNWARDS)) if is_negative else key[1:]
    return Fraction(f"{'-' * is_negative}0.{size[4:]}e{int(size[:4]) - _BIAS}")


def from_float(number: float) -> Fraction:
    return Fraction(int(number)) if number.is_integer() and -(2**63) <= number < 2**63 else Fraction(repr(number))


def as_double(value: Value) -> str:
    """The nearest double to a value of a numeric type, with 0.0 for -0.0."""
    if isinstance(value.type, types.FloatType):  # cast directly, 0.1 would become 0.10000000149
        return f"(CAST({_printed(value)} AS DOUBLE) + 0)"
    if isinstance(value.type, types.DecimalType):  # Sail's direct cast rounds twice
        return f"CAST(try_cast({value.sql} AS STRING) AS DOUBLE)"
    return f"(CAST({value.sql} AS DOUBLE) + 0)"


def _printed(value: Value) -> str:
    all_whole_from = 2**24 if isinstance(value.type, types.FloatType) else 2**53
    limit, number = sql.literal(2.0**63), value.sql
    is_long = f"abs({number}) >= {sql.literal(float(all_whole_from))} AND {number} >= -{limit} AND {number} < {limit}"
    return f"IF({is_long}, CAST(try_cast({number} AS BIGINT) AS STRING), CAST({number} AS STRING))"


def is_exact(kind: types.DataType) -> bool:
    return isinstance(kind, (types.IntegralType, types.DecimalType))


def decimal_type(kind: types.DataType) -> types.DecimalType:
    """The decimal that holds an integer or decimal type."""
    return kind if isinstance(kind, types.DecimalType) else types.DecimalType(_DIGITS[kind.simpleString()], 0)


def common_decimal(kinds: list[types.DataType], spare_digits: int = 0) -> str | None:
    """The name of a decimal type that holds all these, if there is one that leaves room for more digits."""
    if not all(map(is_exact, kinds)):
        return None
    decimals = [decimal_type(kind) for kind in kinds]
    scale = max(decimal.scale for decimal in decimals)
    precision = max(decimal.precision - decimal.scale for decimal in decimals) + scale
    return f"DECIMAL({precision}, {scale})" if precision + spare_digits <= MAX_PRECISION else None


def holds(left: Number, relation: str, right: Number) -> str:
    """`left relation right`, which is NULL where one of them is not a number."""
    by_doubles = f"{left.double} {relation} {right.double}"
    if left.is_float and right.is_float:
        return f"({by_doubles})"
    if_equal = sql.literal(relation in ("=", "<=", ">="))
    cases = {f"NOT {sql.is_true(f'{left.double} = {right.double}')}": by_doubles}
    if left.is_float or right.is_float:
        floating, other = (left, right) if left.is_float else (right, left)
        size = f"abs({floating.double})"
        # Text such as 1e400 is finite, although its double is not.
        sides = (floating.double, "0D") if left.is_float else ("0D", floating.double)
        cases[f"{size} = {INFINITY}"] = f"{sides[0]} {relation} {sides[1]}"
        # Java 17 prints some large doubles with needless digits: 1e23 as 9.999999999999999E22.
        has_few_digits = f"length({conversions.significand(other.text)}) <= {_SURE_DIGITS}"
        cases[f"{size} > 1e19D AND {has_few_digits}"] = if_equal
    cases[f"{left.is_short} AND {right.is_short}"] = if_equal
    return sql.first_that_applies(cases, otherwise=f"{left.key} {relation} {right.key}")


def text_holds(text: Number, relation: str, bound: int | Decimal) -> str:
    """As `holds`, in a third of the SQL for a short bound. Spark needs gigabytes to compile many sort keys."""
    constant = Number.constant(bound)
    if not is_short(bound):
        return holds(text, relation, constant)
    figures, own = conversions.significand(text.text), "".join(map(str, Decimal(bound).as_tuple().digits)).strip("0")
    if bound:
        # Beside a bound such as 250, only 250.00…01 starts with its figures and goes on, and 249.99… does not.
        is_further, is_equal = f"{figures} LIKE '{own}_%'", f"{figures} = '{own}'"
        is_above = is_further if bound > 0 else f"NOT {is_further}"
    else:
        is_equal, is_above = f"{figures} = ''", f"{text.text} NOT LIKE '-%'"
    on_its_side = is_above if relation.startswith(">") else f"NOT ({is_above})"
    if_tied = f"({is_equal} OR {on_its_side})" if relation.endswith("=") else f"(NOT {is_equal} AND {on_its_side})"
    cases = {f"{text.double} = {constant.double}": if_tied}
    return sql.first_that_applies(cases, otherwise=f"{text.double} {relation} {constant.double}")


def converted(value: Value, target: types.DataType) -> str:
    """The number or text in a numeric type, or NULL where no value of that type equals it."""
    name = target.simpleString()
    if value.type == target:
        return value.normal
    if isinstance(target, FLOATS):
        if isinstance(value.type, FLOATS) and isinstance(target, types.DoubleType):
            return as_double(value)
        number = Number.of(value)
        nearest = Value(value.name, f"try_cast({number.double} AS {name})", target, value.text_format)
        found = f"IF({holds(number, '=', Number.of(nearest))}, {nearest.sql}, NULL)"
        not_finite = f"IF(trim({value.as_text}) IN ('NaN', 'Infinity', '-Infinity'), trim({value.as_text}), NULL)"
        return found if is_exact(value.type) else f"coalesce({found}, try_cast({not_finite} AS {name}))"
    text_format = value.text_format if isinstance(value.type, TEXT) else conversions.TextFormat()
    text = value.sql if isinstance(value.type, TEXT) else Number.of(value).text
    as_decimal = conversions.typed(text, decimal_type(target), text_format)
    if isinstance(target, types.DecimalType):
        return as_decimal
    return f"coalesce({conversions.typed(text, target, text_format)}, try_cast({as_decimal} AS {name}))"
