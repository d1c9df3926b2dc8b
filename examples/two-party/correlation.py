"""A bank knows incomes, and a shop what people spend. Both learn how the two are correlated."""

import numpy as np

from secure_vfl.mpc import Input, Session, main

PEOPLE = 10_000  # Both have the same people, in the same order.

# Each party scales its column to a mean of zero and a length of one, so no value exceeds one.
INCOMES = Input("bank", (PEOPLE,), bound=1, bits=24)
SPENDING = Input("shop", (PEOPLE,), bound=1, bits=24)


async def correlation(session: Session, mine: np.ndarray) -> float | None:
    """Pearson's correlation, rounded on shares so that its last digits tell nothing."""
    incomes, spending = await session.input(INCOMES, mine), await session.input(SPENDING, mine)
    exact = session.within(await session.product(incomes, spending), 1.01, "Cauchy–Schwarz")
    percent = await session.round(100 * exact)
    leak = "the correlation, to two decimals"
    shown = [await session.open(percent, to=name, leak=leak) for name in session.parties]
    return next((float(value) / 100 for value in shown if value is not None), None)


def made_up(seed: int) -> np.ndarray:
    means, luck = (np.random.default_rng(k).normal(size=PEOPLE) for k in (0, seed))
    values = np.exp((means + luck) / 2)
    return (values - values.mean()) / np.linalg.norm(values - values.mean())


if __name__ == "__main__":
    main(correlation, {"bank": lambda: made_up(1), "shop": lambda: made_up(2)})
