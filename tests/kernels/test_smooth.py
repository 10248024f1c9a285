"""The descriptors and kernel of `surface`, against plain formulas and finite differences."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import eval_legendre
from support import g2, moved

from deltaml.descriptors.harmonics import polynomials
from deltaml.fits.novelty import Novelty
from deltaml.kernels.smooth import GradientBlocks, SmoothEnvironments

pytestmark = pytest.mark.xdist_group("surface")
NAMES = ("CH3OH", "H2O", "H3CNH2", "H2", "CH3OH")


def shaken(name, seed):
    molecule = moved(g2(name), seed)
    return replace(molecule, positions=np.random.default_rng(seed).normal(molecule.positions, 0.05))


@pytest.fixture(scope="module")
def basis():
    return SmoothEnvironments.fit([g2(name) for name in NAMES], {})


def plain_kernel(basis, a, b):
    x, y = (basis.describe([molecule], {}) for molecule in (a, b))
    variances = np.select([x.numbers == 1, x.numbers == 6], [0.5, 1.1], 1.9)[:, None]
    return np.sum(variances * (x.numbers[:, None] == y.numbers) / (1 + cdist(x.vectors, y.vectors) ** 2 / 2))


def stencil(molecule, component, step=1e-3):
    if not component:
        return [(1, molecule)]
    move = step * np.eye(molecule.positions.size)[component - 1].reshape(-1, 3)
    return [(sign / 2 / step, replace(molecule, positions=molecule.positions + sign * move)) for sign in (1, -1)]


def test_harmonics_add_up_to_legendre_polynomials():
    table = polynomials(3)
    u, v = np.array([0.6, 0, 0.8]), np.array([2, -1, 2]) / 3
    of_u, of_v = (np.prod(each**table.exponents, axis=1) @ table.values for each in (u, v))
    assert np.bincount(table.degrees, of_u * of_v) == pytest.approx(eval_legendre(np.arange(4), u @ v))


@settings(max_examples=5)
@given(st.integers(0, 1000))
def test_the_kernel_between_any_points_is_the_derivative_of_the_plain_one(basis, seed):
    random = np.random.default_rng(seed)
    molecules = [shaken(name, seed + place) for place, name in enumerate(NAMES)]
    blocks = GradientBlocks(basis, basis.describe(molecules, {}).take, room=50e3)

    def points(count):
        places = random.integers(len(molecules), size=count)
        components = np.array([random.integers(1 + molecules[place].positions.size) for place in places])
        return SimpleNamespace(places=places, components=components * (np.arange(count) > 0))

    a, b = points(4), points(5)
    rows, columns = ([stencil(molecules[p], c) for p, c in zip(*vars(each).values(), strict=True)] for each in (a, b))
    plain = [
        [sum(s * t * plain_kernel(basis, x, y) for s, x in row for t, y in column) for column in columns]
        for row in rows
    ]
    (matrix,) = blocks.between(a, b)
    assert matrix == pytest.approx(np.array(plain), abs=2e-4)
    assert blocks.between(b, b)[0] == pytest.approx(blocks.between(b, b)[0].T)
    weights = random.normal(size=5)
    assert blocks.evaluate(blocks.expansion(b, weights), a) == pytest.approx(matrix @ weights)


def test_vectors_pass_the_cutoff_without_a_step_or_a_kink(basis):
    distances = 5.5 + np.array([-2e-3, -1e-3, 0, 1e-3])
    pairs = [replace(g2("H2"), positions=np.array([[0, 0, 0], [0, 0, distance]])) for distance in distances]
    assert np.ptp(basis.describe(pairs, {}).vectors, axis=0).max() < 1e-9


def test_novelty_is_the_unexplained_variance_and_has_that_gradient(basis):
    known = basis.describe([shaken("H2O", seed) for seed in range(6)], {})
    novelty, left_out = Novelty.fit(known, np.arange(6))
    oxygens = known.vectors[known.numbers == 8]
    kernel = 1 / (1 + cdist(oxygens, oxygens) ** 2 / 2) + 1e-9 * np.eye(6)
    plain = kernel[0, 0] - kernel[0, 1:] @ np.linalg.solve(kernel[1:, 1:], kernel[0, 1:])
    assert left_out[2] == pytest.approx(plain, rel=1e-3)

    new = basis.describe([replace(g2("H2O"), positions=1.3 * g2("H2O").positions)], {})
    move = 1e-4 * np.random.default_rng(0).normal(size=new.vectors.shape)
    ahead, behind = (novelty.of(replace(new, vectors=new.vectors + sign * move)) for sign in (1, -1))
    assert (ahead - behind) / 2 == pytest.approx(np.vecdot(novelty.by_vector(new), move), rel=1e-3)
