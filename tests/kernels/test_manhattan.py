import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import deltaml
from deltaml.kernels.manhattan import STEP, distances


@given(st.integers(1, 600), st.integers(1, 300), st.integers(1, 40), st.floats(-3, 4), st.floats(-2, 3), st.booleans())
def test_laplacian_is_the_plain_formula(rows, columns, width, log_scale, log_sigma, same):
    rng = np.random.default_rng(rows)
    a = (rng.normal(size=(rows, width)) + 50) * 10**log_scale
    b = a if same else (rng.normal(size=(columns, width)) + 50) * 10**log_scale
    sigma = 10 ** (log_scale + log_sigma)
    expected = np.exp(-cdist(a, b, "cityblock") / sigma)
    np.testing.assert_allclose(deltaml.kernels.laplacian(a, b, sigma), expected, rtol=1e-7, atol=1e-300)


def test_an_outlier_costs_the_other_rows_no_accuracy():
    a = np.array([[0, 1e-3], [2e-3, 0], [1e7, 1e7]])
    assert deltaml.kernels.laplacian(a, a, 0.01)[0, 1] == pytest.approx(np.exp(-0.3), rel=1e-8)


@pytest.mark.parametrize("scale", [1, 1e5])
def test_stored_distances_pad_short_rows_and_never_overflow(scale):
    rng = np.random.default_rng(0)
    a, b = rng.random((300, 21)) * scale, rng.random((7, 10)) * scale
    expected = cdist(a, np.pad(b, ((0, 0), (0, 11))), "cityblock")
    np.testing.assert_allclose(distances(a, b) * STEP, expected, atol=2e-5)
    np.testing.assert_allclose(distances(b, a) * STEP, expected.T, atol=2e-5)


@pytest.mark.parametrize(
    ("a", "b", "sigma"),
    [([[1.0]], [[1.0, 2.0]], 1), ([1.0], [1.0], 1), ([[1.0]], [[1.0]], 0), ([[1.0]], [[np.nan]], 1)],
)
def test_bad_arguments_are_refused(a, b, sigma):
    with pytest.raises(ValueError, match=r"vectors|sigma"):
        deltaml.kernels.laplacian(a, b, sigma)


@pytest.mark.parametrize("width", [10, 8192, 8193, 20_000])
def test_long_rows_give_the_plain_distances(width):
    rng = np.random.default_rng(width)
    a, b = rng.random((5, 20_000)), rng.random((3, width))
    expected = cdist(a, np.pad(b, ((0, 0), (0, 20_000 - width))), "cityblock")
    np.testing.assert_allclose(distances(a, b) * STEP, expected, atol=1e-3)
    np.testing.assert_allclose(distances(b, a) * STEP, expected.T, atol=1e-3)
    np.testing.assert_allclose(distances(a, a) * STEP, cdist(a, a, "cityblock"), atol=1e-3)


def test_the_rows_of_a_thousand_atoms_take_little_memory():
    rows = np.ones((2, 500_500))
    distances(rows[:, :20_000], rows[:, :20_000])  # compile
    tracemalloc.start()
    distances(rows, rows)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50e6
