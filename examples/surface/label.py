"""Give the frames that a table of picks names their PBE/def2-SVP energy and forces, in frames.xyz.

python label.py PICKS.csv

This stands in for your own program and cluster.
"""

import csv
import sys
from pathlib import Path

import ase.io
from ase import units
from ase.calculators.singlepoint import SinglePointCalculator
from pyscf import gto

FRAMES = Path("frames.xyz")

with Path(sys.argv[1]).open(newline="") as table:
    picks = {row["id"] for row in csv.DictReader(table)}
frames = ase.io.read(FRAMES, ":")
for atoms in frames:
    if atoms.info["id"] in picks:
        structure = gto.M(atom=list(zip(atoms.symbols, atoms.positions, strict=True)), basis="def2-svp", verbose=0)
        scf = structure.RKS(xc="pbe").density_fit().run()
        forces = -scf.Gradients().kernel() * units.Hartree / units.Bohr
        atoms.calc = SinglePointCalculator(atoms, energy=scf.e_tot * units.Hartree, forces=forces)
ase.io.write(FRAMES, frames)
