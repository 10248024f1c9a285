"""MOPAC's semi-empirical methods, through `mopactools`. The value is a heat of formation at 298 K."""

import re
from contextlib import chdir, suppress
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


def run(molecule: Molecule, method: str, task: Task = "energy", *, restart: bool = True) -> dict[str, np.ndarray]:
    """One SCF or relaxation, unrestricted for open shells."""
    symbols = {chemical_symbols[number] for number in molecule.numbers}
    if unfitted := sorted(symbols - ELEMENTS[method]):
        raise Failure(f"no parameters for {', '.join(unfitted)}")
    if task == "gap":
        return {"value": np.array(_gap(molecule, method))}
    found, state = _ground_state(molecule, method)
    if task == "relax":
        return {"positions": _relaxed(molecule, method, state, restart=restart)}
    return {
        "value": np.array(found.heat),
        "charges": found.charge.astype(np.float32),
        "bond_orders": found.bond_order.toarray().astype(np.float32),
    }


def _ground_state(molecule: Molecule, method: str) -> tuple[api.MopacProperties, api.MopacState]:
    """The lowest SCF solution found, and a starting state that leads to it.

    With d orbitals, MOPAC's first guess can end in an excited state: 232 kcal/mol up for diethyl sulfate. The second
    is the density of a copy that is shrunken, which widens the gap, and shaken, since symmetry can hold that state.
    """
    found = _solve(molecule, method, molecule.positions, api.MopacState())
    if molecule.numbers.max() > _NEON and len(molecule.numbers) > 1:
        shake = np.random.default_rng(0).normal(scale=0.03, size=molecule.positions.shape)
        with suppress(Failure):
            state = api.MopacState()
            _solve(molecule, method, molecule.positions * 0.95 + shake, state)
            again = _solve(molecule, method, molecule.positions, state)
            if again.heat < found.heat - 0.01:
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
    molecule: Molecule, method: str, positions: np.ndarray, state: api.MopacState, *, relax: bool = False
) -> api.MopacProperties:
    system = api.MopacSystem()
    system.model = method.upper()
    system.natom = len(molecule.numbers)
    system.natom_move = system.natom if relax else 0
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
