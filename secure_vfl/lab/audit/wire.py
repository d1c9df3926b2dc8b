"""Attacks on what should be hidden: ciphertexts, and the masked values that the key holder opens.

They succeed only if a cipher or a mask is missing, as under `insecure-plain`.
"""

import contextlib
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from secure_vfl.arrays import Floats, Rows
from secure_vfl.crypto.bigint.ring import unflatten
from secure_vfl.crypto.fixed_point import quantise
from secure_vfl.crypto.modular import Modular
from secure_vfl.crypto.paillier import PaillierKey
from secure_vfl.crypto.scheme import REFUSALS, Integers, Scheme, SecretKey
from secure_vfl.lab.audit.findings import CHANCE, Finding, auc, together
from secure_vfl.lab.audit.hosts import fingerprinted
from secure_vfl.lab.audit.labels import oddness
from secure_vfl.lab.audit.recording import Recording
from secure_vfl.programs import KEY_HOLDER, SERVER
from secure_vfl.protocols.mediated.refinement import form_of_passes
from secure_vfl.protocols.mediated.samplers.scored import SCORE_BITS, SampleScores
from secure_vfl.protocols.mediated.seeds import Seed, seed_from
from secure_vfl.protocols.mediated.trainers import lean_round
from secure_vfl.protocols.mediated.trainers.gradient import ResidualParts
from secure_vfl.protocols.mediated.trainers.gram_pass import RowParts, WeightedRows
from secure_vfl.protocols.mediated.trainers.iteration import WeightedResiduals
from secure_vfl.protocols.mediated.trainers.lean_round import column_masks, share_width
from secure_vfl.protocols.mediated.trainers.margins import FEATURE_BITS, SLOPE, Shuffle, Shuffling
from secure_vfl.protocols.mediated.trainers.shuffled import form_for
from secure_vfl.runtime.transcript import Receipt

NARROWEST = 40  # In fewer bits, some masked slot would hold a true value by chance.


def _floats(values: Integers) -> Floats:
    """A masked value may be as long as the key, which no float holds."""
    return np.asarray(values.astype(object).clip(-(1 << 1000), 1 << 1000), float)


@cache
def _own_key(scheme: type[Scheme], key_bits: int) -> SecretKey[Any]:
    return scheme(key_bits).generate()


def _without_noise(key: PaillierKey, receipt: Receipt) -> Integers | None:
    """With no randomiser a Paillier ciphertext is 1 + m·N, and m can be read off."""
    numbers = unflatten(key.load(receipt.data, receipt.layout).flat)
    if any(number % key.n != 1 for number in numbers):
        return None
    return key.decode([key.logarithm(number, key.n) for number in numbers], receipt.layout)


def read_without_key(seen: Recording, receipt: Receipt) -> Integers | None:
    """As Paillier that lacks its noise, or with a key of one's own making."""
    key = receipt.key
    if isinstance(key, PaillierKey) and (values := _without_noise(key, receipt)) is not None:
        return values
    for scheme in seen.job.settings.schemes(linear=True).values():
        own = _own_key(type(scheme), scheme.key_bits)
        with contextlib.suppress(*REFUSALS):
            if type(own.public) is type(key):
                return own.decrypt(own.public.load(receipt.data, receipt.layout))
    return None


def _read(seen: Recording, receipt: Receipt | None) -> Floats | None:
    values = read_without_key(seen, receipt) if receipt else None
    return None if values is None else _floats(values)


def scores_in_the_clear(seen: Recording) -> Iterator[Finding]:
    shares = [0.0]
    for party in set(seen.tables) - set(seen.side(SERVER)):
        if (sent := _read(seen, seen.views[SERVER].first.get((SampleScores, party)))) is not None:
            shares.append(fingerprinted(seen, party, np.ldexp(sent[0], -SCORE_BITS)))
    target = "a party's exact scores, which fingerprint records"
    yield Finding(SERVER, target, "share_exact", max(shares), 0)


def _label_guesses(seen: Recording, role: str, sender: str) -> Iterator[tuple[Rows, Floats]]:
    """Rows, and for each a number that rises with its label if the messages can be read."""
    view, at_server = seen.views[role], role == SERVER
    # The Gram pass ends with the last rows of the chunk whose last column is the target.
    last = view.last.get((RowParts if at_server else WeightedRows, sender))
    if (values := _read(seen, last)) is not None:
        yield seen.sample[-len(values) :], values[:, -1]
    first = view.first.get((ResidualParts if at_server else WeightedResiduals, sender))
    if (values := _read(seen, first)) is None:
        return
    if shuffles := view.received(Shuffle):  # The first round's slopes follow the model's scores.
        order = Shuffling.of(shuffles[0].key, len(seen.first_sample)).order
        yield seen.first_sample[order[: len(values)]], values[:, SLOPE]
    else:  # In the first round the model is zero, so a residual is minus the target.
        yield seen.first_sample[: len(values)], -values[:, 0]


def _best_auc(seen: Recording, role: str, sender: str, unaided: float) -> float:
    guesses = _label_guesses(seen, role, sender)
    return max([unaided, *(auc(seen.positive[rows], guess) for rows, guess in guesses)])


def residuals_in_the_clear(seen: Recording) -> Iterator[Finding]:
    for side in seen.partner_sides[-1:]:  # Partners get the same messages, and the last the most.
        unaided = max(CHANCE, auc(seen.rare[seen.sample], oddness(seen, side)[seen.sample]))
        target = "the coreset rows' labels, from residuals and weighted rows"
        yield Finding(
            together(side), target, "auc", _best_auc(seen, side[-1], SERVER, unaided), unaided
        )


def labels_in_the_clear(seen: Recording) -> Iterator[Finding]:
    if not seen.server_has_labels:
        value = _best_auc(seen, SERVER, seen.job.roster.label_party, CHANCE)
        target = "the coreset rows' labels, from the label party's messages"
        yield Finding(SERVER, target, "auc", value, CHANCE)


def _columns_read(seen: Recording, place: int) -> float:
    """The share of a party's cells that the server gets as they come, or with their seed."""
    view, sizes, party = seen.views[SERVER], seen.run.result.sizes, seen.job.roster.order[place]
    truth = quantise(seen.blocks[party][:, : sizes.widths[place]], FEATURE_BITS)
    width = share_width(sizes)
    data = b"".join(piece.data for piece in view.columns[party])[-truth.size * width :]
    guesses = [Modular.from_cells(np.frombuffer(data, np.uint8).reshape(*truth.shape, width))]
    if (words := read_without_key(seen, view.last[Seed, party])) is not None:
        masks = np.concatenate([own for _, own in column_masks(seed_from(words), sizes, place)])
        guesses.append(guesses[0] + Modular.from_cells(masks))
    return max(float((guess.signed() == truth).mean()) for guess in guesses)


def columns_unmasked(seen: Recording) -> Iterator[Finding]:
    """Only a lean fit sends them. After a lean pilot, a wider fit may not be."""
    sizes, order = seen.run.result.sizes, seen.job.roster.order
    form = form_of_passes if seen.run.result.fit.passes else form_for
    if seen.views[SERVER].columns and form(seen.job.settings, sizes) is lean_round:
        others = [k for k, x in enumerate(order) if sizes.widths[k] and x not in seen.side(SERVER)]
        value = max((_columns_read(seen, place) for place in others), default=0)
        yield Finding(SERVER, "a party's columns, through their pads", "share_unmasked", value, 0)


def openings_unmasked(seen: Recording) -> Iterator[Finding]:
    """Looks for each true value in every slot, so a copy in a spare one counts."""
    truths = {reply: x for view in seen.views.values() for reply, x in view.unmasked.items()}
    found = count = 0
    for opening in seen.views[KEY_HOLDER].openings:
        if opening.bits >= NARROWEST:
            truth = _floats(truths[opening.reply])
            truth, slots = truth[truth != 0], np.sort(_floats(opening.every_slot()))
            slack = np.abs(truth) * 2.0**-24  # A mask of a few bits hides nothing.
            low = np.searchsorted(slots, truth - slack)
            high = np.searchsorted(slots, truth + slack, "right")
            found, count = found + int(np.count_nonzero(low < high)), count + len(truth)
    target = "the values that it decrypts for others, through their masks"
    yield Finding(KEY_HOLDER, target, "share_unmasked", found / max(count, 1), 0)
