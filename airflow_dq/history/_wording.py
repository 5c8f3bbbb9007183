"""Plain words for how a number has moved."""

import math
from collections.abc import Callable

_PARTS = {2: "half", 3: "a third", 4: "a quarter", 5: "a fifth", 10: "a tenth", 60: "a sixtieth"}
_PARTS |= {100: "a hundredth", 1000: "a thousandth", 1_000_000: "a millionth"}
_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))


def moved(usual: float, value: float, written: Callable[[float], str], verb: str | None = None) -> str:
    return f"{verb or ('rose' if value > usual else 'fell')} from {written(usual)} to {written(value)}"


def share(value: float) -> str:
    """Never 0% for a few rows, nor 100% for nearly all."""
    nearest_end = min(value, 1 - value)
    if nearest_end < 1e-12:
        return f"{value:.0%}"
    places = max(1, -math.floor(math.log10(100 * nearest_end)))
    return f"{100 * value:.{places}f}".rstrip("0").rstrip(".") + "%"


def of_shares(usual: float, value: float, verb: str | None = None, is_bound: bool = False) -> str:
    """With `is_bound`, the smaller share is only an upper limit."""
    return moved(usual, value, lambda one: "at most " * (is_bound and one == min(usual, value)) + share(one), verb)


def number(value: float) -> str:
    if abs(value) >= 1e15 or 0 < abs(value) < 0.1:
        return f"{value:.3g}"
    return f"{value:,.0f}" if value == round(value) or abs(value) >= 1000 else f"{value:.2f}"


def of_numbers(usual: float, value: float) -> str:
    """The factor often names the cause, such as cents for euros."""
    text = moved(usual, value, number if number(usual) != number(value) else "{:.10g}".format)
    factor = value / usual if usual else 0
    if factor >= 1.5:
        return f"{text}, about {float(f'{factor:.2g}'):,.10g} times as much"
    if 0 < factor <= 0.6:
        near = [name for divisor, name in _PARTS.items() if 0.85 < factor * divisor < 1.18]
        return f"{text}, about {near[0] if near else f'{share(factor)} of it'}"
    return text


def quantile(level: float) -> str:
    percentile = round(100 * level)
    return "median" if percentile == 50 else f"{percentile}{'st' if percentile == 1 else 'th'} percentile"


def lag(seconds: float) -> str:
    """Such as "3 hours before"."""
    unit, size = next((pair for pair in _UNITS if abs(seconds) >= 2 * pair[1]), _UNITS[-1])
    amount = f"{abs(seconds) / size:,.1f}".removesuffix(".0")
    return f"{amount} {unit}{'s' * (amount != '1')} {'after' if seconds < 0 else 'before'}"


def clock(seconds: float) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours % 24:02}:{minutes:02}"
