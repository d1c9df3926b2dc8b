"""When two IDs are the same person's, and an order of IDs that every holder finds alike."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from secure_vfl.arrays import Rows
from secure_vfl.errors import DataError
from secure_vfl.tables.cells import TEXT, Text

JOINER = "\x1f"  # Between the columns of a key.
LOOSE, BY_NUMBER, EXACT = range(3)
"""How strictly IDs are compared. A file that has two IDs of one meaning needs the next."""
WHAT_COUNTS = {BY_NUMBER: "letter case counts", EXACT: "letter case and leading zeros count"}
KEPT_DIGITS = 15  # A spreadsheet turns the rest of a number's digits into zeros.
ROUNDED = re.compile(rf"[0-9][.,][0-9]+[eE]\+[0-9]+|[0-9]{{{KEPT_DIGITS}}}0+")
"""A long ID, after a spreadsheet has saved it."""
_SHORTENED = re.compile(r"[1-9](?:[.,]([0-9]+))?E\+(1[1-9]|[2-9][0-9])")  # From 12 digits on.
_FEWEST_CUT = 6  # So many IDs end in 0 by chance once in a million times.

_WHOLE_NUMBER = re.compile(r"'?0*([0-9]+?)(?:[.,]0+)?")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([.,' ])(?:[0-9]{3}\1)*[0-9]{3}")
_SCIENTIFIC = re.compile(r"[1-9][.,][0-9]+e\+?[0-9][0-9]?|[1-9]e\+[0-9][0-9]?")
_EXPONENT = re.compile(r"[1-9][0-9]*(?:[.,][0-9]+)?e\+?[0-9][0-9]?")
_UUID = re.compile(r"(?:\{|urn:uuid:)?([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\}?")
_DECORATION = re.compile(rf"{JOINER}(?:'|=\"(?=[^{JOINER}]*\"{JOINER}))")
_MOMENT = re.compile(
    rf"(?<={JOINER})(\d{{4}}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d)?)(?:\.(\d*?)0*)?"
    rf"(?: ?(?:Z|UTC|GMT|([-+]\d\d(?::?\d\d)?)(?: UTC)?))?(?={JOINER})"
)
_MAY_DEPEND = re.compile(r"(?i)\d[e.,' ][+\d]")
_INVISIBLE, _DASHES = "\u200b\u200e\u200f\u2060\ufeff", "\u2010\u2011\u2012\u2013\u2212"
_WORD_BYTES, _LONGEST_PACKED = 8, 64


def key_of(columns: Sequence[Text]) -> Text:
    cleaned = [
        np.strings.replace(own, JOINER, " ") if (np.strings.find(own, JOINER) >= 0).any() else own
        for own in columns
    ]
    return reduce(lambda key, own: np.asarray(key + JOINER + own), cleaned)


def columns_of(ids: Text) -> list[Text]:
    if not len(ids) or JOINER not in ids[0]:
        return [ids]
    return [*np.array(JOINER.join(ids.tolist()).split(JOINER), TEXT).reshape(len(ids), -1).T]


def _rewrite(ids: Text, rows: NDArray[np.bool_], change: Callable[[str], str]) -> Text:
    if rows.any():
        ids = ids.copy()
        ids[rows] = np.array([*map(change, ids[rows].tolist())], TEXT)
    return ids


def _numeric(ids: Text, extra: str = "") -> NDArray[np.bool_]:
    """Those that may be a number, but are not just its digits."""
    found = np.asarray((ids < ":") & ~np.strings.isdecimal(ids))  # Digits sort before the colon.
    found[found] = np.strings.strip(ids[found], f"0123456789.,'{extra}") == ""
    return found


def _unpadded(ids: Text) -> Text:
    if (zeros := np.strings.startswith(ids, "0")).any():
        zeros[zeros] = np.strings.isdecimal(ids[zeros]) & (ids[zeros] != "0")
    if not zeros.any():
        return ids
    return np.where(zeros, np.strings.rjust(np.strings.lstrip(ids, "0"), 1, "0"), ids)


def _by_number(ids: Text) -> Text:
    """Undoes what spreadsheets do to whole numbers: `007`, `7` and `7.0` become one ID."""
    ids = _unpadded(ids)
    return _rewrite(ids, _numeric(ids), lambda x: y[1] if (y := _WHOLE_NUMBER.fullmatch(x)) else x)


def cut_off(ids: Text) -> NDArray[np.bool_]:
    """The IDs whose last digits a spreadsheet has lost: as 1.23457E+15, or as zeros."""
    lengths = np.strings.str_len(ids)
    found = ~(digits := np.strings.isdecimal(ids))
    found[found] = np.strings.find(ids[found], "E+") > 0
    if found.any():
        matches = map(_SHORTENED.fullmatch, ids[found].tolist())
        found[found] = [x is not None and len(x[1] or "") < int(x[2]) for x in matches]
    if (long := digits & (lengths > KEPT_DIGITS)).any():
        long[long] = ~np.strings.startswith(ids[long], "0")
        kept = np.strings.str_len(np.strings.rstrip(ids[long], "0"))
        if len(kept) >= _FEWEST_CUT and kept.max() == KEPT_DIGITS:
            found |= long
    return found


def _in_utc(moment: re.Match[str]) -> str:
    """Each format writes a time in its own way, and a day with or without its midnight."""
    try:
        given = datetime.fromisoformat(moment[1] + (moment[3] or "Z"))
        text = given.astimezone(UTC).replace(tzinfo=None).isoformat(" ")
    except (ValueError, OverflowError):  # It only looks like a time.
        return moment[0]
    return f"{text}.{moment[2]}" if moment[2] else text.removesuffix(" 00:00:00")


def _plain_number(text: str, pattern: re.Pattern[str]) -> str:
    if pattern.fullmatch(text):
        number = Decimal(text.replace(",", "."))
        # 1.23457e+15 has lost digits, and must not pass for the ID that ends in zeros.
        lost = number.as_tuple().exponent
        return f"{number:.0f}" if number == number.to_integral() and int(lost) < 7 else text
    return text


def _loosely(ids: Text) -> Text:
    """Without letter case, Unicode form, or the ways to write a number or a UUID."""
    if np.strings.isdecimal(ids).all():
        return _unpadded(ids)
    given = text = JOINER + JOINER.join(ids.tolist()) + JOINER
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
        for character in _INVISIBLE + _DASHES:
            text = text.replace(character, "-" * (character in _DASHES))
    if "'" in text or '="' in text:  # Both tell a spreadsheet that a cell is text.
        text = _DECORATION.sub(JOINER, text).replace(f'"{JOINER}', JOINER)
    text = re.sub("  +", " ", text) if "  " in text else text
    text = _MOMENT.sub(_in_utc, text) if ":" in text else text
    ids = np.array(text.split(JOINER)[1:-1], TEXT) if (text := text.casefold()) != given else ids
    ids = _rewrite(
        ids,
        np.strings.str_len(ids) >= 36,
        lambda x: y[1].replace("-", "") if (y := _UUID.fullmatch(x)) else x,
    )
    odd = _numeric(ids, " e+")
    marked = [x for x in ids[odd].tolist() if _GROUPED.fullmatch(x)]
    # 7.000 is seven, unless some other ID shows that the column marks its thousands.
    if any(not re.fullmatch("[0-9]+[.,]000", text) for text in marked):
        ids = _rewrite(ids, odd, lambda x: re.sub("[^0-9]", "", x) if _GROUPED.fullmatch(x) else x)
    # 3e3 could be a hexadecimal code, but not among IDs that are all numbers.
    pattern = _EXPONENT if (odd | np.strings.isdecimal(ids)).all() else _SCIENTIFIC
    return _by_number(_rewrite(ids, odd, lambda x: _plain_number(x, pattern)))


def spelled(ids: Text, strictness: int) -> Text:
    if strictness == EXACT:
        return ids
    change = _loosely if strictness == LOOSE else _by_number
    columns = [*map(change, columns_of(ids))]
    return key_of(columns) if len(columns) > 1 else columns[0]


def stand_ins(ids: Text) -> tuple[str, ...]:
    """Two made-up IDs, beside which any other is spelled as it would be among all of these."""
    pairs = []
    for column in columns_of(ids):
        probes = _loosely(np.append(column, np.array(["3e3", "7.000"], TEXT)))[-2:]
        pairs.append(("1" if probes[0] == "3000" else "x", "1.234" if probes[1] == "7000" else "1"))
    return tuple(map(JOINER.join, zip(*pairs, strict=True)))


def spelled_singly(ids: Text, strictness: int, beside: Sequence[str]) -> Text:
    """No ID has a say in how another is spelled. `beside` are the `stand_ins` of a whole file."""
    keys = spelled(ids, strictness).copy()
    for row, text in enumerate(ids.tolist()):
        if any(_MAY_DEPEND.search(column) for column in text.split(JOINER)):
            keys[row] = spelled(np.array([text, *beside], TEXT), strictness)[0]
    return keys


def _packed(ids: Sequence[Text]) -> NDArray[Any] | None:
    """Each ID's length and bytes as one word, if few of those differ between the IDs."""
    lengths = np.concatenate([np.strings.str_len(own) for own in ids])
    if not 0 < (width := int(lengths.max(initial=0))) <= _LONGEST_PACKED:
        return None
    try:
        texts = np.concatenate([own.astype(f"S{width}") for own in ids])
    except UnicodeError:
        return None
    parts = [
        lengths.astype(np.uint8),
        *np.ascontiguousarray(texts.view(np.uint8).reshape(-1, width).T),
    ]
    words, room = np.zeros(len(lengths), np.uint64), 1 << 8 * _WORD_BYTES
    for part in parts:
        if not (room := room // (base := int(part.max()) - int(part.min()) + 1)):
            return None
        words = words * np.uint64(base) + (part - part.min())
    return words


def ranks(*ids: Text) -> list[NDArray[Any]]:
    """Numbers in the IDs' order, which is by length and then by text, so whole numbers count up."""
    if (numbers := _packed(ids)) is None:
        every = np.concatenate(ids)
        order = np.argsort(every, kind="stable")
        order = order[np.argsort(np.strings.str_len(every)[order], kind="stable")]
        ordered, numbers = every[order], np.zeros(len(every), np.int64)
        numbers[order[1:]] = np.cumsum(ordered[1:] != ordered[:-1])
    return [numbers[start:stop] for start, stop in pairwise(np.cumsum([0, *map(len, ids)]))]


def count_distinct(numbers: NDArray[Any]) -> int:
    ordered = np.sort(numbers)
    return int(np.count_nonzero(ordered[1:] != ordered[:-1])) + bool(len(numbers))


def first_repeat(ids: Text) -> tuple[int, int] | None:
    """Two rows with one ID, if there are any."""
    if count_distinct(ranks(ids)[0]) == len(ids):
        return None
    first, places = people_of(ids)
    second = int((first[places] != np.arange(len(ids))).argmax())
    return int(first[places[second]]), second


def loosest(ids: Text, least: int = LOOSE) -> tuple[int, Text]:
    """The least strictness, from that one on, that keeps these IDs apart, and their spelling.

    The levels do not nest: beside 1.234, LOOSE reads 7.000 as 7000, and BY_NUMBER as 7.
    """
    for strictness in range(least, EXACT):
        keys = spelled(ids, strictness)
        apart = len(ids) if keys is ids else count_distinct(ranks(keys)[0])
        if apart == len(ids) or apart == count_distinct(ranks(ids)[0]):
            return strictness, keys
    return EXACT, ids


def people_of(ids: Text) -> tuple[Rows, Rows]:
    """The first row of each different ID, and each row's place among those."""
    _, first, places = np.unique(ranks(ids)[0], return_index=True, return_inverse=True)
    return first, places


def no_common_ids(sources: Sequence[str], cause: str = "") -> DataError:
    return DataError(
        f"{', '.join(sources)}: no ID is in every file",
        cause or "check that the ID column holds the same identifiers, written the same way",
    )
