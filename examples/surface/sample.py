"""Add 200 frames of ethanol at 500 K to frames.xyz, without labels.

python sample.py            # on GFN2's surface
python sample.py MODEL.h5   # on a trained one
"""

import sys
from pathlib import Path

import ase.io
import numpy as np
from ase import Atoms, units
from ase.build import molecule
from ase.md.bussi import Bussi
from ase.md.velocitydistribution import thermalize_momenta
from tblite.ase import TBLite

from deltaml import DeltaCalculator

FRAMES = Path("frames.xyz")
KELVIN = 500

frames = ase.io.read(FRAMES, ":") if FRAMES.exists() else []
random = np.random.default_rng(len(frames))
atoms = molecule("CH3CH2OH")
atoms.calc = DeltaCalculator(sys.argv[1], stop_outside=False) if sys.argv[1:] else TBLite(verbosity=0)
thermalize_momenta(atoms, 2 * KELVIN, rng=random)
dynamics = Bussi(atoms, units.fs, temperature_K=KELVIN, taut=50 * units.fs, rng=random)
for _ in range(200):
    dynamics.run(25)
    frames.append(Atoms(atoms.numbers, atoms.positions, info={"id": f"frame-{len(frames)}"}))
ase.io.write(FRAMES, frames)
