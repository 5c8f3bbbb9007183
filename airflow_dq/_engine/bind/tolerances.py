"""SQL that compares two numbers within a tolerance."""

from __future__ import annotations

from decimal import Decimal
from fractions import Fraction

from pyspark.sql import types

from airflow_dq._core import sql
from airflow_dq._core.shapes import Tolerance
from airflow_dq._engine.backends.dialects import Dialect
from airflow_dq._engine.bind import conversions, numbers
from airflow_dq._engine.bind.columns import Value
from airflow_dq._engine.bind.numbers import INFINITY, MAX_PRECISION, Number

_MAX_DENOMINATOR = 10**18  # of a share
_EXPONENT_OF_ZERO = -3000  # below every other, so that 0 never sets the unit in which two numbers are counted


def holds_within(relation: str, difference: str, tolerance: str) -> str:
    """`left relation right` within the tolerance, where `difference` is left - right."""
    conditions = {
        "=": f"abs({difference}) <= {tolerance}",
        "!=": f"abs({difference}) > {tolerance}",
        "<": f"{difference} < {tolerance}",
        "<=": f"{difference} <= {tolerance}",
        ">": f"-{difference} < {tolerance}",
        ">=": f"-{difference} <= {tolerance}",
    }
    return f"({conditions[relation]})"


def holds(left: Value, relation: str, right: Value, tolerance: Tolerance, dialect: Dialect) -> str:
    """NULL where a side is not a number."""
    if tolerance.unit == "number" and (plain := _in_one_decimal_type(left, relation, right, tolerance.amount)):
        return plain
    first, second = Number.of(left), Number.of(right)

    def by_doubles(ours: str, theirs: str) -> str:
        """They decide, unless their rounding could change the result."""
        difference, allowed = f"({ours} - {theirs})", sql.literal(float(tolerance.amount))
        if tolerance.unit == "share":
            allowed = f"({allowed} * abs({theirs}))"
        size = f"(abs({ours}) + abs({theirs}))"
        is_clear = f"{size} < {INFINITY} AND abs(abs({difference}) - {allowed}) > 1e-14D * {size} + 1e-300D"
        cases = {f"coalesce({is_clear}, TRUE)": holds_within(relation, difference, allowed)}
        # No tolerance bridges an infinity. Beside one, any finite number may stand as 0.
        infinities = [
            f"IF(abs({double}) = {INFINITY}, {double}, 0D)" if side.is_float else "0D"
            for side, double in ((first, ours), (second, theirs))
        ]
        cases[f"{infinities[0]} <> 0 OR {infinities[1]} <> 0"] = f"{infinities[0]} {relation} {infinities[1]}"

        def by_digits(a: str, b: str) -> str:
            parts = {**_parts("a", a), **_parts("b", b)}
            return dialect.let(parts, lambda **known: _by_digits(known, relation, tolerance, f"{ours} < {theirs}"))

        return sql.first_that_applies(cases, otherwise=dialect.let({"a": first.text, "b": second.text}, by_digits))

    if all(isinstance(value.type, (types.DoubleType, types.IntegralType)) for value in (left, right)):
        return by_doubles(first.double, second.double)  # which are short
    return dialect.let({"ours": first.double, "theirs": second.double}, by_doubles)


def _parts(side: str, text: str) -> dict[str, str]:
    figures = conversions.significand(text)
    return {
        f"{side}_sign": conversions.sign(text),
        f"{side}_significand": figures,
        f"{side}_exponent": f"IF({figures} = '', {_EXPONENT_OF_ZERO}, {conversions.exponent(text)})",
    }


def _in_one_decimal_type(left: Value, relation: str, right: Value, amount: Decimal) -> str | None:
    whole, _, fraction = f"{amount:f}".partition(".")
    amount_type = types.DecimalType(len(whole + fraction), len(fraction))
    kind = numbers.common_decimal([left.type, right.type, amount_type], spare_digits=1)
    if kind is None:
        return None
    difference = f"(CAST({left.sql} AS {kind}) - CAST({right.sql} AS {kind}))"
    return holds_within(relation, difference, f"CAST('{amount:f}' AS {kind})")


def _by_digits(parts: dict[str, str], relation: str, tolerance: Tolerance, is_below: str) -> str:
    """Counts the numbers a and b in one unit, the smallest with which their difference still fits a DECIMAL(38, 0)."""
    share = Fraction(tolerance.amount).limit_denominator(_MAX_DENOMINATOR)
    width = MAX_PRECISION - (len(str(share.denominator)) if tolerance.unit == "share" else 0)
    carry = f"IF({parts['a_sign']} = {parts['b_sign']}, 0, 1)"
    places = f"({width} - {carry} - greatest({parts['a_exponent']}, {parts['b_exponent']}))"

    def length(side: str) -> str:
        return f"greatest({parts[f'{side}_exponent']} + {places}, 0)"

    def units(side: str) -> str:
        return _whole(parts[f"{side}_sign"], parts[f"{side}_significand"], length(side))

    def rest(side: str) -> str:
        """What is below the unit, as a fraction of it. It settles a tie, and is not 0 however small it is."""
        padded = f"concat('{'0' * 20}', {parts[f'{side}_significand']})"
        cut = f"substr({padded}, greatest({parts[f'{side}_exponent']} + {places}, -20) + 21, 30)"
        return f"try_cast(concat({parts[f'{side}_sign']}, '0.', {cut}, '0') AS DECIMAL(32, 31))"

    is_strict = relation in ("<", ">")
    # Spark's minus sign and abs() round a decimal to 34 digits, while its subtraction is exact.
    difference, reverse = f"({units('a')} - {units('b')})", f"({units('b')} - {units('a')})"
    remainder = f"({rest('a')} - {rest('b')})"
    if relation in ("=", "!="):
        difference, remainder = (
            f"greatest({difference}, {reverse})",
            f"IF({is_below}, -1BD, 1BD) * {remainder}",
        )
    elif relation in (">", ">="):
        difference, remainder = reverse, f"-{remainder}"
    if tolerance.unit == "share":
        size = _whole("''", parts["b_significand"], length("b"))
        difference, allowed = f"{difference} * {share.denominator}", f"{size} * {share.numerator}"
    else:
        figures = "".join(map(str, tolerance.amount.as_tuple().digits)).strip("0")
        digits = f"({tolerance.amount.adjusted() + 1} + {places})"
        allowed = _whole("''", f"'{figures}'", f"greatest({digits}, 0)")
        if is_strict:  # of whole numbers, 2 < 2.5 is 2 < 3
            allowed += f" + IF({digits} < {len(figures)}, 1, 0)"
    is_within = f"{difference} <= {allowed} - CAST(ceil({remainder}) AS INT)"
    if is_strict:
        is_within = f"{difference} < {allowed} - CAST(floor({remainder}) AS INT)"
    # A tolerance that overflows is above every difference.
    return f"{'NOT ' * (relation == '!=')}coalesce({is_within}, TRUE)"


def _whole(sign: str, figures: str, length: str) -> str:
    return f"try_cast(concat({sign}, '0', rpad({figures}, {length}, '0')) AS DECIMAL({MAX_PRECISION}, 0))"
