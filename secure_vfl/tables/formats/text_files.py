"""Reads CSV and TSV files, as people save them."""

import codecs
import gzip
import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from secure_vfl.arrays import Rows
from secure_vfl.errors import DataError
from secure_vfl.tables.cells import Cells
from secure_vfl.tables.formats import arrow, delimited
from secure_vfl.tables.formats.headers import HEADER_SEARCH_LINES, Anchor
from secure_vfl.tables.formats.stray_rows import SEPARATORS, tidied, without_notes
from secure_vfl.tables.options import Reading
from secure_vfl.tables.sheets import Sheet, check_size, places_of

MAX_LINE = 1 << 20
_LINE, _BREAK = re.compile(rb"[^\r\n]*+(?:\r\n?|\n)"), r"\r\n?|\n"


def _check_meant(path: Path, data: bytearray, reading: Reading) -> None:
    """An encoding that is meant for another file would garble this one's IDs and levels."""
    other = not codecs.lookup(reading.encoding or "utf-8").name.startswith("utf-8")
    if other and len(data.decode(errors="ignore").encode()) == len(data):
        cause = (
            f"{path}: it is UTF-8, and {reading.encoding} was named for all parties or in training"
        )
        raise DataError(cause, "name each party's own, as in ⟨encoding=PARTY=utf-8⟩")


def _as_utf8(path: Path, reading: Reading) -> bytes:
    encoding = reading.encoding
    check_size(path, text_bytes=path.stat().st_size)
    data = bytearray()
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        while block := file.read(1 << 22):
            data += block
            check_size(path, text_bytes=len(data))
    if "encoding" in reading.shared and not data.isascii():
        _check_meant(path, data, reading)
    try:
        text = data.decode(encoding or "utf-8").removeprefix("\ufeff")
    except UnicodeError:
        text = "\0"
    if "\0" in text[:2]:  # UTF-16 with no mark passes for UTF-8.
        remedy = "name its encoding, as in ⟨encoding=cp1252⟩, utf-16 or utf-8, for each party"
        raise DataError(f"{path}: it is not {encoding or 'UTF-8'} text", remedy)
    return (text if text.endswith(("\r", "\n")) else f"{text}\n").encode()


def _count_lines(data: bytes, stop: int | None = None) -> int:
    """Those that end before the `stop`."""
    returns = data.count(b"\r", 0, stop) - data.count(b"\r\n", 0, stop) if b"\r" in data else 0
    return data.count(b"\n", 0, stop) + returns


def _is_even(rows: list[list[str]]) -> bool:
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    return 2 * max(widths.values(), default=0) > sum(map(bool, rows))


def _find_table(path: Path, head: list[bytes], anchor: Anchor) -> tuple[list[list[str]], str]:
    """The lines up to its first row, as cells, and its separator."""
    if not b"".join(head).strip():
        raise DataError(f"{path}: it is empty", "export the table again")
    if max(map(len, head)) > MAX_LINE:
        cause = f"{path}: a line has over {MAX_LINE:,} characters"
        raise DataError(cause, "save it again as CSV, xlsx or Parquet")

    def cut(separator: str) -> list[list[str]]:
        """Each line is tried as a start, so a title's stray quote hides no row after it."""
        texts = (b"".join(head[k : k + 10]) for k in range(min(len(head), HEADER_SEARCH_LINES)))
        texts = (delimited.without_spaces_before_quotes(text, separator) for text in texts)
        return [delimited.first_row(text, separator) for text in texts]

    rows = {separator: cut(separator) for separator in SEPARATORS}
    if anchor.positional:  # A comma may be a decimal mark, so it comes last.
        chosen = next((x for x in SEPARATORS[::-1] if _is_even(rows[x])), SEPARATORS[0])
        rows = {chosen: rows[chosen]}
    found = {x: k for x, cells in rows.items() if (k := anchor.first_row(cells)) is not None}
    if not found:
        raise anchor.missing(path, [cell for cells in rows.values() for cell in cells[0]])
    separator = min(found, key=lambda x: (found[x], -len(rows[x][found[x]])))
    return rows[separator][: found[separator] + 1], separator


class _Body(NamedTuple):
    table: Any
    lines: Rows
    lone: dict[int, str]
    """The lines that have a single cell."""


def _line_numbers(table: Any, odd: list[Any], line_count: int) -> tuple[Rows, Rows]:
    """Of the table's rows and of the odd ones, from 0. A quoted cell may hold line breaks."""
    places = np.array([row.number - 1 for row in odd], np.int64)
    taken = np.ones(table.num_rows + len(odd), np.int64)
    regular = np.delete(np.arange(len(taken)), places)
    if len(taken) < line_count:
        taken[regular] += sum(pc.count_substring_regex(x, _BREAK).to_numpy() for x in table.columns)
        taken[places] += np.array([len(re.findall(_BREAK, row.text)) for row in odd], np.int64)
    starts = taken.cumsum() - taken
    return starts[regular], starts[places]


def _read_body(
    path: Path, data: bytes, first_line: int, separator: str, header: list[str]
) -> _Body:
    """A row may lack the header's unnamed last cells, or have empty ones beyond them."""
    if b'"' in data and (place := delimited.unclosed_quote(data, separator)) is not None:
        line = first_line + _count_lines(data, place)
        raise DataError(f"{path}: line {line} is not CSV (a quote is left open)", "close it")
    width, odd = len(header), list[Any]()
    check_size(path, width, line_count := _count_lines(data))
    table = delimited.parse(data, separator, width, odd.append)
    lines, odd_lines = (first_line + x for x in _line_numbers(table, odd, line_count))
    named = max(k + 1 for k, name in enumerate(header) if name.strip())
    lone, mended = {}, {}
    for line, row in zip(odd_lines.tolist(), odd, strict=True):
        kept, *beyond = row.text.rsplit(separator, max(0, row.actual_columns - width))
        if not row.text.strip(f'{separator} \t"'):
            continue
        if row.actual_columns == 1 < named:
            lone[line] = row.text
        elif row.actual_columns < named or any(cell.strip(' \t"') for cell in beyond):
            raise DataError(
                f"{path}: line {line} has {row.actual_columns} cells, but the header has {named}",
                "complete the row, and quote any cell that holds the separator",
            )
        else:
            mended[line] = kept + separator * (width - row.actual_columns) + "\n"
    if mended:
        more = delimited.parse("".join(mended.values()).encode(), separator, width, odd.append)
        order = (lines := np.append(lines, [*mended])).argsort()
        table, lines = pa.concat_tables([table, more]).take(order), lines[order]
    return _Body(table, lines, lone)


def read_text(path: Path, anchor: Anchor, reading: Reading) -> Sheet:
    data = _as_utf8(path, reading)
    head = [line[0] for line in islice(_LINE.finditer(data), 2 * HEADER_SEARCH_LINES)]
    (*above, first), separator = _find_table(path, head, anchor)
    names, headed = anchor.names(path, first), not anchor.headerless
    header = first if headed else names
    data = data[sum(map(len, head[: len(above)])) :]
    data = delimited.without_spaces_before_quotes(data, separator)
    table, lines, lone = _read_body(path, data, len(above) + 1, separator, header)
    del data
    if headed:
        table, lines = table.slice(1), lines[1:]
    texts = {k for name in (*reading.key, *reading.categorical) for k in places_of(name, names)}
    columns = [
        Cells.of_text(arrow.as_texts(column)) if k in texts else delimited.cells_of(column)
        for k, column in enumerate(table.columns)
    ]
    sheet = Sheet(str(path), names, columns, lines, "line", (), separator, headed)
    return without_notes(tidied(sheet, header, above), lone)
