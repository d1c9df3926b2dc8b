"""Runs a suite's cells, and journals each result so that an interrupted run can go on."""

import contextlib
import hashlib
from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path

import msgspec

from secure_vfl import migrations
from secure_vfl.errors import DataError, SecureVflError, WorkerError, as_key, spelled
from secure_vfl.files import upgraded
from secure_vfl.lab.bench.cells import Cell, Row
from secure_vfl.lab.bench.choices import Cells, followed_up
from secure_vfl.lab.bench.suite import Suite, schemes_to_train_with
from secure_vfl.migrations import Data
from secure_vfl.registry import blame
from secure_vfl.stores.names import JOURNAL
from secure_vfl.typed import Record
from secure_vfl.workers import each


class Entry(Record, frozen=True, kw_only=True):
    version: int = migrations.JOURNAL.version
    cell: str
    """A digest of the cell, and of its files' sizes and times."""
    labels: Row
    """What its options came to, so that a run is never shown under another default."""
    row: Row


def _attempt(action: Callable[[], Row]) -> Row:
    try:
        with spelled(as_key):
            return {"status": "ok", **action()}
    except WorkerError:
        raise
    except SecureVflError as error:
        return {"status": "failed", "error": str(error)}
    except Exception as error:  # Its text might hold a cell's value.
        return {"status": "failed", "error": blame(error) or type(error).__name__}


def _run(cell: Cell) -> Row:
    return _attempt(cell.run)


def _finished(journal: Path) -> dict[str, Entry]:
    entries = {}
    for line in journal.read_bytes().splitlines() if journal.is_file() else []:
        # An interruption can cut a line short.
        with contextlib.suppress(msgspec.DecodeError, RecursionError, UnicodeError):
            document = msgspec.json.decode(line, type=Data)
            document = upgraded(document, migrations.JOURNAL, journal, "choose another ⟨out⟩")
            entry = msgspec.convert(document, Entry)
            entries[entry.cell] = entry
    return {key: entry for key, entry in entries.items() if entry.row.get("status") == "ok"}


def _digest(cell: object, stamps: object) -> str:
    return hashlib.sha256(msgspec.json.encode([cell, stamps], order="sorted")).hexdigest()


def _earlier_run(entries: dict[str, Entry], cell: Cell, stamps: object) -> Row | None:
    for spelling in (cell, *migrations.earlier_spellings(msgspec.to_builtins(cell))):
        entry = entries.get(_digest(spelling, stamps))
        if entry and entry.labels.items() <= cell.labels().items():
            return entry.row
    return None


def _append(journal: Path, entry: Entry) -> None:
    try:
        journal.parent.mkdir(parents=True, exist_ok=True)
        with journal.open("ab") as file:
            file.write(b"\n" + msgspec.json.encode(entry))
    except OSError as error:
        raise DataError(
            f"{journal}: {error.strerror}", "put that right, and run it again to resume"
        ) from None


def _rows(suite: Suite, folder: Path, report: Callable[[str], None], named: Cells) -> list[Row]:
    stamps = {name: source.stamps() for name, source in suite.sources.items()}

    def key_of(cell: Cell) -> str:
        return _digest(cell, stamps.get(cell.group[0]))

    entries, cells = _finished(folder / JOURNAL), {key_of(cell): cell for _, cell in named}
    rows = {
        key: row
        for key, cell in cells.items()
        if entries and (row := _earlier_run(entries, cell, stamps.get(cell.group[0])))
    }
    due = sorted(
        (k for k in cells if k not in rows), key=lambda k: (cells[k].timed, cells[k].group)
    )
    located = {name: source.for_a_worker() for name, source in suite.sources.items()}
    for key in due:
        if own := located.get(cells[key].group[0]):
            cells[key] = msgspec.structs.replace(cells[key], source=own)
    shared = [(cells[key],) for key in due if not cells[key].timed]
    results = chain(
        each(_run, shared, holds_gil=True, ahead=32),
        (_run(cells[key]) for key in due[len(shared) :]),
    )
    for done, key in enumerate(due, len(cells) - len(due) + 1):
        report(f"running: cell {done:,} of {len(cells):,} {cells[key].group[0]}")
        rows[key] = next(results)
        _append(folder / JOURNAL, Entry(cell=key, labels=cells[key].labels(), row=rows[key]))

    report("pricing: measuring unit costs")
    table = []
    for experiment, cell in named:
        row = rows[key_of(cell)]
        row = _attempt(partial(cell.priced, row)) if row["status"] == "ok" else row
        labels = {"experiment": experiment, **cell.labels(), "repeat": cell.repeat}
        table.append(labels | row | {"_cell": cell})
    return table


def run_suite(suite: Suite, folder: Path, report: Callable[[str], None]) -> list[Row]:
    run = partial(_rows, suite, folder, report)
    table = run(suite.cells)
    if suite.file.measure:
        report("pricing: the choices under every scheme")
        table += followed_up(table, schemes_to_train_with(suite), suite.file.measure, run)
    return [{name: x for name, x in row.items() if not name.startswith("_")} for row in table]
