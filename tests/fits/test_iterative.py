import numpy as np
import pytest
from support import edit_study, tables_of, write_study

from deltaml.fits import budget, cholesky, iterative
from deltaml.fits.additive import AdditivePrior
from deltaml.fits.observations import Observations, Sites
from deltaml.fits.posterior import Posterior
from deltaml.fits.task import Task
from deltaml.kernels.blocks import Blocks
from deltaml.pipeline import described
from deltaml.storage import hdf


@pytest.mark.parametrize("model", ["paper", "local"])
def test_a_small_budget_switches_the_solver_and_keeps_the_predictions(tmp_path, monkeypatch, model):
    keys = {"models": [model], "baselines": ["low"], "sizes": [200], "validation": {"holdout": 0.2}}
    study = write_study(tmp_path, count=260, **keys)
    whole = tables_of(study)
    edit_study(study, memory="200 kB", cache="other")
    monkeypatch.setattr(budget, "SIDE", 70)
    monkeypatch.setattr(described, "CHUNK", 90)
    monkeypatch.setattr(described, "_MOST_TILED", 0)
    small = tables_of(study)
    assert [*whole["fits"]["solver"], *small["fits"]["solver"]] == ["exact", "iterative"]
    assert (small["splits"]["role"] == "test").sum() == 52
    moved = np.abs(small["predictions"]["predicted"] - whole["predictions"]["predicted"])
    assert moved.max() < 0.03 * whole["learning_curves"]["mae"].iloc[-1]


def test_a_large_matrix_is_factorised_by_panels_to_the_same_factor(monkeypatch):
    points = np.random.default_rng(0).normal(size=(150, 200))
    matrix = points @ points.T
    monkeypatch.setattr(budget, "SIDE", 32)
    monkeypatch.setattr(cholesky, "_MOST_WHOLE", 40)
    expected = np.linalg.cholesky(matrix + 0.5 * np.eye(150))
    np.testing.assert_allclose(cholesky.cholesky(matrix.copy("F"), 0.5), expected, atol=1e-10)
    with pytest.raises(np.linalg.LinAlgError):
        cholesky.cholesky(matrix.copy("F"), -20)


@pytest.mark.parametrize("iteratively", [False, True])
def test_an_indefinite_kernel_gets_more_noise_and_says_so(tmp_path, iteratively):
    random = np.random.default_rng(1)
    points = random.normal(size=(300, 250))
    matrix = points @ points.T / 250 - 0.03 * np.eye(300)
    sites = Sites.of_values(
        np.arange(300), np.empty((300, 0)), np.ones((300, 1)), np.ones((300, 2)), np.zeros(300, bool)
    )
    labels = Observations.of(sites, values=random.normal(size=300))
    given = AdditivePrior(0.0, np.zeros(1), np.eye(1), 0.005, np.ones(1), np.zeros((4, 4)), False)

    class Stored(Blocks):
        def __call__(self, a, b):
            return matrix[np.ix_(a, b)][None]

    blocks = Stored()
    if iteratively:
        sketch = iterative.sketch_of(given, blocks, labels, 20)
        hdf.write(tmp_path / "piece.h5", iterative.correlations(given, blocks, labels, sketch, [(0, 0)]))
        prior, weights = iterative.solve(given, labels, sketch, [hdf.read(tmp_path / "piece.h5")])
    else:
        posterior = Posterior.exact(given, blocks, Task(labels, 5, False, False))
        prior, weights = posterior.prior, posterior.weights
    assert prior.noise == pytest.approx(0.08)
    np.testing.assert_allclose(matrix @ weights + 0.08 * weights, labels.values, atol=0.05)
