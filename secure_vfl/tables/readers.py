"""Opens a party's file by its suffix. A damaged one gets one line."""

import csv
import gzip
import struct
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path
from xml.parsers.expat import ExpatError

from python_calamine import CalamineError, PasswordError
from xlrd import XLRDError
from xlrd.compdoc import CompDocError

from secure_vfl.errors import DataError, SecureVflError
from secure_vfl.tables import database, parquet, workbooks
from secure_vfl.tables.headers import Anchor
from secure_vfl.tables.options import Reading
from secure_vfl.tables.remembered import Layout
from secure_vfl.tables.sheets import Sheet
from secure_vfl.tables.text_files import read_text

_SAVE_AGAIN = "save it again as CSV, xlsx or Parquet, with no password"
_CODECS = ".gzip", ".snappy", ".zstd"  # As in pandas' own example, df.parquet.gzip.
_UNREADABLE = (
    *(CalamineError, PasswordError, XLRDError, CompDocError, *database.FAILURES, csv.Error),
    *(EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, ExpatError, struct.error),
    # What the decoders raise where a file's parts contradict each other.
    *(ArithmeticError, AssertionError, LookupError, SyntaxError, TypeError, ValueError),
)


def _read_text(path: Path, anchor: Anchor, reading: Reading, as_text: Collection[str]) -> Sheet:
    """One `encoding` serves all the parties, so a file that is UTF-8 is read as that."""
    for encoding in filter(None, ["utf-8", reading.encoding or ""]):
        try:
            return read_text(path, anchor, encoding, as_text)
        except UnicodeError:
            continue
    remedy = "name its encoding, as in ⟨encoding=cp1252⟩ or utf-16, or save it as CSV (UTF-8)"
    tried = f", nor {reading.encoding}" * bool(reading.encoding)
    raise DataError(f"{path}: it is not UTF-8 text{tried}", remedy)


def read_sheet(
    path: Path,
    reading: Reading,
    anchor: str | None = None,
    lazily: bool = False,
    trained: Layout | None = None,
) -> Sheet:
    """The header is the first row that names the `anchor`, which is the ID unless it is given.

    `lazily` leaves the numeric features of a large Parquet table on disk.
    """
    column = Anchor(anchor or reading.key[0], bool(reading.no_header))
    suffix, as_text = path.suffix.lower(), (*reading.key, *reading.categorical)
    try:
        if not path.stat().st_size and path.is_file():
            raise DataError(f"{path}: it is empty", "export the table again")
        if {*parquet.SUFFIXES} & {
            suffix,
            *path.suffixes[-2:-1] * (suffix in _CODECS),
        } or path.is_dir():
            in_days = not (trained and trained.ticks)
            needed = reading.in_memory if lazily else None
            return parquet.read_parquet(path, column, as_text, needed, in_days)
        if suffix in workbooks.SUFFIXES:
            return workbooks.read_workbook(path, column, reading.sheet or "", trained or Layout())
        return _read_text(path, column, reading, as_text)
    except SecureVflError:
        raise
    except BaseException as error:
        if isinstance(error, OSError) and error.filename:
            raise DataError(f"{path}: {error.strerror}", "check the path") from None
        # calamine is written in Rust, whose panics have a class that cannot be imported.
        if isinstance(error, (*_UNREADABLE, OSError)) or type(error).__name__ == "PanicException":
            cause = f"{path}: it is damaged, or not what its name says"
            raise DataError(cause, _SAVE_AGAIN) from None
        raise
