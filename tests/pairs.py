"""Sealed jobs for the tests, and A and B alone with some shares."""

import numpy as np
from federations import SHORT_KEY, federation, synthetic

from secure_vfl.lab.audit.recording import record
from secure_vfl.protocols.sealed import keys, workflow
from secure_vfl.protocols.sealed.pair import Pair
from secure_vfl.runtime.one_process import run_roles

A, B, C = "party1", "party2", "party3"


def sealed(x=None, y=None, parties=2, model="logistic", **options):
    """The job and its tables."""
    x, y = synthetic(model) if x is None else (x, y)
    return federation(x, y, parties, model=model, protocol="sealed", **options)


def recorded(*data, **options):
    return record(*sealed(*data, **options), readable=True)


def shared(values, seed=0):
    """A's share and B's."""
    words = np.asarray(values, np.int64).view(np.uint64)
    first = np.random.default_rng(seed).integers(2**64, size=words.shape, dtype=np.uint64)
    return first, words - first


def between(step, shares, encrypted=True):
    """What A and B each get from `step(pair, own)`."""

    async def play(me, own):
        await (pair := Pair(me)).connect()
        found = await step(pair, own)
        await pair.channel()
        return found

    job, _ = sealed(**SHORT_KEY if encrypted else {})
    roles = keys.after_keys(play, True, dict(zip((A, B), shares, strict=True)))
    found = run_roles(job, workflow.training_view(job), roles).parties
    return found[A], found[B]


def opened(step, shares, encrypted=True):
    return np.add(*between(step, shares, encrypted)).view(np.int64)
