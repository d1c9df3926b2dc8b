"""The parties' data as Python gives it, and the arguments that say how to read it."""

import os
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from secure_vfl.api.groups import positions
from secure_vfl.errors import require
from secure_vfl.jobs.party_options import PartyData
from secure_vfl.tables.cells import cell_text
from secure_vfl.tables.cuts import split_bins
from secure_vfl.tables.formats.frames import collected, is_frame, series_of, sheet_of
from secure_vfl.tables.options import COLUMNS, LISTS, WRITING, Reading

Key: TypeAlias = str | Sequence[str] | Mapping[str, str | Sequence[str]]
"""The ID column, several that make a key together, or those of each party."""
Folder: TypeAlias = str | os.PathLike[str] | None


def path_of(folder: Folder) -> Path | None:
    return Path(folder).expanduser() if folder else None


def take_reading(options: dict[str, Any], names: Sequence[str] = (), **named: Any) -> Reading:
    """A column may stand for a list of them, and go by its position among `names`."""
    keys = Reading.declared() if "label" in named else Reading.declared(COLUMNS, WRITING)
    own = {key: options.pop(key, None) for key in keys} | named

    if "bins" in options:
        options["bins"], own["edges"] = split_bins(options["bins"])

    def listed(given: Any) -> Any:
        if isinstance(given, Mapping) and not names:
            return {party: listed(columns) for party, columns in given.items()}
        columns: Any = [given] if isinstance(given, str | Integral) else given
        return [*map(str, [names[k] for k in positions(columns, [*names])] if names else columns)]

    own |= {key: listed(own[key]) for key in LISTS if own[key] is not None}
    if own.get("positive") is not None:
        own["positive"] = cell_text(np.asarray(own["positive"]).item())
    reading = Reading.parse(own)
    positions(reading.columns("missing") if names else (), [*names])
    return reading


def named_parties(parties: Mapping[str, Any]) -> Mapping[str, Any]:
    named = isinstance(parties, Mapping) and all(isinstance(name, str) for name in parties)
    require(named, "⟨party⟩ does not name the parties", "give {name: path or data frame}")
    return parties


def party_data(
    parties: Mapping[str, Any], keys: Callable[[str], Sequence[str]]
) -> dict[str, PartyData]:
    """Each party's path, or its data frame as a sheet. `keys` gives a party's ID columns."""
    found: dict[str, PartyData] = {}
    for name, own in named_parties(parties).items():
        if isinstance(own, str | os.PathLike):
            found[name] = Path(own).expanduser()
            continue
        own = collected(own)
        require(is_frame(own), f"the data of {name} is no path and no data frame", "give one")
        found[name] = sheet = sheet_of(own, name, [str(x.name) for x in series_of(own)])
        for column in (x for x in keys(name) if x and not sheet.has(x)):
            raise sheet.error(f"it has no column {column!r}", "check ⟨id⟩, or reset the index")
    return found
