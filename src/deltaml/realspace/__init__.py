"""Kohn-Sham DFT for isolated molecules on a uniform grid. Inside, units are bohr and hartree.

It imports nothing from the rest of deltaml, and needs PySCF for its pseudopotential tables and libxc.
"""

from deltaml.realspace.calculator import RealSpace

__all__ = ["RealSpace"]
