"""Numbers as people write them: either decimal mark, grouped digits, signs, currencies, units."""

import re
from typing import NamedTuple

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "?", "."}
    | {"-", "--", "–", "—"}
)
INFINITE = frozenset(sign + word for sign in ("", "+", "-") for word in ("inf", "infinity", "∞"))

_CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽₺]|(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD)(?= )"
_SHAPE = re.compile(
    rf"'?(?P<open>\()?(?P<sign>[-+])?(?:(?P<before>{_CURRENCY}) ?)?(?P<inner_sign>[-+])?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?\.?)(?P<exponent>[eE][-+]?[0-9]+)?(?P<last_sign>-)?"
    r"(?: ?(?P<symbol>[%$€£¥₹₩₽₺]|°[CF]?)| (?P<word>[^\W\d_][\w/]{0,7}))?(?(open)\))"
)
_TYPOGRAPHY = str.maketrans(
    {"−": "-", "–": "-", "’": "'", "\xa0": " ", "\u202f": " ", "\u2009": " "}
    | dict(zip("０１２３４５６７８９．，－", "0123456789.,-", strict=True))
)


def _digit_pattern(mark: str, group: str) -> re.Pattern[str]:
    # Groups of two before the last are the Indian convention.
    grouped = rf"[1-9][0-9]{{0,2}}([{group}' ])(?:[0-9]{{2,3}}\1)*[0-9]{{3}}"
    return re.compile(rf"(?:{grouped}|[0-9]*)(?:[{mark}][0-9]*)?")


_DIGITS = {".": _digit_pattern(".", ","), ",": _digit_pattern(",", ".")}


class Number(NamedTuple):
    readings: dict[str, float]
    """Its value under each decimal mark that makes sense of it."""
    unit: str


def parse_number(text: str) -> Number | None:
    shape = _SHAPE.fullmatch(text.translate(_TYPOGRAPHY))
    if not shape:
        return None
    signs = [sign for sign in shape.group("open", "sign", "inner_sign", "last_sign") if sign]
    if len(signs) > 1:
        return None
    unit = shape["before"] or shape["symbol"] or shape["word"] or ""
    factor = (-1 if signs and signs != ["+"] else 1) / (100 if unit == "%" else 1)
    readings = {}
    for mark, pattern in _DIGITS.items():
        if pattern.fullmatch(shape["digits"]):
            plain = re.sub(f"[^0-9{mark}]", "", shape["digits"]).replace(mark, ".")
            readings[mark] = factor * float(plain + (shape["exponent"] or ""))
    return Number(readings, unit) if readings else None
