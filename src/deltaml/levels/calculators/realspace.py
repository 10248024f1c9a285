"""Kohn-Sham DFT on a grid, through `deltaml.realspace`."""

from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import CalculatorError

from deltaml.levels.calculators import Failure, Task
from deltaml.molecules.molecule import Molecule
from deltaml.realspace import RealSpace
from deltaml.units import ENERGY

_LEAST_BOUND = -1.5  # eV. Ammonia's level at −0.6 eV moves by 0.24 eV between margins of 4 and 6 Å


def check(options: dict[str, Any]) -> None:
    """Raise ValueError for an unknown functional or a senseless grid."""
    try:
        RealSpace(**options)
    except CalculatorError as error:
        raise ValueError(str(error)) from None


def run(molecule: Molecule, options: dict[str, Any], task: Task = "energy") -> dict[str, np.ndarray]:
    """The valence electrons' total energy, with or without its gradient, or the gap between their levels."""
    gap = task == "gap"
    calculator = RealSpace(**options, charge=molecule.charge, multiplicity=molecule.multiplicity, empty=int(gap))
    centred = molecule.positions - molecule.positions.mean(0)  # so that where a file puts it makes no difference
    atoms, arrays = Atoms(molecule.numbers, centred), {}
    try:
        if task == "gradient":
            forces = calculator.get_forces(atoms) * ENERGY["eV"]
            arrays["gradient"] = forces.mean(0) - forces  # the centring takes the net force away
        value = calculator.get_potential_energy(atoms)
    except CalculatorError as error:
        raise Failure(str(error)) from None
    if gap:
        spins = [calculator.get_eigenvalues(spin=spin) for spin in range(calculator.get_number_of_spins())]
        empty = min(levels[-1] for levels in spins)
        if empty > _LEAST_BOUND:
            raise Failure("the lowest empty level is hardly or not bound, so the gap would depend on the grid's margin")
        value = empty - max(level for levels in spins for level in levels[:-1])
        if value <= 0:
            raise Failure("there is no gap")
    return {"value": np.array(value * ENERGY["eV"]), **arrays}
