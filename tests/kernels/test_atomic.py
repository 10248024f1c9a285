import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from deltaml.descriptors.types import AtomicDescriptors
from deltaml.kernels import atomic
from deltaml.kernels.blocks import ComputedBlocks
from deltaml.kernels.tiles import TiledBlocks


def random_set(rng, count, depth=9):
    offsets = np.cumsum([0, *rng.integers(1, 14, count)])
    vectors = (rng.normal(size=(2, offsets[-1], depth)) * [[[0.05]], [[2]]]).astype(np.float32)
    numbers = rng.choice([1, 6, 79], offsets[-1], p=[0.7, 0.29, 0.01])
    return AtomicDescriptors(offsets, numbers, vectors, rng.normal(size=(count, 3)))


def plain(a, b):
    parts = []
    for left, right in zip(a.vectors, b.vectors, strict=True):
        r = 5**0.5 * cdist(left, right)
        pairs = (1 + r + r**2 / 3) * np.exp(-r) * (a.numbers[:, None] == b.numbers)
        parts.append(np.add.reduceat(np.add.reduceat(pairs, a.offsets[:-1]), b.offsets[:-1], axis=1))
    return np.array([*parts, a.linear_sums @ b.linear_sums.T])


@settings(max_examples=20)
@given(st.integers(1, 150), st.integers(1, 150), st.integers(0, 1000))
def test_kernels_equal_the_plain_formula(n, m, seed):
    rng = np.random.default_rng(seed)
    a, b = random_set(rng, n), random_set(rng, m)
    assert np.abs(atomic.compare(a, b) - plain(a, b)).max() < 1e-5
    own = atomic.compare(a, a)
    assert np.allclose(own, plain(a, a), rtol=1e-4, atol=1e-5)
    assert np.array_equal(own[:2], own[:2].swapaxes(1, 2))
    assert np.allclose(atomic.diagonal(a), np.diagonal(plain(a, a), axis1=1, axis2=2))


def test_blocks_from_tiles_are_those_of_the_whole_matrix():
    rng = np.random.default_rng(0)
    described = random_set(rng, 100)
    whole, a, b = plain(described, described), rng.permutation(100)[:70], rng.permutation(100)[:45]
    tiled = TiledBlocks(lambda i, j: whole[:, 40 * i : 40 * i + 40, 40 * j : 40 * j + 40].copy(), 40)
    assert np.allclose(tiled(a, b), whole[:, a][:, :, b], rtol=1e-12)
    assert np.allclose(ComputedBlocks.of(atomic, described)(a, b), tiled(a, b), rtol=1e-4, atol=1e-5)
    assert np.allclose(tiled.diagonal(a), atomic.diagonal(described)[:, a])
    assert described.take(a).linear_sums.tolist() == described.linear_sums[a].tolist()
