import ctypes
import tempfile

import numpy as np
import pytest
from ase.build import molecule as g2_atoms
from faults import FAULTY_CALCULATOR, at_every_start
from mopactools import binding
from pyscf import cc, dft, gto, scf
from support import calculated, g2, tables_of, write_study, write_xyz
from tblite.ase import TBLite

from deltaml.errors import Refusal
from deltaml.levels.calculation import Calculation
from deltaml.levels.calculators import Failure, mopac
from deltaml.levels.kinds import ATOM_HEATS
from deltaml.levels.store import calculate
from deltaml.molecules.molecule import Molecule
from deltaml.storage.cache import Cache

HARTREE, EV = 627.509474, 23.060548


def levels_of(folder, molecules, levels, **keys):
    study = write_study(folder, levels=levels, targets=list(levels)[:1], baselines=["none"], sizes=[], **keys)
    write_xyz(folder / "molecules.xyz", molecules, lambda m: f"id={m.id} charge={m.charge} mult={m.multiplicity}")
    return tables_of(study)["molecules"].set_index("id")


def test_pyscf_levels_match_pyscf_with_atoms_in_their_ground_states(tmp_path):
    def mean_field(atoms, spin):
        return scf.HF(gto.M(atom=atoms, basis="6-31g(d)", cart=True, spin=spin, verbose=0)).run()

    def coupled(field):
        cluster = cc.CCSD(field, frozen=1).run()
        return cluster.e_tot + cluster.ccsd_t()

    shared = {"basis": "6-31G(d)", "cartesian": True}
    levels = {
        "hf": {"compute": "HF", **shared},
        "gap": {"compute": "hf", "property": "gap", **shared},
        "cc": {"compute": "CCSD(T)", "frozen_core": True, "atomize": True, **shared},
    }
    water = levels_of(tmp_path, [g2("H2O")], levels, unit="hartree").loc["H2O"]
    field = mean_field(list(zip("OHH", g2("H2O").positions, strict=True)), 0)
    assert water["hf"] == pytest.approx(field.e_tot, abs=1e-7)
    assert water["gap"] == pytest.approx(field.mo_energy[5] - field.mo_energy[4], abs=1e-5)
    bound = coupled(field) - coupled(mean_field("O", 2)) - 2 * mean_field("H", 1).e_tot
    assert water["cc"] == pytest.approx(bound, abs=1e-6)


def test_a_functional_with_dispersion_and_a_cation(tmp_path):
    levels = {
        "plain": {"compute": "pbe", "basis": "sto-3g"},
        "d3": {"compute": "pbe", "basis": "sto-3g", "dispersion": "d3bj"},
    }
    found = levels_of(tmp_path, [g2("H2O", charge=1, multiplicity=2)], levels, unit="hartree").iloc[0]
    system = gto.M(atom=list(zip("OHH", g2("H2O").positions, strict=True)), charge=1, spin=1, verbose=0)
    assert found["plain"] == pytest.approx(dft.UKS(system, xc="pbe").kernel(), abs=1e-6)
    assert -1e-3 < found["d3"] - found["plain"] < -1e-4


def test_a_basis_brings_its_core_potential_and_a_missing_basis_drops_the_molecule(tmp_path):
    iodide = Molecule("HI", np.array([53, 1]), np.array([[0, 0, 0], [0, 0, 1.61]]))
    found = levels_of(tmp_path, [iodide], {"hf": {"compute": "hf", "basis": "def2-svp"}}, unit="hartree")
    assert found.loc["HI", "hf"] == pytest.approx(-297.23, abs=0.02)
    found = levels_of(tmp_path, [iodide, g2("H2")], {"hf": {"compute": "hf", "basis": "cc-pvdz"}})
    assert [status.split(":")[0] for status in found["status"]] == ["hf failed", "used"]


def test_gfn2_matches_its_ase_calculator_and_a_level_keeps_its_own_geometry(tmp_path):
    levels = {
        "given": {"compute": "gfn2"},
        "relaxed": {"compute": "gfn2", "geometry": "gfn2"},
        "gap": {"compute": "gfn2", "property": "gap"},
        "pm7_gap": {"compute": "pm7", "property": "gap"},
    }
    found = levels_of(tmp_path, [g2("H2O"), g2("CH3", multiplicity=2)], levels)
    for name, multiplicity in (("H2O", 1), ("CH3", 2)):
        atoms = g2_atoms(name)
        atoms.set_initial_magnetic_moments(None)
        atoms.calc = TBLite(method="GFN2-xTB", multiplicity=multiplicity, verbosity=0)
        assert found.loc[name, "given"] == pytest.approx(atoms.get_potential_energy() * EV, abs=0.01)
    assert found.loc["H2O", "relaxed"] / HARTREE == pytest.approx(-5.070544, abs=2e-6)  # xtb's documented minimum
    assert (found.loc["H2O", ["gap", "pm7_gap"]] / EV).tolist() == pytest.approx([14.2, 16.0], abs=0.5)


@pytest.mark.parametrize(
    ("level", "cause"),
    [
        ({"compute": "b3lpy", "basis": "sto-3g"}, "functional"),
        ({"compute": "hf", "basis": "sto-33"}, "basis"),
        ({"compute": "hf"}, "basis"),
        ({"compute": "hf", "basis": "a@b@c"}, "basis"),
        ({"compute": "wb97x-2", "basis": "sto-3g"}, "functional"),
        ({"compute": "*", "basis": "sto-3g"}, "functional"),
        ({"compute": "lda", "basis": "sto-3g"}, "svwn"),
        ({"compute": "pbe", "basis": "sto-3g", "dispersion": "d9"}, "dispersion"),
        ({"compute": "pm7", "basis": "sto-3g"}, "does not take"),
        ({"compute": "pm7", "kind": "total"}, "cannot become"),
    ],
)
def test_bad_settings_are_refused_before_any_calculation(tmp_path, level, cause):
    with pytest.raises(Refusal, match=cause):
        levels_of(tmp_path, [g2("H2")], {"level": level})


def test_density_fitting_moves_an_energy_only_slightly(tmp_path):
    options = {"basis": "6-31g", "frozen_core": False, "cartesian": False, "dispersion": None}
    runs = [Calculation.of("hf", options=options | {"density_fit": fitted}) for fitted in (False, True)]
    exact, fitted = (calculate(Cache(tmp_path), run, [g2("H2O")])[0].arrays["value"] for run in runs)
    assert 0 < abs(exact - fitted) < 0.05


def diethyl_sulfate():
    """With a twofold axis, which holds MOPAC's first guess in an excited state."""
    half = np.array(
        [
            [0.0, 3.591, -1.549],
            [0.0, 2.563, -0.435],
            [-0.0, 1.27, -1.015],
            [1.26, 0.0, 0.714],
            [0.88, 3.466, -2.189],
            [0.0, 4.606, -1.142],
            [-0.88, 3.466, -2.189],
            [0.891, 2.69, 0.188],
            [-0.891, 2.69, 0.188],
        ]
    )
    numbers = np.array([16, *[6, 6, 8, 8, 1, 1, 1, 1, 1] * 2])
    return Molecule("sulfate", numbers, np.vstack([[0, 0, 0], half, half * [-1, -1, 1]]))


def test_pm7_leaves_an_excited_state_that_symmetry_holds():
    """MOPAC's own program gives this value with each of the keywords CAMP, SHIFT=20 and UHF."""
    assert mopac.run(diethyl_sulfate(), "pm7")["value"] == pytest.approx(-173.29, abs=0.05)


def test_pm7_relaxes_on_the_ground_state():
    """From MOPAC's first guess, divinyl sulfate ends at +12 kcal/mol with other bonds."""
    chain = [[1.281, -1.021], [2.568, -0.542], [3.627, -1.354], [2.646, 0.538], [3.509, -2.432], [4.635, -0.952]]
    half = np.array([[1.258, 0, 0.724], *([0, y, z] for y, z in chain)])
    numbers = np.array([16, *[8, 8, 6, 6, 1, 1, 1] * 2])
    sulfate = Molecule("sulfate", numbers, np.vstack([[0, 0, 0], half, half * [-1, -1, 1]]))
    start = mopac.run(sulfate, "pm7")["value"]
    sulfate.positions = mopac.run(sulfate, "pm7", "relax")["positions"]
    assert start - 15 < mopac.run(sulfate, "pm7")["value"] < start < -100


def test_atomic_heats_are_mopacs():
    table = (ctypes.c_double * 83).in_dll(binding.libmopac, "parameters_c_mp_eheat_")
    assert ATOM_HEATS[1:84].tolist() == pytest.approx(list(table))


def test_a_mopac_gap_needs_no_plain_scratch_path(tmp_path, monkeypatch):
    (folder := tmp_path / ("a b" * 80)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    assert mopac.run(g2("H2O"), "pm7", "gap")["value"] / EV == pytest.approx(16.0, abs=0.5)


@pytest.mark.parametrize(("method", "lanthanum"), [("pm7", True), ("am1", False), ("gfn2", True)])
def test_what_a_valence_method_cannot_describe_gets_no_number(tmp_path, method, lanthanum):
    corners = 2.1 * np.array([[0, 0, 0], [1, 0, 0], [-0.5, 0.866, 0], [-0.5, -0.866, 0]])
    fluorides = [Molecule("MF3", np.array([z, 9, 9, 9]), corners, 0, spin) for z, spin in ((57, 1), (58, 2), (59, 3))]
    states = [g2("Li", multiplicity=4), g2("H2O", charge=10), g2("H2O", multiplicity=7)]
    outcomes = calculate(Cache(tmp_path), Calculation.of(method), [*fluorides, *states, g2("OH", charge=-1)])
    assert [bool(outcome.arrays) for outcome in outcomes] == [lanthanum, *[False] * 5, True]


@pytest.mark.parametrize(
    ("symbol", "basis", "potential"),
    [("Zn", "aug-cc-pvdz-pp", "cc-pvdz-pp"), ("Ne", "ccecp-cc-pvdz", "ccecp"), ("Ne", "bfd-vdz", "bfd")],
)
def test_a_core_potential_under_another_name(symbol, basis, potential):
    atom = Molecule(symbol, np.array([gto.charge(symbol)]), np.zeros((1, 3)))
    found = calculated("hf", atom, basis=basis)
    expected = scf.HF(gto.M(atom=symbol, basis=basis, ecp=potential, verbose=0)).kernel()
    assert found["value"] / HARTREE == pytest.approx(expected, abs=1e-6)


def test_a_valence_basis_without_its_potential_gives_no_number():
    with pytest.raises(Failure, match="core of O"):
        calculated("hf", g2("H2O"), basis="gth-dzvp")


@pytest.mark.parametrize("name", ["b97-1", "m06-2x", "cam-b3lyp", "wb97x-v", "hcth-93", "svwn", "pbe-d3bj", "hf-d3bj"])
def test_a_functional_may_have_a_hyphen(name):
    assert Calculation.of(name, options={"basis": "sto-3g"}).calculator.check() is None


def test_a_killed_worker_leaves_no_scratch_files(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    faults = {"CH4": "(__import__('tempfile').mkstemp(), os.kill(os.getpid(), 9))"}
    at_every_start(FAULTY_CALCULATOR.format(faults=faults), tmp_path, monkeypatch)
    assert "crashed" in calculate(Cache(tmp_path), Calculation.of("pm7"), [g2("CH4")])[0].failure
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(("number", "covered"), [(57, True), (58, False), (70, False), (86, True), (87, False)])
def test_gfn2_covers_the_elements_up_to_radon_without_an_open_f_shell(tmp_path, number, covered):
    chloride = Molecule("MCl", np.array([number, 17]), np.array([[0, 0, 0], [0, 0, 2.6]]), 0, (number + 1) % 2 + 1)
    assert bool(calculate(Cache(tmp_path), Calculation.of("gfn2"), [chloride])[0].arrays) == covered
