"""Cuts CSV text into cells, by Arrow's parser, and converts columns of bare numbers."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from secure_vfl.arrays import Floats
from secure_vfl.tables.cells import Cells
from secure_vfl.tables.formats import arrow
from secure_vfl.tables.spelling.numbers import NO_LABEL, are_lists, shown_marks

BLOCK_BYTES, SAMPLED_CELLS = 1 << 21, 200
_EMPTY = {case(word) for word in NO_LABEL for case in (str.lower, str.upper, str.title)} | {"NaN"}
_BARE = {
    mark: re.compile(rf"-?(?:0|[1-9][0-9]*)(?:[{mark}][0-9]+)?(?:[eE][-+]?[0-9]+)?")
    for mark in ".,"
}


def parse(data: bytes, separator: str, width: int, odd: Callable[[Any], None]) -> Any:
    """A table of texts, with a row for each blank line too. Rows of another width go to `odd`."""

    def skip(row: Any) -> str:
        odd(row)
        return "skip"

    names = [str(place) for place in range(width)]
    return csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(use_threads=False, block_size=BLOCK_BYTES, column_names=names),
        csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=b'"' in data,
            ignore_empty_lines=False,
            invalid_row_handler=skip,
        ),
        csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
    )


def first_row(data: bytes, separator: str) -> list[str]:
    """It may run over several lines."""
    line = re.split(rb"[\r\n]", data, maxsplit=1)[0]
    if b'"' not in line:
        return line.decode().split(separator) if line else []
    wider: list[Any] = []
    table = parse(data + b"\n", separator, 1, wider.append)
    if wider and (row := wider[0]).number == 1:
        table = parse(f"{row.text}\n".encode(), separator, row.actual_columns, wider.append)
    return [cell for column in table.columns for cell in column[:1].to_pylist()]


def without_spaces_before_quotes(data: bytes, separator: str) -> bytes:
    """People type `a, "b, c"`. A doubled quote within a cell is left alone."""
    if b'"' not in data or b' "' not in data:  # The first is the quicker search.
        return data
    ends = re.escape(separator).encode() + rb"\r\n"
    return re.sub(rb'([%s]) +"(?!"[^%s])' % (ends, ends), rb'\1"', data)


def unclosed_quote(data: bytes, separator: str) -> int | None:
    """Where a quote opens a cell and does not close it. Arrow would take the next rows into it."""
    ends = re.escape(separator).encode() + rb"\r\n"
    quoted = rb'"(?:[^"]++|"")*+"(?= *(?:[%s]|\Z))' % ends
    sound = re.match(rb'(?:[^"]++|(?<=[^%s])"|%s)*+' % (ends, quoted), data)
    return sound.end() if sound and sound.end() < len(data) else None


def _bare_mark(sample: list[str]) -> str | None:
    """The decimal mark that these bare numbers show, or "" if all are whole. Otherwise None."""
    cells = [cell for cell in sample if cell not in _EMPTY]
    for mark, pattern in _BARE.items():
        if cells and all(map(pattern.fullmatch, cells)) and not are_lists(cells):
            whole = not any(mark in cell for cell in cells)
            return "" if whole else mark if shown_marks(cells) == {mark} else None
    return None


def _has_only(texts: Any, characters: bytes) -> bool:
    for chunk in texts.chunks:
        _, offsets, data = chunk.buffers()
        start, stop = np.frombuffer(offsets, np.int32)[[chunk.offset, chunk.offset + len(chunk)]]
        if start < stop and bytes(data[start:stop]).translate(None, characters):
            return False
    return True


def _bare_numbers(texts: Any, mark: str) -> Floats | None:
    """None unless every cell is one, or is empty."""
    characters = f"0123456789eE+-{mark}".encode()
    if _has_only(texts, characters):
        empty = pc.equal(pc.binary_length(texts), 0)
    else:
        empty = pc.is_in(texts := pc.ascii_trim_whitespace(texts), pa.array(_EMPTY))
        if not _has_only(texts.filter(pc.invert(empty)), characters):
            return None
    texts = pc.if_else(empty, None, texts) if pc.any(empty).as_py() else texts
    if (
        not mark
        and pc.any(
            pc.greater(pc.binary_length(texts.filter(pc.starts_with(texts, "0"))), 1)
        ).as_py()
    ):
        return None  # They are padded, as codes are.
    try:
        return arrow.as_floats(pc.replace_substring(texts, ",", ".") if mark == "," else texts)
    except pa.ArrowInvalid:  # As for 1-2.
        return None


def cells_of(texts: Any) -> Cells:
    """Nearly every cell of a long file is a bare number, which needs no look at its shape."""
    spell = partial(arrow.as_texts, texts)
    sample = texts[:: 1 + len(texts) // SAMPLED_CELLS].to_pylist()
    mark = _bare_mark([cell.strip() for cell in sample])
    values = None if mark is None else _bare_numbers(texts, mark)
    return Cells.of_text(spell()) if values is None else Cells(spell, values, mark=mark)
