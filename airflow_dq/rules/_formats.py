"""Patterns for named formats. Each uses only the Java syntax that can be translated for Sail."""

_LETTER_OR_DIGIT = r"A-Za-z0-9\x{A1}-\x{D7FF}"
_LABEL = rf"[{_LETTER_OR_DIGIT}]([{_LETTER_OR_DIGIT}-]*[{_LETTER_OR_DIGIT}])?"
_HOST_PART = rf"[{_LETTER_OR_DIGIT}_]([{_LETTER_OR_DIGIT}_-]*[{_LETTER_OR_DIGIT}_])?"
_ATOM = rf"[{_LETTER_OR_DIGIT}!#$%&'*+/=?^_`{{|}}~-]+"
_BYTE = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_IPV4 = rf"{_BYTE}(\.{_BYTE}){{3}}"
_HEX = "[0-9A-Fa-f]"


def _ipv6() -> str:
    """As RFC 3986 has it: eight groups, of which :: stands for some, and the last two may be an IPv4 address."""
    group = f"{_HEX}{{1,4}}"
    last_two = f"({group}:{group}|{_IPV4})"
    # What may follow the ::, longest first. The shorter it is, the more groups may come before the ::.
    endings = [f"({group}:){{{count}}}{last_two}" for count in range(5, -1, -1)] + [group, ""]
    shortened = []
    for groups_before, ending in enumerate(endings):
        start = f"(({group}:){{0,{groups_before - 1}}}{group})?" if groups_before else ""
        shortened.append(f"{start}::{ending}")
    return "|".join([f"({group}:){{6}}{last_two}", *shortened])


# Groups repeat a bounded number of times, because Java matches each repetition one stack frame deeper.
NAMED = {
    "email": rf"{_ATOM}(\.{_ATOM}){{0,31}}@({_LABEL}\.){{1,15}}[A-Za-z\x{{A1}}-\x{{D7FF}}]{_LABEL}",
    "url": rf"[A-Za-z][A-Za-z0-9+.-]*://([^\x00-\x20\x7F/?#@]+@)?"
    rf"({_HOST_PART}(\.{_HOST_PART}){{0,15}}\.?|\[({_ipv6()})\])(:\d{{1,5}})?([/?#][^\x00-\x20\x7F]*)?",
    "uuid": "-".join(f"{_HEX}{{{digits}}}" for digits in (8, 4, 4, 4, 12)),
    "ipv4": _IPV4,
    "ipv6": _ipv6(),
    "ip": f"{_IPV4}|{_ipv6()}",
    "card_number": r"[1-9]([ -]?\d){11,18}",
}

_INVISIBLE = (
    r"\p{Z}\p{Cc}\p{Cf}\x{34F}\x{115F}\x{1160}\x{17B4}\x{17B5}\x{180B}-\x{180F}\x{2800}\x{3164}\x{FE0F}\x{FFA0}"
)
# The characters outside ASCII that a format does not take. As part of its pattern, they would make that too large
# for Sail. The two middle dots are parts of Catalan and Japanese words.
FORBIDDEN = {"email": rf"[{_INVISIBLE}\x{{B4}}[\p{{P}}&&[^ -\x{{7E}}\x{{B7}}\x{{30FB}}]]]", "url": f"[{_INVISIBLE}]"}
