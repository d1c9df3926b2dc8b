"""Sealed jobs for the tests, and programs on given shares."""

import numpy as np
from federations import federation, standardised, synthetic
from sklearn.linear_model import LogisticRegression, Ridge

from secure_vfl import mpc
from secure_vfl.jobs import one_process
from secure_vfl.lab.audit.recording import record
from secure_vfl.mpc import Bits, Shared
from secure_vfl.runtime.context import Observers

A, B, C = "party1", "party2", "party3"


def sealed(x=None, y=None, parties=2, model="logistic", **options):
    """The job and its tables."""
    x, y = synthetic(model) if x is None else (x, y)
    return federation(x, y, parties, model=model, protocol="sealed", **options)


def recorded(*data, **options):
    return record(*sealed(*data, **options), readable=True)


def fit(*data, record=None, **options):
    return one_process.train(*sealed(*data, **options), "id", Observers(record=record))


def coefficients(run):
    parts = [run.parties[name].part for name in run.job.roster.parties]
    return np.concatenate([*(own.coefficients for own in parts), [parts[0].intercept]])


def excess(run, x, y, strength=1.0):
    """Of the objective on all rows, over scikit-learn's."""
    x, binary = standardised(x), run.job.settings.family.binary
    y, other = (
        (y, LogisticRegression(C=0.5 / strength, tol=1e-9))
        if binary
        else (standardised(y), Ridge(strength))
    )

    def value(q):
        z = x @ q[:-1] + q[-1]
        losses = np.logaddexp(0, z) - y * z if binary else (z - y) ** 2
        return losses.sum() + strength * q[:-1] @ q[:-1]

    best = np.append(other.fit(x, y).coef_, other.intercept_)
    return value(coefficients(run)) / value(best) - 1, np.abs(coefficients(run) - best).max()


def on_shares(program, *arrays, bits=0, bound=None, scheme="insecure-plain", parties="ab"):
    """What "a" is shown of `program(session, *arrays)`, for arrays in uniform shares."""
    rng = np.random.default_rng(0)
    words = [np.rint(np.ldexp(x, bits)).astype(np.int64) if bits else np.asarray(x) for x in arrays]
    masks = [rng.integers(2**64, size=x.shape, dtype=np.uint64) for x in words]
    shares = {"a": masks, "b": [x.view(np.uint64) - y for x, y in zip(words, masks, strict=True)]}

    async def play(session, mine):
        mine = mine or [np.zeros_like(x) for x in masks]
        bounds = [bound or np.abs(x).max(initial=0) / 2**bits for x in words]
        given = (Shared(x, bits, most, session.pair) for x, most in zip(mine, bounds, strict=True))
        return await program(session, *given)

    outcome = mpc.run(play, {name: shares.get(name) for name in parties}, scheme, watched=True)
    outcome.check_bounds()
    assert outcome.bytes == mpc.count(play, parties, scheme).bytes
    return whole(outcome.results["a"], outcome.results["b"])


def whole(first, second):
    """The values behind two holders' results. Whole numbers stay exact."""
    if isinstance(first, list):
        return [*map(whole, first, second)]
    if isinstance(first, Bits):
        powers = 2.0 ** (np.arange(len(first.planes)) - first.bits)
        return np.tensordot(powers, first.planes ^ second.planes, 1)
    values = np.asarray(np.add(first.words, second.words)).view(np.int64)
    found = np.ldexp(values, -first.bits) if first.bits else values
    assert np.abs(found).max(initial=0) <= first.bound * (1 + 1e-12)
    return found


def extremes(rng, bits, count=500):
    top = (1 << bits) - 1
    return np.array([top, -top, 0, 1, -1] * 20 + rng.integers(-top, top, count).tolist())


def looks_random(data):
    """Every byte value is about as common as the others."""
    counts = np.bincount(np.frombuffer(data, np.uint8), minlength=256)
    return len(data) >= 2048 and counts.var() < 1.6 * counts.mean()
