import numpy as np
import pytest
from ase.build import molecule as g2_atoms
from pyscf import cc, dft, gto, scf
from support import g2, tables_of, write_study, write_xyz
from tblite.ase import TBLite

from deltaml.cache import Cache
from deltaml.errors import Refusal
from deltaml.levels.calculators import Calculation
from deltaml.levels.store import calculate
from deltaml.molecules.molecule import Molecule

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
    runs = [Calculation("hf", options=options | {"density_fit": fitted}) for fitted in (False, True)]
    exact, fitted = (calculate(Cache(tmp_path), run, [g2("H2O")])[0].arrays["value"] for run in runs)
    assert 0 < abs(exact - fitted) < 0.05
