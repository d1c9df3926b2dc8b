"""DuckDB, which decodes Parquet and long CSV files, and never goes online."""

import glob
import os
from functools import cache
from pathlib import Path
from typing import Any

import duckdb

# Its binding raises RuntimeError where a damaged file's bytes get into a message.
FAILURES = duckdb.Error, RuntimeError, UnicodeDecodeError


@cache
def _database(process: int) -> duckdb.DuckDBPyConnection:
    """A forked child needs its own, since its parent's threads are gone."""
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    # That optimiser takes minutes over a query of a thousand columns.
    quick: dict[str, Any] = {
        "enable_external_file_cache": False,
        "disabled_optimizers": "common_subexpressions",
    }
    return duckdb.connect(config={**offline, **quick})


def cursor() -> duckdb.DuckDBPyConnection:
    return _database(os.getpid()).cursor().execute("SET enable_progress_bar = false")


def literally(path: Path) -> str:
    return glob.escape(str(path.resolve()))
