"""The models that a folder keeps, and putting one of them in use."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from secure_vfl.errors import DataError
from secure_vfl.files import locked, read_record
from secure_vfl.migrations import UNCHANGED
from secure_vfl.stores import history
from secure_vfl.stores.folders import RoleFile
from secure_vfl.stores.names import DRAFT, EARLIER, OF_TRAINING, ROLE, SUFFIX
from secure_vfl.stores.parts import load_part, load_parts
from secure_vfl.stores.record import Trained


class Kept(NamedTuple):
    run: str
    date: str
    in_use: bool
    kept_aside: bool
    """Whether it failed its review."""
    test: dict[str, float | None]


def _kept(folder: Path, run: str, in_use: bool) -> Kept:
    known = Trained()
    with suppress(DataError):  # A break may have left a part without its record.
        known = read_record(folder / OF_TRAINING, Trained, UNCHANGED, "")
    return Kept(run, known.date, in_use, bool(known.kept_aside), known.test)


def kept(folder: Path) -> list[Kept]:
    """The oldest first."""
    runs = {x.parent.name: x.parent for x in folder.glob(f"{EARLIER}/*/*{SUFFIX}")}
    current = {history.run_of(path): folder for path in folder.glob(f"*{SUFFIX}")}
    if not runs | current:
        raise DataError(f"{folder}: it holds no model", "give a party's folder, or that of train")
    found = (_kept(place, run, run in current) for run, place in (runs | current).items())
    return sorted(found, key=lambda model: model.date)


def promote(folder: Path, run: str) -> list[str]:
    """Notes on what it did."""
    if not any(folder.glob(f"*{SUFFIX}{DRAFT}")):
        kept(folder)  # It refuses a folder of something else, before that is locked.
    with locked(folder):
        earlier = history.keep_earlier(folder)
        chosen, notes = history.earlier_model(folder, run), []
        if (folder / ROLE).exists():
            name = read_record(folder / ROLE, RoleFile, UNCHANGED, "restore it").name
            load_part(chosen, name, "name another run")
            notes.append(
                "It scores once every party has promoted it. A service takes it up itself."
            )
        else:
            load_parts(chosen)
        history.put_in_use(folder, chosen)
    if _kept(chosen, run, in_use=True).kept_aside:
        notes.insert(0, "Warning: this model failed its review.")
    if earlier and earlier != chosen:
        notes.append(f"The model before it is kept in {earlier}.")
    return [f"The model {chosen.name[:8]} is in use in {folder}.", *notes]
