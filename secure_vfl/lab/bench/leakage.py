"""An audit's findings as columns: for each kind of role and each stake, the largest gain."""

from collections.abc import Iterable
from itertools import product

from secure_vfl.agreed.roster import Roster
from secure_vfl.lab.audit.findings import Finding
from secure_vfl.lab.audit.measures import COUNTS, STAKES
from secure_vfl.lab.bench.cells import Row
from secure_vfl.programs import KEY_HOLDER, SERVER
from secure_vfl.runtime.views import Stake

HELPERS = "server", "key holder"
ROLES = *HELPERS, "label party", "partner"
OF_PEOPLE = Stake.RECORDS, Stake.LABELS, Stake.ROWS
MEASURED = *OF_PEOPLE, Stake.TOTALS


def gain_column(role: str, stake: Stake) -> str:
    return f"gain_{role.replace(' ', '_')}_{stake.name.lower()}"


GAINS = [gain_column(*pair) for pair in product(ROLES, MEASURED)]


def _gain(finding: Finding) -> float:
    """0 is no better than a guess without the protocol. 1 is certainty, as of a decoded record."""
    if finding.metric in COUNTS:
        return min(finding.value, 1)
    return max(finding.value - finding.baseline, 0) / max(1 - finding.baseline, 0.01)


def leakage(findings: list[Finding], roster: Roster) -> Row:
    """A column is None for a role that the job lacks, or that no attack of that stake is about."""
    kinds = dict.fromkeys(roster.parties, "partner") | {roster.label_party: "label party"}
    kinds |= {SERVER: "server", KEY_HOLDER: "key holder"}

    def worst(role: str, metrics: Iterable[str]) -> float | None:
        wanted = {*metrics}
        own = (x for x in findings if kinds[x.role] == role and x.metric in wanted)
        return max(map(_gain, own), default=None)

    counted = "records_recovered", "records_by_differencing"
    return {
        "records_decoded": sum(x.value for x in findings if x.metric in counted),
        "server_label_gain": worst("server", ["auc"]),
        "party_label_gain": worst("partner", ["auc", "precision"]),
        "rows_linked": worst("key holder", ["share_linked"]),
        "records_from_margins": worst("key holder", ["records_from_margins"]),
        **{gain_column(x, stake): worst(x, STAKES[stake]) for x, stake in product(ROLES, MEASURED)},
    }
