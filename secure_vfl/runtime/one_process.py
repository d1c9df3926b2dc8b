"""Runs every role in this process. They share nothing but serialised messages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from secure_vfl.agreed.job import AnyJob
from secure_vfl.crypto.signatures import trial_credentials
from secure_vfl.net.in_process import play_all, star
from secure_vfl.net.meter import Meter
from secure_vfl.net.pacing import LinkSpeed
from secure_vfl.runtime.context import UNOBSERVED, Observers, RoleFunction, context_for
from secure_vfl.runtime.views import Declaration
from secure_vfl.workers.loops import run_blocking

S = TypeVar("S")
P = TypeVar("P")


@dataclass(frozen=True)
class Outcome(Generic[S, P]):
    job: AnyJob
    result: S
    """The listener's."""
    parties: dict[str, P]
    meter: Meter


def run_roles(
    job: AnyJob,
    declarations: Sequence[Declaration],
    roles: Mapping[str, RoleFunction],
    observers: Observers = UNOBSERVED,
    speed: LinkSpeed | None = None,
) -> Outcome[Any, Any]:
    roster = job.roster

    async def main() -> Outcome[Any, Any]:
        links = star(roster.listener, roster.peers(roster.listener), speed)
        contexts = {
            name: context_for(job, declarations, name, links[name], credentials, observers)
            for name, credentials in trial_credentials(roster.roles).items()
        }
        meter = contexts[roster.listener].meter
        playing = {name: roles[name](context) for name, context in contexts.items()}
        ended = await play_all(playing, meter, links[roster.listener].values())
        parties = {name: ended[name] for name in roles if name in roster.parties}
        return Outcome(job, ended[roster.listener], parties, meter)

    return run_blocking(main())
