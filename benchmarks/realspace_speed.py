"""Chebyshev filtering against ARPACK in the same loop, and against GPAW if `gpaw` is on the PATH.

    python benchmarks/realspace_speed.py [spacings] [arpack] [gpaw] [sizes]

Each program runs at the coarsest spacing from which its energy stays within 0.5 kcal/mol an atom of its own on a fine
grid. For Si35H36, that is found on Si5H12. Both have the same margin, cores and tolerance for the loop. The search
for the spacings is kept in results/bench/realspace/.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import nullcontext
from functools import partial
from itertools import product, takewhile
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.build import molecule
from ase.units import Hartree
from matplotlib.figure import Figure
from realspace_accuracy import FOLDER, KCAL, kept
from scipy.sparse.linalg import LinearOperator, eigsh

from deltaml.realspace import RealSpace
from deltaml.realspace.chebyshev import States, filtered
from deltaml.realspace.hamiltonian import Hamiltonian
from deltaml.realspace.scf import ground_state
from deltaml.realspace.team import together
from deltaml.runtime.threads import granted

_MARGIN, _TOLERANCE = (RealSpace.default_parameters[name] for name in ("margin", "tolerance"))
_FINE = {"ours": 0.1, "GPAW": 0.13}
_SPACINGS = (0.16, 0.18, 0.2, 0.22, 0.24, 0.26, 0.28, 0.3)
_EIGENSOLVERS = ("rmm-diis", "ppcg")
_SILICON = {"SiH4": 0.1, "Si5H12": 2.5, "Si17H36": 4.0, "Si29H36": 4.6, "Si35H36": 5.5}  # radii in Å


def built(name: str) -> Atoms:
    """A G2 molecule, or a sphere of the silicon crystal with hydrogen on each cut bond."""
    if name not in _SILICON:
        return molecule(name)
    steps = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
    quarter, even = 5.431 / 4, [np.array(site) for site in product(range(-6, 7, 2), repeat=3) if sum(site) % 4 == 0]
    sites = {
        tuple(site + odd) for site in even for odd in (0, 1) if quarter * np.linalg.norm(site + odd) < _SILICON[name]
    }
    caps = [
        quarter * np.array(site) + step * 1.48 / 3**0.5
        for site in sorted(sites)
        for step in steps * (-1) ** (site[0] % 2)
        if tuple(site + step) not in sites
    ]
    return Atoms(name, [*quarter * np.array(sorted(sites)), *caps])


def ours(name: str, spacing: float) -> tuple[float, float]:
    """The energy in eV, and the seconds."""
    atoms, started = built(name), time.perf_counter()
    return RealSpace(spacing=spacing).get_potential_energy(atoms), time.perf_counter() - started


def gpaw(name: str, spacing: float, eigensolver: str = _EIGENSOLVERS[0]) -> tuple[float, float]:
    """The same, with one MPI process for each core. Its start-up is not counted."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    built(name).write(FOLDER / "peer.xyz")
    line = ["mpiexec", "-n", granted(), "gpaw", "python", Path(__file__).with_name("gpaw_peer.py")]
    line += [FOLDER / "peer.xyz", spacing, _MARGIN, _TOLERANCE, eigensolver]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(list(map(str, line)), env=environment, check=True, stdout=subprocess.PIPE, text=True)
    return tuple(json.loads(done.stdout.splitlines()[-1]))


@kept
def energy(who: str, name: str, spacing: float) -> float:
    return (ours if who == "ours" else gpaw)(name, spacing)[0]


def coarsest(who: str, name: str) -> float:
    name = "Si5H12" if name in _SILICON else name

    def close(spacing: float) -> bool:
        return abs(energy(who, name, spacing) - energy(who, name, _FINE[who])) < 0.5 * KCAL * len(built(name))

    return max(takewhile(close, _SPACINGS), default=_FINE[who])


def arpack(count: int, accuracy: float, basis: int, hamiltonian: Hamiltonian, states: States, _: float) -> np.ndarray:
    """The filled orbitals alone, in single precision like ours, and started from the last step's."""
    shape = (hamiltonian.grid.size,) * 2
    matrix = LinearOperator(shape, lambda vector: hamiltonian.apply(vector[None])[0], dtype=hamiltonian.dtype)
    return eigsh(matrix, count, which="SA", v0=states.vectors[:count].sum(axis=0), ncv=basis, tol=accuracy)[1].T


def race_arpack() -> None:
    spacing = coarsest("ours", "C6H6")
    peers = {
        f"ARPACK, tol {tol}, ncv {ncv}": partial(arpack, 15, tol, ncv)
        for tol, ncv in ((3e-2, 40), (1e-2, 40), (1e-2, 60))
    }
    energies = []
    for who, improve in ({"filter": filtered} | peers).items():
        started = time.perf_counter()
        with together() if improve is filtered else nullcontext():  # ARPACK does better with BLAS's own threads
            system = RealSpace(spacing=spacing).system(built("C6H6"))
            ground = ground_state(system, _TOLERANCE / Hartree, 100, 0, improve)
        energies.append(ground.energy * Hartree)
        _row("C6H6", who, spacing, energies[-1], time.perf_counter() - started)
    if np.ptp(energies) > 12 * _TOLERANCE:
        sys.exit("The energies disagree")


def race_gpaw() -> None:
    for name, rounds in (("C6H6", 5), ("Si35H36", 1)):
        entrants = {("ours", ""): ours} | {
            ("GPAW", f", {way}"): partial(gpaw, eigensolver=way) for way in _EIGENSOLVERS
        }
        laps = [[run(name, coarsest(who, name)) for (who, _), run in entrants.items()] for _ in range(rounds)]
        for (who, way), medians in zip(entrants, np.median(laps, axis=0), strict=True):
            _row(name, who + way, coarsest(who, name), *medians)


def plot_sizes() -> None:
    spacing = coarsest("ours", "SiH4")
    seconds = [ours(name, spacing)[1] for name in _SILICON]
    figure = Figure(figsize=(6, 3.4), dpi=130, layout="constrained")
    axes, counts = figure.subplots(), [len(built(name)) for name in _SILICON]
    axes.plot(counts, seconds, "o-")
    for name, *point in zip(_SILICON, counts, seconds, strict=True):
        axes.annotate(name, point, (-4, 6), textcoords="offset points", ha="center")
    axes.set(xlabel="Atoms", ylabel=f"Seconds at {spacing} Å", ylim=(0, 1.15 * max(seconds)), xlim=(0, 80))
    figure.savefig(FOLDER / "silicon.png")


def _row(name: str, who: str, spacing: float, found: float, seconds: float) -> None:
    print(f"| {name} | {who} | {spacing} | {found:.4f} | {seconds:.2f} |", flush=True)


def main(names: list[str]) -> None:
    names, programs = names or ["arpack", "gpaw", "sizes"], ["ours", *["GPAW"] * bool(shutil.which("gpaw"))]
    ours("SiH4", 0.3)  # compiles
    for who, name in product(programs, ("C6H6", "Si5H12")) if "spacings" in names else ():
        print(f"{who} needs {coarsest(who, name)} Å for {name}", flush=True)
    print("| Molecule | Who | Spacing, Å | Energy, eV | Seconds |", "|---" * 5 + "|", sep="\n")
    if "arpack" in names:
        race_arpack()
    if "gpaw" in names:
        race_gpaw() if "GPAW" in programs else print("GPAW is not on the PATH: get it from conda-forge or Debian")
    if "sizes" in names:
        plot_sizes()


if __name__ == "__main__":
    main(sys.argv[1:])
