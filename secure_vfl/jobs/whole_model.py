"""What whoever holds every file can put together, once a job in one process has ended.

No role does any of this. It adds up the shares of the model, and scores the held-out rows with it.
"""

from collections.abc import Mapping

import numpy as np

from secure_vfl.agreed.job import Job
from secure_vfl.arrays import Floats
from secure_vfl.protocols import results, several_fits
from secure_vfl.protocols.sealed.prediction import unit
from secure_vfl.protocols.workflow import PartyResult
from secure_vfl.stores.linear import Linear, margins_of
from secure_vfl.stores.parts import joined
from secure_vfl.tables.table import Table


def _margins(job: Job, fits: Mapping[str, list[Linear]], tables: Mapping[str, Table]) -> Floats:
    """As scoring would round them."""
    *partners, ours = (margins_of(fits[name], tables[name]) for name in job.roster.order)
    step = unit(job.settings)
    return np.asarray(ours + step * sum(np.rint(part / step) for part in partners))


def whole(job: Job, parties: Mapping[str, PartyResult]) -> dict[str, PartyResult]:
    """Every part has its coefficients, and the label party's figures are exact."""
    if not job.roster.program.paired:
        return dict(parties)
    fits = joined({name: result.part.fits for name, result in parties.items()})
    found = {
        x: result._replace(part=result.part.with_fits(fits[x])) for x, result in parties.items()
    }
    result, settings = found[job.roster.label_party], job.settings
    if settings.lambdas:
        every = joined({name: x.local.every for name, x in parties.items()})
        tables = {name: x.local.rows.validation for name, x in parties.items()}
        margins, table = _margins(job, every, tables), tables[job.roster.label_party]
        compared = several_fits.compared(result.local.data, settings, table, margins)
        result = result._replace(validation=compared)
    if len(result.local.rows.partition.test) and not settings.open_test_scores:
        margins = _margins(job, fits, {name: x.local.rows.test for name, x in parties.items()})
        exact = results.tested(result.local, settings, margins)
        result = result._replace(assessment=exact, on_shares=result.assessment)
    return found | {job.roster.label_party: result}
