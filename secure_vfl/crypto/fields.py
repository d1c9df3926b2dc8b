"""Unsigned fields of any widths, side by side in long integers, the first one lowest."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from secure_vfl.arrays import Words
from secure_vfl.crypto.scheme import Integers


def join_fields(fields: Words, widths: Sequence[int]) -> Integers:
    """One integer for each row. Every field must fit its width, of at most 63 bits."""
    words = np.zeros((sum(widths) // 64 + 2, len(fields)), np.uint64)
    for field, start in zip(fields.T, accumulate(widths, initial=0), strict=False):
        word, shift = divmod(start, 64)
        words[word] |= field << shift
        words[word + 1] |= field >> 1 >> 63 - shift
    data, length = words.T.tobytes(), 8 * len(words)
    numbers = (
        int.from_bytes(data[at : at + length], "little") for at in range(0, len(data), length)
    )
    return np.fromiter(numbers, object, len(fields))


def split_fields(numbers: Integers, widths: Sequence[int]) -> Words:
    """The lowest fields of each integer. A negative one is read in two's complement."""
    count = sum(widths) // 64 + 2
    kept = (1 << 64 * count) - 1
    data = b"".join([(int(number) & kept).to_bytes(8 * count, "little") for number in numbers])
    words = np.frombuffer(data, np.uint64).reshape(-1, count)
    at, shifts = np.divmod(np.cumsum([0, *widths[:-1]]).astype(np.uint64), 64)
    fields: Words = words[:, at] >> shifts | words[:, at + 1] << 1 << 63 - shifts
    return fields & (1 << np.array(widths, np.uint64)) - 1
