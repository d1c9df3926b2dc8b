"""Runs a job and keeps each role's view apart from the truth that inference is scored against."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from secure_vfl.arrays import Floats, Rows
from secure_vfl.crypto.plain import PlainKey
from secure_vfl.crypto.randomness import Stream
from secure_vfl.crypto.registry import PLAIN
from secure_vfl.crypto.scheme import Layout
from secure_vfl.federation import one_process
from secure_vfl.federation.one_process import Observers, Outcome
from secure_vfl.net.channel import Delivery
from secure_vfl.net.messages import Encrypted, Message
from secure_vfl.parties.holding import Holding
from secure_vfl.parties.table import Table
from secure_vfl.protocols.roles import Sight
from secure_vfl.protocols.shuffled import Shuffle
from secure_vfl.protocols.split import Split, split_rows
from secure_vfl.protocols.training import Share, Trained
from secure_vfl.settings import Job, Schema

M = TypeVar("M", bound=Message)


@dataclass
class View:
    """The messages that a role received and can read, and the values that it had decrypted."""

    deliveries: list[Delivery] = field(default_factory=list)
    sights: list[Sight] = field(default_factory=list)

    def received(self, kind: type[M], sender: str = "") -> list[M]:
        sent = [own.message for own in self.deliveries if sender in ("", own.sender)]
        return [message for message in sent if isinstance(message, kind)]

    def opened(self, kind: type[Message]) -> list[Floats]:
        return [sight.values for sight in self.sights if sight.kind is kind]

    def in_the_clear(
        self, kind: type[Encrypted], layouts: list[Layout], sender: str = ""
    ) -> Floats | None:
        """The integers in the first messages of this kind, unless they were encrypted."""
        pairs = list(zip(self.received(kind, sender), layouts, strict=False))
        parts = [PlainKey(0).load(message.data, layout).values for message, layout in pairs]
        return np.concatenate([part.ravel() for part in parts]).astype(float) if parts else None


class Finding(NamedTuple):
    role: str
    target: str
    metric: str
    value: float
    baseline: float
    """What the role could have guessed without the protocol."""
    scenario: str = "as run"


@dataclass
class Recording:
    job: Job
    tables: Mapping[str, Table]
    run: Outcome[Trained, Share]
    views: dict[str, View]
    holdings: dict[str, Holding]
    """Each party's training rows. An attack reads only its own role's; scoring reads the rest."""

    @property
    def sample(self) -> Rows:
        return self.run.server.coreset.rows

    @property
    def feature_parties(self) -> list[str]:
        return self.job.roster.order[:-1]

    @cached_property
    def blocks(self) -> dict[str, Floats]:
        """Each party's columns of the joint matrix, on the sample."""
        return {
            name: (own := self.holdings[name]).block(
                self.run.parties[name].part.encoding, own.table.take(self.sample)
            )
            for name in self.job.roster.order
        }

    @cached_property
    def labels(self) -> Floats:
        return next(own.table.labels.values for own in self.holdings.values() if own.table.labels)

    @cached_property
    def positive(self) -> Floats:
        """Whether each training row is in the positive class or, for ridge, the top tenth."""
        if self.job.settings.model == "logistic":
            return self.labels
        cut = np.quantile(self.labels, 0.9)
        return (self.labels > cut if cut < self.labels.max() else self.labels >= cut).astype(float)

    @cached_property
    def rare(self) -> Floats:
        return self.positive if self.positive.mean() <= 0.5 else 1 - self.positive

    def test_table(self, party: str) -> Table:
        key, table = self.views[party].received(Split)[0].key, self.tables[party]
        return table.take(split_rows(len(table), self.job.settings.test_fraction, key)[1])

    def shuffles(self) -> list[bytes]:
        return [own.key for own in self.views[self.job.roster.label_party].received(Shuffle)]


def order_of(shuffle: bytes, rows: int) -> Rows:
    return Stream(shuffle).permutation(rows)


def record(
    job: Job,
    tables: Mapping[str, Table],
    progress: Callable[[str], None] | None = None,
    readable: bool = False,
    hold: Callable[[Table, str, Schema | None], Holding] = Holding,
) -> Recording:
    """`readable` keeps what `insecure-plain` sends. Otherwise it stands in for a cipher."""
    views, holdings = {role: View() for role in job.roster.roles}, {}
    readable = readable and job.settings.scheme == job.settings.sum_scheme == PLAIN

    def deliver(delivery: Delivery) -> None:
        if readable or not isinstance(delivery.message, Encrypted):
            views[delivery.receiver].deliveries.append(delivery)

    def keep(table: Table, party: str, schema: Schema | None) -> Holding:
        holdings[party] = hold(table, party, schema)
        return holdings[party]

    observers = Observers(progress, deliver, lambda sight: views[sight.role].sights.append(sight))
    return Recording(
        job, tables, one_process.train(job, tables, "", observers, hold=keep), views, holdings
    )
