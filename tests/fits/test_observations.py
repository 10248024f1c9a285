"""Labels and queries that are sums over sites, against the textbook formulas."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array, eye_array, vstack
from scipy.spatial.distance import pdist
from support import last_task, write_study

from deltaml.fits import budget
from deltaml.fits.additive import AdditivePrior
from deltaml.fits.observations import Observations, Sites
from deltaml.fits.posterior import Posterior
from deltaml.fits.splits import inner_folds
from deltaml.fits.task import Task
from deltaml.kernels.blocks import Blocks
from deltaml.kernels.manhattan import STEP
from deltaml.prediction import file
from deltaml.prediction.training import train

SITES = 40


class Matrix(Blocks):
    def __init__(self, matrix):
        self.matrix = matrix

    def __call__(self, a, b):
        return self.matrix[np.ix_(a, b)][None]


def random_operator(rng, count):
    dense = np.zeros((count, SITES))
    for row in dense:
        row[rng.choice(SITES, 3, replace=False)] = rng.choice([-2, -1, 1, 0.5], 3)
    return dense


@settings(max_examples=20)
@given(st.integers(0, 1000))
def test_a_posterior_of_sums_is_the_textbook_one(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(SITES, 60))
    kernel, baselines = points @ points.T / 60, rng.normal(size=(SITES, 1))
    sites = Sites.of_values(
        np.arange(SITES), baselines, np.ones((SITES, 1)), np.tile((0, 1), (SITES, 1)), np.zeros(SITES, bool)
    )
    a, b, values = random_operator(rng, 25), random_operator(rng, 6), rng.normal(size=25)
    classes, groups = rng.integers(2, size=25), np.arange(25) // 3
    labels = Observations.of(sites, operator=csr_array(a), values=values, groups=groups, noise_classes=classes)
    queries = Observations.of(sites, operator=csr_array(b))
    ratios = np.array([1.0, 30.0])
    prior = AdditivePrior(0.7, np.zeros(1), np.eye(1), 0.01, np.ones(1), np.zeros((5, 5)), False, noise_ratios=ratios)
    posterior = Posterior.exact(prior, Matrix(kernel), Task(labels, 5, False, False))

    def textbook(kept):
        means, noise = baselines[:, 0] + 0.7, 0.01 * ratios[classes] * np.sum(a**2, axis=1)
        gain = b @ kernel @ a[kept].T @ np.linalg.inv(a[kept] @ kernel @ a[kept].T + np.diag(noise[kept]))
        covariance = b @ kernel @ b.T - gain @ a[kept] @ kernel @ b.T + np.diag(0.01 * np.sum(b**2, axis=1))
        return b @ means + gain @ (values - a @ means)[kept], covariance

    mean, covariance = textbook(groups >= 0)
    assert posterior.mean(queries) == pytest.approx(mean)
    assert posterior.predict(queries).means == pytest.approx(mean)
    assert posterior.predict(queries).variances == pytest.approx(covariance.diagonal())
    assert posterior.covariance(queries) == pytest.approx(covariance)
    left_out = posterior.leave_group_out(queries)
    for query in range(6):
        mean, covariance = textbook(groups != query)
        assert left_out.means[query] == pytest.approx(mean[query])
        assert left_out.variances[query] == pytest.approx(covariance[query, query])


def as_differences(task, absolute=0):
    """Each molecule less the next, and the first few molecules' own values."""
    count = len(task)
    operator = csr_array(eye_array(count - 1, count) - eye_array(count - 1, count, k=1))
    operator = csr_array(vstack([eye_array(absolute, count), operator])) if absolute else operator
    labels = Observations.of(task.training.sites, operator=operator, values=operator @ task.training.values)
    return replace(task, training=labels)


def short_range_sum(molecule):
    """A made-up energy that adds up for molecules far apart, as `local` takes every energy to."""
    charges = np.outer(molecule.numbers, molecule.numbers)[np.triu_indices(len(molecule.numbers), 1)]
    return np.sum(0.3 * charges * np.exp(-pdist(molecule.positions)))


@pytest.mark.parametrize("model", ["paper", "local"])
@pytest.mark.parametrize("memory", [8e9, 2e4])
def test_both_models_and_solvers_learn_from_differences(tmp_path, monkeypatch, model, memory):
    monkeypatch.setattr(budget, "SIDE", 64)
    pipeline, recipe, task = last_task(write_study(tmp_path, 160, models=[model]))
    contacts = np.array([short_range_sum(molecule) for molecule in pipeline.dataset.molecules])
    values = task.training.first_baseline + contacts + np.sin(np.arange(160))
    task = replace(task, training=replace(task.training, values=values)).take(pipeline.splits.ranking)
    fit = replace(pipeline.fitter(recipe), memory=memory).fit(as_differences(task.take(slice(120)), absolute=3))
    assert fit.details["solver"] == ("exact" if memory > 1e6 else "iterative")
    from_absolute = pipeline.fitter(recipe).fit(task.take(slice(120))).posterior
    for test in (task.training.take(slice(120, None)), as_differences(task.take(slice(120, None))).training):
        error, as_good = (np.abs(test.values - each.mean(test)).mean() for each in (fit.posterior, from_absolute))
        assert error < 1.5 * as_good < 0.6 * np.abs(test.values - from_absolute.prior.mean(test)).mean()


def test_paper_tunes_on_the_plain_cross_validation_of_differences(tmp_path):
    pipeline, recipe, task = last_task(write_study(tmp_path))
    task, fitter = as_differences(task), pipeline.fitter(recipe)
    tuned, labels = fitter.model.tune(fitter.blocks, task, len(task)), task.training
    a, places = labels.operator.toarray(), labels.sites.places
    kernel = a @ np.exp(-(fitter.blocks(places, places)[0] * STEP) / tuned.sigma) @ a.T
    delta, folds, errors = labels.values - labels.first_baseline, inner_folds(labels.groups, task.inner_folds), []
    for fold in range(task.inner_folds):
        known, new = folds != fold, folds == fold
        noisy = kernel[np.ix_(known, known)] + 2 * tuned.prior.noise * np.eye(known.sum())
        errors += list(delta[new] - kernel[np.ix_(new, known)] @ np.linalg.solve(noisy, delta[known]))
    assert tuned.inner_mae == pytest.approx(np.abs(errors).mean(), rel=1e-4)


def test_a_models_file_keeps_its_operator(tmp_path):
    pipeline, recipe, _ = last_task(write_study(tmp_path, 30))
    trained = train(pipeline, recipe)
    task = as_differences(trained.posterior.task)
    trained.posterior = Posterior.exact(trained.posterior.prior, trained.posterior.blocks, task)
    file.save(trained, tmp_path / "model.h5")
    loaded = file.load(tmp_path / "model.h5").posterior
    assert loaded.predict(task.training).means == pytest.approx(trained.posterior.mean(task.training))
