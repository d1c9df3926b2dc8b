"""Scoring that names nobody: what the label party can read of a table, and what a partner sees."""

import json
from pathlib import Path

import numpy as np
import pytest
import serving
from federations import federation, synthetic
from released import freeze
from voprf import ristretto

from secure_vfl.crypto import oprf
from secure_vfl.lab.audit import queries
from secure_vfl.lab.audit.recording import record
from secure_vfl.mpc import batched_prf, listing
from secure_vfl.protocols.sealed.lookup import Listing


@pytest.fixture
def readings(cli, monkeypatch):
    """For two runs on the same files: the label party's listing, and its keys."""
    serving.trained(serving.tables(rows=300), "--scheme", "lattice")
    found, read = [], Listing.read
    monkeypatch.setattr(Listing, "read", lambda *x: found.append(x) or read(*x))
    assert not any(freeze.run_all("f", "--predict") + freeze.run_all("f", "--predict"))
    monkeypatch.setattr(Listing, "read", read)
    return found


def test_a_table_shows_only_the_sum_and_only_for_people_whom_all_have(readings):
    (first, keys), (second, other_keys) = readings
    assert [*first.read(keys).rows] == [*range(40, 300)]
    assert (first.read(keys).margins == second.read(other_keys).margins).all()
    assert not len(first.read(other_keys).rows) and not len(
        first.read(keys | {"shop": other_keys["shop"]}).rows
    )
    for name, cells in first.stores.items():
        entries = listing.entry(cells, keys[name])
        for words in (cells, entries, first.shares[name]):  # No word is small, as a place is.
            assert (words.view(np.int64) >> 40 != words.view(np.int64) >> 63).all()
        assert not np.isin(entries, listing.entry(second.stores[name], other_keys[name])).any()
    places = [listing.summed(x.stores, own)[40:, 0].astype(float) for x, own in readings]
    assert np.abs(np.corrcoef([*places, np.arange(260)]) - np.eye(3)).max() < 0.3
    assert len(np.unique(entries[:, :2], axis=0)) == 300  # No two IDs have one pad.


def test_with_one_partner_too_an_entry_needs_its_key(cli, monkeypatch):
    found, stores, store = serving.tables(rows=300), [], listing.key_value.encoded
    serving.trained({name: found[name] for name in ("bank", "shop")}, "--scheme", "lattice")
    monkeypatch.setattr(listing.key_value, "encoded", lambda *x: stores.append(x[1]) or store(*x))
    assert not any(freeze.run_all("f", "--predict"))
    assert len(np.unique(stores[0])) == stores[0].size == 3 * 280 * 2
    ledger = json.loads(Path("f/shop/prediction-record.json").read_text())
    about_people = [
        x["name"] for x in ledger["disclosures"] if "shop" in x["who"] and x["stake"] != "sizes"
    ]
    assert ledger["rows"] == 300 and not about_people


def test_a_partner_judges_its_whole_file_against_its_whole_file(cli):
    found = serving.tables(rows=1500)
    found["bank"] = found["bank"][:500]
    shop = found["shop"] = found["shop"].assign(s0=lambda x: x.s0 + 3 * (x.index >= 500))
    serving.trained(found)
    for moved, flags in [
        (shop, []),
        (shop.assign(region=shop.region.where(shop.index % 5 > 0, "n")), ["drifted"]),
    ]:
        serving.write({"shop": moved})
        assert not any(freeze.run_all("f", "--predict"))
        said = {x: json.loads(Path(f"f/{x}/prediction-record.json").read_text()) for x in found}
        assert said["bank"]["flags"] == {"shop": flags, "telco": []}
        assert (said["shop"]["stability"]["columns"]["shop"]["region"] > 0.25) == bool(flags)
        assert [*said["bank"]["stability"]["columns"]] == ["bank"]


@pytest.fixture(scope="module")
def seen():
    return record(
        *federation(*synthetic("logistic"), model="logistic", protocol="sealed", max_rounds=2)
    )


def values(seen):
    found = {}
    for finding in queries.asked_found(seen):
        found.setdefault(finding.scenario, []).append(finding.value)
    return found


def test_the_audit_finds_who_is_scored_only_if_rows_are_aligned(seen):
    assert values(seen) == {
        queries.FILE: [0.5, 0.5],
        queries.SERVICE: [0.5, 0.5],
        queries.ALIGNED: [1, 1],
    }


def test_it_finds_them_if_codes_are_not_covered_or_ids_not_freshly_blinded(seen, monkeypatch):
    blinded, ask = {}, oprf.Question.__init__

    def stale(question, digests):
        ask(question, digests)
        points = (
            blinded.setdefault(x, ristretto.Client.blind(x)[1].serialize())
            for x in map(bytes, digests)
        )
        question.points = b"".join(points)

    monkeypatch.setattr(oprf.Question, "__init__", stale)
    transposed = batched_prf.transposed
    monkeypatch.setattr(batched_prf, "transposed", lambda x: 0 * transposed(x))
    monkeypatch.setattr(Listing, "read", lambda *_: (np.arange(0), np.zeros(0)))
    found = values(seen)
    assert found[queries.FILE][0] == found[queries.SERVICE][0] == 1
