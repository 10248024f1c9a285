"""Outputs of quantum chemistry programs: the last geometry, with its energies in hartree and its forces.

Each program has a module that says what its output means, and `reader` applies it. Energies are taken as printed,
because cclib has neither ORCA's final energy nor Gaussian's for a double hybrid, and gives the correlation energy as
MP2's in ORCA's coupled cluster runs.
"""

from deltaml.molecules.outputs.folders import SUFFIXES, Job, find_job, parent_job
from deltaml.molecules.outputs.reader import parse

__all__ = ["SUFFIXES", "Job", "find_job", "parent_job", "parse"]
