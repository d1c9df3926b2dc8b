"""Turns the keyword arguments of the Python interface into settings."""

import contextlib
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from secure_vfl.agreed.settings import Settings
from secure_vfl.api.given_coreset import scaled
from secure_vfl.coresets.draw import Coreset
from secure_vfl.errors import IN_PYTHON, require
from secure_vfl.jobs.defaults import settings_from
from secure_vfl.protocols.mediated.samplers import given
from secure_vfl.protocols.methods import SAMPLERS, from_function
from secure_vfl.tables.features.schema import checked, read_schema

_RENAMED = {keyword: name for name, keyword in IN_PYTHON.items() if name in Settings.declared()}


def seed_from(state: Any) -> Any:
    """As in scikit-learn, a `RandomState` gives another seed each time that it is used."""
    if isinstance(state, np.random.Generator):
        return int(state.integers(2**31 - 1))
    return int(state.randint(2**31 - 1)) if isinstance(state, np.random.RandomState) else state


def _plain(schema: Any) -> Any:
    """As a file would hold it: True is the level "True", and an array is a list."""
    if isinstance(schema, Mapping):
        return {key: _plain(value) for key, value in schema.items()}
    if isinstance(schema, list | tuple | np.ndarray):
        return [_plain(value) for value in schema]
    value = schema.item() if isinstance(schema, np.generic) else schema
    return str(value) if isinstance(value, bool) else value


@contextmanager
def settings_of(
    arguments: Mapping[str, Any], roles: Collection[str], count: int = 0
) -> Iterator[Settings]:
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
            coreset, options = scaled(options, count)
            lent = SAMPLERS.lent("given", partial(given.sampler, coreset))
            options["sampler"] = lending.enter_context(lent)
        elif callable(function := options.get("sampler")):
            lent = SAMPLERS.lent("callable", partial(from_function, function=function))
            options["sampler"] = lending.enter_context(lent)
        paired = isinstance(options.get("coreset"), tuple | list)
        require(not paired, "only the estimators take a given ⟨coreset⟩", "give a size here")
        # A sampler that is for benchmarks fails only once it has to draw.
        settings = settings_from(options, roles, benchmark=True)
        checked(settings.schema or {}, "⟨schema⟩")
        yield settings
