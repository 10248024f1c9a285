import pickle

import numpy as np
import pandas as pd
import pytest
from ase import Atoms
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from support import g2, small_molecules, write_xyz

from deltaml import DeltaRegressor, Refusal, read_molecules
from deltaml.storage.housekeeping import tidy
from deltaml.units import ENERGY


@pytest.fixture
def data(tabled):
    table = pd.read_csv(tabled / "energies.csv")
    pairs = zip(small_molecules(80), table["low"], strict=True)
    return [Atoms(m.numbers, m.positions, info={"id": m.id, "low": low}) for m, low in pairs], table["high"].to_numpy()


def test_it_shares_its_file_with_the_command(tabled, data, deltaml_in, tmp_path):
    atoms, labels = data
    flags = tabled / "new.xyz", "--table", tabled / "energies.csv", "-o", "out.csv"
    fitted = DeltaRegressor("low", model="paper").fit(atoms[:60], labels[:60])
    fitted.save(tmp_path / "m.h5")
    loaded = DeltaRegressor.load(tmp_path / "m.h5")
    assert loaded.get_params() == fitted.get_params() | {"baseline": ("low",)}
    for path in (tmp_path / "m.h5", tabled / "model.h5"):
        found, estimator = deltaml_in(tmp_path, "predict", path, *flags), DeltaRegressor.load(path)
        assert estimator.predict(atoms[60:]) == pytest.approx(found["predicted"].to_numpy(), abs=1e-3)
        assert estimator.predict_interval(atoms[60:]) == pytest.approx(found[["lower", "upper"]].to_numpy(), abs=1e-3)
    assert np.array_equal(pickle.loads(pickle.dumps(fitted)).predict(atoms[60:]), loaded.predict(atoms[60:]))
    assert clone(estimator).fit(atoms[:20], labels[:20]).validated_mae_ > 0


def test_scikit_learn_can_drive_it(data):
    estimator, folds = DeltaRegressor("low", model="paper"), KFold(2, shuffle=True, random_state=0)
    with pytest.raises(NotFittedError):
        clone(estimator).predict(data[0])
    assert cross_val_score(estimator, *data, cv=folds).min() > 0.99
    assert GridSearchCV(estimator, {"baseline": [None, "low"]}, cv=folds).fit(*data).best_params_ == {"baseline": "low"}


def test_computed_baselines_and_units(computed, deltaml_in, tmp_path):
    molecules = small_molecules(33)
    gaps = np.array([float(m.info["gap"]) for m in molecules]) * ENERGY["hartree"] / ENERGY["eV"]
    fitted = DeltaRegressor(kind="gap", unit="eV").fit(molecules[:30], gaps[:30])
    assert fitted.predict(molecules[30:]) == pytest.approx(gaps[30:], abs=1.5)
    write_xyz(tmp_path / "new.xyz", molecules[30:])
    found = deltaml_in(tmp_path, "predict", computed / "model.h5", "new.xyz", "-o", "out.csv")["predicted"]
    assert DeltaRegressor.load(computed / "model.h5").predict(molecules[30:]) == pytest.approx(found.tolist(), abs=1e-3)


def test_a_molecule_without_a_number_gives_nan(tabled, data):
    atoms, labels = data
    atoms[1].info["Charge"], atoms[2].pbc, atoms[3].positions[0], atoms[4].info["uhf"] = 1, True, np.nan, 2
    with pytest.warns(UserWarning, match="5 molecules get no number"):
        found = DeltaRegressor.load(tabled / "model.h5").predict([*atoms[:5], Atoms()])
    assert np.isfinite(found).tolist() == [True] + [False] * 5
    for X, y, cause in [(atoms, labels, "periodic"), (atoms, labels[1:], "each of the 80"), (["C"], [1], "is a str")]:
        with pytest.raises(Refusal, match=cause):
            DeltaRegressor("low").fit(X, y)
    assert "target" not in atoms[0].info


def test_pruning_spares_what_the_last_fit_used(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    estimator, cache = DeltaRegressor("low", model="paper", cache="kept"), tmp_path / "kept"
    estimator.fit(data[0][:20], data[1][:20])
    earlier = set(cache.rglob("*.h5"))
    estimator.fit(data[0][:30], data[1][:30])
    latest = set(cache.rglob("*.h5")) - earlier
    tidy(cache, prune=True)
    assert set(cache.rglob("*.h5")) == latest != set()


def test_a_guessed_doublet_is_neither_fitted_nor_predicted(tmp_path):
    radicals = [g2(name) for name in ("CH3", "OH", "NH2", "HCO", "CH3O", "C2H5")]
    write_xyz(tmp_path / "all.xyz", [*small_molecules(20), *radicals])
    stated, guessed = read_molecules(tmp_path / "all.xyz", charge=0), read_molecules(tmp_path / "all.xyz")
    labels = np.linspace(1, 2, 26)
    estimator = DeltaRegressor(None, model="paper", kind="intensive")
    with pytest.warns(UserWarning, match="20 used.*6 dropped"):
        estimator.fit(guessed, labels)
    estimator.fit(stated, labels)
    assert np.isfinite(estimator.predict(stated)).all()
    with pytest.warns(UserWarning, match="odd number of electrons"):
        assert np.isfinite(estimator.predict(guessed)).tolist() == [True] * 20 + [False] * 6


def test_labels_may_be_a_column(data):
    atoms, labels = data[0][:20], data[1][:20]
    fitted = DeltaRegressor("low", model="paper").fit(atoms, labels[:, None])
    assert fitted.score(atoms, labels[:, None]) == fitted.score(atoms, labels) > 0.99
    for wrong in (labels[1:], np.c_[labels, labels], ["text"] * 20):
        with pytest.raises(Refusal, match="each of the 20"):
            fitted.score(atoms, wrong)


@pytest.mark.parametrize(
    "wrong",
    [{"model": "forest"}, {"unit": "joule"}, {"kind": "free"}, {"geometry": 3}, {"features": ["x"]}, {"baseline": 7}],
    ids=str,
)
def test_a_wrong_parameter_is_refused_by_its_name(data, wrong):
    with pytest.raises(Refusal, match=f"(?m)^{next(iter(wrong))}"):
        DeltaRegressor("low").set_params(**wrong).fit(*data)
