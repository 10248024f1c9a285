"""GFN2-xTB, through `tblite`, which works in bohr and hartree."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np
from tblite.exceptions import TBLiteRuntimeError, TBLiteValueError
from tblite.interface import Calculator, Result

from deltaml.levels.calculators import Failure, Task
from deltaml.levels.calculators.xtbml import ATOMIC
from deltaml.molecules.molecule import Molecule
from deltaml.units import BOHR, HARTREE

_OPEN_F_SHELL = range(58, 71)
_LARGEST_FORCE = 1e-4  # hartree/bohr
_SMEARING = 0.02  # hartree; keeps a response finite where the gap closes
_GRADIENT_ACCURACY = 0.3  # leaves 0.002 kcal/mol/Å in a gradient, and tblite's default 0.006
_PATH_ACCURACY = 0.1
_LONGEST_STEP = 0.3  # Å along any axis; from further away, a restart may lead to another SCF solution


def run(molecule: Molecule, task: Task = "energy") -> dict[str, np.ndarray]:
    """One SCF or relaxation. GFN2 has one set of orbitals, so spin enters through their occupations."""
    with _as_failure():
        calculator = _calculator(molecule)
        if task == "relax":
            return {"positions": _relaxed(_surface(calculator), molecule.positions / BOHR) * BOHR}
        if task == "gradient":
            calculator.set("accuracy", _GRADIENT_ACCURACY)
            return _with_gradient(calculator.singlepoint(), molecule)
        calculator.add("bond-orders")
        calculator.add("xtbml")
        calculator.set("save-integrals", 1)
        result = calculator.singlepoint()
    levels = result.get("orbital-energies") * HARTREE
    occupied = (_electrons(result, molecule) + molecule.multiplicity - 1) // 2
    if task == "gap" and not 0 < occupied < len(levels):
        raise Failure("no occupied or no empty orbital")
    value = levels[occupied] - levels[occupied - 1] if task == "gap" else result.get("energy") * HARTREE
    features, size = result.get("post-processing-dict"), len(molecule.numbers)
    return {
        "value": np.array(value),
        "charges": result.get("charges").astype(np.float32),
        "bond_orders": result.get("bond-orders").reshape(size, size, -1).sum(axis=2).astype(np.float32),
        "atomic": np.nan_to_num([features.get(name, np.zeros(size)) for name in ATOMIC]).T.astype(np.float32),
        "gradient": (result.get("gradient") * (HARTREE / BOHR)).astype(np.float32),
        **_between_atoms(result, np.eye(size)[calculator.get("shell-map")[calculator.get("orbital-map")]]),
    }


def follow(molecule: Molecule) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
    """The task `gradient` along a path. Each SCF starts from the last, unless that is far away or leads to failure."""
    with _as_failure():
        calculator = _calculator(molecule)
    surface, last = _surface(calculator), np.full(molecule.positions.shape, np.inf)

    def step(positions: np.ndarray) -> dict[str, np.ndarray]:
        nonlocal surface
        is_near = np.abs(positions - last).max() < _LONGEST_STEP
        last[:] = positions
        if is_near:
            with suppress(TBLiteRuntimeError):
                return _with_gradient(surface(positions / BOHR), molecule)
        surface = _surface(calculator)
        with _as_failure():
            return _with_gradient(surface(positions / BOHR), molecule)

    return step


@contextmanager
def _as_failure() -> Iterator[None]:
    try:
        yield
    except (TBLiteRuntimeError, TBLiteValueError) as error:
        raise Failure(" ".join(str(error).split())) from None


def _calculator(molecule: Molecule) -> Calculator:
    if np.isin(molecule.numbers, _OPEN_F_SHELL).any():
        raise Failure("GFN2 keeps the f electrons of Ce to Yb in the core, so it cannot give their spin states")
    positions = molecule.positions / BOHR
    calculator = Calculator("GFN2-xTB", molecule.numbers, positions, molecule.charge, molecule.multiplicity - 1)
    calculator.set("verbosity", 0)
    return calculator


def _electrons(result: Result, molecule: Molecule) -> int:
    """The valence electrons, if they are enough for the molecule's spin. tblite would lower that without a word."""
    electrons = round(result.get("orbital-occupations").sum())
    if electrons < molecule.multiplicity - 1:
        raise Failure("too few valence electrons for this multiplicity")
    return electrons


def _with_gradient(result: Result, molecule: Molecule) -> dict[str, np.ndarray]:
    _electrons(result, molecule)
    return {"value": np.array(result.get("energy") * HARTREE), "gradient": result.get("gradient") * (HARTREE / BOHR)}


def _between_atoms(result: Result, owners: np.ndarray) -> dict[str, np.ndarray]:
    """Band energies P∘H⁰ and overlap populations P∘S by pair of atoms, and atom-atom polarisabilities.

    The last are Σ_{i<a} (f_i − f_a) q_ia(A) q_ia(B) / (ε_a − ε_i + δ), over Löwdin transition charges q.
    """
    density, overlap = result.get("density-matrix"), result.get("overlap-matrix")
    levels, filled = result.get("orbital-energies"), result.get("orbital-occupations")
    values, vectors = np.linalg.eigh(overlap)
    orbitals = (vectors * np.sqrt(values.clip(0))) @ vectors.T @ result.get("orbital-coefficients")
    below, above = filled > 1e-6, filled < 2 - 1e-6
    weights = (filled[below, None] - filled[above]).clip(0) / (np.abs(levels[above] - levels[below, None]) + _SMEARING)
    moved = np.array([orbitals[own][:, below].T @ orbitals[own][:, above] for own in owners.T > 0])
    moved = (moved * np.sqrt(weights)).reshape(len(moved), -1)
    matrices = {
        "band_energies": owners.T @ (density * result.get("hamiltonian-matrix")) @ owners,
        "overlaps": owners.T @ (density * overlap) @ owners,
        "polarisabilities": moved @ moved.T,
    }
    return {name: matrix.astype(np.float32) for name, matrix in matrices.items()}


def _surface(calculator: Calculator) -> Callable[[np.ndarray], Result]:
    """The SCF at any coordinates in bohr, started from the one before."""
    last = None

    def solve(coordinates: np.ndarray) -> Result:
        nonlocal last
        calculator.update(coordinates.reshape(-1, 3))
        last = calculator.singlepoint(last)
        return last

    calculator.set("accuracy", _PATH_ACCURACY)
    return solve


def _relaxed(surface: Callable[[np.ndarray], Result], positions: np.ndarray) -> np.ndarray:
    from scipy.optimize import minimize

    scale = 0.2  # the first step has unit length, and a whole bohr can break a bond
    options = {"gtol": _LARGEST_FORCE * scale, "ftol": 0, "maxiter": 2000, "maxcor": 50}

    def scaled(point: np.ndarray) -> tuple[float, np.ndarray]:
        result = surface(point * scale)
        return float(result.get("energy")), result.get("gradient").ravel() * scale

    found = minimize(scaled, positions.ravel() / scale, jac=True, method="L-BFGS-B", options=options)
    if np.abs(found.jac).max() > 5 * _LARGEST_FORCE * scale:
        raise Failure("the forces did not converge")
    return found.x.reshape(-1, 3) * scale
