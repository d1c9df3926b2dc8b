"""The lean round: it gives what the encrypted one does, and each of its pads hides something."""

from functools import reduce
from operator import add

import numpy as np
import pytest
from bad_peers import misbehave
from federations import SHORT_KEY, categories, check_cost, federation, synthetic, train
from msgspec import structs

from secure_vfl import ProtocolError, SettingsError
from secure_vfl.crypto.modular import Modular, tdot
from secure_vfl.crypto.randomness import Stream
from secure_vfl.crypto.signatures import trial_credentials
from secure_vfl.jobs.defaults import settings_from
from secure_vfl.lab.audit.recording import record
from secure_vfl.lab.audit.wire import columns_unmasked
from secure_vfl.lab.planning import forecast
from secure_vfl.protocols.mediated import seeds, workflow
from secure_vfl.protocols.mediated.trainers import encrypted_round, gram_pass, lean_round, margins
from secure_vfl.protocols.mediated.trainers.encrypted_round import Targets
from secure_vfl.protocols.mediated.trainers.lean_round import (
    CrossTerms,
    MaskedColumns,
    MaskedWeights,
    PaddedMargins,
    Pads,
    ProductShares,
    ResidualShares,
    SlopeShares,
    TargetShares,
)
from secure_vfl.protocols.mediated.trainers.shuffled import form_for
from secure_vfl.protocols.sizes import Sizes
from secure_vfl.runtime.ledger import disclosures

X, Y = synthetic("logistic")
LEAN = {"model": "logistic", "round_form": "lean"}


@pytest.mark.parametrize("width", [1, 7, 8, 11, 16])
def test_modular_arithmetic_is_that_of_python_integers(width):
    half, stream = 1 << 8 * width - 1, Stream(bytes(32))
    edges = Modular.of(np.array([0, 1, -1, half - 1, -half] * 2, object), width)
    matrix = Modular.random(stream, width, 3000, 3)
    for a, b in [(edges, edges[::-1]), (matrix[:, 0], matrix[:, 1])]:
        x, y = (own.signed().astype(object) for own in (a, b))
        for found, exact in [(a + b, x + y), (a - b, x - y), (a * b, x * y), (a.dot(b), [x @ y])]:
            assert found.signed().tolist() == [(own + half) % (2 * half) - half for own in exact]
    exact = matrix.signed().astype(object).T @ x
    assert not ((tdot(matrix.cells, a).signed() - exact) % (2 * half)).any()


@pytest.mark.parametrize(
    ("parties", "options"),
    [
        (2, {}),
        (3, {"coreset": 100, "penalty": "l2", **SHORT_KEY}),
        (6, {"coreset": 100, "sampler": "two-stage", "margin_step": 0.0625}),
        (2, {"coreset": 80, "refine": 3, "weights": np.linspace(0.1, 9, 300)}),
        (3, {"coreset": 80, "refine": 2, "class_weight": "balanced", "lambda": [1, 9]}),
    ],
)
def test_both_forms_give_the_same_model_to_the_last_bit_at_their_stated_cost(parties, options):
    lean, encrypted = (
        train(X, Y, parties, model="logistic", round_form=form, **options)
        for form in ("lean", "encrypted")
    )
    assert lean.result.fit.rounds == encrypted.result.fit.rounds > 1
    assert np.array_equal(lean.result.fit.coefficients, encrypted.result.fit.coefficients)
    for run in (lean, encrypted) if "scheme" in options else ():
        check_cost(run)


def test_pieces_threads_and_a_party_without_columns_change_nothing(monkeypatch):
    x = np.column_stack([X[:, :4], np.arange(300) == 7])  # Too rare, so it is left out.
    options = {"parties": [range(2), range(2, 4), [4]], "coreset": 100, "refine": 1, **LEAN}
    whole = train(x, Y, **options)
    monkeypatch.setattr(seeds, "PIECE_BYTES", 500)
    monkeypatch.setattr(lean_round, "BLOCK_CELLS", 30)
    monkeypatch.setattr(margins, "THREAD_CELLS", 0)
    check_cost(cut := train(x, Y, **options, **SHORT_KEY))
    assert 0 in cut.result.sizes.widths
    assert np.array_equal(whole.result.fit.coefficients, cut.result.fit.coefficients)


@pytest.mark.parametrize("rows", [2_500, 10**4, 10**6, 10**8])
def test_the_modulus_holds_the_largest_gradient_and_loss(rows):
    sizes = Sizes(rows, 2_000, (15, 16))
    weight, cell = 256 * rows << sizes.weight_bits, int(sizes.peak + 1) << 16
    largest = weight * (1 + 2 * cell) << margins.SLOPE_BITS  # A tangent's height, at the cap.
    assert largest < 1 << 8 * lean_round.share_width(sizes) - 1 < 1 << 128


@pytest.mark.parametrize("rows", [2_500, 227_846, 10**6])
def test_a_round_on_2500_rows_of_30_columns_sends_at_most_300_kb(rows):
    job, _ = federation(X, Y, 2, model="logistic", coreset=2500, sampler="uniform")
    job = job.changed(scheme="paillier", sum_scheme="paillier")
    one, two = (
        forecast.costs_of(job, forecast.expected_workload(job, rows, 30, rounds)).bytes
        for rounds in (1, 2)
    )
    assert 0 < two - one <= 300_000


@pytest.mark.parametrize(
    ("sampled", "widths", "asked", "form"),
    [
        (2_500, (15, 16), None, lean_round),
        (2_500, (3,) * 64, "auto", lean_round),
        (2_500, (400, 400), None, lean_round),
        (2_500, (80,) * 10, None, encrypted_round),  # Every party would get every column.
        (2_500, (600, 600), None, encrypted_round),
        (10**6, (100, 100), None, encrypted_round),  # The masked columns would not fit.
        (2_500, (600, 600), "lean", lean_round),
        (2_500, (15, 16), "encrypted", encrypted_round),
    ],
)
def test_the_form_follows_the_public_sizes_unless_it_is_named(sampled, widths, asked, form):
    settings = settings_from({"model": "logistic", "round_form": asked})
    assert form_for(settings, Sizes(10**6, sampled, widths)) is form


def test_a_refinement_chooses_its_own_form_by_the_passes_that_it_may_make():
    def run(refine):
        x, y, log = *synthetic("logistic", columns=60), []
        options = {"coreset": 99, "refine": refine, "max_rounds": 2, **SHORT_KEY}
        check_cost(train(x, y, 2, record=log.append, model="logistic", **options))
        return {type(own.message) for own in log} & {SlopeShares, TargetShares, Targets}

    assert (run(1), run(4)) == ({SlopeShares, Targets}, {SlopeShares, TargetShares})


def test_only_shuffled_has_forms():
    with pytest.raises(SettingsError, match="only one form"):
        settings_from(LEAN | {"protocol": "gram"})
    with pytest.raises(SettingsError, match="no round form 'quick'"):
        settings_from(LEAN | {"round_form": "quick"})


@pytest.mark.parametrize(
    ("widths", "cuts"),
    [
        ((15, 17), [0, 15, 32]),
        ((5, 5, 5, 5, 5, 5), [0, 20, 30]),
        ((2, 40), [0, 21, 42]),  # A cut after the first party would take a third chunk.
        ((0, 50), [0, 17, 34, 50]),
    ],
)
def test_the_gram_pass_cuts_between_parties_where_that_costs_no_chunk(widths, cuts):
    owned = [*map(Sizes(9, 9, widths).own, range(len(widths)))]
    assert gram_pass._cuts(owned, 21) == cuts


class Seen:
    """Two rounds and two passes with no cipher, so that the test can read the seeds."""

    def __init__(self):
        self.log = []
        run = train(X, Y, record=self.log.append, coreset=200, max_rounds=2, refine=2, **LEAN)
        self.sizes, self.settings = run.result.sizes, run.job.settings
        self.width = lean_round.share_width(self.sizes)
        sent = self.sent(seeds.Seed, "server", "key-holder")
        self.seeds = [seeds.seed_from(np.frombuffer(own.data, "<i8")) for own in sent]

    def sent(self, kind, sender, receiver):
        route = sender, receiver
        return [x.message for x in self.log if isinstance(x.message, kind) and x[:2] == route]

    def rounds(self, kind, sender, receiver, *shape):
        """In the first two. By default a number for each row."""
        shape = shape or (self.sizes.sampled,)
        return [
            Modular.from_cells(np.frombuffer(own.data, np.uint8).reshape(*shape, -1))
            for own in self.sent(kind, sender, receiver)[:2]
        ]

    def pads(self, number):
        """Summed over the parties, as the key holder has them."""
        each = [Pads.of(self, self.sizes, seed, number) for seed in self.seeds[:3]]
        return Pads(*(reduce(add, own) for own in zip(*each, strict=True)))

    def common(self, number):
        key = self.sent(margins.Shuffle, "server", "party1")[number - 1].key
        return lean_round._common_masks(margins.Shuffling.of(key, self.sizes.sampled), self.sizes)


@pytest.fixture(scope="module")
def seen():
    return Seen()


def hides(first, second):
    """Whether both rounds' values, and their differences, fill their whole width."""
    return all(
        np.median(np.abs(own.signed())) > 1 << 8 * own.width - 5
        for own in (first, second, first - second)
    )


def test_the_server_sees_margins_slopes_and_losses_only_under_fresh_pads(seen):
    assert hides(*seen.rounds(PaddedMargins, "party2", "server"))
    assert hides(*seen.rounds(PaddedMargins, "server", "key-holder"))
    first, second = seen.rounds(SlopeShares, "key-holder", "server", seen.sizes.sampled, 2)
    assert all(hides(first[:, k], second[:, k]) for k in (margins.SLOPE, margins.LOSS))


def test_no_pad_is_shared_between_parties_fits_or_uses(seen):
    assert len({*seen.seeds}) == 6
    keys = [own.key for own in seen.sent(margins.Shuffle, "server", "party1")]
    assert (
        len({*keys, *(own.key for own in Seen().sent(margins.Shuffle, "server", "party1"))}) == 10
    )
    drawn = [x for seed in seen.seeds for k in (1, 2) for x in Pads.of(seen, seen.sizes, seed, k)]
    drawn += [*seen.common(1), *seen.common(2)]
    data = [own.words.tobytes() for own in drawn]
    data += [next(lean_round.column_masks(x, seen.sizes, 0))[1].tobytes() for x in seen.seeds]
    data.append(Stream(seen.sent(margins.Shuffle, "server", "party1")[0].key).key())  # The order.
    assert len({own[:16] for own in data}) == len(data)


def test_the_server_cannot_divide_the_slopes_pad_out_of_the_cross_terms(seen):
    weights = seen.rounds(MaskedWeights, "server", "key-holder")
    terms = seen.rounds(CrossTerms, "key-holder", "server")
    assert hides(*(terms[k] - weights[k] * seen.pads(k + 1).slopes[:, 0] for k in (0, 1)))


def test_neither_the_server_nor_the_key_holder_gets_the_residuals(seen):
    sent = seen.rounds(ResidualShares, "server", "key-holder")
    at_server = [sent[k] + seen.common(k + 1)[1] for k in (0, 1)]
    assert hides(*at_server)
    assert hides(*(sent[k] + seen.pads(k + 1).residuals for k in (0, 1)))
    assert not hides(*(at_server[k] + seen.pads(k + 1).residuals for k in (0, 1)))  # Together.


def test_the_key_holder_cannot_follow_rows_by_their_weights(seen):
    assert hides(*seen.rounds(MaskedWeights, "server", "key-holder"))


def test_a_partys_product_is_padded(seen):
    """Otherwise the server would get ρ times the masks of that party's columns."""
    own, found = seen.sizes.own(0), []
    columns = seen.sent(MaskedColumns, "party2", "server")[0].data
    columns = np.frombuffer(columns, np.uint8).reshape(seen.sizes.sampled, -1, seen.width)
    for k, sent in enumerate(
        seen.rounds(ProductShares, "party3", "server", seen.sizes.columns + 1)
    ):
        found.append(
            sent[own] - tdot(columns, Pads.of(seen, seen.sizes, seen.seeds[1], k + 1).residuals)
        )
    assert all(np.abs(x.signed()).max() > 1 << 8 * seen.width - 20 for x in found)


def test_the_targets_of_a_pass_are_padded(seen):
    (sent,) = seen.sent(TargetShares, "party1", "server")
    shares = Modular.from_cells(np.frombuffer(sent.data, np.uint8).reshape(300, 2, -1))
    assert hides(shares[:, 0], shares[:, 1])


def test_the_audit_reads_the_columns_only_with_no_cipher_or_no_mask(monkeypatch):
    def read(**options):
        job = federation(*categories(200), max_rounds=1, **LEAN | options)
        return [finding.value for finding in columns_unmasked(record(*job, readable=True))]

    assert (read(), read(**SHORT_KEY), read(round_form="encrypted")) == ([1], [0], [])
    monkeypatch.setattr(lean_round, "random_cells", lambda _, *shape: np.zeros(shape, np.uint8))
    assert read(**SHORT_KEY) == [1]


def test_the_server_cannot_swap_in_a_seed_of_its_own(monkeypatch):
    misbehave(monkeypatch, "server", seeds.Seed, lambda sent, _: {"data": bytes(len(sent.data))})
    with pytest.raises(ProtocolError, match="party2 did not sign"):
        train(X, Y, **LEAN)


def test_nor_one_from_an_earlier_run(monkeypatch):
    own, log = trial_credentials(federation(X, Y, **LEAN)[0].roster.roles), []
    monkeypatch.setattr("secure_vfl.runtime.one_process.trial_credentials", lambda _: own)
    train(X, Y, record=log.append, max_rounds=1, **LEAN)
    for kind in (seeds.Seed, seeds.SeedSignature):
        old = structs.asdict(next(x.message for x in log if isinstance(x.message, kind)))
        misbehave(monkeypatch, "server", kind, lambda *_, old=old: old, nth=0)
    with pytest.raises(ProtocolError, match="party2 did not sign"):
        train(X, Y, max_rounds=1, **LEAN)


def test_nor_one_from_an_earlier_fit(monkeypatch):
    first = {}
    for kind in (seeds.Seed, seeds.SeedSignature):
        misbehave(
            monkeypatch,
            "server",
            kind,
            lambda x, _: first.setdefault(type(x), structs.asdict(x)),
            nth=0,
        )
        misbehave(monkeypatch, "server", kind, lambda x, _: first[type(x)], nth=3)
    with pytest.raises(ProtocolError, match=r"^server sent the seed of an earlier fit"):
        train(X, Y, max_rounds=1, **LEAN | {"lambda": [1, 9]})


@pytest.mark.parametrize(
    ("sender", "kind"),
    [("party2", MaskedColumns), ("key-holder", SlopeShares), ("server", MaskedWeights)],
)
def test_shares_of_the_wrong_size_name_their_sender(monkeypatch, sender, kind):
    misbehave(monkeypatch, sender, kind, lambda sent, _: {"data": sent.data[1:]})
    with pytest.raises(ProtocolError, match=f"^{sender} sent a {kind.__name__} of the wrong size"):
        train(X, Y, **LEAN)


def test_the_ledger_names_the_slopes_only_for_one_operator_of_all():
    def names(**operators):
        job, _ = federation(X, Y, 2, **LEAN)
        job = structs.replace(job, roster=structs.replace(job.roster, operators=operators))
        return {entry["name"] for entry in disclosures(job, workflow.training_view(job))}

    assert "slopes" in names(party1="server", party2="server") - names(party1="server")
