"""Whole calculations on coarse grids."""

import tracemalloc

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from ase.calculators.calculator import CalculatorSetupError, SCFError
from ase.units import Hartree, kcal, mol
from scipy.sparse.linalg import LinearOperator, eigsh
from support import g2, tables_of, write_xyz

pytest.importorskip("pyscf")

from pyscf import dft, gto

from deltaml.errors import Refusal
from deltaml.realspace import RealSpace
from deltaml.realspace.hamiltonian import Hamiltonian
from deltaml.realspace.xc import FUNCTIONALS


def in_gaussians(atoms, xc):
    basis = gto.etbs([(0, 9, 0.04, 2.3), (1, 4, 0.1, 3.0), (2, 1, 0.8, 2.0)])
    large = gto.etbs([(0, 8, 0.04, 2.0), (1, 8, 0.03, 2.0), (2, 3, 0.15, 2.6), (3, 1, 0.5, 2.0)])
    system = gto.M(
        atom=[(atom.symbol, atom.position) for atom in atoms],
        basis={"H": basis, "default": large},
        pseudo=FUNCTIONALS[xc].table,
        spin=round(atoms.get_initial_magnetic_moments().sum()),
        verbose=0,
    )
    field = dft.KS(system, xc=FUNCTIONALS[xc].code).run(conv_tol=1e-7)
    return field.e_tot * Hartree, np.array(field.mo_energy)[field.mo_occ > 0] * Hartree


@pytest.mark.parametrize(("name", "xc"), [("SH2", "lda"), ("H", "lda"), ("H2", "pbe"), ("P", "pbe")])
def test_energies_and_levels_match_pyscf(name, xc):
    atoms, calculator = molecule(name), RealSpace(xc=xc, spacing=0.15)
    energy, levels = in_gaussians(atoms, xc)
    assert calculator.get_potential_energy(atoms) == pytest.approx(energy, abs=0.5 * kcal / mol * len(atoms))
    found = [calculator.get_eigenvalues(spin=spin) for spin in range(calculator.get_number_of_spins())]
    np.testing.assert_allclose(np.concatenate(found), levels, atol=0.05)


def test_the_place_in_a_cell_hardly_matters():
    atoms = molecule("SH2", calculator=RealSpace(spacing=0.14))
    before = atoms.get_potential_energy()
    atoms.translate([100.07, 0.07, -0.07])
    assert 0 < abs(atoms.get_potential_energy() - before) < 0.1 * kcal / mol * len(atoms)


def test_a_partly_filled_shell_converges_to_whole_occupations():
    calculator = RealSpace(spacing=0.2)
    calculator.get_potential_energy(Atoms("C"))
    up = calculator.get_eigenvalues()
    assert [calculator.get_occupation_numbers(spin=spin).tolist() for spin in (0, 1)] == [[1, 1, 1], [1]]
    assert up[1] == pytest.approx(up[2], abs=0.01)


def test_slicing_finds_the_levels_of_the_loop():
    calculator = RealSpace(spacing=0.3, margin=3, empty=1, tolerance=1e-5)
    calculator.get_potential_energy(molecule("SH2"))
    levels = calculator.get_eigenvalues()
    np.testing.assert_allclose(calculator.eigenvalues_between(levels[0] + 1, levels[4] + 0.005), levels[1:], atol=2e-3)


def test_slicing_minds_the_memory_and_its_arguments():
    calculator = RealSpace(spacing=0.3, margin=3, memory=5e7)
    calculator.get_potential_energy(molecule("H2"))
    with pytest.raises(MemoryError, match="Narrow"):
        calculator.eigenvalues_between(-20, 90)
    with pytest.raises(ValueError, match="not a number"):
        calculator.eigenvalues_between(np.nan, 0)
    with pytest.raises(CalculatorSetupError, match="open shell"):
        calculator.eigenvalues_between(-20, 0, spin=1)


@pytest.mark.parametrize("name", ["SiH4", "C3H6_D3h"])
def test_a_diffuse_empty_level_is_the_lowest_and_has_converged(name):
    calculator = RealSpace(spacing=0.25, empty=1)
    calculator.get_potential_energy(molecule(name))
    system, ground = calculator._solved
    hamiltonian = Hamiltonian(system.grid, system.projectors)
    hamiltonian.set_potential(ground.potentials[0])
    matrix = LinearOperator((system.grid.size,) * 2, lambda vector: hamiltonian.apply(vector[None])[0], dtype="f")
    start = np.random.default_rng(0).standard_normal(system.grid.size, "f")
    highest = eigsh(matrix, system.filled[0] + 1, which="SA", v0=start, ncv=40, tol=1e-3)[0].max()
    assert calculator.get_eigenvalues()[-1] == pytest.approx(highest * Hartree, abs=0.01)


def test_there_may_be_many_empty_levels():
    calculator = RealSpace(spacing=0.3, margin=3, empty=80)
    calculator.get_potential_energy(molecule("H2"))
    assert len(calculator.get_eigenvalues()) == 81


@pytest.mark.parametrize(("symbol", "charge", "filled"), [("N", 1, (3, 1)), ("O", 1, (4, 1)), ("F", -1, (4,))])
def test_a_free_ion_has_the_spin_of_its_ground_state(symbol, charge, filled):
    assert RealSpace(spacing=0.4, charge=charge).system(Atoms(symbol)).filled == filled


@pytest.mark.parametrize("length", [0.74, 15])
def test_less_memory_than_the_peak_is_refused(length):
    atoms, calculator = Atoms("H2", [[0, 0, 0], [0, 0, length]]), RealSpace(spacing=0.25, margin=2.5, steps=1)
    for traced in (False, True):  # the first run may compile
        tracemalloc.start() if traced else None
        with pytest.raises(SCFError):
            calculator.get_potential_energy(atoms)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    calculator.set(memory=peak)
    with pytest.raises(MemoryError):
        calculator.get_potential_energy(atoms)


def test_a_change_of_charge_or_spin_is_noticed():
    atoms = molecule("H2", calculator=RealSpace(spacing=0.2, margin=3))
    neutral = atoms.get_potential_energy()
    atoms.info["charge"] = 1
    assert atoms.get_potential_energy() - neutral == pytest.approx(16.1, abs=0.3)  # the vertical ionisation energy
    atoms.calc.set(charge=0, multiplicity=3)
    assert atoms.get_magnetic_moment() == 2


@pytest.mark.parametrize(
    ("atoms", "options", "error", "words"),
    [
        (molecule("H2"), {"steps": 2}, SCFError, "did not converge"),
        (molecule("H2"), {"charge": -2}, SCFError, "not bound|did not converge"),
        (molecule("H2"), {"memory": 1e6}, MemoryError, "Raise `spacing`"),
        (Atoms("H2", [[0, 0, 0], [1e4, 1e4, 1e4]]), {}, MemoryError, "the grid needs"),
        (molecule("H2"), {"multiplicity": 2}, CalculatorSetupError, "multiplicity"),
        (molecule("H2"), {"xc": "b3lyp"}, CalculatorSetupError, "lda or pbe"),
        (molecule("H2"), {"h": 0.2}, CalculatorSetupError, "spacing"),
        (molecule("H2", pbc=True), {}, CalculatorSetupError, "isolated"),
        (Atoms("Si2", [[0, 0, 0], [0, 0, 2.25]]), {}, SCFError, "below a filled one"),
        (molecule("H2"), {"steps": 2.5}, CalculatorSetupError, "whole number"),
        (molecule("H2"), {"tolerance": None}, CalculatorSetupError, "a number"),
        (molecule("H2"), {"memory": "4 GB"}, CalculatorSetupError, "a number"),
        (molecule("H2", info={"charge": "+1"}), {}, CalculatorSetupError, "a number"),
        (molecule("H2", magmoms=[np.nan, 0]), {}, CalculatorSetupError, "not a number"),
        (None, {}, CalculatorSetupError, "at least one atom"),
        (Atoms("H2"), {}, CalculatorSetupError, "overlap"),
        (Atoms("Lr"), {}, CalculatorSetupError, "Lr"),
    ],
)
def test_a_failure_is_never_a_number(atoms, options, error, words):
    with pytest.raises(error, match=words):
        RealSpace(spacing=0.3, margin=3, **options).get_potential_energy(atoms)


def test_as_a_level_it_gives_atomization_energies_and_gaps(tmp_path):
    write_xyz(tmp_path / "few.xyz", [g2("CS"), g2("SH2")])
    grid = "compute: realspace, spacing: 0.2, margin: 3"
    text = "molecules: {path: few.xyz}\ncache: cache\ntargets: [lda, gap]\n"
    (tmp_path / "study.yaml").write_text(
        f"{text}levels: {{lda: {{{grid}, atomize: true}}, gap: {{{grid}, property: gap}}}}"
    )
    table = tables_of(tmp_path / "study.yaml")["molecules"].set_index("id")
    assert float(table.loc["SH2", "lda"]) == pytest.approx(-206, abs=4)
    assert float(table.loc["CS", "gap"]) * kcal / mol == pytest.approx(4.0, abs=0.5)
    assert "not bound" in table.loc["SH2", "status"]
    (tmp_path / "study.yaml").write_text(f"{text}levels: {{lda: {{compute: realspace, spacing: 0}}}}")
    with pytest.raises(Refusal, match="`spacing` is between"):
        tables_of(tmp_path / "study.yaml")
