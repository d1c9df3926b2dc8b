"""Numbers as people write them: either decimal mark, grouped digits, signs, currencies, units."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from secure_vfl.arrays import Floats, Rows
from secure_vfl.tables.cells import Flags
from secure_vfl.tables.spelling.shapes import Shape, Shapes, plainly

MARKS = ".", ","
MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "-nan", "+nan", "nat", "null", "none", "\\n"}
    | {"?", ".", "-", "--", "–", "—"}
    | {f".{letter}" for letter in "_abcdefghijklmnopqrstuvwxyz"}  # As SAS and Stata have them.
)
NO_LABEL = MISSING - {"none", "-"}  # Those two may be classes.
INFINITE = frozenset(sign + word for sign in ("", "+", "-") for word in ("inf", "infinity", "∞"))
LONGEST = 400  # characters

_SIGNS = "$€£¥₹₩₽₺"
_CODES = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}
_CURRENCY = rf"[A-Z]{{0,2}}[{_SIGNS}]|(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD)(?= )"
_MULTIPLES = "k|K|M|B|bn|mn|Mio|Mrd|Tsd|thousand|million|billion"
_FACTORS = f"%|‰|percent|pct|bps?|(?:.+ )?(?:{_MULTIPLES}|mil|mln|lakh|crore)"
# Without a space, other letters make a code, such as 12A.
_ATTACHED = f"{_MULTIPLES}|[kmµ]?g|[kcm]?m|ml|l|L|lbs?|oz|mi|ft|in|ms|s|min|h|d|yrs?|y|[KMGT]B|kWh?"
_SHAPE = re.compile(
    rf"'?(?P<open>\()?(?P<sign>[-+])?(?:(?P<before>{_CURRENCY}) ?)?(?P<inner_sign>[-+])?"
    r"(?P<digits>[.,]?9(?:[9.,' ]*9)?\.?)(?P<exponent>[eE][-+]?9+)?(?P<last_sign>-)?"
    rf"(?: ?(?P<symbol>[%‰{_SIGNS}]|°[CF]?)| (?P<word>[^\W\d_][\w/]{{0,7}})"
    rf"|(?P<attached>{_ATTACHED}))?"
    r"(?(open)\))"
)
_LIST = re.compile(r"[1-9][0-9]?(?:, ?[1-9][0-9]?)*")


def _digit_pattern(mark: str, group: str) -> re.Pattern[str]:
    # Groups of two before the last are the Indian convention.
    return re.compile(rf"(?:9{{1,3}}([{group}' ])(?:9{{2,3}}\1)*999|9*)(?:[{mark}]9*)?")


_DIGITS = {".": _digit_pattern(".", ","), ",": _digit_pattern(",", ".")}


class Numbers(NamedTuple):
    readings: dict[str, Floats]
    """Each cell's value under each decimal mark, or NaN where that makes no sense of it."""
    units: list[str]
    unit: Rows
    """Each cell's place among `units`. The first is none."""
    attached: Flags
    """Whether letters follow its digits without a space."""
    grouped: Flags
    """Whether its digits are in groups, under some reading."""


def is_currency(unit: str) -> bool:
    return bool(re.fullmatch(_CURRENCY, unit) or re.fullmatch(f"(?:{_CURRENCY}) ", f"{unit} "))


def currencies_in(name: str) -> set[str]:
    words = re.findall(f"[A-Z]+|[{_SIGNS}]", name.upper())
    return {_CODES.get(word, word) for word in words if is_currency(word)}


def is_factor(unit: str) -> bool:
    """Whether a number without it is unclear: beside 5%, 7 could be 7% or 700%."""
    return bool(re.fullmatch(_FACTORS, unit, re.IGNORECASE if len(unit) > 1 else 0))


def _unit(shape: Shape) -> str | None:
    """One name for the spellings of a unit. None if digits in it vary, as they would in a code."""
    after = shape.match["symbol"] or shape.match["word"] or shape.match["attached"] or ""
    if ((digits := shape.digits_of("word")) != digits[0]).any():
        return None
    for digit in digits[0]:
        after = after.replace("9", chr(digit), 1)
    if after.isalpha() and len(after) > 2 and not is_currency(after):
        after = re.sub("(?<=[cs]h)es$|s$", "", after.lower())
    elif len(after) == 2 and after[0].isupper() and after.isalpha():  # But mW is not MW.
        after = after.lower()
    names = (_CODES.get(own.upper(), own) for own in (shape.match["before"] or "", after))
    return " ".join(dict.fromkeys(filter(None, names)))


def _magnitudes(shape: Shape, mark: str) -> Floats:
    """Writes each cell's digits into the shape as Python would have it, for NumPy to parse."""
    plain = re.sub(f"[^9{mark}]", "", shape.match["digits"]).replace(mark, ".")
    template = np.frombuffer((plain + (shape.match["exponent"] or "")).encode(), np.uint8)
    cells, places = np.tile(template, (len(shape.rows), 1)), np.flatnonzero(template == ord("9"))
    cells[:, places] = shape.digits[:, : len(places)]
    with np.errstate(over="ignore"):
        return cells.view(f"S{len(template)}")[:, 0].astype(float)


def parse_numbers(shapes: Shapes) -> Numbers:
    readings = {mark: np.where(shapes.among(INFINITE), np.inf, np.nan) for mark in MARKS}
    found = Numbers(
        readings, [""], np.zeros(len(shapes), np.int64), *np.zeros((2, len(shapes)), bool)
    )
    units = {"": 0}
    for shape in shapes.matching(_SHAPE):
        match, rows, zero = shape.match, shape.rows, shape.digits[:, 0] == ord("0")
        signs = [sign for sign in match.group("open", "sign", "inner_sign", "last_sign") if sign]
        if len(signs) > 1 or len(match.string) > LONGEST or (unit := _unit(shape)) is None:
            continue
        factor = (-1 if signs and signs != ["+"] else 1) / (100 if unit == "%" else 1)
        values: dict[str, Floats] = {}
        for mark, pattern in _DIGITS.items():
            if digits := pattern.fullmatch(match["digits"]):
                kept = mark if mark in match["digits"] else ""
                values[kept] = values[kept] if kept in values else factor * _magnitudes(shape, mark)
                # 0.125 is no thousand.
                readings[mark][rows] = np.where(zero & bool(digits[1]), np.nan, values[kept])
                found.grouped[rows] |= ~zero & bool(digits[1])
        found.unit[rows], found.attached[rows] = (
            units.setdefault(unit, len(units)),
            bool(match["attached"]),
        )
    return found._replace(units=[*units])


def readable(readings: Mapping[str, Floats]) -> Flags:
    return np.asarray(np.any([~np.isnan(values) for values in readings.values()], axis=0))


def evidence(readings: Mapping[str, Floats]) -> dict[str, int]:
    """For each convention that some cells need, how many make sense under it alone."""
    sensible = {name: ~np.isnan(values) for name, values in readings.items()}
    alone = np.sum([*sensible.values()], axis=0) == 1
    return {name: count for name, own in sensible.items() if (count := int((own & alone).sum()))}


def shown_marks(cells: Sequence[str]) -> set[str]:
    numbers = parse_numbers(Shapes(cells))
    return {*evidence({x: own[~numbers.attached] for x, own in numbers.readings.items()})}


def are_lists(cells: Collection[str]) -> bool:
    """As the answers 2, 1,3 and 2,3 are, to a question that allows several. Halves are not."""
    filled = {cell for cell in cells if cell.lower() not in MISSING}
    if not all(map(_LIST.fullmatch, filled)):
        return False
    answers = [[*map(int, cell.split(","))] for cell in filled]
    several = [answer for answer in answers if len(answer) > 1]
    alone = {answer[0] for answer in answers if len(answer) == 1}
    options = {option for answer in several for option in answer}
    return (
        len(several) > 1
        and all(len({*answer}) == len(answer) for answer in several)
        and any(answer[1:] != [5] for answer in several)
        and 2 * len(options & alone) >= len(options)
    )


def is_a_limit(text: str) -> bool:
    """As <35 and 65+ are."""
    bare = re.sub(r"^(?:[<>]=?|[≤≥~≈]) ?|\+$", "", text)
    return bare != text and is_number(bare)


def readings_of(text: str) -> dict[str, float]:
    """One cell's value under each decimal mark that makes sense of it."""
    readings = parse_numbers(Shapes([text])).readings
    return {mark: float(own[0]) for mark, own in readings.items() if not np.isnan(own[0])}


def is_number(text: str) -> bool:
    match = _SHAPE.fullmatch(re.sub("[0-9]", "9", plainly(text)))
    return bool(match and any(own.fullmatch(match["digits"]) for own in _DIGITS.values()))
