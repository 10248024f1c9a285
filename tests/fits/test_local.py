from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal
from support import edit_study, last_task, tables_of, write_study

from deltaml.errors import Refusal
from deltaml.fits import local, paper
from deltaml.fits.covariance import covariance
from deltaml.fits.posterior import Posterior, leave_group_out_residuals
from deltaml.fits.task import fit_shift
from deltaml.study.loading import load_study

COMPUTED = {"pm7": {"compute": "pm7"}, "gfn2": {"compute": "gfn2"}}


@pytest.fixture
def tuned(tmp_path):
    pipeline, recipe, task = last_task(write_study(tmp_path, count=80, models=["local"]))
    blocks = pipeline.described(recipe.description).blocks
    prior = local.tune(blocks, task, 80).prior
    return prior, blocks, task, covariance(prior, blocks, task.training, task.training)


def test_left_out_errors_equal_those_of_fitting_again(tuned):
    prior, blocks, task, kernel = tuned
    posterior = Posterior.exact(prior, blocks, task)
    groups, values = np.arange(80) // 3, task.training.values - prior.mean(task.training)
    misses, variances = leave_group_out_residuals(posterior.inverse_cholesky.matrix, posterior.weights, groups)
    kernel += prior.noise * np.eye(80)
    for index in range(0, 80, 7):
        rest = groups != groups[index]
        pull = np.linalg.solve(kernel[np.ix_(rest, rest)], kernel[rest, index])
        assert misses[index] == pytest.approx(values[index] - pull @ values[rest], abs=1e-5)
        assert variances[index] == pytest.approx(kernel[index, index] - pull @ kernel[rest, index], rel=1e-4)


@pytest.mark.parametrize("elementwise", [False, True])
def test_validated_errors_also_refit_the_offsets(tmp_path, elementwise):
    pipeline, recipe, task = last_task(write_study(tmp_path, count=80))
    blocks = pipeline.described(recipe.description).blocks
    groups = np.where(np.arange(80) < 63, np.arange(80) // 9, np.arange(80))
    task = replace(task, training=task.training.in_groups(groups), elementwise=elementwise)
    posterior = Posterior.exact(paper.tune(blocks, task, 80).prior, blocks, task)
    expected = np.empty(80)
    for name in np.unique(groups):
        rest, held = task.take(groups != name), task.training.take(groups == name)
        other = replace(posterior.prior, **vars(fit_shift(rest.training, elementwise)))
        expected[groups == name] = held.values - Posterior.exact(other, blocks, rest).mean(held)
    assert posterior.residuals().values == pytest.approx(expected, abs=1e-4, nan_ok=True)


def test_a_bare_ion_among_the_molecules_does_the_others_no_harm(tmp_path):
    study = write_study(tmp_path, models=["local"], baselines=["low"], features=["gfn2"], sizes=[30])
    before = tables_of(study)["learning_curves"]["mae"].iloc[-1]
    with (tmp_path / "molecules.xyz").open("a") as file:
        file.write("1\nid=proton charge=1\nH 0 0 0\n1\nid=hydride charge=-1\nH 0 0 0\n")
    assert tables_of(study)["learning_curves"]["mae"].iloc[-1] == pytest.approx(before, rel=0.1)


def test_tuned_weights_are_likelier_than_tenfold_others(tuned):
    prior, _, task, kernel = tuned
    values, kernel = task.training.values - prior.mean(task.training), kernel + prior.noise * np.eye(80)
    likelihoods = [multivariate_normal(cov=kernel * factor).logpdf(values) for factor in (0.1, 1, 10)]
    assert np.argmax(likelihoods) == 1


def test_test_labels_move_no_prediction_of_their_fold(tmp_path):
    study = write_study(tmp_path, models=["local"], baselines=["low"], sizes=[30])
    before = tables_of(study)["predictions"]
    energies = pd.read_csv(tmp_path / "energies.csv")
    energies.loc[energies["id"].isin(before.query("fold == 0")["id"]), "high"] += 20
    energies.to_csv(tmp_path / "energies.csv", index=False)
    moved = (tables_of(study)["predictions"]["predicted"] - before["predicted"]).abs()
    assert moved[before["fold"] == 0].max() == 0
    assert moved[before["fold"] != 0].max() > 1


def test_local_beats_paper_and_features_help_on_energies_and_gaps(tmp_path):
    keys = {"molecules": {"dataset": "qm9", "sample": 230}, "levels": COMPUTED, "targets": ["b3lyp_h", "b3lyp_gap"]}
    keys |= {"baselines": ["none", ["pm7", "gfn2"]], "models": ["paper", "local"], "sizes": [150]}
    curves = tables_of(write_study(tmp_path, **keys))["learning_curves"].query("size > 0")
    errors = curves.set_index(["target", "model", "baseline"])["mae"]
    assert errors["b3lyp_h", "local", "pm7+gfn2"] < 1.3 < errors["b3lyp_h", "local", "none"] < 4.5
    assert errors["b3lyp_gap", "local", "pm7+gfn2"] < errors["b3lyp_gap", "paper", "pm7+gfn2"] * 0.72


@pytest.mark.parametrize("sizes", [[2, 3], [30]])
def test_an_exact_baseline_and_tiny_sets_give_right_numbers(tmp_path, sizes):
    same = {"table": "energies.csv", "column": "low"}
    study = write_study(tmp_path, levels={"low": same, "high": same}, baselines=["low"], models=["local"], sizes=sizes)
    assert tables_of(study)["learning_curves"]["mae"].max() < 1e-6


def test_features_come_from_baselines_and_from_the_study(tmp_path):
    study = write_study(tmp_path, models=["local"], baselines=["none", "cheap", ["low", "cheap"]])
    edit_study(study, levels=table_levels() | {"cheap": {"compute": "pm6"}})
    assert [each.description.features for each in load_study(study).recipes] == [(), ("pm6",), ("pm6",)]
    edit_study(study, features=["PM7", "gfn2"])
    assert [each.description.features for each in load_study(study).recipes] == [
        ("gfn2", "pm7"),
        *[("gfn2", "pm6")] * 2,
    ]
    edit_study(study, features=["low"])
    with pytest.raises(Refusal, match="`low` gives no electronic features"):
        load_study(study)


def table_levels():
    return {name: {"table": "energies.csv", "column": name} for name in ("low", "high")}
