"""The mini-batch baseline: the best model on all rows within the traffic of a coreset's run."""

from typing import NamedTuple

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.lab.bench.problem import Problem, Reference
from secure_vfl.lab.planning import forecast
from secure_vfl.protocols.mediated.trainers import lean_round, shuffled
from secure_vfl.protocols.methods import method_for
from secure_vfl.protocols.sizes import FitWorkload, Sizes, Workload
from secure_vfl.runtime.costs import Costs
from secure_vfl.settings import Job

BATCHES = 32, 128, 512, 2048


class Bill(NamedTuple):
    """What a run is priced by."""

    job: Job
    workload: Workload
    further_rows: int = 0
    """Those that later batches reach. Lean rounds need each one's masked columns, once."""

    def costs(self) -> Costs:
        costs, sizes = forecast.costs_of(self.job, self.workload), self.workload.final.sizes
        has_forms = "round_form" in method_for(self.job.settings).options
        if has_forms and shuffled.form_for(self.job.settings, sizes) is lean_round:
            costs.phase = "train"
            lean_round.columns_cost(costs, sizes, self.further_rows)
        return costs


def tuned(problem: Problem, reference: Reference, spent: Bill, seed: int) -> tuple[Floats, Bill]:
    """A step is priced as a round on its batch. Tuning batch and rate is not charged for."""
    budget, offered = spent.costs().bytes, spent.workload.offered
    trainer = method_for(spent.job.settings)
    job = spent.job.changed(protocol=trainer.name if trainer.rounds else "gradient", coreset="none")

    def bill(batch: int, steps: int) -> Bill:
        sizes = Sizes(batch, batch, offered.widths)
        final = FitWorkload(sizes, steps)
        workload = spent.workload._replace(offered=sizes, pilot=None, final=final, every=())
        return Bill(job, workload, max(min(steps * batch, offered.rows) - batch, 0))

    def most_steps(batch: int) -> int:
        steps = 0
        for bit in reversed(range(budget.bit_length())):
            steps += (bill(batch, steps + (1 << bit)).costs().bytes <= budget) << bit
        return steps

    tried, surrogate = [], not trainer.true_loss
    for batch in BATCHES:
        steps = most_steps(batch)
        if batch == BATCHES[0] or (steps and batch <= offered.rows):
            rng = np.random.default_rng(seed)
            models = problem.pooled.by_mini_batches(reference.penalty, batch, steps, surrogate, rng)
            values = problem.pooled.objectives(models, reference.penalty)
            tried.append((values.min(), models[:, values.argmin()], bill(batch, steps)))
    _, q, best = min(tried, key=lambda each: each[0])
    return q, best
