"""MOPAC's semi-empirical methods, through `mopactools`. The value is a heat of formation at 298 K."""

import numpy as np
from mopactools import api

from deltaml.levels.calculators import Calculation, Failure
from deltaml.levels.kinds import ATOM_HEATS
from deltaml.molecules.molecule import Molecule


def run(molecule: Molecule, calculation: Calculation) -> dict[str, np.ndarray]:
    """One SCF or relaxation, unrestricted for open shells."""
    if np.isnan(ATOM_HEATS[molecule.numbers]).any():  # past bismuth, MOPAC reads atomic numbers as pseudo-atoms
        raise Failure("no parameters for one of its elements")
    relax = calculation.task == "relax"
    system = api.MopacSystem()
    system.model = calculation.method.upper()
    system.natom = len(molecule.numbers)
    system.natom_move = system.natom if relax else 0
    system.atom = molecule.numbers.astype(np.int32)
    system.coord = molecule.positions.flatten()
    system.charge = molecule.charge
    system.spin = (molecule.multiplicity - 1) // 2
    system.max_time = 2**30  # at its own limit MOPAC returns an unfinished geometry; the worker's limit drops it
    found = api.from_data(system, api.MopacState(), relax=relax)
    if found.error_msg:
        raise Failure(" ".join(" ".join(found.error_msg).split()))
    if relax:
        return {"positions": found.coord_update.reshape(-1, 3).copy()}
    return {
        "value": np.array(found.heat),
        "charges": found.charge.astype(np.float32),
        "bond_orders": found.bond_order.toarray().astype(np.float32),
    }
