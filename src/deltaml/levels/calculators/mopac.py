"""MOPAC's semi-empirical methods, through `mopactools`. The value is a heat of formation at 298 K."""

import re
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from ase.data import chemical_symbols
from mopactools import api

from deltaml.levels.calculators import Calculation, Failure
from deltaml.levels.kinds import ATOM_HEATS
from deltaml.molecules.molecule import Molecule
from deltaml.units import ENERGY

_NEON = 10


def run(molecule: Molecule, calculation: Calculation) -> dict[str, np.ndarray]:
    """One SCF or relaxation, unrestricted for open shells."""
    if np.isnan(ATOM_HEATS[molecule.numbers]).any():  # past bismuth, MOPAC reads atomic numbers as pseudo-atoms
        raise Failure("no parameters for one of its elements")
    if calculation.task == "gap":
        return {"value": np.array(_gap(molecule, calculation.method))}
    found = _solve(molecule, calculation, molecule.positions, api.MopacState())
    if calculation.task == "relax":
        return {"positions": found.coord_update.reshape(-1, 3).copy()}
    if molecule.numbers.max() > _NEON and len(molecule.numbers) > 1:
        # With d orbitals, MOPAC's first guess can end in an excited state: 232 kcal/mol up for diethyl sulfate.
        # So start again from the density of a shrunken copy, whose gap is wider, and keep the lower of the two.
        with suppress(Failure):
            state = api.MopacState()
            _solve(molecule, calculation, molecule.positions * 0.95, state)
            again = _solve(molecule, calculation, molecule.positions, state)
            found = again if again.heat < found.heat - 0.01 else found
    return {
        "value": np.array(found.heat),
        "charges": found.charge.astype(np.float32),
        "bond_orders": found.bond_order.toarray().astype(np.float32),
    }


def _solve(
    molecule: Molecule, calculation: Calculation, positions: np.ndarray, state: api.MopacState
) -> api.MopacProperties:
    relax = calculation.task == "relax"
    system = api.MopacSystem()
    system.model = calculation.method.upper()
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
    with TemporaryDirectory() as folder:
        job = Path(folder, "job.mop")
        job.write_text("\n".join(lines) + "\n")
        failed = api.from_file(job)
        found = re.findall(r"[HS]OMO LUMO.*= *(-?\d+\.\d+) *(-?\d+\.\d+)", job.with_suffix(".out").read_text())
    if failed or not found:
        raise Failure("no occupied and empty orbitals were found")
    occupied, empty = np.array(found, dtype=float).T
    return (empty.min() - occupied.max()) * ENERGY["eV"]
