"""Runs just the sampling protocol."""

from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from secure_vfl.api.groups import Parties
from secure_vfl.api.matrix import prepared
from secure_vfl.coresets.draw import Coreset
from secure_vfl.errors import SettingsError, as_parameter, require, spelled
from secure_vfl.programs import MEDIATED
from secure_vfl.protocols.mediated import samplers, workflow
from secure_vfl.protocols.mediated.keys import after_keys
from secure_vfl.protocols.methods import PAPERS, SAMPLERS
from secure_vfl.runtime.one_process import run_roles
from secure_vfl.tables.features.local_data import LocalData


def _as_parameter(name: str, value: str) -> str:
    return as_parameter("size" if name == "coreset" else name, value)


@spelled(_as_parameter)
def build_coreset(
    X: ArrayLike,
    y: ArrayLike,
    parties: Parties = 2,
    size: int | str = "auto",
    *,
    model: str = "logistic",
    label_party: str | None = None,
    alpha: float = 1.0,
    random_state: int | np.random.RandomState | None = None,
    **options: Any,
) -> Coreset:
    """The distinct `rows` of `size` draws and their `weights`, as the server learns them.

    `options` are further parameters of the estimators, such as `sampler` and `scheme`. The
    sampler is the paper's, unless they name another.
    """
    options |= {"parties": parties, "label_party": label_party, "model": model, "alpha": alpha}
    options |= {"coreset": "auto" if size is None else size, "random_state": random_state}
    options |= {"protocol": options.get("protocol") or MEDIATED}
    usual = "uniform" if options.get("epsilon") else PAPERS
    options |= {"sampler": (name := options.get("sampler") or usual)}
    if isinstance(name, str) and name != PAPERS and SAMPLERS[name].shows_labels:
        cause = f"the sampler {name} follows the labels, so its coreset is shown to nobody"
        raise SettingsError(cause, "use another ⟨sampler⟩, or fit with ⟨protocol=sealed⟩")
    with prepared(X, y, options) as (job, tables, *_):
        hidden = job.roster.program.paired
        require(not hidden, "a sealed coreset is shown to nobody", "leave out ⟨protocol⟩")
        require(not job.settings.classes, "y has several classes", "give one against the rest")
        at_server = partial(samplers.server, rows=len(tables[job.roster.label_party]))
        at_parties = {
            name: partial(samplers.party, data=LocalData(own, name, job.settings))
            for name, own in tables.items()
        }
        roles = after_keys(at_server, samplers.key_holder, at_parties)
        return cast(Coreset, run_roles(job, workflow.training_view(job), roles).result[1])
