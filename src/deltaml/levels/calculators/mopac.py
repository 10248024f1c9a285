"""MOPAC's semi-empirical methods, through `mopactools`. The value is a heat of formation at 298 K."""

import re
from collections.abc import Callable
from contextlib import chdir, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from ase.data import atomic_numbers, chemical_symbols
from mopactools import api

from deltaml.levels.calculators import Failure, Task
from deltaml.molecules.molecule import Molecule
from deltaml.units import ENERGY


def _elements(spans: str) -> frozenset[str]:
    """The symbols in a list such as `H C-F`."""
    symbols = []
    for span in spans.split():
        ends = [atomic_numbers[symbol] for symbol in span.split("-")]
        symbols += chemical_symbols[ends[0] : ends[-1] + 1]
    return frozenset(symbols)


ELEMENTS = {
    **dict.fromkeys(("pm7", "pm6", "pm6-d3h4"), _elements("H-La Lu-Bi")),
    "pm6-org": _elements("H C-F Na Mg P-Cl K Ca Fe Co Zn Se Br I"),
    "am1": _elements("H-Ca Zn-Sr Mo In-Ba Hg-Bi"),
    "rm1": _elements("H C-F P-Cl Br I"),
}
"""The elements that each model has orbitals for. For some others MOPAC gives a number, with no error.

RM1's lanthanides are left out: they are fitted to the geometries of trivalent complexes, with f electrons in the core.
"""

_NEON = 10
_GRADIENT_NORM = 1.0  # kcal/mol/Å: MOPAC's own criterion
_GRADIENT_PER_ATOM = 0.5  # kcal/mol/Å, root mean square: enough where no restart reaches that norm
_RESTARTS = 5
_SAME_STATE = 0.01  # kcal/mol between two SCF solutions
_TIGHT_SCF = 1e-3  # times MOPAC's own criterion, which can leave 0.4 kcal/mol/Å in a gradient
_SETTLED_GRADIENT = 1e-3  # kcal/mol/Å between two runs of the SCF
_SCF_RUNS = 30
_STEP = 1e-3  # Å, of central differences


def run(molecule: Molecule, method: str, task: Task = "energy", *, restart: bool = True) -> dict[str, np.ndarray]:
    """One SCF or relaxation, unrestricted for open shells."""
    symbols = {chemical_symbols[number] for number in molecule.numbers}
    if unfitted := sorted(symbols - ELEMENTS[method]):
        raise Failure(f"no parameters for {', '.join(unfitted)}")
    if task == "gap":
        return {"value": np.array(_gap(molecule, method))}
    if task == "gradient":
        heat, gradient = (_by_differences if method == "pm6-org" else _by_inversion)(molecule, method)
        return {"value": np.array(heat), "gradient": gradient.reshape(-1, 3)}
    found, state = _ground_state(molecule, method, _solve)
    if task == "relax":
        return {"positions": _relaxed(molecule, method, state, restart=restart)}
    return {
        "value": np.array(found.heat),
        "charges": found.charge.astype(np.float32),
        "bond_orders": found.bond_order.toarray().astype(np.float32),
    }


def _by_inversion(molecule: Molecule, method: str) -> tuple[float, np.ndarray]:
    """The heat and its gradient.

    MOPAC takes one-sided differences of its integrals, which are off by about 0.05 kcal/mol/Å. Inversion changes the
    sign of the gradient and not of that error, so the inverted molecule cancels it.
    """
    found, _ = _ground_state(molecule, method, _converged)
    with suppress(Failure):
        inverted, _ = _ground_state(replace(molecule, positions=-molecule.positions), method, _converged)
        if abs(inverted.heat - found.heat) < _SAME_STATE:
            return found.heat, (found.coord_deriv - inverted.coord_deriv) / 2
    return found.heat, found.coord_deriv.copy()  # MOPAC frees its arrays with `found`


def _by_differences(molecule: Molecule, method: str) -> tuple[float, np.ndarray]:
    """The heat and its central differences. For PM6-ORG, MOPAC's gradient is off by up to 0.6 kcal/mol/Å."""
    _, state = _ground_state(molecule, method, _solve)

    def heat(shift: np.ndarray | float) -> float:
        return _converged(molecule, method, molecule.positions + shift, state).heat

    shifts = _STEP * np.eye(molecule.positions.size).reshape(-1, *molecule.positions.shape)
    return heat(0), np.array([heat(shift) - heat(-shift) for shift in shifts]) / (2 * _STEP)


def _converged(molecule: Molecule, method: str, positions: np.ndarray, state: api.MopacState) -> api.MopacProperties:
    """An SCF that is tight enough for its gradient.

    A long unrestricted SCF can corrupt MOPAC's memory. So an open shell takes short ones, each from the last density.
    """
    if molecule.multiplicity == 1:
        return _solve(molecule, method, positions, state, gradient=True, tolerance=_TIGHT_SCF)
    found = _solve(molecule, method, positions, state, gradient=True)
    for _ in range(_SCF_RUNS):
        last, found = found, _solve(molecule, method, positions, state, gradient=True)
        if np.abs(found.coord_deriv - last.coord_deriv).max() < _SETTLED_GRADIENT:
            break
    return found


def _ground_state(
    molecule: Molecule, method: str, solve: Callable[..., api.MopacProperties]
) -> tuple[api.MopacProperties, api.MopacState]:
    """The lowest SCF solution found, and a starting state that leads to it.

    With d orbitals, MOPAC's first guess can end in an excited state: 232 kcal/mol up for diethyl sulfate. The second
    is the density of a copy that is shrunken, which widens the gap, and shaken, since symmetry can hold that state.
    """
    found = solve(molecule, method, molecule.positions, api.MopacState())
    if molecule.numbers.max() > _NEON and len(molecule.numbers) > 1:
        shake = np.random.default_rng(0).normal(scale=0.03, size=molecule.positions.shape)
        with suppress(Failure):
            state = api.MopacState()
            _solve(molecule, method, molecule.positions * 0.95 + shake, state)
            again = solve(molecule, method, molecule.positions, state)
            if again.heat < found.heat - _SAME_STATE:
                return again, state
    return found, api.MopacState()


def _relaxed(molecule: Molecule, method: str, state: api.MopacState, *, restart: bool) -> np.ndarray:
    """The positions at a minimum.

    MOPAC's L-BFGS also stops, with no error, when its line search fails or 60 steps bring no lower energy. A restart
    from that point discards the faulty estimate of the Hessian.
    """
    positions = molecule.positions
    for _ in range(1 + _RESTARTS):
        found = _solve(molecule, method, positions, state, relax=True)
        positions = found.coord_update.reshape(-1, 3).copy()
        gradient_norm = np.linalg.norm(found.coord_deriv)
        if gradient_norm <= _GRADIENT_NORM or not restart:
            return positions
    if gradient_norm > _GRADIENT_PER_ATOM * np.sqrt(len(positions)):
        raise Failure(f"the forces did not converge: the gradient norm stays at {gradient_norm:.1f} kcal/mol/Å")
    return positions


def _solve(
    molecule: Molecule,
    method: str,
    positions: np.ndarray,
    state: api.MopacState,
    *,
    relax: bool = False,
    gradient: bool = False,
    tolerance: float = 1.0,
) -> api.MopacProperties:
    system = api.MopacSystem()
    system.model = method.upper()
    system.natom = len(molecule.numbers)
    system.natom_move = system.natom if relax or gradient else 0
    system.tolerance = tolerance
    system.atom = molecule.numbers.astype(np.int32)
    system.coord = positions.flatten()
    system.charge = molecule.charge
    system.spin = (molecule.multiplicity - 1) // 2
    system.max_time = 2**30  # at its own limit MOPAC returns an unfinished geometry; the worker's limit drops it
    found = api.from_data(system, state, relax=relax)
    if found.error_msg:
        raise Failure(" ".join(" ".join(found.error_msg).split()))
    return found


def _gap(molecule: Molecule, method: str) -> float:
    """Orbital energies reach only MOPAC's output file."""
    spin = f" UHF MS={(molecule.multiplicity - 1) / 2}" if molecule.multiplicity > 1 else ""
    lines = [f"{method.upper()} 1SCF GEO-OK NOSYM CHARGE={molecule.charge}{spin}", "", ""]
    for number, (x, y, z) in zip(molecule.numbers, molecule.positions, strict=True):
        lines.append(f"{chemical_symbols[number]} {x:.8f} 1 {y:.8f} 1 {z:.8f} 1")
    with TemporaryDirectory() as folder, chdir(folder):  # MOPAC cuts a path at a space, or after 240 characters
        job = Path("job.mop")
        job.write_text("\n".join(lines) + "\n")
        failed = api.from_file(job)
        found = re.findall(r"[HS]OMO LUMO.*= *(-?\d+\.\d+) *(-?\d+\.\d+)", job.with_suffix(".out").read_text())
    if failed or not found:
        raise Failure("no occupied and empty orbitals were found")
    occupied, empty = np.array(found, dtype=float).T
    return (empty.min() - occupied.max()) * ENERGY["eV"]
