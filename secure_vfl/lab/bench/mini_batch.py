"""The mini-batch baseline: the best model on all rows within the traffic of a coreset's run."""

from typing import NamedTuple

import numpy as np

from secure_vfl.agreed.job import Job
from secure_vfl.arrays import Floats
from secure_vfl.lab.bench.twin import Reference
from secure_vfl.lab.planning import forecast
from secure_vfl.lab.pooled import Pooled
from secure_vfl.protocols.mediated.trainers import lean_round, shuffled
from secure_vfl.protocols.methods import method_for
from secure_vfl.protocols.sizes import FitWorkload, Sizes, Workload
from secure_vfl.runtime.costs import Costs

BATCHES = 32, 128, 512, 2048


class Bill(NamedTuple):
    """What a run is priced by."""

    job: Job
    workload: Workload
    reached: int = 0
    """The rows that mini-batches have reached, if the workload's sizes are those of a batch."""

    def costs(self) -> Costs:
        """Mini-batches need no Gram pass. In lean rounds each row's columns are sent once."""
        job, fit = self.job, self.workload.final
        if not (self.reached and job.settings.round_form):
            return forecast.costs_of(job, self.workload)
        nothing = FitWorkload(Sizes(1, 1, fit.sizes.widths), 0)
        costs = forecast.costs_of(job, self.workload._replace(final=nothing))
        costs.phase, form = "train", shuffled.form_for(job.settings, fit.sizes)
        shuffled.rounds_cost(form, costs, fit.sizes, fit.rounds)
        if form is lean_round:
            lean_round.columns_cost(costs, fit.sizes, max(self.reached - fit.sizes.sampled, 0))
        return costs


def tuned(pooled: Pooled, reference: Reference, spent: Bill, seed: int) -> tuple[Floats, Bill]:
    """A step is a round on its batch, in the form that affords most. Tuning is not charged for."""
    budget, offered = spent.costs().bytes, spent.workload.offered
    trainer = method_for(spent.job.settings)
    job = spent.job.changed(protocol=trainer.name if trainer.rounds else "gradient", coreset="none")
    forms = [job.changed(round_form=x) for x in shuffled.FORMS if "round_form" in trainer.options]

    def bill(job: Job, batch: int, steps: int) -> Bill:
        sizes = Sizes(batch, batch, offered.widths)
        final = FitWorkload(sizes, steps)
        workload = spent.workload._replace(offered=sizes, pilot=None, final=final, every=())
        return Bill(job, workload, min(max(steps, 1) * batch, offered.rows))

    def most_steps(job: Job, batch: int) -> tuple[int, Job]:
        steps = 0
        for bit in reversed(range(budget.bit_length())):
            steps += (bill(job, batch, steps + (1 << bit)).costs().bytes <= budget) << bit
        return steps, job

    tried, surrogate = [], not trainer.true_loss
    for batch in BATCHES:
        steps, cheaper = max((most_steps(x, batch) for x in forms or [job]), key=lambda x: x[0])
        if batch == BATCHES[0] or (steps and batch <= offered.rows):
            rng = np.random.default_rng(seed)
            models = pooled.by_mini_batches(reference.penalty, batch, steps, surrogate, rng)
            values = pooled.objectives(models, reference.penalty)
            tried.append((values.min(), models[:, values.argmin()], bill(cheaper, batch, steps)))
    _, q, best = min(tried, key=lambda each: each[0])
    return q, best
