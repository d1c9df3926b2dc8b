"""Runs a job and keeps each role's view apart from the truth that inference is scored against."""

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

from secure_vfl.agreed.job import Job
from secure_vfl.agreed.settings import Settings
from secure_vfl.arrays import Floats, Rows
from secure_vfl.coresets.draw import Coreset
from secure_vfl.crypto.scheme import Integers
from secure_vfl.jobs import one_process
from secure_vfl.net.channel import Delivery
from secure_vfl.net.messages import Encrypted, Message, Padded
from secure_vfl.net.pacing import LinkSpeed
from secure_vfl.programs import SERVER
from secure_vfl.protocols.mediated.fits import DRAWING, FITTED
from secure_vfl.protocols.mediated.row_weights import RowWeights
from secure_vfl.protocols.mediated.samplers import Sample
from secure_vfl.protocols.mediated.samplers.scored import SampleScores
from secure_vfl.protocols.mediated.trainers import Trainer, trainer_for
from secure_vfl.protocols.mediated.trainers.gradient import ResidualParts
from secure_vfl.protocols.mediated.trainers.lean_round import MaskedColumns
from secure_vfl.protocols.mediated.trainers.margins import Shuffle, Shuffling
from secure_vfl.protocols.results import LABEL_PARTYS_COEFFICIENTS, OWN_COEFFICIENTS
from secure_vfl.protocols.split import Partition
from secure_vfl.protocols.workflow import PartyResult, Prepare, Trained
from secure_vfl.runtime import transcript
from secure_vfl.runtime.context import Observers
from secure_vfl.runtime.one_process import Outcome
from secure_vfl.runtime.transcript import Contribution, Decryption, Held, Opening, Receipt
from secure_vfl.runtime.views import Who, receivable
from secure_vfl.tables.columns.labels import Labels
from secure_vfl.tables.features.local_data import LocalData
from secure_vfl.tables.table import Table

M = TypeVar("M", bound=Message)
MOST_HELD = 64
OF_EACH_FIT = "prepared", "draw", "rotation", FITTED
"""All of these are kept."""


@dataclass
class View:
    """The messages that a role received, and the values that it had decrypted."""

    deliveries: list[Delivery] = field(default_factory=list)
    """Those that are not encrypted."""
    decryptions: list[Decryption] = field(default_factory=list)
    contributions: dict[type[Message], Floats] = field(default_factory=dict)
    """Its own part of the first secure sum of each kind."""
    first: dict[tuple[type[Message], str], Receipt] = field(default_factory=dict)
    last: dict[tuple[type[Message], str], Receipt] = field(default_factory=dict)
    """Of each kind of ciphertext from each sender. To keep them all would take gigabytes."""
    openings: list[Opening] = field(default_factory=list)
    unmasked: dict[bytes, Integers] = field(default_factory=dict)
    held: dict[str, list[Any]] = field(default_factory=dict)
    """The first few of each thing that it had."""
    columns: dict[str, list[MaskedColumns]] = field(default_factory=dict)
    """By sender, in pieces, for every fit in turn."""

    def keep(self, event: transcript.Event) -> None:
        match event:
            case Decryption():
                self.decryptions.append(event)
            case Contribution():
                self.contributions.setdefault(event.kind, event.values.copy())
            case Receipt():
                self.first.setdefault((event.kind, event.sender), event)
                self.last[event.kind, event.sender] = event
            case Held():
                kept = self.held.setdefault(event.what, [])
                if len(kept) < MOST_HELD or event.what in OF_EACH_FIT:
                    kept.append(event.values)
            case Opening():
                self.openings.append(event)
            case transcript.Unmasking():
                self.unmasked[event.reply] = event.values

    def as_it_stands(self) -> "View":
        view = View(**{name: copy(own) for name, own in vars(self).items()})
        view.columns = {sender: [*pieces] for sender, pieces in self.columns.items()}
        return view

    def received(self, kind: type[M]) -> list[M]:
        return [own.message for own in self.deliveries if isinstance(own.message, kind)]

    def opened(self, kind: type[Message]) -> list[Floats]:
        return [decryption.values for decryption in self.decryptions if decryption.kind is kind]


@dataclass
class Recording:
    job: Job
    run: Outcome[Trained, PartyResult]
    views: dict[str, View]
    local: dict[str, LocalData]
    """Each party's training rows. An attack reads only its own role's; scoring reads the rest."""
    stages: list[dict[str, View]] = field(default_factory=list)
    """Under a mediated protocol, the views from a class's draw up to the end of each fit."""

    @property
    def tables(self) -> dict[str, Table]:
        """All the rows that the parties have in common."""
        return {name: result.local.rows.table for name, result in self.run.parties.items()}

    @property
    def partition(self) -> Partition:
        return self.run.parties[self.job.roster.label_party].local.rows.partition

    def variant(self, **settings: Any) -> Job:
        """For a further run on those tables, with no cipher."""
        return self.job.unencrypted(align="local", **settings)

    def side(self, role: str) -> list[str]:
        """The parties that have this role's operator."""
        roster = self.job.roster
        return [name for name in roster.order if roster.operator(name) == roster.operator(role)]

    @property
    def label_side(self) -> list[str]:
        return self.side(self.job.roster.label_party)

    @property
    def partners(self) -> list[str]:
        """The parties whose operators do not have the label."""
        return [name for name in self.job.roster.order if name not in self.label_side]

    @property
    def partner_sides(self) -> list[list[str]]:
        return [self.side(name) for name in self.partners if self.side(name)[0] == name]

    @property
    def server_has_labels(self) -> bool:
        return self.side(SERVER) == self.label_side

    @property
    def trainer(self) -> Trainer:
        return trainer_for(self.job.settings)

    @property
    def from_gradients(self) -> bool:
        """Whether the server's gradients are those of a squared loss, and so give a Gram matrix."""
        return ResidualParts in receivable(self.trainer.declarations, Who.SERVER)

    @property
    def sealed(self) -> bool:
        return self.job.roster.program.paired

    def has_coefficients(self, party: str) -> bool:
        """Whether its role was given its own. The recording has them all, to mark attacks with."""
        names = (f"opened {leak.name}" for leak in (OWN_COEFFICIENTS, LABEL_PARTYS_COEFFICIENTS))
        return not self.sealed or any(name in self.views[party].held for name in names)

    @property
    def coreset(self) -> Coreset:
        return cast(Coreset, self.run.result.coreset)  # No attack on a sealed job asks for it.

    @property
    def sample(self) -> Rows:
        return self.coreset.rows

    @cached_property
    def first_sample(self) -> Rows:
        """The pilot's rows, if there was one."""
        sent = self.views[self.job.roster.label_party].received(Sample)
        return np.frombuffer(sent[0].rows, "<u4").astype(np.int64) if sent else self.sample

    @cached_property
    def row_weights(self) -> Floats | None:
        """The label party's, of the sample, as the server got them."""
        sent = b"".join(own.values for own in self.views[SERVER].received(RowWeights))
        return np.frombuffer(sent, "<f8")[-len(self.sample) :] if sent else None

    @cached_property
    def weights(self) -> Floats:
        sizes, given = self.run.result.sizes, self.row_weights
        whole = sizes.quantise_weights(self.coreset.weights * (1 if given is None else given))
        return np.ldexp(whole, -sizes.weight_bits)

    def block(self, party: str, table: Table) -> Floats:
        return self.local[party].block(self.run.parties[party].part.encoding, table)

    @cached_property
    def blocks(self) -> dict[str, Floats]:
        """Each party's columns of the joint matrix, on the sample."""
        order = self.job.roster.order
        return {x: self.block(x, self.local[x].table.take(self.sample)) for x in order}

    def records(self, tables: Mapping[str, Table]) -> Floats:
        """These parties' rows side by side, in the columns that the model uses."""
        parts = []
        for name, table in tables.items():
            part = self.run.parties[name].part
            widths = [len(encoder.features) for encoder in part.encoding.encoders]
            column = np.repeat(np.arange(len(widths)), widths)
            used = np.isin(column, column[np.flatnonzero(part.fits[0].plain)])
            parts.append(part.encoding.apply(table)[:, used])
        return np.hstack(parts)

    def training_tables(self, parties: Iterable[str]) -> dict[str, Table]:
        return {name: self.local[name].table for name in parties}

    @cached_property
    def labels(self) -> Floats:
        """Of several classes, the first against the rest."""
        return cast(
            Labels, self.local[self.job.roster.label_party].of_target(0).table.labels
        ).values

    @cached_property
    def label_sizes(self) -> Floats:
        """How many standard deviations each training row's label is from the mean."""
        return np.asarray(np.abs(self.labels - self.labels.mean()) / (self.labels.std() or 1))

    @cached_property
    def positive(self) -> Floats:
        """Whether each training row is in the positive class or, for numbers, the top tenth."""
        if self.job.settings.family.binary:
            return self.labels
        cut = np.quantile(self.labels, 0.9)
        return (self.labels > cut if cut < self.labels.max() else self.labels >= cut).astype(float)

    @cached_property
    def rare(self) -> Floats:
        return self.positive if self.positive.mean() <= 0.5 else 1 - self.positive

    def sent_scores(self, party: str) -> Floats:
        """The party's part of each summed score in the first draw."""
        return self.views[party].contributions[SampleScores]

    def orders(self) -> list[Rows]:
        """Of the sample, in each round of the last fit. The key holder does not know them."""
        sent = self.views[self.job.roster.label_party].received(Shuffle)
        keys = [own.key for own in sent[-self.run.result.fit.rounds :]]
        return [Shuffling.of(key, len(self.sample)).order for key in keys]


def record(
    job: Job,
    tables: Mapping[str, Table],
    progress: Callable[[str], None] | None = None,
    readable: bool = False,
    prepare: Prepare = LocalData,
    speed: LinkSpeed | None = None,
) -> Recording:
    """`readable` also keeps ciphertexts and openings, for the attacks that try to read them."""
    views, local, stages = {role: View() for role in job.roster.roles}, {}, []
    of_the_class: dict[str, View] = {}

    def views_of(role: str) -> list[View]:
        return [each[role] for each in (views, of_the_class) if each]

    def deliver(delivery: Delivery) -> None:
        for view in views_of(delivery.receiver):
            if not isinstance(delivery.message, Encrypted | Padded):
                view.deliveries.append(delivery)
            elif readable and isinstance(delivery.message, MaskedColumns):
                view.columns.setdefault(delivery.sender, []).append(delivery.message)

    def transcribe(event: transcript.Event) -> None:
        mark = event.what if isinstance(event, Held) else ""
        if readable or mark == FITTED or isinstance(event, Decryption | Contribution):
            for view in views_of(event.role):
                view.keep(event)
        # Every role waits for the server, so its marks order the events of all.
        if mark == DRAWING:
            of_the_class.update({role: View() for role in views})
        elif (event.role, mark) == (SERVER, FITTED):
            stages.append({role: view.as_it_stands() for role, view in of_the_class.items()})

    def keep(table: Table, party: str, settings: Settings) -> LocalData:
        local[party] = prepare(table, party, settings)
        return local[party]

    observers = Observers(progress, deliver, transcribe)
    run = one_process.train(job, tables, "", observers, prepare=keep, speed=speed)
    return Recording(job, run, views, local, stages)
