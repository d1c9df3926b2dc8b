"""Parses a whole column at once. Its cells have few shapes, such as $9,999.99 or 99/99/9999."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from secure_vfl.arrays import Rows
from secure_vfl.tables.cells import Flags, coded

_DIGITS = b"0123456789"
_NINES, _OTHERS = bytes.maketrans(_DIGITS, b"9" * 10), bytes(set(range(256)) - set(_DIGITS))
_TYPOGRAPHY = dict(zip("−–－’．，\xa0\u202f\u2009", "---'.,   ", strict=True))


def plainly(text: str) -> str:
    """With the signs, spaces and digits of ASCII."""
    if text.isascii():
        return text
    for sign, plain in _TYPOGRAPHY.items():
        text = text.replace(sign, plain)
    return re.sub(r"[^\D0-9]", lambda digit: str(int(digit[0])), text)


class Shape(NamedTuple):
    match: re.Match[str]
    """Of the shape's text, in which every digit is a 9."""
    rows: Rows
    digits: NDArray[np.uint8]
    """Those of each cell, as characters."""

    def digits_of(self, group: str) -> NDArray[np.uint8]:
        start, stop = (self.match.string.count("9", 0, max(0, x)) for x in self.match.span(group))
        return self.digits[:, start:stop]

    def whole(self, group: str) -> Rows:
        """A group's digits as a number in each cell, or 0 where it is absent."""
        digits = self.digits_of(group).astype(np.int64) - ord("0")
        return np.asarray(digits @ 10 ** np.arange(digits.shape[1])[::-1])


class Shapes:
    def __init__(self, cells: Sequence[str]) -> None:
        joined = "\0".join(cells)
        if joined.count("\0") >= len(cells):
            joined = "\0".join(cell.replace("\0", "\ufffd") for cell in cells)
        data = plainly(joined).encode(errors="replace")
        shapes, self.codes = coded(data.translate(_NINES).split(b"\0")[: len(cells)])
        self.texts: list[str] = [shape.decode() for shape in shapes]
        self._digits = np.frombuffer(data.translate(None, _OTHERS), np.uint8)
        counts = np.array([text.count("9") for text in self.texts], np.int64)[self.codes]
        self._starts = counts.cumsum() - counts
        small = self.codes.astype(np.min_scalar_type(len(shapes)))  # It sorts in linear time.
        self._order = np.argsort(small, kind="stable")
        self._ends = np.append(0, np.bincount(self.codes).cumsum())

    def __len__(self) -> int:
        return len(self.codes)

    def among(self, words: frozenset[str]) -> Flags:
        return np.array([text.lower() in words for text in self.texts], bool)[self.codes]

    def matching(self, pattern: re.Pattern[str]) -> Iterator[Shape]:
        for code, text in enumerate(self.texts):
            if "9" in text and (match := pattern.fullmatch(text)):
                rows = self._order[self._ends[code] : self._ends[code + 1]]
                places = self._starts[rows, None] + np.arange(text.count("9"))
                yield Shape(match, rows, self._digits[places])
