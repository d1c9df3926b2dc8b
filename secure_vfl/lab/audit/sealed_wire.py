"""Attacks on what sealed should hide outright. Each needs a missing cipher, mask or pad."""

from collections.abc import Iterator
from itertools import accumulate, permutations
from typing import Any

import numpy as np

from secure_vfl.arrays import Floats, Rows, Words, signed, span
from secure_vfl.crypto.fields import from_bytes
from secure_vfl.crypto.fixed_point import quantise
from secure_vfl.crypto.transfer.lookups import Table, Times
from secure_vfl.lab.audit.findings import CHANCE, Finding, auc, worst
from secure_vfl.lab.audit.recording import Recording
from secure_vfl.mpc.bins import Bins, public_orders
from secure_vfl.mpc.curves import SIGMOID
from secure_vfl.protocols.sealed import prediction
from secure_vfl.protocols.sealed.ranges import GATHERED, Ranges

MOST_READ, MOST_UNKNOWNS = (
    2_000,
    64,
)  # Of the values in one offer, and of the multipliers solved for.


def _strangers(seen: Recording) -> list[tuple[str, str]]:
    """Each party, with each party of another operator."""
    return [(a, b) for a, b in permutations(seen.job.roster.order, 2) if b not in seen.side(a)]


def _pair(seen: Recording) -> list[tuple[str, str]]:
    """A and B, then B and A, unless one operator runs both."""
    a, b = seen.job.roster.label_party, seen.job.first_partner
    return [(a, b), (b, a)] if b in seen.partners else []


def _bins(seen: Recording) -> dict[str, Bins]:
    """By picker, if there was a draw."""
    ranges = Ranges.of(seen.run.result.sizes, seen.job.settings.family)
    pickers = zip(seen.job.roster.order, ranges.counts, strict=True) if ranges.drawn else ()
    return {name: Bins(ranges.sizes.rows, count) for name, count in pickers}


def _offers(seen: Recording, sender: str, chooser: str) -> list[tuple[Any, int, bytes]]:
    """Each use of transfers as its sender made it, its rows, and the message that came of it."""
    made = seen.views[sender].held.get(f"uses for {chooser}", [])
    came = seen.views[chooser].held.get(f"Offers from {sender}", [])
    return [(use, rows, message) for (use, rows), message in zip(made, came, strict=True)]


def _as_sent(use: Table | Times, rows: int, message: bytes) -> Words:
    """An offer's numbers with any pads still on: by width, entry and row."""
    pieces = use.pieces(rows)
    starts = accumulate((use.length(span(piece)) for piece in pieces), initial=0)
    read = [
        from_bytes(message[start:], use.widths, use.size * span(piece)).reshape(
            -1, use.size, span(piece)
        )
        for piece, start in zip(pieces, starts, strict=False)
    ]
    return np.concatenate(read, -1)


def rows_drawn(seen: Recording) -> Iterator[Finding]:
    """An owner reads a picker's choices as if no stream covered them."""

    def of(owner: str, picker: str, bins: Bins) -> Finding:
        message = seen.views[owner].held[f"Choices from {picker}"][skipped(owner, picker)]
        depth = (bins.size - 1).bit_length()
        bits = np.unpackbits(
            np.frombuffer(message, np.uint8), count=depth * bins.total, bitorder="little"
        )
        entries = ((1 << np.arange(depth)) @ bits.reshape(depth, -1)).clip(max=bins.size - 1)
        every = np.arange(bins.total)
        named = bins.members(public_orders(bins.rows), every)[entries, every]
        named, drawn = named[named < bins.rows], seen.views[picker].held["draw"][0][1]
        chance = len(drawn) / bins.rows
        precision = float(np.isin(named, drawn).mean()) if len(named) else chance
        return Finding(owner, "which rows another party drew", "precision", precision, chance)

    def skipped(owner: str, picker: str) -> int:
        """Alignment's choices come first: one for equal sets, and one if they differ."""
        aligning = (owner, picker) == (seen.job.roster.label_party, seen.job.first_partner)
        if not (aligning and seen.job.settings.align == "private"):
            return 0
        return 2 if seen.run.result.workload.blinded_ids else 1

    return worst(of(a, b, bins) for a, b in _strangers(seen) if (bins := _bins(seen).get(b)))


def _read_bins(seen: Recording, reader: str, owner: str, bins: Bins) -> tuple[Rows, Rows]:
    """Some rows, and their fields: each entry of a bin less its last, which is all zeros."""
    use, count, message = _offers(seen, owner, reader)[0]
    entries = _as_sent(use, count, message)
    fields = use.fields.split(use.fields.minus(entries, entries[:, -1:]))
    spare = 64 - np.array(use.fields.widths)[:, None, None]
    members = bins.members(public_orders(bins.rows), np.arange(count))
    real = members < bins.rows
    return members[real], (signed(fields) << spare >> spare)[:, real].T


def rows_read(seen: Recording) -> Iterator[Finding]:
    if not (seen.partners and (bins := _bins(seen))):
        return
    a, reader = seen.job.roster.label_party, seen.partners[0]
    rows, fields = _read_bins(seen, reader, a, bins[reader])
    # Its columns are followed by the offset and, with a curve, by the label.
    width, family = seen.run.result.sizes.widths[-1], seen.job.settings.family
    guess = fields[:, width + 1] if family.binary or family.counts else -fields[:, width]
    value = auc(seen.positive[rows], guess.astype(float))
    yield Finding(reader, "labels, from the label party's covered rows", "auc", value, CHANCE)
    rows, fields = _read_bins(seen, a, reader, bins[a])
    prepared = seen.views[reader].held["prepared"][0]
    truth = quantise(prepared.x[rows] @ prepared.basis, GATHERED)
    share = float((fields[:, :-1] == truth).all(axis=1).mean()) if truth.size else 0.0
    yield Finding(a, "a partner's columns, from its covered rows", "share_exact", share, 0)


def transfers_read(seen: Recording) -> Iterator[Finding]:
    def of(chooser: str, sender: str) -> Finding:
        found, count = 0, 0
        for use, rows, message in _offers(seen, sender, chooser):
            # Fewer bits would match by chance.
            if isinstance(use, Times) and rows and (width := use.widths[0]) >= 24:
                read = _as_sent(use, rows, message)[0, 0, :MOST_READ]
                differing = read - use.offered(slice(MOST_READ))[0, 0] << 64 - width
                found, count = found + int((differing == 0).sum()), count + len(read)
        target = "the other's shares, from oblivious transfers"
        return Finding(chooser, target, "share_unmasked", found / max(count, 1), 0)

    return worst(of(*pair) for pair in _pair(seen))


def labels_from_entries(seen: Recording) -> Iterator[Finding]:
    """B's share of σ's constant term in the first round, for the rows that it can name."""
    for _, b in _pair(seen)[:1] if seen.job.settings.family.binary else ():
        held, rows, first = seen.views[b].held, np.arange(len(seen.labels)), 0
        entries = signed(held["entries"][0][0]) << 64 - SIGMOID.fields.widths[0]
        if counts := [bins.picks for bins in _bins(seen).values()]:
            rows, first = held["route"][0].rows, sum(counts[: seen.job.roster.order.index(b)])
        guess = 1.0 * entries[first : first + len(rows)]
        real = (rows := rows[: len(guess)]) >= 0
        value = auc(seen.positive[rows[real]], guess[real])
        yield Finding(b, "labels, from its shares of the first predictions", "auc", value, CHANCE)


def _solved(matrix: Words, products: Words) -> Words | None:
    """X with matrix·X = products modulo 2³², by elimination on odd pivots."""
    unknowns = matrix.shape[1]
    rows = np.hstack([matrix, products])[: unknowns + 40]
    ones = int(np.bitwise_or.reduce(rows[:, :unknowns], None))
    rows >>= max(0, (ones & -ones).bit_length() - 1)  # Shares that were scaled up are all even.
    for column in range(unknowns):
        if not len(odd := column + np.flatnonzero(rows[column:, column] & 1)):
            return None
        rows[[column, odd[0]]] = rows[[odd[0], column]]
        pivot = rows[column] * np.uint64(pow(int(rows[column, column]), -1, 1 << 64))
        rows -= rows[:, column, None] * pivot
        rows[column] = pivot
    return rows[:unknowns, unknowns:]


def _recovered(seen: Recording, reader: str, other: str, shape: tuple[int, ...]) -> float:
    """The share of the other's multipliers that it finds, in the first product of this shape."""
    products = seen.views[reader].held.get(f"products with {other}", [])
    truths = seen.views[other].held.get(f"multipliers for {reader}", [])
    for (matrix, product), truth in zip(products, truths, strict=True):
        if truth.shape[1:] == shape and len(truth) <= MOST_UNKNOWNS and truth.any():
            found = _solved(matrix, product)
            return 0.0 if found is None else float((found - truth << 32 == 0).mean())
    return 0.0


def multipliers_from_products(seen: Recording) -> Iterator[Finding]:
    """Each knows its own share, and decrypts that share times the other's secret, under masks."""
    for a, b in _pair(seen)[:1]:
        value = _recovered(seen, a, b, (seen.run.result.sizes.columns,))
        yield Finding(a, "the rotation, from its rotated share", "share_unmasked", value, 0)
        value = _recovered(seen, b, a, (1,))
        yield Finding(b, "the whole model, from its shares of margins", "share_unmasked", value, 0)


def parts_of_scores(seen: Recording) -> Iterator[Finding]:
    roster, rows = seen.job.roster, seen.partition.test
    if len(seen.partners) > 1 and "parts" in seen.views[roster.label_party].held:
        partner, unit = seen.partners[0], prediction.unit(seen.job.settings)
        margins: Floats = (
            seen.run.parties[partner].part.fits[0].margins(seen.tables[partner].take(rows))
        )
        came = seen.views[roster.label_party].held["parts"][0][roster.order.index(partner)]
        share = float((signed(came) == np.rint(margins / unit)).mean())
        target = "one partner's own part of each score"
        yield Finding(roster.label_party, target, "share_unmasked", share, 0)


ATTACKS = (
    rows_drawn,
    rows_read,
    transfers_read,
    labels_from_entries,
    multipliers_from_products,
    parts_of_scores,
)
