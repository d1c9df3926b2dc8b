"""Reads a Parquet file, or a folder of them, and keeps each column's type."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from secure_vfl.arrays import Floats, Rows
from secure_vfl.errors import DataError
from secure_vfl.tables.cells import Cells
from secure_vfl.tables.formats import arrow
from secure_vfl.tables.formats.frame_notes import frame_notes
from secure_vfl.tables.formats.headers import Anchor
from secure_vfl.tables.formats.parquet_folders import partitions, table_files
from secure_vfl.tables.formats.stamps import Stamped
from secure_vfl.tables.remembered import Layout
from secure_vfl.tables.sheets import Sheet, check_size, places_of

MEMORY_CELLS = 10_000_000  # A larger table is trained on from disk.
BUNCH_CELLS, BATCH_ROWS = 5_000_000, 1 << 18
_DAYS_OF_AN_INTERVAL = 30, 1, 1 / 86_400e3  # It counts months, days and milliseconds.


def _numbered(names: Sequence[str]) -> list[tuple[str, int]]:
    """Each name, and how many columns before it have the same."""
    return [(name, names[:place].count(name)) for place, name in enumerate(names)]


def _interval_days(column: Any) -> Any:
    cells = column.to_pylist()
    counts = np.frombuffer(b"".join(cell or bytes(12) for cell in cells), "<u4").reshape(-1, 3)
    years, months = np.divmod(counts[:, 0], 12)
    days = 365.25 * years + np.column_stack([months, counts[:, 1:]]) @ _DAYS_OF_AN_INTERVAL
    return pa.array(days, mask=np.array([cell is None for cell in cells]))


class _File:
    def __init__(self, path: Path) -> None:
        self.stamp = Stamped.of(path)
        with self._opened() as file:
            metadata, self.schema = file.metadata, file.schema_arrow
            self._intervals = {x.path for x in file.schema if x.converted_type == "INTERVAL"}
        self.notes = frame_notes(metadata.metadata or {})
        lengths = (metadata.row_group(k).num_rows for k in range(metadata.num_row_groups))
        self.group_starts = [0, *accumulate(lengths)]
        self.rows = self.group_starts[-1]
        self.types = dict(zip(_numbered(self.schema.names), self.schema.types, strict=True))

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        streaming = {"pre_buffer": False, "buffer_size": 1 << 16}
        try:
            with pq.ParquetFile(
                self.stamp.path, coerce_int96_timestamp_unit="us", **streaming
            ) as file:
                yield file
        except (pa.ArrowInvalid, OSError):
            raise DataError(f"{self.stamp.path}: it is damaged", "save it again") from None
        finally:
            self.stamp.check()

    def holds_numbers(self, key: tuple[str, int]) -> bool:
        return arrow.is_number(self.types[key]) and key[0] not in self.notes.duration_units

    @staticmethod
    def _picked(table: Any, keys: Sequence[tuple[str, int]]) -> list[Any]:
        return [table.column(table.schema.get_all_field_indices(name)[k]) for name, k in keys]

    def batches(self, keys: Sequence[tuple[str, int]], groups: range, size: int) -> Iterator[Any]:
        names = [*dict.fromkeys(name for name, _ in keys)]
        with self._opened() as file:
            for batch in file.iter_batches(size, [*groups], names, use_threads=False):
                yield self._picked(batch, keys)

    def columns(self, keys: Sequence[tuple[str, int]], trained: Layout) -> list[Any]:
        with self._opened() as file:
            table = file.read([*dict.fromkeys(name for name, _ in keys)], use_threads=False)
        columns, noted = self._picked(table, keys), self.notes.duration_units
        for place, ((name, _), column) in enumerate(zip(keys, columns, strict=True)):
            if name in self._intervals:
                columns[place] = _interval_days(column)
            elif name in noted or pa.types.is_duration(column.type):
                unit = getattr(column.type, "unit", None) or noted[name]
                in_ticks = trained.ticks or (trained.arrow_ticks and name not in noted)
                ticks = column.cast(pa.int64())
                columns[place] = ticks if in_ticks else ticks.cast(pa.duration(unit))
        return columns


class ParquetFiles:
    """The numeric columns that stay on disk. It is a `sheets.OnDisk`."""

    def __init__(self, files: list[_File], keys: dict[int, tuple[str, int]]) -> None:
        self._files, self._keys = files, keys
        self._starts = [0, *accumulate(file.rows for file in files)]
        self._bunch: dict[int, Floats] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_bunch": {}}

    @property
    def group_starts(self) -> Rows:
        pairs = zip(self._starts, self._files, strict=False)
        return np.concatenate([start + np.array(file.group_starts[:-1]) for start, file in pairs])

    def batches(
        self, indices: Sequence[int], rows: range, size: int
    ) -> Iterator[tuple[int, list[Floats]]]:
        keys = [self._keys[index] for index in indices]
        for start, file in zip(self._starts, self._files, strict=False):
            edges = start + np.array(file.group_starts)
            first = int(np.searchsorted(edges[1:], rows.start, "right"))
            groups = range(first, int(np.searchsorted(edges[:-1], rows.stop)))
            row = int(edges[first])
            for columns in file.batches(keys, groups, size) if groups else ():
                yield row, [*map(arrow.as_floats, columns)]
                row += len(columns[0])

    def numbers(self, index: int) -> Floats:
        """Opening a file takes time for each of its columns, so the next ones are read with it."""
        if index not in (bunch := self._bunch):
            count = self._starts[-1]
            indices = [k for k in self._keys if k >= index][: max(1, BUNCH_CELLS // count)]
            bunch = {k: np.full(count, np.nan) for k in indices}
            for row, columns in self.batches(indices, range(count), BATCH_ROWS):
                for k, values in zip(indices, columns, strict=True):
                    bunch[k][row : row + len(values)] = values
            self._bunch = bunch
        return bunch[index]


def _joined(path: Path, name: str, pieces: list[Any]) -> Cells:
    """A file in which the column is empty may give it any type."""
    if len(pieces) == 1:
        return arrow.cells_of(pieces[0])
    tables = [
        pa.table({name: pa.nulls(len(piece)) if piece.null_count == len(piece) else piece})
        for piece in pieces
    ]
    try:
        return arrow.cells_of(pa.concat_tables(tables, promote_options="permissive").column(0))
    except (pa.ArrowTypeError, pa.ArrowInvalid):
        cause = f"{path}: column {name!r} has another type in some of its files"
        raise DataError(cause, "save them all with one schema") from None


def read_parquet(
    path: Path, anchor: Anchor, needed: Collection[str] | None, trained: Layout
) -> Sheet:
    """If `needed` is given, the other numeric columns of a large table stay on disk."""
    paths = table_files(path)
    first, *others = files = [*map(_File, paths)]
    lengths, keys = [file.rows for file in files], [*first.types]
    check_size(path, len(keys))
    check_size(path, rows=(count := sum(lengths)))
    for other, file in zip(paths, files, strict=True):
        if file.types.keys() != first.types.keys():
            cause = f"{other}: its columns differ from those of {paths[0]}"
            raise DataError(cause, "keep one table")
    stored = first.schema.names
    extra = [*partitions(path, paths, lengths), *(first.notes.ranges(count) if not others else ())]
    added = {name: cells for name, cells in extra if not places_of(name, stored)}
    names = [name.strip() for name in (*stored, *added)]
    if not places_of(anchor.name, names):
        raise anchor.missing(path, names)
    if not count:
        raise DataError(f"{path}: it has no rows", "export the rows too")
    staying = {}
    if needed is not None and count * len(names) > MEMORY_CELLS:
        held = {k for name in needed for k in places_of(name, names)}
        numeric = [all(file.holds_numbers(key) for file in files) for key in keys]
        staying = {k: key for k, key in enumerate(keys) if numeric[k] and k not in held}
    check_size(path, len(names) - len(staying), count)
    wanted = {k: key for k, key in enumerate(keys) if k not in staying}
    pieces = zip(*(file.columns([*wanted.values()], trained) for file in files), strict=True)
    read = {k: _joined(path, names[k], [*x]) for k, x in zip(wanted, pieces, strict=True)}
    columns = [read.get(k, Cells.of_floats(np.empty(0))) for k in range(len(keys))]
    index = first.notes.index_names
    return Sheet(
        str(path),
        names,
        [*columns, *added.values()],
        np.arange(1, count + 1),
        "row",
        row_labels=frozenset(k for k, name in enumerate((*stored, *added)) if name in index),
        on_disk=dict.fromkeys(staying, ParquetFiles(files, staying)),
    )
