"""The sigmoid and the exponential on shares, at every scale of margin."""

import numpy as np
import pytest
from pairs import on_shares
from scipy.special import expit

from secure_vfl import CapacityError
from secure_vfl.mpc import EXPONENTIAL, SIGMOID
from secure_vfl.mpc.curves import CEILING


def through(curve, z, bits=40, **options):
    return on_shares(lambda session, x: session.curve(x, curve), z, bits=bits, **options)


@pytest.mark.parametrize("reach", [124.9, 125, 159.9, 160, 3999, 8095, 8096, 259_071, 4_194_000])
def test_the_sigmoid_and_the_entropy_are_close_for_every_margin_in_range(rng, reach):
    far, edges = np.geomspace(1, reach, 1000), np.outer([1, 32, 1024, 32768], np.arange(-252, 253))
    z = np.concatenate(
        [rng.uniform(-18, 18, 5000), far, -far, *edges, *edges - 1e-9, *edges + 0.999]
    )
    z = z[np.abs(z) <= reach]
    sigma, entropy = through(SIGMOID, z, scheme="lattice" if reach == 3999 else "insecure-plain")
    errors = np.abs([sigma - expit(z), entropy - np.logaddexp(0, z) + z * expit(z)])
    assert errors[0].max() < 1e-4 and errors[1].max() < 2e-3
    assert errors[0, z < -6].max() < 5e-6  # Heavy picks lie here.
    assert errors[1, np.abs(z) > 10].max() < 3e-5


def test_the_exponential_is_close_below_its_ceiling_and_level_above(rng):
    far = np.geomspace(20, 4e6, 500)
    z = np.concatenate([rng.uniform(-18, CEILING - 1, 3000), -far, far])
    (mean, rest), capped = through(EXPONENTIAL, z), z.clip(max=CEILING)
    assert mean == pytest.approx(np.exp(capped), rel=2e-4, abs=3e-6)
    assert (np.abs(rest - np.exp(capped) * (1 - capped)) < 2e-3 * np.exp(capped) + 3e-5).all()
    assert through(EXPONENTIAL, np.linspace(4, 6, 500))[0].max() < 1.1 * np.exp(CEILING)


def test_margins_may_have_any_shape_and_scale():
    z = np.array([[-2e9, -1, 0], [0.5, 3, 2e9]])
    assert through(SIGMOID, z, bits=1)[0] == pytest.approx(expit(z), abs=1e-4)
    assert through(SIGMOID, np.array([-0.9, 0.9]), 56)[0] == pytest.approx(
        expit([-0.9, 0.9]), abs=1e-4
    )
    for z, bits in [(2.0**22, 40), (0.9, 57)]:
        with pytest.raises(CapacityError, match="could wrap"):
            through(SIGMOID, np.array([z]), bits)
