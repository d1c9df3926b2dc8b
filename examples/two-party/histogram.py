"""A clinic knows who fell ill, and an insurer their ages. The clinic learns the cases by age."""

import numpy as np

from secure_vfl.mpc import Input, Session, main

PEOPLE, EDGES = 10_000, [30, 40, 50, 60, 70]  # Both have the same people, in the same order.
FEWEST = 20  # A smaller count is shown as zero.

ILL = Input("clinic", (PEOPLE,), bound=1)
IN_BAND = Input("insurer", (PEOPLE, len(EDGES) + 1), bound=1)


async def histogram(session: Session, mine: np.ndarray) -> np.ndarray | None:
    """Cases by age band, with small counts held back."""
    ill, in_band = await session.input(ILL, mine), await session.input(IN_BAND, mine)
    cases = await session.product(in_band.T, ill)
    too_few = await session.is_negative(cases - FEWEST)
    shown = cases - await session.select(too_few, cases)
    return await session.open(shown, to="clinic", leak="the cases in each age band, if 20 or more")


def made_up_ages() -> np.ndarray:
    return np.random.default_rng(0).uniform(18, 90, PEOPLE)


def illness() -> np.ndarray:
    return np.random.default_rng(1).random(PEOPLE) < (made_up_ages() / 120) ** 4


def age_bands() -> np.ndarray:
    return np.eye(len(EDGES) + 1)[np.digitize(made_up_ages(), EDGES)]


if __name__ == "__main__":
    main(histogram, {"clinic": illness, "insurer": age_bands})
