"""GFN2-xTB, through `tblite`, which works in bohr and hartree."""

from collections.abc import Callable

import numpy as np
from tblite.exceptions import TBLiteRuntimeError, TBLiteValueError
from tblite.interface import Calculator

from deltaml.levels.calculators import Calculation, Failure
from deltaml.molecules.molecule import Molecule
from deltaml.units import BOHR, HARTREE

# fmt: off
ATOMIC = (
    "CN_A", "p_s", "p_p", "p_d", "dipm_s", "dipm_p", "qm_p", "dipm_A", "qm_A",
    "response", "gap", "chem_pot", "HOAO", "LUAO",
    "E_eht", "E_rep", "E_ies_ixc", "E_axc", "E_aes", "E_disp2", "E_disp3", "E_tot",
    "ext_CN", "ext_q_A", "ext_dipm_A", "ext_qm_A", "ext_dipm_e", "ext_qm_e",
    "ext_gap", "ext_chem_pot", "ext_HOAO", "ext_LUAO",
)
"""The columns of `atomic`, by tblite's names: populations, multipoles, orbital energies and energy components."""
# fmt: on

_LARGEST_FORCE = 1e-4  # hartree/bohr


def run(molecule: Molecule, calculation: Calculation) -> dict[str, np.ndarray]:
    """One SCF or relaxation. GFN2 has one set of orbitals, so spin enters through their occupations."""
    try:
        positions = molecule.positions / BOHR
        calculator = Calculator("GFN2-xTB", molecule.numbers, positions, molecule.charge, molecule.multiplicity - 1)
        calculator.set("verbosity", 0)
        if calculation.task == "relax":
            return {"positions": _relaxed(_surface(calculator), positions) * BOHR}
        calculator.add("bond-orders")
        calculator.add("xtbml")
        result = calculator.singlepoint()
    except (TBLiteRuntimeError, TBLiteValueError) as error:
        raise Failure(" ".join(str(error).split())) from None
    levels = result.get("orbital-energies") * HARTREE
    occupied = (round(result.get("orbital-occupations").sum()) + molecule.multiplicity - 1) // 2
    has_gap = 0 < occupied < len(levels)
    if calculation.task == "gap" and not has_gap:
        raise Failure("no occupied or no empty orbital")
    frontier = levels[occupied - 1 : occupied + 1] if has_gap else np.zeros(2)
    features, size = result.get("post-processing-dict"), len(molecule.numbers)
    return {
        "value": np.array(frontier[1] - frontier[0] if calculation.task == "gap" else result.get("energy") * HARTREE),
        "charges": result.get("charges").astype(np.float32),
        "bond_orders": result.get("bond-orders").reshape(size, size, -1).sum(axis=2).astype(np.float32),
        "atomic": np.nan_to_num([features.get(name, np.zeros(size)) for name in ATOMIC]).T.astype(np.float32),
        "frontier": frontier,
    }


def _surface(calculator: Calculator) -> Callable[[np.ndarray], tuple[float, np.ndarray]]:
    last = None

    def energy_and_gradient(coordinates: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal last
        calculator.update(coordinates.reshape(-1, 3))
        last = calculator.singlepoint(last)
        return float(last.get("energy")), last.get("gradient").ravel()

    calculator.set("accuracy", 0.1)
    return energy_and_gradient


def _relaxed(surface: Callable[[np.ndarray], tuple[float, np.ndarray]], positions: np.ndarray) -> np.ndarray:
    from scipy.optimize import minimize

    scale = 0.2  # the first step has unit length, and a whole bohr can break a bond
    options = {"gtol": _LARGEST_FORCE * scale, "ftol": 0, "maxiter": 2000, "maxcor": 50}

    def scaled(point: np.ndarray) -> tuple[float, np.ndarray]:
        energy, gradient = surface(point * scale)
        return energy, gradient * scale

    found = minimize(scaled, positions.ravel() / scale, jac=True, method="L-BFGS-B", options=options)
    if np.abs(found.jac).max() > 5 * _LARGEST_FORCE * scale:
        raise Failure("the forces did not converge")
    return found.x.reshape(-1, 3) * scale
