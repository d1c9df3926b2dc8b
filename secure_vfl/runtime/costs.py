"""What a job will cost, worked out from public numbers. Each protocol's `cost` adds its lines."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from secure_vfl.agreed.job import AnyJob
from secure_vfl.coresets.scores import Score
from secure_vfl.crypto.scheme import Layout
from secure_vfl.mpc.post import Count
from secure_vfl.net.messages import Encrypted, Message, wire_bytes
from secure_vfl.runtime.cipher import Cipher

Operation: TypeAlias = Literal[
    "encrypt",
    "encrypt-as-owner",
    "decrypt",
    "load",
    "add",
    "scale",
    "tdot",
    "conceal",
]
"""`conceal` is the export of a product. Any other export costs an `encrypt`."""


class Work(NamedTuple):
    cipher: Cipher
    operation: Operation
    exported_bytes: int
    """The size of the encrypted matrix that it works on."""
    bits: int = 0
    """The length of the multipliers."""
    columns: int = 1


@dataclass
class PhaseCosts(Count):
    """Its `work` has IDs and work on shares by name, cells by scoring function, and products."""

    cipher_work: Counter[Work] = field(default_factory=Counter)


class Costs:
    def __init__(self, job: AnyJob, ciphers: list[Cipher], product_key: Any = None) -> None:
        """Parties that compute on shares have a `ProductKey` in place of the ciphers."""
        self.job, self.settings, self.parties = job, job.settings, len(job.roster.parties)
        self.ciphers, self.product_key = ciphers, product_key
        self.phases: defaultdict[str, PhaseCosts] = defaultdict(PhaseCosts)
        self.phase, self._times = "setup", 1
        self.kept_bytes = 0
        """Of ciphertexts or shares that roles hold on to, beyond their buffers."""
        self.key_makers = 1 if job.roster.program.key_maker else 2
        """Those whose tables are in use at once."""
        self.has_gram = False
        """Whether an earlier fit to the same rows has opened their Gram matrix."""
        self.refusal = ""
        """Why the job would not run, if it can be priced all the same."""

    @property
    def sums(self) -> Cipher:
        return self.ciphers[0]

    @property
    def cipher(self) -> Cipher:
        return self.ciphers[-1]

    def add(self, counts: Mapping[str, Count]) -> None:
        """What a session has counted, by phase."""
        for phase, count in counts.items():
            costs = self.phases[phase]
            costs.bytes += count.bytes
            costs.ciphertexts += count.ciphertexts
            costs.hops += count.hops
            costs.crossing += count.crossing
            costs.work += count.work

    @property
    def bytes(self) -> int:
        return sum(phase_costs.bytes for phase_costs in self.phases.values())

    @contextmanager
    def repeated(self, times: int) -> Iterator[None]:
        self._times = times
        yield
        self._times = 1

    def note(self, message: Message, copies: int = 1, payload: int = 0) -> None:
        """`payload` is the length of a field of bytes that `message` leaves empty."""
        self.phases[self.phase].bytes += self._times * copies * wire_bytes(message, payload)

    def send(self, cipher: Cipher, kind: type[Encrypted], layout: Layout, copies: int = 1) -> None:
        size = cipher.key.size(layout)
        self.note(kind(size.ciphertexts, b""), copies, size.exported_bytes)
        self.phases[self.phase].ciphertexts += self._times * copies * size.ciphertexts
        self.work(cipher, "load", layout, copies)

    def wait(self, hops: int) -> None:
        self.phases[self.phase].hops += self._times * hops

    def work(
        self,
        cipher: Cipher,
        operation: Operation,
        layout: Layout,
        copies: int = 1,
        bits: int = 0,
        columns: int = 1,
    ) -> None:
        work = Work(cipher, operation, cipher.key.size(layout).exported_bytes, bits, columns)
        if work.exported_bytes and columns and copies:
            self.phases[self.phase].cipher_work[work] += self._times * copies

    def compute(self, what: Score | str, amount: int) -> None:
        self.phases[self.phase].work[what] += self._times * amount

    def weigh(self, block: Layout, weight_bits: int, mean_weight: float) -> None:
        """The server's `scale_rows`, and its export."""
        if weight_bits:
            self.work(self.cipher, "scale", block, bits=weight_bits + int(mean_weight).bit_length())
        self.work(self.cipher, "encrypt", block)

    def multiply(self, block: Layout, columns: int, feature_bits: int) -> None:
        # Standardised values are mostly below two.
        self.work(self.cipher, "tdot", block, bits=feature_bits + 1, columns=columns)
