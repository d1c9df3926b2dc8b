"""An audit's findings as columns: for each task, kind of role and stake, the largest gain."""

from collections.abc import Collection
from itertools import product

from secure_vfl.agreed.job import Job
from secure_vfl.lab.audit.findings import Finding
from secure_vfl.lab.audit.measures import COUNTS, STAKES
from secure_vfl.lab.bench.cells import Row
from secure_vfl.programs import KEY_HOLDER, SERVER
from secure_vfl.runtime.views import Stake

HELPERS = "server", "key holder"
PARTIES = "label party", "partner"
TRAINING, SCORING = "training", "scoring"
WATCHERS = [*product([TRAINING], [*HELPERS, *PARTIES]), *product([SCORING], PARTIES)]
"""Each task, with each kind of role that can learn something in it."""
OF_PEOPLE = Stake.RECORDS, Stake.LABELS, Stake.ROWS
MEASURED = *OF_PEOPLE, Stake.TOTALS


def gain_column(task: str, role: str, stake: Stake) -> str:
    """With no task, that of either."""
    return "_".join([*task.split(), "gain", *role.split(), stake.name.lower()])


GAINS = [gain_column(*watcher, stake) for watcher, stake in product(WATCHERS, MEASURED)]


def _gain(finding: Finding) -> float:
    """0 is no better than a guess without the protocol. 1 is certainty, as of a decoded record."""
    if finding.metric in COUNTS:
        return min(finding.value, 1)
    return max(finding.value - finding.baseline, 0) / max(1 - finding.baseline, 0.01)


def leakage(training: list[Finding], scoring: list[Finding], job: Job) -> Row:
    """A column is None for a role that the job lacks, or that no attack of that stake is about."""
    kinds = dict.fromkeys(job.roster.parties, "partner") | {job.roster.label_party: "label party"}
    kinds |= {SERVER: "server", KEY_HOLDER: "key holder"}
    if job.settings.private:  # A party gets only the noisy model, which says as much of strangers.
        scoring = scoring + [x for x in training if kinds[x.role] in PARTIES]
        training = [x for x in training if kinds[x.role] in HELPERS]
    found = {TRAINING: training, SCORING: scoring, "": training + scoring}

    def worst(task: str, role: str, metrics: Collection[str]) -> float | None:
        own = (x for x in found[task] if kinds[x.role] == role and x.metric in metrics)
        return max(map(_gain, own), default=None)

    counted = "records_recovered", "records_by_differencing"
    return {
        "records_decoded": sum(x.value for x in training if x.metric in counted),
        "server_label_gain": worst(TRAINING, "server", ["auc"]),
        "party_label_gain": worst("", "partner", ["auc", "precision"]),
        "rows_linked": worst(TRAINING, "key holder", ["share_linked"]),
        "records_from_margins": worst(TRAINING, "key holder", ["records_from_margins"]),
    } | {
        gain_column(task, role, stake): worst(task, role, STAKES[stake])
        for task, role in [*product([""], [*HELPERS, *PARTIES]), *WATCHERS]
        for stake in MEASURED
    }
