"""`inspect` as the command line and Python offer it: one party's file, and no partner."""

from pathlib import Path

from msgspec import structs

from secure_vfl.agreed.settings import Settings
from secure_vfl.errors import spell
from secure_vfl.jobs.party_options import PartyData
from secure_vfl.stores.record import Summary
from secure_vfl.tables.formats.headers import NoHeaderError
from secure_vfl.tables.formats.readers import read_sheet
from secure_vfl.tables.inspection import Inspection, likely_id
from secure_vfl.tables.options import Reading
from secure_vfl.tables.sheets import Sheet

VERSION = 1


def _read(path: Path, reading: Reading) -> Sheet:
    """With no column named, the header is the row that has `id`, or else the first full one."""
    if anchor := reading.key[0] or reading.label or "@1" * bool(reading.no_header):
        return read_sheet(path, reading, anchor, lazily=True)
    try:
        return read_sheet(path, reading, "id", lazily=True)
    except NoHeaderError:
        return read_sheet(path, reading, "@1", lazily=True)


def inspect(
    data: PartyData, reading: Reading, min_support: int | None, repeated_ids: bool
) -> Summary:
    """It lists every column's error, where training would stop at the first."""
    declared = Settings.declared()["min_support"]
    least = declared.default if min_support is None else declared.checked(min_support)
    sheet = data if isinstance(data, Sheet) else _read(data, reading)
    notes = []
    if not reading.id and (guess := likely_id(sheet, reading)):
        reading = structs.replace(reading, id=guess)
        if isinstance(data, Path) and sheet.on_disk:  # The ID has to be in memory.
            sheet = read_sheet(data, reading, lazily=True)
        notes.append(spell(f"took column {guess} for the ID; ⟨id⟩ names another"))
    found = Inspection(sheet, reading, least, repeated_ids)
    return {
        "version": VERSION,
        "file": sheet.source,
        "rows": len(found.sheet.lines),
        "features": sum(own["features"] for own in found.columns),
        "columns": found.columns,
        "notes": [*notes, *found.sheet.notes],
        "warnings": found.warnings,
        "errors": found.errors,
    }
