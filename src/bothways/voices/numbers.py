"""Numbers as people say them."""

from functools import cache

from unicode_rbnf import RbnfEngine

_LONGEST = 15
"""Longer numbers are read digit by digit."""


@cache
def _engine() -> RbnfEngine:
    return RbnfEngine.for_language("en")


def _spell(number: int, rules: str) -> str:
    return _engine().format_number(number, ruleset_names=[f"spellout-{rules}"]).text.replace("-", " ")


def digits(written: str) -> str:
    """Each digit on its own."""
    return " ".join(_spell(int(digit), "cardinal") for digit in written if digit.isdigit())


def cardinal(written: str) -> str:
    """A number that may have thousands separators and decimals."""
    whole, *decimals = written.replace(",", "").split(".")
    is_code = (
        len(whole) > _LONGEST or whole.startswith("0") or (len(whole) > 6 and "," not in written and "000" not in whole)
    )
    head = digits(whole) if is_code or not whole else _spell(int(whole), "cardinal")
    return " point ".join([head, *map(digits, decimals)]).strip()


def ordinal(written: str) -> str:
    plain = written.replace(",", "")
    return digits(plain) if len(plain) > _LONGEST else _spell(int(plain), "ordinal")


def pair(written: str) -> str:
    """The two digits that end a year or a time."""
    return f"oh {digits(written[1])}" if written[0] == "0" else cardinal(written)


def year(written: str) -> str:
    if written[1:3] == "00" or written[0] == "0":
        return cardinal(written)
    return f"{cardinal(written[:2])} {'hundred' if written[2:] == '00' else pair(written[2:])}"
