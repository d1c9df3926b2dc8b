"""A job: its settings and its roster."""

from typing import Any, Generic, Self, TypeAlias, TypeVar, cast

from msgspec import structs

from secure_vfl.agreed.roster import Roster
from secure_vfl.agreed.settings import CommonSettings, Settings
from secure_vfl.crypto.registry import PLAIN
from secure_vfl.errors import require, require_choice
from secure_vfl.typed import Record

S = TypeVar("S", bound=CommonSettings)


class Agreement(Record, Generic[S], frozen=True, kw_only=True):
    settings: S
    roster: Roster
    networked: bool = False
    """Whether the roles are separate programs."""

    def __post_init__(self) -> None:
        if not self.roster.program.paired:
            return
        require_choice("partner", first := self.first_partner, self.roster.partners)
        require(
            first in (apart := self.roster.independent_partners) or not apart,
            f"{first} shares its operator with {self.roster.label_party}, and together they "
            "could read the other partners' data",
            f"give ⟨first_partner⟩ one of {', '.join(apart)}",
        )

    @property
    def first_partner(self) -> str:
        """The one that holds shares with the label party. No list's order has a say in it."""
        named, roster = cast(Settings, self.settings).first_partner, self.roster
        return named or min(roster.independent_partners or roster.partners)

    @property
    def draw_seed(self) -> int | None:
        """Between real parties a shared seed would expose each one's draw."""
        return None if self.networked else self.settings.seed

    def changed(self, **settings: Any) -> Self:
        return structs.replace(self, settings=structs.replace(self.settings, **settings))

    def unencrypted(self, **settings: Any) -> Self:
        """A role decrypts the same values under every scheme, so a study of them needs none."""
        return self.changed(scheme=PLAIN, sum_scheme=PLAIN, **settings)


Job: TypeAlias = Agreement[Settings]
AnyJob: TypeAlias = Agreement[Any]
