"""The steps of a computed level: relax, check that each structure stayed itself, and compute at the result."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from deltaml.levels.calculation import Calculate, Calculation, Outcome
from deltaml.levels.relaxation import Relaxed, audit, refusal
from deltaml.molecules.ground_states import atom_multiplicity
from deltaml.molecules.molecule import Molecule

Structure = Molecule | str
"""A molecule at some geometry, or the reason why it has none."""


def relaxed(calculate: Calculate, relaxation: Calculation | None, molecules: Sequence[Molecule]) -> list[Structure]:
    """Each molecule after the relaxation, if there is one."""
    if relaxation is None:
        return list(molecules)
    return [
        f"{relaxation.method} relaxation failed: {outcome.failure}"
        if outcome.failure
        else replace(molecule, positions=outcome.arrays["positions"], vectors={})
        for molecule, outcome in zip(molecules, calculate(relaxation, molecules), strict=True)
    ]


def changes(
    calculate: Calculate, relaxation: Calculation, molecules: Sequence[Molecule], minima: Sequence[Structure]
) -> list[str]:
    """For each molecule, why its minimum cannot stand for it; or nothing."""

    def energies(structures: Sequence[Molecule]) -> list[float]:
        return [outcome.value for outcome in calculate(replace(relaxation, task="energy"), structures)]

    succeeded = {
        index: Relaxed(given, minimum)
        for index, (given, minimum) in enumerate(zip(molecules, minima, strict=True))
        if isinstance(minimum, Molecule)
    }
    causes = [""] * len(molecules)
    for index, cause in zip(succeeded, audit(list(succeeded.values()), energies), strict=True):
        if cause:
            causes[index] = refusal(relaxation.method, cause)
    return causes


def outcomes_at(calculate: Calculate, calculation: Calculation, structures: Sequence[Structure]) -> list[Outcome]:
    """The calculation at each structure. A missing structure passes its reason on."""
    molecules = [structure for structure in structures if isinstance(structure, Molecule)]
    outcomes = iter(calculate(calculation, molecules))
    return [next(outcomes) if isinstance(each, Molecule) else Outcome(failure=each) for each in structures]


def free_atoms(elements: Iterable[int]) -> list[Molecule]:
    """A neutral atom of each element, in its ground state."""
    return [Molecule("atom", np.array([number]), np.zeros((1, 3)), 0, atom_multiplicity(number)) for number in elements]
