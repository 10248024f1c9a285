"""Forces against central differences of the energy."""

import numpy as np
import pytest
from ase.build import molecule
from ase.units import Bohr

pytest.importorskip("pyscf")

from deltaml.realspace import RealSpace
from deltaml.realspace.forces import energy_gradient
from deltaml.realspace.hamiltonian import Hamiltonian
from deltaml.realspace.scf import Ground


def central_difference(energy, atoms, direction, step):
    ahead, behind = atoms.copy(), atoms.copy()
    ahead.positions += step * direction
    behind.positions -= step * direction
    return (energy(ahead) - energy(behind)) / (2 * step)


def shaken(name):
    """The molecule, and a direction of unit length."""
    atoms = molecule(name)
    atoms.rattle(0.05, seed=0)
    direction = np.random.default_rng(0).normal(size=(len(atoms), 3))
    return atoms, direction / np.linalg.norm(direction)


def test_each_term_is_differentiated_with_the_orbitals_held():
    """Germanium has several projectors in a channel, and one for d."""
    atoms, direction = shaken("CO")
    atoms.symbols = "GeO"
    calculator = RealSpace(spacing=0.25, margin=3)
    system = calculator.system(atoms)
    orbitals = system.first_vectors(0).astype(float).sum(axis=0, keepdims=True)
    orbitals /= np.linalg.norm(orbitals)
    densities = system.occupation * orbitals**2 / system.grid.volume

    def energy(moved):
        other = calculator.system(moved)
        hamiltonian = Hamiltonian(other.grid, other.projectors, np.float64)
        hamiltonian.set_potential(other.external)
        return system.occupation * np.vdot(orbitals, hamiltonian.apply(orbitals)) + other.repulsion

    gradient = energy_gradient(system, Ground(0, [], [orbitals], densities, densities, 0)) / Bohr
    assert np.vdot(gradient, direction) == pytest.approx(central_difference(energy, atoms, direction, 1e-6), rel=1e-4)


@pytest.mark.parametrize(("name", "xc"), [("H2", "pbe"), ("PH2", "lda")])
def test_forces_are_slopes_of_the_converged_energy(name, xc):
    atoms, direction = shaken(name)
    calculator = RealSpace(xc=xc, spacing=0.3, margin=3.5, tolerance=2e-5)
    slope = central_difference(calculator.get_potential_energy, atoms, direction, 0.01)
    assert -np.vdot(calculator.get_forces(atoms), direction) == pytest.approx(slope, abs=0.01)


def test_a_partly_filled_shell_has_forces():
    atoms, _ = shaken("OH")
    assert np.isfinite(RealSpace(spacing=0.2, margin=2.5).get_forces(atoms)).all()
