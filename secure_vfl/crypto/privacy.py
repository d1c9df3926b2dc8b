"""The discrete Gaussian mechanism: exact sampling, and its accounting.

Both follow Canonne, Kamath and Steinke, "The discrete Gaussian for differential privacy".
No floating-point number touches a sample, and every bit comes from the operating system.
"""

import math
from secrets import randbelow

import numpy as np

_ORDERS = 1 + np.geomspace(1e-3, 1e8, 4000)


def _bernoulli_exp(top: int, bottom: int) -> bool:
    """True with probability exp(-top / bottom): their Algorithm 1."""
    while top > bottom:
        if not _bernoulli_exp(1, 1):
            return False
        top -= bottom
    k = 1
    while randbelow(bottom * k) < top:
        k += 1
    return k % 2 == 1


def _discrete_laplace(scale: int) -> int:
    """Their Algorithm 2."""
    while True:
        low, high, negative = randbelow(scale), 0, randbelow(2)
        if not _bernoulli_exp(low, scale):
            continue
        while _bernoulli_exp(1, 1):
            high += 1
        if low or high or not negative:
            return (low + scale * high) * (1 - 2 * negative)


def discrete_gaussian(variance: int) -> int:
    """x with probability in proportion to exp(-x² / (2·variance)): their Algorithm 3."""
    scale = math.isqrt(variance) + 1
    while True:
        x = _discrete_laplace(scale)
        if _bernoulli_exp((abs(x) * scale - variance) ** 2, 2 * variance * scale**2):
            return x


def rho_for(epsilon: float, delta: float) -> float:
    """A ρ for which ρ-zCDP implies (ε, δ)-DP. Every Rényi order α gives one; this is the best.

    δ = exp((α - 1)(αρ - ε)) · (1 - 1/α)^α / (α - 1), solved for ρ.
    """
    alpha = _ORDERS
    slack = (math.log(delta) + np.log(alpha)) / (alpha - 1) - np.log1p(-1 / alpha)
    return float(((epsilon + slack) / alpha).max())


def gram_variance(squared_norm: int, epsilon: float, delta: float) -> int:
    """σ² for a Gram matrix of rows with ‖z‖² ≤ B².

    Replacing one row moves it by at most √2·B² in the Frobenius norm, so ρ = B⁴/σ².
    """
    top, bottom = rho_for(epsilon, delta).as_integer_ratio()
    return -(-(squared_norm**2) * bottom // top)
