import numpy as np
import pandas as pd
import pytest
from scipy.stats import pearsonr
from support import edit_study, pipeline_of, tables_of, write_study

from deltaml.pipeline import described
from deltaml.pipeline.selecting import selected
from deltaml.study.recipe import Description

CURVE = ["target", "baseline", "model", "size"]


def test_a_folds_test_labels_move_none_of_its_predictions(tmp_path):
    study = write_study(tmp_path)
    before = tables_of(study)["predictions"]
    energies = pd.read_csv(tmp_path / "energies.csv")
    tested = energies["id"].isin(before.query("fold == 0")["id"])
    energies.loc[tested, "high"] += np.random.default_rng(0).normal(size=tested.sum()) * 20
    energies.to_csv(tmp_path / "energies.csv", index=False)
    edit_study(study, cache="fresh")
    after = tables_of(study)["predictions"]
    moved = (after["predicted"] - before["predicted"]).abs()
    assert moved[before["fold"] == 0].max() == 0
    assert moved[before["fold"] != 0].groupby(before["size"]).max().min() > 0.01


def test_a_fit_does_not_depend_on_the_other_sizes(tmp_path):
    study = write_study(tmp_path)
    both = tables_of(study)["predictions"].query("size == 30")
    edit_study(study, sizes=[30], cache="fresh")
    assert tables_of(study)["predictions"].query("size == 30")["predicted"].tolist() == both["predicted"].tolist()


def test_curves_and_shifts_follow_from_the_other_tables(tmp_path):
    tables = tables_of(write_study(tmp_path, unit="eV"))
    curves = tables["learning_curves"].set_index(CURVE)
    for curve, rows in tables["predictions"].groupby(CURVE):
        assert sorted(rows["id"]) == sorted(tables["molecules"]["id"])
        errors = (rows["predicted"] - rows["reference"]).abs()
        by_fold, r = errors.groupby(rows["fold"]).mean(), pearsonr(rows["predicted"], rows["reference"])[0]
        assert curves.loc[curve, ["mae", "mae_std", "rmse", "r2", "count"]].tolist() == pytest.approx(
            [errors.mean(), by_fold.std(), (errors**2).mean() ** 0.5, r**2, 60]
        )
    energies = pd.read_csv(tmp_path / "energies.csv")
    delta = (energies["high"] - energies["low"]) / 23.060548
    expected = [delta.mean(), delta.abs().mean(), (delta - delta.mean()).abs().mean(), 60]
    assert tables["shifts"].loc[0, ["shift", "mae_raw", "mae_shifted", "count"]].tolist() == pytest.approx(expected)


def test_raw_qm9_files_and_the_package_give_the_same_atomization_energies(tmp_path, shared):
    atoms = {"H": -0.497912, "C": -37.844411, "N": -54.581501, "O": -75.062219, "F": -99.716370}
    levels = {"h": {"column": "H", "unit": "hartree", "atomize": True, "atoms": atoms}, "pm7": {"compute": "pm7"}}
    molecules = {"path": str(shared / "data/qm9-raw-sample/xyz")}
    study = write_study(tmp_path, molecules=molecules, levels=levels, targets=["h"], baselines=["pm7"], sizes=[])
    methane = tables_of(study)["molecules"].set_index("id").loc["dsgdb9nsd_000001"]
    assert methane["h"] == pytest.approx(-401.01, abs=0.01)
    assert methane["pm7"] == pytest.approx(-14.4 - 170.89 - 4 * 52.102, abs=0.2)


def test_qm9_levels_are_consistent_atomization_energies(tmp_path):
    molecules = {"dataset": "qm9", "sample": 30}
    study = write_study(tmp_path, molecules=molecules, levels={}, targets=["b3lyp_h"], baselines=["none"], sizes=[])
    small = tables_of(study)["molecules"]
    assert (small["b3lyp_e"] < small["b3lyp_h"]).all()
    assert (small["b3lyp_u0"] - small["b3lyp_h"]).between(3, 40).all()
    edit_study(study, molecules=molecules | {"sample": 50})
    assert set(small["id"]) < set(tables_of(study)["molecules"]["id"])


def test_a_total_energy_with_an_unseen_element_gets_no_number(tmp_path):
    levels = {"total": {"column": "u0", "unit": "hartree", "kind": "total"}}
    keys = {"levels": levels, "targets": ["total"], "baselines": ["none"], "sizes": [20], "validation": {"outer": 2}}
    tables = tables_of(write_study(tmp_path, molecules={"dataset": "qm9", "sample": 120}, **keys))
    found = tables["predictions"].merge(tables["molecules"], on="id")
    assert found[found["predicted"].isna()]["formula"].str.contains("F").tolist()[:1] == [True]
    assert tables["learning_curves"]["mae"].max() < 60
    assert tables["learning_curves"]["count"].iloc[-1] == found.query("size == 20")["predicted"].count()


@pytest.mark.parametrize("model", ["paper", "local"])
def test_some_descriptors_are_the_same_from_chunks_or_by_themselves(tmp_path, monkeypatch, model):
    monkeypatch.setattr(described, "CHUNK", 25)
    monkeypatch.setattr(described, "TILE", 20)
    pipeline = pipeline_of(write_study(tmp_path, models=[model]))
    stage = pipeline.described(Description(model, ()))
    places = np.array([55, 3, 30, 59, 26, 0])
    alone = stage.descriptors_alone(places)
    assert len(list(pipeline.cache.root.glob("descriptors/*"))) == 1  # the representation, and no chunk
    whole, compare = stage.all_descriptors(), stage.representation.compare
    for some in (alone, stage.descriptors(places)):
        np.testing.assert_allclose(compare(some, whole), compare(whole, whole)[:, places], rtol=1e-4, atol=1e-4)


def test_a_mostly_unlabelled_set_stores_no_kernel(tmp_path, monkeypatch):
    monkeypatch.setattr(described, "TILE", 40)
    study = write_study(tmp_path, sizes=[10])
    assert described.stored_tiles(pipeline_of(study).dataset) == [(0, 0), (1, 0), (1, 1)]
    energies = pd.read_csv(tmp_path / "energies.csv")
    energies.assign(high=energies["high"].mask(energies.index >= 25)).to_csv(tmp_path / "energies.csv", index=False)
    assert tables_of(study)["learning_curves"]["count"].tolist() == [25] * 4
    assert not list(tmp_path.glob("results/.cache/kernels/*"))


def test_selection_from_a_large_set_describes_only_its_candidates(tmp_path, monkeypatch):
    study = write_study(tmp_path, models=["local"])
    candidates, labelled = np.arange(59, 8, -5), np.array([31, 2])
    tiled = selected(pipeline_of(study), Description("local", ()), candidates, labelled, 4, "farthest")
    edit_study(study, cache="other")
    monkeypatch.setattr(described, "TILE", 20)
    monkeypatch.setattr(described, "_MOST_TILED", 0)
    assert (
        selected(pipeline_of(study), Description("local", ()), candidates, labelled, 4, "farthest").tolist()
        == tiled.tolist()
    )
    assert len(list(tmp_path.glob("other/descriptors/*"))) == 1  # the basis
