import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from support import last_task, write_study

from deltaml.fits import paper
from deltaml.fits.crossed import Crossed
from deltaml.fits.splits import inner_folds
from deltaml.kernels.manhattan import STEP


def plain_errors(distances, folds, delta, sigma, ridge):
    kernel, errors = np.exp(-distances / sigma), np.empty(len(delta))
    for fold in np.unique(folds):
        a, b = folds != fold, folds == fold
        weights = np.linalg.solve(kernel[np.ix_(a, a)] + ridge * np.eye(a.sum()), delta[a] - delta[a].mean())
        errors[b] = delta[b] - delta[a].mean() - kernel[np.ix_(b, a)] @ weights
    return errors


@settings(max_examples=25)
@given(st.integers(6, 150), st.integers(2, 6), st.booleans(), st.integers(0, 1000))
def test_every_step_gives_the_errors_of_plain_cross_validation(count, parts, repeats, seed):
    rng = np.random.default_rng(seed)
    points = rng.random((count, 8))
    points[1::3] = points[::3][: len(points[1::3])] if repeats else points[1::3]
    delta, folds = np.sin(points.sum(axis=1)), np.arange(count) * parts // count
    counts = np.rint(cdist(points, points, "cityblock") / STEP).astype(np.uint32)
    values = np.array([delta - delta[folds != fold].mean() for fold in range(parts)])
    crossed = Crossed(counts, STEP, np.searchsorted(folds, range(parts + 1)), values)
    for sigma, ridge in np.exp(rng.uniform((-1, -16), (9, 0), (6, 2))):
        expected = plain_errors(counts * STEP, folds, delta, sigma, ridge)
        assert np.abs(crossed.errors(sigma, ridge) - expected).mean() < 2e-3 * np.abs(expected).mean()


@pytest.mark.parametrize("warm_from", [1200, 100])
def test_the_tuned_error_is_no_worse_than_a_cold_search_finds(tmp_path, monkeypatch, warm_from):
    monkeypatch.setattr(paper, "_WARM_FROM", warm_from)
    pipeline, recipe, task = last_task(write_study(tmp_path, count=240))
    task, blocks = task.take(pipeline.splits.ranking), pipeline.described(recipe.description).blocks
    labels, places = task.training, task.training.sites.places
    distances, folds = blocks(places, places)[0] * STEP, inner_folds(labels.groups, task.inner_folds)

    def error(point):
        return np.abs(plain_errors(distances, folds, labels.values - labels.first_baseline, *np.exp(point))).mean()

    tuned = paper.tune(blocks, task, 240)
    assert tuned.inner_mae == pytest.approx(error(np.log([tuned.prior.sigma, tuned.prior.noise])), rel=2e-4)
    assert tuned.inner_mae < minimize(error, np.log([1000, 1e-4]), method="Nelder-Mead").fun * 1.001
