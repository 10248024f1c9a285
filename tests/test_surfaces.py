"""The model `surface`, from frames with forces to ASE's tools. The target is GFN2 plus a known pair potential."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from ase import Atoms, io, units
from ase.build import molecule as g2_atoms
from ase.calculators.calculator import Calculator, all_changes
from ase.calculators.singlepoint import SinglePointCalculator
from ase.md.velocitydistribution import thermalize_momenta
from ase.md.verlet import VelocityVerlet
from ase.mep import NEB
from ase.optimize import BFGS
from ase.vibrations import Vibrations
from scipy.spatial.transform import Rotation
from support import as_read, command, deltaml_here, edit_study, last_task, published, tables_of
from tblite.ase import TBLite

from deltaml import DeltaCalculator, DeltaRegressor, OutsideDomain, Refusal
from deltaml.fits import matrix_free
from deltaml.fits.splits import Splitting, split
from deltaml.molecules.molecule import Molecule
from deltaml.prediction import file
from deltaml.storage import hdf
from deltaml.study.loading import load_study

pytestmark = pytest.mark.xdist_group("surface")
HIGH = {"column": "energy", "forces": "forces", "unit": "eV", "kind": "total"}
LOW = {"column": "low", "forces": "forces_low", "unit": "eV", "kind": "total"}


class Target(Calculator):
    implemented_properties = ("energy", "forces")

    def calculate(self, atoms=None, properties=(), system_changes=all_changes):
        super().calculate(atoms, properties, system_changes)
        bare = Atoms(atoms.numbers, atoms.positions, calculator=TBLite(verbosity=0, accuracy=0.01))
        vectors = atoms.positions[:, None] - atoms.positions
        distances = np.linalg.norm(vectors, axis=2) + np.eye(len(atoms))
        pairs = 0.4 * np.sqrt(np.outer(atoms.numbers, atoms.numbers)) * np.exp(-distances) * (1 - np.eye(len(atoms)))
        self.low = bare.get_potential_energy(), bare.get_forces()
        self.results = {
            "energy": self.low[0] + pairs.sum() / 2 - 8.7 * atoms.numbers @ atoms.numbers**1.1,
            "forces": self.low[1] + np.sum((pairs / distances)[..., None] * vectors, axis=1),
        }


def frames(name, seeds):
    found = []
    for seed in seeds:
        atoms = g2_atoms(name)
        atoms.rattle(0.07, seed=seed)
        target = Target()
        target.calculate(atoms)
        atoms.info = {"id": f"{name}-{seed}", "low": target.low[0]}
        atoms.arrays["forces_low"] = target.low[1]
        atoms.calc = SinglePointCalculator(atoms, **target.results)
        found.append(atoms)
    return found


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("surface")
    io.write(folder / "train.xyz", frames("NH3", range(24)))
    io.write(folder / "test.xyz", frames("NH3", range(100, 120)))
    study = {
        "name": "trial",
        "molecules": {"path": "train.xyz"},
        "unit": "eV",
        "levels": {"gfn2": {"compute": "gfn2"}, "high": HIGH},
        "targets": ["high"],
        "baselines": ["gfn2"],
        "sizes": [24],
        "validation": {"test": "test.xyz"},
        "cache": str(folder / "cache"),
    }
    (folder / "study.yaml").write_text(yaml.safe_dump(study))
    deltaml_here(f"train {folder}/study.yaml -o {folder}/model.h5")
    return folder


@pytest.fixture
def study(made, tmp_path, monkeypatch):
    for path in made.glob("*.*"):
        (tmp_path / path.name).write_bytes(path.read_bytes())
    monkeypatch.chdir(tmp_path)
    return tmp_path / "study.yaml"


@pytest.fixture
def ammonia(made):
    atoms = io.read(made / "test.xyz", 0)
    atoms.calc = DeltaCalculator(made / "model.h5")
    return atoms


def edit_frames(change, path="train.xyz"):
    read = io.read(path, ":")
    for place, atoms in enumerate(read):
        change(place, atoms)
    io.write(path, read)


def force_errors(path):
    return tables_of(path)["learning_curves"]["force_mae"].to_numpy()


@pytest.mark.stress
def test_a_run_reports_the_errors_that_predict_makes_on_the_test_file(study):
    command(study.parent, "run", "study.yaml")
    uncorrected, learned = published(study.parent, "learning_curves").itertuples()
    test = io.read("test.xyz", ":")
    wanted = np.array([atoms.get_forces() for atoms in test])
    assert uncorrected.force_mae == pytest.approx(np.abs(wanted - [a.arrays["forces_low"] for a in test]).mean(), 1e-3)
    assert learned.force_mae < uncorrected.force_mae / 100
    assert published(study.parent, "splits").query("role == 'test'")["id"].tolist() == [a.info["id"] for a in test]
    assert 'id="forces"' in Path("results/trial/report.html").read_text()

    deltaml_here("predict model.h5 test.xyz -o out.xyz")
    predicted = io.read("out.xyz", ":")
    errors = np.array([atoms.get_forces() for atoms in predicted]) - wanted
    assert [np.abs(errors).mean(), errors.std()] == pytest.approx([learned.force_mae, learned.force_rmse], rel=0.01)
    energies = [[atoms.get_potential_energy() for atoms in some] for some in (predicted, test)]
    assert np.abs(np.subtract(*energies)).mean() == pytest.approx(learned.mae, rel=0.01)
    assert deltaml_here("predict model.h5 test.xyz -o out.csv")["predicted"].tolist() == pytest.approx(energies[0])


def test_test_labels_and_structures_do_not_reach_the_fit(study):
    before = tables_of(study)["predictions"]["predicted"]
    edit_frames(lambda _, atoms: atoms.calc.results.update(forces=1.1 * atoms.get_forces(), energy=-1530.0), "test.xyz")
    io.write("test.xyz", frames("NH3", [7777]), append=True)
    after = tables_of(study)["predictions"].query("id != 'NH3-7777'")["predicted"]
    assert after.tolist() == pytest.approx(before.tolist(), abs=1e-7)


def test_train_keeps_out_the_frames_of_the_test_file(study):
    io.write("test.xyz", io.read("train.xyz", ":6"))
    deltaml_here("train study.yaml -o other.h5")
    assert {molecule.id for molecule in file.load(Path("other.h5")).molecules} == {f"NH3-{i}" for i in range(6, 24)}


def test_one_energy_among_the_forces_sets_the_zero(study):
    edit_frames(lambda place, atoms: place and atoms.calc.results.pop("energy"))
    deltaml_here("train study.yaml -o other.h5")
    table = deltaml_here("predict other.h5 test.xyz -o out.csv")
    assert table["predicted"].tolist() == pytest.approx(
        [a.get_potential_energy() for a in io.read("test.xyz", ":")], abs=2e-3
    )
    assert table["lower"].isna().all()


def test_a_stored_value_marks_the_test_set_and_its_duplicates_are_not_trained_on(study):
    read = frames("NH3", [0, 1, 2, 3, 4, 5, 0])
    for place, atoms in enumerate(read):
        atoms.info |= {"id": f"m{place}", "split": "Test" if place > 4 else "train"}
    io.write("train.xyz", read)
    edit_study(study, validation={"test": "split"}, sizes=[4], models=["paper"])
    roles = tables_of(study)["splits"].groupby("role")["id"].agg(set)
    assert roles.to_dict() == {"test": {"m5", "m6"}, "train": {"m1", "m2", "m3", "m4"}}


def test_forces_alone_give_forces_and_no_zero(study):
    edit_study(study, levels={"gfn2": {"compute": "gfn2"}, "high": {"forces": "forces", "unit": "eV"}})
    uncorrected, learned = force_errors(study)
    assert learned < uncorrected / 100
    deltaml_here("train study.yaml -o forces.h5")
    with pytest.raises(SystemExit):
        deltaml_here("predict forces.h5 test.xyz -o out.csv")
    test = io.read("test.xyz", ":")
    calculator = DeltaCalculator("forces.h5", stop_outside=False)
    errors = [calculator.get_potential_energy(atoms) - atoms.get_potential_energy() for atoms in test]
    assert np.std(errors) < 1e-3

    edit_study(study, levels={"low": LOW, "high": {"forces": "forces", "unit": "eV"}}, baselines=["low"])
    deltaml_here("train study.yaml -o forces.h5")
    deltaml_here("predict forces.h5 test.xyz -o out.xyz")
    assert io.read("out.xyz", 0).get_forces() == pytest.approx(test[0].get_forces(), abs=0.02)


def test_energies_alone_give_forces_too(study):
    edit_study(study, levels={"gfn2": {"compute": "gfn2"}, "high": HIGH | {"forces": None}}, models=["surface"])
    deltaml_here("train study.yaml -o energies.h5")
    atoms = io.read("test.xyz", 0)
    error = DeltaCalculator("energies.h5").get_forces(atoms) - atoms.get_forces()
    assert np.abs(error).mean() < np.abs(atoms.arrays["forces_low"] - atoms.get_forces()).mean() / 10


def test_baselines_come_from_files_and_each_has_a_coefficient(study):
    edit_study(study, levels={"pm7": {"compute": "pm7"}, "low": LOW, "high": HIGH}, baselines=[["pm7", "low"]])
    deltaml_here("train study.yaml -o both.h5")
    assert file.load(Path("both.h5")).surface.coefficients[-2:] == pytest.approx([-1, 1], abs=0.02)
    deltaml_here("predict both.h5 test.xyz -o out.xyz")
    assert io.read("out.xyz", 0).get_forces() == pytest.approx(io.read("test.xyz", 0).get_forces(), abs=0.02)
    with pytest.raises(Refusal, match="came from files"):
        DeltaCalculator("both.h5")


@pytest.mark.parametrize(
    ("factor", "cause", "cure"),
    [
        (-1, "point against", {"negate": True}),
        (units.Bohr, "another unit", {"unit": "eV/bohr"}),
        (units.Bohr / units.Hartree, "another unit", {"unit": "Hartree/Bohr"}),
    ],
)
def test_a_wrong_sign_or_unit_is_refused_and_can_be_declared(study, factor, cause, cure):
    edit_study(study, levels={"low": LOW, "high": HIGH}, baselines=["low"], validation={}, sizes=[])
    wanted = as_read(study).gradients("high")
    edit_frames(lambda _, atoms: atoms.calc.results.update(forces=factor * atoms.get_forces()))
    with pytest.raises(Refusal, match=cause):
        as_read(study).check_usable()
    edit_study(study, levels={"low": LOW, "high": HIGH | {"forces": {"array": "forces"} | cure}})
    assert as_read(study).gradients("high") == pytest.approx(wanted, abs=1e-3)


def test_one_frame_with_turned_or_negated_forces_costs_its_row(study):
    changes = {3: lambda forces: Rotation.from_rotvec([0.5, 1, 0]).apply(forces), 5: np.negative}
    edit_frames(lambda place, atoms: atoms.calc.results.update(forces=changes.get(place, np.copy)(atoms.get_forces())))
    edit_study(study, levels={"low": LOW, "high": HIGH}, baselines=["low"])
    drops = as_read(study).drops
    assert list(drops) == [3, 5]
    assert "net force or torque" in drops[3].cause


def test_the_matrix_free_solver_agrees_with_the_exact_one(study):
    pipeline, recipe, rows = last_task(study)
    task = pipeline.as_observed(recipe, rows.take(slice(24)))
    test = pipeline.as_observed(recipe, rows.take(slice(24, None))).training
    exact = pipeline.fitter(recipe).fit(task).posterior
    _, weights = matrix_free.solve(exact.prior, exact.blocks, exact.training, 60)
    differences = replace(exact, weights=weights).mean(test) - exact.mean(test)
    assert np.abs(differences).mean() < 0.3 * np.abs(exact.mean(test) - test.values).mean()

    edit_study(study, memory="300 kB")
    deltaml_here("train study.yaml -o large.h5")
    assert file.load(Path("large.h5")).notes["validated"]["forces"]["count"] == 4 * 12
    atoms = io.read("test.xyz", 0)
    assert DeltaCalculator("large.h5").get_forces(atoms) == pytest.approx(atoms.get_forces(), abs=0.02)


def test_forces_are_the_gradient_inside_at_the_edge_and_beyond(ammonia):
    ammonia.calc.stop_outside = False
    direction = np.random.default_rng(0).normal(size=(4, 3))
    shares = []
    for distance in np.arange(1.0, 3.0, 0.05):
        ammonia.set_distance(0, 1, distance, fix=0)
        slope = -np.sum(ammonia.get_forces() * direction)
        bare = TBLite(verbosity=0, accuracy=0.01).get_forces(ammonia)
        shares.append((ammonia.calc.results["in_domain"], np.abs(ammonia.get_forces() - bare).max() < 1e-3))
        moved = [Atoms(ammonia.numbers, ammonia.positions + step * direction) for step in (1e-4, -1e-4)]
        ahead, behind = map(ammonia.calc.get_potential_energy, moved)
        assert (ahead - behind) / 2e-4 == pytest.approx(slope, abs=1e-3)
    assert list(dict.fromkeys(shares)) == [(True, False), (False, False), (False, True)]


def test_forces_turn_and_are_renumbered_with_the_atoms(ammonia):
    energy, forces, errors = (
        ammonia.calc.get_property(name, ammonia) for name in ("energy", "forces", "force_uncertainty")
    )
    order, rotation = [2, 0, 3, 1], Rotation.from_rotvec([1, 2, 3])
    other = Atoms(ammonia.numbers[order], rotation.apply(ammonia.positions[order]) + 5, calculator=ammonia.calc)
    assert other.get_potential_energy() == pytest.approx(energy, abs=1e-6)
    assert other.get_forces() == pytest.approx(rotation.apply(forces[order]), abs=1e-4)
    assert other.calc.results["force_uncertainty"] == pytest.approx(errors[order], rel=1e-2)


def test_the_calculator_stops_at_a_broken_bond_and_refuses_what_it_has_not_seen(ammonia):
    assert 0 < ammonia.calc.get_property("uncertainty", ammonia) < 0.01
    broken = ammonia.copy()
    broken.set_distance(0, 1, 2.2, fix=0)
    for _ in range(2):
        with pytest.raises(OutsideDomain, match="stop_outside=False"):
            ammonia.calc.get_forces(broken)
    assert deepcopy(ammonia).get_forces() == pytest.approx(ammonia.get_forces(), abs=1e-4)
    with pytest.raises(Refusal, match="takes no `charge`"):
        ammonia.calc.set(charge=1)
    ammonia.info["charge"] = 1
    with pytest.raises(Refusal, match="charge 1"):
        ammonia.get_forces()
    with pytest.raises(Refusal, match="no training molecule has O"):
        ammonia.calc.get_forces(g2_atoms("H2O"))


def test_minimum_and_frequencies_are_the_targets(ammonia, tmp_path):
    found = []
    for name, calculator in (("ours", ammonia.calc), ("target", Target())):
        ammonia.calc = calculator
        BFGS(ammonia, logfile=None).run(fmax=1e-3)
        vibrations = Vibrations(ammonia, name=str(tmp_path / name))
        vibrations.run()
        found.append((ammonia.get_all_distances(), vibrations.get_frequencies().real[6:]))
    assert found[0][0] == pytest.approx(found[1][0], abs=1e-3)
    assert found[0][1] == pytest.approx(found[1][1], abs=3)


def test_dynamics_keep_their_energy_and_a_band_finds_the_inversion(ammonia, made):
    BFGS(ammonia, logfile=None).run(fmax=1e-3)
    images = [ammonia.copy() for _ in range(3)]
    normal = np.cross(*(ammonia.positions[2:] - ammonia.positions[1]))
    images[2].positions[0] -= 2 * normal * (normal @ (ammonia.positions[0] - ammonia.positions[1])) / (normal @ normal)
    for image in images:
        image.calc = DeltaCalculator(made / "model.h5", stop_outside=False)
    band = NEB(images, climb=True, method="improvedtangent")
    band.interpolate()
    BFGS(band, logfile=None).run(fmax=0.01, steps=50)
    assert images[1].get_potential_energy() == pytest.approx(Target().get_potential_energy(images[1]), abs=0.01)

    thermalize_momenta(ammonia, 300, rng=np.random.default_rng(0))
    energies = [ammonia.get_total_energy() for _ in VelocityVerlet(ammonia, 0.2 * units.fs).irun(200)]
    assert np.ptp(energies) < 1e-3


def test_the_estimator_learns_several_molecules_from_atoms():
    known = [atoms for name in ("H2O", "NH3", "H2") for atoms in frames(name, range(8))]
    energies = [atoms.get_potential_energy() for atoms in known]
    estimator = DeltaRegressor("gfn2", model="surface", kind="total", unit="eV").fit(known, energies)
    new = frames("H2O", [50]) + frames("NH3", [51])
    assert estimator.predict(new) == pytest.approx([atoms.get_potential_energy() for atoms in new], abs=5e-3)
    for forces, atoms in zip(estimator.predict_forces(new), new, strict=True):
        assert forces == pytest.approx(atoms.get_forces(), abs=0.03)


def test_init_finds_the_forces_and_select_starts_from_no_label(study):
    deltaml_here("init train.xyz -o first.yaml --column energy")
    Path("first.yaml").write_text(
        Path("first.yaml").read_text().replace("FILL_IN", "eV", 1).replace("FILL_IN", "total")
    )
    first = load_study(Path("first.yaml"))
    assert (first.models, first.levels["target"].forces.array) == (("surface",), "forces")
    bare = [Atoms(atoms.numbers, atoms.positions, info={"id": atoms.info["id"]}) for atoms in io.read("train.xyz", ":")]
    io.write("train.xyz", bare)
    picks = deltaml_here("select study.yaml -n 4 -o picks.csv")["id"].tolist()
    labelled = {atoms.info["id"]: atoms for atoms in frames("NH3", [int(name[4:]) for name in picks])}
    io.write("train.xyz", [labelled.get(atoms.info["id"], atoms) for atoms in bare])
    assert set(deltaml_here("select study.yaml -n 20 -o picks.csv")["id"]).isdisjoint(picks)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"levels": {"gfn2": {"compute": "gfn2"}, "high": {"forces": "forces"}}, "explore": {}}, "work on energies"),
        ({"geometry": "gfn2"}, "write as_given"),
        ({"levels": {"low": LOW | {"forces": None}, "high": HIGH}, "baselines": ["low"]}, "both `column` and `forces`"),
        ({"validation": {"test": "absent.xyz"}}, "validation.test: .*does not exist"),
        ({"levels": {"gfn2": {"compute": "gfn2"}, "high": HIGH | {"forces": "force"}}}, "Did you mean `forces`"),
    ],
)
def test_a_study_that_cannot_work_is_refused(study, keys, cause):
    edit_study(study, **keys)
    with pytest.raises(Refusal, match=cause):
        as_read(study)


def test_the_layout_of_a_surface(made):
    """If this fails, see tests/prediction/test_file.py."""
    wanted = """task.components basis.elements basis.centres basis.axes basis.spectrum descriptors.offsets
    descriptors.numbers descriptors.indices descriptors.positions descriptors.vectors surface.offsets
    surface.coefficients surface.novelty_limit surface.force_variance_factor frames.places frames.baselines
    frames.counts frames.states frames.exactly_zero expansion.numbers expansion.weights expansion.points
    surface.fewest_bonds novelty.numbers novelty.vectors novelty.roots"""
    groups = ("task.components", "basis", "descriptors", "surface", "frames", "expansion", "novelty", "root")
    assert {key for key in hdf.read(made / "model.h5") if key.startswith(groups)} == set(wanted.split())


def test_folds_keep_neighbouring_frames_apart_only_in_a_trajectory():
    random = np.random.default_rng(0)
    start = g2_atoms("CH3OH")
    phases = np.arange(300)[:, None, None] * random.uniform(0.02, 0.2, size=(6, 3)) + random.uniform(0, 6, size=(6, 3))
    path = [Molecule(f"f{i}", start.numbers, start.positions + 0.06 * np.sin(each)) for i, each in enumerate(phases)]
    splits = split(path, Splitting())
    assert splits.grouping == "trajectory"
    for fold in range(5):
        training, test = splits.members(fold)
        assert np.abs(training[:, None] - test).min() > 4
    assert splits.largest_size > 180
    assert split([path[place] for place in random.permutation(300)], Splitting()).grouping == "geometry"


def test_real_frames_from_mp2_to_coupled_cluster(shared, study):
    path = shared / "data/h2co-3-levels/frames.xyz.xz"
    low = {"column": "energy_mp2", "forces": "forces_mp2", "unit": "eV"}
    keys = {"molecules": {"path": str(path), "first": 80}, "validation": {"holdout": 40}, "sizes": [30]}
    edit_study(study, levels={"mp2": low, "high": HIGH | {"kind": "atomization"}}, baselines=["mp2"], **keys)
    curves = tables_of(study)["learning_curves"]
    assert curves["force_mae"].iloc[1] < curves["force_mae"].iloc[0] / 30
