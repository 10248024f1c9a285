"""The self-consistent loop. Each step filters the orbitals once, so they converge together with the potential."""

import logging
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from deltaml.realspace.chebyshev import States, filtered, lanczos_bounds, ritz
from deltaml.realspace.hamiltonian import Hamiltonian
from deltaml.realspace.mixing import Broyden
from deltaml.realspace.system import System

log = logging.getLogger(__name__)

_FAVOUR = 0.02  # hartree by which filled orbitals count as lower, so that a partly filled shell does not flip
_FREE_STEPS = 2  # before that holds
_FIRST_FILTERS = 2
_DEEPEST_HOLE = 0.005  # hartree by which an empty level may lie below a filled one
_EMPTY_RESIDUAL = 2e-3
_EMPTY_STEPS = 100
_FORCE_RESIDUAL = 3e-6  # hartree, of the potential
_FORCE_STEPS = 10  # the most that it may add, since a partly filled shell turns on the grid for long
_MOST_GROWTH = 3.5  # a filter's damping times √(the depth of the lowest level), which single precision can undo

Improve = Callable[[Hamiltonian, States, float], np.ndarray]


class Unconverged(Exception):
    """The loop gave no ground state."""


class Ground(NamedTuple):
    """The `energy`, and for each spin the lowest `levels`, the filled orbitals, the density and the local potential."""

    energy: float
    levels: list[np.ndarray]
    orbitals: list[np.ndarray]
    densities: np.ndarray
    potentials: np.ndarray
    steps: int


def carried(wanted: int) -> int:
    """How many vectors to iterate on, so that the filter's edge lies clear of the `wanted` ones."""
    return wanted and wanted + 3 + wanted // 12


def ground_state(
    system: System,
    tolerance: float,
    most_steps: int,
    empty: int = 0,
    improve: Improve = filtered,
    *,
    for_forces: bool = False,
) -> Ground:
    """Iterate until the energy is within about `tolerance` an atom. So many `empty` levels converge as well.

    Forces are off in first order of the potential's residual, so `for_forces` the loop goes on to lower that.
    """
    grid, hamiltonian = system.grid, Hamiltonian(system.grid, system.projectors)
    densities = system.first_densities()
    screening, mixer = system.screening(densities)[1], Broyden(densities + 1e-7)
    spins, highest = _first_states(system, hamiltonian, screening, empty)
    energies, levels = [np.inf, np.inf], np.array(np.inf)
    spare_steps = _FORCE_STEPS * for_forces
    for step in range(1, most_steps + 1):
        for spin, states in spins.items():
            count = system.filled[spin]
            hamiltonian.set_potential(system.external + screening[spin])
            block = improve(hamiltonian, states, highest)
            spins[spin] = states = ritz(hamiltonian, block, count, _FAVOUR * (step > _FREE_STEPS))
            densities[spin] = np.einsum("ij,ij->j", states.vectors[:count], states.vectors[:count])
        densities *= system.occupation / grid.volume
        interaction, produced = system.screening(densities)
        bands = system.occupation * sum(states.energies[: system.filled[spin]].sum() for spin, states in spins.items())
        energies.append(bands - grid.volume * np.vdot(densities, screening) + interaction + system.repulsion)
        latest = np.concatenate([states.energies[: system.filled[spin]] for spin, states in spins.items()])
        moved, levels = np.abs(latest - levels).max(), latest
        residual = np.sqrt(np.vdot(densities, (produced - screening) ** 2) / densities.sum())
        log.debug(
            "step %d: %.7f hartree, levels moved %.1e, potential off by %.1e", step, energies[-1], moved, residual
        )
        if not np.isfinite(energies[-1]):
            break
        settled = np.ptp(energies[-3:]) < tolerance * len(system.atoms) and max(5 * moved, residual) ** 2 < tolerance
        if settled and spare_steps and residual > _FORCE_RESIDUAL and step < most_steps:
            spare_steps -= 1
        elif settled:
            found, potentials = [np.empty(0)] * len(densities), system.external + screening
            for spin, states in spins.items():
                hamiltonian.set_potential(potentials[spin])
                found[spin] = _levels(system, hamiltonian, states, highest, system.filled[spin], empty)
            orbitals = [states.vectors[: system.filled[spin]] for spin, states in spins.items()]
            return Ground(float(energies[-1]), found, orbitals, densities, potentials, step)
        screening = mixer.next(screening, produced)
    raise Unconverged(f"the self-consistent loop did not converge in {most_steps} steps")


def _levels(
    system: System, hamiltonian: Hamiltonian, states: States, highest: float, count: int, empty: int
) -> np.ndarray:
    """The `count` filled levels and so many `empty` ones, if the filled ones are the lowest.

    Empty levels lie close together, so they hardly move in a step long before they are right. Their residuals tell.
    """
    if empty:
        states = ritz(hamiltonian, np.vstack([states.vectors, system.diffuse_vectors()]), count, _FAVOUR)
        for _ in range(_EMPTY_STEPS):
            rest = States(*(array[count:] for array in states))
            damping = _MOST_GROWTH / np.sqrt(max(np.ptp(states.energies), 0.5))
            rest.vectors[:] = filtered(hamiltonian, rest, highest, damping)
            states = ritz(hamiltonian, states.vectors, count, _FAVOUR)
            values, vectors = (array[count : count + empty] for array in states)
            residuals = hamiltonian.apply(vectors) - values[:, None].astype(vectors.dtype) * vectors
            if np.linalg.norm(residuals, axis=1).max() < _EMPTY_RESIDUAL:
                break
        else:
            raise Unconverged("the empty levels did not converge")
    if states.energies[count:].min(initial=np.inf) < states.energies[:count].max(initial=-np.inf) - _DEEPEST_HOLE:
        raise Unconverged("an empty level lies below a filled one: the ground state needs fractional occupations")
    return states.energies[: count + empty]


def _first_states(
    system: System, hamiltonian: Hamiltonian, screening: np.ndarray, empty: int
) -> tuple[dict[int, States], float]:
    """The start of each spin that has any wanted level, and the top of the spectrum."""
    counts = [carried(count + empty) for count in system.filled]
    hamiltonian.set_potential(system.external + screening[0] + system.first_tilt())
    highest = lanczos_bounds(hamiltonian)[1]
    states = ritz(hamiltonian, system.first_vectors(max(counts)))
    states = States(*(array[: max(counts)] for array in states))
    for _ in range(_FIRST_FILTERS):
        states = ritz(hamiltonian, filtered(hamiltonian, states, highest))
    return {spin: States(*(array[:count] for array in states)) for spin, count in enumerate(counts) if count}, highest
