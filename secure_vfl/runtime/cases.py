"""Conditions and remedies that the leaks of several protocols share."""

from secure_vfl.agreed.job import AnyJob
from secure_vfl.programs import SERVER
from secure_vfl.runtime.views import When


def _organisations(job: AnyJob) -> int:
    """Parties with one operator count as one."""
    return len({job.roster.operator(name) for name in job.roster.parties})


def _label_party_hosts(job: AnyJob) -> bool:
    return job.roster.label_party in job.roster.allies(SERVER)


BETWEEN_PROGRAMS = When("between programs", lambda job: job.networked)
TWO_PARTIES = When("two parties", lambda job: _organisations(job) == 2)
MORE_PARTIES = When("three parties or more", lambda job: _organisations(job) > 2)
LABEL_PARTY_HOSTS = When("the label party runs the server", _label_party_hosts)
PARTNER_HOSTS = When("a partner runs the server", lambda job: not _label_party_hosts(job))
CLASSES = When("a label of two classes", lambda job: job.settings.family.binary)
NUMBERS = When("a numeric label", lambda job: not job.settings.family.binary)
REFINED = When("--refine", lambda job: job.settings.refine)

INDEPENDENT_SERVER = "Have an independent organisation run the server."
THIRD_PARTY = "No option removes it. It takes a third party with columns of its own."
