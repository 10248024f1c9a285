"""Real-space DFT against PySCF with the same pseudopotentials and functional, in a near-complete Gaussian basis.

    python benchmarks/realspace_accuracy.py

It prints the errors at the default spacing and the effect of a molecule's place in its grid cell, and plots the
convergence. Each calculation is kept in results/bench/realspace/, so delete that folder after a change.
"""

import json
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import numpy as np
from ase.build import molecule
from ase.units import Hartree, kcal, mol
from matplotlib.figure import Figure
from pyscf import df, dft, gto

from deltaml.realspace import RealSpace
from deltaml.realspace.xc import FUNCTIONALS

FOLDER = Path("results/bench/realspace")
KCAL = kcal / mol
MOLECULES = ("H2", "CH4", "NH3", "H2O", "HF", "N2", "O2", "CO", "SiH4", "SH2")
_SCANNED = ("CH4", "NH3", "H2O", "HF", "SH2")
_DEFAULT = RealSpace.default_parameters["spacing"]
_SPACINGS = (0.16, 0.14, 0.12, 0.1, 0.09, _DEFAULT)
_MOVES = (0.0, 0.25, 0.5)  # cells along the diagonal

# Uncontracted and even-tempered: the count, the least exponent and the ratio, for each l
_HYDROGEN = [(9, 0.04, 2.3), (4, 0.18, 2.8), (2, 0.6, 3.0), (1, 1.3, 2.0)]
_FIRST_ROW = [(10, 0.06, 2.0), (11, 0.045, 2.0), (4, 0.18, 2.7), (2, 0.6, 2.8), (1, 1.3, 2.0)]
_SECOND_ROW = [(9, 0.035, 2.0), (9, 0.025, 2.0), (5, 0.09, 2.4), (2, 0.25, 2.6), (1, 0.6, 2.0)]


def kept(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keep the function's results on disk."""

    @wraps(function)
    def keeping(*arguments: Any) -> Any:
        path = FOLDER / f"{'-'.join(map(str, (function.__name__, *arguments)))}.json"
        if not path.exists():
            FOLDER.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(function(*arguments)))
        return json.loads(path.read_text())

    return keeping


@kept
def gaussians(name: str, xc: str) -> dict[str, Any]:
    atoms, basis = molecule(name), {}
    for atom in atoms:
        shells = _HYDROGEN if atom.number == 1 else _FIRST_ROW if atom.number < 11 else _SECOND_ROW
        basis[atom.symbol] = gto.etbs([(momentum, *shell) for momentum, shell in enumerate(shells)])
    system = gto.M(
        atom=[(atom.symbol, atom.position) for atom in atoms],
        basis=basis,
        pseudo=FUNCTIONALS[xc].table,
        spin=round(atoms.get_initial_magnetic_moments().sum()),
        symmetry=len(atoms) == 1 and "D2h",  # turns a free atom's orbitals along the axes
        verbose=0,
    )
    field = dft.KS(system, xc=FUNCTIONALS[xc].code).density_fit(df.autoaux(system))
    field.grids.atom_grid = (75, 302)
    field.run(conv_tol=1e-7, level_shift=0.1 * (len(atoms) == 1), max_cycle=100)
    if not field.converged:
        raise RuntimeError(f"PySCF did not converge on {name}")
    return {"energy": field.e_tot * Hartree, "levels": list(np.array(field.mo_energy)[field.mo_occ > 0] * Hartree)}


@kept
def grid(name: str, xc: str, spacing: float, move: float) -> dict[str, Any]:
    atoms, calculator = molecule(name), RealSpace(xc=xc, spacing=spacing)
    atoms.translate(move * spacing - atoms.positions[atoms.numbers.argmax()])
    energy = calculator.get_potential_energy(atoms)
    levels = [calculator.get_eigenvalues(spin=spin) for spin in range(calculator.get_number_of_spins())]
    return {"energy": energy, "levels": list(np.concatenate(levels))}


def atomization(name: str, xc: str, spacing: float | None = None, move: float = 0.0) -> float:
    """In kcal/mol, on the grid or, without a spacing, in Gaussians. The free atoms stay on a point of the grid."""
    found = [
        (grid(each, xc, spacing, move * (each == name)) if spacing else gaussians(each, xc))["energy"]
        for each in (name, *molecule(name).symbols)
    ]
    return (sum(found[1:]) - found[0]) / KCAL


def error(name: str, xc: str, spacing: float) -> float:
    """Of the atomization energy, in kcal/mol an atom: the worse of two places in a cell."""
    errors = [atomization(name, xc, spacing, move) - atomization(name, xc) for move in _MOVES[::2]]
    return max(errors, key=abs) / len(molecule(name))


def main() -> None:
    print(
        "| Molecule | xc | PySCF, kcal/mol | Error an atom | Worst level, eV | Moved, an atom |",
        "|---" * 6 + "|",
        sep="\n",
    )
    for xc in FUNCTIONALS:
        for name in MOLECULES:
            levels = np.subtract(grid(name, xc, _DEFAULT, 0.0)["levels"], gaussians(name, xc)["levels"])
            moves = _MOVES if name in ("H2O", "HF") else _MOVES[::2]
            moved = np.ptp([grid(name, xc, _DEFAULT, move)["energy"] for move in moves]) / KCAL / len(molecule(name))
            cells = f"{atomization(name, xc):.2f} | {error(name, xc, _DEFAULT):+.3f} | {np.abs(levels).max():.3f}"
            print(f"| {name} | {xc} | {cells} | {moved:.3f} |", flush=True)
    figure = Figure(figsize=(6, 3.6), dpi=130, layout="constrained")
    axes = figure.subplots()
    for name in _SCANNED:
        axes.semilogy(_SPACINGS, [abs(error(name, "lda", spacing)) for spacing in _SPACINGS], "o-", label=name)
    axes.axhline(0.5, color="black", linewidth=0.8)
    axes.set(xlabel="Spacing, Å", ylabel="LDA atomization error, kcal/mol an atom")
    axes.legend(frameon=False)
    figure.savefig(FOLDER / "convergence.png")


if __name__ == "__main__":
    main()
