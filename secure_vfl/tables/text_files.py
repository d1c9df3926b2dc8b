"""Reads CSV and TSV files, as people save them."""

import csv
import gzip
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from secure_vfl.arrays import Rows
from secure_vfl.errors import DataError
from secure_vfl.tables import long_text
from secure_vfl.tables.cells import TEXT, Cells
from secure_vfl.tables.headers import HEADER_SEARCH_LINES, Anchor, tidied
from secure_vfl.tables.long_text import MAX_LINE
from secure_vfl.tables.sheets import Sheet, check_size, places_of

SEPARATORS, BLOCK_CELLS, LONG_BYTES, SAMPLED_ROWS = ",;\t|", 200_000, 1 << 20, 1_000
MOST_PACKED = 1_000  # gzip shrinks nothing much further.


class _Row(NamedTuple):
    line: int
    cells: list[str]


def _open(path: Path, mode: str, **options: Any) -> Any:
    return (gzip.open if path.suffix.lower() == ".gz" else open)(path, mode, **options)


def _count_lines(path: Path) -> int:
    """Those up to the last that holds anything. It refuses a file that is too large unpacked."""
    total, ends, trailing = 0, 0, 0
    with _open(path, "rb") as file:
        while block := file.read(1 << 22):
            check_size(path, text_bytes=(total := total + len(block)))
            ends += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            used = len(block.rstrip(b"\r\n"))
            trailing = block.count(b"\n", used) + (0 if used else trailing)
    return ends - trailing + 1


def _bounded_lines(path: Path, file: IO[str]) -> Iterator[str]:
    total = 0
    while line := file.readline(MAX_LINE + 1):
        check_size(path, text_bytes=(total := total + len(line)))
        if len(line) > MAX_LINE:
            cause = f"{path}: a line has over {MAX_LINE:,} characters"
            raise DataError(cause, "save it again as CSV, xlsx or Parquet")
        yield line


def _csv_rows(path: Path, lines: Iterable[str], separator: str, skipped: int) -> Iterator[_Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            yield _Row(line, cells)
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{path}: line {line} is not CSV ({error})", "check its quotes") from None


def _row_at(head: list[str], start: int, separator: str) -> list[str]:
    """It may run over several lines. A title's stray quote must not hide the rows after it."""
    try:
        return next(csv.reader(head[start:], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []


def _is_even(rows: list[list[str]]) -> bool:
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    return 2 * max(widths.values(), default=0) > sum(map(bool, rows))


def _find_table(path: Path, head: list[str], anchor: Anchor) -> tuple[int, str]:
    """How many lines come before it, and its separator."""
    if not "".join(head).strip():
        raise DataError(f"{path}: it is empty", "export the table again")
    starts = range(min(len(head), HEADER_SEARCH_LINES))
    cut = {own: [_row_at(head, start, own) for start in starts] for own in SEPARATORS}
    if anchor.positional:  # A comma may be a decimal mark, so it comes last.
        chosen = next((own for own in SEPARATORS[::-1] if _is_even(cut[own])), SEPARATORS[0])
        cut = {chosen: cut[chosen]}
    found = {own: k for own, rows in cut.items() if (k := anchor.first_row(rows)) is not None}
    if not found:
        raise anchor.missing(path, [cell for rows in cut.values() for cell in rows[0]])
    separator = min(found, key=lambda own: (found[own], -len(cut[own][found[own]])))
    return found[separator], separator


def _regular(
    path: Path, header: list[str], rows: Iterable[_Row], notes: list[str]
) -> Iterator[_Row]:
    named = max(k + 1 for k, name in enumerate(header) if name.strip())
    for row in rows:
        line, cells = row
        if len(cells) == len(header):
            yield row
        elif not any(map(str.strip, cells)):
            continue
        elif len(cells) == 1 < named:
            notes.append(f"left out line {line}, which is no row of the table")
        elif len(cells) < named or any(map(str.strip, cells[len(header) :])):
            raise DataError(
                f"{path}: line {line} has {len(cells)} cells, but the header has {named}",
                "complete the row, and quote any cell that holds the separator",
            )
        else:
            yield _Row(line, cells[: len(header)] + [""] * (len(header) - len(cells)))


def _gather(path: Path, width: int, rows: Iterator[_Row]) -> tuple[list[Cells], Rows]:
    lines, parts = list[int](), [np.empty((0, width), TEXT)]
    while block := list(islice(rows, BLOCK_CELLS // width)):
        lines += [row.line for row in block]
        check_size(path, width, len(lines))
        parts.append(np.strings.strip(np.array([row.cells for row in block], TEXT)))
    columns = [np.concatenate([part[:, k] for part in parts]) for k in range(width)]
    return [*map(Cells.of_text, columns)], np.array(lines, np.int64)


def read_text(path: Path, anchor: Anchor, encoding: str, as_text: Collection[str]) -> Sheet:
    """A long and regular file is converted by whole columns, except for those `as_text`."""
    check_size(path, text_bytes=(size := path.stat().st_size))
    unpacked = size * (MOST_PACKED if path.suffix.lower() == ".gz" else 1)
    line_count = _count_lines(path) if unpacked >= LONG_BYTES else 0
    with _open(path, "rt", encoding=encoding, newline="") as file:
        lines = _bounded_lines(path, file)
        head = [line.removeprefix("\ufeff") for line in islice(lines, 2 * HEADER_SEARCH_LINES)]
        if "\0" in "".join(head[:1]):  # UTF-16 with no mark passes for UTF-8.
            raise UnicodeError
        skipped, separator = _find_table(path, head, anchor)
        rows = _csv_rows(path, chain(head[skipped:], lines), separator, skipped)
        names, notes = anchor.names(path, (first := next(rows)).cells), list[str]()
        check_size(path, len(names), line_count)
        header = names if anchor.headerless else first.cells
        if anchor.headerless:
            notes += [f"left out line {k + 1}, a title" for k in range(skipped) if head[k].strip()]
        rows = _regular(path, header, chain([first] * anchor.headerless, rows), notes)
        sample, found = [*islice(rows, min(SAMPLED_ROWS, BLOCK_CELLS // len(names)))], None
        if line_count and sample and encoding == "utf-8":
            numbers = np.arange(sample[0].line, line_count + 1)
            texts = {k for name in as_text for k in places_of(name, names)}
            read = long_text.columns(path, separator, numbers, [x.cells for x in sample], texts)
            found = (read, numbers) if read else None
        columns, numbers = found or _gather(path, len(names), chain(sample, rows))
    sheet = Sheet(
        str(path), names, columns, numbers, "line", (*notes,), separator, not anchor.headerless
    )
    return tidied(sheet, header)
