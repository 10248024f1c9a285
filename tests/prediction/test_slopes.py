"""Models of optimised structures, on structures that were made in other ways, and what physics fixes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import calculated, g2, last_task, moved, write_study

from deltaml.levels.protocol import free_atoms
from deltaml.molecules import qm9
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.states import read_molecules
from deltaml.molecules.strain import look_like_minima, strained
from deltaml.prediction import file
from deltaml.prediction.calibration import conformal_quantile
from deltaml.prediction.differences import differences
from deltaml.prediction.predictor import Predictor
from deltaml.prediction.training import train
from deltaml.units import ENERGY

pytestmark = pytest.mark.xdist_group("slopes")

COMPUTED = {"pm7": {"compute": "pm7"}, "gfn2": {"compute": "gfn2"}}


@pytest.fixture(scope="module")
def trained(tmp_path_factory, deltaml_in):
    """Of 150 QM9 atomization enthalpies at their own geometries, through its file."""
    folder = tmp_path_factory.mktemp("slopes")
    keys = {"molecules": {"dataset": "qm9", "sample": 150}, "levels": COMPUTED, "models": ["local"]}
    write_study(folder, targets=["b3lyp_h"], baselines=[["pm7", "gfn2"]], **keys)
    deltaml_in(folder, "train", "study.yaml", "-o", "model.h5")
    return file.load(folder / "model.h5")


@pytest.fixture(scope="module")
def new():
    ids, parse = qm9.load(None)
    return [molecule for molecule in map(parse, range(5000, len(ids), 3000)) if 9 not in molecule.numbers]


def predicted(trained, molecules):
    """Values, labels, half-widths and domain flags."""
    with Predictor(trained) as predictor:
        cases = [case for batch in predictor.batches(molecules) for case in batch]
    found = pd.DataFrame([(case.value, case.label, case.deviation, case.in_domain) for case in cases])
    found.columns = ["value", "label", "half_width", "in_domain"]
    found["half_width"] *= conformal_quantile(trained.calibration.scores, 0.9)
    return found.assign(error=(found["value"] - found["label"]).abs())


def scaled(molecules, factor):
    return [replace(molecule, positions=molecule.positions * factor) for molecule in molecules]


def test_structures_like_the_training_set_keep_their_accuracy(trained, new):
    found = predicted(trained, new)
    plain = predicted(replace(trained, slopes=None), new)
    assert found["error"].mean() < 1.1 * plain["error"].mean()
    assert found["half_width"].mean() < 1.1 * plain["half_width"].mean()
    assert found["in_domain"].mean() >= 0.95


@pytest.mark.parametrize("factor", [0.995, 1.005])
def test_scaled_structures_are_right_and_covered(trained, new, factor):
    """Their strain is about 0.2 kcal/mol."""
    found = predicted(trained, scaled(new, factor))
    assert found["error"].mean() < 1.5 * predicted(trained, new)["error"].mean()
    assert np.mean(found["error"] < found["half_width"]) > 0.8
    assert predicted(replace(trained, slopes=None), scaled(new[:10], factor))["error"].mean() > 5


def test_molecules_far_apart_add_up_however_each_was_made(trained, new):
    first, (second,) = new[0], scaled(new[1:2], 0.995)
    order = np.random.default_rng(0).permutation(len(first.numbers) + len(second.numbers))
    numbers = np.concatenate([first.numbers, second.numbers])[order]
    pair = Molecule("pair", numbers, np.vstack([first.positions, second.positions + 300])[order])
    values = predicted(trained, [first, pair, second])["value"]
    assert values[1] == pytest.approx(values[0] + values[2], abs=0.02)


def test_a_free_atom_has_no_atomization_energy(trained):
    atoms = free_atoms([1, 6, 7, 8])
    assert predicted(trained, atoms)["value"].tolist() == [0, 0, 0, 0]
    assert "multiplicity" in trained.objection(replace(atoms[1], multiplicity=5))


def test_an_unusable_interval_is_outside_the_domain(trained, new):
    unsure = replace(trained, calibration=replace(trained.calibration, usable_limit=1.5))
    with Predictor(unsure) as predictor:
        (cases,) = predictor.batches(new[:10])
        sure = min(cases, key=lambda case: case.deviation)
        once, many = differences(predictor, [{sure: 1}, {sure: 20}])
    assert once.in_domain and not many.in_domain
    assert not predicted(trained, scaled(new[:3], 1.06))["in_domain"].any()


def test_a_rare_element_is_covered(shared, deltaml_in, tmp_path):
    case = shared / "cases/predictions/rare_element"
    target = {"table": str(case / "energies.csv"), "column": "b3lyp", "unit": "hartree", "kind": "total"}
    keys = {"molecules": {"path": str(case / "mol.xyz")}, "levels": COMPUTED | {"b3lyp": target}, "models": ["local"]}
    write_study(tmp_path, targets=["b3lyp"], baselines=[["pm7", "gfn2"]], **keys)
    deltaml_in(tmp_path, "train", "study.yaml", "-o", "model.h5")
    found = deltaml_in(tmp_path, "predict", "model.h5", case / "new.xyz", "-o", "out.csv")
    answers = pd.read_csv(case / "answers.csv").set_index("id").iloc[:, 0] * ENERGY["hartree"]
    assert found["id"].str.removesuffix("@F").map(answers).between(found["lower"], found["upper"]).mean() >= 0.8


def test_trajectories_and_bond_scans_are_no_minima(shared):
    frames = read_molecules(shared / "data/rmd17/ethanol-train.xyz.xz", ids="frame")[:20]
    scan = [scaled([g2("CO2")], factor)[0] for factor in np.linspace(0.95, 1.1, 6)]
    minima = [g2(name) for name in ("CH4", "C6H6", "CH3OH", "CH3OH", "N2")]
    assert look_like_minima([*frames, *scan, *minima]).tolist() == [False] * 26 + [True] * 5


@given(st.sampled_from(["CH3CH2OH", "C2H2", "CH3CONH2", "C6H6"]), st.integers(0, 1000))
def test_a_distortion_is_small_and_moves_no_centre(name, seed):
    minimum = moved(g2(name), seed)
    distorted = strained(minimum, np.random.default_rng(seed))
    move = distorted.structure.positions - minimum.positions
    assert 0 < np.abs(move).max() < 0.15
    assert move.sum(axis=0) == pytest.approx(0, abs=1e-4)
    assert distorted.energy > 0


def test_the_harmonic_strain_is_near_gfn2s(new):
    estimates, curvatures = [], []
    for seed, minimum in enumerate(new[:8]):
        there, energy = strained(minimum, np.random.default_rng(seed))
        back = replace(minimum, positions=2 * minimum.positions - there.positions)
        values = [calculated("gfn2", each)["value"] for each in (there, minimum, back)]
        estimates.append(energy)
        curvatures.append(np.dot(values, (0.5, -1, 0.5)))
    assert estimates == pytest.approx(curvatures, rel=0.35)


def test_labels_at_another_methods_minima_keep_their_slope(tmp_path, new):
    """GFN2 at B3LYP's minima, from GFN2: the model has the true slope, which is not zero."""
    keys = {"molecules": {"dataset": "qm9", "sample": 40}, "models": ["local"], "targets": ["same"]}
    levels = {"gfn2": COMPUTED["gfn2"], "same": COMPUTED["gfn2"]}
    pipeline, recipe, _ = last_task(write_study(tmp_path, levels=levels, baselines=["gfn2"], **keys))
    squeezed = scaled(new[:5], 0.99)
    exact = [float(calculated("gfn2", molecule)["value"]) for molecule in squeezed]
    assert predicted(train(pipeline, recipe), squeezed)["value"].tolist() == pytest.approx(exact, abs=0.05)
