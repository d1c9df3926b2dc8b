"""Each guard in the protocols, against a peer that breaks the rule through the real channel."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from bad_peers import misbehave
from federations import PLAIN, SHORT_KEY, federation, synthetic, train
from msgspec import structs

import secure_vfl
from secure_vfl import CapacityError, DataError, ProtocolError
from secure_vfl.crypto.signatures import trial_credentials
from secure_vfl.horizontal import protocol
from secure_vfl.jobs import one_process
from secure_vfl.net.nonces import Nonce
from secure_vfl.protocols import settling
from secure_vfl.protocols.intersection import IdCounts
from secure_vfl.protocols.mediated import keys
from secure_vfl.protocols.mediated.blinded_lists import BlindedIds, CommonIds
from secure_vfl.protocols.mediated.keys import Introductions, Nonces, PublicKeys
from secure_vfl.protocols.mediated.prediction import RowsToScore
from secure_vfl.protocols.mediated.refinement import FormerPlaces
from secure_vfl.protocols.mediated.row_weights import RowWeights
from secure_vfl.protocols.mediated.samplers import Sample
from secure_vfl.protocols.mediated.samplers.scored import (
    Nominations,
    SampleScores,
    SampleSize,
    Total,
)
from secure_vfl.protocols.mediated.samplers.two_stage import Hazards
from secure_vfl.protocols.mediated.trainers import Coefficients
from secure_vfl.protocols.mediated.trainers.gram_pass import RowParts
from secure_vfl.protocols.mediated.trainers.iteration import Round
from secure_vfl.protocols.mediated.trainers.shuffled import Bulks
from secure_vfl.protocols.repeats import Repeats
from secure_vfl.protocols.results import ModelName
from secure_vfl.protocols.settling import ChosenModel, HeldModels
from secure_vfl.protocols.several_fits import Choice
from secure_vfl.protocols.sizes import Sizes
from secure_vfl.protocols.split import OwnRows, OwnWidth
from secure_vfl.runtime.one_process import run_roles
from secure_vfl.tables.cells import TEXT
from secure_vfl.tables.features.local_data import LocalData
from secure_vfl.tables.matching import Matched

X, Y = synthetic("logistic", rows=100)
JOB = {"model": "logistic", "coreset": 40, "test_fraction": 0.2, "align": "private"}
JOB |= {"max_rounds": 1}


def run(**options):
    return train(X, Y, **JOB | options)


def fields(**values):
    return lambda *_: values


def rows(*numbers):
    return np.array(numbers, "<u4").tobytes()


def zeros(message, _):
    return {"data": bytes(len(message.data))}


def all_but_the_first_zero(message, _):
    return {"data": message.data[:8] + bytes(len(message.data) - 8)}


def each_weight(value):
    return lambda message, _: {"values": np.full(len(message.values) // 8, value, "<f8").tobytes()}


def case(sender, kind, script, complaint, to="", nth=None, **options):
    name = f"{kind.__name__} from {sender}: {complaint}"
    return pytest.param(sender, kind, script, complaint, to, nth, options, id=name)


UNFIT, BEYOND = "sizes that do not fit the job", "sizes beyond those of the agreed job"
WEIGHTS, PLACES = "weights of the wrong number or size", "places that the coreset's fit did not"
BREACHES = [
    case("party2", BlindedIds, fields(points=b""), "the wrong number of blinded IDs"),
    case("server", BlindedIds, fields(points=bytes(64)), "the wrong number of blinded IDs"),
    case("party2", IdCounts, fields(counts=[1, 1]), "several counts of its IDs"),
    case("server", IdCounts, fields(counts=[1, 1, 1]), "more lists to blind than the job has"),
    case("server", CommonIds, fields(flags=b"\xff\xff"), "flags for the wrong number of IDs"),
    case("party3", RowParts, fields(ciphertexts=7), "a RowParts of the wrong size"),
    case("party3", RowParts, fields(data=b"short"), "a bad RowParts"),
    case("party3", RowParts, zeros, "a bad RowParts", **SHORT_KEY),
    case("server", Sample, fields(rows=rows(3, 3, 5)), "a sample that is no ascending list"),
    case("server", Sample, fields(rows=rows(3, 80)), "a sample that is no ascending list"),
    case("server", Sample, fields(rows=rows(3, 4) + b"\0"), "a sample that is no ascending list"),
    case("party1", Sample, fields(rows=rows(9, 2)), "a sample that", sampler="two-stage"),
    case("server", Total, fields(score=0.0), "an impossible total score"),
    case("server", Total, fields(score=481.0), "an impossible total score"),
    case("server", SampleSize, fields(count=41), "a sample larger than the agreed coreset"),
    case("server", Coefficients, fields(values=[]), "coefficients of the wrong number or size"),
    case("server", Coefficients, fields(values=[1e5, 0]), "coefficients of the wrong", "party2"),
    case("server", Coefficients, fields(values=[np.nan, 0]), "coefficients of the", "party2", 1),
    case("server", Round, fields(another=True), "more rounds than were agreed", "key-holder"),
    case("server", Round, fields(another=True), "more rounds than were agreed", "party"),
    case("party2", Nonce, fields(value=b"short"), "something other than the Nonce"),
    case("server", Nonces, fields(parties=[bytes(17)]), "something other than the Nonces"),
    case("server", Introductions, fields(parties=[]), "the wrong number of introductions"),
    case("server", RowsToScore, fields(count=22), "more rows to score than the job has"),
    case("party1", RowWeights, fields(values=bytes(8)), WEIGHTS, class_weight="balanced"),
    case("party1", RowWeights, each_weight(-1), WEIGHTS, class_weight="balanced"),
    case("party1", RowWeights, each_weight(1e300), WEIGHTS, class_weight="balanced"),
    case("party1", Choice, fields(place=2), "a choice of λ that is not", **{"lambda": [1, 9]}),
    case("server", Choice, fields(place=2), "a choice of λ that is not", **{"lambda": [1, 9]}),
    case("party2", Bulks, fields(halvings=b""), "the wrong number of bulks"),
    case("party2", FormerPlaces, fields(places=[0]), PLACES, refine=1),
    case("party2", FormerPlaces, fields(places=[0, 0]), PLACES, refine=1),
    case("party2", FormerPlaces, fields(places=[0, 2]), PLACES, refine=1),
    case("server", Round, fields(another=True), "more rounds than", "key-holder", 3, refine=1),
    case("server", Round, fields(another=True), "more rounds than", "party", 3, refine=1),
    case("server", Sizes, fields(widths=(2, 5)), UNFIT, "key-holder"),
    case("server", Sizes, fields(widths=(0, 0, 0)), UNFIT, "key-holder"),
    case("server", Sizes, fields(widths=(2, 2, 2000)), UNFIT, "key-holder"),
    case("server", Sizes, fields(spread=1), UNFIT, "key-holder"),
    case("server", Sizes, fields(sampled=0), UNFIT, "key-holder"),
    case("server", Sizes, fields(sampled=81), UNFIT, "key-holder"),
    case("server", Sizes, fields(rows=81), "sizes that do not fit this party's data", "party"),
    case("server", Sizes, fields(sampled=9), "sizes that do not fit this party's data", "party"),
    case("server", Sizes, fields(widths=(1, 3, 3)), "sizes that do not fit this party's", "party"),
    case("server", Sizes, fields(rows=81), BEYOND, "key-holder", 1),
    case("server", Sizes, fields(sampled=41), BEYOND, "key-holder", 1),
    case("server", Sizes, fields(widths=(2, 2, 4)), BEYOND, "key-holder", 1),
]


def test_a_script_that_changes_nothing_trips_no_guard(monkeypatch):
    misbehave(monkeypatch, "server", Sizes, fields())
    assert run().result.counts[:2] == (80, 20)


@pytest.mark.parametrize(
    ("sender", "kind", "script", "complaint", "to", "nth", "options"), BREACHES
)
def test_a_breach_names_its_sender(monkeypatch, sender, kind, script, complaint, to, nth, options):
    misbehave(monkeypatch, sender, kind, script, to, nth)
    with pytest.raises(ProtocolError, match=f"^{sender} sent {complaint}"):
        run(**options)


@pytest.mark.parametrize(
    ("sender", "kind", "script", "complaint", "to", "nth", "options"),
    [
        case("party", Nominations, zeros, "the draw gave no rows"),
        case("party", SampleScores, all_but_the_first_zero, "a row with no score"),
        case("party", Hazards, zeros, "a row that had no chance", sampler="two-stage"),
        case("party2", OwnRows, fields(count=99), "different numbers of rows"),
        case("party2", OwnWidth, fields(columns=2000), "the limit is 2,000"),
        case("party", OwnRows, fields(count=1), "fewer than two to train on"),
    ],
)
def test_the_server_stops(monkeypatch, sender, kind, script, complaint, to, nth, options):
    misbehave(monkeypatch, sender, kind, script, to, nth)
    with pytest.raises(secure_vfl.SecureVflError, match=complaint):
        run(**options)


def test_tiny_scores_cannot_make_weights_that_overflow_a_slot(monkeypatch):
    def tiny(message, _):
        return {"data": np.full(len(message.data) // 8, 1 << 30, "<i8").tobytes()}

    misbehave(monkeypatch, "party", SampleScores, tiny)
    with pytest.raises(CapacityError, match="extreme weights"):
        run()


@pytest.mark.parametrize("cells", [slice(1), slice(None)], ids=["one cell", "the squares"])
@pytest.mark.parametrize("least_rows", [0, 80], ids=["in the coreset", "in a pass"])
def test_a_column_beyond_its_bound_is_not_encrypted(cells, least_rows):
    class Wild(LocalData):
        def block(self, encoding, table):
            block = super().block(encoding, table)
            if len(block) >= least_rows:
                block[cells, 0] = 11.5 - (cells.stop is None)
            return block

    with pytest.raises(CapacityError, match="standardised column is beyond its bound"):
        one_process.train(*federation(X, Y, **JOB, refine=least_rows // 80), "id", prepare=Wild)


@pytest.mark.parametrize(("shift", "flag"), [(10, b"\0"), (100, b"\xff")], ids=["party", "server"])
def test_each_role_stops_by_itself_if_no_id_is_common(monkeypatch, shift, flag):
    job, tables = federation(X, Y, **JOB)
    tables["party2"] = replace(tables["party2"], ids=(np.arange(100) + shift).astype(TEXT))
    misbehave(monkeypatch, "server", CommonIds, fields(flags=flag * 13), nth=1)
    with pytest.raises(DataError, match="no ID is in every file"):
        one_process.train(job, tables, "id")


def test_parts_of_two_models_do_not_score_together(monkeypatch):
    parts = {name: share.part for name, share in run().parties.items()}
    misbehave(monkeypatch, "party2", ModelName, fields(run="another"))
    with pytest.raises(DataError, match="different runs"):
        one_process.predict(parts, federation(X, Y, **JOB)[1])


def average(**options):
    return secure_vfl.train_horizontal([(X, Y)] * 2, rounds=1, seed=0, **PLAIN, **options)


def test_a_client_refuses_a_model_of_another_size(monkeypatch):
    misbehave(monkeypatch, "server", protocol.Numbers, fields(data=bytes(8)))
    with pytest.raises(ProtocolError, match=r"^server sent a vector of the wrong length"):
        average()


def test_a_client_sends_no_update_beyond_its_bound():
    with pytest.raises(DataError, match="local training diverged"):
        average(learning_rate=100, warmup_epochs=3)


# The keys. Between these runs the roles keep their certificates, as real ones do.


@pytest.fixture
def credentials(monkeypatch):
    own = trial_credentials(federation(X, Y, **JOB)[0].roster.roles)
    monkeypatch.setattr("secure_vfl.runtime.one_process.trial_credentials", lambda _: own)
    return own


def sent_in_an_honest_run(kind, **options):
    log = []
    run(record=log.append, **options)
    return next(own.message for own in log if isinstance(own.message, kind))


def test_the_server_cannot_swap_in_a_key_of_its_own(monkeypatch):
    def own_key(_, context):
        return {"keys": [context.schemes[0].generate().public.to_bytes()]}

    misbehave(monkeypatch, "server", PublicKeys, own_key)
    with pytest.raises(ProtocolError, match="key-holder did not sign"):
        run(**SHORT_KEY)


def test_the_server_cannot_swap_in_a_pairwise_key_of_its_own(monkeypatch):
    def swapped(message, _):
        first, second, third = message.parties
        return {"parties": [first, structs.replace(second, keys=first.keys), third]}

    misbehave(monkeypatch, "server", Introductions, swapped, "party1")
    with pytest.raises(ProtocolError, match="party3 did not sign"):
        run(sum_scheme="masking")


def test_the_server_cannot_replay_the_key_of_an_earlier_run(monkeypatch, credentials):
    old = sent_in_an_honest_run(PublicKeys, **SHORT_KEY)
    misbehave(monkeypatch, "server", PublicKeys, fields(**structs.asdict(old)))
    with pytest.raises(ProtocolError, match=r"^server sent keys that were signed for another run"):
        run(**SHORT_KEY)


def test_nor_with_the_nonces_of_this_run(monkeypatch, credentials):
    old = sent_in_an_honest_run(PublicKeys, **SHORT_KEY)
    misbehave(monkeypatch, "server", PublicKeys, fields(keys=old.keys, signature=old.signature))
    with pytest.raises(ProtocolError, match="key-holder did not sign"):
        run(**SHORT_KEY)


def test_old_nonces_do_not_make_the_key_holder_repeat_a_runs_name(monkeypatch, credentials):
    old, announced = sent_in_an_honest_run(PublicKeys), []
    misbehave(monkeypatch, "server", Nonces, fields(parties=old.nonces[:-1]))
    with pytest.raises(ProtocolError, match="signed for another run"):
        run(record=announced.append)
    new = next(own.message for own in announced if isinstance(own.message, PublicKeys))
    assert keys.run_name(new.nonces) != keys.run_name(old.nonces)


def resigned(job=None, extra=()):
    def script(message, context):
        offered, context = [*message.keys, *extra], replace(context, job=job or context.job)
        statement = keys.statement(context, keys.run_name(message.nonces), offered)
        return {"keys": offered, "signature": context.credentials.sign(statement)}

    return script


def test_keys_that_were_signed_for_other_settings_are_refused(monkeypatch):
    other = federation(X, Y, **JOB | {"max_rounds": 9})[0]
    misbehave(monkeypatch, "key-holder", PublicKeys, resigned(job=other))
    with pytest.raises(ProtocolError, match="key-holder did not sign"):
        run()


def test_a_key_too_many_is_refused_though_it_is_signed(monkeypatch):
    misbehave(monkeypatch, "key-holder", PublicKeys, resigned(extra=[b""]))
    with pytest.raises(ProtocolError, match=r"^key-holder sent the keys of another kind of job"):
        run()


@pytest.mark.parametrize(
    ("counts", "complaint"),
    [
        (rows(1) * 99, "the wrong number of IDs"),
        (rows(1) * 100 + b"\1", "that no file could have"),
        (rows(0) * 100, "that no file could have"),
        (rows(2**24) * 100, "that no file could have"),
    ],
    ids=["too few", "a stray byte", "zeros", "too many rows"],
)
def test_counts_of_repeated_rows_are_checked(monkeypatch, counts, complaint):
    misbehave(monkeypatch, "server", Repeats, fields(counts=counts), nth=0)
    monkeypatch.setattr(Matched, "repeated", None)
    with pytest.raises(ProtocolError, match=f"server sent counts of rows.* {complaint}"):
        run(repeated_ids=True)


def test_a_party_scores_with_no_model_but_its_own(monkeypatch):
    job = structs.replace(federation(X, Y, **JOB)[0], networked=True)
    held = dict.fromkeys(job.roster.parties, HeldModels("old", ""))
    roles = {name: partial(settling.settle, own=held.get(name)) for name in job.roster.roles}
    assert run_roles(job, [settling.DECLARATION], roles).result == "old"
    other = {job.roster.parties[-1]: partial(settling.settle, own=HeldModels("older", "new"))}
    with pytest.raises(DataError, match="different runs"):
        run_roles(job, [settling.DECLARATION], roles | other)
    misbehave(monkeypatch, "server", ChosenModel, fields(run="another"))
    with pytest.raises(ProtocolError, match="a model that this party lacks"):
        run_roles(job, [settling.DECLARATION], roles)
