"""The parties' data as Python gives it, and the arguments that say how to read it."""

import os
from collections.abc import Collection, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from secure_vfl.api.groups import positions
from secure_vfl.errors import require
from secure_vfl.jobs.party_files import PartyData
from secure_vfl.tables.frames import is_frame, sheet_of
from secure_vfl.tables.sheets import cell_text
from secure_vfl.tables.table import Reading

Folder: TypeAlias = str | os.PathLike[str] | None


def path_of(folder: Folder) -> Path | None:
    return Path(folder).expanduser() if folder else None


def take_reading(options: dict[str, Any], names: Sequence[str] = (), **named: str) -> Reading:
    """A column may stand for a list of them, and go by its position among `names`."""
    keys: tuple[str, ...] = "categorical", "drop", "decimal_mark", "date_order"
    keys += ("positive", "weight", "exposure", "threshold") * ("label" in named)
    own = {key: options.pop(key, None) for key in keys} | named
    for key in (key for key in ("categorical", "drop") if own[key] is not None):
        columns = [own[key]] if isinstance(own[key], str | Integral) else own[key]
        chosen = [names[k] for k in positions(columns, [*names])] if names else columns
        own[key] = [*map(str, chosen)]
    if own.get("positive") is not None:
        own["positive"] = cell_text(np.asarray(own["positive"]).item())
    return Reading.parse(own)


def named_parties(parties: Mapping[str, Any]) -> Mapping[str, Any]:
    named = isinstance(parties, Mapping) and all(isinstance(name, str) for name in parties)
    require(named, "⟨party⟩ does not name the parties", "give {name: path or data frame}")
    return parties


def party_data(
    parties: Mapping[str, Any], id_column: str, codes: Collection[str] = (), training: bool = True
) -> dict[str, PartyData]:
    """Each party's path, or its data frame as a sheet. For a model, `codes` are its categories."""
    found: dict[str, PartyData] = {}
    for name, own in named_parties(parties).items():
        if isinstance(own, str | os.PathLike):
            found[name] = Path(own).expanduser()
            continue
        require(is_frame(own), f"the data of {name} is no path and no data frame", "give one")
        names = [*map(str, own.columns)]
        found[name] = sheet = sheet_of(own, name, names, [id_column, *codes], training)
        if not sheet.has(id_column):
            raise sheet.error(f"it has no column {id_column!r}", "check ⟨id⟩, or reset the index")
    return found
