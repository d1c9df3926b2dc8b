"""Spellings of an ID, keys of several columns, and several rows for one ID."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from federations import PAPERS_FLAGS, TWO_FILES, align, flags
from sklearn.linear_model import Ridge

import secure_vfl
from secure_vfl.tables.cells import TEXT
from secure_vfl.tables.matching import join
from secure_vfl.tables.spelling.ids import ranks

UUID = "6f9619ff-8b86-d011-b42d-00c04fc964ff"
JOB = ["train", *flags(TWO_FILES), "--id", "id", "--label", "y", "--model", "ridge"]
JOB += ["--scheme", "insecure-plain", "--seed", 1]


@pytest.mark.parametrize(
    ("ours", "theirs", "common"),
    [
        (["ab-1", "Ann@x.org"], ["AB-1", "ann@X.org"], 2),
        (["caf\u00e9", "１２", "a\u20131"], ["cafe\u0301", "12", "a-1\u200b"], 3),
        ([UUID, "x"], [f"{{{UUID.upper()}}}", "y"], 1),
        ([UUID], [UUID.replace("-", "")], 1),
        (["999", "1,000", "1,001"], ["1", "1000", "1001"], 2),
        (["7.000", "8.000"], ["7", "8"], 2),
        (["1e+05", "1.5E+3"], ["100000", "1500"], 2),
        (["1.23457E+15", "x"], ["1234570000000000", "x"], 1),
        (['="007"', "'a1"], ["7", "a1"], 2),
        (["a1", "A1", "007"], ["A1", "b2", "7"], 2),
        (["a1", "A1", "b2"], ["A1", "B2"], 1),
        (
            ["2024-01-31", "2024-01-31 09:30:00"],
            ["2024-01-31T00:00:00.000000", "2024-01-31T09:30:00"],
            2,
        ),
        (["3e3", "12e3", "250"], ["3000", "12000", "250"], 3),
        (["3e3", "3f3"], ["3000", "3f3"], 1),
        (
            ["2024-01-31 10:00:00+01", "2024-02-01 00:00:00+00", "2024-02-02 08:15:00.50 UTC"],
            ["2024-01-31T09:00:00+00:00", "2024-01-31T19:00-0500", "2024-02-02T08:15:00.500000Z"],
            3,
        ),
        (["2024-01-31 10:00:00+01", "x"], ["2024-01-31 10:00:00+02", "x"], 1),
        (["1-23", "x"], ["12-3", "x"], 1),
        (["01\x1fA", "1\x1f12"], ["1\x1fa", "11\x1f2"], 1),
    ],
)
def test_spellings_that_mean_the_same_are_one_id(ours, theirs, common):
    ids, run = align(ours, theirs)
    for name, rows in join(ids).rows.items():
        assert len(rows) == common and np.array_equal(run.parties[name].rows, rows)


@pytest.mark.parametrize("alphabet", ["0123456789", "az-_", "aé東"])
@pytest.mark.parametrize("longest", [3, 40])
def test_ids_are_in_order_of_length_and_then_of_text(rng, alphabet, longest):
    texts = ["".join(rng.choice([*alphabet], rng.integers(1, longest + 1))) for _ in range(300)]
    (numbers,) = ranks(np.array(texts, TEXT))
    assert [texts[k] for k in numbers.argsort()] == sorted(texts, key=lambda x: (len(x), x))
    assert len(set(numbers)) == len(set(texts))


def save(rng, ours, theirs):
    people = {own: rng.normal() for own in theirs}
    a = pd.DataFrame({"id": ours, "u": rng.normal(size=len(ours))})
    a["y"] = a.u + 2 * a.id.map(people).fillna(0) + rng.normal(size=len(ours))
    b = pd.DataFrame({"id": [*people], "v": [*people.values()]})
    a.to_csv("a.csv", index=False)
    b.to_csv("b.csv", index=False)
    return a, b


@pytest.mark.parametrize(
    ("spell", "cause"),
    [
        (lambda k: f"c{k}", "dashes, spaces or other punctuation"),
        (lambda k: f"c-{k:05}", "zeros that pad"),
        (lambda k: f"{k}", "a prefix or a suffix"),
        (lambda k: f"1.{k}1e+15", "a spreadsheet has rounded"),
        (lambda k: f"other{k + 500}", "about the same people"),
    ],
)
def test_few_matches_get_a_warning_with_the_likely_cause(cli, rng, spell, cause):
    save(
        rng, [f"c-{k}" for k in range(100)], [f"c-{k}" if k < 20 else spell(k) for k in range(100)]
    )
    (warning,) = (x for x in cli.json(*JOB)["warnings"] if "IDs" in x)
    assert "only 20 IDs are in every file, though the shortest has 100" in warning
    assert cause in warning
    for protocol in ("gram", "sealed"):
        private = cli.json(*JOB, "--align", "private", "--protocol", protocol)["warnings"]
        assert [x[:5] for x in private if "only 20 IDs" in x] == ["a.csv", "b.csv"]
    save(rng, [f"c-{k}" for k in range(100)], [*map(spell, range(100))])
    assert cause in cli.error(*JOB)


def test_a_small_file_within_a_large_one_gets_none(cli, rng):
    save(rng, [*range(40)], [*range(400)])
    for alignment in ("local", "private"):
        assert not any("IDs" in x for x in cli.json(*JOB, "--align", alignment)["warnings"])


def test_a_key_of_two_columns_with_other_names_at_each_party(cli, rng):
    a, b = save(rng, [*range(60)], [*range(60)])
    expected = cli.json(*JOB, "--test-fraction", 0)["coefficients"]["b"]["v"]
    a = a.assign(site=a.id // 20, id=a.id % 20)
    b = b.assign(branch=[f"0{k // 20}" for k in b.id], no=b.id % 20).drop(columns="id")[::-1]
    job = {"label": "y", "model": "ridge", "scheme": "insecure-plain", "test_fraction": 0}
    key = {"a": ["site", "id"], "b": ["branch", "no"]}
    model = secure_vfl.train({"a": a, "b": b}, id=key, out="m", **job)
    assert model.summary["coefficients"]["b"]["v"] == pytest.approx(expected, rel=1e-4)
    scores = pd.DataFrame(model.predict({"a": a, "b": b}))
    assert scores[["site", "id"]].equals(a[["site", "id"]])
    a.to_csv("a.csv", index=False)
    b.to_csv("b.csv", index=False)
    cli.ok("predict", "m", *flags(TWO_FILES), "--out", "scores.csv")
    pd.testing.assert_frame_equal(pd.read_csv("scores.csv"), scores)
    assert "1 at a, 2 at b" in cli.error(*JOB, "--id", "b=branch", "--id", "b=no")


@pytest.mark.parametrize(
    "options", [[], ["--align", "private"], ["--align", "private", "--protocol", "sealed"]]
)
def test_several_label_rows_for_one_id(cli, rng, options):
    a, b = save(rng, rng.integers(60, size=200).tolist(), [*range(5, 70)])
    job, pooled = [*JOB, "--repeated-ids", *options, "--score-step", 0], a.merge(b)
    result = cli.json(*job, "--test-fraction", 0, "--out", "m")
    x = pooled[["u", "v"]] / pooled[["u", "v"]].std(ddof=0)
    expected = Ridge(1).fit(x, pooled.y).predict(x)
    assert result["rows"] == len(pooled)
    assert "rows-of-each-id" in [own["name"] for own in result["disclosures"]]
    scored = cli.json("predict", "m", *flags(TWO_FILES), "--out", "scores.csv")
    assert "rows-of-each-id" not in [own["name"] for own in scored["disclosures"]]
    scores = pd.read_csv("scores.csv")
    assert scores.id.equals(pooled.id) and np.allclose(scores.prediction, expected, atol=1e-3)

    cli.ok(*job, "--test-fraction", 0.4, "--out", "m")
    tested = pd.read_csv("m/test-scores.csv").id.value_counts()
    assert (tested != a.id.value_counts()[tested.index]).sum() <= 1  # Nobody else is on both sides.

    Path("b.csv").write_text(Path("b.csv").read_text() + "7,1\n")
    assert "b.csv: duplicate ID" in cli.error(*job)


def test_one_persons_rows_do_not_give_a_partners_level_support(cli, rng):
    _, b = save(rng, [0] * 9 + [*range(1, 50)], [*range(50)])
    b.assign(rare=(b.id == 0) * 1, kind=["spy", *"xy" * 24, "x"]).to_csv("b.csv", index=False)
    for options in ([], ["--align", "private"]):
        result = cli.json(*JOB, "--repeated-ids", "--test-fraction", 0, *options)
        assert result["left_out"]["b"] == ["kind=spy", "rare"]


def test_nor_do_they_hide_a_rare_flag_or_a_rare_class(cli, rng):
    a, _ = save(rng, [0] * 12 + [*range(1, 90)], [*range(90)])
    regions = pd.get_dummies(np.where(a.id == 0, "island", np.array([*"nse"])[a.id % 3]), dtype=int)
    others = pd.DataFrame(rng.integers(2, size=(len(a), 4))).add_prefix("flag")
    pd.concat([a.assign(y=(a.id == 0) * 1), regions, others], axis=1).to_csv("a.csv", index=False)
    result = cli.json(
        *JOB, "--repeated-ids", "--test-fraction", 0, "--model", "logistic", *PAPERS_FLAGS
    )
    assert len(gone := {*result["left_out"]["a"]}) == 2 and "island" in gone < {*regions}
    assert any("only 1 of the" in warning for warning in result["warnings"])


def test_intervals_count_a_person_once(cli, rng):
    a, _ = save(rng, [*range(200)], [*range(200)])

    def width():
        job = [*JOB, "--repeated-ids", "--test-fraction", 0.5, "--protocol", "gram"]
        interval = cli.json(*job)["difference"]["rmse"]
        return interval["high"] - interval["low"]

    once = width()
    pd.concat([a] * 25).to_csv("a.csv", index=False)
    assert 0.5 < width() / once < 2  # As independent rows, they would give a fifth.


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_one_partys_strictness_merges_no_ids_of_another(order):
    lists = [["7", "7.000", "1.234", "9"], ["a1", "A1", "7.000", "9"]]
    ids, run = align(*(lists[k] for k in order))
    for name, rows in join(ids).rows.items():
        assert sorted(ids[name][rows]) == ["7.000", "9"]
        assert np.array_equal(rows, run.parties[name].rows)
