"""Attacks on what sealed should hide outright. Each needs a missing cipher, mask or pad."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from secure_vfl.arrays import Floats, Rows
from secure_vfl.crypto.bigint.ring import unflatten
from secure_vfl.crypto.residues import ResidueKey
from secure_vfl.crypto.scheme import Integers
from secure_vfl.lab.audit.findings import CHANCE, Finding, auc, worst
from secure_vfl.lab.audit.recording import Recording
from secure_vfl.lab.audit.wire import read_without_key
from secure_vfl.protocols.sealed import gather, prediction
from secure_vfl.protocols.sealed.gather import AllRows, MaskedPicks, Schedule
from secure_vfl.protocols.sealed.ranges import POINT, Ranges
from secure_vfl.protocols.sealed.shares import signed
from secure_vfl.runtime.transcript import Receipt

MOST_READ = 2_000  # Of the values in one batch of transfers.


def _came(seen: Recording, role: str, sender: str, kind: object) -> list[Receipt]:
    return [own for own in seen.views[role].gathered if (own.sender, own.kind) == (sender, kind)]


def _schedule(seen: Recording) -> Schedule | None:
    ranges = Ranges(seen.run.result.sizes, seen.job.settings.family.binary)
    receipts = seen.views[seen.job.roster.label_party].gathered
    return gather.schedule_for(ranges, receipts[0].key) if receipts else None


def _strangers(seen: Recording) -> list[tuple[str, str]]:
    """Each party, with each party of another operator."""
    return [(a, b) for a, b in permutations(seen.job.roster.order, 2) if b not in seen.side(a)]


def _own_fields(seen: Recording, party: str) -> Rows:
    held, has_label = seen.views[party].held, party == seen.job.roster.label_party
    ranges, levels = Ranges.of(seen.run.result.sizes, seen.job.settings.family), held["draw"][0][0]
    return gather.streamed(held["prepared"][0], ranges, has_label, levels, slice(None))


def _noise(receipts: list[Receipt]) -> Integers:
    """For each group, what of its first ciphertext a mask alone would leave as it was."""
    key, found = receipts[0].key, []
    for own in receipts if isinstance(key, ResidueKey) else ():
        found += unflatten(own.key.load(own.data, own.layout).flat[:: own.layout.columns])
    return np.array([int(number % getattr(key, "n", 1)) for number in found], object)


def _matches(own: Integers, returned: Integers) -> set[int]:
    wanted = set(returned.tolist())
    return {group for group, value in enumerate(own.tolist()) if value in wanted}


def rows_drawn(seen: Recording) -> Iterator[Finding]:
    """An owner compares what comes back with what it streamed: the plaintexts, and their noise."""

    def of(plan: Schedule, owner: str, picker: str) -> Finding:
        packing = plan.packings[seen.job.roster.order.index(owner)]
        sent = packing.pack(_own_fields(seen, owner))[:, 0]
        returned = np.concatenate(seen.views[owner].held[f"picks of {picker}"])[:, 0]
        coarse = max(sent).bit_length() // 2  # So a mask that covers only the low half fails too.
        named = _matches(sent >> coarse, returned >> coarse)
        streamed, came = (
            _came(seen, picker, owner, AllRows),
            _came(seen, owner, picker, MaskedPicks),
        )
        named |= _matches(_noise(streamed), _noise(came))
        drawn = set((seen.views[picker].held["draw"][0][1] // packing.together).tolist())
        chance, target = (
            len(drawn) / len(sent),
            "which ciphertexts hold rows that another party drew",
        )
        precision = len(named & drawn) / len(named) if named else chance
        return Finding(owner, target, "precision", precision, chance)

    plan = _schedule(seen)
    return worst(of(plan, *pair) for pair in _strangers(seen) if plan)


def _read_stream(seen: Recording, plan: Schedule, reader: str, owner: str) -> Rows | None:
    packing, first = (
        plan.packings[seen.job.roster.order.index(owner)],
        _came(seen, reader, owner, AllRows)[0],
    )
    if (plaintexts := read_without_key(seen, first)) is None:
        return None
    fields = signed(packing.unpack(plaintexts) - packing.biases) >> 1
    return np.asarray(fields.reshape(-1, len(packing.widths))[: len(seen.labels)])


def streams_read(seen: Recording) -> Iterator[Finding]:
    label_party, plan = seen.job.roster.label_party, _schedule(seen)
    if not (plan and seen.partners):
        return
    reader, value = seen.partners[0], CHANCE
    if (fields := _read_stream(seen, plan, reader, label_party)) is not None:
        # Next to last is the class or else the offset, which falls as the label rises.
        guess = fields[:, -2].astype(np.float64) * (1 if seen.job.settings.family.binary else -1)
        value = auc(seen.positive[: len(guess)], guess)
    yield Finding(reader, "labels, from the label party's encrypted rows", "auc", value, CHANCE)
    fields, share = _read_stream(seen, plan, label_party, reader), 0.0
    if fields is not None:
        share = float((fields == _own_fields(seen, reader)[: len(fields)]).all(axis=1).mean())
    yield Finding(
        label_party, "a partner's columns, from its encrypted rows", "share_exact", share, 0
    )


def _pair(seen: Recording) -> list[tuple[str, str]]:
    """A and B, then B and A, unless one operator runs both."""
    a, b = seen.job.roster.label_party, seen.job.first_partner
    return [(a, b), (b, a)] if b in seen.partners else []


def transfers_read(seen: Recording) -> Iterator[Finding]:
    def of(chooser: str, sender: str) -> Finding:
        offers, came = (
            seen.views[x].held.get(y, []) for x, y in [(sender, "offers"), (chooser, "offered")]
        )
        found, count = 0, 0
        for (values, width), message in zip(offers, came, strict=True):
            truth = values.ravel()[:MOST_READ, None].view(np.uint8)[:, :width]
            read = np.frombuffer(message, np.uint8).reshape(-1, width)[:MOST_READ]
            if width >= 4:  # Fewer bytes would match by chance.
                found, count = found + int((truth == read).all(axis=1).sum()), count + len(truth)
        target = "the other's shares, from oblivious transfers"
        return Finding(chooser, target, "share_unmasked", found / max(count, 1), 0)

    return worst(of(*pair) for pair in _pair(seen))


def labels_from_entries(seen: Recording) -> Iterator[Finding]:
    """B's share of σ's constant term in the first round, for the rows that it can name."""
    for _, b in _pair(seen)[:1] if seen.job.settings.family.binary else ():
        held, plan, first = seen.views[b].held, _schedule(seen), 0
        rows, entries = np.arange(len(seen.labels)), held["entries"][0][:, 0].view(np.int32)
        if plan:
            place = seen.job.roster.order.index(b)
            rows = held["draw"][0][1][plan.picks[place][0]]
            first = sum(runs[0].stop for runs in plan.picks[:place])
        guess = 1.0 * entries[first : first + len(rows)]
        value = auc(seen.positive[rows[: len(guess)]], guess)
        yield Finding(b, "labels, from its shares of the first predictions", "auc", value, CHANCE)


def _recovered(share: Rows, products: Integers, truth: Floats) -> float:
    """Least squares for the multipliers, with a constant for the masks' mean."""
    design = np.column_stack([share / 2.0**63, np.ones(len(share))])
    found = np.linalg.lstsq(design, products.astype(float) / 2.0**63)[0][:-1]
    close = np.abs(found - truth) < 0.01 * np.sqrt(np.mean(truth**2.0))
    return float(close.mean()) if len(share) > len(truth) else 0.0


def multipliers_from_products(seen: Recording) -> Iterator[Finding]:
    """Each knows its own share, and decrypts that share times the other's secret, under masks."""
    for a, b in _pair(seen)[:1]:
        at_a, at_b = seen.views[a].held, seen.views[b].held
        products = at_a["rotated share"][0].T
        share, rotation = signed(at_a["sample"][0].rows[: len(products), :-1]), at_b["rotation"][0]
        value = _recovered(share, products, rotation.T) if "draw" in at_a else 0.0
        yield Finding(a, "the rotation, from its rotated share", "share_unmasked", value, 0)
        blocks, value = len(at_b["rotated"]), 0.0
        if len(at_a["point"]) > 1 and len(at_b["margins"]) > blocks:  # The first point is zero.
            share, t = signed(at_b["rotated"][0][:, :-1]), at_a["point"][1] * 2.0**POINT
            value = _recovered(share, at_b["margins"][blocks][0], t)
        yield Finding(b, "the whole model, from its shares of margins", "share_unmasked", value, 0)


def parts_of_scores(seen: Recording) -> Iterator[Finding]:
    roster, rows = seen.job.roster, seen.split()[1]
    if len(seen.partners) > 1 and len(rows):
        partner, unit = seen.partners[0], prediction.unit(seen.job.settings)
        truth = np.rint(
            seen.run.parties[partner].part.margins(seen.tables[partner].take(rows)) / unit
        )
        came = seen.views[roster.label_party].held["parts"][0][roster.order.index(partner)]
        target, share = (
            "one partner's own part of each score",
            float((signed(came) == truth).mean()),
        )
        yield Finding(roster.label_party, target, "share_unmasked", share, 0)


ATTACKS = (
    rows_drawn,
    streams_read,
    transfers_read,
    labels_from_entries,
    multipliers_from_products,
    parts_of_scores,
)
