"""Which files of a folder make one Parquet table, and the columns that its subfolders name."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from secure_vfl.errors import DataError
from secure_vfl.tables.cells import TEXT, Cells

SUFFIXES = ".parquet", ".pq", ".parq"
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
# These keep deleted and outdated rows in their files, and only their logs tell which.
_LOGS = {
    "Delta Lake": "_delta_log",
    "Iceberg": "metadata/*.metadata.json*",
    "Hudi": ".hoodie",
    "Paimon": "snapshot/snapshot-[0-9]*",
    "Spark streaming": "_spark_metadata",
}


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:  # Hive gives its files no suffix.
        return path.suffix.lower() in SUFFIXES or file.read(4) == b"PAR1"


def _refuse_logged_tables(path: Path, files: Sequence[Path]) -> None:
    """Also where `path` is one partition or one file of such a table."""
    folders = {path.resolve(), *(folder for file in files for folder in file.resolve().parents)}
    for name, log in _LOGS.items():
        if any(any(folder.glob(log)) for folder in folders):
            raise DataError(
                f"{path}: it holds files of a table in the format of {name}, which keep deleted "
                "and outdated rows",
                f"read the table with a library for {name}, and save its rows as plain Parquet",
            )


def table_files(path: Path) -> list[Path]:
    """As Spark and Arrow do, it passes over names that begin with a dot or an underscore."""
    files = [path]
    if path.is_dir():
        shown = (x for x in sorted(path.rglob("*")) if x.is_file())
        shown = (x for x in shown if not any(y[0] in "._" for y in x.relative_to(path).parts))
        files = [*filter(_is_parquet, shown)]
    _refuse_logged_tables(path, files)
    if not files:
        raise DataError(f"{path}: it is a folder with no Parquet files", "name a file")
    return files


def partitions(path: Path, files: list[Path], lengths: list[int]) -> Iterator[tuple[str, Cells]]:
    """A folder such as `region=north` gives its rows a column."""
    folders = [file.relative_to(path).parts[:-1] for file in files]
    pairs = [[name.split("=", 1) for name in folder if "=" in name] for folder in folders]
    keys = [{unquote(key): unquote(value) for key, value in named} for named in pairs]
    for name in dict.fromkeys(key for named in keys for key in named):
        texts = np.array([named.get(name, "").replace(_NO_VALUE, "") for named in keys], TEXT)
        yield name, Cells.of_text(np.repeat(texts, lengths))
