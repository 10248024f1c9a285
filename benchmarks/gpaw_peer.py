"""One LDA energy in GPAW's finite-difference mode, with its own PAW data. It runs under GPAW's Python.

mpiexec -n CORES gpaw python gpaw_peer.py MOLECULE.xyz SPACING MARGIN TOLERANCE EIGENSOLVER
"""

import json
import sys
import time

from ase.io import read
from ase.parallel import parprint
from gpaw import GPAW

if __name__ == "__main__":
    atoms, (spacing, margin, tolerance) = read(sys.argv[1]), map(float, sys.argv[2:5])
    atoms.center(vacuum=margin)
    points = (atoms.cell.lengths() / spacing / 4).round().astype(int) * 4  # its multigrid needs a multiple of four
    atoms.cell = points * spacing
    atoms.center()
    electrons = sum(1 if number == 1 else 4 for number in atoms.numbers)
    started = time.perf_counter()
    atoms.calc = GPAW(
        mode="fd",
        xc="LDA",
        gpts=points,
        nbands=-2,
        eigensolver=sys.argv[5],
        convergence={
            "energy": tolerance * len(atoms) / electrons,
            "density": float("inf"),
            "eigenstates": float("inf"),
        },
        txt=None,
    )
    parprint(json.dumps([atoms.get_potential_energy(), time.perf_counter() - started]))
