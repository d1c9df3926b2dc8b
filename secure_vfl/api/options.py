"""Turns the keyword arguments of the Python interface into settings and inputs."""

import contextlib
import math
import os
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from secure_vfl.api.groups import positions
from secure_vfl.coresets.draw import Coreset
from secure_vfl.errors import require
from secure_vfl.jobs.catalogue import settings_from
from secure_vfl.jobs.party_files import PartyData
from secure_vfl.jobs.summary import STOPPED
from secure_vfl.protocols.mediated.samplers import SAMPLERS, from_function, given
from secure_vfl.settings import Settings
from secure_vfl.stores.record import Summary
from secure_vfl.tables.frames import is_frame, sheet_of
from secure_vfl.tables.schema import checked, read_schema
from secure_vfl.tables.sheets import cell_text
from secure_vfl.tables.table import Reading

_RENAMED = {"alpha": "lambda", "random_state": "seed"}


def seed_from(state: Any) -> Any:
    """As in scikit-learn, a `RandomState` gives another seed each time that it is used."""
    if isinstance(state, np.random.Generator):
        return int(state.integers(2**31 - 1))
    return int(state.randint(2**31 - 1)) if isinstance(state, np.random.RandomState) else state


def checked_coreset(given: Any, count: int) -> Coreset:
    """Among `count` rows. A repeated row's weights add up, and a weight of 0 drops its row."""
    remedy = "give row positions and as many weights, as `build_coreset` returns them"
    require(len(given) == 2, "⟨coreset⟩ is no pair of rows and weights", remedy)
    rows, weights = map(np.asarray, given)
    typed = rows.dtype.kind in "iu" and weights.dtype.kind in "iuf"
    require(
        typed and rows.ndim == 1 and rows.shape == weights.shape,
        "⟨coreset⟩ is no pair of rows and weights",
        remedy,
    )
    require(
        bool(((rows >= 0) & (rows < count)).all()), "⟨coreset⟩ names a row that X lacks", remedy
    )
    require(
        bool((np.isfinite(weights) & (weights >= 0)).all()),
        "a weight in ⟨coreset⟩ is negative or not finite",
        remedy,
    )
    summed = np.bincount(rows.astype(np.int64), weights, count)
    kept = np.flatnonzero(summed)
    require(len(kept) >= 2, "⟨coreset⟩ has fewer than two rows", remedy)
    require(
        len(kept) < count or bool((summed == 1).all()),
        "⟨coreset⟩ weighs every row, and a job on all rows takes no weights",
        "leave a row out, or use ⟨coreset=none⟩",
    )
    return Coreset(kept, summed[kept].astype(float))


def _with_coreset(options: dict[str, Any], coreset: Coreset, count: int) -> Coreset:
    """The fixed point expects weights that sum to about n. Scaling λ with them changes no model."""
    require(
        options.get("sampler") is None, "⟨coreset⟩ gives the rows already", "leave out ⟨sampler⟩"
    )
    require(
        options.get("epsilon") is None,
        "a given ⟨coreset⟩ would break differential privacy",
        "give a size, with ⟨sampler=uniform⟩",
    )
    factor = 2.0 ** math.trunc(math.log2(count / coreset.weights.sum()))
    strength = Settings.parse(options | {"coreset": "none"}).strength
    options |= {"coreset": len(coreset.rows), "lambda": factor * strength}
    return Coreset(coreset.rows, factor * coreset.weights)


def _plain(schema: Any) -> Any:
    """As a file would hold it: True is the level "True", and an array is a list."""
    if isinstance(schema, Mapping):
        return {key: _plain(value) for key, value in schema.items()}
    if isinstance(schema, list | tuple | np.ndarray):
        return [_plain(value) for value in schema]
    value = schema.item() if isinstance(schema, np.generic) else schema
    return str(value) if isinstance(value, bool) else value


@contextmanager
def settings_of(arguments: Mapping[str, Any], count: int = 0) -> Iterator[Settings]:
    """A callable `sampler` serves while this is open. So does a `coreset` of `count` rows."""
    options = {_RENAMED.get(name, name): x for name, x in arguments.items() if x is not None}
    options["seed"], schema = seed_from(options.get("seed")), options.get("schema")
    if arguments.get("coreset", "") is None:
        options["coreset"] = "none"
    if isinstance(schema, str | os.PathLike):
        options["schema"] = read_schema(Path(schema))
    elif schema is not None:
        options["schema"] = _plain(schema)
    with contextlib.ExitStack() as lending:
        if count and isinstance(options.get("coreset"), Coreset):
            coreset = _with_coreset(options, options["coreset"], count)
            lent = SAMPLERS.lent("given", partial(given.sampler, coreset))
            options["sampler"] = lending.enter_context(lent)
        elif callable(function := options.get("sampler")):
            lent = SAMPLERS.lent("callable", partial(from_function, function=function))
            options["sampler"] = lending.enter_context(lent)
        paired = isinstance(options.get("coreset"), tuple | list)
        require(not paired, "only the estimators take a given ⟨coreset⟩", "give a size here")
        settings = settings_from(options, benchmark=True)  # Such a sampler fails only if it draws.
        checked(settings.schema or {}, "⟨schema⟩")
        yield settings


def take_reading(options: dict[str, Any], names: Sequence[str] = (), **named: str) -> Reading:
    """A column may stand for a list of them, and go by its position among `names`."""
    keys = "categorical", "drop", "decimal_mark", "date_order", *["positive"] * ("label" in named)
    own = {key: options.pop(key, None) for key in keys} | named
    for key in (key for key in ("categorical", "drop") if own[key] is not None):
        columns = [own[key]] if isinstance(own[key], str | Integral) else own[key]
        own[key] = (
            [names[k] for k in positions(columns, [*names])] if names else [*map(str, columns)]
        )
    if (positive := own.get("positive")) is not None and not isinstance(positive, str):
        own["positive"] = (
            str(positive) if isinstance(positive, bool | np.bool_) else cell_text(float(positive))
        )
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
        found[name] = sheet = sheet_of(
            own, name, [*map(str, own.columns)], [id_column, *codes], training
        )
        if not sheet.has(id_column):
            raise sheet.error(f"it has no column {id_column!r}", "check ⟨id⟩, or reset the index")
    return found


def warn_of(summary: Summary, depth: int = 3) -> None:
    for warning in summary["warnings"]:
        stopped = warning.startswith(STOPPED)
        warnings.warn(warning, ConvergenceWarning if stopped else UserWarning, depth)
