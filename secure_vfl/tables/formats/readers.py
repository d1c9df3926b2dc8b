"""Opens a party's file by its suffix. A damaged one gets one line."""

import gzip
import struct
import zipfile
import zlib
from pathlib import Path
from xml.parsers.expat import ExpatError

from pyarrow import ArrowException
from python_calamine import CalamineError, PasswordError
from xlrd import XLRDError
from xlrd.compdoc import CompDocError

from secure_vfl.errors import DataError, SecureVflError
from secure_vfl.tables.formats import parquet_folders, workbooks
from secure_vfl.tables.formats.headers import Anchor
from secure_vfl.tables.formats.parquet import read_parquet
from secure_vfl.tables.formats.text_files import read_text
from secure_vfl.tables.options import Reading
from secure_vfl.tables.remembered import Layout
from secure_vfl.tables.sheets import Sheet

_SAVE_AGAIN = "save it again as CSV, xlsx or Parquet, with no password"
_CODECS = ".gzip", ".snappy", ".zstd"  # As in pandas' own example, df.parquet.gzip.
_UNREADABLE = (
    *(CalamineError, PasswordError, XLRDError, CompDocError, ArrowException, OSError),
    *(EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, ExpatError, struct.error),
    # What the decoders raise where a file's parts contradict each other.
    *(
        ArithmeticError,
        AssertionError,
        LookupError,
        RuntimeError,
        SyntaxError,
        TypeError,
        ValueError,
    ),
)


def _read(path: Path, reading: Reading, anchor: Anchor, lazily: bool, trained: Layout) -> Sheet:
    if not path.stat().st_size and path.is_file():
        raise DataError(f"{path}: it is empty", "export the table again")
    suffix = (path.with_suffix("") if path.suffix.lower() in _CODECS else path).suffix.lower()
    if suffix in parquet_folders.SUFFIXES or path.is_dir():
        return read_parquet(path, anchor, reading.in_memory if lazily else None, trained)
    if suffix in workbooks.SUFFIXES:
        return workbooks.read_workbook(path, anchor, reading.sheet or "", trained)
    return read_text(path, anchor, reading)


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
    try:
        return _read(path, reading, column, lazily, trained or Layout())
    except SecureVflError:
        raise
    except MemoryError:
        cause = f"{path}: there is not enough memory to read it"
        raise DataError(cause, "allow more, or keep fewer rows or columns") from None
    except BaseException as error:
        if isinstance(error, OSError) and error.filename:
            raise DataError(f"{path}: {error.strerror}", "check the path") from None
        # calamine is written in Rust, whose panics have a class that cannot be imported.
        if isinstance(error, _UNREADABLE) or type(error).__name__ == "PanicException":
            cause = f"{path}: it is damaged, or not what its name says"
            raise DataError(cause, _SAVE_AGAIN) from None
        raise
