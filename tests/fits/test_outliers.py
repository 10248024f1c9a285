from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import edit_study, last_task, small_molecules, tables_of, write_study

from deltaml.fits import budget
from deltaml.models import Local


@pytest.fixture(scope="module")
def qm9(tmp_path_factory):
    """A fitter of real enthalpies from PM7, 160 labels, and 80 others to test on."""
    keys = {"molecules": {"dataset": "qm9", "sample": 240}, "levels": {"pm7": {"compute": "pm7"}}, "models": ["local"]}
    study = write_study(tmp_path_factory.mktemp("qm9"), targets=["b3lyp_h"], baselines=["pm7"], **keys)
    pipeline, recipe, task = last_task(study)
    return pipeline.fitter(recipe), task.take(slice(160)), task.training.take(slice(160, None))


def spoiled(task, errors):
    values = task.training.values.copy()
    values[list(errors)] += list(errors.values())
    return replace(task, training=replace(task.training, values=values))


def mae(fit, test):
    return np.abs(fit.posterior.mean(test) - test.values).mean()


@pytest.mark.parametrize("errors", [{7: 30.0}, {7: -30.0, 90: 2e5}, {0: 1e3, 1: 1e3, 2: 1e3}])
def test_wrong_labels_are_named_and_do_no_harm(qm9, errors):
    fitter, task, test = qm9
    clean = fitter.fit(task)
    fit = fitter.fit(spoiled(task, errors))
    assert not len(clean.outliers.indices)
    assert fit.outliers.indices.tolist() == list(errors)
    assert fit.outliers.residuals == pytest.approx(list(errors.values()), abs=6)
    assert mae(fit, test) < 1.1 * mae(clean, test)


@pytest.mark.parametrize("memory", [8e9, 1e5])
def test_so_are_those_past_the_tuned_labels_with_either_solver(qm9, monkeypatch, memory):
    monkeypatch.setattr(budget, "SIDE", 64)
    monkeypatch.setattr(Local, "cost", Local.cost._replace(most_tuned=110))
    fitter, task, test = qm9
    fitter = replace(fitter, memory=memory)
    fit = fitter.fit(spoiled(task, {150: 500.0}))
    assert fit.details["solver"] == ("exact" if memory > 1e6 else "iterative")
    assert fit.outliers.indices.tolist() == [150]
    assert mae(fit, test) < 1.1 * mae(fitter.fit(task), test)


def test_a_gross_error_cannot_hide_among_few_labels(qm9):
    fitter, task, _ = qm9
    assert fitter.fit(spoiled(task.take(slice(15)), {3: 1e3})).outliers.indices.tolist() == [3]


@pytest.mark.parametrize("size", [5, 10, 20])
def test_few_labels_are_no_worse_than_their_offsets(qm9, size):
    fitter, task, test = qm9
    errors, offsets = [], []
    for seed in range(20):
        few = task.take(np.random.default_rng(seed).permutation(160)[:size])
        errors.append(mae(fitter.fit(few), test))
        shift = np.mean(few.training.values - few.training.first_baseline)
        offsets.append(np.abs(test.first_baseline + shift - test.values).mean())
    assert np.mean(errors) < 1.03 * np.mean(offsets)


def test_a_study_names_them_and_paper_keeps_them(tmp_path):
    study = write_study(tmp_path, baselines=["low"], models=["paper", "local"], sizes=[35])
    energies = pd.read_csv(tmp_path / "energies.csv")
    energies.loc[30, "high"] += 300
    energies.to_csv(tmp_path / "energies.csv", index=False)
    tables = tables_of(study)
    outliers = tables["outliers"].set_index("model")
    assert outliers["id"].tolist() == [energies["id"][30]] * 2
    assert outliers["residual"].tolist() == pytest.approx([300, 300], abs=10)
    assert outliers["discounted"].to_dict() == {"local": True, "paper": False}
    others = tables["predictions"].query("size == 35 and id != @energies.id[30]")
    errors = (others["predicted"] - others["reference"]).abs().groupby(others["model"]).mean()
    assert errors["local"] < 1.5 < 4 < errors["paper"]


def test_a_total_energy_of_zero_is_no_label(tmp_path):
    study = write_study(tmp_path, baselines=["none"], sizes=[])
    energies = pd.read_csv(tmp_path / "energies.csv")
    energies["high"] = [-0.5 * np.sum(molecule.numbers**2.4) for molecule in small_molecules(60)]
    energies.loc[4, "high"] = 0
    energies.to_csv(tmp_path / "energies.csv", index=False)
    edit_study(study, levels={"high": {"table": "energies.csv", "column": "high", "kind": "total", "unit": "hartree"}})
    dropped = tables_of(study)["dropped"]
    assert dropped["id"].tolist() == [energies["id"][4]]
    assert "exactly zero" in dropped["cause"][0]


def test_mae_offsets_takes_the_shift_of_the_same_labels(tmp_path):
    tables = tables_of(write_study(tmp_path, baselines=["low"]))
    energies = pd.read_csv(tmp_path / "energies.csv").set_index("id")
    delta = energies["high"] - energies["low"]
    for size in (10, 30):
        errors = []
        for _, fold in tables["splits"].groupby("fold"):
            shift = delta[fold.query("role == 'train' and rank < @size")["id"]].mean()
            errors += (delta[fold.query("role == 'test'")["id"]] - shift).abs().tolist()
        assert tables["learning_curves"].set_index("size")["mae_offsets"][size] == pytest.approx(np.mean(errors))
