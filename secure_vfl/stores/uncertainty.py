"""How sure one party's coefficients are, from its block of two inverse Hessians."""

from collections.abc import Iterator

import numpy as np
import scipy

from secure_vfl.arrays import Floats, Words
from secure_vfl.tables.features.encoding import Encoding
from secure_vfl.typed import Record

SPREAD_BITS = 36
"""The fraction bits of a stored share."""


class Spread(Record, frozen=True, kw_only=True):
    """In shares, for each owner: n times the covariances of its coefficients, and their like in
    plain least squares. Each row is scaled to length one, and only what `wanted` marks is there.
    """

    shares: dict[str, bytes]
    unit: float
    """It takes the first to covariances."""
    freedom: int | None
    """The degrees of it in the residuals' variance, if that was estimated."""

    def words(self, owner: str) -> Words:
        return np.frombuffer(self.shares[owner], "<u8")


def _columns(encoding: Encoding) -> Iterator[tuple[str, slice, Floats]]:
    """With its features' places, and a basis of those directions in which its data varies.

    A category's indicators, each times its scale, add up to nothing.
    """
    start = 0
    for encoder in encoding.encoders:
        scales = np.array([[feature.scale for feature in encoder.features]])
        varying = scipy.linalg.null_space(scales) if scales.size > 1 else np.ones((1, 1))
        yield encoder.column, slice(start, start := start + scales.size), varying


def shortest(encoding: Encoding, values: Floats) -> Floats:
    """Less what adds the same to each level of a category, which changes no score."""
    found = values.copy()
    for _, own, varying in _columns(encoding):
        found[own] = varying @ varying.T @ found[own]
    return found


def to_coefficients(encoding: Encoding, basis: Floats) -> tuple[Floats, Floats]:
    """The rows that take a block to its coefficients, each of length one; and their lengths."""
    rows = shortest(encoding, basis)
    lengths = np.linalg.norm(rows, axis=1)
    return rows / np.where(lengths, lengths, 1)[:, None], lengths


def wanted(encoding: Encoding, width: int) -> Floats:
    """Ones between features of the same column. Other covariances would be more equations."""
    marks = np.zeros((width, width))
    for _, own, _ in _columns(encoding):
        marks[own, own] = 1
    return marks


class Errors(Record, frozen=True, kw_only=True):
    standard: list[float]
    """Of each standardised coefficient."""
    p_values: list[float]
    tests: dict[str, tuple[float, int, float]]
    """For each category or binned column: Wald's χ², its degrees of freedom, and its p-value."""
    inflation: dict[str, float]

    @classmethod
    def of(
        cls, encoding: Encoding, q: Floats, basis: Floats, opened: Floats, spread: Spread
    ) -> "Errors":
        lengths = to_coefficients(encoding, basis)[1]
        covariances, inverse = opened.reshape(2, *basis.shape) * np.outer(lengths, lengths)
        covariances *= spread.unit

        def tail(chi_squared: float, count: int) -> float:
            if spread.freedom is None:
                return float(scipy.special.chdtrc(count, chi_squared))
            return float(scipy.special.fdtrc(count, spread.freedom, chi_squared / count))

        means, tests, inflation = np.array([x.mean for x in encoding.features]), {}, {}
        for name, own, varying in _columns(encoding):
            effects, count = varying.T @ q[own], varying.shape[1]
            inner = np.linalg.pinv(varying.T @ covariances[own, own] @ varying, hermitian=True)
            statistic, correlations = float(effects @ inner @ effects), np.ones((1, 1))
            if count > 1:
                shares, scales = means[own], np.sqrt(means[own] * (1 - means[own]))
                correlations = (np.diag(shares) - np.outer(shares, shares)) / np.outer(
                    scales, scales
                )
            if name in encoding.with_levels:
                tests[name] = statistic, count, tail(statistic, count)
            # Of several levels, it is that of the contrast which the other columns explain best.
            largest = np.linalg.eigvals(correlations @ inverse[own, own]).real.max()
            inflation[name] = max(float(largest), 1.0)
        standard = np.sqrt(covariances.diagonal()[: len(q)].clip(min=0)).tolist()
        pairs = zip(q.tolist(), standard, strict=True)
        p_values = [tail((value / error) ** 2, 1) if error else 1.0 for value, error in pairs]
        return cls(standard=standard, p_values=p_values, tests=tests, inflation=inflation)
