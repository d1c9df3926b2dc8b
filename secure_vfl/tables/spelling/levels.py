"""When two spellings are one level of a category."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from secure_vfl.names import fold, unguarded
from secure_vfl.tables.spelling.dates import DAY_FIRST, MONTH_FIRST, USUAL_FIRST_YEAR, parse_dates
from secure_vfl.tables.spelling.numbers import MARKS, MISSING, parse_numbers
from secure_vfl.tables.spelling.shapes import Shapes

EMPTY = "(empty)"
_YES, _NO = "1.0", "0.0"  # As the numbers 1 and 0 come out below.
_ANSWERS = {
    **dict.fromkeys(["yes", "y", "true", "t", "wahr", "vrai", "ja", "oui", "si"], _YES),
    **dict.fromkeys(["no", "n", "false", "f", "falsch", "faux", "nein", "non"], _NO),
}


def level_key(level: str) -> str:
    """Spellings of one category: `Yes` and `yes`, or `3` and `3.0`, but not `A` and `a`."""
    level = unguarded(level.removesuffix(".") or level)
    return re.sub(r"^([-+]?[0-9]+)\.0$", r"\1", fold(level)) if len(level) > 1 else level


def _short(number: float) -> float:
    """A fraction is the same in a float of either width."""
    return float(f"{number:.7g}") if number % 1 and abs(number) < 1000 else number


def _meanings(levels: Sequence[str]) -> list[str]:
    """What is left of each without accents and separators, or the number or the date that it is."""
    shapes = Shapes(levels)
    numbers, dates = parse_numbers(shapes), parse_dates(shapes, USUAL_FIRST_YEAR).readings
    values = np.array([numbers.readings[mark] for mark in MARKS])
    days = np.array([dates[order] for order in (DAY_FIRST, MONTH_FIRST)])
    meanings = []
    for k, level in enumerate(levels):
        bare = "".join(
            x for x in unicodedata.normalize("NFD", fold(level)) if not unicodedata.combining(x)
        )
        number, day = ({x for x in own[:, k].tolist() if abs(x) < 1e15} for own in (values, days))
        if len(number) == 1:
            meanings.append(f"{_short(number.pop())}{numbers.units[numbers.unit[k]]}")
        elif len(day) == 1:
            meanings.append(f"day {day.pop()}")
        else:  # The signs of A+ and A-, and the dash of 1-5, stay.
            joined = re.sub(r"(?<=[^\W\d_])[-_ .]+(?=[^\W_])|(?<=\d)[-_ ]+(?=[^\W\d_])", "", bare)
            meanings.append(joined.replace(" ", "").removesuffix(".0"))
    return meanings


def answer(text: str) -> float | None:
    """1 for a yes, and 0 for a no."""
    return float(found) if (found := _ANSWERS.get(text.lower())) else None


def _unique(meanings: Sequence[str], levels: Iterable[str]) -> dict[str, str]:
    counts = Counter(meanings)
    return {x: level for x, level in zip(meanings, levels, strict=True) if counts[x] == 1}


def matched(levels: Sequence[str], known: Iterable[str]) -> list[str | None]:
    """The known level that each one is. Another spelling counts if it can mean only one."""
    by_key = {level_key(level): level for level in known}
    found = [by_key.get(level_key(level)) for level in levels]
    if None not in found:
        return found
    meanings, ticked = _meanings([*by_key.values()]), EMPTY in by_key and len(by_key) == 2
    by_meaning = _unique(meanings, by_key.values())
    answers = _unique([_ANSWERS.get(x, x) for x in meanings], by_key.values())
    if ticked:  # A blank is the other answer.
        answers = dict.fromkeys([_YES if _NO in answers else _NO, *MISSING], EMPTY) | answers
    if not (ticked or answers.keys() >= {_YES, _NO}):  # F is no answer beside M.
        answers = {}
    return [
        own or by_meaning.get(meaning) or answers.get(_ANSWERS.get(meaning, meaning))
        for own, meaning in zip(found, _meanings(levels), strict=True)
    ]
