"""Before it trusts a batch of scores, the label party hears whether a partner's rows look wrong."""

from collections.abc import Sequence

from secure_vfl.net.messages import Message
from secure_vfl.runtime.views import Declaration, Leak, Stake, Who
from secure_vfl.tables.features.drift import TOLD, Concern


class DataFlags(Message, frozen=True):
    drifted: bool
    empty: bool
    unseen: bool

    @classmethod
    def of(cls, concerns: Sequence[Concern]) -> "DataFlags":
        return cls(**{kind: any(x.kind == kind for x in concerns) for kind in TOLD})

    @property
    def raised(self) -> list[str]:
        return [kind for kind in TOLD if getattr(self, kind)]


DECLARATION = Declaration(
    {Who.SERVER | Who.LABEL_PARTY: (DataFlags,)},
    Leak(
        "data-flags",
        Who.SERVER | Who.LABEL_PARTY,
        Stake.ROWS,
        "when new rows are scored, three flags from each partner: whether some column has drifted, "
        "is mostly empty, or has many unseen levels; but not which column, or which rows",
        brief="whether a partner's new data looks unusual",
        worst="If a partner looks at only a few rows, that one of them has an empty cell, a new "
        "level or an extreme value.",
        remedy="Score many people at once. Between programs under sealed, a partner looks at its "
        "whole file.",
    ),
)


def warnings_of(flags: dict[str, list[str]]) -> list[str]:
    return [
        f"{party} reports that one of its columns {TOLD[kind]}, so these scores may be wrong; its "
        "own log names the column"
        for party, kinds in flags.items()
        for kind in kinds
    ]
