"""Who takes part in a job, and which organisation runs each role."""

import re
from collections.abc import Collection

import msgspec

from secure_vfl.errors import require, require_choice
from secure_vfl.names import fold
from secure_vfl.programs import HELPERS, MAX_PARTIES, MEDIATED, PROGRAMS, Program
from secure_vfl.typed import Record


class Roster(Record, frozen=True, kw_only=True):
    """Who takes part."""

    parties: tuple[str, ...]
    label_party: str = ""
    """Empty if the parties hold rows, each with their labels."""
    operators: dict[str, str] = msgspec.field(default_factory=dict)
    """The organisation that runs a role. One that is not listed is its own."""
    program_name: str = msgspec.field(name="program", default=MEDIATED)

    def __post_init__(self) -> None:
        check_party_names(self.parties)
        require_choice("program", self.program_name, PROGRAMS)
        require(
            len(self.parties) <= (most := self.program.most_parties),
            f"the {self.program_name} protocol takes up to {most} parties, not {len(self.parties)}",
            "use another ⟨protocol⟩",
        )
        require_choice("party", self.label_party or self.parties[0], self.parties)
        for role in self.operators:
            require_choice("role", role, self.roles)
        require(
            not (allies := self.allies(self.program.key_maker)),
            f"the key holder shares its operator with {', '.join(allies)}, and together they "
            "could undo the encryption or the shuffle",
            "have an independent organisation hold the key",
        )

    @property
    def program(self) -> Program:
        return PROGRAMS[self.program_name]

    @property
    def roles(self) -> tuple[str, ...]:
        return *self.program.helpers, *self.parties

    @property
    def listener(self) -> str:
        return self.program.listener or self.label_party

    @property
    def partners(self) -> list[str]:
        return [name for name in self.parties if name != self.label_party]

    @property
    def independent_partners(self) -> list[str]:
        """Those that the label party's operator does not run."""
        return [name for name in self.partners if name not in self.allies(self.label_party)]

    def peers(self, role: str) -> list[str]:
        """The roles that it has a link to."""
        return [
            other for other in self.roles if (other == self.listener) != (role == self.listener)
        ]

    def title(self, role: str) -> str:
        return role if role in self.parties else f"the {role}"

    @property
    def order(self) -> list[str]:
        """The order of the joint matrix's columns: the label party's come last."""
        return sorted(self.parties, key=lambda name: (name == self.label_party, name))

    def operator(self, role: str) -> str:
        return fold(self.operators.get(role, role))

    def allies(self, role: str) -> list[str]:
        """The other roles of the same operator."""
        same = [r for r in self.roles if self.operator(r) == self.operator(role)]
        return [other for other in same if other != role and role in same]


def check_role_name(name: str) -> None:
    require(  # A name becomes a file's name.
        isinstance(name, str) and re.fullmatch(r"\w([\w .-]{0,38}\w)?", name) is not None,
        f"{name!r} cannot name a party",
        "use up to 40 letters, digits, dashes and underscores",
    )


def check_party_names(names: Collection[str]) -> None:
    bound = "at least 2" if len(names) < 2 else f"at most {MAX_PARTIES}"
    require(
        2 <= len(names) <= MAX_PARTIES,
        f"a federation has {bound} parties, not {len(names)}",
        "name each with ⟨party⟩",
    )
    for name in names:
        check_role_name(name)
    folded = [name.casefold() for name in (*names, *HELPERS)]
    require(
        len(set(folded)) == len(folded),
        "two roles have the same name",
        f"give each party a name of its own, other than {' and '.join(HELPERS)}",
    )
