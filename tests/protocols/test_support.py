"""`--min-support`, however a file holds its categories."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from federations import synthetic, train

from secure_vfl.tables.columns.column import Column
from secure_vfl.tables.features.encoders import Category
from secure_vfl.tables.features.flags import to_leave_out

SPELLINGS = {
    "0 and 1": lambda flag: flag.astype(int),
    "words": lambda flag: flag.map({True: "yes", False: "no"}),
    "booleans": lambda flag: flag,
    "upside down": lambda flag: 2 - flag.astype(int),
    "standardised": lambda flag: (flag - flag.mean()) / flag.std(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_category_as_flags_gives_the_scores_of_one_as_text(cli, rng, spelling):
    x, y = synthetic("ridge", columns=2)
    kind = pd.Series([*rng.choice([*"abc"], 298, p=[0.2, 0.5, 0.3]), "rare", "rare"])
    dummies = pd.get_dummies(kind).apply(SPELLINGS[spelling])
    pd.DataFrame({"id": range(300), "x": x[:, 0], "y": y + 9 * (kind == "a")}).to_csv(
        "a.csv", index=False
    )
    dummies.assign(id=range(300), x=x[:, 1])[["c", "id", "rare", "b", "x", "a"]].to_csv(
        "flags.csv", index=False
    )
    pd.DataFrame({"id": range(300), "x": x[:, 1], "kind": kind}).to_csv("text.csv", index=False)
    job = ["--id", "id", "--label", "y", "--model", "ridge", "--lambda", 1e-6, "--test-fraction", 0]
    for name, left_out in [("flags", ["rare", "b"]), ("text", ["kind=rare"])]:
        parties = ["--party", "a=a.csv", "--party", f"b={name}.csv"]
        result = cli.json("train", *parties, *job, "--scheme", "insecure-plain", "--out", name)
        assert result["left_out"]["b"] == left_out
        cli.ok("predict", name, *parties, "--out", f"{name}.scores")
    assert np.allclose(pd.read_csv("flags.scores"), pd.read_csv("text.scores"))


def marks_few(flags, most):
    """By trying every small set of rows."""
    x = np.column_stack([flags, np.ones(len(flags))])
    rank = np.linalg.matrix_rank(x)
    few = combinations(range(len(x)), most)
    return any(np.linalg.matrix_rank(np.delete(x, rows, axis=0)) < rank for rows in few)


@pytest.mark.parametrize("seed", range(12))
def test_no_combination_of_the_flags_that_stay_marks_a_few_rows(seed):
    rng = np.random.default_rng(seed)
    groups = [rng.permutation(np.arange(45) % k)[:, None] == np.arange(k) for k in (3, 4, 2)]
    assert to_leave_out(np.hstack(groups), 3) == []
    for group in groups[: 1 + seed % 2]:
        group[rng.choice(45, rng.integers(1, 3), replace=False)] = False
    flags = rng.permutation(np.hstack([*groups, groups[0][:, : seed % 3 == 0]]), axis=1)
    gone = to_leave_out(flags, 3)
    assert marks_few(flags, 2)
    assert not marks_few(np.delete(flags, gone, axis=1), 2)
    assert len(gone) == 1 + seed % 2


def test_a_level_as_large_as_the_limit_stays():
    flags = np.array([0, 1, 2] * 30 + [3] * 5)[:, None] == np.arange(3)
    assert [len(to_leave_out(flags, least)) for least in (0, 1, 5, 6)] == [0, 0, 0, 1]


def test_a_common_level_that_the_sample_lacks_takes_in_another():
    sample = Column("category", np.array([0] + [1] * 6 + [2] * 9 + [3] * 9, float), tuple("abcd"))
    category = Category(column="kind", common="a", shares=dict.fromkeys("abcd", 0.25))
    assert category.supported(sample, 5).merged == ("b",)


def test_a_thin_class_gets_a_warning():
    x, _ = synthetic("logistic")
    (warning,) = train(x, np.arange(300) < 4, model="logistic").parties["party1"].warnings
    assert "only 4 of the rows" in warning
